import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import type { Pace } from '../../model/messaging.js';
import { Reservations } from './inbound-budget.js';

const CHECK_MS = 500;
/** Small deliveries go on past the bound, so that those who have little to get do not notice. */
const SMALL_BYTES = 16 * 1024;
const SMALL_EXCESS = 1.25;

/**
 * Bounds the output that a node holds over all its doors. At the bound, deliveries wait, and the
 * clients that hold most and have stopped reading are cut off.
 */
export class OutboundBudget extends Reservations implements Pace {
  /** Admitted in this turn of the event loop, and perhaps in no reservation yet. */
  private admittedBytes = 0;
  private readonly waiting = new Set<() => void>();
  private checking = false;

  constructor(
    private readonly maxBytes: number = LIMITS.unsentBytes,
    now?: () => number,
  ) {
    super(now);
  }

  get room(): number {
    const held = this.bytes + this.admittedBytes;
    if (held < this.maxBytes) return Infinity;
    return held < this.maxBytes * SMALL_EXCESS ? SMALL_BYTES : 0;
  }

  admit(bytes: number): void {
    if (bytes > 0 && this.admittedBytes === 0) setImmediate(() => this.endTurn());
    this.admittedBytes += bytes;
  }

  whenRoom(wake: () => void): void {
    this.waiting.add(wake);
  }

  protected resized(): void {
    if (this.bytes < this.maxBytes) {
      // Those who wait are woken at the end of the turn.
      if (this.waiting.size > 0) this.admit(1);
    } else if (!this.checking) {
      this.checking = true;
      setTimeout(() => this.cutStalled(), CHECK_MS).unref();
    }
  }

  private endTurn(): void {
    this.admittedBytes = 0;
    if (this.room < Infinity) return;
    const waiting = [...this.waiting];
    this.waiting.clear();
    for (const wake of waiting) wake();
  }

  private cutStalled(): void {
    const stalled = [...this.reservations].filter(
      ({ since }) => this.now() - since > LIMITS.stalledMs,
    );
    const reason = new WherryError('UNAVAILABLE', 'The client does not read what it is sent.');
    if (this.bytes >= this.maxBytes) {
      // To half, so that those who wait do not meet the bound again at once.
      for (const reservation of stalled.sort((a, b) => b.bytes - a.bytes))
        if (this.bytes > this.maxBytes / 2) reservation.refuse(reason);
    }
    this.checking = false;
    this.resized();
  }
}
