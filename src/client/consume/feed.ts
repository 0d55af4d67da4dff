import { setTimeout as sleep } from 'node:timers/promises';
import {
  ConsumeAdjustment,
  ConsumeRequest,
  ConsumeResponse,
  ConsumeResume,
  Message,
} from '#gen/api';
import type { ConsumeStart, ConsumeStarted, DeliveryRun, SettleRequest } from '#gen/api';
import { deferred } from '../../model/deferred.js';
import type { Deferred } from '../../model/deferred.js';
import { hasCode, WherryError } from '../../model/errors.js';
import { methodPath, written } from '../../model/native.js';
import type { Context } from '../context.js';
import { backoffMs, isPassing } from '../transport/failures.js';
import { checkForFormat1 } from '../transport/format-1.js';
import type { Link } from '../transport/link.js';
import type { Stream } from '../transport/stream.js';
import { settleByCall } from './settler.js';
import type { Settled } from './settler.js';

const PATH = methodPath('BrokerService', 'Consume');

export interface FeedListener {
  /** `isLast`: no other stream of the consumer has yet to start. */
  onStarted(started: ConsumeStarted, isLast?: boolean): void;
  onRuns(runs: DeliveryRun[]): void;
}

/** A consumer's stream, opened again wherever it breaks. */
export class Feed {
  private stream: Stream | undefined;
  private isStarted = false;
  private isFormat1 = false;
  private readonly settling: {
    request: SettleRequest;
    answer: Deferred<Settled | Promise<Settled>>;
  }[] = [];
  private readonly stopping = new AbortController();
  private stopped: Deferred | undefined;
  private retries = 0;

  constructor(
    private readonly context: Context,
    private readonly start: ConsumeStart,
    private readonly listener: FeedListener,
  ) {}

  /** Resolves once it has been stopped and its stream has ended. Rejects if the broker will not have it. */
  async run(): Promise<void> {
    const { signal } = this.stopping;
    while (!signal.aborted) {
      if (this.retries > 0)
        await sleep(backoffMs(this.retries), undefined, { signal }).catch(() => undefined);
      this.retries++;
      const link = await this.acquire(signal).catch((error: unknown) => {
        if (!signal.aborted) throw error;
      });
      if (!link || link.closed || signal.aborted) continue;
      this.isFormat1 = link.isFormat1;
      if (this.isFormat1) checkForFormat1(this.start);
      const error = await this.follow(link);
      if (error === undefined || signal.aborted || isPassing(error)) continue;
      // What locks us out on our return, or fills a limit, may be our own last stream, not yet missed.
      if (!hasCode(error, 'LOCKED', 'REFUSED') || this.start.resume === null) throw error;
    }
  }

  /** Goes by the stream while there is one, since an exclusive subscription knows no other way. */
  async settle(request: SettleRequest): Promise<Settled> {
    if (!this.isStarted) return settleByCall(this.context.caller, this.source, request);
    if (this.isFormat1) checkForFormat1(request);
    const answer = deferred<Settled | Promise<Settled>>();
    this.settling.push({ request, answer });
    this.write({ settles: [request] });
    this.stream!.expecting = true;
    return answer.promise;
  }

  get maxMessages(): number {
    return this.start.maxMessages;
  }

  setCredit(maxMessages: number): void {
    this.start.maxMessages = maxMessages;
    this.write({ adjust: new ConsumeAdjustment({ maxMessages }) });
  }

  takeAllSlices(maxMessages: number): void {
    const maxBytes = this.start.maxBytes * (1 + this.start.otherStreams.length);
    Object.assign(this.start, { maxMessages, maxBytes, otherStreams: [] });
    this.write({ adjust: new ConsumeAdjustment({ maxMessages, maxBytes, allSlices: true }) });
  }

  /** It stays attached, so that what it has delivered stays leased. */
  idle(): void {
    this.start.idle = true;
    this.write({ adjust: new ConsumeAdjustment({ idle: true }) });
  }

  /** Resolves when no more deliveries can come. Settlements still go through. */
  stop(): Promise<void> {
    this.stopping.abort();
    if (this.stream === undefined) return Promise.resolve();
    this.write({ stop: true });
    this.stream.expecting = true;
    return (this.stopped = deferred()).promise;
  }

  end(): void {
    this.isStarted = false;
    this.stream?.end();
  }

  cancel(): void {
    this.stream?.cancel(new WherryError('CLOSED', 'The consumer has been closed.'));
  }

  private get source(): { namespace: string; subscription: string } {
    return { namespace: this.start.namespace, subscription: this.start.subscription };
  }

  /** A subscription that is made with its consumer has no shard yet. */
  private acquire(signal: AbortSignal): Promise<Link> {
    const { connection, placement } = this.context;
    const { namespace, subscription, create, slice, otherStreams } = this.start;
    if (!placement.isSharded || create?.exclusive) return connection.acquire(signal);
    return placement.linkFor(
      namespace,
      subscription,
      signal,
      (homes) =>
        slice ?? homes[otherStreams.length > 0 ? 0 : Math.floor(Math.random() * homes.length)],
    );
  }

  private follow(link: Link): Promise<WherryError | undefined> {
    return new Promise((resolve) => {
      this.stream = link.stream(PATH, {
        onFrame: (frame) => this.receive(ConsumeResponse.decode(frame)),
        onEnd: (error) => {
          this.stream = undefined;
          this.isStarted = false;
          this.stopped?.resolve();
          // First, so that the settlements below look for another node.
          if (error !== undefined && isPassing(error) && error.code !== 'CLOSED')
            this.context.placement.leaders.drop(link, error);
          for (const { request, answer } of this.settling.splice(0)) {
            answer.resolve(settleByCall(this.context.caller, this.source, request, true));
          }
          resolve(error);
        },
      });
      this.stream.expecting = true;
      this.write({ start: this.start });
    });
  }

  private receive({ started, runs, settled, stopped }: ConsumeResponse): void {
    if (started !== null) {
      this.isStarted = true;
      this.retries = 0;
      this.start.resume = new ConsumeResume({ consumerId: started.consumerId });
      this.listener.onStarted(started);
    }
    for (const { response, failure } of settled) {
      const { request, answer } = this.settling.shift()!;
      const error = failure && WherryError.fromFailure(failure);
      if (error === null) answer.resolve({ response: response!, repeated: false });
      else if (!isPassing(error)) answer.reject(error);
      else
        answer.resolve(
          settleByCall(this.context.caller, this.source, request, error.code === 'UNKNOWN'),
        );
    }
    this.stream!.expecting = this.settling.length > 0;
    if (runs.length > 0) {
      const resume = this.start.resume!;
      for (const { lease } of runs) resume.lastLease = Math.max(resume.lastLease, lease);
      // If its stream breaks, it must come back to the same key.
      if (this.start.holdKey === '')
        this.start.holdKey = Message.decode(runs[0]!.messages[0]!).orderingKey;
      this.listener.onRuns(runs);
    }
    if (stopped) this.stopped?.resolve();
  }

  private write(request: Parameters<typeof ConsumeRequest.encode>[0]): void {
    this.stream?.write(written(ConsumeRequest.encode(request)));
  }
}
