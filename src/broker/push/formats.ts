import type { Subscription } from '#gen/api';
import { asBuffer } from '../../model/bytes.js';
import type { Delivery } from '../../model/messaging.js';
import type { PushFormat } from '../../model/push.js';

const HEADER_VALUE = /^[\x20-\x7e]{1,512}$/;
const TRACE_HEADERS = ['traceparent', 'tracestate'];

const envelope: PushFormat = {
  render(subscription, delivery) {
    const { data, attributes, orderingKey, routingKey, contentType, correlationId, replyTo } =
      delivery.message;
    const message = {
      id: String(delivery.id),
      data: asBuffer(data).toString('base64'),
      attributes,
      attempt: delivery.attempt,
      publishTime: new Date(delivery.publishTime).toISOString(),
      ...Object.fromEntries(
        Object.entries({
          topic: delivery.topic,
          orderingKey,
          routingKey,
          contentType,
          correlationId,
          replyTo,
        }).filter(([, text]) => text !== ''),
      ),
    };
    const body = JSON.stringify({
      namespace: subscription.namespace,
      subscription: subscription.name,
      message,
    });
    return {
      headers: { 'content-type': 'application/json', ...headersOf(subscription, delivery) },
      body,
    };
  },
};

const raw: PushFormat = {
  render(subscription, delivery) {
    const { data, contentType } = delivery.message;
    const type = HEADER_VALUE.test(contentType) ? contentType : 'application/octet-stream';
    return { headers: { 'content-type': type, ...headersOf(subscription, delivery) }, body: data };
  },
};

export const OWN_FORMATS: ReadonlyMap<string, PushFormat> = new Map([
  ['', envelope],
  ['raw', raw],
]);

function headersOf({ name }: Subscription, { id, attempt }: Delivery): Record<string, string> {
  return {
    'wherry-subscription': encodeURIComponent(name),
    'wherry-message-id': String(id),
    'wherry-attempt': String(attempt),
  };
}

/** A W3C trace goes on through a push, in any format. */
export function traceHeaders({ message: { attributes } }: Delivery): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const name of TRACE_HEADERS) {
    const value = attributes[name];
    if (value && HEADER_VALUE.test(value)) headers[name] = value;
  }
  return headers;
}
