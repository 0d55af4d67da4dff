import type { SubscriptionStats } from '#gen/api';
import { Guarantee, RetryPolicy, Subscription } from '#gen/api';
import type { Ref } from '../../../model/names.js';
import { arnOf } from '../addresses.js';
import type { Check } from '../attribute-values.js';
import {
  anyText,
  checkAll,
  flag,
  integer,
  invalidValue,
  jsonObject,
  merged,
  oneOf,
  unknownAttribute,
} from '../attribute-values.js';
import { AwsError } from '../errors.js';
import type { Strings } from '../extras.js';
import { readExtra, withExtra } from '../extras.js';
import { AWS_LIMITS } from '../limits.js';
import {
  FIFO_RULES,
  isFifoQueue,
  maxMessageBytesOf,
  NO_VISIBILITY_MS,
  QUEUE_EXTRA,
  waitMsOf,
} from './queue.js';
import { deadLetterSourcesOf, redriveAllowPolicyOf } from './redrive-allow-policy.js';
import { deadLetterPolicyOf, redrivePolicyOf } from './redrive-policy.js';

const CHECKS: Record<string, Check> = {
  VisibilityTimeout: integer(0, AWS_LIMITS.visibilitySeconds),
  MessageRetentionPeriod: integer(60, 1_209_600),
  DelaySeconds: integer(0, AWS_LIMITS.delaySeconds),
  MaximumMessageSize: integer(1024, AWS_LIMITS.messageBytes),
  ReceiveMessageWaitTimeSeconds: integer(0, AWS_LIMITS.waitSeconds),
  RedrivePolicy: jsonObject,
  RedriveAllowPolicy: jsonObject,
  Policy: jsonObject,
  KmsMasterKeyId: anyText,
  KmsDataKeyReusePeriodSeconds: integer(60, 86_400),
  SqsManagedSseEnabled: flag,
  FifoQueue: flag,
  ContentBasedDeduplication: flag,
  DeduplicationScope: oneOf('queue', 'messageGroup'),
  FifoThroughputLimit: oneOf('perQueue', 'perMessageGroupId'),
};

const FIFO_ONLY = ['ContentBasedDeduplication', 'DeduplicationScope', 'FifoThroughputLimit'];

export const COUNT_ATTRIBUTES = [
  'ApproximateNumberOfMessages',
  'ApproximateNumberOfMessagesNotVisible',
  'ApproximateNumberOfMessagesDelayed',
];

const READ_ONLY = [
  'All',
  'QueueArn',
  'CreatedTimestamp',
  'LastModifiedTimestamp',
  ...COUNT_ATTRIBUTES,
];

export function checkQueueAttributes(given: Strings): Strings {
  return checkAll(CHECKS, given);
}

export function checkAttributeNames(names: readonly string[]): void {
  const unknown = names.find((name) => !Object.hasOwn(CHECKS, name) && !READ_ONLY.includes(name));
  if (unknown !== undefined) throw unknownAttribute(unknown);
}

/** A queue with AWS's defaults. */
export function newQueue(ref: Ref, isFifo: boolean): Subscription {
  return new Subscription({
    ...ref,
    ackDeadlineMs: 30_000,
    retentionMs: 345_600_000,
    ordered: isFifo,
    ...(isFifo && FIFO_RULES),
    guarantee: isFifo ? Guarantee.GUARANTEE_EXACTLY_ONCE : Guarantee.GUARANTEE_AT_LEAST_ONCE,
    deduplicationWindowMs: AWS_LIMITS.deduplicationMs,
    retry: new RetryPolicy({ minBackoffMs: 0, maxBackoffMs: 0 }),
    isolateLastAttempt: false,
  });
}

