import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Gathering } from '../../../src/doors/sqs/wire/gathering.js';

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] }));
afterEach(() => void vi.useRealTimers());

/** A second of requests from these clients in turn. Gives the most that waited for one start. */
function largestGroup(gathering: Gathering, clientCount: number, gapMs: number): number {
  const clients = Array.from({ length: clientCount }, () => ({}));
  const groups = new Map<Promise<void>, number>();
  for (let count = 0; count < 1000 / gapMs; count++) {
    const start = gathering.join(clients[count % clientCount]!);
    if (start) groups.set(start, (groups.get(start) ?? 0) + 1);
    vi.advanceTimersByTime(gapMs);
  }
  return Math.max(0, ...groups.values());
}

test('requests wait only under a steady load from many clients, and for a quarter of those', () => {
  expect(largestGroup(new Gathering(), 31, 1)).toBe(0);
  expect(largestGroup(new Gathering(), 100, 2)).toBe(0);
  expect(largestGroup(new Gathering(), 36, 1)).toBe(9);
});

test('the last request of a load goes alone, and one after a pause at once', async () => {
  const gathering = new Gathering();
  largestGroup(gathering, 100, 1);
  vi.advanceTimersByTime(20);
  const last = gathering.join({});
  expect(last).toBeDefined();
  vi.advanceTimersByTime(10);
  await last;
  vi.advanceTimersByTime(5000);
  expect(gathering.join({})).toBeUndefined();
});
