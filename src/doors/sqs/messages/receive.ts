import { hash } from 'node:crypto';
import type { Subscription } from '#gen/api';
import type { Delivery } from '../../../model/messaging.js';
import { ACCOUNT, arnOf, messageIdOf, sequenceNumberOf } from '../addresses.js';
import type { Call, Result } from '../call.js';
import { isUnmigrated } from '../extras.js';
import { AWS_LIMITS } from '../limits.js';
import type { Queue } from '../queues/queue.js';
import { NO_VISIBILITY_MS, queueOf, waitMsOf } from '../queues/queue.js';
import { ENVELOPE_MARK } from '../sns/binding.js';
import { envelopeOf } from '../sns/envelope.js';
import { digestOf, writeAttributes } from './attributes.js';
import { contentOf, detailsOf } from './conversion.js';
import type { Origin } from './origin.js';
import { originOf } from './origin.js';
import { readToken } from './outgoing.js';
import { formatHandle } from './receipt-handle.js';

export async function receiveMessage(call: Call): Promise<Result> {
  const { params, broker } = call;
  const queue = await queueOf(call);
  const { subscription, isFifo } = queue;
  const ref = { namespace: subscription.namespace, name: subscription.name };
  const systemNames = new Set([
    ...params.texts('AttributeNames'),
    ...params.texts('MessageSystemAttributeNames'),
  ]);
  const isWanted = attributeMatcher(params.texts('MessageAttributeNames'));
  const visibility = params.integer('VisibilityTimeout', 0, AWS_LIMITS.visibilitySeconds);
  const wait = params.integer('WaitTimeSeconds', 0, AWS_LIMITS.waitSeconds);
  const requestId = isFifo ? readToken(params, 'ReceiveRequestAttemptId') : undefined;

  const deliveries = await broker.pull(ref, {
    maxMessages: params.integer('MaxNumberOfMessages', 1, AWS_LIMITS.batchEntries) ?? 1,
    leaseMs: leaseMsOf(subscription, visibility),
    waitMs: wait === undefined ? waitMsOf(subscription) : wait * 1000,
    maxPerKey: isFifo ? AWS_LIMITS.batchEntries : 1,
    requestId,
    signal: call.signal(),
  });
  if (deliveries.length === 0) return {};

  // A repeated attempt must get the same handles, so those carry no time.
  const receiveTime = requestId === undefined ? Date.now() : undefined;
  const Messages = deliveries.map((delivery): Result => {
    const origin = originOf(delivery, ref);
    const isWrapped = origin.mark === ENVELOPE_MARK;
    const content = contentOf(delivery.message, isWrapped);
    const Body = isWrapped ? envelopeOf(call, origin, delivery.message, content) : content.body;
    const attributes = isWrapped
      ? []
      : [...content.attributes.filter(({ name }) => isWanted(name)), ...content.notices];
    return {
      MessageId: messageIdOf('sqs', origin.queue.name, origin.id),
      ReceiptHandle: formatHandle(delivery, receiveTime),
      MD5OfBody: hash('md5', Body),
      Body,
      Attributes:
        systemNames.size > 0
          ? pick(systemAttributesOf(call, queue, delivery, origin), systemNames)
          : undefined,
      MD5OfMessageAttributes: digestOf(attributes),
      MessageAttributes: writeAttributes(attributes),
    };
  });
  return { Messages };
}

function leaseMsOf(queue: Subscription, visibility: number | undefined): number | undefined {
  if (visibility !== undefined) return visibility * 1000 || NO_VISIBILITY_MS;
  return isUnmigrated(queue) && queue.ackDeadlineMs === NO_VISIBILITY_MS
    ? NO_VISIBILITY_MS
    : undefined;
}

function attributeMatcher(patterns: readonly string[]): (name: string) => boolean {
  const wanted = new Set(patterns);
  if (wanted.has('All') || wanted.has('.*') || wanted.has('*')) return () => true;
  const hasPrefixes = patterns.some((pattern) => pattern.endsWith('.*'));
  return (name) => {
    for (let end = 1; hasPrefixes && end <= name.length; end++) {
      if (wanted.has(`${name.slice(0, end)}.*`)) return true;
    }
    return wanted.has(name);
  };
}

function systemAttributesOf(
  { region }: Call,
  { subscription, isFifo }: Queue,
  delivery: Delivery,
  origin: Origin,
): Record<string, string | undefined> {
  const { message, deaths } = delivery;
  const details = detailsOf(message);
  // A message that is back in the queue where it last failed was redriven, and starts afresh.
  const death = deaths[0]?.subscription === subscription.name ? undefined : deaths[0];
  return {
    SenderId: details.sender ?? ACCOUNT,
    SentTimestamp: String(death ? origin.publishTime : delivery.publishTime),
    ApproximateFirstReceiveTimestamp: String(delivery.firstDeliveryTime),
    ApproximateReceiveCount: String(delivery.attempt + (death?.attempts ?? 0)),
    MessageGroupId: message.orderingKey || undefined,
    MessageDeduplicationId: details.deduplicationId ?? (message.deduplicationId || undefined),
    SequenceNumber: isFifo ? sequenceNumberOf(delivery.id) : undefined,
    AWSTraceHeader: details.traceHeader,
    DeadLetterQueueSourceArn: death && arnOf('sqs', region, death.subscription),
  };
}

function pick(
  attributes: Record<string, string | undefined>,
  names: Set<string>,
): Result | undefined {
  const picked = Object.entries(attributes).filter(
    ([name, value]) => value !== undefined && (names.has('All') || names.has(name)),
  );
  return picked.length > 0 ? Object.fromEntries(picked) : undefined;
}
