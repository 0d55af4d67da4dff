import { BatchOutcome, BatchResults, PublishStreamResponse } from '#gen/api';
import type { PublishResult } from '#gen/api';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { written } from '../../model/native.js';
import { decodeRequest } from '../../net/limits/decoding.js';
import { decodeBatches, type StreamedBatch } from './batch-decoding.js';
import { invalid } from './operation.js';
import { toAtomicBatch, toPublish } from './publishing.js';
import { checkSettleCount } from './settling.js';
import { AnsweringStream } from '../../net/grpc/answering-stream.js';

export class PublishStream extends AnsweringStream<BatchOutcome> {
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
  }

  protected respond(outcomes: BatchOutcome[]): Buffer | undefined {
    return outcomes.length === 0 ? undefined : written(PublishStreamResponse.encode({ outcomes }));
  }

  private async outcomeOf({ publish, commit }: StreamedBatch): Promise<BatchOutcome> {
    const { broker } = this;
    try {
      let publishes: PublishResult[];
      if (publish !== null) publishes = [await broker.publish(toPublish(broker, publish))];
      else if (commit !== null) publishes = await broker.commit(toAtomicBatch(broker, commit));
      else throw invalid('batches', 'A batch needs a publish or a commit.');
      return new BatchOutcome({ results: new BatchResults({ publishes }) });
    } catch (error) {
      return new BatchOutcome({ failure: WherryError.from(error).toFailure() });
    }
  }
}
