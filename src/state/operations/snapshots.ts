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
import type { Origin, World } from '../state.js';
import { firstStamp, nextStamp } from './stamps.js';

/** Undefined if it exists already. The subscription runs the job that copies its backlog. */
export function createSnapshot(
  world: World,
  snapshot: Snapshot,
  origin: Origin,
): JobTicket | undefined {
  const { catalog } = world;
  if (catalog.findSnapshot(snapshot)) return undefined;
  const source = world.use(
    { namespace: snapshot.subscriptionNamespace, name: snapshot.subscription },
    origin,
  );
  if (source.backlog.summary.oldestTime + snapshot.lifetimeMs <= world.now) {
    const message = `Snapshot "${snapshot.name}" would expire at once: its oldest message is over ${snapshot.lifetimeMs} ms old. Give it a longer lifetimeMs.`;
    throw new WherryError('PRECONDITION', message, { resource: 'snapshot', field: 'lifetimeMs' });
  }
  return startJob(world, source, () => {
    checkSnapshotQuota(world, source, snapshot);
    checkSettingsRoom(world, snapshot.namespace, Snapshot.encode(snapshot).len);
    const { snapshots } = catalog.space(snapshot.namespace);
    checkRoom(
      snapshots.size,
      LIMITS.snapshotsPerNamespace,
      `Namespace "${snapshot.namespace}"`,
      'snapshots',
    );
    const queue = world.newQueue(QueueKind.QUEUE_KIND_SNAPSHOT, snapshot.namespace);
    snapshot.stamp = firstStamp(world, queue.id, snapshot.stamp);
    openSnapshot(world, new SnapshotRow({ snapshot, source: source.id }));
    catalog.saveSnapshot(queue);
    return { kind: JobKind.JOB_KIND_SNAPSHOT, target: queue.id };
  });
}

/** It is a second copy of the backlog, as far as a quota goes. */
function checkSnapshotQuota(world: World, source: Queue, { namespace }: Snapshot): void {
  const space = world.catalog.spaces.get(namespace);
  const refusal = !world.isLevel1 && refusalByQuota(world, space, source.backlog.bytes(UNACKED));
  if (refusal) throw refusalError(refusal);
}

export function openSnapshot(world: World, row: SnapshotRow): void {
  const { namespace, name, stamp } = row.snapshot!;
  const queue = world.queues.get(stamp!.id)!;
  const space = world.catalog.space(namespace);
  queue.snapshot = row;
  queue.countIn(space);
  space.snapshots.set(name, queue);
  world.catalog.setTap(queue, row.topics, true);
}

/** The snapshot starts to follow the topics in the step that copies the last message, so it misses none. */
export function stepSnapshot(world: World, source: Queue, job: Job): void {
  const queue = world.queues.get(job.target);
  const row = queue?.snapshot;
  if (!queue || !row) {
    source.row.job = null;
    return;
  }
  world.schedule(queue);
  const { slots, last } = nextSlots(world, source, UNACKED, job.from);
  for (const slot of slots) {
    enqueue(queue, slot, undefined, world.now);
    job.from = slot.position + 1;
  }
  if (!last) return;
  source.row.job = null;
  row.topics = [...new Set([...source.incoming].map((link) => link.source.id))];
  row.lastCopiedId = world.meta.lastMessageId;
  row.startTime = Math.max(1, Math.min(world.now, queue.backlog.summary.firstTime));
  world.catalog.setTap(queue, row.topics, true);
  save(world, queue, row.snapshot!);
}

/** Undefined if another update came first. */
export function updateSnapshot(world: World, snapshot: Snapshot): Snapshot | undefined {
  const queue = world.catalog.snapshot(snapshot);
  const stamp = nextStamp(world, queue.snapshot!.snapshot!.stamp!, snapshot.stamp!);
  if (!stamp) return undefined;
  checkSettingsRoom(world, snapshot.namespace, Snapshot.encode(snapshot).len, queue.settingsBytes);
  snapshot.stamp = stamp;
  world.touch(queue);
  return save(world, queue, snapshot);
}

export function deleteSnapshot(world: World, name: Name): void {
  removeSnapshot(world, world.catalog.snapshot(name));
}

export function removeSnapshot(world: World, queue: Queue): void {
  const { catalog } = world;
  const { snapshot, topics } = queue.snapshot!;
  catalog.setTap(queue, topics, false);
  catalog.space(snapshot!.namespace).snapshots.delete(snapshot!.name);
  catalog.erase(ROW.snapshot + queue.id);
  catalog.forgetIfEmpty(snapshot!.namespace);
  trash(world, queue);
}

function save(world: World, queue: Queue, snapshot: Snapshot): Snapshot {
  const row = queue.snapshot!;
  row.snapshot = new Snapshot({
    ...snapshot,
    expireTime: row.startTime === 0 ? 0 : row.startTime + snapshot.lifetimeMs,
  });
  world.catalog.saveSnapshot(queue);
  return row.snapshot;
}
