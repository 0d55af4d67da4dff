import { Snapshot } from '#gen/api';
import { type Job, JobKind, type Name, QueueKind, SnapshotRow } from '#gen/state';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { refusalError } from '../../model/refusals.js';
import { UNACKED } from '../backlog/slot.js';
import { checkRoom } from '../catalog/catalog.js';
import { checkSettingsRoom } from '../catalog/room.js';
import { type JobTicket, nextSlots, startJob, trash } from '../jobs/job.js';
import { refusalByQuota } from '../queue/admission.js';
import type { Queue } from '../queue/queue.js';
import { enqueue } from '../queue/transitions.js';
import { ROW } from '../row-keys.js';
import type { Origin, State } from '../state.js';
import { firstStamp, nextStamp } from './stamps.js';

/** Undefined if it exists already. The subscription runs the job that copies its backlog. */
export function createSnapshot(
  state: State,
  snapshot: Snapshot,
  origin: Origin,
): JobTicket | undefined {
  const { catalog } = state;
  if (catalog.findSnapshot(snapshot)) return undefined;
  const source = state.use(
    { namespace: snapshot.subscriptionNamespace, name: snapshot.subscription },
    origin,
  );
  if (source.backlog.summary.oldestTime + snapshot.lifetimeMs <= state.now) {
    const message = `Snapshot "${snapshot.name}" would expire at once: its oldest message is over ${snapshot.lifetimeMs} ms old. Give it a longer lifetimeMs.`;
    throw new WherryError('PRECONDITION', message, { resource: 'snapshot', field: 'lifetimeMs' });
  }
  return startJob(state, source, () => {
    checkSnapshotQuota(state, source, snapshot);
    checkSettingsRoom(state, snapshot.namespace, Snapshot.encode(snapshot).len);
    const { snapshots } = catalog.space(snapshot.namespace);
    checkRoom(
      snapshots.size,
      LIMITS.snapshotsPerNamespace,
      `Namespace "${snapshot.namespace}"`,
      'snapshots',
    );
    const queue = state.newQueue(QueueKind.QUEUE_KIND_SNAPSHOT, snapshot.namespace);
    snapshot.stamp = firstStamp(state, queue.id, snapshot.stamp);
    openSnapshot(state, new SnapshotRow({ snapshot, source: source.id }));
    catalog.saveSnapshot(queue);
    return { kind: JobKind.JOB_KIND_SNAPSHOT, target: queue.id };
  });
}

/** It is a second copy of the backlog, as far as a quota goes. */
function checkSnapshotQuota(state: State, source: Queue, { namespace }: Snapshot): void {
  const space = state.catalog.namespaces.get(namespace);
  const refusal = !state.isLevel1 && refusalByQuota(state, space, source.backlog.bytes(UNACKED));
  if (refusal) throw refusalError(refusal);
}

export function openSnapshot(state: State, row: SnapshotRow): void {
  const { namespace, name, stamp } = row.snapshot!;
  const queue = state.queues.get(stamp!.id)!;
  const space = state.catalog.space(namespace);
  queue.snapshot = row;
  queue.countIn(space);
  space.snapshots.set(name, queue);
  state.catalog.setTap(queue, row.topics, true);
}

/** The snapshot starts to follow the topics in the step that copies the last message, so it misses none. */
export function stepSnapshot(state: State, source: Queue, job: Job): void {
  const queue = state.queues.get(job.target);
  const row = queue?.snapshot;
  if (!queue || !row) {
    source.row.job = null;
    return;
  }
  state.schedule(queue);
  const { slots, last } = nextSlots(state, source, UNACKED, job.from);
  for (const slot of slots) {
    enqueue(queue, slot, undefined, state.now);
    job.from = slot.position + 1;
  }
  if (!last) return;
  source.row.job = null;
  row.topics = [...new Set([...source.incoming].map((link) => link.source.id))];
  row.lastCopiedId = state.meta.lastMessageId;
  row.startTime = Math.max(1, Math.min(state.now, queue.backlog.summary.firstTime));
  state.catalog.setTap(queue, row.topics, true);
  save(state, queue, row.snapshot!);
}

/** Undefined if another update came first. */
export function updateSnapshot(state: State, snapshot: Snapshot): Snapshot | undefined {
  const queue = state.catalog.snapshot(snapshot);
  const stamp = nextStamp(state, queue.snapshot!.snapshot!.stamp!, snapshot.stamp!);
  if (!stamp) return undefined;
  checkSettingsRoom(state, snapshot.namespace, Snapshot.encode(snapshot).len, queue.settingsBytes);
  snapshot.stamp = stamp;
  state.touch(queue);
  return save(state, queue, snapshot);
}

export function deleteSnapshot(state: State, name: Name): void {
  removeSnapshot(state, state.catalog.snapshot(name));
}

export function removeSnapshot(state: State, queue: Queue): void {
  const { catalog } = state;
  const { snapshot, topics } = queue.snapshot!;
  catalog.setTap(queue, topics, false);
  catalog.space(snapshot!.namespace).snapshots.delete(snapshot!.name);
  catalog.erase(ROW.snapshot + queue.id);
  catalog.forgetIfEmpty(snapshot!.namespace);
  trash(state, queue);
}

function save(state: State, queue: Queue, snapshot: Snapshot): Snapshot {
  const row = queue.snapshot!;
  row.snapshot = new Snapshot({
    ...snapshot,
    expireTime: row.startTime === 0 ? 0 : row.startTime + snapshot.lifetimeMs,
  });
  state.catalog.saveSnapshot(queue);
  return row.snapshot;
}
