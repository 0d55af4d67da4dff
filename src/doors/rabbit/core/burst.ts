/** Fewer messages than this are never made to wait. */
const BURST_MESSAGES = 8;
const WAIT_MS = 3;
const REST_MAX = 256;

/**
 * A client with a window of publishes answers a run of confirms with as many new messages, over
 * several writes. Sent as they come, the first would start a commit that the others had to sit out,
 * and the window would stay split. This says when more are worth waiting for.
 */
export class Burst {
  readonly #giveUp: () => boolean;
  #unconfirmed = 0;
  #expected = 0;
  #timer: NodeJS.Timeout | undefined;
  /** For how many confirms nothing waits. The penalty grows while the waits are in vain. */
  #rest = 0;
  #penalty = 0;

  /** `giveUp` sends what has been waiting, and says whether there was any. */
  constructor(giveUp: () => boolean) {
    this.#giveUp = giveUp;
  }

  get isUnderWay(): boolean {
    return this.#rest === 0 && (this.#expected > 0 || this.#unconfirmed >= BURST_MESSAGES);
  }

  arrived(): void {
    if (this.#expected === 0 || --this.#expected > 0) return;
    clearTimeout(this.#timer);
    this.#penalty = Math.max(0, this.#penalty - 1);
  }

  sent(count: number): void {
    this.#unconfirmed += count;
  }

  confirmed(count: number): void {
    this.#unconfirmed -= count;
    if (this.#rest > 0) {
      this.#rest--;
    } else if (count >= BURST_MESSAGES) {
      this.#expected += count;
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#expire(), WAIT_MS);
    }
  }

  #expire(): void {
    this.#expected = 0;
    if (this.#giveUp()) this.#rest = this.#penalty = Math.min(2 * this.#penalty + 2, REST_MAX);
  }
}
