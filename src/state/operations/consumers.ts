import {
  type Adjust,
  type Attach,
  ConsumerRow,
  type Detach,
  Memo,
  Sweep,
  type Take,
  type ConsumerConfig,
} from '#gen/state';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { LEASED } from '../backlog/slot.js';
import { checkRoom } from '../catalog/catalog.js';
import { COST } from '../meter.js';
import { deadlineFor, grant, refill } from '../queue/dispatch.js';
import type { Queue } from '../queue/queue.js';
import { deferredSlots } from '../queue/selective.js';
import type { LeaseBatch, Origin, State } from '../state.js';
import { adopt, isStale } from './orphans.js';
import { detachedError, markUsed, removeSubscription } from './subscriptions.js';

const REQUEST_ID_MS = 300_000;

export interface Attached {
  readonly queueId: number;
  readonly consumerId: number;
}

export function attach(state: State, command: Attach, origin: Origin): Attached {
  const queue = state.use(command.subscription!, origin);
  const config = command.config!;
  const former = config.roams ? resumedBy(queue, config.token) : undefined;
  if (former?.active) {
    adopt(state, queue, former, command, origin);
    resizePool(state, former);
    return { queueId: queue.id, consumerId: former.id };
  }
  if (command.mustAdopt)
    throw new WherryError(
      'UNAVAILABLE',
      'The consumer was away for too long, and lost its leases.',
    );
  const resumed = resumedBy(queue, command.resumedConsumer);
  const others = queue.activeConsumers.filter((other) => other !== resumed);
  checkAccess(queue, config, others);
  if (config.holdKey !== null) checkKey(queue, config.holdKey, resumed);
  checkRoom(
    others.length,
    LIMITS.consumersPerSubscription,
    `Subscription "${queue.settings.name}"`,
    'consumers',
  );
  const { session, connection } = origin;
  const consumer = new ConsumerRow({
    id: state.newId(),
    session,
    connection,
    handle: command.handle,
    config,
    active: true,
    key: config.holdKey || resumed?.key,
  });
  queue.addConsumer(consumer);
  resizePool(state, consumer);
  markUsed(state, queue);
  // A leader's pusher replaces the last leader's.
  for (const replaced of config.pushes ? others : resumed ? [resumed] : []) {
    if (replaced.active)
      state.observer?.consumerEnded(
        replaced,
        new WherryError('CANCELLED', 'Another consumer took its place.'),
      );
    retire(state, queue, replaced, config.pushes ? state.meta.lastLease : command.lastLease, false);
  }
  return { queueId: queue.id, consumerId: consumer.id };
}

function checkKey(queue: Queue, key: string, resumed: ConsumerRow | undefined): void {
  const { name, ordered } = queue.settings;
  if (!ordered) {
    const message = `Subscription "${name}" is not ordered, so it has no keys to hold.`;
    throw new WherryError('PRECONDITION', message, { resource: 'subscription', field: 'ordered' });
  }
  const holder = queue.holderOf(key);
  if (!holder || holder === resumed) return;
  const message = `Another consumer of "${name}" holds the key ${JSON.stringify(key)}.`;
  throw new WherryError('LOCKED', message, { resource: 'key' });
}

/** Only a consumer from level 1, which has no token, goes by its id. */
function resumedBy({ consumers }: Queue, token: number): ConsumerRow | undefined {
  if (token === 0) return undefined;
  let retired: ConsumerRow | undefined;
  for (const consumer of consumers.values()) {
    if ((consumer.config!.token || consumer.id) !== token) continue;
    // One that roams may have left an earlier row behind.
    if (consumer.active) return consumer;
    retired ??= consumer;
  }
  return retired;
}

/** The latest size that a member gives holds for all. */
function resizePool(state: State, consumer: ConsumerRow): void {
  const pool = state.pools.of(consumer);
  const { poolMessages } = consumer.config!;
  state.meter.charge((pool?.members.size ?? 0) / COST.glances);
  const others = [...(pool?.members ?? [])].filter(
    ([{ config }]) => config!.poolMessages !== poolMessages,
  );
  for (const [{ config }, queue] of others.sort(([a], [b]) => a.id - b.id)) {
    config!.poolMessages = poolMessages;
    state.touch(queue);
  }
}

export function adjust(state: State, command: Adjust, origin: Origin): void {
  const queue = state.queues.get(command.queue);
  const consumer = queue?.consumers.get(command.consumer);
  if (!queue || !consumer || isStale(consumer, command.handle, origin)) return;
  state.pools.leave(consumer);
  consumer.config = command.config;
  consumer.silent = false;
  state.pools.join(consumer, queue);
  resizePool(state, consumer);
  state.touch(queue);
}

export function detach(state: State, command: Detach, origin: Origin): void {
  const queue = state.queues.get(command.queue);
  const consumer = queue?.consumers.get(command.consumer);
  if (queue && consumer && !isStale(consumer, command.handle, origin))
    retire(state, queue, consumer, command.lastLease, command.failLeases);
}

