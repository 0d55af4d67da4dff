import { Binding, type Namespace, TenantLimits, type Topic } from '#gen/api';
import { type Delete, OwedMark, type Rebind, TopicRow } from '#gen/state';
import type { Created } from '../../model/broker.js';
import { invalid } from '../../model/checks.js';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { sameMessage } from '../../model/same-message.js';
import { bytesOfBinding, bytesOfTopic, checkRoom } from '../catalog/catalog.js';
import { checkSettingsRoom } from '../catalog/room.js';
import { identityOf, type ResolvedBinding, type TopicNode } from '../catalog/topic-node.js';
import { COST } from '../meter.js';
import { ROW } from '../row-keys.js';
import type { Origin, State } from '../state.js';
import { dropPartitions, fitPartitions } from '../streams/partitions.js';
import { firstStamp, nextStamp } from './stamps.js';
import { countAllowances, forgetAllowances } from '../shards/allowances.js';

export function createTopic(state: State, settings: Topic): Created<Topic> {
  const { catalog } = state;
  let topic = catalog.findTopic(settings);
  const created = !topic;
  if (!topic) {
    const count = catalog.namespaces.get(settings.namespace)?.topics.size ?? 0;
    checkRoom(count, LIMITS.topicsPerNamespace, `Namespace "${settings.namespace}"`, 'topics');
    checkSettingsRoom(state, settings.namespace, bytesOfTopic(settings));
    settings.stamp = firstStamp(state, state.newId(), settings.stamp);
    topic = catalog.addTopic(new TopicRow({ topic: settings }));
    fitPartitions(state, topic);
  }
  topic.row.declaredTerm = state.term;
  state.meter.charge(topic.settingsBytes / COST.bytesHashed);
  catalog.saveTopic(topic, created);
  return { resource: topic.settings, created };
}

/** Undefined if another update came first. */
export function updateTopic(state: State, settings: Topic): Topic | undefined {
  const topic = state.catalog.topic(settings);
  const stamp = nextStamp(state, topic.settings.stamp!, settings.stamp!);
  if (!stamp) return undefined;
  checkTopicUpdate(topic, settings);
  checkSettingsRoom(state, settings.namespace, bytesOfTopic(settings), topic.settingsBytes);
  settings.stamp = stamp;
  changeTopic(state, topic, settings);
  return settings;
}

export function checkTopicUpdate(topic: TopicNode, settings: Topic): void {
  if (settings.schema && !topic.settings.schema && topic.incoming.size > 0)
    throw unchecked(settings.name);
  if (settings.partitions < topic.settings.partitions)
    throw invalid(
      'partitions',
      `the topic has ${topic.settings.partitions}, and none can be removed`,
    );
}

/** In a shard: makes it as the root has it. */
export function copyTopic(state: State, topic: TopicNode, row: TopicRow): void {
  const ids = row.history === 0 ? row.partitions : [row.history];
  if (topic.partitions[0]?.id !== ids[0]) dropPartitions(state, topic);
  topic.row.shard = row.shard;
  changeTopic(state, topic, row.topic!, (partition) => ids[partition]!);
}

function changeTopic(
  state: State,
  topic: TopicNode,
  settings: Topic,
  idOf?: (partition: number) => number,
): void {
  topic.row.topic = settings;
  fitPartitions(state, topic, idOf);
  state.meter.charge(topic.links.size / COST.glances);
  for (const each of topic.links.values()) reviewRetention(state, each);
  state.catalog.saveTopic(topic);
}

/** A schema is checked as a message is published, and not as it is routed. */
function unchecked(name: string): WherryError {
  const message = `Topic "${name}" cannot both have a schema and be bound to another topic, whose messages would pass unchecked.`;
  return new WherryError('PRECONDITION', message, { resource: 'topic', field: 'schema' });
}

export function deleteTopic(state: State, { name, ifUnused }: Delete): void {
  const topic = state.catalog.topic(name!);
  if (ifUnused) checkUnbound(topic);
  removeTopic(state, topic);
}

export function checkUnbound({ links, settings }: TopicNode): void {
  if (links.size === 0) return;
  throw new WherryError('PRECONDITION', `Topic "${settings.name}" is in use: it has bindings.`, {
    resource: 'topic',
    field: 'ifUnused',
  });
}

export function removeTopic(state: State, topic: TopicNode): void {
  removeLinks(state, unregister(state, topic));
}

