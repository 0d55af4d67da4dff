import { Action } from '#gen/api';
import { leadingBody } from '../../../model/encoded-message.js';
import { LIMITS } from '../../../model/limits.js';
import type { Delivery } from '../../../model/messaging.js';
import { precondition, RabbitError } from '../core/errors.js';
import { Feed } from '../core/feed.js';
import type { Label } from '../core/labels.js';
import { UnackedDeliveries, type Held } from '../core/unacked-deliveries.js';
import { PRIVATE_QUEUE, type Queue } from '../core/queues.js';
import type { Client } from './client.js';
import { headerLines, malformed, type Headers } from './codec.js';
import { formatDestination, parseDestination } from './destinations.js';
import { booleanIn, headersOf, limitIn, required } from './headers.js';
import { isDurable, queueFor } from './source.js';

const ACK_MODES = ['auto', 'client', 'client-individual'];
/** About what a frame adds to its body. */
const MESSAGE_OVERHEAD_BYTES = 256;

/** What a SUBSCRIBE asks for. */
interface SubscribeOptions {
  readonly id: string;
  readonly mode: string;
  /** Zero for no limit. */
  readonly prefetch: number;
  readonly priority?: number;
  /** Whether the queue was made for it. */
  readonly ownsQueue: boolean;
}

/** A subscription, or what is left of one while the client holds its messages. */
export interface Subscriber extends SubscribeOptions {
  /** Starts the id of each of its messages. */
  readonly number: number;
  readonly queue: Queue;
  readonly unacked: UnackedDeliveries;
}

/** One client's subscriptions, and the messages that it has yet to settle. */
export class Subscriptions {
  readonly #client: Client;
  readonly #active = new Map<string, { subscriber: Subscriber; feed: Feed }>();
  readonly #byNumber = new Map<number, Subscriber>();
  #lastNumber = 0;
  #lastTag = 0;

  constructor(client: Client) {
    this.#client = client;
  }

  /** `announce` runs before the first message. */
  async subscribe(headers: Headers, announce: () => void): Promise<void> {
    const destination = parseDestination(required(headers, 'destination'));
    const id = idIn(headers);
    if (this.#active.has(id)) throw malformed(`a subscription with the id '${id}' already exists`);
    const mode = headers.get('ack') ?? 'auto';
    if (!ACK_MODES.includes(mode))
      throw malformed(`header 'ack' must be one of ${ACK_MODES.join(', ')}`);
    // Read before the queue is made, so that a bad header leaves none behind to fill up.
    const options = {
      id,
      mode,
      prefetch: limitIn(headers, 'prefetch-count', 0, LIMITS.inFlightMessages) ?? 0,
      priority: limitIn(headers, 'x-priority', -(2 ** 31), 2 ** 31 - 1),
      ownsQueue: destination.kind !== 'queue',
    };
    await this.#start(options, await queueFor(this.#client, destination, headers), announce);
  }

  /** Gives the name of the private queue that `/temp-queue/x` stands for. */
  async tempQueue(id: string): Promise<string> {
    const known = this.#active.get(id);
    if (known) return known.subscriber.queue.ref.name;
    const { vhost } = this.#client.clientContext;
    const options = { id: checkId(id), mode: 'auto', prefetch: 0, ownsQueue: false };
    const queue = await vhost.declareQueue(vhost.privateName('generated'), PRIVATE_QUEUE);
    await this.#start(options, queue, () => {});
    return queue.ref.name;
  }

  async unsubscribe(headers: Headers): Promise<void> {
    const id = idIn(headers);
    const active = this.#active.get(id);
    if (!active) throw malformed(`there is no subscription with the id '${id}'`);
    const { subscriber, feed } = active;
    this.#active.delete(id);
    await feed.cancel();
    this.#forgetIfDone(subscriber);
    if (subscriber.ownsQueue && isDurable(headers))
      await this.#client.clientContext.vhost.deleteQueue(subscriber.queue.ref.name);
  }

  /** Takes what an ACK or NACK names. */
  take(headers: Headers): { taken: Held[]; subscriber: Subscriber } {
    const [usual, other] =
      this.#client.version === '1.2' ? ['id', 'message-id'] : ['message-id', 'id'];
    const id = headers.get(usual) ?? headers.get(other) ?? required(headers, usual);
    const [number, tag] = id.split('@@').map(Number);
    const subscriber = this.#byNumber.get(number!);
    const taken = subscriber?.unacked.take(tag!, subscriber.mode === 'client');
    if (!subscriber || !taken)
      throw precondition(`message '${id}' is not waiting to be acknowledged`);
    this.#forgetIfDone(subscriber);
    return { taken, subscriber };
  }

  restore(subscriber: Subscriber, taken: readonly Held[]): void {
    subscriber.unacked.restore(taken);
    this.#byNumber.set(subscriber.number, subscriber);
  }

  #forgetIfDone(subscriber: Subscriber): void {
    const isActive = this.#active.get(subscriber.id)?.subscriber === subscriber;
    if (!isActive && subscriber.unacked.size === 0) this.#byNumber.delete(subscriber.number);
  }

