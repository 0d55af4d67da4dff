import { Subscription, Topic } from '#gen/api';
import type { DoorMigration } from '../../model/feature-level.js';
import { DEFAULT_REGION } from '../sqs/addresses.js';
import { merged } from '../sqs/attribute-values.js';
import { readExtra, withExtra } from '../sqs/extras.js';
import { AWS_LIMITS } from '../sqs/limits.js';
import { FIFO_RULES, isFifoQueue, NO_VISIBILITY_MS, QUEUE_EXTRA } from '../sqs/queues/queue.js';
import { redriveAllowPolicyOf, storedSourcesOf } from '../sqs/queues/redrive-allow-policy.js';
import { isFifoTopic, SNS_EXTRA } from '../sqs/sns/binding.js';

export const SQS_MIGRATION: DoorMigration = {
  subscription: { lift: liftQueue, lower: lowerQueue },
  topic: { lift: liftTopic, lower: lowerTopic },
};

function liftQueue(queue: Subscription): Subscription {
  if (!(QUEUE_EXTRA in queue.extras)) return queue;
  const {
    VisibilityTimeout,
    MaximumMessageSize,
    ContentBasedDeduplication,
    DeduplicationScope,
    ReceiveMessageWaitTimeSeconds,
    ...labels
  } = readExtra(queue.extras, QUEUE_EXTRA);
  return new Subscription({
    ...queue,
    ...(VisibilityTimeout === '0' && { ackDeadlineMs: NO_VISIBILITY_MS }),
    maxMessageBytes: countIn(MaximumMessageSize),
    pullWaitMs: Math.min(countIn(ReceiveMessageWaitTimeSeconds), AWS_LIMITS.waitSeconds) * 1000,
    deadLetterSources: storedSourcesOf(labels.RedriveAllowPolicy),
    ...(isFifoQueue(queue) && {
      ...FIFO_RULES,
      deduplicateByContent: ContentBasedDeduplication === 'true',
      deduplicatePerKey: DeduplicationScope === 'messageGroup',
    }),
    extras: withExtra(queue.extras, QUEUE_EXTRA, labels),
  });
}

function lowerQueue(queue: Subscription): Subscription {
  if (!(QUEUE_EXTRA in queue.extras)) return queue;
  const RedriveAllowPolicy = redriveAllowPolicyOf(queue, DEFAULT_REGION);
  const extras = withExtra(queue.extras, QUEUE_EXTRA, {
    ...merged(readExtra(queue.extras, QUEUE_EXTRA), { RedriveAllowPolicy }),
    ...(queue.pullWaitMs > 0 && {
      ReceiveMessageWaitTimeSeconds: String(Math.ceil(queue.pullWaitMs / 1000)),
    }),
    ...(queue.ackDeadlineMs === NO_VISIBILITY_MS && { VisibilityTimeout: '0' }),
    ...(queue.maxMessageBytes > 0 && { MaximumMessageSize: String(queue.maxMessageBytes) }),
    ...(queue.deduplicateByContent && { ContentBasedDeduplication: 'true' }),
    ...(queue.deduplicatePerKey && { DeduplicationScope: 'messageGroup' }),
  });
  return new Subscription({ ...queue, extras });
}

function liftTopic(topic: Topic): Topic {
  if (!(SNS_EXTRA in topic.extras)) return topic;
  const { ContentBasedDeduplication, FifoThroughputScope, MaximumMessageSize, ...labels } =
    readExtra(topic.extras, SNS_EXTRA);
  return new Topic({
    ...topic,
    maxMessageBytes: countIn(MaximumMessageSize),
    ...(isFifoTopic(topic.name) && {
      deduplicateByContent: ContentBasedDeduplication === 'true',
      deduplicatePerKey: FifoThroughputScope === 'MessageGroup',
    }),
    extras: withExtra(topic.extras, SNS_EXTRA, labels),
  });
}

function lowerTopic(topic: Topic): Topic {
  if (!(SNS_EXTRA in topic.extras)) return topic;
  const extras = withExtra(topic.extras, SNS_EXTRA, {
    ...readExtra(topic.extras, SNS_EXTRA),
    ...(topic.maxMessageBytes > 0 && { MaximumMessageSize: String(topic.maxMessageBytes) }),
    ...(topic.deduplicateByContent && { ContentBasedDeduplication: 'true' }),
    ...(topic.deduplicatePerKey && { FifoThroughputScope: 'MessageGroup' }),
  });
  return new Topic({ ...topic, extras });
}

/** A native client could write anything into the extras. */
function countIn(text = ''): number {
  return /^\d{1,9}$/.test(text) ? Number(text) : 0;
}
