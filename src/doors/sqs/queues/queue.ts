import type { Subscription } from '#gen/api';
import { queueNameOf } from '../addresses.js';
import type { Call } from '../call.js';
import { refTo } from '../call.js';
import type { Strings } from '../extras.js';
import { readExtra } from '../extras.js';
import { AWS_LIMITS } from '../limits.js';

/** The key of the extras that hold the attributes which the model has no field for. */
export const QUEUE_EXTRA = 'sqs';

/** The ack deadline that stands for a visibility timeout of zero. */
export const NO_VISIBILITY_MS = 1;

/** How a FIFO queue differs from other ordered subscriptions. */
export const FIFO_RULES = { rotateKeys: true, retroactiveDelay: true, deduplicateRouted: true };

export function maxMessageBytesOf({ maxMessageBytes }: Subscription): number {
  return Math.min(maxMessageBytes || Infinity, AWS_LIMITS.messageBytes);
}

export interface Queue {
  readonly subscription: Subscription;
  readonly stored: Strings;
  readonly isFifo: boolean;
}

/** Another door's ordered subscription keeps its order, but asks for none of FIFO's parameters. */
export function isFifoQueue({ ordered, name }: Subscription): boolean {
  return ordered && name.endsWith('.fifo');
}

/** The request's queue, from this node's copy. */
export async function queueOf(call: Call): Promise<Queue> {
  const ref = refTo(call, queueNameOf(call));
  const subscription = await call.broker.getSubscription(ref, { cached: true });
  let stored = call.storedAttributes.get(subscription);
  if (!stored) {
    stored = readExtra(subscription.extras, QUEUE_EXTRA);
    call.storedAttributes.set(subscription, stored);
  }
  return { subscription, stored, isFifo: isFifoQueue(subscription) };
}
