// What is checked of streams before it reaches the log.
import type { Topic } from '#gen/api';
import type { Batch } from '#gen/state';
import { ProducerStamp } from '#gen/streams';
import { checkWhole, invalid } from '../../model/checks.js';
import { fieldsOf } from '../../model/encoded-message.js';
import { LIMITS } from '../../model/limits.js';
import type { Publish } from '../../model/messaging.js';
import { type Producer, withStreamDefaults } from '../../model/streams.js';
import { storedTimestamp } from '../../state/backlog/slot.js';

const INT32_MAX = 2 ** 31 - 1;
const EPOCH_MAX = 2 ** 15 - 1;

export function checkUnsigned(fields: Record<string, number | undefined>): void {
  for (const field in fields) checkWhole(field, fields[field], 0, INT32_MAX);
}

export function checkProducer<Given extends Producer>(producer: Given): Given {
  checkWhole('producer', producer.id, 0, Number.MAX_SAFE_INTEGER);
  checkWhole('epoch', producer.epoch, 0, EPOCH_MAX);
  return producer;
}

/** Checks a topic's settings as a stream, and fills in their defaults. */
export function completeStream(topic: Topic): void {
  checkWhole('partitions', topic.partitions, 0, LIMITS.partitions);
  checkWhole('retentionBytes', topic.retentionBytes, 0, Number.MAX_SAFE_INTEGER);
  checkWhole('compactionLagMs', topic.compactionLagMs, 0, LIMITS.durationMs);
  checkWhole('tombstoneRetentionMs', topic.tombstoneRetentionMs, 0, LIMITS.durationMs);
  withStreamDefaults(topic);
}

/** For a publish that names its partition. */
export function addressBatch(batch: Batch, publish: Publish): void {
  const { partition, producer, allOrNothing, messages } = publish;
  if (!batch.toTopic) throw invalid('partition', 'only a topic has partitions');
  checkUnsigned({ partition, sequence: producer?.sequence });
  batch.partition = partition ?? null;
  if (!producer) return;
  if (partition === undefined || !allOrNothing || publish.publisher || messages.length === 0)
    throw invalid('producer', 'it numbers a batch of one partition that is stored whole');
  batch.producer = new ProducerStamp(checkProducer(producer));
}

/** A batch's timestamps lie close together, so the command has their distances from the first. */
export function addTimestamp(batch: Batch, timestamp: number): void {
  const { timestamps, lengths } = batch;
  checkWhole('timestamp', timestamp, 0, LIMITS.timestamp);
  if (timestamps.length === 0) batch.baseTimestamp = timestamp;
  while (timestamps.length < lengths.length - 1) timestamps.push(-batch.baseTimestamp);
  timestamps.push(storedTimestamp(timestamp) - batch.baseTimestamp);
}

export function checkForTopic(topic: Topic, publish: Publish): void {
  const { name, compact } = topic;
  if (publish.producer && (topic.deduplicateByContent || topic.deduplicateByExternalId))
    throw invalid(
      'producer',
      `topic "${name}" deduplicates, so a batch may not get one run of offsets`,
    );
  if (!compact) return;
  for (const message of publish.messages) {
    const { orderingKey, binaryKey } = fieldsOf(message);
    if (orderingKey === '' && binaryKey === null)
      throw invalid('orderingKey', `topic "${name}" is compacted, so each message needs one`);
  }
}
