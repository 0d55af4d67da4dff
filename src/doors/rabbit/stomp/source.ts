import { createHash } from 'node:crypto';
import type { Queue } from '../core/queues.js';
import { checkNotReserved } from '../core/vhost.js';
import type { Client } from './client.js';
import type { Headers } from './codec.js';
import type { Destination } from './destinations.js';
import { asksOfQueue, booleanIn, declarationOf, required } from './headers.js';

/** Finds or makes the queue that a SUBSCRIBE consumes from. */
export async function queueFor(
  client: Client,
  destination: Destination,
  headers: Headers,
): Promise<Queue> {
  const { vhost } = client.clientContext;
  if (destination.kind === 'queue') {
    const { name, declares } = destination;
    const isDeclared = declares && (asksOfQueue(headers) || !(await vhost.hasQueue(name)));
    return isDeclared ? client.declareShared(name, headers) : vhost.queue(name);
  }
  const { exchange, key } = destination;
  await vhost.exchange(exchange);
  const durable = isDurable(headers);
  const given = headers.get('x-queue-name');
  if (given !== undefined) checkNotReserved('queue', given);
  const name = given ?? vhost.privateName('stompTopic', durable ? durableId(headers) : undefined);
  const isShared = durable || given !== undefined || booleanIn(headers, 'auto-delete') === false;
  const queue = await vhost.declareQueue(
    name,
    declarationOf(headers, { durable, exclusive: !isShared, autoDelete: true }),
  );
  await vhost.bind({ exchange, target: { subscription: name }, key, arguments: new Map() });
  return queue;
}

export function isDurable(headers: Headers): boolean {
  return booleanIn(headers, 'durable') ?? booleanIn(headers, 'persistent') ?? false;
}

function durableId(headers: Headers): string {
  const identity = JSON.stringify([required(headers, 'destination'), required(headers, 'id')]);
  return createHash('sha256').update(identity).digest('base64url').slice(0, 22);
}
