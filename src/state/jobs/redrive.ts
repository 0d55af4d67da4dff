import { Message, Redrive, RedriveState } from '#gen/api';
import { type CancelRedrive, Note, type StartRedrive } from '#gen/state';
import { WherryError } from '../../model/errors.js';
import { inScopes } from '../../model/wildcard.js';
import { only, PARKED, type Slot, WAITING } from '../backlog/slot.js';
import { COST } from '../meter.js';
import { loadOf, quotaRefusesMove, refusalByQueue } from '../queue/admission.js';
import { diedIn, moveTo } from '../queue/dead-letters.js';
import type { Queue } from '../queue/queue.js';
import { GONE, transition } from '../queue/transitions.js';
import type { Origin, State } from '../state.js';
import type { Ref } from '../../model/names.js';
import { problem } from '../problems.js';

export const MOVABLE = WAITING | only(PARKED);
const REDRIVES_KEPT = 10;
/** A redrive that was held up, as by an outage, makes up for no more than this. */
const BURST_MS = 100;
/** A move reads its message from the log and stores its note again. A plain one with a short note costs less. */
const MOVE_COST = 16;
const PLAIN_MOVE_COST = 4;
/** To a subscription, any plain message is as good as this one. */
const PLAIN = new Message();

export function startRedrive(state: State, command: StartRedrive, origin: Origin): Redrive {
  const { subscription, targetSubscription, maxPerSecond } = command;
  const queue = state.use(subscription!, origin);
  const { namespace, name } = queue.settings;
  if (queue.row.takeover) throw problem('moving', name);
  if (running(queue)) {
    throw new WherryError(
      'PRECONDITION',
      `Subscription "${name}" is being redriven already. Wait for that, or cancel it.`,
    );
  }
  if (targetSubscription !== '')
    state.catalog.subscription({ namespace, name: targetSubscription });
  const redrive = new Redrive({
    id: state.newId(),
    targetSubscription,
    maxPerSecond,
    state: RedriveState.REDRIVE_STATE_RUNNING,
    startTime: state.now,
    total: queue.backlog.count(MOVABLE),
  });
  queue.row.redrives = [redrive, ...queue.row.redrives].slice(0, REDRIVES_KEPT);
  queue.row.redriveScopes = command.scopes;
  queue.row.redriveFailedOnly = command.failedOnly;
  queue.row.redriveFrom = 0;
  queue.row.redriveTime = state.now;
  queue.row.redriveEnd = queue.backlog.nextPosition;
  return new Redrive(redrive);
}

export function cancelRedrive(state: State, command: CancelRedrive, origin: Origin): Redrive {
  const queue = state.use(command, origin);
  const redrive =
    command.id === 0 || command.id === running(queue)?.id ? stopRedrive(queue) : undefined;
  if (redrive) return new Redrive(redrive);
  throw new WherryError('PRECONDITION', `Subscription "${command.name}" is not being redriven.`);
}

export function stopRedrive(queue: Queue): Redrive | undefined {
  const redrive = running(queue);
  if (redrive) redrive.state = RedriveState.REDRIVE_STATE_CANCELLED;
  return redrive;
}

/** One that was started during a seek has been waiting for the new backlog. */
export function redriveAfterSeek(queue: Queue): void {
  if (running(queue)) queue.row.redriveEnd = queue.backlog.nextPosition;
}

export function redriveDueTime(queue: Queue): number {
  return running(queue) ? Math.ceil(queue.row.redriveTime) : Infinity;
}

export function stepRedrive(state: State, queue: Queue): void {
  const redrive = running(queue);
  const { row, backlog } = queue;
  if (!redrive) return;
  while (state.meter.budget > 0) {
    state.pager.trim();
    const slots = backlog
      .find(MOVABLE, row.redriveFrom, 64)
      .filter(({ position }) => position < row.redriveEnd);
    if (slots.length === 0) {
      redrive.state = RedriveState.REDRIVE_STATE_COMPLETED;
      return;
    }
    for (const slot of slots) {
      if (state.meter.budget <= 0 || redriveDueTime(queue) > state.now) return;
      row.redriveFrom = slot.position + 1;
      state.meter.budget--;
      if (slot.isIn(MOVABLE)) move(state, queue, slot, redrive);
    }
  }
}

function running(queue: Queue): Redrive | undefined {
  const [latest] = queue.row.redrives;
  return latest?.state === RedriveState.REDRIVE_STATE_RUNNING ? latest : undefined;
}

function move(state: State, queue: Queue, slot: Slot, redrive: Redrive): void {
  const { row } = queue;
  if (row.redriveFailedOnly && slot.state !== PARKED && !slot.note?.deadLetter) return;
  const outcome = redriveSlot(state, queue, slot, redrive.targetSubscription, row.redriveScopes);
  if (outcome) redrive[outcome]++;
  if (outcome === 'moved' && redrive.maxPerSecond > 0)
    row.redriveTime = Math.max(row.redriveTime, state.now - BURST_MS) + 1000 / redrive.maxPerSecond;
}

/**
 * With no target, a parked message goes to the back of its own subscription, and a dead letter to the
 * one it came from. Undefined if it is where it belongs.
 */
export function redriveSlot(
  state: State,
  queue: Queue,
  slot: Slot,
  targetSubscription: string,
  scopes: readonly Ref[],
): 'moved' | 'skipped' | undefined {
  const { note } = slot;
  const { catalog } = state;
  const death =
    slot.state !== PARKED && note?.deadLetter
      ? note.deaths.find((each) => !diedIn(queue, each))
      : undefined;
  let target: Queue | undefined = queue;
  if (targetSubscription !== '')
    target = catalog.findSubscription({ namespace: queue.row.namespace, name: targetSubscription });
  else if (death)
    target = catalog.findSubscription({ namespace: death.namespace, name: death.subscription });
  if (target === queue && slot.state !== PARKED) return undefined;
  state.meter.charge(scopes.length / COST.glances);
  const allowed = target === queue || (target && inScopes(scopes, target.settings));
  const load = loadOf(state, slot.length, slot.size);
  if (
    !target ||
    !allowed ||
    refusalByQueue(state, target, load) ||
    quotaRefusesMove(state, [target], load, queue)
  )
    return 'skipped';
  const moved = new Note();
  moved.moved = true;
  if (note) {
    moved.deaths = note.deaths;
    moved.mark = note.mark;
    moved.amendment = note.amendment;
    moved.deadLetter = target === queue && note.deadLetter;
    moved.routingKey = death && note.routingKey !== null ? death.routingKey : note.routingKey;
  }
  const message = slot.plain ? PLAIN : state.readMessage(slot);
  moveTo(state, [target], slot, message, death?.topic ?? slot.topic, moved);
  transition(queue, slot, GONE, state.now);
  if (!state.isLevel1) queue.countAgainstQuota();
  const isLight = slot.plain && moved.deaths.length <= 1 && !moved.amendment;
  state.meter.budget -= isLight ? PLAIN_MOVE_COST : MOVE_COST;
  return 'moved';
}
