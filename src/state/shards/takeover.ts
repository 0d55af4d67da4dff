// A move, at the shard that a queue moves to.
import {
  Forwarded,
  Memo,
  type Parcel,
  QueueRow,
  type RememberedId,
  type Shipment,
  Takeover,
} from '#gen/state';
import { ACKED_EARLY, BLOCKED, LEASED, type Slot, WAITING } from '../backlog/slot.js';
import { COST } from '../meter.js';
import { idCost } from '../operations/deduplication.js';
import { orphan } from '../operations/orphans.js';
import type { Queue } from '../queue/queue.js';
import { acknowledge, requeue } from '../queue/transitions.js';
import type { State } from '../state.js';
import { standingFences } from './homes.js';
import { passForeignIds } from './message-ids.js';

/** Parcels may come twice. Each slot keeps its position, so that tells what is new, and ack IDs stay good. */
export function takeOver(
  state: State,
  queue: Queue,
  shipment: Shipment,
  parcel: Parcel,
  slots: readonly Slot[],
): Forwarded | undefined {
  const { row } = queue;
  const isPast = row.move > parcel.move || (row.move === parcel.move && !row.takeover);
  if (isPast) return new Forwarded({ next: Number.MAX_SAFE_INTEGER, done: true });
  if (row.move < parcel.move) {
    if (!parcel.row || row.home!.move !== parcel.move || queue.handover) return undefined;
    adoptRow(state, queue, QueueRow.decode(parcel.row), shipment);
    row.move = parcel.move;
  }
  state.touch(queue);
  for (const slot of slots)
    if (slot.position >= queue.backlog.nextPosition) adopt(state, queue, slot);
  for (const id of parcel.ids) remember(state, queue, id);
  const next = queue.backlog.nextPosition;
  if (!parcel.last) return new Forwarded({ next });
  queue.backlog.nextPosition = row.takeover!.end;
  row.takeover = null;
  passForeignIds(state.meta);
  if (queue.outbox) state.touch(queue.outbox);
  return new Forwarded({ next, done: true });
}

/** All of the old row holds here, but for what says where it is, and what only the root keeps. */
function adoptRow(state: State, queue: Queue, old: QueueRow, shipment: Shipment): void {
  const { meta } = state;
  const { home, serial, session, connection, creator, declaredTerm, backlog } = queue.row;
  const { counts, nextPosition } = old.backlog!;
  const { consumers } = old;
  Object.assign(queue.row, withDefaults(old), {
    home,
    serial,
    session,
    connection,
    creator,
    declaredTerm,
    backlog,
    consumers: [],
    fences: standingFences(old, home!),
    takeover: new Takeover({ leases: counts[LEASED], end: nextPosition }),
  });
  meta.lastId = Math.max(meta.lastId, shipment.lastId);
  meta.lastLease = Math.max(meta.lastLease, shipment.lastLease);
  if (consumers.length > 0) queue.row.usedTime = Math.max(old.usedTime, state.now);
  for (const consumer of consumers) {
    state.meter.charge(COST.command);
    queue.addConsumer(consumer);
    orphan(state, queue, consumer);
  }
}

/** A field at its default is not an own property, and would leave this row's own value standing. */
function withDefaults(row: QueueRow): QueueRow.$Properties {
  const fields: Record<string, unknown> = {};
  for (const name in row) {
    const value = row[name as keyof QueueRow];
    if (typeof value !== 'function' && !/^[_$]/.test(name)) fields[name] = value;
  }
  return fields;
}

/** Those before it in its key may have been acked here since the move began. */
function adopt(state: State, queue: Queue, slot: Slot): void {
  const { backlog, row } = queue;
  const was = slot.state;
  state.meter.charge(slot.key === '' ? 1 : COST.glances);
  slot.previous = slot.next = 0;
  backlog.nextPosition = slot.position;
  backlog.append(slot);
  if (was === LEASED) row.takeover!.leases--;
  if (slot.key === '' || !queue.isSubscription) {
    if (slot.state !== was) backlog.move(slot, was);
  } else if (was === ACKED_EARLY && slot.previous === 0) acknowledge(queue, slot, state.now);
  else if (was === BLOCKED) requeue(queue, slot, slot.wakeTime, state.now);
  else if (slot.state !== was && !((1 << was) & WAITING)) backlog.move(slot, was);
}

function remember(state: State, queue: Queue, { key, messageId, expireTime }: RememberedId): void {
  const { memos, now, meter } = state;
  meter.charge(idCost(key.length));
  if (expireTime <= now || memos.firstMessageOf(key, now) !== undefined) return;
  const { deduplicationWindowMs, namespace } = queue.settings;
  const windowMs = Math.max(deduplicationWindowMs, expireTime - now);
  memos.rememberAsMemo(key, new Memo({ messageId, expireTime }), now, windowMs, namespace);
}
