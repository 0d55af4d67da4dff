import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../src/model/errors.js';

export { sleep };

/** Polls until `probe` gives something truthy. A throw counts as "not yet". */
export async function until<Value>(
  what: string,
  probe: () => Value | Promise<Value>,
  timeoutMs = 60_000,
  pauseMs = 20,
): Promise<NonNullable<Value>> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    let reason = '';
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      reason = `: ${messageOf(error)}`;
    }
    if (performance.now() > deadline) {
      throw new Error(`waited ${timeoutMs / 1000} s for ${what}${reason}`);
    }
    await sleep(pauseMs);
  }
}

/** As `until`, for what may well not happen. */
export function happens(probe: () => unknown, timeoutMs: number): Promise<boolean> {
  return until('', probe, timeoutMs, 40).then(
    () => true,
    () => false,
  );
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** Does `work(0)` to `work(count - 1)`, `width` at a time. */
export async function inParallel(
  count: number,
  width: number,
  work: (index: number) => Promise<unknown>,
): Promise<void> {
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: width }, worker));
}
