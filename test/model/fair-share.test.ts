import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FairShare } from '../../src/model/fair-share.js';

test('a full set takes room from the party that has most, down to an even share', () => {
  const ended: string[] = [];
  const share = new FairShare<string>(5, (name) => ended.push(name));
  const add = (name: string) => share.add([name[0]], name);
  expect(['a1', 'a2', 'a3', 'a4', 'a5', 'a6'].filter(add)).toHaveLength(5);
  expect(['b1', 'b2', 'b3', 'a7', 'c1'].filter(add)).toEqual(['b1', 'b2', 'c1']);
  expect([ended, share.size]).toEqual([['a5', 'a4', 'a3'], 5]);
});

test('many parties within a party win it no more room, and share its own evenly', () => {
  const held = new Set<string>();
  const share = new FairShare<string>(8, (name) => held.delete(name));
  const add = (name: string) => share.add([name[0], name[1]], name) && held.add(name);
  for (const party of ['ax', 'bx', 'by', 'bz', 'bw', 'bv', 'ay'])
    for (let count = 0; count < 8; count++) add(party + count);
  const count = (start: string) => [...held].filter((name) => name.startsWith(start)).length;
  expect(['a', 'b', 'ax', 'ay'].map(count)).toEqual([4, 4, 2, 2]);
});

test('it stays within its bound, and refuses only a party that is within one of the largest', () => {
  const key = fc.constantFrom('a', 'b', 'c');
  const step = fc.oneof(fc.tuple(key, key), fc.tuple(key, key), fc.nat(60));
  fc.assert(
    fc.property(fc.array(step, { maxLength: 120, size: 'max' }), (steps) => {
      const held = new Map<number, string>();
      const share = new FairShare<number>(9, (id) => expect(held.delete(id)).toBe(true));
      const count = (party: string) => [...held.values()].filter((each) => each === party).length;
      for (const [id, each] of steps.entries()) {
        if (typeof each === 'number') expect(share.delete(each)).toBe(held.delete(each));
        else if (share.add(each, id)) held.set(id, each[0]);
        else {
          expect(held.size).toBe(9);
          expect(Math.max(...['a', 'b', 'c'].map(count))).toBeLessThanOrEqual(count(each[0]) + 1);
        }
        expect(share.size).toBe(held.size);
        expect(share.size).toBeLessThanOrEqual(9);
      }
    }),
    { seed: 1 },
  );
});
