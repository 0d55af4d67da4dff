import { expect, test } from 'vitest';
import { ENTRY_OVERHEAD_BYTES, Tail } from '../../src/storage/log/tail.js';

/** With room for eight entries. */
function tailOf(count: number): Tail {
  const data = Buffer.alloc(1000);
  const tail = new Tail(1, 8 * (data.length + ENTRY_OVERHEAD_BYTES));
  for (let index = 1; index <= count; index++) tail.push({ index, term: 1, data });
  return tail;
}

test('entries stay in memory until they are applied, and then give the room back', () => {
  const tail = tailOf(40);
  tail.evict(40, 10);
  expect(tail.first).toBe(11);
  tail.evict(40, 40);
  expect([tail.first, tail.last]).toEqual([34, 40]);
});

test('a node that applies nothing holds a bounded number, and all that are not synced', () => {
  const tail = tailOf(200);
  tail.evict(50, 0);
  expect(tail.first).toBe(51);
  tail.evict(200, 0);
  expect(tail.entries).toHaveLength(112);
});
