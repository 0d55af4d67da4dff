import {
  Fence,
  type Job,
  JobKind,
  Note,
  QueueKind,
  type Scopes,
  type Seek,
  Source,
} from '#gen/state';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { inScopes } from '../../model/wildcard.js';
import type { Backlog } from '../backlog/backlog.js';
import { PAGE_SLOTS } from '../backlog/page-codec.js';
import { type Arrival, only, READY, RETAINED, Slot, WITH_BODY } from '../backlog/slot.js';
import type { TopicNode } from '../catalog/topic-node.js';
import { COST } from '../meter.js';
import { problem } from '../problems.js';
import { subjectOf } from '../queue/dead-letters.js';
import type { Queue } from '../queue/queue.js';
import { place as placeSlot } from '../queue/transitions.js';
import { NO_KEYS } from '../routing/router.js';
import { homesOf } from '../shards/homes.js';
import { areOfOneGroup } from '../shards/message-ids.js';
import type { Origin, State } from '../state.js';
import { type JobTicket, MESSAGE_COST, startJob, trash } from './job.js';
import { redriveAfterSeek, stopRedrive } from './redrive.js';

/** What a message costs that is neither read nor has a note to store. */
const PLAIN_COST = 2;

/** One message, as the subscription itself and the other sources have it. */
interface Found {
  own: Slot | undefined;
  /** From a history or snapshot, and meant for this subscription. */
  replayed: Slot | undefined;
}

/** The next slots of the old backlog, or of a source. */
interface Cursor {
  readonly source: Source | undefined;
  readonly backlog: Backlog;
  readonly slots: readonly Slot[];
  at: number;
  /** How many messages it has gone past. */
  passed: number;
  /** Whether the source's topics lead to the subscription. Null if that depends on the message. */
  leadsThere: boolean | null | undefined;
}

export function seek(
  state: State,
  { subscription, time, snapshot, scopes }: Seek,
  origin: Origin,
): JobTicket {
  const queue = state.use(subscription!, origin);
  const to = snapshot ? state.catalog.snapshot(snapshot) : time;
  return startSeek(state, queue, to, scopes, false);
}

/**
 * Builds a new backlog by merging, in order of message id, the old one and what its topics or a
 * snapshot have kept. Publishes go on reaching the old one, so the merge takes them in as well.
 */
export function startSeek(
  state: State,
  queue: Queue,
  to: number | Queue,
  scopes: Scopes | null,
  isNew: boolean = true,
): JobTicket {
  const topics = upstreamOf(
    state,
    [...queue.incoming].map(({ source }) => source),
  );
  if (typeof to === 'number' && !state.isLevel1) checkReplay(topics, scopes);
  const all = typeof to === 'number' ? historiesOf(topics) : [snapshotSource(queue, to, topics)];
  const sources = all.filter((source) => !state.queues.get(source.queue)!.row.away);
  // A subscription that is being created cannot be refused any more. The router seeks it again.
  if (!isNew) checkGathered(state, queue, all);
  return startJob(state, queue, () => {
    stopRedrive(queue);
    queue.row.voidLease = state.meta.lastLease;
    const staging = state.newQueue(QueueKind.QUEUE_KIND_STAGING, queue.row.namespace);
    // A position tells the slice, and one that a client has kept must not come to mean another message.
    if (!state.isLevel1) staging.backlog.nextPosition = queue.backlog.nextPosition;
    return {
      kind: JobKind.JOB_KIND_SEEK,
      target: staging.id,
      sources,
      ...(typeof to === 'number' ? { time: to } : { snapshot: to.id }),
    };
  });
}

