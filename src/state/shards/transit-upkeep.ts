// What an outbox or a handover does when its queue has been deleted, has moved here, or has gone for good.
import { Envelope, Note } from '#gen/state';
import { ANY_STATE, type Slot } from '../backlog/slot.js';
import { trash } from '../jobs/job.js';
import { COST } from '../meter.js';
import type { Queue } from '../queue/queue.js';
import { enqueue } from '../queue/transitions.js';
import type { State } from '../state.js';
import { copyToSlices, parkReturned, receive, watermarkOf } from './arrivals.js';
import { SHIPMENT_SLOTS } from './outbox.js';
import { topicsBehind } from './repeats.js';

/** Whether it has work that needs no other shard. */
export function hasLocalWork(transit: Queue, served: Queue | undefined): boolean {
  if (!served) return true;
  const { home, away, takeover, slice } = served.row;
  if (!transit.row.handover) return transit.backlog.ready > 0 && !away && !takeover && !slice;
  return home!.move > transit.row.handover.move || home!.from === null;
}

export function upkeepTransit(state: State, transit: Queue): void {
  const { shards } = state;
  const served = state.queues.get(transit.row.serves);
  if (hasLocalWork(transit, served)) {
    if (transit.row.handover) endHandover(state, transit, served);
    else if (served) drain(state, transit, served);
    else dissolve(state, transit);
  }
  // A home's refusal can be logged after its queue has moved here and taken all.
  if (transit.backlog.ready === 0) transit.row.blocked = false;
  const isLive = transit.row.serves !== 0 && (transit.row.handover || transit.backlog.ready > 0);
  shards.inTransit[isLive ? 'add' : 'delete'](transit);
  for (const observer of shards.observers) observer.transitChanged?.(transit);
}

function endHandover(state: State, handover: Queue, served: Queue | undefined): void {
  if (served?.handover === handover) served.handover = undefined;
  Object.assign(handover.row, { serves: 0, handover: null });
  trash(state, handover);
}

/** The queue has moved here. Some of what waits may have reached it by way of its old home. */
function drain(state: State, outbox: Queue, queue: Queue): void {
  const watermark = watermarkOf(queue, state.shards.self);
  const findTopic = topicsBehind(state, queue);
  outbox.row.blocked = false;
  state.touch(queue);
  for (const slot of outbox.backlog.find(ANY_STATE, 0, SHIPMENT_SLOTS)) {
    if (!state.meter.hasRoom) return;
    state.meter.charge(1);
    if (slot.position >= watermark.next) {
      state.payForEntry(slot.entry);
      receive(state, queue, slot, state.readEncoded(slot), findTopic, true);
      watermark.next = slot.position + 1;
    }
    outbox.backlog.remove(slot);
  }
}

/** Its queue was deleted, and its messages go with that, unless they were meant for another too. */
function dissolve(state: State, outbox: Queue): void {
  for (const slot of outbox.backlog.find(ANY_STATE, 0, state.meter.budget)) {
    if (!state.meter.hasRoom) return;
    state.meter.charge(1);
    if (!passToSlices(state, slot)) returnDeadLetter(state, slot);
    outbox.backlog.remove(slot);
  }
  if (outbox.backlog.summary.states === 0) trash(state, outbox);
}

function passToSlices(state: State, slot: Slot): boolean {
  if (!slot.note?.slices.length) return false;
  state.payForEntry(slot.entry);
  return copyToSlices(state, slot, Envelope.decode(state.readEncoded(slot)));
}

/** It is parked where it failed. */
function returnDeadLetter(state: State, slot: Slot): void {
  const [death] = slot.note?.deadLetter ? slot.note.deaths : [];
  const source = death && state.catalog.findSubscription({ ...death, name: death.subscription });
  if (!source) return;
  state.meter.charge(COST.glances);
  const { routingKey } = death;
  const note = new Note({ ...slot.note, deadLetter: false, parked: true, routingKey });
  const arrival = { ...slot, time: state.now, note };
  if (!source.redirects) return parkReturned(state, source, arrival);
  state.fanOuts.prepare(source, 1);
  enqueue(source, arrival, undefined, state.now);
}
