import { type ConsumerRow, type Disconnect, NodeSession } from '#gen/state';
import { WherryError } from '../../model/errors.js';
import { COST } from '../meter.js';
import { ROW } from '../row-keys.js';
import { Unfinished } from '../waitlist/waitlist.js';
import type { Origin, State } from '../state.js';
import { retire } from './consumers.js';
import { HOST_GRACE_MS, orphan } from './orphans.js';
import { removeSubscription } from './subscriptions.js';
import { removeTopic } from './topics.js';
import { renumberOutbox } from '../shards/outbox.js';
import { fenceTransactions } from '../streams/transactions.js';

/** A cluster issues fewer ids than this in each millisecond since the start of 2026. */
const IDS_PER_MS = 2000;
const ID_EPOCH = Date.UTC(2026, 0, 1);
/** For a clock that is wrong. */
const ID_JUMP_MIN = 2 ** 24;
const SHARDED_ID_JUMP = 2 ** 42;

interface Owner {
  readonly session: number;
  readonly connection: number;
}

export function startSession(state: State, id: number, node: string, continues: boolean): void {
  state.meta.sessions.push(new NodeSession({ id, node, term: continues ? 0 : state.term }));
}

export function endSession(state: State, id: number): void {
  const { meta, term } = state;
  const ended = meta.sessions.find((session) => session.id === id);
  meta.sessions = meta.sessions.filter((session) => session !== ended);
  meta.endedSessions.push(id);
  // The last node from before this leader's election is gone, so every node has started again.
  if (
    state.shards.isRoot &&
    ended &&
    ended.term < term &&
    meta.sessions.every((session) => session.term === term)
  )
    meta.transientTerm = term;
  state.waitlist.dropSession(
    id,
    new WherryError('UNAVAILABLE', 'The cluster lost touch with this node.'),
  );
  tidy(state);
}

export function disconnect(state: State, command: Disconnect, origin: Origin): Unfinished | void {
  const gone = new Set(command.connections);
  if (
    !disown(state, ({ session, connection }) => session === origin.session && gone.has(connection))
  )
    return new Unfinished();
}

/** A lost log may have issued any id up to what the time allows, and its clients still hold them. */
export function renumber(state: State): void {
  const { meta } = state;
  const past = (last: number): number =>
    Math.max(last + ID_JUMP_MIN, (state.now - ID_EPOCH) * IDS_PER_MS);
  meta.lastId = past(meta.lastId);
  // A shard goes through ids faster than it uses them.
  meta.lastMessageId = past(meta.lastMessageId + (meta.shardCount > 0 ? SHARDED_ID_JUMP : 0));
  if (state.catalog.noted) meta.catalogVersion = past(meta.catalogVersion);
  state.catalog.note(ROW.meta, '');
  meta.lastLease = past(meta.lastLease);
  // A backup has the hold that it was taken under.
  if (meta.holdTime > 0) meta.holdTime = 0;
  for (const queue of state.queues.values()) {
    queue.row.voidLease = meta.lastLease;
    if (queue.outbox) renumberOutbox(state, queue.outbox);
    state.schedule(queue);
  }
  fenceTransactions(state);
}

export function needsTidying({ meta }: State): boolean {
  return meta.endedSessions.length + meta.transientTerm + meta.deadBindings.length > 0;
}

/** One step of clearing away what belongs to no namespace's commands. */
export function tidy(state: State): void {
  const { meta, meter, catalog } = state;
  state.open('', 'turns');
  if (
    meta.endedSessions.length > 0 &&
    disown(state, ({ session }) => meta.endedSessions.includes(session))
  )
    meta.endedSessions = [];
  if (meta.transientTerm !== 0 && removeTransient(state, meta.transientTerm))
    meta.transientTerm = 0;
  while (meta.deadBindings.length > 0 && meter.hasRoom) {
    catalog.erase(ROW.binding + meta.deadBindings.pop()!);
    meter.charge(COST.queue);
  }
}

/** False if the budget ran out first. */
function disown(state: State, isGone: (owner: Owner) => boolean): boolean {
  const { meter } = state;
  let looked = 0;
  for (const queue of state.queues.values()) {
    if (!meter.hasRoom) return false;
    looked += 1 + queue.consumers.size;
    if (queue.settings.exclusive && isGone(queue.row)) removeSubscription(state, queue);
    if (queue.consumers.size === 0) continue;
    for (const consumer of queue.consumers.values()) {
      if (!isGone(consumer) || (!state.isLevel1 && isRetired(consumer))) continue;
      const isHostGone = state.meta.endedSessions.includes(consumer.session);
      if (isHostGone && consumer.active && consumer.config!.outlivesHost)
        orphan(state, queue, consumer, HOST_GRACE_MS);
      else retire(state, queue, consumer, state.meta.lastLease, true);
    }
  }
  meter.charge(looked / COST.glances);
  return true;
}

/** Its connection's end would change nothing more. */
function isRetired({ active, config, sweep }: ConsumerRow): boolean {
  return !active && (!config!.owned || sweep?.failLeases === true);
}

function removeTransient(state: State, term: number): boolean {
  const { meter } = state;
  for (const queue of state.queues.values()) {
    if (!meter.hasRoom) return false;
    if (queue.settings.transient && queue.row.declaredTerm < term) removeSubscription(state, queue);
  }
  for (const topic of state.catalog.topicsById.values()) {
    if (!meter.hasRoom) return false;
    if (topic.settings.transient && topic.row.declaredTerm < term) removeTopic(state, topic);
  }
  return true;
}
