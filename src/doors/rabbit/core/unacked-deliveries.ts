import type { DeliveryRef } from '../../../model/ack-id.js';
import type { PublishTracker } from '../../../model/publish-tracker.js';
import type { ConnectionBudget } from './connection-budget.js';
import type { Queue } from './queues.js';

/** An unacknowledged delivery, without its body. */
export interface Held extends DeliveryRef {
  readonly tag: number;
  readonly queue: Queue;
  /** How many messages its channel had published when it was delivered. */
  readonly published: number;
}

/** The deliveries that a client has yet to settle, by rising tag. */
export class UnackedDeliveries {
  readonly #budget: ConnectionBudget;
  readonly #publisher: PublishTracker;
  #held = new Map<number, Held>();

  constructor(budget: ConnectionBudget, publisher: PublishTracker) {
    this.#publisher = publisher;
    this.#budget = budget;
  }

  get size(): number {
    return this.#held.size;
  }

  add(tag: number, queue: Queue, { subscriptionId, position, lease }: DeliveryRef): void {
    this.#budget.chargeDeliveries(1);
    const published = this.#publisher.sent;
    this.#held.set(tag, { tag, queue, published, subscriptionId, position, lease });
  }

  /** With `multiple`, also those before it. Undefined if the tag is not held. */
  take(tag: number, multiple: boolean): Held[] | undefined {
    const named = this.#held.get(tag);
    if (!named) return undefined;
    const taken = multiple ? [] : [named];
    if (multiple) {
      for (const held of this.#held.values()) {
        taken.push(held);
        if (held === named) break;
      }
    }
    for (const held of taken) this.#held.delete(held.tag);
    this.#budget.chargeDeliveries(-taken.length);
    return taken;
  }

  takeAll(): Held[] {
    const taken = [...this.#held.values()];
    this.#held.clear();
    this.#budget.chargeDeliveries(-taken.length);
    return taken;
  }

  /** Puts back what a transaction took and did not commit. */
  restore(taken: readonly Held[]): void {
    if (taken.length === 0) return;
    this.#budget.chargeDeliveries(taken.length);
    const all = [...taken, ...this.#held.values()].sort((a, b) => a.tag - b.tag);
    this.#held = new Map(all.map((held) => [held.tag, held]));
  }
}
