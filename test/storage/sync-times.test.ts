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

test('a quick disk is synced inline, in spite of waits for a core', () => {
  expect(inlineShare(new SyncTimes(), (n) => (n > 100 && n % 4 === 3 ? 3 : 0.05))).toBe(900);
});

test('a disk that turns slow goes to the pool within a few syncs, and comes back', () => {
  const times = new SyncTimes();
  inlineShare(times, () => 0.05);
  expect(inlineShare(times, () => 5)).toBe(9);
  expect(inlineShare(times, () => 0.05)).toBe(900);
});

test('a disk that stalls now and then holds the main thread only once', () => {
  const times = new SyncTimes();
  inlineShare(times, () => 0.05);
  const stalling = (n: number) => (n % 200 === 0 ? 500 : 0.05);
  expect(inlineShare(times, stalling)).toBe(1);
  for (let round = 0; round < 20; round++) expect(inlineShare(times, stalling)).toBe(0);
});
