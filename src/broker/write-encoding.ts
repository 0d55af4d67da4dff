import type protobuf from 'protobufjs/minimal.js';
import { Action, Amendment, Message } from '#gen/api';
import { Batch, Name, Settlement, Write } from '#gen/state';
import { checkAtMost, checkEnum, checkText, checkWhole, invalid } from '../model/checks.js';
import { EncodedMessage } from '../model/encoded-message.js';
import { LIMITS } from '../model/limits.js';
import type { Publish, PublisherSequence, Settle } from '../model/messaging.js';
import type { Ref } from '../model/names.js';
import { presizedWriter } from '../model/native.js';
import { RunEncoder } from './run-encoder.js';
import { completeRef } from './settings.js';
import { addressBatch, addTimestamp } from './streams/checks.js';

/** Room for what a typical message holds beside its body, and for its part of the command. */
const SPARE_BYTES_PER_MESSAGE = 16;
const SPARE_BYTES = 192;
/** A message whose envelope is shorter than this cannot be over any limit on its parts. */
const SMALL_ENVELOPE_BYTES = Math.min(LIMITS.keyBytes, 2 * LIMITS.extraRoutingKeys);

export function nameOf(resource: string, ref: Ref): Name {
  return new Name(completeRef(resource, ref));
}

/** Checks and encodes the messages of some publishes, end to end, as a command's payload. */
export function encodeBatches(publishes: readonly Publish[]): {
  batches: Batch[];
  payload: protobuf.Writer;
} {
  let [count, bytes, room] = [0, 0, 0];
  for (const { messages } of publishes) {
    count += messages.length;
    const envelope = messages[0] instanceof Message ? envelopeEstimate(messages[0]) : 0;
    for (const message of messages) {
      const size = sizeOf(message);
      checkAtMost('data', 'A message', size, LIMITS.messageBytes);
      bytes += size;
      room += message instanceof EncodedMessage ? message.bytes.length : size + envelope;
    }
  }
  const isOneRun =
    publishes.length === 1 && publishes[0]!.partition !== undefined && publishes[0]!.allOrNothing;
  const countMax = isOneRun ? LIMITS.partitionBatchMessages : LIMITS.batchMessages;
  checkAtMost('messages', 'The batch', count, countMax, 'messages');
  checkAtMost('messages', 'The batch', bytes, LIMITS.batchBytes);
  const payload = presizedWriter(
    Math.min(room + count * SPARE_BYTES_PER_MESSAGE, LIMITS.batchBytes) + SPARE_BYTES,
  );
  return { batches: publishes.map((publish) => encodeBatch(publish, payload)), payload };
}

export function numberedWrite(publisher: PublisherSequence | undefined): Write {
  const command = new Write();
  if (!publisher) return command;
  if (publisher.id === '') throw invalid('publisher', 'its id is empty');
  checkText('publisher', publisher.id, LIMITS.keyBytes);
  checkWhole('sequence', publisher.sequence, 1, Number.MAX_SAFE_INTEGER);
  checkWhole('confirmed', publisher.confirmed, 0, Number.MAX_SAFE_INTEGER);
  command.publisher = publisher.id;
  command.sequence = publisher.sequence;
  command.confirmed = publisher.confirmed;
  return command;
}

export function encodeSettlement({
  subscription,
  action,
  deliveries,
  durationMs,
  error = '',
  strict,
  amendment,
}: Settle): Settlement {
  if (action === Action.ACTION_UNSPECIFIED) throw invalid('action', 'it must be given');
  checkEnum('action', action, Action);
  checkWhole(
    'durationMs',
    durationMs,
    0,
    action === Action.ACTION_NACK ? LIMITS.durationMs : LIMITS.leaseMs,
  );
  checkAtMost('deliveries', 'The request', deliveries.length, LIMITS.settleMessages, 'deliveries');
  const settlement = new Settlement();
  const { ranges } = settlement;
  for (const { subscriptionId, lease, position } of deliveries) {
    const at = ranges.length - 4;
    if (
      at >= 0 &&
      ranges[at] === subscriptionId &&
      ranges[at + 1] === lease &&
      ranges[at + 2]! + ranges[at + 3]! === position
    ) {
      ranges[at + 3]!++;
      continue;
    }
    checkWhole('ackId', subscriptionId, 0, Number.MAX_SAFE_INTEGER);
    checkWhole('ackId', lease, 0, Number.MAX_SAFE_INTEGER);
    checkWhole('ackId', position, 0, Number.MAX_SAFE_INTEGER);
    ranges.push(subscriptionId, lease, position, 1);
  }
  settlement.subscription = nameOf('subscription', subscription);
  settlement.action = action;
  settlement.durationMs = durationMs ?? null;
  settlement.error = error.slice(0, LIMITS.errorChars);
  if (strict) settlement.strict = true;
  if (amendment) {
    const bytes = Amendment.encode(amendment).len;
    checkAtMost('attributes', 'What is set on a message', bytes, LIMITS.amendmentBytes);
    checkAtMost(
      'attributes',
      'What is set in all',
      bytes * deliveries.length,
      LIMITS.documentBytes,
    );
    settlement.amendment = amendment;
  }
  return settlement;
}

