import { ConsumeRequest, ConsumeResponse, ConsumeStarted, SettleAnswer } from '#gen/api';
import type { ConsumeAdjustment, ConsumeStart, SettleRequest } from '#gen/api';
import { WherryError } from '../../model/errors.js';
import type { Consumer } from '../../model/messaging.js';
import type { Ref } from '../../model/names.js';
import { written } from '../../model/native.js';
import { SHARDS_MAX } from '../../model/shards.js';
import { decodeRequest } from '../../net/limits/decoding.js';
import { streamLeaseMs, subscriptionFor } from './consume-start.js';
import { writeRuns } from './deliveries.js';
import { invalid, refOf } from './operation.js';
import { checkSettleCount, settle } from './settling.js';
import { AnsweringStream } from '../../net/grpc/answering-stream.js';

const DEFAULT_CREDIT = 100;

interface Open {
  readonly subscription: Ref;
  readonly consumer: Consumer;
}

export class ConsumeStream extends AnsweringStream<SettleAnswer> {
  private open: Open | undefined;
  private readable = false;
  private stopping = false;
  private started: ConsumeStarted | undefined;
  private stopped = false;

  protected receive(frame: Buffer): void {
    const request = decodeRequest(ConsumeRequest, frame);
    if (this.open !== undefined && request.start === null) {
      this.obey(this.open, request, frame.length);
    } else if (this.open === undefined && request.start !== null) {
      this.hold(this.start(request.start).then((open) => this.obey(open, request, frame.length)));
    } else {
      throw invalid('start', 'The first request, and only the first, must have a start.');
    }
  }

  protected respond(settled: SettleAnswer[]): Buffer | undefined {
    const { started, stopped } = this;
    const delivering = this.readable && !this.stopping && !this.isEnding;
    const deliveries = (delivering && this.open?.consumer.read()) || [];
    this.readable = deliveries.length > 0;
    if (deliveries.length + settled.length === 0 && !started && !stopped) return undefined;
    this.started = undefined;
    this.stopped = false;
    return written(
      ConsumeResponse.encode(
        { started, settled, stopped },
        writeRuns(deliveries, this.call.writerFor),
      ),
    );
  }

  private async start(start: ConsumeStart): Promise<Open> {
    const ref = refOf(this.broker, start.namespace, start.subscription);
    const subscription = await subscriptionFor(this.broker, ref, start);
    const leaseMs = streamLeaseMs(start, subscription);
    const consumer = await this.broker.consume(ref, {
      maxMessages: start.maxMessages || DEFAULT_CREDIT,
      maxBytes: start.maxBytes,
      leaseMs,
      maxPerKey: start.maxPerKey || undefined,
      name: start.consumerName || undefined,
      priority: start.priority,
      exclusive: start.exclusive,
      owned: start.owned,
      holdKey: start.holdKey ?? undefined,
      parked: start.parked,
      resume: start.resume ?? undefined,
      slice: start.slice ?? undefined,
      otherSlices: start.otherStreams.slice(0, SHARDS_MAX),
      share: start.idle ? 0 : undefined,
      onReadable: () => {
        this.readable = true;
        this.flushSoon();
      },
      onSilent: () => this.call.whenAlive(() => this.open?.consumer.revive()),
      onEnd: (reason) => this.end(reason),
    });
    this.started = new ConsumeStarted({ consumerId: consumer.id, leaseMs, subscription });
    this.readable = true;
    return (this.open = { subscription: ref, consumer });
  }

  private obey({ subscription, consumer }: Open, request: ConsumeRequest, bytes: number): void {
    const { settles, adjust, stop } = request;
    checkSettleCount(settles);
    if (stop && !this.stopping) {
      this.stopping = true;
      this.hold(consumer.cancel().then(() => (this.stopped = true)));
    }
    for (const settlement of settles) {
      this.owe(this.answerOf(subscription, settlement), Math.ceil(bytes / settles.length));
    }
    if (adjust !== null && !this.stopping) this.hold(consumer.adjust(changesOf(adjust)));
  }

  private async answerOf(subscription: Ref, request: SettleRequest): Promise<SettleAnswer> {
    try {
      return new SettleAnswer({ response: await settle(this.broker, subscription, request) });
    } catch (error) {
      return new SettleAnswer({ failure: WherryError.from(error).toFailure() });
    }
  }
}

function changesOf(adjustment: ConsumeAdjustment): Parameters<Consumer['adjust']>[0] {
  const { maxMessages, maxBytes, leaseMs } = adjustment;
  return {
    ...(maxMessages !== null && { maxMessages: maxMessages || DEFAULT_CREDIT }),
    ...(maxBytes !== null && { maxBytes }),
    ...(leaseMs !== null && { leaseMs }),
    ...(adjustment.allSlices && { otherSlices: [] }),
    ...(adjustment.idle && { share: 0 }),
  };
}
