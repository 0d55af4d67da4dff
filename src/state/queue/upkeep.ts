import { DeathReason, LeaseEnd, Overflow } from '#gen/api';
import { type ConsumerRow, JobKind, QueueKind } from '#gen/state';
import {
  ANY_STATE,
  DELAYED,
  LEASED,
  only,
  RECEIPT,
  RETAINED,
  type Slot,
  UNACKED,
  WAITING,
} from '../backlog/slot.js';
import { fundArrivals } from '../jobs/job.js';
import { stepPurge } from '../jobs/purge.js';
import { redriveDueTime, stepRedrive } from '../jobs/redrive.js';
import { stepReschedule } from '../jobs/reschedule.js';
import { stepSeek } from '../jobs/seek.js';
import { COST } from '../meter.js';
import { retire } from '../operations/consumers.js';
import { removeSnapshot, stepSnapshot, takeListedSnapshot } from '../operations/snapshots.js';
import { removeSubscription } from '../operations/subscriptions.js';
import type { State } from '../state.js';
import { partitionUpkeep } from '../streams/upkeep.js';
import { dispatch, shareFreedCredit } from './dispatch.js';
import { endLease, failAttempt, failForGood, leaseFault, release } from './failure.js';
import type { Queue } from './queue.js';
import { drop, GONE, requeue, transition } from './transitions.js';
import { leave, mustLeave } from '../shards/homes.js';
import { hasLocalWork, upkeepTransit } from '../shards/transit-upkeep.js';

/** A slot that may have to be read from the log, or that may have a page to itself, costs this much. */
const SCATTERED_COST = 8;

/** When the leader should next log an entry for this queue, if no other touches it. */
export function dueTimeOf(queue: Queue, { queues }: State): number {
  const { row, backlog } = queue;
  if (queue.isTransit) return hasLocalWork(queue, queues.get(row.serves)) ? 0 : Infinity;
  if (row.away) return endTimeOf(queue);
  if (row.takeover)
    return queue.topic || queue.awaitsLeases
      ? Infinity
      : Math.min(backlog.summary.dueTime, row.resumeTime || Infinity);
  if (row.leaveTime !== 0 && !row.job && row.rescheduleFrom === 0) return row.leaveTime;
  if (row.partition) return row.partition.dueTime ?? Infinity;
  if (row.job || row.kind === QueueKind.QUEUE_KIND_TRASH || overflows(queue) || hasLeftovers(queue))
    return 0;
  if (row.kind === QueueKind.QUEUE_KIND_STAGING) return Infinity;
  if (row.rescheduleFrom !== 0) return 0;
  let orphansEndTime = Infinity;
  for (const { sweep, orphanEndTime } of queue.consumers.values()) {
    if (sweep) return 0;
    orphansEndTime = Math.min(orphansEndTime, orphanEndTime || Infinity);
  }
  return Math.min(
    orphansEndTime,
    backlog.summary.dueTime,
    backlog.summary.firstTime + queue.retentionMs,
    row.resumeTime || Infinity,
    endTimeOf(queue),
    redriveDueTime(queue),
  );
}

/** At the end of an entry that touched a queue: one bounded step of all that is due, then deliveries. */
export function upkeep(state: State, queue: Queue): void {
  openAccount(state, queue);
  if (queue.isTransit) return upkeepTransit(state, queue);
  if (queue.snapshot?.startTime === 0) takeListedSnapshot(state, queue);
  if (mustLeave(queue, state.shards.self)) leave(state, queue);
  if (state.meter.hasRoom && endTimeOf(queue) <= state.now)
    (queue.snapshot ? removeSnapshot : removeSubscription)(state, queue);
  if (queue.row.job && (state.meter.budget > 0 || !state.isLevel1)) stepJob(state, queue);
  if (queue.row.kind === QueueKind.QUEUE_KIND_TRASH) return clearTrash(state, queue);
  if (queue.row.away || (queue.row.takeover && (queue.topic || queue.awaitsLeases))) return;
  if (queue.row.partition) return partitionUpkeep(state, queue, queue.row.partition);
  if (queue.row.job || queue.row.kind === QueueKind.QUEUE_KIND_STAGING) return;
  for (const consumer of queue.consumers.values()) {
    if (consumer.orphanEndTime !== 0 && consumer.orphanEndTime <= state.now) {
      retire(state, queue, consumer, state.meta.lastLease, true);
      // It may have been the last of a subscription that is then deleted.
      if (!queue.isSubscription) return;
    }
    if (consumer.sweep) sweep(state, queue, consumer);
  }
  applyRetention(state, queue);
  fireTimers(state, queue);
  if (!queue.row.takeover) {
    stepRedrive(state, queue);
    stepReschedule(state, queue);
  }
  // A charge comes after the work that needs room, and only if there was some, or none would get done.
  if (queue.settings.retainWithTopics && state.meter.hasRoom)
    state.meter.charge(Math.floor(queue.incoming.size / COST.glances));
  shareFreedCredit(state);
  if (queue.isSubscription) dispatch(state, queue);
  if (!overflows(queue) || queue.row.behindSince !== 0) return;
  openAccount(state, queue);
  dropOldest(state, queue);
}

function openAccount(state: State, { row }: Queue): void {
  state.open(row.namespace, 'upkeep');
  if (state.fanOuts.areFull) state.open(row.namespace, 'upkeep', true);
}