  async #start(options: SubscribeOptions, queue: Queue, announce: () => void): Promise<void> {
    const { clientContext, publisher } = this.#client;
    const { id, mode, prefetch, priority } = options;
    const unacked = new UnackedDeliveries(clientContext.budget, publisher);
    const subscriber = { ...options, number: ++this.#lastNumber, queue, unacked };
    const feed = new Feed(clientContext, queue, {
      name: id,
      prefetch,
      priority,
      autoAck: mode === 'auto',
      write: (deliveries) => this.#deliver(subscriber, deliveries),
      onCancel: () =>
        clientContext.fail(
          new RabbitError(
            'NOT_FOUND',
            `the server cancelled subscription '${id}', as its queue was deleted`,
          ),
        ),
    });
    this.#active.set(id, { subscriber, feed });
    this.#byNumber.set(subscriber.number, subscriber);
    await feed.start(announce);
  }

  #deliver(subscriber: Subscriber, deliveries: readonly Delivery[]): readonly Delivery[] {
    const client = this.#client;
    const { number, mode, queue, unacked } = subscriber;
    client.clientContext.output.out.reserve(
      deliveries.reduce((sum, { size }) => sum + size + MESSAGE_OVERHEAD_BYTES, 0),
    );
    let last: { label: Label; lines: string } | undefined;
    for (const delivery of deliveries) {
      const label = client.clientContext.labeller.labelOf(delivery, queue);
      if (last?.label !== label) last = { label, lines: this.#lines(subscriber, label) };
      const tag = ++this.#lastTag;
      if (mode !== 'auto') unacked.add(tag, queue, delivery);
      const id = `${number}@@${tag}@@${delivery.id}`;
      const ack = mode !== 'auto' && client.version === '1.2' ? `ack:${id}\n` : '';
      const lines = `message-id:${id}\n${ack}redelivered:${delivery.deliveries > 1}\n${last.lines}`;
      client.send('MESSAGE', lines, leadingBody(delivery.encoded));
    }
    return deliveries;
  }

  #lines({ id }: Subscriber, { exchange, routingKey, properties }: Label): string {
    return headerLines(this.#client.version, [
      ['subscription', id],
      ['destination', formatDestination(exchange, routingKey)],
      ...headersOf(properties),
    ]);
  }
}

export function actionOf(command: string, headers: Headers): Action {
  if (command === 'ACK') return Action.ACTION_ACK;
  return booleanIn(headers, 'requeue') === false ? Action.ACTION_REJECT : Action.ACTION_RETURN;
}

/** In version 1.0 the destination can stand for the id. */
function idIn(headers: Headers): string {
  return checkId(headers.get('id') ?? headers.get('destination') ?? required(headers, 'id'));
}

function checkId(id: string): string {
  if (Buffer.byteLength(id) <= LIMITS.keyBytes) return id;
  throw malformed(`a subscription's id is over ${LIMITS.keyBytes} bytes`);
}
