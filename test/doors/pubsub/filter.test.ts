import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Binding, Operator } from '#gen/api';
import { compileFilter } from '../../../src/doors/pubsub/filter.js';
import { completeBinding } from '../../../src/broker/settings.js';
import { hasCode } from '../../../src/model/errors.js';

function passes(predicate, attributes) {
  const { operator, operands, attribute, value } = predicate;
  const results = operands.map((operand) => passes(operand, attributes));
  return {
    [Operator.OPERATOR_ALL]: results.every(Boolean),
    [Operator.OPERATOR_ANY]: results.some(Boolean),
    [Operator.OPERATOR_NOT]: !results.some(Boolean),
    [Operator.OPERATOR_EXISTS]: attributes.has(attribute),
    [Operator.OPERATOR_EQUALS]: attributes.get(attribute) === value,
    [Operator.OPERATOR_PREFIX]: attributes.get(attribute)?.startsWith(value) ?? false,
  }[operator];
}

describe('a filter', () => {
  const attributes = new Map(
    Object.entries({ lang: 'en', 'a.b/c': 'み"\\\n', AND: '', '1-x': 'A' }),
  );

  test.each([
    ['attributes:lang', true],
    ['attributes:Lang', false],
    ['NOT attributes:lang', false],
    ['-attributes:gone', true],
    ['attributes.lang="en"', true],
    ['attributes.gone != "en"', true],
    ['attributes.gone = ""', false],
    ['attributes.AND = "" AND attributes:AND', true],
    ['hasPrefix ( attributes.lang , "e" )', true],
    ['hasPrefix(attributes.gone, "")', false],
    [String.raw`attributes."a.b/c" = "\u307F\"\\\n"`, true],
    [String.raw`attributes.1-x = "\x41" AND attributes.1-x = "\101"`, true],
    ['NOT attributes:lang OR attributes:lang', true],
    ['NOT (attributes:gone OR attributes:lang)', false],
    ['\ufeffattributes:lang\r\nAND (attributes:gone\tOR attributes:lang)\r\n', true],
  ])('%j gives %s', (filter, expected) => {
    expect(passes(compileFilter(filter), attributes)).toBe(expected);
  });

  test.each([
    ['attributes:a AND attributes:b OR attributes:c', 'parentheses'],
    ['attributes:a and attributes:b', 'column 14'],
    ['"x" = attributes.a', 'column 1,'],
    ['attributes.a = attributes.b', 'double quotes'],
    ["attributes.a = 'x'", 'double quotes'],
    ['attributes.a = “x”', 'double quotes'],
    ['attributes.a = "x" AND "y"', 'column 24'],
    ['attributes:""', 'attribute key'],
    ['data = "x"', 'expected attributes'],
    ['(attributes:a', 'expected ")"'],
    [String.raw`attributes.a = "\q"`, 'not an escape'],
    [String.raw`attributes.a = "\U00110000"`, 'not an escape'],
    [String.raw`attributes.a = "\ud800"`, 'surrogate'],
    [`attributes.a = "${'é'.repeat(120)}"`, '257 bytes'],
  ])('%j is refused', (filter, reason) => {
    expect(() => compileFilter(filter)).toThrow(reason);
  });

  test('that is blank passes everything', () => {
    expect(compileFilter(' ')).toBeNull();
  });
});

describe('fuzzing', () => {
  const key = fc.constantFrom('a', 'b-1', 'NOT', '__proto__', 'x y', 'é"');
  const value = fc.constantFrom('', 'x', 'xy', ') OR (', '\\', '\n😀');
  const spell = (name) => (/^[\w-]+$/.test(name) ? name : JSON.stringify(name));
  const leaf = fc.tuple(key, value).chain(([k, v]) =>
    fc.constantFrom(
      { text: `attributes:${spell(k)}`, test: (m) => m.has(k) },
      { text: `attributes.${spell(k)}=${JSON.stringify(v)}`, test: (m) => m.get(k) === v },
      { text: `attributes.${spell(k)} != ${JSON.stringify(v)}`, test: (m) => m.get(k) !== v },
      {
        text: `hasPrefix(attributes.${spell(k)},${JSON.stringify(v)})`,
        test: (m) => m.has(k) && m.get(k).startsWith(v),
      },
    ),
  );
  const { expression } = fc.letrec((tie) => ({
    expression: fc.oneof(
      { maxDepth: 3 },
      leaf,
      fc
        .tuple(fc.constantFrom('NOT ', '-'), tie('expression'))
        .map(([not, e]) => ({ text: `(${not}(${e.text}))`, test: (m) => !e.test(m) })),
      fc
        .tuple(fc.boolean(), fc.array(tie('expression'), { minLength: 2, maxLength: 3 }))
        .map(([all, list]) => ({
          text: `(${list.map((e) => e.text).join(all ? ' AND ' : ' OR ')})`,
          test: (m) => list[all ? 'every' : 'some']((e) => e.test(m)),
        })),
    ),
  }));

  test('a generated filter means what it says', () => {
    const short = expression.filter(({ text }) => Buffer.byteLength(text) <= 256);
    const attributes = fc.array(fc.tuple(key, value)).map((entries) => new Map(entries));
    fc.assert(
      fc.property(short, attributes, (e, m) => passes(compileFilter(e.text), m) === e.test(m)),
      { seed: 1, numRuns: 2000 },
    );
  });

  test('any text compiles to a sound predicate, or is refused as invalid', () => {
    const token = fc.constantFrom(
      ...'attributes hasPrefix AND OR NOT - ( ) . : , = != " \\ \\u12 a "x"'.split(' '),
      ' ',
    );
    const damaged = fc
      .tuple(expression, fc.nat(100), fc.nat(3), token)
      .map(([{ text }, at, cut, added]) => text.slice(0, at) + added + text.slice(at + cut));
    const soup = fc.array(token, { maxLength: 30 }).map((tokens) => tokens.join(''));
    fc.assert(
      fc.property(fc.oneof(damaged, soup, fc.string({ unit: 'binary' })), (text) => {
        let predicate;
        try {
          predicate = compileFilter(text);
        } catch (error) {
          return hasCode(error, 'INVALID');
        }
        completeBinding(new Binding({ topic: 't', subscription: 's', filter: predicate }));
        return true;
      }),
      { seed: 2, numRuns: 10_000 },
    );
  });
});