function stepJob(state: State, queue: Queue): void {
  const job = queue.row.job!;
  // A seek must find in its sources all that came before it.
  const sources = job.sources.flatMap((source) => state.queues.get(source.queue) ?? []);
  const unpaid = [queue, ...sources.filter(({ owed }) => owed && owed.fanOuts[0]!.id < job.id)];
  for (const each of unpaid) if (state.meter.hasRoom) state.fanOuts.payOut(each);
  fundArrivals(state, queue, job);
  if (!state.meter.hasRoom || unpaid.some(({ owed }) => owed)) return;
  if (job.kind === JobKind.JOB_KIND_PURGE) stepPurge(state, queue, job);
  else if (job.kind === JobKind.JOB_KIND_SEEK) stepSeek(state, queue, job);
  else stepSnapshot(state, queue, job);
}

/** When an idle subscription or an old snapshot is deleted. */
function endTimeOf(queue: Queue): number {
  if (queue.snapshot) return queue.snapshot.snapshot!.expireTime || Infinity;
  const { idleExpiryMs } = queue.settings;
  if (queue.row.away || queue.row.slice || queue.row.takeover) return Infinity;
  return idleExpiryMs > 0 && queue.activeConsumers.length === 0
    ? queue.row.usedTime + idleExpiryMs
    : Infinity;
}

function overflows(queue: Queue): boolean {
  return queue.settings.overflow === Overflow.OVERFLOW_DROP_OLDEST && queue.exceedsLimits(0, 0);
}

/** Acked messages that an earlier setting retained. */
function hasLeftovers({ settings, backlog }: Queue): boolean {
  return !settings.retainAcked && (backlog.summary.states & only(RETAINED)) !== 0;
}

function clearTrash(state: State, queue: Queue): void {
  const { backlog } = queue;
  const slots = backlog.find(ANY_STATE, 0, state.meter.budget);
  for (const slot of slots) spend(state, slot);
  for (const slot of slots) backlog.remove(slot);
  if (backlog.summary.states === 0) state.queues.delete(queue.id);
}

function sweep(state: State, queue: Queue, consumer: ConsumerRow): void {
  const progress = consumer.sweep!;
  const fault = leaseFault(state, LeaseEnd.LEASE_END_CONSUMER_GONE);
  const read = progress.readPositions.length > 0 ? new Set(progress.readPositions) : undefined;
  const limit = state.meter.budget;
  const slots = queue.backlog.find(only(LEASED), progress.from, limit);
  for (const slot of slots) {
    if (consumer.active && consumer.messages === 0) consumer.sweep = null;
    if (state.meter.budget-- <= 0 || consumer.messages === 0) return;
    progress.from = slot.position + 1;
    if (slot.holder !== consumer.id) continue;
    state.meter.budget -= SCATTERED_COST;
    const isUnread = slot.lease === progress.lastLease && read?.has(slot.position) === false;
    if (slot.lease > progress.lastLease || isUnread) release(queue, slot, state.now);
    else if (progress.failLeases) failAttempt(state, queue, slot, fault, null);
  }
  if (slots.length < limit) consumer.sweep = null;
}

function applyRetention(state: State, queue: Queue): void {
  const { backlog } = queue;
  if (hasLeftovers(queue)) {
    for (const slot of backlog.find(only(RETAINED), 0, state.meter.budget)) {
      spend(state, slot);
      backlog.remove(slot);
    }
  }
  const cutoff = state.now - queue.retentionMs;
  while (backlog.summary.firstTime <= cutoff && state.meter.budget > 0) {
    for (const slot of backlog.find(ANY_STATE, 0, 128)) {
      if (slot.time > cutoff) return;
      spend(state, slot);
      if (slot.isIn(UNACKED)) drop(queue, slot, 'retention', state.now);
      else if (slot.state !== GONE) backlog.remove(slot);
    }
  }
}

function fireTimers(state: State, queue: Queue): void {
  const { now } = state;
  const time = queue.timeAt(now);
  // Small searches, since each slot that is found may have loaded a page.
  while (state.meter.budget > 0 && queue.backlog.summary.dueTime <= time) {
    const slots = queue.backlog.findDue(time, 64);
    state.meter.budget -= Math.min(slots.at(-1)!.position - slots[0]!.position, slots.length * 32);
    for (const slot of slots) {
      state.meter.budget -= slot.state === RECEIPT || slot.state === DELAYED ? 1 : SCATTERED_COST;
      if (slot.dueTime > time) continue;
      if (slot.hasExpired(time)) failForGood(state, queue, slot, DeathReason.DEATH_REASON_EXPIRED);
      else if (slot.state === LEASED) endLease(state, queue, slot);
      else if (slot.state === DELAYED) requeue(queue, slot, 0, now);
      else transition(queue, slot, GONE, now);
      if (state.meter.budget <= 0) return;
    }
  }
}

function dropOldest(state: State, queue: Queue): void {
  while (state.meter.budget > 0 && overflows(queue)) {
    for (const slot of queue.backlog.find(WAITING, 0, 128)) {
      if (state.meter.budget <= 0 || !overflows(queue)) return;
      state.meter.budget -= queue.settings.deadLetter ? SCATTERED_COST : 1;
      failForGood(state, queue, slot, DeathReason.DEATH_REASON_OVERFLOW);
    }
  }
}

function spend(state: State, slot: Slot): void {
  state.meter.budget -= slot.key === '' ? 1 : SCATTERED_COST;
}
