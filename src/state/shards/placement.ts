// The root gives each new queue a home, beside the others that one message can reach.
import { Overflow, TopicKind } from '#gen/api';
import { Home } from '#gen/state';
import { ROOT } from '../../model/shards.js';
import type { ResolvedBinding, TopicNode } from '../catalog/topic-node.js';
import { COST } from '../meter.js';
import type { Queue } from '../queue/queue.js';
import { ROW, splitRowKey } from '../row-keys.js';
import type { State } from '../state.js';
import { homesOf, setHome, settleIn } from './homes.js';

/** A further one replaces the last, so keys that change slices at both can lose their order. */
const FENCES_MAX = 64;

/** A subscription this young follows its first binding, as clients declare first and bind next. */
const YOUNG_MS = 60_000;

/** After each command: places what it made, whose ids are above `lastId`, and announces its changes. */
export function finishCatalogChanges(state: State, lastId: number): void {
  const { catalog, meta, shards } = state;
  const { noted } = catalog;
  if (!noted?.size) return;
  for (const key of noted.keys()) placeRow(state, key, lastId);
  catalog.noted = new Map();
  meta.catalogVersion++;
  for (const observer of shards.observers) observer.catalogChanged?.(noted);
}

/** The shard that takes those of its publishes that reach several, or none. */
export function shardOfTopic({ shards }: State, { row, id }: TopicNode): number {
  return row.shard ?? id % shards.count;
}

/** It must not be moving already, and the shard must not be one of its homes. */
export function beginMove(state: State, queue: Queue, shard: number, pinned: boolean): void {
  const [from, ...slices] = homesOf(queue);
  const { move = 0, fences = [] } = queue.row.home ?? {};
  const home = new Home({ shards: [shard, ...slices], from, move: move + 1, pinned, fences });
  setHome(state, queue, home);
  if (queue.topic) addSlices(state, queue.topic);
}

export function canMove({ row }: Queue, shard: number): boolean {
  return !row.home || (row.home.from === null && !row.home.shards.includes(shard));
}

function placeRow(state: State, key: string, lastId: number): void {
  const { catalog, queues } = state;
  const [prefix, id] = splitRowKey(key);
  const queue = queues.get(id);
  if (prefix === ROW.topic && catalog.topicsById.has(id)) {
    placePartitions(state, catalog.topicsById.get(id)!, lastId);
  } else if (prefix === ROW.subscription && queue?.isSubscription) {
    placeSubscription(state, queue, id > lastId);
  } else if (prefix === ROW.binding && catalog.linksById.has(id)) {
    follow(state, catalog.linksById.get(id)!, lastId);
  }
}

function placePartitions(state: State, topic: TopicNode, lastId: number): void {
  const { partitions } = topic;
  if (!partitions.some(({ id, row }) => id > lastId && !row.home)) return;
  const first = claimShard(state, topic, state.shards.leastLoaded());
  for (const [index, queue] of partitions.entries()) {
    const shards = [(first + index) % state.shards.count];
    if (queue.id > lastId && !queue.row.home) settleIn(state, queue, new Home({ shards }));
  }
  addSlices(state, topic);
}

function placeSubscription(state: State, queue: Queue, isNew: boolean): void {
  const { shards } = state;
  const isRelabelled = shards.label(queue);
  if (!isRelabelled && !isNew) return;
  const company = shards.companyOf(queue);
  state.meter.charge(company.length / COST.glances);
  const other = company.find((each) => each !== queue);
  if (!isNew) {
    const [shard = ROOT] = other ? homesOf(other) : [];
    if (shard !== ROOT && canMove(queue, shard)) beginMove(state, queue, shard, false);
    return;
  }
  const [link] = queue.incoming;
  const shard = other ? homesOf(other)[0] : link && shardBeside(state, link);
  const home = new Home({ shards: [shard ?? shards.leastLoaded()] });
  // A seek to its start time has begun here.
  if (queue.row.job && home.shards[0] !== ROOT) beginMove(state, queue, home.shards[0]!, false);
  else settleIn(state, queue, home);
}

