import type { Held } from '../core/unacked-deliveries.js';
import { Transaction } from '../core/transaction.js';
import type { Client } from './client.js';
import { malformed, type Frame, type Headers } from './codec.js';
import { required } from './headers.js';
import { Sending } from './sending.js';
import { actionOf, Subscriptions, type Subscriber } from './subscriptions.js';

interface OpenTransaction {
  readonly transaction: Transaction;
  /** The messages that it settles, by where they came from. */
  readonly taken: Map<Subscriber, Held[]>;
}

const TRANSACTION_BYTES = 512;

/** Carries out the frames of a connected client. */
export class Commands {
  readonly #client: Client;
  readonly #subscriptions: Subscriptions;
  readonly #sending: Sending;
  readonly #transactions = new Map<string, OpenTransaction>();

  constructor(client: Client) {
    this.#client = client;
    this.#subscriptions = new Subscriptions(client);
    this.#sending = new Sending(client, this.#subscriptions);
  }

  onIdle(): void {
    this.#sending.doubtQueue();
  }

  handle(frame: Frame): Promise<void> | undefined {
    const { command, headers } = frame;
    // Its receipt comes with the outcome of the publish, in a transaction too.
    if (command === 'SEND')
      return this.#sending.send(frame, this.#transactionIn(headers)?.transaction);
    if (command !== 'ACK' && command !== 'NACK') return this.#call(frame);
    this.#settle(frame);
    this.#receipt(frame);
    return undefined;
  }

  #settle({ command, headers }: Frame): void {
    const open = this.#transactionIn(headers);
    const { taken, subscriber } = this.#subscriptions.take(headers);
    const action = actionOf(command, headers);
    if (!open) {
      const { clientContext, publisher } = this.#client;
      for (const held of taken) clientContext.batcher.answer(held, action, publisher);
      return;
    }
    open.transaction.settle(taken, action);
    const all = open.taken.get(subscriber) ?? [];
    for (const held of taken) all.push(held);
    open.taken.set(subscriber, all);
  }

  async #call(frame: Frame): Promise<void> {
    const { command, headers } = frame;
    const client = this.#client;
    // Only a commit could overtake messages that wait for room.
    await client.clientContext.batcher.drain(command === 'COMMIT' ? client.publisher : undefined);
    if (!client.open) return;
    this.#sending.forgetPlan();
    if (command === 'SUBSCRIBE')
      return this.#subscriptions.subscribe(headers, () => this.#receipt(frame));
    if (command === 'UNSUBSCRIBE') await this.#subscriptions.unsubscribe(headers);
    else if (command === 'BEGIN') this.#begin(required(headers, 'transaction'));
    else if (command === 'COMMIT') await this.#finish(headers).transaction.commit();
    else if (command === 'ABORT') this.#abort(this.#finish(headers));
    else throw malformed(`unexpected command ${JSON.stringify(command.slice(0, 40))}`);
    this.#receipt(frame);
  }

  /** A receipt also vouches for all the frames before its own. */
  #receipt({ receipt }: Frame): void {
    const client = this.#client;
    if (receipt !== undefined)
      client.clientContext.batcher.after(() => client.sendReceipt(receipt), client.publisher);
  }

  #begin(name: string): void {
    const { clientContext } = this.#client;
    if (this.#transactions.has(name)) throw malformed(`transaction '${name}' has already begun`);
    clientContext.budget.charge(TRANSACTION_BYTES + name.length);
    this.#transactions.set(name, { transaction: new Transaction(clientContext), taken: new Map() });
  }

  #finish(headers: Headers): OpenTransaction {
    const name = required(headers, 'transaction');
    const open = this.#transaction(name);
    this.#transactions.delete(name);
    this.#client.clientContext.budget.charge(-TRANSACTION_BYTES - name.length);
    return open;
  }

  #abort({ transaction, taken }: OpenTransaction): void {
    transaction.rollback();
    for (const [subscriber, held] of taken) this.#subscriptions.restore(subscriber, held);
  }

  #transactionIn(headers: Headers): OpenTransaction | undefined {
    const name = headers.get('transaction');
    return name === undefined ? undefined : this.#transaction(name);
  }

  #transaction(name: string): OpenTransaction {
    const open = this.#transactions.get(name);
    if (!open) throw malformed(`transaction '${name}' has not begun`);
    return open;
  }
}
