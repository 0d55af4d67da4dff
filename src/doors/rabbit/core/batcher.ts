import { setTimeout as sleep } from 'node:timers/promises';
import { Action, type Message } from '#gen/api';
import type { DeliveryRef } from '../../../model/ack-id.js';
import type { Broker } from '../../../model/broker.js';
import { hasCode, type WherryError } from '../../../model/errors.js';
import { LIMITS } from '../../../model/limits.js';
import type { Settle } from '../../../model/messaging.js';
import type { PublishTracker } from '../../../model/publish-tracker.js';
import { Burst } from './burst.js';
import { Calls } from './calls.js';
import { isBusy } from './errors.js';
import { Holdback, type Numbered } from './holdback.js';
import type { Held } from './unacked-deliveries.js';
import type { Queue } from './queues.js';
import {
  isFailure,
  lacksRoom,
  publishBatch,
  report,
  sameRoute,
  type Outcome,
  type Route,
  type Sender,
} from './routes.js';

export interface OpenSettle extends Settle {
  readonly deliveries: DeliveryRef[];
}

export interface BatcherEvents {
  fail(error: unknown): void;
  /** More or fewer bytes are under way that would be held back if they were refused. */
  onUnderWay(change: number): void;
  /** `blockedBy` or `heldBytes` has changed. */
  onHeld(): void;
  /** Messages of a publisher that takes no confirms have not been stored, and will not be. */
  onLost(count: number, why: string): void;
}

/** A batch goes once it is this large, which leaves room for the largest message. */
const BATCH_BYTES = LIMITS.batchBytes / 8;
/** A batch this large is worth a commit of its own. */
const WORTHWHILE_BYTES = 256 * 1024;
const GATHERED_BYTES = 4 * WORTHWHILE_BYTES;
/** What a settlement or receipt under way counts as, so that those are bounded too. */
const CALL_BYTES = 1024;
const WAITER_BYTES = 256;
/** Requeued at once, a message that cannot be passed on would go round as fast as commits allow. */
const PUT_BACK_MS = 500;
const BUSY_WAIT_MS = 100;

export function addSettle(
  settles: OpenSettle[],
  { ref, reader }: Queue,
  action: Action,
  delivery: DeliveryRef,
): void {
  if (reader) return reader.settled(delivery.position);
  const last = settles[settles.length - 1];
  const joins = last?.action === action && last.subscription.name === ref.name;
  if (joins && last.deliveries.length < LIMITS.settleMessages) last.deliveries.push(delivery);
  else settles.push({ subscription: ref, action, deliveries: [delivery] });
}

/** Gathers one connection's publishes and settlements into batches, and reports on them in order. */
export class Batcher {
  readonly #broker: Broker;
  readonly #events: BatcherEvents;
  readonly #calls: Calls;
  /** The publishes alone, so that an ack which waits for one does not wait for earlier acks too. */
  readonly #publishes: Calls;
  readonly #holdback: Holdback;
  readonly #burst = new Burst(() => this.#sendBatch());
  #batch: Numbered[] = [];
  #batchBytes = 0;
  /** Whether its messages wait for room, where others are refused. */
  #batchWaits = false;
  readonly #settles: OpenSettle[] = [];
  #lastSettle: Promise<unknown> | undefined;
  /** An ack waits for the batch. */
  #urgent = false;
  #requeues = false;
  /** Acked by a client that then failed to pass them on. */
  #putBack: OpenSettle[] = [];
  #putBackTimer: NodeJS.Timeout | undefined;
  #gathering: NodeJS.Immediate | undefined;
  #waiters = 0;
  #isAbandoned = false;

