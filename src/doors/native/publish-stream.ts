import { BatchOutcome, BatchResults, PublishStreamResponse } from '#gen/api';
import type { PublishResult } from '#gen/api';
import type { Broker } from '../../model/broker.js';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { written } from '../../model/native.js';
import { decodeRequest } from '../../net/limits/decoding.js';
import { decodeBatches, type StreamedBatch } from './batch-decoding.js';
import { invalid } from './operation.js';
import { toAtomicBatch, toPublish } from './publishing.js';
import { checkSettleCount } from './settling.js';
import { AnsweringStream } from '../../net/grpc/answering-stream.js';
import type { DuplexCall } from '../../net/grpc/duplex-call.js';

/** With more streams than this waiting, a request costs the node more than its messages do. */
const CROWD = 32;

/** What a node's publish streams share. */
export interface Publishers {
  /** How many of them have a batch under way, and are not held back. */
  waiting: number;
}

export class PublishStream extends AnsweringStream<BatchOutcome> {
  private underWay = 0;
  private isCounted = false;
  private crowded = false;

  constructor(
    call: DuplexCall,
    broker: Broker,
    private readonly publishers: Publishers,
  ) {
    super(call, broker);
  }

  protected receive(frame: Buffer): void {
    const batches = decodeRequest({ decode: decodeBatches }, frame);
    if (batches.length > LIMITS.publisherWindow) {
      const message = `One request can hold ${LIMITS.publisherWindow} batches, not ${batches.length}. Split it.`;
      throw new WherryError('TOO_LARGE', message);
    }
    checkSettleCount(batches.flatMap(({ commit }) => commit?.settles ?? []));
    for (const batch of batches) {
      this.owe(this.outcomeOf(batch), Math.ceil(frame.length / batches.length));
    }
    const { congestion } = this.broker;
    if (congestion !== undefined) this.hold(congestion);
    // One that its rate limit holds costs the node nothing, and must not slow other tenants.
    this.count(this.underWay > 0 && congestion === undefined);
  }

  protected respond(outcomes: BatchOutcome[]): Buffer | undefined {
    if (outcomes.length === 0) return undefined;
    return written(PublishStreamResponse.encode({ outcomes, crowded: this.crowded }));
  }

  private count(isWaiting: boolean): void {
    const { publishers } = this;
    this.crowded ||= publishers.waiting > CROWD;
    publishers.waiting += Number(isWaiting) - Number(this.isCounted);
    this.isCounted = isWaiting;
  }

  private async outcomeOf({ publish, commit }: StreamedBatch): Promise<BatchOutcome> {
    const { broker } = this;
    this.underWay++;
    this.crowded = false;
    try {
      let publishes: PublishResult[];
      if (publish !== null) publishes = [await broker.publish(toPublish(broker, publish))];
      else if (commit !== null) publishes = await broker.commit(toAtomicBatch(broker, commit));
      else throw invalid('batches', 'A batch needs a publish or a commit.');
      return new BatchOutcome({ results: new BatchResults({ publishes }) });
    } catch (error) {
      return new BatchOutcome({ failure: WherryError.from(error).toFailure() });
    } finally {
      this.count(--this.underWay > 0 && this.isCounted);
    }
  }
}
