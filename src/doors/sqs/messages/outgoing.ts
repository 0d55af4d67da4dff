import { hash } from 'node:crypto';
import type { Message, Receipt, Topic } from '#gen/api';
import { PublishOutcome, RefusalCause } from '#gen/api';
import type { Ref } from '../../../model/names.js';
import { messageIdOf, sequenceNumberOf } from '../addresses.js';
import type { Call, Result } from '../call.js';
import { AwsError, invalid, missing } from '../errors.js';
import { isUnmigrated } from '../extras.js';
import { AWS_LIMITS } from '../limits.js';
import type { Params } from '../params.js';
import type { Outcome } from './batch.js';
import { isGood } from './batch.js';
import { addDetails, detailsOf } from './conversion.js';

// What a send to a queue and a publish to a topic have in common.

export interface Destination {
  readonly ref: Ref;
  readonly isFifo: boolean;
  readonly settings: Pick<Topic, 'deduplicateByContent' | 'deduplicatePerKey' | 'stamp'>;
  readonly maxMessageBytes: number;
}

export interface Outgoing {
  readonly message: Message;
  /** As AWS counts it. */
  readonly size: number;
  /** The reply, but for the ids. */
  readonly reply: Result;
}

export function checkBatchSize(entries: readonly Outcome<Outgoing>[], maxBytes: number): void {
  const size = entries.filter(isGood).reduce((sum, entry) => sum + entry.size, 0);
  if (size <= maxBytes) return;
  const message = `A batch must not be longer than ${maxBytes} bytes, and this has ${size}.`;
  throw new AwsError('BatchRequestTooLong', message);
}

/** What every message to a FIFO queue or topic needs, and this one lacks. */
export function missingFifoParameter(
  entry: Params,
  { isFifo, settings }: Destination,
): AwsError | undefined {
  if (!isFifo) return undefined;
  if (entry.text('MessageGroupId') === undefined) return missing('MessageGroupId');
  if (settings.deduplicateByContent || entry.text('MessageDeduplicationId') !== undefined)
    return undefined;
  return invalid('Give a MessageDeduplicationId, or turn ContentBasedDeduplication on.');
}

/** A group, deduplication or receive-attempt id. */
export function readToken(params: Params, name: string): string | undefined {
  const token = params.text(name);
  if (token === undefined || /^[!-~]{1,128}$/.test(token)) return token;
  throw invalid(`${name} must be 1 to 128 ASCII letters, digits or punctuation marks.`);
}

export function setGroupAndDeduplication(
  message: Message,
  entry: Params,
  destination: Destination,
): void {
  const group = readToken(entry, 'MessageGroupId');
  const id = readToken(entry, 'MessageDeduplicationId');
  const lack = missingFifoParameter(entry, destination);
  if (lack) throw lack;
  if (group !== undefined) message.orderingKey = group;
  // The model would hash the body too, but a receiver is shown the id.
  if (destination.isFifo) message.deduplicationId = id ?? hash('sha256', message.data);
  else if (id !== undefined)
    throw invalid('MessageDeduplicationId is only for FIFO queues and topics.');
}

/** Stores the good entries with one command. Each has an answer of its own. */
export async function store(
  call: Call,
  destination: Destination,
  given: readonly Outcome<Outgoing>[],
): Promise<Outcome[]> {
  const { broker, service, traceHeader } = call;
  const { ref, isFifo, settings, maxMessageBytes } = destination;
  const entries = given.map((entry) =>
    isGood(entry) && entry.size > maxMessageBytes ? tooLong(entry, maxMessageBytes) : entry,
  );
  const messages = entries.filter(isGood).map(({ message }) => message);
  if (messages.length === 0) return entries.filter((entry) => entry instanceof AwsError);
  const { congestion } = broker;
  if (congestion) await waitOrThrottle(congestion);
  for (const message of messages) {
    if (traceHeader && !detailsOf(message).traceHeader) addDetails(message, { traceHeader });
    if (service === 'sqs' && broker.user !== '') addDetails(message, { sender: broker.user });
    if (isFifo && settings.deduplicatePerKey && isUnmigrated(settings)) scopeToGroup(message);
  }
  const { firstId, exceptions } = await broker.publish({
    to: service === 'sqs' ? 'subscription' : 'topic',
    destination: ref,
    messages,
  });
  let index = -1;
  return entries.map((entry) => {
    if (!isGood(entry)) return entry;
    index++;
    const receipt = exceptions.find((each) => each.index === index);
    if (receipt?.outcome === PublishOutcome.PUBLISH_OUTCOME_REFUSED) return refusalOf(receipt);
    const id = receipt?.id || firstId + index;
    entry.reply.MessageId = messageIdOf(service, ref.name, id);
    if (isFifo) entry.reply.SequenceNumber = sequenceNumberOf(id);
    return entry.reply;
  });
}

function tooLong({ size }: Outgoing, maxBytes: number): AwsError {
  return invalid(
    `The message must not be longer than ${maxBytes} bytes with its attributes, and it has ${size}.`,
  );
}

/** As apply does, once it can see `deduplicatePerKey`. */
function scopeToGroup(message: Message): void {
  const { orderingKey, deduplicationId } = message;
  addDetails(message, { deduplicationId });
  message.deduplicationId = `${orderingKey} ${deduplicationId}`;
}

function waitOrThrottle(congestion: Promise<void>): Promise<void> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      const message = 'Messages are coming faster than this node can store them. Slow down.';
      reject(new AwsError('RequestThrottled', message));
    }, AWS_LIMITS.congestionMs);
    congestion.finally(() => clearTimeout(timer)).then(resolve, reject);
  });
}

/** The SDKs send a throttled request again, which helps only if the limit can pass. */
function refusalOf({ refusal, reason }: Receipt): AwsError {
  const isLasting =
    refusal?.cause === RefusalCause.REFUSAL_CAUSE_MESSAGE_SIZE ||
    refusal?.cause === RefusalCause.REFUSAL_CAUSE_ROUTING_WORK;
  return isLasting ? invalid(reason) : new AwsError('RequestThrottled', reason);
}
