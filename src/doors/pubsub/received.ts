import type protobuf from 'protobufjs/minimal.js';
import type { Subscription } from '#gen/api';
import { PubsubMessage } from '#gen/google';
import { formatAckId } from '../../model/ack-id.js';
import { sourceAttributes } from '../../model/death-attributes.js';
import { fieldBytes, varintBytes } from '../../model/encoded-message.js';
import type { Delivery } from '../../model/messaging.js';
import type { Ref } from '../../model/names.js';
import { presizedWriter, written } from '../../model/native.js';
import { toTimestamp } from './fields.js';

/** An ack ID, a message ID and a time. */
export const ENVELOPE_BYTES = 80;
/** Of the response, its ReceivedMessage and that one's PubsubMessage: field number * 8 + wire type. */
const TAG = { received: 10, ackId: 10, message: 18, attempt: 24, data: 10, messageId: 26 };

/** What neighbours often have in common. All messages with no attributes share one empty object. */
interface SharedFields {
  readonly time: number;
  readonly orderingKey: string;
  readonly attributes: Record<string, string>;
  readonly encoded: Uint8Array;
}

export function attributesOf(
  { namespace, name }: Ref,
  { message, deaths }: Delivery,
): Record<string, string> {
  const death = deaths[0];
  // One that was redriven to where it failed is a dead letter no more.
  if (!death || (death.subscription === name && death.namespace === namespace))
    return message.attributes;
  return { ...message.attributes, ...sourceAttributes(death) };
}

/** Google counts attempts only under a dead-letter policy. */
export function attemptOf(subscription: Subscription, delivery: Delivery): number {
  return subscription.deadLetter ? delivery.attempt : 0;
}

/**
 * Writes the messages of a PullResponse or StreamingPullResponse. The generated encoder learns each
 * length afterwards, and so moves a body twice to make room for it.
 */
export function writeReceived(
  subscription: Subscription,
  deliveries: readonly Delivery[],
  writerFor = presizedWriter,
): protobuf.Writer {
  const writer = writerFor(
    deliveries.reduce((sum, { encoded }) => sum + encoded.length + ENVELOPE_BYTES, ENVELOPE_BYTES),
  );
  let shared: SharedFields | undefined;
  for (const delivery of deliveries) {
    const { data } = delivery.message;
    const [ackId, id] = [formatAckId(delivery), String(delivery.id)];
    const attempt = attemptOf(subscription, delivery);
    shared = sharedFieldsOf(subscription, delivery, shared);
    const messageBytes = fieldBytes(data.length) + fieldBytes(id.length) + shared.encoded.length;
    const attemptBytes = 1 + varintBytes(attempt);
    writer.uint32(TAG.received);
    writer.uint32(fieldBytes(ackId.length) + attemptBytes + fieldBytes(messageBytes));
    writer.uint32(TAG.ackId).string(ackId).uint32(TAG.attempt).uint32(attempt);
    writer.uint32(TAG.message).uint32(messageBytes);
    writer.uint32(TAG.data).bytes(data).uint32(TAG.messageId).string(id).raw(shared.encoded);
  }
  return writer;
}

function sharedFieldsOf(
  subscription: Ref,
  delivery: Delivery,
  last: SharedFields | undefined,
): SharedFields {
  const { publishTime: time, message } = delivery;
  const { orderingKey } = message;
  const attributes = attributesOf(subscription, delivery);
  if (last?.time === time && last.orderingKey === orderingKey && last.attributes === attributes)
    return last;
  const fields = { attributes, orderingKey, publishTime: toTimestamp(time) };
  return { time, orderingKey, attributes, encoded: written(PubsubMessage.encode(fields)) };
}