export function checkPositions(field: string, positions: readonly number[]): void {
  checkAtMost(field, 'The request', positions.length, LIMITS.namedMessages, 'messages');
  for (const position of positions) checkWhole(field, position, 0, Number.MAX_SAFE_INTEGER);
}

function encodeBatch(publish: Publish, payload: protobuf.Writer): Batch {
  const { to, destination, messages, ifMissing, keepPartial, chain = '' } = publish;
  const batch = new Batch();
  const { lengths, sizes } = batch;
  batch.destination = nameOf(to, destination);
  batch.toTopic = to === 'topic';
  batch.missingIsUnroutable = ifMissing === 'unroutable';
  batch.keepPartial = keepPartial === true;
  batch.offset = payload.pos;
  batch.chain = chain;
  if (publish.forwards) batch.forwards = true;
  if (publish.partition !== undefined || publish.producer) addressBatch(batch, publish);
  let [plain, idless] = [true, true];
  let routingKey = messages[0]?.routingKey ?? null;
  const encoder = new RunEncoder(payload);
  for (const message of messages) {
    const start = payload.pos;
    const isEncoded = message instanceof EncodedMessage;
    if (isEncoded) payload.raw(message.bytes);
    else encoder.encode(message);
    const fields = isEncoded ? message.others : message;
    const length = payload.pos - start;
    const size = sizeOf(message);
    lengths.push(length);
    sizes.push(size);
    if (length - size > SMALL_ENVELOPE_BYTES) {
      const attributes = isEncoded ? message.attributeCount : Object.keys(fields.attributes).length;
      checkEnvelope(fields, attributes, length - size);
    }
    checkAtMost('messages', 'The batch', payload.pos, LIMITS.batchBytes);
    if (isScheduled(fields)) {
      checkSchedule(fields);
      plain = false;
      idless &&= fields.deduplicationId === '';
    }
    if (fields.timestamp !== null) addTimestamp(batch, fields.timestamp);
    if (fields.routingKey !== routingKey || fields.extraRoutingKeys.length > 0) routingKey = null;
  }
  batch.plain = plain;
  batch.idless = idless && !plain;
  // A direct publish is not routed, so its keys do not matter to apply.
  batch.routingKey = batch.toTopic ? routingKey : '';
  return batch;
}

export function sizeOf(message: Message | EncodedMessage): number {
  return message instanceof EncodedMessage ? message.size : message.data.length;
}

function isScheduled(message: Message): boolean {
  return (
    message.orderingKey !== '' ||
    message.binaryKey !== null ||
    message.priority !== 0 ||
    message.deduplicationId !== '' ||
    message.delayMs !== null ||
    message.deliverTime !== 0 ||
    message.ttlMs !== null
  );
}

function checkSchedule({ priority, delayMs, deliverTime, ttlMs }: Message): void {
  checkWhole('priority', priority, 0, LIMITS.priority);
  checkWhole('delayMs', delayMs, 0, LIMITS.durationMs);
  checkWhole('deliverTime', deliverTime, 0, 2 * LIMITS.durationMs);
  checkWhole('ttlMs', ttlMs, 0, LIMITS.durationMs);
}

function checkEnvelope(message: Message, attributes: number, bytes: number): void {
  const { extraRoutingKeys } = message;
  checkAtMost('attributes', 'All of a message but its body', bytes, LIMITS.envelopeBytes);
  checkAtMost('attributes', 'A message', attributes, LIMITS.attributes, 'attributes');
  checkAtMost(
    'extraRoutingKeys',
    'A message',
    extraRoutingKeys.length,
    LIMITS.extraRoutingKeys,
    'extra routing keys',
  );
  for (const key of [message.routingKey, ...extraRoutingKeys])
    checkText('routingKey', key, LIMITS.keyBytes);
  checkText('orderingKey', message.orderingKey, LIMITS.keyBytes);
  checkText('deduplicationId', message.deduplicationId, LIMITS.keyBytes);
  checkText('externalId', message.externalId, LIMITS.keyBytes);
}

/** The messages of a batch are mostly alike, and a buffer that has to grow is copied. */
function envelopeEstimate({
  routingKey,
  orderingKey,
  deduplicationId,
  attributes,
  extras,
}: Message): number {
  let bytes = routingKey.length + orderingKey.length + deduplicationId.length;
  for (const name in attributes) bytes += 8 + name.length + attributes[name]!.length;
  for (const name in extras) bytes += 8 + name.length + extras[name]!.length;
  return Math.ceil(bytes * 1.25);
}