  constructor(broker: Broker, events: BatcherEvents) {
    this.#broker = broker;
    this.#events = events;
    this.#calls = new Calls((error) => events.fail(error));
    this.#publishes = new Calls((error) => events.fail(error));
    this.#holdback = new Holdback(broker, {
      returned: () => this.returned(),
      end: (item, outcome) => {
        this.#calls.begin<void>(0, () => report([item], [outcome]))();
        item.publisher.end(item.number, isFailure(outcome));
      },
      changed: () => {
        this.#sendSettles(true);
        events.onHeld();
      },
    });
  }

  /** Why publishes are held back, if they are. */
  get blockedBy(): WherryError | undefined {
    return this.#holdback.reason;
  }

  get heldBytes(): number {
    return this.blockedBy ? this.#holdback.bytes + this.#waiters * WAITER_BYTES : 0;
  }

  /** `isConfirmed` says that the client would hear of a refusal. */
  publish(
    route: Route,
    message: Message,
    size: number,
    sender: Sender,
    publisher: PublishTracker,
    isConfirmed: boolean,
  ): void {
    // An ack may wait for later publishes, but a requeued message must keep its place before them.
    if (this.#requeues) this.flush();
    const waits = publisher.begin(isConfirmed);
    const [first] = this.#batch;
    if (first && (waits !== this.#batchWaits || !sameRoute(first.route, route))) this.#sendBatch();
    const number = publisher.sent;
    this.#batch.push({ route, message, sender, publisher, number, size, outcome: undefined });
    this.#batchWaits = waits;
    this.#batchBytes += size;
    this.#burst.arrived();
    if (this.#batchBytes >= BATCH_BYTES || this.#batch.length === LIMITS.batchMessages)
      this.#sendBatch();
  }

  settle(queue: Queue, action: Action, delivery: DeliveryRef): void {
    addSettle(this.#settles, queue, action, delivery);
    this.#requeues ||= action !== Action.ACTION_ACK;
  }

  /** A client's own settlement. If the publishes that it depends on fail, the message goes back. */
  answer(held: Held, action: Action, publisher: PublishTracker): void {
    if (!publisher.holdsUp(action, held.published)) return this.settle(held.queue, action, held);
    this.#urgent ||= this.#batch.length > 0;
    this.#waiters++;
    publisher.whenEnded(held.published, (failed) => {
      this.#waiters--;
      if (!failed) return this.settle(held.queue, action, held);
      addSettle(this.#putBack, held.queue, Action.ACTION_RELEASE, held);
      this.#putBackTimer ??= setTimeout(() => this.#sendPutBack(), PUT_BACK_MS);
    });
  }

  /** While the client is in the middle of a write, the reads of one turn of the loop share a batch. */
  setMidWrite(isMidWrite: boolean): void {
    if (!isMidWrite) {
      clearImmediate(this.#gathering);
      this.#gathering = undefined;
    } else if (this.#batch.length > 0) {
      this.#gathering ??= setImmediate(() => {
        this.#gathering = undefined;
        this.flushSoon();
      });
    }
  }

  /** As `flush`, unless all that there is may wait a moment to share a commit. */
  flushSoon(): void {
    const waits =
      this.#batch.length === 0 ||
      (this.#gathering !== undefined && this.#batchBytes < GATHERED_BYTES) ||
      (this.#burst.isUnderWay && this.#batchBytes < WORTHWHILE_BYTES);
    if (!waits || this.#urgent || this.#requeues) this.flush();
    else this.#sendSettles(true);
  }

  flush(): void {
    this.#sendBatch();
    this.#sendSettles();
  }

  /** The connection is about to let go of its deliveries. */
  close(): void {
    this.flush();
    this.#sendPutBack();
  }

  /**
   * Calls back when all that came before has been done and reported. Of the messages that are held
   * back, it waits only for those of `publisher`.
   */
  after(done: () => void, publisher?: PublishTracker): void {
    this.flush();
    let state: 'sent' | 'ended' | 'held' = publisher ? 'sent' : 'ended';
    publisher?.whenEnded(undefined, () => {
      if (state === 'held') {
        this.#waiters--;
        this.after(done);
      }
      state = 'ended';
    });
    const finish = this.#calls.begin(CALL_BYTES, (isDone: boolean) => isDone && done());
    this.#publishes.begin<void>(0, () => {
      if (state === 'sent') {
        state = 'held';
        this.#waiters++;
        return finish(false);
      }
      // The acks that waited for those publishes.
      this.#sendSettles();
      this.#sendPutBack();
      this.#broker.hurry();
      if (this.#lastSettle) void this.#lastSettle.then(() => finish(true));
      else finish(true);
    })();
  }

  drain(publisher?: PublishTracker): Promise<void> {
    return new Promise((resolve) => this.after(resolve, publisher));
  }

  /** Resolves when the publishes that have been sent are answered. */
  returned(): Promise<void> {
    return new Promise((resolve) => this.#publishes.begin<void>(0, resolve)());
  }

  /** Resolves when nothing is held back any more. */
  async unblocked(): Promise<void> {
    if (!this.blockedBy) return;
    while (this.blockedBy) await this.nextRound();
    await this.drain();
  }

  /** Resolves when what is held back has been tried again. */
  nextRound(): Promise<void> {
    return this.#holdback.nextRound();
  }

  /**
   * As `drain`, for a channel or connection that is closing. A message whose ack waits for room goes
   * back to its queue, and so the publishes that passed it on are given up.
   */
  async leave(only?: PublishTracker): Promise<void> {
    await this.drain();
    if (!this.blockedBy) return;
    const publishers = only ? [only] : [...this.#holdback.publishers];
    const spans = new Map(publishers.map((publisher) => [publisher, publisher.failAcks()]));
    const count = this.#holdback.giveUp(({ publisher, number }) => {
      const span = spans.get(publisher);
      return span !== undefined && number > span.since && number <= span.last;
    });
    if (count > 0) this.#events.onLost(count, 'their client left, and what it acked was requeued');
    await this.drain();
  }

  /** Gives up what is held back, and holds no more. */
  abandon(why: string): void {
    this.#isAbandoned = true;
    const count = this.#holdback.giveUp(() => true);
    if (count > 0) this.#events.onLost(count, why);
  }

  fullness(): Promise<void> | undefined {
    return this.#calls.fullness();
  }

  /** False if there is none. */
  #sendBatch(): boolean {
    const [batch, bytes, waits] = [this.#batch, this.#batchBytes, this.#batchWaits];
    if (batch.length === 0) return false;
    this.#batch = [];
    this.#batchBytes = 0;
    this.#urgent = false;
    if (waits && this.blockedBy && !this.#isAbandoned) {
      this.#holdback.addFresh(batch);
      return true;
    }
    this.#burst.sent(batch.length);
    if (waits) this.#events.onUnderWay(bytes);
    const finish = this.#calls.begin(bytes, (outcomes: readonly Outcome[]) => {
      this.#burst.confirmed(batch.length);
      report(outcomes.length < batch.length ? batch.slice(0, outcomes.length) : batch, outcomes);
      this.flushSoon();
    });
    const returned = this.#publishes.begin(0, (outcomes: Outcome[]) => {
      if (waits) {
        this.#events.onUnderWay(-bytes);
        this.#holdRefused(batch, outcomes);
      }
      outcomes.forEach((outcome, index) => {
        const { publisher, number } = batch[index]!;
        publisher.end(number, isFailure(outcome));
      });
      finish(outcomes);
      this.flushSoon();
    });
    void publishBatch(this.#broker, batch, waits ? this.#holdback.chain : undefined).then(returned);
    return true;
  }

  /** Cuts `outcomes` short where the messages that are held back begin. */
  #holdRefused(batch: readonly Numbered[], outcomes: Outcome[]): void {
    const first = outcomes.findIndex(isFailure);
    if (first < 0 && !this.blockedBy) return;
    const dropped = outcomes.filter((outcome) => outcome === 'refused').length;
    if (dropped > 0) this.#events.onLost(dropped, 'a queue is at its length limit');
    const start = this.blockedBy ? 0 : outcomes.findIndex(lacksRoom);
    if (start >= 0 && !this.#isAbandoned)
      this.#holdback.addReturned(batch.slice(start), outcomes.splice(start));
  }

  #sendSettles(lazy = false): void {
    this.#requeues = false;
    for (const settle of this.#settles.splice(0)) this.#send({ lazy, ...settle });
  }

  #sendPutBack(): void {
    clearTimeout(this.#putBackTimer);
    this.#putBackTimer = undefined;
    for (const settle of this.#putBack.splice(0)) this.#send(settle);
  }

  #send(settle: Settle): void {
    const finish = this.#calls.begin(CALL_BYTES, (error: unknown) => {
      // The queue was deleted, and its name may since have been taken for an exclusive one.
      if (error && !hasCode(error, 'NOT_FOUND', 'LOCKED')) this.#events.fail(error);
    });
    const end = (error: unknown): void => {
      if (this.#lastSettle === settling) this.#lastSettle = undefined;
      finish(error);
    };
    const settling: Promise<void> = this.#insist(settle).then(() => end(undefined), end);
    this.#lastSettle = settling;
  }

  /** A client cannot be told that its ack was not taken, short of closing its connection. */
  async #insist(settle: Settle): Promise<unknown> {
    for (;;) {
      try {
        return await this.#broker.settle(settle);
      } catch (error) {
        if (!isBusy(error) || this.#isAbandoned) throw error;
        await sleep(BUSY_WAIT_MS);
      }
    }
  }
}
