import { expect, test } from 'vitest';
import { SyncTimes } from '../../src/storage/disk/sync-times.js';

/** How many of a thousand syncs are made inline. A pooled one takes a little longer. */
function inlineShare(times: SyncTimes, ms: (n: number) => number) {
  let inline = 0;
  for (let n = 0; n < 1000; n++) {
    if (times.areQuick) {
      inline++;
      times.noteInline(ms(n));
    } else {
      times.notePooled(ms(n) + 0.1);
    }
  }
  return inline;
}

test('a slow disk never holds the main thread', () => {
  expect(inlineShare(new SyncTimes(), () => 5)).toBe(0);
});

test('a middling disk is only tried now and then', () => {
  expect(inlineShare(new SyncTimes(), () => 0.6)).toBeLessThan(30);
});

test('a quick disk is synced inline, in spite of a slow sync here and there', () => {
  expect(inlineShare(new SyncTimes(), (n) => (n % 100 === 99 ? 50 : n % 4 === 3 ? 3 : 0.05))).toBe(
    999,
  );
});

test('a disk that turns slow goes to the pool within two syncs, and comes back', () => {
  const times = new SyncTimes();
  inlineShare(times, () => 0.05);
  expect(inlineShare(times, () => 200)).toBe(2);
  expect(inlineShare(times, () => 0.05)).toBeGreaterThan(900);
});
