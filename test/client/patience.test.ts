import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Patience } from '../../src/client/transport/patience.js';
import { Watchdog } from '../../src/client/transport/watchdog.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** A link with a publish under way, whose node leaves pings unanswered until it next speaks. */
function watched() {
  const pongs = [];
  const ping = vi.fn(() => new Promise((resolve) => pongs.push(resolve)));
  const link = { pong: { leader: 'n1' }, heard: 0, calls: new Set([{ expecting: true }]), ping };
  const onSuspect = vi.fn();
  const patience = new Patience();
  new Watchdog(link, { patience, onSuspect, onHealthy() {}, onDead() {}, isReplaced: () => false });
  const answerEvery = async (ms: number, times: number) => {
    for (let count = 0; count < times; count++) {
      await vi.advanceTimersByTimeAsync(ms);
      link.heard++;
      for (const resolve of pongs.splice(0)) resolve(link.pong);
    }
  };
  return { link, ping, onSuspect, answerEvery };
}

test('a node that is merely slow is soon left in peace', async () => {
  const { ping, onSuspect, answerEvery } = watched();
  await answerEvery(900, 1);
  expect(onSuspect).toHaveBeenCalled();
  vi.clearAllMocks();
  await answerEvery(900, 10);
  expect(onSuspect).not.toHaveBeenCalled();
  expect(ping.mock.calls.length).toBeLessThanOrEqual(1);
});

test('a node that many clients wait for is given longer, but not for ever', async () => {
  const { link, onSuspect } = watched();
  Object.assign(link, { isBusy: true });
  await vi.advanceTimersByTimeAsync(1000);
  expect(onSuspect).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(1000);
  expect(onSuspect).toHaveBeenCalled();
});

test('once answers are quick again, silence is suspected within a second', async () => {
  const { onSuspect, answerEvery } = watched();
  await answerEvery(900, 5);
  await answerEvery(50, 60);
  vi.clearAllMocks();
  await vi.advanceTimersByTimeAsync(1000);
  expect(onSuspect).toHaveBeenCalled();
});
