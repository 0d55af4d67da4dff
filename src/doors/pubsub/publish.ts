import { Message, type PublishResult } from '#gen/api';
import * as google from '#gen/google';
import { WherryError } from '../../model/errors.js';
import type { Handlers } from './calls.js';
import { invalid, precondition, quoted } from './errors.js';
import { inRange } from './fields.js';
import { DOOR_LIMITS, GOOGLE_LIMITS } from './limits.js';
import { parseName } from './names.js';

const BATCH_SIZE = { min: 1, max: GOOGLE_LIMITS.publishMessages };
/** Google's own clients put their tracing context under `googclient_`. */
const RESERVED_KEY = /^goog(?!client_)/i;

export function publishHandler(): Handlers<'Publish'> {
  let unconfirmedBytes = 0;
  return {
    async Publish(request, { broker }) {
      const destination = parseName('topics', request.topic);
      const bytes = checkedSize(request.messages);
      if (unconfirmedBytes + bytes > DOOR_LIMITS.unconfirmedBytes) {
        throw new WherryError('REFUSED', 'This node has too many publishes under way. Try again.');
      }
      const messages = request.messages.map(toMessage);
      unconfirmedBytes += bytes;
      try {
        const result = await broker.publish({
          to: 'topic',
          destination,
          messages,
          allOrNothing: true,
        });
        return new google.PublishResponse({ messageIds: idsOf(result, messages.length) });
      } finally {
        unconfirmedBytes -= bytes;
      }
    },
  };
}

function toMessage({ data, attributes, orderingKey }: google.PubsubMessage): Message {
  const message = new Message();
  message.data = data;
  message.attributes = attributes;
  if (orderingKey !== '') message.orderingKey = orderingKey;
  return message;
}

function idsOf({ firstId, exceptions }: PublishResult, count: number): string[] {
  const ids: string[] = [];
  while (ids.length < count) ids.push(String(firstId + ids.length));
  // A duplicate has the id of the message that it repeats.
  for (const { index, id } of exceptions) ids[index] = String(id);
  return ids;
}

/** Checks a batch against Google's rules, and gives its size. */
function checkedSize(messages: readonly google.PubsubMessage[]): number {
  inRange('The number of messages', messages.length, BATCH_SIZE);
  const orderingKey = messages[0]?.orderingKey ?? '';
  const keyBytes = sizeWithin('ordering_key', orderingKey, GOOGLE_LIMITS.orderingKeyBytes);
  let bytes = 0;
  for (const message of messages) {
    if (message.orderingKey !== orderingKey) {
      throw precondition('All messages of one publish must have the same ordering key.');
    }
    const content = message.data.length + attributeBytes(message.attributes);
    if (content === 0) throw invalid('A message needs data or at least one attribute.');
    bytes += content + keyBytes;
  }
  if (bytes > GOOGLE_LIMITS.publishBytes) {
    throw invalid(
      `The publish has ${bytes} bytes, over the limit of ${GOOGLE_LIMITS.publishBytes}.`,
    );
  }
  return bytes;
}

function attributeBytes(attributes: Record<string, string>): number {
  let bytes = 0;
  let count = 0;
  for (const key in attributes) {
    if (key === '' || RESERVED_KEY.test(key)) {
      throw invalid(
        `Invalid attribute key ${quoted(key)}: it must not be empty or start with "goog".`,
      );
    }
    if (++count > GOOGLE_LIMITS.attributes) {
      throw invalid(`A message has more than ${GOOGLE_LIMITS.attributes} attributes.`);
    }
    bytes += sizeWithin('An attribute key', key, GOOGLE_LIMITS.attributeKeyBytes);
    bytes += sizeWithin(
      'An attribute value',
      attributes[key] ?? '',
      GOOGLE_LIMITS.attributeValueBytes,
    );
  }
  return bytes;
}

function sizeWithin(what: string, text: string, limit: number): number {
  const bytes = Buffer.byteLength(text);
  if (bytes > limit) throw invalid(`${what} has ${bytes} bytes, over the limit of ${limit}.`);
  return bytes;
}
