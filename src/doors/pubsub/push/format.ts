import type { Subscription } from '#gen/api';
import { asBuffer } from '../../../model/bytes.js';
import type { Delivery } from '../../../model/messaging.js';
import type { PushFormat, PushRequest } from '../../../model/push.js';
import { formatName } from '../names.js';
import { attemptOf, attributesOf } from '../received.js';
import { SUBSCRIPTION_EXTRA } from '../subscription-settings.js';
import type { TokenIssuer } from './tokens.js';

const ACK_STATUSES = new Set([102, 200, 201, 202, 204]);
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
/** A publisher must not be able to reframe the request, or to speak for the broker. */
const RESERVED_HEADER =
  /^(?:authorization|connection|content-length|expect|host|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|user-agent|x-goog-.*)$/;

export function createPushFormat(issuer: TokenIssuer): PushFormat {
  return {
    async render(subscription, delivery) {
      const config = SUBSCRIPTION_EXTRA.read(subscription).pushConfig;
      const request = config?.noWrapper
        ? unwrapped(subscription, delivery, config.noWrapper.writeMetadata)
        : wrapped(subscription, delivery);
      request.headers['user-agent'] = 'CloudPubSub-Google';
      if (config?.oidcToken) {
        request.headers.authorization = `Bearer ${await issuer.tokenFor(subscription, config.oidcToken)}`;
      }
      return request;
    },
    isAck: (status) => ACK_STATUSES.has(status),
  };
}

function wrapped(subscription: Subscription, delivery: Delivery): PushRequest {
  const { data, orderingKey } = delivery.message;
  const attributes = attributesOf(subscription, delivery);
  const messageId = String(delivery.id);
  const publishTime = new Date(delivery.publishTime).toISOString();
  const body = JSON.stringify({
    deliveryAttempt: attemptOf(subscription, delivery) || undefined,
    message: {
      attributes: Object.keys(attributes).length > 0 ? attributes : undefined,
      data: asBuffer(data).toString('base64') || undefined,
      messageId,
      message_id: messageId,
      orderingKey: orderingKey || undefined,
      publishTime,
      publish_time: publishTime,
    },
    subscription: formatName('subscriptions', subscription),
  });
  return { headers: { 'content-type': 'application/json' }, body };
}

function unwrapped(
  subscription: Subscription,
  delivery: Delivery,
  withMetadata: boolean,
): PushRequest {
  const { data: body, orderingKey } = delivery.message;
  if (!withMetadata) return { headers: {}, body };
  const attributes = Object.entries(attributesOf(subscription, delivery))
    .filter(([name]) => HEADER_NAME.test(name))
    .map(([name, value]) => [name.toLowerCase(), value] as const)
    .filter(([name]) => !RESERVED_HEADER.test(name));
  const metadata = Object.entries({
    'subscription-name': formatName('subscriptions', subscription),
    'message-id': String(delivery.id),
    'publish-time': new Date(delivery.publishTime).toISOString(),
    'ordering-key': orderingKey,
    'delivery-attempt': String(attemptOf(subscription, delivery) || ''),
  })
    .filter(([, value]) => value !== '')
    .map(([name, value]) => [`x-goog-pubsub-${name}`, value] as const);
  const headers = [...attributes, ...metadata].map(([name, value]) => [name, headerValue(value)]);
  return { headers: Object.fromEntries(headers), body };
}

/** Its UTF-8 bytes, with control characters, which no header can hold, percent-encoded. */
function headerValue(text: string): string {
  return Buffer.from(text.replace(/\p{Cc}/gu, encodeURIComponent)).toString('latin1');
}
