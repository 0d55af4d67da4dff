import type { Message } from '#gen/api';
import { CACHED_BYTES_MAX, equalsRange, Inbox, Reader } from '../core/bytes.js';
import { checkBodySize, Envelope } from '../core/envelope.js';
import { precondition, RabbitError } from '../core/errors.js';
import { isDelaying } from '../core/exchanges.js';
import { routeOf, type Route, type Sender } from '../core/routes.js';
import { decodeProperties } from '../core/properties.js';
import { BASIC_CLASS, FRAME, PROPERTIES_OFFSET, type Frame } from './codec.js';
import { Confirms } from './confirms.js';
import type { Method } from './methods.js';
import { REPLY_TO, type Port } from './port.js';

/** Puts one channel's published messages together from their frames. */
export class Publishing {
  readonly #port: Port;
  readonly confirms: Confirms;
  #due: 'method' | 'header' | 'body' = 'method';
  #method!: Method<'basic.publish'>;
  #route!: Route;
  #envelope: Envelope | undefined;
  /** The bytes that the envelope was made from, if it may be used again. */
  #raw: Buffer | undefined;
  #size = 0;
  readonly #parts = new Inbox();
  #chargedBytes = 0;

  constructor(port: Port) {
    this.#port = port;
    this.confirms = new Confirms(port);
  }

  checkNoContentDue(): void {
    if (this.#due !== 'method') throw this.#unexpected('a method');
  }

  begin(method: Method<'basic.publish'>): void {
    if (method.immediate) throw new RabbitError('NOT_IMPLEMENTED', 'immediate=true');
    if (method !== this.#method)
      this.#route = routeOf(
        this.#port.clientContext.vhost.namespace,
        method.exchange,
        method.routingKey,
      );
    this.#method = method;
    this.#due = 'header';
  }

  content(frame: Frame): Promise<void> | undefined {
    if (frame.type === FRAME.header) {
      if (this.#due !== 'header') throw this.#unexpected('a content header');
      this.#readHeader(frame);
      this.#due = 'body';
      return this.#size === 0 ? this.#complete(Buffer.alloc(0)) : undefined;
    }
    if (this.#due !== 'body') throw this.#unexpected('a content body');
    const part = frame.bytes.subarray(frame.start, frame.end);
    const parts = this.#parts;
    if (parts.length === 0 && part.length === this.#size) return this.#complete(part);
    if (parts.length + part.length > this.#size) {
      throw new RabbitError(
        'FRAME_ERROR',
        `a body is longer than the ${this.#size} bytes announced`,
      );
    }
    this.#charge(part.length);
    // A view would keep the whole of its read alive.
    parts.push(parts.length === 0 ? Buffer.from(part) : part);
    return parts.length === this.#size
      ? this.#complete(parts.bytes.subarray(0, parts.end))
      : undefined;
  }

  /** Forgets the message under way. */
  discard(): void {
    this.#due = 'method';
    if (!this.#raw) this.#envelope = undefined;
    if (this.#chargedBytes === 0) return;
    this.#port.clientContext.budget.chargeInput(-this.#chargedBytes);
    this.#chargedBytes = 0;
    this.#parts.clear();
  }

  #charge(bytes: number): void {
    this.#port.clientContext.budget.chargeInput(bytes);
    this.#chargedBytes += bytes;
  }

  #unexpected(what: string): RabbitError {
    const due = this.#due === 'method' ? 'a method' : `a content ${this.#due}`;
    return new RabbitError('UNEXPECTED_FRAME', `expected ${due}, got ${what} instead`);
  }

  #readHeader({ bytes, start, end }: Frame): void {
    const reader = new Reader(bytes, start, end);
    if (reader.u32() >>> 16 !== BASIC_CLASS) throw this.#unexpected('one of another class');
    this.#size = reader.u64();
    checkBodySize(this.#size);
    if (this.#raw && equalsRange(this.#raw, bytes, start + PROPERTIES_OFFSET, end)) return;
    const raw = Buffer.from(bytes.subarray(start + PROPERTIES_OFFSET, end));
    const properties = decodeProperties(raw);
    const { clientContext, replyQueue } = this.#port;
    clientContext.checkUserId(properties.userId);
    const isRequest = properties.replyTo?.toString() === REPLY_TO;
    if (!isRequest) this.#envelope = new Envelope(properties, raw);
    else if (replyQueue)
      this.#envelope = new Envelope({ ...properties, replyTo: Buffer.from(replyQueue) });
    else throw precondition('fast reply consumer does not exist');
    this.#raw = isRequest || raw.length > CACHED_BYTES_MAX ? undefined : raw;
    if (!this.#raw) this.#charge(this.#envelope.size);
  }

  #complete(body: Buffer): Promise<void> | undefined {
    const envelope = this.#envelope!;
    const { exchange, routingKey } = this.#method;
    const message = envelope.wrap(body, routingKey);
    this.discard();
    if (envelope.delayMs === 0 || exchange === '') {
      this.#submit(message, envelope);
      return undefined;
    }
    return this.#port.clientContext.vhost.exchange(exchange, { cached: true }).then((topic) => {
      if (isDelaying(topic)) message.delayMs = envelope.delayMs;
      if (this.#port.open) this.#submit(message, envelope);
    });
  }

  #submit(message: Message, envelope: Envelope): void {
    const { exchange, routingKey, mandatory } = this.#method;
    const { confirms } = this;
    const size = message.data.length + envelope.size;
    if (exchange === '' && envelope.extraRoutingKeys.length > 0) {
      // The default exchange is no topic, so each queue that CC or BCC names is published to.
      const { namespace } = this.#port.clientContext.vhost;
      for (const key of new Set(envelope.extraRoutingKeys)) {
        if (key !== routingKey)
          this.#publish(routeOf(namespace, '', key), message, size, confirms.copy);
      }
    }
    this.#publish(this.#route, message, size, mandatory ? confirms.mandatory : confirms.plain);
  }

  #publish(route: Route, message: Message, size: number, sender: Sender): void {
    const { clientContext, transaction, publisher } = this.#port;
    if (transaction) transaction.publish(route, message, size, sender);
    else
      clientContext.batcher.publish(route, message, size, sender, publisher, this.confirms.enabled);
  }
}