export function bind(state: State, binding: Binding, origin: Origin): boolean {
  const source = state.catalog.topic({ namespace: binding.namespace, name: binding.topic });
  const target = {
    namespace: binding.targetNamespace,
    name: binding.subscription || binding.targetTopic,
  };
  if (binding.subscription !== '') state.manage(target, origin);
  else if (state.catalog.topic(target).settings.schema) throw unchecked(target.name);
  const existing = source.links.get(identityOf(binding));
  if (!existing) checkBindingRoom(source, 1);
  if (!existing || binding.name !== '')
    checkSettingsRoom(state, binding.namespace, bytesOfBinding(binding), existing?.bytes);
  return link(state, source, binding);
}

/** False if the binding is no longer the one that the change was made from. */
export function rebind(state: State, { binding, id, removes }: Rebind, origin: Origin): boolean {
  const source = state.catalog.topic({ namespace: binding!.namespace, name: binding!.topic });
  if ((source.links.get(identityOf(binding!))?.id ?? 0) !== id) return false;
  (removes ? unbind : bind)(state, binding!, origin);
  return true;
}

export function checkBindingRoom({ space }: TopicNode, more: number): void {
  checkRoom(
    space.bindingCount + more - 1,
    LIMITS.bindingsPerNamespace,
    `Namespace "${space.name}"`,
    'bindings',
  );
}

/** Both ends exist. False if the binding does too. */
export function link(state: State, source: TopicNode, binding: Binding): boolean {
  const { catalog } = state;
  const existing = source.links.get(identityOf(binding));
  if (existing) {
    if (binding.name === '' || sameMessage(Binding, existing.binding, binding)) return false;
    removeLink(state, existing);
  }
  const id = state.newId();
  catalog.addLink(id, binding);
  catalog.saveBinding(id, binding);
  return true;
}

export function unbind(state: State, binding: Binding, origin: Origin): boolean {
  const source = state.catalog.findTopic({ namespace: binding.namespace, name: binding.topic });
  const existing = source?.links.get(identityOf(binding));
  if (!existing) return false;
  if (existing.queue) state.manage(existing.queue.settings, origin);
  removeLinks(state, [existing]);
  return true;
}

/** An auto-delete topic goes with its last binding, which may take more bindings with it. */
export function removeLinks(state: State, first: Iterable<ResolvedBinding>): void {
  const links = new Set(first);
  for (const each of links) {
    const { source } = each;
    removeLink(state, each);
    reviewRetention(state, each);
    if (
      !source.settings.autoDelete ||
      !state.shards.isRoot ||
      source.links.size > 0 ||
      !state.catalog.topicsById.has(source.id)
    )
      continue;
    for (const next of unregister(state, source)) links.add(next);
  }
}

/** A topic or subscription can have more bindings than one checkpoint should delete. */
function removeLink(state: State, each: ResolvedBinding): void {
  const { catalog, meter } = state;
  const {
    queue,
    binding: { topic, mark },
  } = each;
  if (queue?.owed && mark && !queue.row.owedMarks.some((other) => other.topic === topic)) {
    queue.row.owedMarks.push(new OwedMark({ topic, mark }));
    state.touch(queue);
  }
  catalog.removeLink(each);
  if (meter.hasRoom) catalog.erase(ROW.binding + each.id);
  else state.meta.deadBindings.push(each.id);
  meter.charge(COST.binding);
}

export function setQuota(state: State, command: Namespace): void {
  const { name, maxBytes, keepMaxBytes, keepLimits } = command;
  const space = state.catalog.space(name);
  if (!keepMaxBytes) state.catalog.setQuota(space, maxBytes);
  if (space.maxBytes === 0) forgetAllowances(state, space);
  countAllowances(state, space);
  const kept = Object.entries(space.limits ?? {}).filter(([limit]) => keepLimits.includes(limit));
  const named = Object.entries(command.limits ?? {}).filter(
    ([limit]) => !keepLimits.includes(limit),
  );
  const limits = new TenantLimits(Object.fromEntries([...named, ...kept]));
  if (command.limits) space.limits = TenantLimits.encode(limits).len > 0 ? limits : undefined;
  state.catalog.saveQuota(space);
  state.catalog.forgetIfEmpty(name);
}

/** Messages that only the topic's retention kept may now be due. */
function reviewRetention(state: State, { queue }: ResolvedBinding): void {
  if (!queue?.settings.retainWithTopics) return;
  if (state.meter.hasRoom) state.touch(queue);
  else state.observer?.queueChanged(queue);
}

/** Takes the topic out of the catalog, and gives the bindings that must follow it. */
function unregister(state: State, topic: TopicNode): ResolvedBinding[] {
  dropPartitions(state, topic);
  state.catalog.removeTopic(topic);
  state.meter.charge(COST.queue);
  return [...topic.links.values(), ...topic.incoming];
}
