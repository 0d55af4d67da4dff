import {
  type Adjust,
  type Attach,
  ConsumerRow,
  type Detach,
  Memo,
  Sweep,
  type Take,
  type Terms,
} from '#gen/state';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { LEASED } from '../backlog/slot.js';
import { checkRoom } from '../catalog/catalog.js';
import { COST } from '../meter.js';
import { deadlineFor, grant, refill } from '../queue/dispatch.js';
import type { Queue } from '../queue/queue.js';
import type { Grant, Origin, World } from '../state.js';
import { detachedError, markUsed, removeSubscription } from './subscriptions.js';

const REQUEST_ID_MS = 300_000;

export interface Attached {
  readonly queueId: number;
  readonly consumerId: number;
}

export function attach(world: World, command: Attach, origin: Origin): Attached {
  const queue = world.use(command.subscription!, origin);
  const terms = command.terms!;
  const resumed = resumedBy(queue, command.resumedConsumer);
  const others = queue.activeConsumers.filter((other) => other !== resumed);
  checkAccess(queue, terms, others);
  checkRoom(
    others.length,
    LIMITS.consumersPerSubscription,
    `Subscription "${queue.settings.name}"`,
    'consumers',
  );
  const { session, connection } = origin;
  const consumer = new ConsumerRow({
    id: world.newId(),
    session,
    connection,
    handle: command.handle,
    terms,
    active: true,
  });
  queue.addConsumer(consumer);
  resizePool(world, consumer);
  markUsed(world, queue);
  // A leader's pusher replaces the last leader's.
  for (const replaced of terms.pushes ? others : resumed ? [resumed] : []) {
    if (replaced.active)
      world.observer?.consumerEnded(
        replaced,
        new WherryError('CANCELLED', 'Another consumer took its place.'),
      );
    retire(world, queue, replaced, terms.pushes ? world.meta.lastLease : command.lastLease, false);
  }
  return { queueId: queue.id, consumerId: consumer.id };
}

/** Only a consumer from level 1, which has no token, goes by its id. */
function resumedBy({ consumers }: Queue, token: number): ConsumerRow | undefined {
  if (token === 0) return undefined;
  for (const consumer of consumers.values()) {
    if ((consumer.terms!.token || consumer.id) === token) return consumer;
  }
  return undefined;
}

/** The latest size that a member gives holds for all. */
function resizePool(world: World, consumer: ConsumerRow): void {
  const pool = world.pools.of(consumer);
  const { poolMessages } = consumer.terms!;
  world.meter.charge((pool?.members.size ?? 0) / COST.glances);
  const others = [...(pool?.members ?? [])].filter(
    ([{ terms }]) => terms!.poolMessages !== poolMessages,
  );
  for (const [{ terms }, queue] of others.sort(([a], [b]) => a.id - b.id)) {
    terms!.poolMessages = poolMessages;
    world.touch(queue);
  }
}

export function adjust(world: World, command: Adjust): void {
  const queue = world.queues.get(command.queue);
  const consumer = queue?.consumers.get(command.consumer);
  if (!queue || !consumer) return;
  world.pools.leave(consumer);
  consumer.terms = command.terms;
  consumer.silent = false;
  world.pools.join(consumer, queue);
  resizePool(world, consumer);
  world.touch(queue);
}

export function detach(world: World, command: Detach): void {
  const queue = world.queues.get(command.queue);
  const consumer = queue?.consumers.get(command.consumer);
  if (queue && consumer) retire(world, queue, consumer, command.lastLease, command.failLeases);
}

