import { PublishRequest } from '#gen/api';
import { deferred } from '../../model/deferred.js';
import type { Deferred } from '../../model/deferred.js';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { presizedWriter } from '../../model/native.js';
import type { Connection } from '../transport/connection.js';
import { cancelledBy, setDeadline } from '../transport/deadline.js';
import { closedError, givenUp } from '../transport/failures.js';
import type {
  Body,
  CallOptions,
  Destination,
  PublishOptions,
  PublishReceipt,
} from '../types/messages.js';
import { MessageBatch, PROMISE_BYTES } from './batch.js';
import type { Batch, Route } from './batch.js';
import { checkDestination, checkMessage, destinationFields, writeMessage } from './encoding.js';
import { BATCH_BYTES, Sender } from './sender.js';

const SCRATCH_BYTES = 2 * BATCH_BYTES;
/** `ready` waits while this much is unconfirmed, which is enough to keep a cluster busy. */
const READY_BYTES = 8 * 1024 * 1024;

/** Gathers the publishes of one turn of the event loop into batches, and keeps their deadlines. */
export class Publisher {
  private readonly sender: Sender;
  private writer = presizedWriter(SCRATCH_BYTES);
  private open: MessageBatch | undefined;
  private readonly unanswered = new Set<Batch>();
  private bufferedBytes = 0;
  private answeredAt = -Infinity;
  private scheduled = false;
  private room: Deferred | undefined;
  private flushes: { waiting: Set<Batch>; done: () => void }[] = [];

  constructor(
    private readonly connection: Connection,
    private readonly limits: { readonly timeoutMs: number; readonly maxBufferedBytes: number },
  ) {
    this.sender = new Sender(connection, (batch, outcome) => {
      this.answeredAt = performance.now();
      this.answer(batch, outcome);
    });
  }

  publish(
    route: Route,
    to: Destination,
    data: Body,
    options?: PublishOptions,
  ): Promise<PublishReceipt> {
    try {
      const fields = checkMessage(data, options);
      checkDestination(to);
      this.checkRoom(options?.signal);
      const batch = this.open?.takes(route, to, options)
        ? this.open
        : this.begin(route, to, options);
      writeMessage(this.writer, data, fields);
      const receipt = new Promise(batch.enlist);
      const isFull =
        this.writer.pos >= BATCH_BYTES || batch.resolvers.length === LIMITS.batchMessages;
      if (isFull) this.seal();
      return receipt;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Takes a whole batch, behind all that has been published so far. */
  add(batch: Batch, options: CallOptions): void {
    this.checkRoom(options.signal);
    this.seal();
    this.enqueue(batch, options);
    this.schedule();
  }

  ready(): Promise<void> {
    return this.hasRoom ? Promise.resolve() : (this.room ??= deferred()).promise;
  }

  flush(): Promise<void> {
    this.seal();
    if (this.unanswered.size === 0) return Promise.resolve();
    return new Promise((done) => this.flushes.push({ waiting: new Set(this.unanswered), done }));
  }

  close(): void {
    this.seal();
    this.sender.close();
    for (const batch of this.unanswered) this.giveUp(batch, closedError());
  }

  private get hasRoom(): boolean {
    const limit = Math.min(READY_BYTES, this.limits.maxBufferedBytes / 2);
    return this.bufferedBytes === 0 || this.bufferedBytes + this.writer.pos < limit;
  }

  private checkRoom(signal: AbortSignal | undefined): void {
    if (this.sender.isClosed) throw closedError();
    if (signal?.aborted) throw givenUp(cancelledBy(signal), false);
    if (this.bufferedBytes < this.limits.maxBufferedBytes) return;
    const message = `${this.bufferedBytes} bytes are waiting to be confirmed. Await ready() between publishes, or raise maxBufferedBytes.`;
    throw new WherryError('REFUSED', message, { field: 'maxBufferedBytes' });
  }

  private begin(route: Route, to: Destination, options: PublishOptions | undefined): MessageBatch {
    this.seal();
    const batch = (this.open = new MessageBatch(route, to, options));
    const { keepPartial } = batch;
    PublishRequest.encode({ ...route, ...destinationFields(to), keepPartial }, this.writer);
    this.schedule();
    return batch;
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(() => {
      this.scheduled = false;
      this.seal();
      this.sender.send();
    });
  }

  private seal(): void {
    const { open: batch, writer } = this;
    if (batch === undefined) return;
    this.open = undefined;
    batch.body = writer.finish();
    batch.weight = writer.pos + batch.resolvers.length * PROMISE_BYTES;
    writer.pos = 0;
    if (writer.buf.length > SCRATCH_BYTES) this.writer = presizedWriter(SCRATCH_BYTES);
    if (batch.resolvers.length > 0) this.enqueue(batch, batch);
  }

  private enqueue(batch: Batch, { timeoutMs, signal }: CallOptions): void {
    this.unanswered.add(batch);
    this.bufferedBytes += batch.weight;
    if (signal?.aborted) return this.giveUp(batch, cancelledBy(signal));
    const usualMs = this.limits.timeoutMs;
    // A line that a rate limit slows down is no failure, so the client's timeout runs from its last move.
    const extraMs = (): number => (timeoutMs ? 0 : this.answeredAt + usualMs - performance.now());
    batch.clearDeadline = setDeadline(
      timeoutMs ?? usualMs,
      signal,
      (reason) => this.giveUp(batch, reason),
      extraMs,
    );
    this.sender.add(batch);
  }

  private giveUp(batch: Batch, reason: WherryError): void {
    this.sender.withdraw(batch);
    this.answer(batch, givenUp(reason, batch.sends > 0, this.connection.lastError));
  }

  private answer(batch: Batch, outcome: Parameters<Batch['succeed']>[0] | WherryError): void {
    if (!this.unanswered.delete(batch)) return;
    batch.clearDeadline?.();
    this.bufferedBytes -= batch.weight;
    if (outcome instanceof WherryError) batch.fail(outcome);
    else batch.succeed(outcome);
    if (this.room !== undefined && this.hasRoom) {
      this.room.resolve();
      this.room = undefined;
    }
    if (this.flushes.length === 0) return;
    for (const { waiting, done } of this.flushes)
      if (waiting.delete(batch) && waiting.size === 0) done();
    this.flushes = this.flushes.filter(({ waiting }) => waiting.size > 0);
  }
}
