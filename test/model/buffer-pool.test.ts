import { expect, test } from 'vitest';
import { BufferPool } from '../../src/model/buffer-pool.js';

const KIB = 1024;

test('a buffer that was given back is taken once, by a request of about its size', () => {
  const pool = new BufferPool(1024 * KIB);
  const first = pool.take(100 * KIB);
  expect(first.length).toBeGreaterThanOrEqual(100 * KIB);
  expect(first.length).toBeLessThanOrEqual(125 * KIB);
  pool.give(first.subarray(10, 20));
  expect(pool.take(200 * KIB).buffer === first.buffer).toBe(false);
  expect(pool.take(101 * KIB).buffer === first.buffer).toBe(true);
  expect(pool.take(101 * KIB).buffer === first.buffer).toBe(false);
});

test('it keeps no more than its bound', () => {
  const pool = new BufferPool(256 * KIB);
  const takeTen = () => Array.from({ length: 10 }, () => pool.take(64 * KIB));
  const given = takeTen();
  for (const buffer of given) pool.give(buffer);
  const again = takeTen().filter(({ buffer }) => given.some((each) => each.buffer === buffer));
  expect(again.length).toBeGreaterThan(0);
  expect(again.length).toBeLessThanOrEqual(4);
});

test('it lends nothing that it did not make, such as a slab of Node, and nothing twice', () => {
  const pool = new BufferPool(1024 * KIB);
  const slab = Buffer.allocUnsafeSlow(64 * KIB);
  pool.give(slab.subarray(0, 100));
  const own = pool.take(60 * KIB);
  expect(own.buffer === slab.buffer).toBe(false);
  pool.give(own);
  pool.give(own);
  expect(pool.take(60 * KIB).buffer === pool.take(60 * KIB).buffer).toBe(false);
});
