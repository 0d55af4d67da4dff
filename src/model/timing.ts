/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** `queueMicrotask` would make an async resource each time. */
const SETTLED = Promise.resolve();

/** Calls back once the promises now settling have run their course, and before any more input is read. */
export function afterPromises(callback: () => void): void {
  void SETTLED.then(() => process.nextTick(callback));
}
