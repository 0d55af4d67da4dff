// Whether queues take more messages, however those come.
import { Overflow, Refusal, RefusalCause } from '#gen/api';
import { only, READY, SLOT_BYTES } from '../backlog/slot.js';
import type { Space } from '../catalog/namespace-state.js';
import { COST } from '../meter.js';
import type { World } from '../state.js';
import { idleCredit } from './credit.js';
import type { Queue } from './queue.js';

/** Messages that are to be added together. */
export interface Load {
  readonly messages: number;
  /** Of their bodies: the sum, and the largest. */
  readonly bytes: number;
  readonly largest: number;
  /** What one copy of them all counts against a quota. */
  readonly storedBytes: number;
}

export function loadOf(world: World, length: number, size: number): Load {
  const storedBytes = world.isLevel1 ? size : length + SLOT_BYTES;
  return { messages: 1, bytes: size, largest: size, storedBytes };
}

/** What its own limits say. */
export function refusalByQueue(world: World, queue: Queue, load: Load): Refusal | undefined {
  const { namespace, name, maxMessageBytes: limit } = queue.settings;
  if (limit > 0 && load.largest > limit)
    return new Refusal({ cause: RefusalCause.REFUSAL_CAUSE_MESSAGE_SIZE, namespace, name, limit });
  if (!isFull(world, queue, load)) return undefined;
  return new Refusal({ cause: RefusalCause.REFUSAL_CAUSE_FULL, namespace, name });
}

export function refusalByQuota(
  world: World,
  space: Space | undefined,
  storedBytes: number,
): Refusal | undefined {
  if (!space?.maxBytes || world.usedBytes(space) + storedBytes <= space.maxBytes) return undefined;
  const { name, maxBytes: limit } = space;
  return new Refusal({ cause: RefusalCause.REFUSAL_CAUSE_QUOTA, namespace: name, name, limit });
}

/** How many of the targets count against each quota. Undefined if none has one. */
export function copiesByQuota(targets: readonly Queue[]): Map<Space, number> | undefined {
  let copies: Map<Space, number> | undefined;
  for (const { space } of targets)
    if (space?.maxBytes) (copies ??= new Map()).set(space, (copies.get(space) ?? 0) + 1);
  return copies;
}

/** For a message that leaves `source`, if given, as it arrives. A move that adds nothing always fits. */
export function quotaRefusesMove(
  world: World,
  targets: readonly Queue[],
  { storedBytes }: Load,
  source: Queue | undefined,
): boolean {
  if (world.isLevel1) return false;
  for (const [space, copies] of copiesByQuota(targets) ?? []) {
    const added = copies - (source?.space === space ? 1 : 0);
    if (added > 0 && refusalByQuota(world, space, added * storedBytes)) return true;
  }
  return false;
}

export function hasLimits({ settings: { overflow, maxMessages, maxBytes } }: Queue): boolean {
  return overflow !== Overflow.OVERFLOW_DROP_OLDEST && (maxMessages !== null || maxBytes !== null);
}

function isFull(world: World, queue: Queue, load: Load): boolean {
  if (!hasLimits(queue)) return false;
  const { backlog, owed } = queue;
  const [messages, bytes] = [
    load.messages + (owed?.messages ?? 0),
    load.bytes + (owed?.bodyBytes ?? 0),
  ];
  if (!queue.exceedsLimits(messages, bytes)) return false;
  if (world.isLevel1) return true;
  // What idle consumers take at the end of this entry never waits.
  const [ready, readyBytes] = [backlog.ready + messages, backlog.bytes(only(READY)) + bytes];
  const taken = Math.min(ready, idleCredit(queue, readyBytes / ready));
  world.meter.charge(queue.consumers.size / COST.glances);
  return queue.exceedsLimits(messages - taken, bytes - Math.floor((readyBytes * taken) / ready));
}