export function stepSeek(state: State, queue: Queue, job: Job): void {
  const staging = state.queues.get(job.target)!;
  state.schedule(staging);
  const limit = Math.ceil(state.meter.budget / MESSAGE_COST / (1 + job.sources.length));
  const old = queue.backlog;
  // Under the subscription's own settings, the new backlog is filled as a publish would fill it.
  queue.backlog = staging.backlog;
  let last = false;
  do last = merge(state, queue, job, old, limit);
  while (!last && !state.isLevel1 && state.meter.hasRoom);
  if (!last) {
    queue.backlog = old;
    return;
  }
  for (const fence of queue.row.fences)
    fence.position = staging.row.fences.find(({ id }) => id === fence.id)!.position;
  if (!state.isLevel1) redriveAfterSeek(queue);
  staging.backlog = old;
  trash(state, staging);
  queue.row.job = null;
  for (const consumer of queue.consumers.values()) {
    queue.pools.count(consumer, -consumer.messages);
    consumer.messages = consumer.bytes = consumer.suspect = 0;
    if (!consumer.active) queue.removeConsumer(consumer);
  }
}

/** Goes through up to `limit` slots of each lane. True if no lane has any more. */
function merge(state: State, queue: Queue, job: Job, old: Backlog, limit: number): boolean {
  const cursors = [undefined, ...job.sources].map((source): Cursor => {
    const from = source ? state.queues.get(source.queue) : queue;
    const isGone = !from || from.row.kind === QueueKind.QUEUE_KIND_TRASH;
    // A partition also holds what transactions have aborted or left open.
    const states = from?.topic ? only(READY) : WITH_BODY;
    const backlog = source && from ? from.backlog : old;
    const slots = isGone
      ? []
      : backlog.find(states, (source ?? job).from, limit, source !== undefined);
    return { source, backlog, slots, at: 0, passed: 0, leadsThere: undefined };
  });
  const pages = cursors.reduce((sum, { slots }) => sum + (state.isLevel1 ? 1 : pagesOf(slots)), 0);
  let last = false;
  // Beyond the end of a full read, that lane may hold more.
  while (!last && state.meter.budget > 0 && cursors.every(({ passed }) => passed < limit)) {
    if (queue.row.fences.length > 0) carryFences(state, queue, job);
    let next: Slot | undefined;
    for (const { slots, at } of cursors)
      if (at < slots.length && (!next || precedes(state, slots[at]!, next))) next = slots[at];
    last = !next;
    if (!next) break;
    const count = next.count > 1 ? countAlike(state, job, cursors, next) : 1;
    place(state, queue, job, takeMessage(state, queue, job, old, cursors, next.id, count));
  }
  // Afterwards, so that a seek of many topics still gets somewhere.
  state.meter.charge(pages * COST.page);
  state.pager.trim();
  return last;
}

/** Positions change, so each fence of the new backlog follows its end until the merge passes the old one. */
function carryFences({ queues, meter }: State, { row, backlog }: Queue, job: Job): void {
  const staged = queues.get(job.target)!.row;
  meter.charge(row.fences.length);
  staged.fences = row.fences.map(({ id, position }) => {
    const passed = job.from > position && staged.fences.find((each) => each.id === id);
    return passed || new Fence({ id, position: backlog.nextPosition });
  });
}

/** A sparse lane has a page loaded for each slot, and the next merge may load them again. */
function pagesOf(slots: readonly Slot[]): number {
  return new Set(slots.map(({ position }) => Math.floor(position / PAGE_SLOTS))).size || 1;
}

function costOf({ plain, note }: Slot): number {
  return plain && !note ? PLAIN_COST : MESSAGE_COST;
}

function precedes({ shards }: State, slot: Slot, other: Slot): boolean {
  const goesById =
    shards.count === 0 || slot.time === other.time || areOfOneGroup(slot.id, other.id);
  return goesById ? slot.id < other.id : slot.time < other.time;
}

