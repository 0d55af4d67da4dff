import { setMaxListeners } from 'node:events';
import { deferred, mayGoUnheard } from '../../model/deferred.js';
import type { Deferred } from '../../model/deferred.js';
import { WherryError } from '../../model/errors.js';
import { MAX_TIMER_MS } from '../../model/timing.js';

/**
 * Calls `expire` when the time is up or the signal aborts. The result calls that off.
 * `extraMs` is asked, each time that the time is up, how much more there is.
 */
export function setDeadline(
  timeoutMs: number,
  signal: AbortSignal | undefined,
  expire: (reason: WherryError) => void,
  extraMs?: () => number,
): () => void {
  const onTime = (): void => {
    const moreMs = extraMs?.() ?? 0;
    if (moreMs > 0) timer = setTimeout(onTime, Math.min(moreMs, MAX_TIMER_MS));
    else end(new WherryError('UNAVAILABLE', `No answer came within ${timeoutMs} ms.`));
  };
  let timer = setTimeout(onTime, Math.min(timeoutMs, MAX_TIMER_MS));
  const abort = (): void => end(cancelledBy(signal));
  const clear = (): void => {
    clearTimeout(timer);
    signal?.removeEventListener('abort', abort);
  };
  const end = (reason: WherryError): void => {
    clear();
    expire(reason);
  };
  if (signal !== undefined) {
    // One signal for many calls is no leak.
    setMaxListeners(0, signal);
    signal.addEventListener('abort', abort);
  }
  return clear;
}

export function cancelledBy(signal: AbortSignal | undefined): WherryError {
  return new WherryError('CANCELLED', 'The call was aborted.', { cause: signal?.reason });
}

/** Settles as the work does, or rejects with the signal's reason. */
export function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    void work.then(resolve, reject).then(() => signal.removeEventListener('abort', abort));
  });
}

/** Resolves when the work is over, however it went, or when the time is up. */
export function waitAtMost(timeoutMs: number, work: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const clear = setDeadline(Math.max(0, timeoutMs), undefined, () => resolve());
    const done = (): void => resolve(clear());
    work.then(done, done);
  });
}

/** Nobody need be waiting for it: its rejection alone does not end the process. */
export function quietDeferred<Value = void>(): Deferred<Value> {
  const result = deferred<Value>();
  void mayGoUnheard(result.promise);
  return result;
}