/** Stops its deliveries. Leases after `lastLease` are released, and owned ones fail if `gone`. */
export function retire(
  world: World,
  queue: Queue,
  consumer: ConsumerRow,
  lastLease: number,
  gone: boolean,
): void {
  const wasActive = consumer.active;
  const earlier = consumer.sweep;
  world.touch(queue);
  world.meter.charge(
    COST.command + (queue.settings.autoDelete ? queue.consumers.size / COST.glances : 0),
  );
  consumer.active = false;
  consumer.sweep = new Sweep({
    lastLease: Math.min(lastLease, earlier?.lastLease ?? Infinity),
    failLeases: (gone && consumer.terms!.owned) || earlier?.failLeases,
  });
  if (consumer.messages === 0) queue.removeConsumer(consumer);
  if (!wasActive) return;
  queue.row.usedTime = Math.max(queue.row.usedTime, world.now);
  if (queue.settings.autoDelete && queue.activeConsumers.length === 0)
    removeSubscription(world, queue);
}

/** One pull. */
export function take(world: World, command: Take, origin: Origin): Grant | undefined {
  const queue = world.use(command.subscription!, origin);
  const terms = command.terms!;
  checkPull(queue, command.besideExclusive);
  markUsed(world, queue, command.waitMs);
  queue.pulledUntil = Math.max(queue.pulledUntil, world.now + command.waitMs);
  const memoKey = command.requestId === '' ? undefined : `r${queue.id}/${command.requestId}`;
  const repeated = memoKey === undefined ? undefined : repeat(world, queue, terms, memoKey);
  if (repeated) return repeated;
  refill(queue, world.now);
  if (!queue.canDeliver) return undefined;
  const holder = terms.owned ? pullerOf(world, queue, origin) : new ConsumerRow();
  const { maxMessages, maxBytes } = terms;
  // A pull has no standing credit: only its own size limits it.
  terms.maxMessages += holder.messages;
  terms.maxBytes = holder.suspect = 0;
  holder.terms = terms;
  const granted = grant(world, queue, holder, maxMessages, maxBytes);
  if (!granted) return undefined;
  if (terms.owned) queue.addConsumer(holder);
  if (memoKey !== undefined) {
    const memo = new Memo({
      lease: granted.lease,
      positions: granted.slots.map(({ position }) => position),
    });
    world.memos.set(memoKey, memo, world.now, REQUEST_ID_MS);
  }
  return granted;
}

/** Holds the owned leases of all of a connection's pulls. */
function pullerOf(world: World, queue: Queue, { session, connection }: Origin): ConsumerRow {
  for (const consumer of queue.consumers.values()) {
    if (consumer.handle === 0 && consumer.session === session && consumer.connection === connection)
      return consumer;
  }
  return new ConsumerRow({ id: world.newId(), session, connection });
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
  terms: Pick<Terms, 'pushes' | 'exclusive'>,
  others: readonly ConsumerRow[],
): void {
  const { name, push, detached } = queue.settings;
  if (detached) throw detachedError(name);
  if (terms.pushes !== (push !== null)) {
    const message = push
      ? `Subscription "${name}" delivers by push. Remove its push setting to pull.`
      : `Subscription "${name}" has no push setting.`;
    throw new WherryError('PRECONDITION', message, { resource: 'subscription', field: 'push' });
  }
  if (others.length > 0 && (terms.exclusive || others[0]!.terms!.exclusive)) {
    throw new WherryError(
      'LOCKED',
      `Subscription "${name}" takes one consumer at a time, and has one.`,
      { resource: 'consumer' },
    );
  }
}

function repeat(world: World, queue: Queue, terms: Terms, memoKey: string): Grant | undefined {
  const memo = world.memos.get(memoKey, world.now);
  if (!memo || memo.lease <= queue.row.voidLease) return undefined;
  const { lease, positions } = memo;
  const slots = positions
    .flatMap((position) => queue.backlog.get(position) ?? [])
    .filter((slot) => slot.state === LEASED && slot.lease === lease);
  if (slots.length < positions.length) return undefined;
  for (const slot of slots) {
    queue.backlog.change(slot);
    if (slot.wakeTime !== 0) slot.wakeTime = deadlineFor(queue, terms, world.now) || slot.wakeTime;
  }
  return { queue, lease, slots };
}
