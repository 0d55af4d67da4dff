import { LIMITS } from '../../../model/limits.js';
import { RabbitError } from './errors.js';

const HELD_BYTES_MAX = 2 * LIMITS.batchBytes;
const DELIVERY_BYTES = 100;
/** A client cannot help how many it is sent, so its consumers pause well short of the bound. */
const DELIVERIES_MAX = 250_000;

/** Bounds what one connection keeps in memory over all its channels or subscriptions. */
export class ConnectionBudget {
  /** The part that is messages not yet published, which counts against the node's inbound budget too. */
  inputBytes = 0;
  #bytes = 0;
  #deliveries = 0;

  get hasDeliveries(): boolean {
    return this.#deliveries > 0;
  }

  get deliveryRoom(): number {
    return DELIVERIES_MAX - this.#deliveries;
  }

  /** Each of these three takes a negative amount as a refund. */
  charge(bytes: number): void {
    if (this.#bytes + bytes > HELD_BYTES_MAX) {
      throw new RabbitError(
        'RESOURCE_ERROR',
        `consumers, unacknowledged deliveries, open transactions and half-sent messages take over ${HELD_BYTES_MAX} bytes`,
      );
    }
    this.#bytes += bytes;
  }

  chargeInput(bytes: number): void {
    this.charge(bytes);
    this.inputBytes += bytes;
  }

  chargeDeliveries(count: number): void {
    this.charge(count * DELIVERY_BYTES);
    this.#deliveries += count;
  }
}