/** How many messages of a run are sure to come next and to fare alike, within the budget. */
function countAlike({ meter }: State, job: Job, cursors: Cursor[], run: Slot): number {
  if (!run.plain || run.lease !== 0 || job.snapshot !== 0) return 1;
  const cost = costOf(run) + Math.floor(cursors.length / COST.glances);
  let count = Math.min(run.count, Math.ceil(meter.budget / cost), job.lastMessageId - run.id + 1);
  for (const { slots, at, leadsThere } of cursors) {
    const slot = slots[at];
    if (slot === run && run.time >= job.time && typeof leadsThere !== 'boolean') return 1;
    if (slot && slot !== run && slot.id >= run.id) count = Math.min(count, slot.id - run.id);
  }
  return count > 1 && areOfOneGroup(run.id, run.id + count - 1) ? count : 1;
}

/** Moves past one message in each lane that has it next, or past `count` that only one lane has. */
function takeMessage(
  state: State,
  queue: Queue,
  job: Job,
  old: Backlog,
  cursors: Cursor[],
  id: number,
  count: number,
): Found {
  const found: Found = { own: undefined, replayed: undefined };
  state.meter.charge(count * Math.floor(cursors.length / COST.glances));
  for (const cursor of cursors) {
    const { source, backlog } = cursor;
    const head = cursor.slots[cursor.at];
    if (head?.id !== id) continue;
    const slot = head.count > count ? backlog.get(head.position, count)! : head;
    if (slot === head) cursor.at++;
    cursor.passed += count;
    backlog.pass(slot);
    (source ?? job).from = slot.end;
    state.meter.budget -= count * costOf(slot);
    const wanted = slot.time >= job.time && slot.id <= job.lastMessageId;
    if (!source) found.own = slot;
    else if (!wanted || (slot.lease !== 0 && hasCopy(state, job, old, slot.lease))) continue;
    else if (found.own || reaches(state, queue, cursor, slot)) found.replayed = slot;
  }
  return found;
}

/** A transaction's message reached queues under a later id, so the merge meets that copy later. */
function hasCopy({ meter }: State, job: Job, old: Backlog, id: number): boolean {
  let [low, high] = [job.from, old.nextPosition];
  // The first look mostly settles it, as the copy has been acked with all before it.
  for (let at = low; low < high; at = Math.floor((low + high) / 2)) {
    meter.charge(MESSAGE_COST);
    const [slot] = old.find(WITH_BODY, at, 1);
    if (slot?.id === id) return true;
    if (slot && slot.id < id) low = slot.position + 1;
    else high = at;
  }
  return false;
}

function place(state: State, queue: Queue, job: Job, { own, replayed }: Found): void {
  const slot = own ?? replayed;
  if (!slot) return;
  if (replayed || staysUnacked(state, job, slot)) {
    placeSlot(queue, backInLine(slot), slot.plain ? undefined : state.readMessage(slot), state.now);
  } else if (queue.settings.retainAcked) {
    const retained = new Slot(slot);
    retained.state = RETAINED;
    queue.backlog.append(retained);
  } else if (slot.state !== RETAINED) {
    queue.countDrop('seek');
  }
}

function backInLine(slot: Slot): Arrival {
  const { note } = slot;
  if (!note?.parked && !note?.deferred) return slot;
  return { ...slot, note: new Note({ ...note, parked: false, deferred: false }) };
}

/** For a message of the old backlog that no other source replays. */
function staysUnacked(state: State, job: Job, slot: Slot): boolean {
  if (slot.id > job.lastMessageId) return true;
  if (job.snapshot === 0) return slot.time >= job.time;
  // A snapshot says nothing of later messages that came by another way, nor of any once it is deleted.
  const { lastCopiedId = 0, copiedTime = 0 } = state.queues.get(job.snapshot)?.snapshot ?? {};
  const isLater = slot.id > lastCopiedId || slot.time >= (copiedTime || Infinity);
  return isLater && slot.state !== RETAINED;
}