/** Stops its deliveries. Leases after `lastLease` are released, and owned ones fail if `gone`. */
export function retire(
  state: State,
  queue: Queue,
  consumer: ConsumerRow,
  lastLease: number,
  gone: boolean,
): void {
  const wasActive = consumer.active;
  const earlier = consumer.sweep;
  state.touch(queue);
  state.meter.charge(
    COST.command + (queue.settings.autoDelete ? queue.consumers.size / COST.glances : 0),
  );
  consumer.active = false;
  if (gone && consumer.orphanEndTime !== 0) consumer.orphanEndTime = 0;
  consumer.sweep = new Sweep({
    lastLease: Math.min(lastLease, earlier?.lastLease ?? Infinity),
    failLeases: (gone && consumer.config!.owned) || earlier?.failLeases,
    readPositions: earlier && earlier.lastLease <= lastLease ? earlier.readPositions : undefined,
  });
  if (consumer.messages === 0) queue.removeConsumer(consumer);
  if (!wasActive) return;
  queue.row.usedTime = Math.max(queue.row.usedTime, state.now);
  if (queue.settings.autoDelete && !queue.row.slice && queue.activeConsumers.length === 0)
    removeSubscription(state, queue);
}

/** One pull. */
export function take(state: State, command: Take, origin: Origin): LeaseBatch | undefined {
  const queue = state.use(command.subscription!, origin);
  const config = command.config!;
  checkPull(queue, command.besideExclusive);
  markUsed(state, queue, command.waitMs);
  queue.pulledUntil = Math.max(queue.pulledUntil, state.now + command.waitMs);
  const memoKey = command.requestId === '' ? undefined : `r${queue.id}/${command.requestId}`;
  const repeated = memoKey === undefined ? undefined : repeat(state, queue, config, memoKey);
  if (repeated) return repeated;
  refill(queue, state.now);
  const isChosen = command.deferred.length > 0;
  if (!(isChosen ? queue.mayDeliver : queue.canDeliver)) return undefined;
  const holder = config.owned ? pullerOf(state, queue, origin) : new ConsumerRow();
  const { maxMessages, maxBytes } = config;
  // A pull has no standing credit: only its own size limits it.
  config.maxMessages += holder.messages;
  config.maxBytes = holder.suspect = 0;
  holder.config = config;
  const which = isChosen ? deferredSlots(state, queue, command.deferred) : Infinity;
  const granted = grant(state, queue, holder, maxMessages, maxBytes, which);
  if (!granted) return undefined;
  if (config.owned) queue.addConsumer(holder);
  if (memoKey !== undefined) {
    const memo = new Memo({
      lease: granted.lease,
      positions: granted.slots.map(({ position }) => position),
    });
    state.memos.set(memoKey, memo, state.now, REQUEST_ID_MS);
  }
  return granted;
}

/** Holds the owned leases of all of a connection's pulls. */
function pullerOf(state: State, queue: Queue, { session, connection }: Origin): ConsumerRow {
  for (const consumer of queue.consumers.values()) {
    if (consumer.handle === 0 && consumer.session === session && consumer.connection === connection)
      return consumer;
  }
  return new ConsumerRow({ id: state.newId(), session, connection });
}

/** Throws if a pull cannot be served at all. */
export function checkPull(queue: Queue, besideExclusive: boolean): void {
  const { singleActiveConsumer } = queue.settings;
  const isShared = queue.consumers.size === 0 || (besideExclusive && !singleActiveConsumer);
  checkAccess(
    queue,
    { pushes: false, exclusive: singleActiveConsumer },
    isShared ? [] : queue.activeConsumers,
  );
}

function checkAccess(
  queue: Queue,
  config: Pick<ConsumerConfig, 'pushes' | 'exclusive'>,
  others: readonly ConsumerRow[],
): void {
  const { name, push, detached } = queue.settings;
  if (detached) throw detachedError(name);
  if (config.pushes !== (push !== null)) {
    const message = push
      ? `Subscription "${name}" delivers by push. Remove its push setting to pull.`
      : `Subscription "${name}" has no push setting.`;
    throw new WherryError('PRECONDITION', message, { resource: 'subscription', field: 'push' });
  }
  if (others.length > 0 && (config.exclusive || others[0]!.config!.exclusive)) {
    throw new WherryError(
      'LOCKED',
      `Subscription "${name}" takes one consumer at a time, and has one.`,
      { resource: 'consumer' },
    );
  }
}

function repeat(
  state: State,
  queue: Queue,
  config: ConsumerConfig,
  memoKey: string,
): LeaseBatch | undefined {
  const memo = state.memos.get(memoKey, state.now);
  if (!memo || memo.lease <= queue.row.voidLease) return undefined;
  const { lease, positions } = memo;
  const slots = positions
    .flatMap((position) => queue.backlog.get(position) ?? [])
    .filter((slot) => slot.state === LEASED && slot.lease === lease);
  if (slots.length < positions.length) return undefined;
  for (const slot of slots) {
    queue.backlog.change(slot);
    if (slot.wakeTime !== 0) slot.wakeTime = deadlineFor(queue, config, state.now) || slot.wakeTime;
  }
  return { queue, lease, slots, count: slots.length };
}
