import fc from 'fast-check';
import { expect, test } from 'vitest';
import { NamePattern } from '../../src/model/name-pattern.js';

const { pattern } = fc.letrec<{ pattern: string; term: string; atom: string }>((tie) => ({
  pattern: fc
    .array(
      fc.array(tie('term'), { maxLength: 3 }).map((terms) => terms.join('')),
      { minLength: 1, maxLength: 2 },
    )
    .map((alternatives) => alternatives.join('|')),
  term: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom('^', '$', '\\b', '\\B', 'a', 'b'),
    fc
      .tuple(tie('atom'), fc.constantFrom('', '*', '+', '?', '{2}', '{0,2}', '*?'))
      .map((parts) => parts.join('')),
    fc
      .tuple(fc.constantFrom('?=', '?!', '?<=', '?<!'), tie('pattern'))
      .map(([kind, inner]) => `(${kind}${inner})`),
  ),
  atom: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom('a', 'b', '.', '\\.', '[ab]', '[^a]', '\\w', '\\x61'),
    tie('pattern').map((inner) => `(${inner})`),
  ),
}));

test("it matches what JavaScript's own expressions do", () => {
  const names = fc.string({ unit: fc.constantFrom('a', 'b', '.'), maxLength: 6 });
  fc.assert(
    fc.property(pattern, names, (source, name) => {
      for (const each of [source, `^a${source}`])
        expect(new NamePattern(each).test(name)).toBe(new RegExp(each).test(name));
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test.each(['^(a+)+$', '(?=(a*)*b)', '(a|aa)*(?<!a.*)c'])('%s takes few steps', (source) => {
  const meter = { steps: 0 };
  const compiled = new NamePattern(source);
  expect(compiled.test(`${'a'.repeat(500)}!`, meter)).toBe(false);
  expect(meter.steps).toBeLessThanOrEqual(502 * compiled.size);
});

test.each([
  ['^orders\\.', 'billing.eu', 1],
  ['^ab?c', 'bc', 1],
])('%s turns %s down at a glance', (source, name, steps) => {
  const meter = { steps: 0 };
  expect([new NamePattern(source).test(name, meter), meter.steps]).toEqual([false, steps]);
});

test.each(['(', '\\Aorders\\z', '[[:alpha:]]', '(a)\\1', '(a{100}){100}', '(?i)a'])(
  '%s is refused',
  (source) => expect(() => new NamePattern(source)).toThrow('Invalid pattern'),
);
