// The root's commands on homes.
import {
  type ForgetQueues,
  Home,
  type Name,
  type SetShards,
  type SettleHomes,
  type StartMove,
} from '#gen/state';
import { WherryError } from '../../model/errors.js';
import { COST } from '../meter.js';
import { finishSnapshot, removeSnapshot } from '../operations/snapshots.js';
import { markUsed, removeSubscription } from '../operations/subscriptions.js';
import { ROW } from '../row-keys.js';
import type { Origin, State } from '../state.js';
import { homesOf, setHome } from './homes.js';
import { beginMove, canMove } from './placement.js';

export function setShards(state: State, { count, down, hasSpread }: SetShards): void {
  const { meta, catalog, shards, queues } = state;
  meta.downShards = down;
  if (hasSpread && count === meta.shardCount) meta.spreading = false;
  if (count <= meta.shardCount) return;
  meta.spreading = true;
  if (meta.shardCount === 0) {
    const hasIds = meta.idJournal!.chains.length > 0 || state.now < meta.idMemosEndTime;
    meta.lastRootTopic = hasIds ? meta.lastId : 0;
    catalog.noted = new Map();
    state.meter.charge(queues.size / COST.glances);
    for (const queue of queues.values()) shards.label(queue);
  }
  meta.shardCount = count;
  catalog.note(ROW.meta, '');
}

/** Deletes queues wherever they are served. Each shard then does as the root has. */
export function forgetQueues(state: State, { queues }: ForgetQueues): void {
  for (const id of queues) {
    const queue = state.queues.get(id);
    if (queue?.isSubscription) removeSubscription(state, queue);
    else if (queue?.snapshot) removeSnapshot(state, queue);
  }
}

/** It has been consumed in its home, which for a transient one counts as a declaration. */
export function keepQueue(state: State, name: Name, origin: Origin): void {
  markUsed(state, state.manage(name, origin));
}

/** Moves the queues, and all that share a label with one of them. False if one is moving already. */
export function startMove(state: State, { queues: ids, shard, pinned }: StartMove): boolean {
  const named = ids.flatMap((id) => state.queues.get(id) ?? []);
  const queues = [...new Set(named.flatMap((queue) => state.shards.companyOf(queue)))];
  const leaving = queues.filter((queue) => homesOf(queue)[0] !== shard);
  if (queues.some(({ row }) => row.home?.from != null)) return false;
  const sliced = leaving.find((queue) => !canMove(queue, shard));
  if (sliced) {
    const message = `Subscription "${sliced.settings.name}" has a slice in shard ${shard} already. Its slices lie beside its topic's partitions.`;
    throw new WherryError('PRECONDITION', message, { resource: 'subscription', field: 'shard' });
  }
  for (const queue of queues) {
    const { home } = queue.row;
    if (leaving.includes(queue)) beginMove(state, queue, shard, pinned);
    else if (pinned && !home!.pinned) setHome(state, queue, new Home({ ...home, pinned }));
  }
  return true;
}

export function settleHomes(state: State, { moved, drained, snapshots }: SettleHomes): void {
  for (const { queue: id, home: seen } of moved) {
    const queue = state.queues.get(id);
    const home = queue?.row.home;
    if (!queue || !home || home.from === null || home.move !== seen!.move) continue;
    setHome(state, queue, new Home({ ...home, from: null }));
  }
  for (const { queue: id, home: seen } of drained) {
    const queue = state.queues.get(id);
    const home = queue?.row.home;
    if (queue && home && home.fences[0] === seen!.fences[0])
      setHome(state, queue, new Home({ ...home, fences: home.fences.slice(1) }));
  }
  for (const row of snapshots) {
    const queue = state.queues.get(row.snapshot!.stamp!.id);
    if (queue?.snapshot?.startTime === 0) finishSnapshot(state, queue, row);
  }
}
