// What a home does with the slots that another shard sends it.
import { Message, Overflow, RefusalCause } from '#gen/api';
import {
  Envelope,
  Forwarded,
  Note,
  type Parcel,
  QueueKind,
  type Shipment,
  Watermark,
} from '#gen/state';
import { decodePageSlots } from '../backlog/page-codec.js';
import { type Arrival, PARKED, Slot } from '../backlog/slot.js';
import { COST } from '../meter.js';
import { noteRefusal } from '../queue/activity.js';
import { loadOf, refusalByQueue } from '../queue/admission.js';
import { deadLetterRefused } from '../queue/dead-letters.js';
import type { Queue } from '../queue/queue.js';
import { deliverTimeOf, place, type Schedule } from '../queue/transitions.js';
import type { Origin, State } from '../state.js';
import { type FindTopic, isRepeat, topicsBehind } from './repeats.js';
import { takeOver } from './takeover.js';
import { slicesOf, withoutSlices } from './slices.js';
import { ACCOUNT } from './outbox.js';

/** For each parcel: how far its queue has come, or nothing if that cannot take it here and now. */
export function arrive(
  state: State,
  shipment: Shipment,
  origin: Origin,
): (Forwarded | undefined)[] {
  state.open(ACCOUNT, 'upkeep');
  return shipment.parcels.map((parcel) => {
    const queue = state.queues.get(parcel.queue);
    if (!queue || state.now < state.meta.holdTime) return undefined;
    if (queue.row.kind === QueueKind.QUEUE_KIND_TRASH) return undefined;
    const slots = slotsIn(state, parcel, origin);
    state.pager.trim();
    if (parcel.move !== 0) return takeOver(state, queue, shipment, parcel, slots);
    const { away, takeover, slice } = queue.row;
    if (away || takeover || slice || queue.snapshot?.startTime === 0) return undefined;
    return forwarded(state, queue, watermarkOf(queue, shipment.shard), slots, origin);
  });
}

export function watermarkOf({ row }: Queue, shard: number): Watermark {
  const known = row.received.find((each) => each.shard === shard);
  if (known) return known;
  row.received.push(new Watermark({ shard }));
  return row.received.at(-1)!;
}

/** False if the queue is full, and the message must wait. It keeps its id, and its delay runs on. */
export function receive(
  state: State,
  queue: Queue,
  sent: Arrival,
  encoded: Uint8Array,
  findTopic: FindTopic,
  isForced: boolean,
): boolean {
  const arrival = arrivalOf(state, sent);
  const { length, size, topic, note } = arrival;
  if (note?.parked) {
    parkReturned(state, queue, arrival);
    return true;
  }
  const envelope = Envelope.decode(encoded);
  state.meter.charge(2 + Math.floor((length - size) / COST.bytesHashed));
  // A partition is full only by its topic's outboxes, and two shards could each wait for the other's.
  const refusal =
    isForced || queue.topic ? undefined : refusalByQueue(state, queue, loadOf(state, length, size));
  if (refusal?.cause === RefusalCause.REFUSAL_CAUSE_FULL) {
    noteRefusal(queue, refusal, size, state.now);
    // Its publisher has had a confirm, so it may go nowhere else unless the policy says so.
    const passesOn = queue.settings.overflow === Overflow.OVERFLOW_REFUSE_AND_DEAD_LETTER;
    if (!passesOn || !deadLetterRefused(state, queue, arrival, Message.decode(encoded)))
      return false;
    queue.totals.refused++;
    return true;
  }
  if (!note?.moved && isRepeat(state, queue, findTopic(topic), arrival, envelope, encoded))
    return true;
  state.fanOuts.payOut(queue);
  queue.totals.published++;
  place(queue, arrival, scheduleOf(queue, sent, envelope), state.now);
  if (sent.note) copyToSlices(state, sent, envelope);
  return true;
}

/** For a slot of a partition's outbox. Says whether any subscription was waiting for it. */
export function copyToSlices(state: State, sent: Arrival, envelope: Envelope): boolean {
  const slices = slicesOf(state, sent);
  const arrival = arrivalOf(state, sent);
  for (const slice of slices) state.fanOuts.give(slice, arrival, scheduleOf(slice, sent, envelope));
  return slices.length > 0;
}

function arrivalOf({ now: time }: State, sent: Arrival): Arrival {
  const { id, entry, offset, length, size, topic, timestamp, plain } = sent;
  const note = withoutSlices(sent.note);
  return { id, entry, offset, length, size, time, topic, note, timestamp, plain };
}

/** For a dead letter whose target was deleted while it was on its way. */
export function parkReturned(state: State, source: Queue, arrival: Arrival): void {
  const slot = new Slot(arrival);
  slot.state = PARKED;
  slot.note = new Note({ ...arrival.note, parked: false, slices: [] });
  state.touch(source);
  source.backlog.append(slot);
}

function scheduleOf(queue: Queue, sent: Arrival, envelope: Envelope): Schedule {
  const isSpent = sent.note?.moved;
  envelope = new Envelope(envelope);
  envelope.deliverTime = isSpent ? 0 : deliverTimeOf(queue, sent, envelope);
  envelope.delayMs = 0;
  if (isSpent) envelope.ttlMs = null;
  return envelope;
}

function forwarded(
  state: State,
  queue: Queue,
  watermark: Watermark,
  slots: readonly Slot[],
  origin: Origin,
): Forwarded {
  const findTopic = topicsBehind(state, queue);
  state.touch(queue);
  for (const slot of slots) {
    if (slot.position < watermark.next) continue;
    const start = slot.offset - origin.offset;
    const encoded = origin.command.subarray(start, start + slot.length);
    if (!receive(state, queue, slot, encoded, findTopic, false))
      return new Forwarded({ next: watermark.next, blocked: true });
    watermark.next = slot.position + 1;
  }
  return new Forwarded({ next: watermark.next });
}

function slotsIn({ meta, meter }: State, { pages }: Parcel, origin: Origin): Slot[] {
  const slots = pages.flatMap(decodePageSlots);
  for (const slot of slots) {
    slot.entry = origin.entry;
    slot.offset += origin.offset;
    meta.highestMessageId = Math.max(meta.highestMessageId, slot.id);
  }
  meter.charge(slots.length);
  return slots;
}