function reaches(state: State, queue: Queue, cursor: Cursor, slot: Slot): boolean {
  const source = cursor.source!;
  const snapshot = state.queues.get(source.queue)?.snapshot;
  const isCopied =
    snapshot && slot.id <= snapshot.lastCopiedId && slot.time <= (snapshot.copiedTime || Infinity);
  if (isCopied && snapshot.source === queue.id) return true;
  if (cursor.leadsThere === undefined) cursor.leadsThere = leadsTo(state, source, queue);
  if (cursor.leadsThere !== null) return cursor.leadsThere;
  const message = state.readMessage(slot);
  const topics = topicsOf(state, source);
  // Once its topics are deleted there is no binding left to ask.
  if (topics.length === 0) return snapshot?.source === queue.id;
  const subject = subjectOf(state, slot, message, slot.note?.deaths);
  return topics.some((topic) => state.route(topic, message, subject).targets?.includes(queue));
}

/** Null if each message has to be routed. */
function leadsTo(state: State, source: Source, queue: Queue): boolean | null {
  const topics = topicsOf(state, source);
  if (state.isLevel1 || topics.length === 0) return null;
  const routes = topics.map((topic) => state.route(topic, NO_KEYS));
  if (routes.some(({ usedKeys, metFilter }) => usedKeys || metFilter)) return null;
  return routes.some(({ targets }) => targets?.includes(queue));
}

function topicsOf({ catalog }: State, source: Source): TopicNode[] {
  return source.topics.flatMap((id) => catalog.topicsById.get(id) ?? []);
}

/** These topics, and every one with a path of bindings to them. */
export function upstreamTopics(first: readonly TopicNode[]): TopicNode[] {
  const topics = new Set(first);
  for (const { incoming } of topics) for (const { source } of incoming) topics.add(source);
  return [...topics];
}

/** As `upstreamTopics`, paid for. */
export function upstreamOf(state: State, first: readonly TopicNode[]): TopicNode[] {
  const topics = upstreamTopics(first);
  state.meter.charge(topics.reduce((links, { incoming }) => links + incoming.size, first.length));
  return topics;
}

/** Throws unless a seek may bring in what these topics have kept. */
export function checkReplay(topics: readonly TopicNode[], scopes: Scopes | null): void {
  const retaining = topics.filter(({ partitions }) => partitions.length > 0);
  const count = retaining.reduce((sum, { partitions }) => sum + partitions.length, 0);
  if (count > LIMITS.seekTopics) {
    const message = `The seek would replay ${count} topics or partitions, and the limit is ${LIMITS.seekTopics}.`;
    throw new WherryError('TOO_LARGE', message, { resource: 'topic' });
  }
  if (!scopes || retaining.every(({ settings }) => inScopes(scopes.patterns, settings))) return;
  const message =
    'The seek would replay a topic that leads to this subscription, and that the user may not consume.';
  throw new WherryError('FORBIDDEN', message, { resource: 'topic' });
}

/** Throws unless each source is at rest in one of the subscription's homes, which then replays it. */
function checkGathered({ queues }: State, queue: Queue, sources: readonly Source[]): void {
  for (const { queue: id } of sources) {
    const source = queues.get(id)!;
    const isMoving = source.row.home?.from != null;
    if (isMoving || (source.row.away && !homesOf(queue).includes(homesOf(source)[0]!)))
      throw problem('moving', queue.settings.name);
  }
}

function historiesOf(topics: readonly TopicNode[]): Source[] {
  return topics.flatMap(({ partitions, id }) =>
    partitions.map((queue) => new Source({ queue: queue.id, topics: [id] })),
  );
}

function snapshotSource(
  queue: Queue,
  snapshotQueue: Queue,
  upstream: readonly TopicNode[],
): Source {
  const { snapshot, source, topics, startTime } = snapshotQueue.snapshot!;
  if (startTime === 0)
    throw new WherryError('PRECONDITION', `Snapshot "${snapshot!.name}" is still being taken.`);
  if (source !== queue.id && !upstream.some(({ id }) => topics.includes(id))) {
    const message = `Snapshot "${snapshot!.name}" is of a topic that subscription "${queue.settings.name}" is not bound to.`;
    throw new WherryError('PRECONDITION', message, { resource: 'snapshot' });
  }
  return new Source({ queue: snapshotQueue.id, topics });
}
