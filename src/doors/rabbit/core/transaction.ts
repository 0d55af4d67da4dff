import type { Action, Message } from '#gen/api';
import { hasCode, unless } from '../../../model/errors.js';
import { LIMITS } from '../../../model/limits.js';
import { precondition } from './errors.js';
import { isBuiltIn } from './exchanges.js';
import type { Held } from './unacked-deliveries.js';
import { addSettle, type OpenSettle } from './batcher.js';
import {
  batchesOf,
  namesStream,
  outcomesOf,
  type Outgoing,
  publishOf,
  report,
  type Route,
  type Sender,
} from './routes.js';
import type { ClientContext } from './client-context.js';

const SETTLE_BYTES = 100;

/** Publishes and settlements that wait for a commit, and are then done whole or not at all. */
export class Transaction {
  readonly #clientContext: ClientContext;
  #publishes: Outgoing[] = [];
  #settles: OpenSettle[] = [];
  #held: Held[] = [];
  #bytes = 0;

  constructor(clientContext: ClientContext) {
    this.#clientContext = clientContext;
  }

  get publishCount(): number {
    return this.#publishes.length;
  }

  get settleCount(): number {
    return this.#held.length;
  }

  publish(route: Route, message: Message, size: number, sender: Sender): void {
    if (this.#publishes.length === LIMITS.batchMessages) {
      throw precondition(`a transaction holds more than ${LIMITS.batchMessages} messages`);
    }
    this.#charge(size);
    // A view would keep the whole of its read alive.
    message.data = Buffer.from(message.data);
    this.#publishes.push({ route, message, sender });
  }

  settle(taken: readonly Held[], action: Action): void {
    for (const held of taken) {
      addSettle(this.#settles, held.queue, action, held);
      this.#held.push(held);
    }
    this.#charge(taken.length * SETTLE_BYTES);
  }

  /** If it fails, the transaction stays as it was, to be rolled back. */
  async commit(): Promise<void> {
    const { broker, vhost, batcher } = this.#clientContext;
    const waiting = batchesOf(this.#publishes);
    // The acks of a stream are held too, though the broker need not hear of them.
    if (waiting.length === 0 && this.#settles.length === 0) return void this.rollback();
    batcher.flush();
    const publishes = waiting.map(publishOf);
    for (const [index, publish] of publishes.entries()) {
      const { to, destination, ifMissing } = publish;
      const finding = ifMissing && vhost.hasQueue(destination.name, { cached: true });
      const isMissing = finding && !(await unless(finding, 'FORBIDDEN', 'INVALID'));
      if (isMissing && (await namesStream(broker, publish)))
        publishes[index] = { ...publish, to: 'topic', ifMissing: undefined };
      if (to === 'topic' && isBuiltIn(destination.name))
        await vhost.exchange(destination.name, { cached: true });
    }
    const results = await broker
      .commit({ publishes, settles: this.#settles, skipDeleted: true })
      .catch((error: unknown) => {
        throw hasCode(error, 'STALE')
          ? precondition('the transaction settles a delivery that is no longer held')
          : error;
      });
    this.rollback();
    waiting.forEach((batch, index) => report(batch, outcomesOf(batch, results[index]!)));
  }

  /** Gives the deliveries that are unsettled again. */
  rollback(): Held[] {
    const held = this.#held;
    this.#clientContext.budget.chargeInput(-this.#bytes);
    this.#publishes = [];
    this.#settles = [];
    this.#held = [];
    this.#bytes = 0;
    return held;
  }

  #charge(bytes: number): void {
    this.#clientContext.budget.chargeInput(bytes);
    this.#bytes += bytes;
  }
}
