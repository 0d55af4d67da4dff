import { isUtf8 } from 'node:buffer';
import { SHORT_STRING_BYTES } from '../core/bytes.js';
import { attributeOf, fieldFromJson, integerField, textField } from '../core/fields.js';
import { PERSISTENT, type Properties, type TextProperty } from '../core/properties.js';
import type { QueueDeclaration } from '../core/queues.js';
import type { Field } from '../core/table.js';
import { malformed, type Headers } from './codec.js';
import { formatReplyTo } from './destinations.js';

const TEXT_PROPERTIES: ReadonlyMap<string, TextProperty> = new Map([
  ['content-type', 'contentType'],
  ['content-encoding', 'contentEncoding'],
  ['correlation-id', 'correlationId'],
  ['reply-to', 'replyTo'],
  ['expiration', 'expiration'],
  ['amqp-message-id', 'messageId'],
  ['type', 'type'],
  ['user-id', 'userId'],
  ['app-id', 'appId'],
]);

/** Those of a SEND that do not become headers of its message. */
const SEND_HEADERS = ['destination', 'transaction', 'persistent', 'priority', 'timestamp'];
/** A message's own header of such a name would pass for the broker's. */
const RESERVED_HEADERS = [
  'destination',
  'content-length',
  'receipt',
  'transaction',
  'message-id',
  'subscription',
  'ack',
  'redelivered',
];

const INTEGER_ARGUMENTS = [
  'x-message-ttl',
  'x-expires',
  'x-max-length',
  'x-max-length-bytes',
  'x-max-priority',
  'x-delivery-limit',
];
const TEXT_ARGUMENTS = [
  'x-overflow',
  'x-dead-letter-exchange',
  'x-dead-letter-routing-key',
  'x-queue-type',
];
const ARGUMENTS = [...INTEGER_ARGUMENTS, ...TEXT_ARGUMENTS, 'x-single-active-consumer'];

export function required(headers: Headers, name: string): string {
  const value = headers.get(name);
  if (value === undefined) throw malformed(`the frame must have a '${name}' header`);
  return value;
}

/** A value above `max` counts as `max`. */
function integerIn(headers: Headers, name: string, min: bigint, max: bigint): bigint | undefined {
  const text = headers.get(name);
  if (text === undefined) return undefined;
  const value = /^ *[+-]?\d{1,100} *$/.test(text) ? BigInt(text) : undefined;
  if (value !== undefined && value >= min) return value < max ? value : max;
  throw malformed(`header '${name}' must be an integer from ${min}`);
}

export function limitIn(
  headers: Headers,
  name: string,
  min: number,
  max: number,
): number | undefined {
  const value = integerIn(headers, name, BigInt(min), BigInt(max));
  return value === undefined ? undefined : Number(value);
}

/** Python clients write `True`. */
export function booleanIn(headers: Headers, name: string): boolean | undefined {
  const text = headers.get(name)?.trim().toLowerCase();
  if (text === undefined) return undefined;
  if (text === 'true' || text === 'false') return text === 'true';
  throw malformed(`header '${name}' must be true or false`);
}

export function propertiesOf(headers: Headers): Properties {
  if (headers.has('message-id'))
    throw malformed("'message-id' is not allowed on SEND: use 'amqp-message-id'");
  const table = new Map<string, Field>();
  const properties: Properties = {
    headers: table,
    deliveryMode: booleanIn(headers, 'persistent') ? PERSISTENT : undefined,
    priority: limitIn(headers, 'priority', 0, 255),
    timestamp: integerIn(headers, 'timestamp', 0n, 2n ** 64n - 1n),
  };
  for (const [name, value] of headers) {
    if (SEND_HEADERS.includes(name)) continue;
    const property = TEXT_PROPERTIES.get(name);
    if (Buffer.byteLength(property ? value : name) > SHORT_STRING_BYTES) {
      throw malformed(
        `${property ? `header '${name}'` : "a header's name"} is over ${SHORT_STRING_BYTES} bytes`,
      );
    }
    if (property) properties[property] = Buffer.from(value);
    else table.set(name, textField(value));
  }
  return properties;
}

export function headersOf(properties: Properties): Headers {
  const headers = new Map<string, string>();
  for (const [name, property] of TEXT_PROPERTIES) {
    const value = properties[property];
    if (value) headers.set(name, value.toString(isUtf8(value) ? 'utf8' : 'base64'));
  }
  // The name of a queue, as an AMQP client gives it, becomes something that can be sent to.
  const replyTo = headers.get('reply-to');
  if (replyTo && !replyTo.startsWith('/')) headers.set('reply-to', formatReplyTo(replyTo));
  if (properties.deliveryMode === PERSISTENT) headers.set('persistent', 'true');
  if (properties.priority !== undefined) headers.set('priority', String(properties.priority));
  if (properties.timestamp !== undefined) headers.set('timestamp', String(properties.timestamp));
  for (const [name, field] of properties.headers ?? []) {
    const isTaken = name === '' || RESERVED_HEADERS.includes(name) || headers.has(name);
    headers.set(isTaken ? `x-wherry-header-${name}` : name, attributeOf(field).value);
  }
  // STOMP has no escape for NUL.
  for (const [name, value] of headers) {
    if (!name.includes('\0') && !value.includes('\0')) continue;
    headers.delete(name);
    headers.set(`x-wherry-encoded-${encodeURIComponent(name)}`, encodeURIComponent(value));
  }
  return headers;
}

/** A frame that asks nothing of a queue takes it as it is. */
export function asksOfQueue(headers: Headers): boolean {
  return [...ARGUMENTS, 'durable', 'exclusive', 'auto-delete'].some((name) => headers.has(name));
}

function argumentIn(headers: Headers, name: string): Field {
  if (INTEGER_ARGUMENTS.includes(name))
    return integerField(integerIn(headers, name, -1n, 2n ** 63n - 1n)!);
  return fieldFromJson(
    TEXT_ARGUMENTS.includes(name) ? headers.get(name) : booleanIn(headers, name),
  );
}

export function declarationOf(
  headers: Headers,
  defaults: Omit<QueueDeclaration, 'arguments'>,
): QueueDeclaration {
  const table = new Map<string, Field>();
  for (const name of ARGUMENTS) {
    if (headers.has(name)) table.set(name, argumentIn(headers, name));
  }
  return {
    durable: booleanIn(headers, 'durable') ?? defaults.durable,
    exclusive: booleanIn(headers, 'exclusive') ?? defaults.exclusive,
    autoDelete: booleanIn(headers, 'auto-delete') ?? defaults.autoDelete,
    arguments: table,
  };
}
