/** Up to about here, waiting for a sync costs less than waking a thread and being woken by it. */
const QUICK_MS = 0.25;
/** A sync in the pool also waits for a thread and for the event loop. */
const POOLED_QUICK_MS = 1;
/** Far longer than a wait for a core, and long enough to hold up a heartbeat. */
const STALL_MS = 50;
const POOLED_STALL_MS = 200;
const CREDIT_MAX = 8;
/** How many quick syncs in the pool earn a try: at first or after slow ones, and after a stall. */
const PROOF = { usual: 100, afterStall: 10_000 };

/**
 * Tells whether most of a file's recent syncs were quick enough to make on the main thread. An
 * average would not do: on a busy machine, it measures the waits for a core.
 */
export class SyncTimes {
  #credit = 0;
  #proofOwed = PROOF.usual;

  get areQuick(): boolean {
    return this.#proofOwed === 0;
  }

  noteInline(ms: number): void {
    this.#credit = Math.min(CREDIT_MAX, this.#credit + (ms < QUICK_MS ? 1 : -1));
    if (ms >= STALL_MS) this.#suspend(PROOF.afterStall);
    else if (this.#credit < 0) this.#suspend(PROOF.usual);
  }

  notePooled(ms: number): void {
    if (ms >= POOLED_STALL_MS) this.#suspend(PROOF.afterStall);
    else if (ms < POOLED_QUICK_MS && this.#proofOwed > 0) this.#proofOwed--;
  }

  #suspend(proof: number): void {
    this.#credit = 0;
    this.#proofOwed = proof;
  }
}
