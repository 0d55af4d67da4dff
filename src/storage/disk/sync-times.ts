/** Up to about here, waiting for a sync costs less than waking a thread and being woken by it. */
const QUICK_MS = 0.25;
/** Longer than a wait for a core, so it is the disk's doing. */
const STALL_MS = 20;
const CREDIT_MAX = 16;
/** A sync in the pool also waits for a thread and for the event loop. */
const POOLED_QUICK_MS = 1;
const POOLED_SYNCS_A_TRY = 50;

/**
 * Tells whether most of a file's recent syncs were quick enough to make on the main thread. An
 * average would not do: on a busy machine, it measures the waits for a core.
 */
export class SyncTimes {
  #credit = 0;

  get areQuick(): boolean {
    return this.#credit > 0;
  }

  noteInline(ms: number): void {
    if (ms < QUICK_MS) this.#credit = Math.min(CREDIT_MAX, this.#credit + 1);
    else this.#credit -= ms < STALL_MS ? 1 : CREDIT_MAX / 2;
  }

  notePooled(ms: number): void {
    if (ms < POOLED_QUICK_MS && !this.areQuick) this.#credit += 1 / POOLED_SYNCS_A_TRY;
  }
}
