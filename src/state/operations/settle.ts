import { Action, DeathReason, Guarantee, SettleOutcome } from '#gen/api';
import type { Settlement } from '#gen/state';
import type { SettleResult } from '../../model/messaging.js';
import { PAGE_SLOTS } from '../backlog/page-codec.js';
import { ACKED_EARLY, DELAYED, LEASED, only, READY, type Slot, UNACKED } from '../backlog/slot.js';
import { COST } from '../meter.js';
import { problem } from '../problems.js';
import { amend } from '../queue/amendments.js';
import { consumerFault, failAttempt, failForGood, recordFault, release } from '../queue/failure.js';
import type { Queue } from '../queue/queue.js';
import { acknowledge, defer } from '../queue/transitions.js';
import type { Origin, State } from '../state.js';

const {
  SETTLE_OUTCOME_DONE: DONE,
  SETTLE_OUTCOME_STALE: STALE,
  SETTLE_OUTCOME_GONE: GONE,
  SETTLE_OUTCOME_FOREIGN: FOREIGN,
} = SettleOutcome;

const SORTED_FROM_RANGES = 128;

type Visit = (slot: Slot | undefined, lease: number) => SettleOutcome;

export function settle(state: State, settlement: Settlement, origin: Origin): SettleResult {
  const queue = state.useAsItIs(settlement.subscription!, origin);
  const inRuns = settlement.action === Action.ACTION_ACK;
  return eachDelivery(state, queue, settlement, inRuns, (slot, lease) => {
    if (!slot) return GONE;
    if (settlement.strict && (slot.state !== LEASED || slot.lease !== lease)) return STALE;
    if (settlement.action === Action.ACTION_ACK) return ack(queue, slot, lease, state.now);
    if (!slot.isIn(UNACKED)) return GONE;
    if (slot.lease !== lease) return STALE;
    if (slot.isIn(only(READY) | only(DELAYED)) && settlement.action === Action.ACTION_RENEW) {
      queue.backlog.move(slot, LEASED);
      // A release had taken this attempt back.
      slot.attempts ||= 1;
    }
    if (slot.state !== LEASED) return STALE;
    act(state, queue, slot, settlement);
    return DONE;
  });
}

/** For an atomic batch: throws unless every lease is still running. */
export function checkLeases(state: State, settlement: Settlement, origin: Origin): void {
  const queue = state.useAsItIs(settlement.subscription!, origin);
  const ended = eachDelivery(state, queue, settlement, true, (slot, lease) =>
    slot?.state === LEASED && slot.lease === lease ? DONE : STALE,
  );
  if (ended.size > 0) throw problem('stale', queue.settings.name, ended.size);
}

function eachDelivery(
  state: State,
  queue: Queue,
  { ranges }: Settlement,
  inRuns: boolean,
  visit: Visit,
): SettleResult {
  if (queue.row.takeover) checkArrived(queue, ranges);
  const exceptions = new Map<number, SettleOutcome>();
  let page = -1;
  for (const { at, index } of orderOf(ranges)) {
    const lease = ranges[at + 1]!;
    const first = ranges[at + 2]!;
    const count = ranges[at + 3]!;
    state.meter.charge(count + (page === Math.floor(first / PAGE_SLOTS) ? 0 : COST.page));
    page = Math.floor(first / PAGE_SLOTS);
    const refusal = ranges[at] !== queue.id ? FOREIGN : lease <= queue.row.voidLease && STALE;
    for (let step = 0; step < count;) {
      const slot = refusal ? undefined : queue.backlog.get(first + step, inRuns ? count - step : 1);
      const end = step + (slot?.count ?? 1);
      const outcome = refusal || visit(slot, lease);
      if (outcome === DONE) step = end;
      while (step < end) exceptions.set(index + step++, outcome);
    }
    state.pager.trim();
  }
  return exceptions;
}

/** In a move, a slot that has yet to come would be taken for one that is gone. */
function checkArrived({ backlog, row, settings }: Queue, ranges: readonly number[]): void {
  for (let at = 0; at < ranges.length; at += 4) {
    const end = ranges[at + 2]! + ranges[at + 3]!;
    if (end > backlog.nextPosition && end <= row.takeover!.end)
      throw problem('moving', settings.name);
  }
}

/** Where each range is, and its first delivery's index. Many go by position, so each page loads once. */
function orderOf(ranges: readonly number[]): { at: number; index: number }[] {
  const order = [];
  for (let at = 0, index = 0; at < ranges.length; index += ranges[at + 3]!, at += 4)
    order.push({ at, index });
  if (order.length >= SORTED_FROM_RANGES)
    order.sort((a, b) => ranges[a.at + 2]! - ranges[b.at + 2]!);
  return order;
}

/** The work is done, so a late ack counts too, unless that would break a stronger promise. */
function ack(queue: Queue, slot: Slot, lease: number, now: number): SettleOutcome {
  if (slot.state === ACKED_EARLY || !slot.isIn(UNACKED)) return slot.lease === lease ? DONE : GONE;
  const { guarantee, rewindKeys } = queue.settings;
  const needsLease =
    guarantee === Guarantee.GUARANTEE_EXACTLY_ONCE || (rewindKeys && slot.previous !== 0);
  if (needsLease ? slot.state !== LEASED || slot.lease !== lease : lease > slot.lease) return STALE;
  acknowledge(queue, slot, now);
  return DONE;
}

function act(
  state: State,
  queue: Queue,
  slot: Slot,
  { action, durationMs, error, amendment }: Settlement,
): void {
  const { now } = state;
  const { freeReturns, retry } = queue.settings;
  if (amendment) {
    queue.backlog.change(slot);
    amend(state, slot, amendment);
  }
  if (action === Action.ACTION_DEFER) {
    defer(queue, slot, now);
  } else if (action === Action.ACTION_RETURN && freeReturns) {
    recordFault(queue, slot, consumerFault(''), now);
    release(queue, slot, now, retry?.minBackoffMs);
  } else if (action === Action.ACTION_NACK || action === Action.ACTION_RETURN) {
    failAttempt(state, queue, slot, consumerFault(error), durationMs);
  } else if (action === Action.ACTION_RELEASE) {
    release(queue, slot, now);
  } else if (action === Action.ACTION_REJECT) {
    const fault = consumerFault(error);
    recordFault(queue, slot, fault, now);
    failForGood(state, queue, slot, DeathReason.DEATH_REASON_REJECTED, fault);
  } else {
    queue.backlog.change(slot);
    slot.wakeTime = Math.max(1, now + (durationMs ?? queue.settings.ackDeadlineMs));
  }
}
