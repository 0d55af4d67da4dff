import { BufferPool } from '../../model/buffer-pool.js';
import { deferred } from '../../model/deferred.js';
import type { Deferred } from '../../model/deferred.js';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { afterPromises } from '../../model/timing.js';
import { Lanes } from '../shards/lanes.js';
import { type Course, isSpreadable, type Keys } from '../shards/place.js';
import type { Placement } from '../shards/placement.js';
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
import { Draft } from './draft.js';
import { checkDestination, checkMessage, writeMessage } from './encoding.js';
import { BATCH_BYTES, Sender } from './sender.js';

/** The longest that messages wait for a crowded node's answer, and its most as a part of the timeout. */
const GATHER_MS = 300;
const GATHER_PART = 0.01;
/** `ready` waits while this much is unconfirmed, which is enough to keep a cluster busy. */
const READY_BYTES = 8 * 1024 * 1024;

/** A batch with more routing keys than this is unlikely to be for one shard. */
const TRACKED_KEYS_MAX = 16;

type Outcome = Parameters<Batch['succeed']>[0] | WherryError;

/** Gathers the publishes of one turn of the event loop into batches, and keeps their deadlines. */
export class Publisher {
  private readonly sender: Sender;
  private lanes: Lanes | undefined;
  private readonly buffers: BufferPool;
  private readonly draft: Draft;
  /** By shard, for messages that are spread. These and `draft` are never open together. */
  private readonly shardDrafts = new Map<number, Draft>();
  private readonly unanswered = new Set<Batch>();
  private bufferedBytes = 0;
  private answeredAt = -Infinity;
  private scheduled = false;
  private gathering: NodeJS.Timeout | undefined;
  private room: Deferred | undefined;
  private flushes: { waiting: Set<Batch>; done: () => void }[] = [];

