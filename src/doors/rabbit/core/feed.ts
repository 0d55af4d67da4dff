import { hasCode, type WherryError } from '../../../model/errors.js';
import type { ConsumeOptions, Consumer, Credit, Delivery } from '../../../model/messaging.js';
import { accessRefused } from './errors.js';
import type { Queue } from './queues.js';
import type { ClientContext } from './client-context.js';
import { READER_BYTES, type StreamReader } from './stream-reader.js';

export interface FeedOptions {
  readonly name: string;
  /** Zero for no limit. */
  readonly prefetch: number;
  /** A limit that it shares with other consumers. */
  readonly shared?: Credit['shared'];
  /** In place of the queue's consumer timeout. */
  readonly timeoutMs?: number;
  /** Each delivery is acked as it is written. */
  readonly autoAck: boolean;
  readonly priority?: number;
  readonly exclusive?: boolean;
  /** How many more deliveries its channel takes. */
  room?(): number;
  /** Gives those that it has written, and has handed back any other. */
  write(deliveries: readonly Delivery[]): readonly Delivery[];
  /** The queue is gone. */
  onCancel(): void;
}

/** A turn is one write, which the client works on while the next is made. */
const READ_MESSAGES = 512;
const READ_BYTES = 256 * 1024;
const FEED_BYTES = 2048;

/** One consumer's flow of deliveries to its connection. */
export class Feed {
  readonly #clientContext: ClientContext;
  readonly #queue: Queue;
  readonly #options: FeedOptions;
  #consumer: Consumer | StreamReader | undefined;
  #state: 'new' | 'flowing' | 'stopped' = 'new';
  #endedEarly: WherryError | undefined;

  constructor(clientContext: ClientContext, queue: Queue, options: FeedOptions) {
    this.#clientContext = clientContext;
    this.#queue = queue;
    this.#options = options;
  }

  /** `announce` runs when the broker has agreed, before any delivery is written. */
  async start(announce: () => void): Promise<void> {
    const { broker, vhost, budget } = this.#clientContext;
    const { name, prefetch, autoAck, priority, exclusive, shared, timeoutMs } = this.#options;
    const { ref, reader } = this.#queue;
    budget.charge(this.#bytes);
    try {
      const options: ConsumeOptions = {
        name,
        priority,
        exclusive,
        owned: true,
        alternates: true,
        leaseMs: timeoutMs ?? Infinity,
        maxMessages: prefetch,
        shared,
        autoAck,
        onSilent: () => this.#fallSilent(),
        onReadable: () => this.wake(),
        onEnd: (reason) => this.#ended(reason),
      };
      this.#consumer = await (reader?.open(options) ?? broker.consume(ref, options));
    } catch (error) {
      this.#stop();
      if (!hasCode(error, 'LOCKED')) throw vhost.explain(error, 'queue', ref.name);
      throw accessRefused(`${vhost.subject('queue', ref.name)} in exclusive use`);
    }
    if (this.#state === 'stopped') return this.#consumer.close();
    this.#state = 'flowing';
    announce();
    if (this.#endedEarly) this.#ended(this.#endedEarly);
    this.wake();
  }

  wake(): void {
    if (this.#state === 'flowing') this.#clientContext.schedule(this);
  }

  /** The client has shown that it is not frozen. */
  revive(): void {
    this.#consumer?.revive();
  }

  /** It keeps its turn until the client has settled some deliveries. */
  get isFull(): boolean {
    return this.#state === 'flowing' && this.#room() <= 0;
  }

  /** Writes some deliveries, and says whether there may be more. */
  turn(): boolean {
    if (this.#state !== 'flowing' || !this.#consumer) return false;
    const deliveries = this.#consumer.read(this.#room(), READ_BYTES);
    if (deliveries.length === 0) return false;
    this.#consumer.written(this.#options.write(deliveries));
    return true;
  }

  async setCredit(credit: Credit): Promise<void> {
    if (this.#state === 'flowing') await this.#consumer?.adjust(credit);
  }

  /** What has been written stays unacknowledged. */
  async cancel(): Promise<void> {
    if (this.#stop()) await this.#consumer?.cancel();
  }

  /** What has been written and not settled goes back to the queue. */
  async close(): Promise<void> {
    if (this.#stop()) await this.#consumer?.close();
  }

  get #bytes(): number {
    return FEED_BYTES + (this.#queue.reader ? READER_BYTES : 0);
  }

  #fallSilent(): void {
    if (this.#state !== 'stopped') this.#clientContext.silentFeeds.add(this);
  }

  #room(): number {
    if (this.#options.autoAck) return READ_MESSAGES;
    const { deliveryRoom } = this.#clientContext.budget;
    return Math.min(this.#options.room?.() ?? Infinity, deliveryRoom, READ_MESSAGES);
  }

  #stop(): boolean {
    if (this.#state === 'stopped') return false;
    this.#state = 'stopped';
    this.#clientContext.silentFeeds.delete(this);
    this.#clientContext.budget.charge(-this.#bytes);
    this.#clientContext.batcher.flush();
    return true;
  }

  #ended(reason: WherryError): void {
    if (this.#state === 'new') this.#endedEarly = reason;
    else if (!this.#stop()) return;
    else if (reason.code === 'NOT_FOUND') this.#options.onCancel();
    else this.#clientContext.drop(reason);
  }
}
