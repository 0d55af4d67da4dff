import { PublishTracker } from '../../../model/publish-tracker.js';
import { RabbitError } from '../core/errors.js';
import type { ClientContext } from '../core/client-context.js';
import type { Transaction } from '../core/transaction.js';
import { closeArguments, deliverer, writeContent, writeMethod, type Deliverer } from './codec.js';
import type { Peer } from './handshake.js';
import type { Method, MethodName } from './methods.js';

export const REPLY_TO = 'amq.rabbitmq.reply-to';

/** What the parts of a channel share: its way to the client, and its modes. */
export class Port {
  readonly clientContext: ClientContext;
  readonly peer: Peer;
  readonly publisher = new PublishTracker();
  readonly #number: number;
  readonly #onFailed: () => void;
  open = true;
  /** The client has asked to close it, and would not see a delivery. */
  isClosing = false;
  transaction: Transaction | undefined;
  /** What an empty queue name stands for. */
  lastQueue = '';
  /** The queue behind this channel's direct reply-to consumer. */
  replyQueue: string | undefined;

  constructor(clientContext: ClientContext, peer: Peer, number: number, onFailed: () => void) {
    this.clientContext = clientContext;
    this.peer = peer;
    this.#number = number;
    this.#onFailed = onFailed;
  }

  send(method: Method): void {
    if (this.open) this.sendAnyway(method);
  }

  sendAnyway(method: Method): void {
    writeMethod(this.clientContext.output.out, this.#number, method);
  }

  sendContent(method: Method, properties: Uint8Array, body: Uint8Array): void {
    if (!this.open) return;
    const { out } = this.clientContext.output;
    writeMethod(out, this.#number, method);
    writeContent(out, this.#number, this.peer.frameMax, properties, body);
  }

  /** Gives the function that writes a consumer's deliveries. It is good for this tick. */
  deliverer(consumerTag: string): Deliverer {
    return deliverer(this.clientContext.output.out, this.#number, this.peer.frameMax, consumerTag);
  }

  /** Closes the channel or, if the error is of that kind, the connection. */
  fail(cause: unknown, method: MethodName): void {
    const error = RabbitError.from(cause);
    if (!error.isSoft) return this.clientContext.fail(error);
    if (!this.open) return;
    this.send({ name: 'channel.close', ...closeArguments(error, method) });
    this.open = false;
    this.#onFailed();
  }

  queueName(given: string): string {
    const name = cleanName(given) || this.lastQueue;
    if (name === '') throw new RabbitError('NOT_FOUND', 'no previously declared queue');
    return name;
  }
}

export function cleanName(name: string): string {
  return name.replaceAll(/[\r\n]/g, '');
}
