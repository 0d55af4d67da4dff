import type { Subscription } from '#gen/api';
import { queueNameOf } from '../addresses.js';
import type { Call } from '../call.js';
import { refTo } from '../call.js';
import { AWS_LIMITS } from '../limits.js';

/** The key of the extras that hold the attributes which are only given back. */
export const QUEUE_EXTRA = 'sqs';

/** The ack deadline that stands for a visibility timeout of zero. */
export const NO_VISIBILITY_MS = 1;

/** How a FIFO queue differs from other ordered subscriptions. */
export const FIFO_RULES = { rotateKeys: true, retroactiveDelay: true, deduplicateRouted: true };

export function maxMessageBytesOf({ maxMessageBytes }: Subscription): number {
  return Math.min(maxMessageBytes || Infinity, AWS_LIMITS.messageBytes);
}

export function waitMsOf({ pullWaitMs }: Subscription): number {
  return Math.min(pullWaitMs, AWS_LIMITS.waitSeconds * 1000);
}

export interface Queue {
  readonly subscription: Subscription;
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
  return { subscription, isFifo: isFifoQueue(subscription) };
}
