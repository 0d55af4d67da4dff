import { BlockList } from 'node:net';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  anyInRange,
  inRange,
  packVersion4,
  parseAddress,
  parseRange,
} from '../../src/state/routing/address.js';
import { PatternTrie } from '../../src/state/routing/pattern-trie.js';
import { Steps } from '../../src/state/routing/steps.js';

const SEEDED = { seed: 1, numRuns: 2000 };

test.each([
  ['ipv4', fc.ipV4(), 32],
  ['ipv6', fc.ipV6(), 128],
])("a range of %s holds what Node's own BlockList says", (family, addresses, most) => {
  const bits = fc.oneof(fc.nat(most), fc.nat(4));
  fc.assert(
    fc.property(addresses, addresses, bits, fc.boolean(), (network, other, length, isSame) => {
      const address = isSame ? network : other;
      const list = new BlockList();
      list.addSubnet(network, length, family);
      expect(inRange(parseAddress(address), parseRange(`${network}/${length}`))).toBe(
        list.check(address, family),
      );
      if (family === 'ipv6') return;
      const packed = packVersion4([address, '::1', 'text'].map(parseAddress));
      expect(anyInRange(packed, parseRange(`${network}/${length}`))).toBe(list.check(address));
    }),
    SEEDED,
  );
});

function matches([first, ...pattern], words) {
  if (first === undefined) return words.length === 0;
  if (first === '#')
    return (
      matches(pattern, words) || (words.length > 0 && matches([first, ...pattern], words.slice(1)))
    );
  return (
    words.length > 0 && (first === '*' || first === words[0]) && matches(pattern, words.slice(1))
  );
}

test('patterns of any length match as their definition says, in steps that do not depend on history', () => {
  const text = (...words) =>
    fc
      .array(fc.constantFrom(...words), { maxLength: 11, size: 'max' })
      .map((each) => each.join('.'));
  const wordsOf = (dotted) => (dotted === '' ? [] : dotted.split('.'));
  const patterns = fc.array(text('a', 'a', 'ab', '', '*', '#', '#', '#a'), { maxLength: 12 });
  fc.assert(
    fc.property(patterns, patterns, text('a', 'a', 'ab', '', '*', '#a'), (kept, removed, key) => {
      const [plain, churned] = [new PatternTrie(), new PatternTrie()];
      kept.forEach((pattern, at) => plain.add(pattern, at));
      removed.forEach((pattern, at) => churned.add(pattern, -1 - at));
      for (const [at, pattern] of [...kept.entries()].reverse()) churned.add(pattern, at);
      removed.forEach((pattern, at) => churned.delete(pattern, -1 - at));
      const [first, second] = [plain, churned].map((trie) => {
        const [found, steps] = [[], new Steps()];
        trie.match(key, found, steps);
        return { found: new Set(found), steps: steps.taken };
      });
      const wanted = [...kept.keys()].filter((at) => matches(wordsOf(kept[at]), wordsOf(key)));
      expect(first.found).toEqual(new Set(wanted));
      expect(second).toEqual(first);
    }),
    SEEDED,
  );
});
