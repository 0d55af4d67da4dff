import { Guarantee } from '#gen/api';
import { type Envelope, Note } from '#gen/state';
import {
  ACKED_EARLY,
  type Arrival,
  BLOCKED,
  DELAYED,
  LEASED,
  PARKED,
  READY,
  RECEIPT,
  RETAINED,
  Slot,
  storedTimestamp,
  timestampIn,
} from '../backlog/slot.js';
import type { Queue } from './queue.js';

/** How long a repeated exactly-once ack is still confirmed. Google's clients retry for 10 minutes. */
const RECEIPT_MS = 600_000;

/** No state: the slot leaves the backlog. */
export const GONE = 0;

export type Schedule = Pick<
  Envelope,
  'orderingKey' | 'priority' | 'delayMs' | 'deliverTime' | 'ttlMs'
>;

/** Call `FanOuts.prepare` first. An outbox leaves the schedule for the home to read. */
export function enqueue(
  queue: Queue,
  arrival: Arrival,
  schedule: Schedule | undefined,
  now: number,
): void {
  if (queue.redirects) forward(queue, arrival);
  else place(queue, arrival, schedule, now);
}

/** Call `openOutbox` first. */
export function forward(queue: Queue, arrival: Arrival): void {
  const slot = new Slot(arrival);
  if (queue.marks) slot.note = queue.marks.applyTo(slot.note, slot.topic);
  if (queue.topic) slot.timestamp = storedTimestamp(timestampIn(arrival));
  queue.outbox!.backlog.append(slot);
}

export function place(
  queue: Queue,
  arrival: Arrival,
  schedule: Schedule | undefined,
  now: number,
): void {
  const slot = new Slot(arrival);
  const { settings } = queue;
  if (queue.marks) slot.note = queue.marks.applyTo(slot.note, slot.topic);
  if (queue.keepsTimestamps) slot.timestamp = storedTimestamp(timestampIn(arrival));
  const own = queue.isSubscription ? schedule : undefined;
  if (own) {
    if (settings.ordered) slot.key = own.orderingKey;
    slot.priority = Math.min(own.priority, settings.maxPriority ?? 0);
  }
  const deliverTime = deliverTimeOf(queue, arrival, own);
  slot.expireTime = expireTimeOf(queue, deliverTime, own);
  if (deliverTime > now) {
    slot.wakeTime = deliverTime;
    slot.state = DELAYED;
  }
  queue.backlog.append(slot);
}

export function deliverTimeOf(queue: Queue, { time }: Arrival, schedule?: Schedule): number {
  return Math.max(time + (schedule?.delayMs ?? queue.settings.delayMs), schedule?.deliverTime ?? 0);
}

/** Zero for never. */
export function expireTimeOf(queue: Queue, deliverTime: number, schedule?: Schedule): number {
  const ttlMs = Math.min(queue.settings.messageTtlMs ?? Infinity, schedule?.ttlMs ?? Infinity);
  return ttlMs === Infinity ? 0 : deliverTime + ttlMs + 1;
}

/** The one way that a slot changes state: it returns credit, and lets the key's next message go. */
export function transition(queue: Queue, slot: Slot, state: number, now: number): void {
  let head = shift(queue, slot, state);
  while (head?.state === ACKED_EARLY) head = shift(queue, head, ackedState(queue, head, now));
  if (head?.state === BLOCKED) requeue(queue, head, head.wakeTime, now);
}

/** Puts a slot back in line, to be delivered no earlier than `wakeTime`. */
export function requeue(queue: Queue, slot: Slot, wakeTime: number, now: number): void {
  if (slot.note?.parked || slot.note?.deferred) {
    shift(queue, slot, slot.note.parked ? PARKED : DELAYED);
    slot.wakeTime = 0;
    return;
  }
  const waits = wakeTime > now;
  shift(queue, slot, slot.previous !== 0 ? BLOCKED : waits ? DELAYED : READY);
  slot.wakeTime = waits ? wakeTime : queue.settings.rotateKeys && slot.deliveries > 0 ? now : 0;
}

/** It leaves its key's line, as a parked message does, and is then delayed for ever. */
export function defer(queue: Queue, slot: Slot, now: number): void {
  slot.attempts--;
  transition(queue, slot, PARKED, now);
  slot.note = new Note({ ...slot.note, deferred: true });
  requeue(queue, slot, 0, now);
}

export function acknowledge(queue: Queue, slot: Slot, now: number): void {
  const { rewindKeys, guarantee } = queue.settings;
  const mayBeUndone =
    rewindKeys && slot.previous !== 0 && guarantee !== Guarantee.GUARANTEE_EXACTLY_ONCE;
  transition(queue, slot, mayBeUndone ? ACKED_EARLY : ackedState(queue, slot, now), now);
}

export function drop(queue: Queue, slot: Slot, reason: string, now: number): void {
  queue.countDrop(reason);
  transition(queue, slot, GONE, now);
}

/** After a failure: the later messages of the key wait for this one again, at no cost in attempts. */
export function rewindKey(queue: Queue, slot: Slot, now: number): void {
  const { backlog } = queue;
  for (
    let later = backlog.after(slot);
    later && later.state !== BLOCKED;
    later = backlog.after(later)
  ) {
    later.attempts--;
    requeue(queue, later, 0, now);
  }
}

function ackedState(queue: Queue, slot: Slot, now: number): number {
  queue.totals.acked += slot.count;
  slot.note = undefined;
  if (queue.settings.retainAcked) return RETAINED;
  if (queue.settings.guarantee !== Guarantee.GUARANTEE_EXACTLY_ONCE) return GONE;
  // Whole seconds, so that receipts are cleared in large steps and pack well.
  slot.wakeTime = Math.ceil((now + RECEIPT_MS) / 1000) * 1000;
  return RECEIPT;
}

function shift(queue: Queue, slot: Slot, state: number): Slot | undefined {
  if (slot.state === LEASED) returnCredit(queue, slot);
  return state === GONE ? queue.backlog.remove(slot) : queue.backlog.move(slot, state);
}

function returnCredit(queue: Queue, slot: Slot): void {
  const consumer = queue.consumers.get(slot.holder);
  slot.holder = 0;
  if (!consumer) return;
  consumer.messages -= slot.count;
  queue.pools.count(consumer, -slot.count);
  consumer.bytes -= slot.length;
  if (consumer.suspect === slot.position + 1) consumer.suspect = 0;
  if (consumer.messages === 0 && !consumer.active) queue.removeConsumer(consumer);
}
