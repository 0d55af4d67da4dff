// Which of a queue's consumers may be given how much.
import type { ConsumerRow } from '#gen/state';
import type { Queue } from './queue.js';

/** How many more messages it may hold, their bytes aside. */
export function creditOf({ pools }: Queue, consumer: ConsumerRow): number {
  const { config, messages, bytes, silent } = consumer;
  if (silent || (config!.maxBytes !== 0 && bytes >= config!.maxBytes)) return 0;
  // One that has just been adopted waits for what it had not read, which is older.
  if (consumer.orphanEndTime !== 0 || (consumer.active && consumer.sweep)) return 0;
  const left = config!.maxTotal === null ? Infinity : config!.maxTotal - consumer.total;
  return Math.max(0, Math.min(config!.maxMessages - messages, left, pools.roomFor(consumer)));
}

/** It holds a key or takes parked messages, and has no share of what is ready. */
export function isSelective({ config }: ConsumerRow): boolean {
  return config!.parked || config!.holdKey !== null;
}

function takesReady(consumer: ConsumerRow): boolean {
  return consumer.active && !isSelective(consumer);
}

/** How many messages of this size its consumers would take at once. */
export function idleCredit(queue: Queue, messageBytes: number): number {
  const { paused, maxDeliveriesPerSecond, singleActiveConsumer, delayMs } = queue.settings;
  if (paused || queue.row.job || maxDeliveriesPerSecond > 0 || delayMs > 0) return 0;
  let credit = 0;
  for (const consumer of singleActiveConsumer ? singleActive(queue) : queue.consumers.values()) {
    if (!takesReady(consumer)) continue;
    const byteCredit = (consumer.config!.maxBytes || Infinity) - consumer.bytes;
    const fitting = Math.ceil(Math.max(0, byteCredit) / Math.max(1, messageBytes));
    credit += Math.min(creditOf(queue, consumer), fitting);
  }
  return credit;
}

export function hasHungryConsumer(queue: Queue): boolean {
  const { settings, consumers } = queue;
  for (const consumer of settings.singleActiveConsumer ? singleActive(queue) : consumers.values())
    if (takesReady(consumer) && creditOf(queue, consumer) > 0) return true;
  return false;
}

/** Those of the highest priority that have credit, starting after the one served last. */
export function hungryConsumers(queue: Queue): ConsumerRow[] {
  if (queue.settings.singleActiveConsumer)
    return singleActive(queue).filter((consumer) => creditOf(queue, consumer) > 0);
  let hungry: ConsumerRow[] = [];
  for (const consumer of queue.consumers.values()) {
    if (!takesReady(consumer) || creditOf(queue, consumer) === 0) continue;
    const lead = consumer.config!.priority - (hungry[0]?.config!.priority ?? -Infinity);
    if (lead > 0) hungry = [consumer];
    else if (lead === 0) hungry.push(consumer);
  }
  if (hungry.length < 2) return hungry;
  const next = hungry.findIndex(({ id }) => id > queue.row.turn);
  return next <= 0 ? hungry : [...hungry.slice(next), ...hungry.slice(0, next)];
}

/** The oldest of the highest priority. It waits until an active one that it displaces holds nothing. */
export function singleActive(queue: Queue): ConsumerRow[] {
  const consumers = queue.activeConsumers.filter(takesReady);
  const [first] = consumers.toSorted((a, b) => b.config!.priority - a.config!.priority);
  return first && consumers.every((other) => other === first || other.messages === 0)
    ? [first]
    : [];
}
