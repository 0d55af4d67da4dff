import { Action } from '#gen/api';
import { WherryError } from '../../model/errors.js';
import { ACK, failure, RELEASE } from './leased-message.js';
import type { LeasedMessage, Verb } from './leased-message.js';

export interface Work {
  /** Given a list if `batchSize` is set, and else one message. */
  readonly handle: (given: never) => unknown;
  readonly batchSize: number | undefined;
  concurrency: number;
  post(message: LeasedMessage, verb: Verb): void;
  onError(error: unknown, message: LeasedMessage): void;
  /** A handler threw. Gives what to do with its message, if not to nack it. */
  onThrow(message: LeasedMessage, nack: Verb): Verb | undefined;
}

/** Runs the handler on a consumer's messages: so many calls at once, and one at a time for a key. */
export class Dispatcher {
  ordered = false;
  /** Every message that waits or runs, each at its `slot`. */
  readonly held: LeasedMessage[] = [];
  private ready: LeasedMessage[] = [];
  private next = 0;
  /** For each key that has a message ready or running, those behind it. */
  private readonly keys = new Map<string, LeasedMessage[]>();
  private calls = 0;
  private pumping = false;
  private onIdle: (() => void) | undefined;

  constructor(private readonly work: Work) {}

  add(message: LeasedMessage): void {
    if (this.onIdle !== undefined) return this.work.post(message, RELEASE);
    message.slot = this.held.push(message) - 1;
    const key = this.ordered ? message.orderingKey : '';
    const behind = key === '' ? undefined : this.keys.get(key);
    if (behind !== undefined) return void behind.push(message);
    if (key !== '') this.keys.set(key, []);
    this.ready.push(message);
  }

  pump(): void {
    if (this.pumping || this.next === this.ready.length) return;
    this.pumping = true;
    const { work } = this;
    const now = performance.now();
    while (this.calls < work.concurrency) {
      const message = this.take(now);
      if (message === undefined) break;
      message.holdsCall = true;
      this.calls++;
      if (work.batchSize === undefined) this.run(message);
      else this.runBatch(message, work.batchSize, now);
    }
    if (this.next * 2 >= this.ready.length) {
      this.ready = this.ready.slice(this.next);
      this.next = 0;
    }
    this.pumping = false;
  }

  /** Hands back all that has not started. Resolves when no handler is running. */
  drain(): Promise<void> {
    const idle = new Promise<void>((resolve) => (this.onIdle = resolve));
    const waiting = this.held.filter(({ startedAt }) => startedAt === 0);
    for (const message of waiting.sort((a, b) => a.position - b.position))
      this.finish(message, RELEASE);
    if (this.calls === 0) this.onIdle?.();
    return idle;
  }

  /** Nacks the messages of handlers that started before then, and no longer waits for them. */
  abandon(startedBefore: number, reason: string): void {
    const error = new WherryError('CANCELLED', reason, { resource: 'handler' });
    const overdue = this.held.filter(({ startedAt }) => startedAt > 0 && startedAt < startedBefore);
    if (overdue.length > 0) this.fail(overdue, error, false);
  }

  /** The lease is lost, so a message that has not started is somebody else's now. */
  forget(message: LeasedMessage): void {
    message.settled ??= message.startedAt === 0 ? RELEASE : undefined;
    if (message.startedAt > 0) return;
    this.finish(message, RELEASE);
    this.pump();
  }

  private take(now: number): LeasedMessage | undefined {
    while (this.next < this.ready.length) {
      const message = this.ready[this.next++]!;
      if (message.slot < 0) {
        this.freeKey(message);
        continue;
      }
      message.startedAt = now;
      return message;
    }
    return undefined;
  }

  private run(message: LeasedMessage): void {
    try {
      const result = this.work.handle(message as never);
      if (!isThenable(result)) return this.finish(message, ACK);
      result.then(
        () => {
          this.finish(message, ACK);
          this.pump();
        },
        (error: unknown) => this.fail([message], error),
      );
    } catch (error) {
      this.fail([message], error);
    }
  }

  private runBatch(first: LeasedMessage, size: number, now: number): void {
    const batch = [first];
    for (let message; batch.length < size && (message = this.take(now));) batch.push(message);
    new Promise((resolve) => resolve(this.work.handle([...batch] as never))).then(
      () => {
        for (const message of batch) this.finish(message, ACK);
        this.pump();
      },
      (error: unknown) => this.fail(batch, error),
    );
  }

  private fail(messages: readonly LeasedMessage[], error: unknown, thrown = true): void {
    const nack = failure(Action.ACTION_NACK, error);
    for (const message of messages) {
      if (message.holdsCall) this.work.onError(error, message);
      const isOpen = thrown && message.settled === undefined;
      this.finish(message, (isOpen && this.work.onThrow(message, nack)) || nack);
    }
    this.pump();
  }

  private finish(message: LeasedMessage, verb: Verb): void {
    const { held } = this;
    if (message.slot < 0) return;
    const last = held.pop()!;
    if (last !== message) held[(last.slot = message.slot)] = last;
    message.slot = -1;
    if (message.settled === undefined) this.work.post(message, (message.settled = verb));
    if (this.ordered && message.startedAt > 0) this.freeKey(message);
    if (!message.holdsCall) return;
    message.holdsCall = false;
    if (--this.calls === 0) this.onIdle?.();
  }

  /** After a failure, the messages that were leased behind it must wait for it to come again. */
  private freeKey(done: LeasedMessage): void {
    const key = done.orderingKey;
    const behind = this.keys.get(key);
    if (behind === undefined) return;
    const comesAgain = done.settled !== ACK && done.settled?.action !== Action.ACTION_REJECT;
    while (comesAgain && behind[0]?.lease === done.lease) this.finish(behind.shift()!, RELEASE);
    const next = behind.shift();
    if (next === undefined) this.keys.delete(key);
    else this.ready.push(next);
  }
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}
