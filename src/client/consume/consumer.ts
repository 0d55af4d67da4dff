import { Action, ConsumeStart } from '#gen/api';
import type { ConsumeStarted, DeliveryRun } from '#gen/api';
import { invalid } from '../../model/checks.js';
import { messageOf, WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { MAX_TIMER_MS } from '../../model/timing.js';
import type { Context } from '../context.js';
import { awaitsErrors } from '../failed-request.js';
import { parse } from '../settings/schema.js';
import { toCreation } from '../settings/subscription.js';
import { isTracing, traceHandler } from '../tracing.js';
import { quietDeferred, waitAtMost } from '../transport/deadline.js';
import type { BatchConsumeOptions, Consumer } from '../types/messages.js';
import { Dispatcher } from './dispatcher.js';
import type { Work } from './dispatcher.js';
import { Feeds } from './feeds.js';
import { ACK, failure, LeasedMessage } from './leased-message.js';
import type { Lessor, Verb } from './leased-message.js';
import { BATCH_CONSUME_OPTIONS, CLOSE_OPTIONS, CONSUME_OPTIONS, MAX_IN_FLIGHT } from './options.js';
import { Settler } from './settler.js';

const IN_FLIGHT = 100;
export const DRAIN_MS = 30_000;
/** What the last acks and nacks get, even when the handlers have used the timeout up. */
export const LAST_WORD_MS = 1000;

type Options = ReturnType<typeof CONSUME_OPTIONS.parse> & {
  maxInFlight: number;
  maxBatchSize?: number;
};

export class StreamConsumer implements Consumer, Lessor {
  readonly source: Lessor['source'];
  readonly reply: Lessor['reply'];
  leaseMs: number | undefined;
  private readonly started = quietDeferred();
  private readonly ended = quietDeferred();
  readonly ready = this.started.promise;
  readonly closed = this.ended.promise;
  private readonly options: Options;
  private readonly onError: Context['onError'];
  private readonly unfinished = new Set<Promise<unknown>>();
  private readonly feeds: Feeds;
  private readonly feeding: Promise<void>;
  private readonly work: Work;
  private readonly dispatcher: Dispatcher;
  private upkeep: NodeJS.Timeout | undefined;
  private keepsFailures = false;
  private renewing = false;
  private largestBytes = 0;
  private closing: Promise<void> | undefined;
  private cause: WherryError | undefined;
  private readonly abort = (): void => void this.close();

  constructor(
    context: Context,
    subscription: string,
    handler: Work['handle'],
    given: BatchConsumeOptions | undefined,
    batched: boolean,
  ) {
    if (typeof handler !== 'function') throw invalid('handler', 'it must be a function');
    const parsed = parse(batched ? BATCH_CONSUME_OPTIONS : CONSUME_OPTIONS, given, 'consume');
    // The messages of a key are handled in order only if they come one at a time.
    const maxInFlight = parsed.maxInFlight ?? (parsed.holdKey ? 1 : IN_FLIGHT);
    const options: Options = { ...parsed, maxInFlight };
    this.options = options;
    this.source = { namespace: context.namespace, subscription };
    this.reply = context.reply;
    this.onError = given?.onError ?? context.onError;
    this.feeds = new Feeds(
      context,
      startOf(this.source, options),
      {
        onStarted: (started, isLast) => this.begin(started, isLast),
        onRuns: (runs) => this.take(runs),
      },
      (feed) =>
        new Settler(
          (request) => feed.settle(request),
          this.unfinished,
          (...failed) => this.onSettleFailure(...failed),
          (acks) => acks < feed.maxMessages / 2 && this.hasCreditToSpare(acks),
        ),
    );
    this.work = {
      handle: (each: never) =>
        isTracing()
          ? traceHandler(subscription, [each].flat(), () => handler(each))
          : handler(each),
      batchSize: options.maxBatchSize,
      concurrency: options.concurrency ?? (batched ? 1 : options.maxInFlight),
      post: (message, verb) => void this.feeds.settlerFor(message.position).post(message, verb),
      onError: (error, message) => this.report(error, message),
      onThrow: (message, nack) => this.failRequest(message, nack),
    };
    this.dispatcher = new Dispatcher(this.work);
    this.feeding = this.feeds.run().catch((error: unknown) => {
      this.report((this.cause = WherryError.from(error)));
      void this.close();
    });
    options.signal?.addEventListener('abort', this.abort);
    if (options.signal?.aborted) this.abort();
  }

  setMaxInFlight(maxInFlight: number): void {
    parse(MAX_IN_FLIGHT, maxInFlight, 'maxInFlight');
    if (this.closing !== undefined) return;
    this.feeds.setCredit(Math.min(maxInFlight, LIMITS.inFlightMessages));
    if (this.options.concurrency ?? this.options.maxBatchSize) return;
    this.work.concurrency = maxInFlight;
    this.dispatcher.pump();
  }

  async close(options?: { timeoutMs?: number }): Promise<void> {
    const { timeoutMs = DRAIN_MS } = parse(CLOSE_OPTIONS, options, 'close');
    return (this.closing ??= this.drain(timeoutMs));
  }

  settle(message: LeasedMessage, verb: Verb): Promise<void> {
    if (verb.action !== Action.ACTION_EXTEND) message.settled ??= verb;
    return this.feeds.settlerFor(message.position).settle(message, verb);
  }

  onCommit(message: LeasedMessage, committed: Promise<unknown>): void {
    if (message.settled !== undefined) return;
    message.settled = ACK;
    // What was to go with its ack has not been published, so returning must not ack it either.
    const over = committed.catch((error: unknown) => {
      void this.feeds
        .settlerFor(message.position)
        .post(message, (message.settled = failure(Action.ACTION_NACK, error)));
    });
    this.unfinished.add(over);
    void over.then(() => this.unfinished.delete(over));
  }

  private begin({ leaseMs, subscription }: ConsumeStarted, isLast = true): void {
    this.leaseMs = leaseMs;
    this.keepsFailures = Boolean(subscription?.deadLetter);
    this.dispatcher.ordered ||= subscription?.ordered === true;
    clearInterval(this.upkeep);
    const periodMs = Math.min(leaseMs / 3, this.options.maxExtensionMs / 4, MAX_TIMER_MS);
    this.upkeep = setInterval(() => this.keepUp(), Math.max(10, periodMs));
    this.keepUp();
    if (isLast) this.started.resolve();
  }

  /** The error is the request's answer, so it does not come again. */
  private failRequest(message: LeasedMessage, { error }: Verb): Verb | undefined {
    if (!awaitsErrors(message)) return undefined;
    message.replyWithError(error).catch((cause: unknown) => this.report(cause, message));
    return this.keepsFailures ? { action: Action.ACTION_REJECT, error } : ACK;
  }

  private take(runs: readonly DeliveryRun[]): void {
    for (const run of runs) {
      const { messages } = run;
      // Each message now holds its own bytes, so that one that is kept does not keep the others.
      run.messages = [];
      for (let index = 0; index < messages.length; index++) {
        this.largestBytes = Math.max(this.largestBytes, messages[index]!.length);
        this.dispatcher.add(new LeasedMessage(run, index, messages[index]!, this));
      }
    }
    this.dispatcher.pump();
  }

  /** In an ordered subscription, the next message of a key waits for the ack of the last. */
  private hasCreditToSpare(acks: number): boolean {
    const { dispatcher, feeds, options } = this;
    if (dispatcher.ordered || this.closing !== undefined) return false;
    const credit = Math.min(feeds.maxMessages, options.maxInFlightBytes / this.largestBytes);
    return dispatcher.held.length + acks < credit / 2;
  }

  private keepUp(): void {
    const { maxExtensionMs } = this.options;
    this.dispatcher.abandon(
      performance.now() - maxExtensionMs,
      `The handler ran longer than maxExtensionMs (${maxExtensionMs} ms).`,
    );
    if (this.renewing) return;
    const renew = { action: Action.ACTION_RENEW, durationMs: this.leaseMs };
    const leased = this.dispatcher.held.filter(({ settled }) => settled === undefined);
    let renewed: Promise<unknown> | undefined;
    for (const message of leased.sort((a, b) => a.position - b.position))
      renewed = this.feeds.settlerFor(message.position).post(message, renew);
    this.renewing = renewed !== undefined;
    void renewed?.then(() => (this.renewing = false));
  }

  /** Only a lost ack is news: after the others, the message comes again either way. */
  private onSettleFailure(message: LeasedMessage, { action }: Verb, error: WherryError): void {
    if (action === Action.ACTION_RENEW && error.code === 'STALE') this.dispatcher.forget(message);
    else if (action === Action.ACTION_ACK && this.cause === undefined) this.report(error, message);
  }

  /** Apart from our own work, which a callback that throws must not break off. */
  private report(error: unknown, message?: LeasedMessage): void {
    queueMicrotask(() =>
      this.onError(error instanceof Error ? error : new Error(messageOf(error)), message),
    );
  }

  private async drain(timeoutMs: number): Promise<void> {
    const until = performance.now() + timeoutMs;
    const left = (): number => Math.max(LAST_WORD_MS, until - performance.now());
    this.options.signal?.removeEventListener('abort', this.abort);
    const stopped = this.feeds.stop();
    await waitAtMost(timeoutMs, this.dispatcher.drain());
    this.dispatcher.abandon(Infinity, `The handler was still running ${timeoutMs} ms after close.`);
    await waitAtMost(
      left(),
      stopped.then(async () => {
        while (this.unfinished.size > 0) await Promise.all(this.unfinished);
        this.feeds.end();
        await this.feeding;
      }),
    );
    this.feeds.cancel();
    clearInterval(this.upkeep);
    this.started.reject(this.cause ?? new WherryError('CLOSED', 'The consumer has been closed.'));
    if (this.cause === undefined) this.ended.resolve();
    else this.ended.reject(this.cause);
  }
}

function startOf(source: Lessor['source'], options: Options): ConsumeStart {
  const { leaseMs, maxPerKey, priority, exclusive, owned, holdKey, parked, create } = options;
  const creation =
    create === undefined ? undefined : toCreation(create, source.namespace, 'create');
  if (creation?.startTime !== undefined)
    throw invalid('startAt', 'only createSubscription takes it');
  return new ConsumeStart({
    ...source,
    maxMessages: Math.min(options.maxInFlight, LIMITS.inFlightMessages),
    maxBytes: options.maxInFlightBytes,
    consumerName: options.name,
    leaseMs,
    maxPerKey,
    priority,
    exclusive,
    owned,
    holdKey: holdKey === true ? '' : holdKey,
    parked,
    create: creation?.subscription,
    bindings: creation?.bindings,
  });
}
