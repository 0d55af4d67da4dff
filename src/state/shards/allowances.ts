// A quota is shared out by the root, as allowances that shards renew.
import { Allowance, type Renew } from '#gen/state';
import type { NamespaceState } from '../catalog/namespace-state.js';
import { COST } from '../meter.js';
import type { State } from '../state.js';

/** What this group's own messages count against the quota. */
export function heldBytes({ memos }: State, { name, messageBytes }: NamespaceState): number {
  return messageBytes + memos.idBytes.of(name);
}

export function findAllowance({ meta }: State, namespace: string, shard: number): Allowance {
  const found = meta.allowances.find(
    (each) => each.namespace === namespace && each.shard === shard,
  );
  return found ?? new Allowance({ namespace, shard });
}

/** In the root, all that it has given. In a shard, what it has been given. */
export function countAllowances(state: State, space: NamespaceState): void {
  space.allowedBytes = state.meta.allowances
    .filter(({ namespace }) => namespace === space.name)
    .reduce((sum, { granted, returned }) => sum + granted - returned, 0);
}

/** A shard that misses the gap between two quotas keeps its sums, and tells the root of them again. */
export function forgetAllowances({ meta, meter }: State, { name }: NamespaceState): void {
  meter.charge(meta.allowances.length / COST.glances);
  meta.allowances = meta.allowances.filter(({ namespace }) => namespace !== name);
}

/** In the root it grants what the quota has room for. In a shard it takes that, and may return some. */
export function renew(state: State, { allowance: seen, used, wanted, room }: Renew): Allowance {
  const { meta, shards } = state;
  const space = state.catalog.namespaces.get(seen!.namespace);
  if (!space?.maxBytes) return seen!;
  const allowance = findAllowance(state, space.name, seen!.shard);
  if (!meta.allowances.includes(allowance)) meta.allowances.push(allowance);
  state.meter.charge(meta.allowances.length / COST.glances);
  allowance.granted = Math.max(allowance.granted, seen!.granted);
  allowance.returned = Math.max(allowance.returned, seen!.returned);
  countAllowances(state, space);
  const has = allowance.granted - allowance.returned;
  if (!shards.isRoot && room !== null) {
    allowance.returned += Math.max(0, has - room - heldBytes(state, space));
  } else if (shards.isRoot) {
    const free = Math.max(0, space.maxBytes - state.usedBytes(space));
    // Some more than was asked for, so that few writes have to wait for this.
    const spare = wanted > has ? Math.floor(free / (4 * shards.count)) : 0;
    allowance.granted += Math.max(0, used - has, Math.min(wanted - has + spare, free));
  }
  countAllowances(state, space);
  return new Allowance(allowance);
}
