import type { Logger } from 'pino';
import type { Subscription } from '#gen/api';
import { StreamingPullRequest, StreamingPullResponse } from '#gen/google';
import type { Broker } from '../../model/broker.js';
import { hasCode, WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import type { Consumer } from '../../model/messaging.js';
import type { Ref } from '../../model/names.js';
import { written } from '../../model/native.js';
import { AnsweringStream } from '../../net/grpc/answering-stream.js';
import type { DuplexCall } from '../../net/grpc/duplex-call.js';
import { decodeRequest } from '../../net/limits/decoding.js';
import { asRetryable, invalid } from './errors.js';
import { inRange } from './fields.js';
import { GOOGLE_LIMITS } from './limits.js';
import { parseName } from './names.js';
import { checkPullable, maxPerKeyOf } from './pull.js';
import { ENVELOPE_BYTES, writeReceived } from './received.js';
import { foreignAckId, settle } from './settle.js';
import { isExactlyOnce } from './subscription-settings.js';

/** How soon an idle stream notices that its subscription was detached or now pushes. */
const RECHECK_MS = 2000;

/** What became of some ack IDs that came on the stream. A ping has none. */
interface Answer {
  readonly kind: 'ping' | 'ack' | 'modify';
  readonly done: readonly string[];
  readonly failed: readonly string[];
}

const PONG: Answer = { kind: 'ping', done: [], failed: [] };

function leaseMsOf({ streamAckDeadlineSeconds: seconds }: StreamingPullRequest): number {
  return 1000 * inRange('stream_ack_deadline_seconds', seconds, GOOGLE_LIMITS.ackDeadlineSeconds);
}

function confirmationOf(
  answers: readonly Answer[],
  kind: Answer['kind'],
): StreamingPullResponse.AcknowledgeConfirmation | null {
  const chosen = answers.filter((answer) => answer.kind === kind);
  if (chosen.length === 0) return null;
  return new StreamingPullResponse.AcknowledgeConfirmation({
    ackIds: chosen.flatMap((answer) => answer.done),
    invalidAckIds: chosen.flatMap((answer) => answer.failed),
  });
}

/** One StreamingPull call. Its leases are the subscription's, and outlive it. */
export class PullStream extends AnsweringStream<Answer> {
  private opened: { subscription: Subscription; readonly consumer: Consumer } | undefined;
  private ref: Ref | undefined;

  constructor(
    call: DuplexCall,
    broker: Broker,
    private readonly logger: Logger,
  ) {
    super(call, broker);
  }

  override async serve(signal: AbortSignal): Promise<void> {
    const timer = setInterval(() => void this.recheck(), RECHECK_MS);
    await super.serve(signal);
    clearInterval(timer);
  }

  protected receive(frame: Buffer): void {
    const request = decodeRequest<StreamingPullRequest>(StreamingPullRequest, frame);
    if (this.ref === undefined) {
      this.ref = parseName('subscriptions', request.subscription);
      this.hold(this.open(this.ref, request));
    } else {
      this.adjust(request);
      const settles = request.ackIds.length + request.modifyDeadlineAckIds.length > 0;
      if (!settles) this.owe(Promise.resolve(PONG), frame.length);
    }
    this.settleAll(this.ref, request);
  }

  protected respond(answers: Answer[]): Buffer | undefined {
    if (this.opened === undefined) return undefined;
    const { subscription, consumer } = this.opened;
    const deliveries = this.isEnding ? [] : consumer.read(GOOGLE_LIMITS.pullMessages);
    const exactlyOnce = isExactlyOnce(subscription);
    const owed = exactlyOnce ? answers : answers.filter((answer) => answer === PONG);
    if (deliveries.length + owed.length === 0) return undefined;
    const response = new StreamingPullResponse({
      acknowledgeConfirmation: confirmationOf(owed, 'ack'),
      modifyAckDeadlineConfirmation: confirmationOf(owed, 'modify'),
      // In every response, as most clients read their absence as false.
      subscriptionProperties: new StreamingPullResponse.SubscriptionProperties({
        exactlyOnceDeliveryEnabled: exactlyOnce,
        messageOrderingEnabled: subscription.ordered,
      }),
    });
    return written(
      StreamingPullResponse.encode(
        response,
        writeReceived(subscription, deliveries, this.call.writerFor),
      ),
    );
  }

  /** Go's client never reopens a stream that was refused. */
  protected override end(error: unknown): void {
    if (hasCode(error, 'REFUSED')) super.end(new WherryError('UNAVAILABLE', error.message));
    else super.end(error === undefined ? undefined : asRetryable(error, this.logger));
  }

  private async open(ref: Ref, request: StreamingPullRequest): Promise<void> {
    const leaseMs = leaseMsOf(request);
    const subscription = await this.broker.getSubscription(ref, { cached: true });
    checkPullable(subscription);
    if (this.isEnding) return;
    const consumer = await this.broker.consume(ref, {
      name: request.clientId.slice(0, 100),
      leaseMs,
      maxMessages: Math.min(Math.max(0, request.maxOutstandingMessages), LIMITS.inFlightMessages),
      maxBytes: Math.min(Math.max(0, request.maxOutstandingBytes), Number.MAX_SAFE_INTEGER),
      maxPerKey: maxPerKeyOf(subscription),
      onReadable: () => void this.recheck().then(() => this.flushSoon()),
      onSilent: () => this.call.whenAlive(() => this.opened?.consumer.revive()),
      onEnd: (reason) => this.end(reason),
    });
    this.opened = { subscription, consumer };
  }

  private async recheck(): Promise<void> {
    const { opened } = this;
    if (opened === undefined || this.isEnding) return;
    try {
      const current = await this.broker.getSubscription(opened.subscription, { cached: true });
      if (current === opened.subscription) return;
      checkPullable(current);
      if (maxPerKeyOf(current) !== maxPerKeyOf(opened.subscription)) {
        throw new WherryError(
          'UNAVAILABLE',
          'The subscription has changed. Open the stream again.',
        );
      }
      opened.subscription = current;
    } catch (error) {
      this.end(error);
    }
  }

  private adjust(request: StreamingPullRequest): void {
    const { subscription, maxOutstandingMessages, maxOutstandingBytes, protocolVersion } = request;
    if (subscription || maxOutstandingMessages || maxOutstandingBytes || protocolVersion) {
      throw invalid(
        'Only the first request of a stream may set subscription, protocol_version or flow control.',
      );
    }
    if (request.streamAckDeadlineSeconds === 0 || this.opened === undefined) return;
    this.hold(this.opened.consumer.adjust({ leaseMs: leaseMsOf(request) }));
  }

  private settleAll(ref: Ref, request: StreamingPullRequest): void {
    const { ackIds, modifyDeadlineAckIds, modifyDeadlineSeconds } = request;
    if (modifyDeadlineAckIds.length !== modifyDeadlineSeconds.length) {
      throw invalid('modify_deadline_ack_ids and modify_deadline_seconds differ in length.');
    }
    const byDeadline = new Map<number, string[]>();
    for (const [index, ackId] of modifyDeadlineAckIds.entries()) {
      const seconds = modifyDeadlineSeconds[index] ?? 0;
      if (!byDeadline.get(seconds)?.push(ackId)) byDeadline.set(seconds, [ackId]);
    }
    if (ackIds.length > 0) this.settle(ref, ackIds);
    for (const [seconds, ids] of byDeadline) this.settle(ref, ids, seconds);
  }

  private settle(ref: Ref, ackIds: string[], seconds?: number): void {
    const kind = seconds === undefined ? 'ack' : 'modify';
    const lazy = this.opened !== undefined && !isExactlyOnce(this.opened.subscription);
    const answer = settle(this.broker, ref, ackIds, seconds, lazy).then(
      (outcomes): Answer => {
        const foreign = foreignAckId(ackIds, outcomes);
        if (foreign) this.end(foreign);
        const done = ackIds.filter((_, index) => !outcomes.has(index));
        return { kind, done, failed: ackIds.filter((_, index) => outcomes.has(index)) };
      },
      (error: unknown): Answer => {
        this.end(error);
        return { kind, done: [], failed: [] };
      },
    );
    this.owe(answer, ackIds.length * ENVELOPE_BYTES);
  }
}