function follow(state: State, link: ResolvedBinding, lastId: number): void {
  const { queue, source, topic } = link;
  if (topic) {
    const shard = source.row.shard ?? topic.row.shard ?? state.shards.leastLoaded();
    for (const each of [source, topic]) claimShard(state, each, shard);
  }
  if (!queue) return;
  const { row, settings, incoming } = queue;
  const isFree =
    queue.id <= lastId &&
    incoming.size === 1 &&
    !row.home?.pinned &&
    settings.placement === '' &&
    settings.stamp!.createTime > state.now - YOUNG_MS;
  const shard = isFree && source.partitions.length <= 1 ? shardBeside(state, link) : undefined;
  if (shard !== undefined && canMove(queue, shard)) beginMove(state, queue, shard, false);
  const [own] = homesOf(queue);
  claimShard(state, source, own === ROOT ? state.shards.leastLoaded() : own!);
  slice(state, queue, source, false);
}

/** Undefined if no message that reaches its subscription is known to reach another queue. */
export function shardBeside(state: State, link: ResolvedBinding): number | undefined {
  const { source, binding } = link;
  const { kind } = source.settings;
  const isKeyed = kind === TopicKind.TOPIC_KIND_DIRECT || kind === TopicKind.TOPIC_KIND_PATTERN;
  let [beside] = source.partitions;
  for (const { queue } of isKeyed ? source.linksWithKey(binding.key) : source.links.values()) {
    if (beside) break;
    state.meter.charge(1);
    if (queue !== link.queue && queue?.row.home) beside = queue;
  }
  const shard = beside ? homesOf(beside)[0] : isKeyed ? undefined : source.row.shard;
  return shard === ROOT ? undefined : (shard ?? undefined);
}

/** Deduplication ids are kept there, so it never changes. */
function claimShard(state: State, topic: TopicNode, shard: number): number {
  if (topic.row.shard !== null) return topic.row.shard;
  topic.row.shard = shard;
  state.catalog.saveTopic(topic);
  return shard;
}

/** For a topic whose keys have changed partitions, or whose partitions have changed shards. */
function addSlices(state: State, topic: TopicNode): void {
  state.meter.charge(topic.links.size / COST.glances);
  for (const { queue } of topic.links.values()) if (queue) slice(state, queue, topic, true);
}

function slice(state: State, queue: Queue, topic: TopicNode, keysMove: boolean): void {
  const { home } = queue.row;
  if (!home || topic.partitions.length <= 1) return;
  const { partitions } = topic;
  state.meter.charge(partitions.length / COST.glances);
  // The shard that it is leaving cannot take a slice until it has left.
  const besides = staysWhole(queue) && home.shards.length === 1 ? [] : partitions.flatMap(homesOf);
  const added = besides.filter((shard) => shard !== ROOT && shard !== home.from);
  const shards = [...new Set([...home.shards, ...added])];
  const isFenced = keysMove && queue.settings.ordered && shards.length > 1;
  if (shards.length === home.shards.length && !isFenced) return;
  const fences = isFenced
    ? [...new Set([...home.fences.slice(0, FENCES_MAX - 1), state.meta.catalogVersion + 1])]
    : home.fences;
  setHome(state, queue, new Home({ ...home, shards, fences }));
}

/** Slices could not keep these promises between them. */
function staysWhole({ settings }: Queue): boolean {
  const { maxMessages, maxBytes, overflow } = settings;
  return (
    settings.singleActiveConsumer ||
    settings.exclusive ||
    settings.placement !== '' ||
    settings.maxDeliveriesPerSecond > 0 ||
    overflow === Overflow.OVERFLOW_DROP_OLDEST ||
    (maxMessages ?? maxBytes) !== null
  );
}