/** `changes` have been through `checkQueueAttributes`. */
export function withAttributes(current: Subscription, changes: Strings): Subscription {
  const {
    VisibilityTimeout,
    MessageRetentionPeriod,
    DelaySeconds,
    RedrivePolicy,
    FifoQueue,
    MaximumMessageSize,
    ContentBasedDeduplication,
    DeduplicationScope,
    ReceiveMessageWaitTimeSeconds,
    ...rest
  }: Record<string, string> = changes;
  const isFifo = isFifoQueue(current);
  if (FifoQueue !== undefined && FifoQueue !== String(isFifo)) {
    throw invalidValue('FifoQueue', 'it cannot change once the queue exists');
  }
  const fifoOnly = FIFO_ONLY.find((name) => name in changes);
  if (fifoOnly && !isFifo) {
    throw new AwsError('InvalidAttributeName', `Only a FIFO queue has the attribute ${fifoOnly}.`);
  }

  const next = new Subscription({ ...current });
  if (VisibilityTimeout !== undefined)
    next.ackDeadlineMs = Number(VisibilityTimeout) * 1000 || NO_VISIBILITY_MS;
  if (MaximumMessageSize !== undefined) next.maxMessageBytes = Number(MaximumMessageSize);
  if (ContentBasedDeduplication !== undefined)
    next.deduplicateByContent = ContentBasedDeduplication === 'true';
  if (DeduplicationScope !== undefined)
    next.deduplicatePerKey = DeduplicationScope === 'messageGroup';
  if (MessageRetentionPeriod !== undefined)
    next.retentionMs = Number(MessageRetentionPeriod) * 1000;
  if (DelaySeconds !== undefined) next.delayMs = Number(DelaySeconds) * 1000;
  if (ReceiveMessageWaitTimeSeconds !== undefined)
    next.pullWaitMs = Number(ReceiveMessageWaitTimeSeconds) * 1000;
  if (rest.RedriveAllowPolicy !== undefined)
    next.deadLetterSources = deadLetterSourcesOf(rest.RedriveAllowPolicy);
  if (RedrivePolicy !== undefined) next.deadLetter = deadLetterPolicyOf(RedrivePolicy);
  const stored = merged(readExtra(current.extras, QUEUE_EXTRA), rest);
  next.extras = withExtra(current.extras, QUEUE_EXTRA, stored);
  return next;
}

export function attributesOf(queue: Subscription, region: string): Strings {
  const seconds = (ms = 0): string => String(Math.floor(ms / 1000));
  const RedrivePolicy = redrivePolicyOf(queue, region);
  const RedriveAllowPolicy = redriveAllowPolicyOf(queue, region);
  return {
    SqsManagedSseEnabled: 'false',
    ...(isFifoQueue(queue) && { FifoThroughputLimit: 'perQueue' }),
    ...merged(readExtra(queue.extras, QUEUE_EXTRA), { RedriveAllowPolicy }),
    ...(isFifoQueue(queue) && {
      FifoQueue: 'true',
      ContentBasedDeduplication: String(queue.deduplicateByContent),
      DeduplicationScope: queue.deduplicatePerKey ? 'messageGroup' : 'queue',
    }),
    VisibilityTimeout: String(Math.ceil((queue.ackDeadlineMs - NO_VISIBILITY_MS) / 1000)),
    MaximumMessageSize: String(maxMessageBytesOf(queue)),
    ReceiveMessageWaitTimeSeconds: seconds(waitMsOf(queue)),
    MessageRetentionPeriod: seconds(queue.retentionMs),
    DelaySeconds: seconds(queue.delayMs),
    ...(RedrivePolicy !== undefined && { RedrivePolicy }),
    QueueArn: arnOf('sqs', region, queue.name),
    CreatedTimestamp: seconds(queue.stamp?.createTime),
    LastModifiedTimestamp: seconds(queue.stamp?.updateTime),
  };
}

export function countsOf({ ready, blocked, leased, delayed }: SubscriptionStats): Strings {
  return {
    ApproximateNumberOfMessages: String(ready + blocked),
    ApproximateNumberOfMessagesNotVisible: String(leased),
    ApproximateNumberOfMessagesDelayed: String(delayed),
  };
}