  constructor(
    private readonly connection: Connection,
    readonly placement: Placement,
    private readonly limits: { readonly timeoutMs: number; readonly maxBufferedBytes: number },
  ) {
    this.buffers = new BufferPool(limits.maxBufferedBytes);
    this.draft = new Draft(this.buffers);
    this.sender = new Sender(connection, this.onOutcome);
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
      let { draft } = this;
      if (this.placement.isSharded) draft = this.draftFor(route, to, options, fields);
      else if (!draft.batch?.takes(route, to, options)) this.begin(draft, route, to, options);
      const batch = draft.batch!;
      draft.makeRoom(data.length);
      writeMessage(draft.writer, data, fields);
      const receipt = new Promise(batch.enlist);
      const isFull =
        draft.writer.pos >= BATCH_BYTES || batch.resolvers.length === LIMITS.batchMessages;
      if (isFull) {
        this.sealDraft(draft);
        this.send();
      }
      this.schedule();
      return receipt;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Takes a whole batch, behind all that has been published so far. */
  add(batch: Batch, options: CallOptions): void {
    this.checkRoom(options.signal);
    if (batch.course) this.lanes ??= this.openLanes();
    this.seal();
    this.enqueue(batch, options);
    this.schedule();
  }

  ready(): Promise<void> {
    return this.hasRoom ? Promise.resolve() : (this.room ??= deferred()).promise;
  }

  flush(): Promise<void> {
    this.sealAndSend();
    if (this.unanswered.size === 0) return Promise.resolve();
    return new Promise((done) => this.flushes.push({ waiting: new Set(this.unanswered), done }));
  }

  close(): void {
    this.seal();
    this.sender.close();
    this.lanes?.close();
    for (const batch of this.unanswered) this.giveUp(batch, closedError());
  }

  private get hasRoom(): boolean {
    const limit = Math.min(READY_BYTES, this.limits.maxBufferedBytes / 2);
    return this.bufferedBytes === 0 || this.bufferedBytes + this.draft.writer.pos < limit;
  }

  private checkRoom(signal: AbortSignal | undefined): void {
    if (this.sender.isClosed) throw closedError();
    if (signal?.aborted) throw givenUp(cancelledBy(signal), false);
    if (this.bufferedBytes < this.limits.maxBufferedBytes) return;
    const message = `${this.bufferedBytes} bytes are waiting to be confirmed. Await ready() between publishes, or raise maxBufferedBytes.`;
    throw new WherryError('REFUSED', message, { field: 'maxBufferedBytes' });
  }

  private openLanes(): Lanes {
    return new Lanes(this.placement, this.onOutcome, this.flush());
  }

  /** Gives the draft of the message's shard, with a batch that takes it. */
  private draftFor(
    route: Route,
    to: Destination,
    options: PublishOptions | undefined,
    keys: Keys | undefined,
  ): Draft {
    this.lanes ??= this.openLanes();
    const place = this.placement.placeOf(route.namespace, to);
    const shard = typeof to === 'string' ? place.shardOf(keys) : undefined;
    const by = place.spread;
    let draft = shard === undefined ? this.draft : this.shardDrafts.get(shard);
    if (!draft) this.shardDrafts.set(shard!, (draft = new Draft(this.buffers)));
    if (!draft.batch?.takes(route, to, options) || draft.batch.course!.spread?.by !== by) {
      // What went another way was published first, and may be for the same queues.
      const isOtherWay = ({ batch }: Draft): boolean =>
        batch?.course!.places[0] === place && batch.course!.spread!.by !== by;
      if (!by || this.draft.batch || [...this.shardDrafts.values()].some(isOtherWay)) this.seal();
      this.begin(draft, route, to, options).course = by
        ? { places: [place], spread: { by, shard: shard! } }
        : { places: [place], keys: typeof to === 'string' ? new Set() : undefined };
    }
    noteKeys(draft.batch!.course!, keys);
    return draft;
  }

  private begin(
    draft: Draft,
    route: Route,
    to: Destination,
    options: PublishOptions | undefined,
  ): MessageBatch {
    this.sealDraft(draft);
    const batch = (draft.batch = new MessageBatch(route, to, options));
    batch.begin(draft.writer);
    return batch;
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    // With nothing under way, to wait for the rest of the turn would only add to the wait.
    if (this.unanswered.size === 0) afterPromises(this.endTurn);
    else setImmediate(this.endTurn);
  }

  private readonly endTurn = (): void => {
    this.scheduled = false;
    if (this.mayGather) {
      const waitMs = Math.min(GATHER_MS, this.limits.timeoutMs * GATHER_PART);
      this.gathering ??= setTimeout(() => this.sealAndSend(), waitMs);
    } else this.seal();
    this.send();
  };

  private send(): void {
    this.sender.send();
    this.lanes?.send();
  }

  /** Drafts are sealed together, so one whose own node is free takes the others with it. */
  private get mayGather(): boolean {
    const { draft, lanes } = this;
    if (!lanes) return draft.batch !== undefined && !draft.isUrgent && this.sender.isCrowded;
    const open = [draft, ...this.shardDrafts.values()].filter(({ batch }) => batch);
    const mayWait = ({ batch, isUrgent }: Draft): boolean =>
      !isUrgent && batch?.course !== undefined && lanes.isCrowded(batch.course);
    return open.length > 0 && open.every(mayWait);
  }

  private sealAndSend(): void {
    this.seal();
    this.schedule();
  }

  private seal(): void {
    clearTimeout(this.gathering);
    this.gathering = undefined;
    this.sealDraft(this.draft);
    for (const draft of this.shardDrafts.values()) this.sealDraft(draft);
  }

  private sealDraft(draft: Draft): void {
    const { batch } = draft;
    if (batch === undefined) return;
    draft.batch = undefined;
    batch.body = draft.takeBytes();
    batch.weight = batch.body.length + batch.resolvers.length * PROMISE_BYTES;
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
    this.senderOf(batch).add(batch);
  }

  private senderOf({ course }: Batch): Sender | Lanes {
    return course ? this.lanes! : this.sender;
  }

  private readonly onOutcome = (batch: Batch, outcome: Outcome): void => {
    this.answeredAt = performance.now();
    this.answer(batch, outcome);
    // Any other may still be on its way to a socket.
    if (batch instanceof MessageBatch && batch.sends === 1 && Array.isArray(outcome))
      this.buffers.give(batch.body);
  };

  private giveUp(batch: Batch, reason: WherryError): void {
    this.senderOf(batch).withdraw(batch);
    this.answer(batch, givenUp(reason, batch.sends > 0, this.connection.lastError));
  }

  private answer(batch: Batch, outcome: Outcome): void {
    if (!this.unanswered.delete(batch)) return;
    batch.clearDeadline?.();
    this.bufferedBytes -= batch.weight;
    if (outcome instanceof WherryError) batch.fail(outcome);
    else batch.succeed(outcome);
    if (this.gathering !== undefined) this.schedule();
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

function noteKeys(course: Course, keys: Keys | undefined): void {
  if (!course.keys) return;
  course.keys.add(keys?.routingKey ?? '');
  if (!isSpreadable(keys) || course.keys.size > TRACKED_KEYS_MAX) course.keys = undefined;
}
