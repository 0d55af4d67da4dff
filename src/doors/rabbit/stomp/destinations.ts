import { SHORT_STRING_BYTES } from '../core/bytes.js';
import { malformed } from './codec.js';

export type Destination =
  /** Only `/queue/` declares its queue. */
  | { readonly kind: 'queue'; readonly name: string; readonly declares: boolean }
  | { readonly kind: 'topic' | 'exchange'; readonly exchange: string; readonly key: string };

export const TEMP_QUEUE = '/temp-queue/';
const TOPIC_EXCHANGE = 'amq.topic';

export function parseDestination(text: string): Destination {
  if (text !== '' && !text.startsWith('/'))
    return { kind: 'queue', name: decode(text), declares: true };
  const [, prefix, rest] =
    /^\/(queue|amq\/queue|reply-queue|topic|exchange)\/(.+)$/s.exec(text) ?? [];
  const [first = '', second, ...more] = rest?.split('/') ?? [];
  if (prefix === 'reply-queue' && rest)
    return { kind: 'queue', name: decode(rest), declares: false };
  if (prefix === 'exchange' && more.length === 0) {
    return { kind: 'exchange', exchange: decode(first), key: decode(second ?? '') };
  }
  if (prefix === undefined || second !== undefined) {
    throw malformed(
      `'${text}' is not a valid destination. Use /queue/NAME, /amq/queue/NAME, /topic/KEY or /exchange/NAME/KEY, with %2F for a slash in a name`,
    );
  }
  if (prefix === 'topic') return { kind: 'topic', exchange: TOPIC_EXCHANGE, key: decode(first) };
  return { kind: 'queue', name: decode(first), declares: prefix === 'queue' };
}

export function formatDestination(exchange: string, key: string): string {
  if (exchange === '') return `/queue/${encodeName(key)}`;
  if (exchange === TOPIC_EXCHANGE) return `/topic/${encodeName(key)}`;
  return `/exchange/${encodeName(exchange)}${key === '' ? '' : `/${encodeName(key)}`}`;
}

export function formatReplyTo(queue: string): string {
  return `/reply-queue/${queue.replaceAll('/', '%2F')}`;
}

/** RabbitMQ writes an escape for the percent sign, although it reads none. */
function encodeName(name: string): string {
  return name.replace(/[/%]/g, encodeURIComponent);
}

/** Only the slash's escape is read. */
function decode(text: string): string {
  const name = text.replaceAll('%2F', '/');
  if (Buffer.byteLength(name) <= SHORT_STRING_BYTES) return name;
  throw malformed(`a name in a destination is over ${SHORT_STRING_BYTES} bytes`);
}
