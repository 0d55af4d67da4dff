import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Broker } from '../../model/broker.js';

/** A request shows as congestion only a little after it is let in. */
const TURN_BYTES = 4 * 1024 * 1024;

/** Holds requests while the node is congested, and then lets them in a few at a time, in order. */
export class AdmissionQueue {
  readonly #waiting = new Map<object, { bytes: number; enter(): void }>();
  #turning = false;

  constructor(private readonly node: Pick<Broker, 'congestion'>) {}

  /** A holder has one request at a time. */
  pass(holder: object, bytes: number, enter: () => void): void {
    if (this.#waiting.size === 0 && !this.node.congestion) return enter();
    this.#waiting.set(holder, { bytes, enter });
    if (!this.#turning) void this.#turn();
  }

  /** Lets go of the request now, and not when the congestion ends. */
  leave(holder: object): void {
    this.#waiting.delete(holder);
  }

  async #turn(): Promise<void> {
    this.#turning = true;
    while (this.#waiting.size > 0) {
      await this.node.congestion;
      this.#admitSome();
      await nextTurn();
    }
    this.#turning = false;
  }

  #admitSome(): void {
    let admitted = 0;
    for (const [holder, request] of this.#waiting) {
      if (admitted >= TURN_BYTES) return;
      admitted += request.bytes;
      this.#waiting.delete(holder);
      request.enter();
    }
  }
}
