// What a queue is in this group: served here, handed over from here, or known only by name.
import { Totals } from '#gen/api';
import { BacklogRow, Fence, Handover, type Home, QueueKind, QueueRow } from '#gen/state';
import { firstPositionOfSlice, movingError, ROOT } from '../../model/shards.js';
import { Backlog } from '../backlog/backlog.js';
import { COST } from '../meter.js';
import type { Queue } from '../queue/queue.js';
import { ROW } from '../row-keys.js';
import type { State } from '../state.js';
import { PartitionRow } from '#gen/streams';

const LEAVE_RETRY_MS = 250;
const IN_ROOT: readonly number[] = [ROOT];

export function homesOf({ row }: Queue): readonly number[] {
  return row.home?.shards ?? IN_ROOT;
}

/** The shard that takes its publishes. In a move that is the old one, whose outbox keeps them in order. */
export function intakeOf({ row: { home } }: Queue): number {
  return home ? (home.from ?? home.shards[0]!) : ROOT;
}

/** For a queue that has just been made, and holds nothing. */
export function settleIn(state: State, queue: Queue, home: Home): void {
  queue.row.away = (home.from ?? home.shards[0]) !== state.shards.self;
  setHome(state, queue, home);
}

export function setHome(state: State, queue: Queue, home: Home): void {
  const { shards } = state;
  const { row } = queue;
  shards.tally(queue, -1);
  row.home = home;
  shards.tally(queue, 1);
  if (row.away && home.shards.indexOf(shards.self) > 0) {
    Object.assign(row, { away: false, slice: true });
    queue.backlog.nextPosition = firstPositionOfSlice(shards.self);
  }
  // Until its move ends, earlier messages are still on their way from the old home and its outbox.
  const isArriving = home.from !== null && home.shards[0] === shards.self;
  const standing = standingFences(row, home);
  const [position, outboxEnd] = [queue.backlog.nextPosition, queue.outbox?.backlog.nextPosition];
  const added = isArriving
    ? []
    : home.fences.filter((id) => !standing.some((each) => each.id === id));
  row.fences = [...standing, ...added.map((id) => new Fence({ id, position, outboxEnd }))];
  for (const each of [queue, queue.handover, queue.outbox]) if (each) state.touch(each);
  state.catalog.router.forget();
  state.catalog.note(ROW.queue + queue.id, row.namespace);
}

export function standingFences({ fences }: QueueRow, home: Home): Fence[] {
  return fences.filter(({ id }) => home.fences.includes(id));
}

/** Whether the root has told it to leave, and it has not. */
export function mustLeave({ row: { home, move, away } }: Queue, self: number): boolean {
  return home !== null && home.from === self && move < home.move && !away;
}

/**
 * Begins a move, unless a job has to end first. From here on the queue is empty and away. Its
 * backlog, and its row as it was, wait in a handover for the leader to send them.
 */
export function leave(state: State, queue: Queue): void {
  const { row, settings } = queue;
  const mustWait = row.job || row.rescheduleFrom !== 0 || isReplayed(state, queue);
  row.leaveTime = mustWait ? state.now + LEAVE_RETRY_MS : 0;
  if (mustWait) return;
  state.fanOuts.payOut(queue);
  const handover = state.newQueue(QueueKind.QUEUE_KIND_HANDOVER, row.namespace);
  const { move } = row.home!;
  const encoded = QueueRow.encode(queue.toRow()).finish();
  state.meter.charge(encoded.length / COST.bytesDecoded);
  handover.row.handover = new Handover({ row: new Uint8Array(encoded), move });
  handover.backlog = queue.backlog;
  queue.backlog = new Backlog(state.pager, new BacklogRow({ id: handover.id }));
  attachTransit(queue, handover);
  state.schedule(handover);
  for (const consumer of queue.consumers.values()) {
    queue.removeConsumer(consumer);
    if (consumer.active) state.observer?.consumerEnded(consumer, movingError(settings.name));
  }
  row.redrives = [];
  Object.assign(row, { away: true, move, totals: new Totals(), errors: [], received: [] });
  Object.assign(row, {
    resumeTime: 0,
    behindSince: 0,
    partition: row.partition && new PartitionRow(),
  });
}

/** Whether a seek is reading this history or snapshot. */
function isReplayed({ queues, meter }: State, { id, isSubscription }: Queue): boolean {
  if (isSubscription) return false;
  const sources = [...queues.values()].flatMap(({ row }) => row.job?.sources ?? []);
  meter.charge((queues.size + sources.length) / COST.glances);
  return sources.some(({ queue }) => queue === id);
}

export function attachTransit(queue: Queue, transit: Queue): void {
  transit.row.serves = queue.id;
  queue[transit.row.handover ? 'handover' : 'outbox'] = transit;
  transit.countIn(queue.space);
}

/** Call this for a queue that is being deleted. */
export function forgetHome(state: State, queue: Queue): void {
  const { shards, meta } = state;
  const { row, outbox, handover } = queue;
  if (!shards.isRoot && !shards.isSyncing) meta.goneQueues.push(queue.id);
  state.catalog.note(ROW.subscription + queue.id, row.namespace);
  shards.tally(queue, -1);
  shards.label(queue);
  Object.assign(row, { home: null, away: false, takeover: null });
  queue.outbox = queue.handover = undefined;
  for (const transit of [outbox, handover]) {
    if (!transit) continue;
    transit.row.serves = 0;
    transit.countIn(undefined);
    state.touch(transit);
  }
}

/** Works out again what no row holds. */
export function loadHomes(state: State): void {
  const { shards, queues } = state;
  for (const queue of queues.values()) {
    shards.tally(queue, 1);
    if (shards.isRoot && shards.count > 0) shards.label(queue);
    if (queue.row.serves === 0) continue;
    attachTransit(queues.get(queue.row.serves)!, queue);
    if (queue.row.handover || queue.backlog.ready > 0) shards.inTransit.add(queue);
  }
  if (shards.isRoot && shards.count > 0) state.catalog.noted = new Map();
}
