/** Up to about here, waiting for a sync costs less than waking a thread and being woken by it. */
const QUICK_MS = 0.25;
/** One sync counts for no more than this, so that a lone slow one is soon forgotten. */
const SLOW_MS = 2;
const SMOOTHING = 16;

/** Tells whether a file's syncs have lately been quick enough to make on the main thread. */
export class SyncTimes {
  #averageMs = QUICK_MS;

  get areQuick(): boolean {
    return this.#averageMs < QUICK_MS;
  }

  noteInline(ms: number): void {
    this.#averageMs += (Math.min(ms, SLOW_MS) - this.#averageMs) / SMOOTHING;
  }

  /** This time includes waits for a thread and for the event loop, so it is only a hint to try again. */
  notePooled(ms: number): void {
    if (ms < SLOW_MS / 2) this.#averageMs *= 0.998;
  }
}
