import { Binding, type Namespace, Subscription, TenantLimits, Topic } from '#gen/api';
import { type Delete, OwedMark, QueueKind, type Rebind, TopicRow } from '#gen/state';
import type { Created } from '../../model/broker.js';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { sameMessage } from '../../model/same-message.js';
import { bytesOfBinding, checkRoom } from '../catalog/catalog.js';
import { checkSettingsRoom } from '../catalog/room.js';
import { identityOf, type Link, type TopicNode } from '../catalog/topic-node.js';
import { trash } from '../jobs/job.js';
import { COST } from '../meter.js';
import { ROW } from '../row-keys.js';
import type { Origin, World } from '../state.js';
import { firstStamp, nextStamp } from './stamps.js';

export function createTopic(world: World, settings: Topic): Created<Topic> {
  const { catalog } = world;
  let topic = catalog.findTopic(settings);
  const created = !topic;
  if (!topic) {
    const count = catalog.spaces.get(settings.namespace)?.topics.size ?? 0;
    checkRoom(count, LIMITS.topicsPerNamespace, `Namespace "${settings.namespace}"`, 'topics');
    checkSettingsRoom(world, settings.namespace, Topic.encode(settings).len);
    settings.stamp = firstStamp(world, world.newId(), settings.stamp);
    topic = catalog.addTopic(new TopicRow({ topic: settings }));
    setRetention(world, topic, settings.retentionMs);
  }
  topic.row.declaredTerm = world.term;
  world.meter.charge(topic.settingsBytes / COST.bytesHashed);
  catalog.saveTopic(topic);
  return { resource: topic.settings, created };
}

/** Undefined if another update came first. */
export function updateTopic(world: World, settings: Topic): Topic | undefined {
  const topic = world.catalog.topic(settings);
  const stamp = nextStamp(world, topic.settings.stamp!, settings.stamp!);
  if (!stamp) return undefined;
  if (settings.schema && !topic.settings.schema && topic.incoming.size > 0)
    throw unchecked(settings.name);
  checkSettingsRoom(world, settings.namespace, Topic.encode(settings).len, topic.settingsBytes);
  settings.stamp = stamp;
  topic.row.topic = settings;
  setRetention(world, topic, settings.retentionMs);
  world.meter.charge(topic.links.size / COST.glances);
  for (const each of topic.links.values()) reviewRetention(world, each);
  world.catalog.saveTopic(topic);
  return settings;
}

/** A schema is checked as a message is published, and not as it is routed. */
function unchecked(name: string): WherryError {
  const message = `Topic "${name}" cannot both have a schema and be bound to another topic, whose messages would pass unchecked.`;
  return new WherryError('PRECONDITION', message, { resource: 'topic', field: 'schema' });
}

export function deleteTopic(world: World, { name, ifUnused }: Delete): void {
  const topic = world.catalog.topic(name!);
  if (ifUnused && topic.links.size > 0) {
    throw new WherryError('PRECONDITION', `Topic "${name!.name}" is in use: it has bindings.`, {
      resource: 'topic',
      field: 'ifUnused',
    });
  }
  removeTopic(world, topic);
}

export function removeTopic(world: World, topic: TopicNode): void {
  removeLinks(world, unregister(world, topic));
}

export function bind(world: World, binding: Binding, origin: Origin): boolean {
  const source = world.catalog.topic({ namespace: binding.namespace, name: binding.topic });
  const target = {
    namespace: binding.targetNamespace,
    name: binding.subscription || binding.targetTopic,
  };
  if (binding.subscription !== '') world.use(target, origin);
  else if (world.catalog.topic(target).settings.schema) throw unchecked(target.name);
  const existing = source.links.get(identityOf(binding));
  if (!existing) checkBindingRoom(source, 1);
  if (!existing || binding.name !== '')
    checkSettingsRoom(world, binding.namespace, bytesOfBinding(binding), existing?.bytes);
  return link(world, source, binding);
}

/** False if the binding is no longer the one that the change was made from. */
export function rebind(world: World, { binding, id, removes }: Rebind, origin: Origin): boolean {
  const source = world.catalog.topic({ namespace: binding!.namespace, name: binding!.topic });
  if ((source.links.get(identityOf(binding!))?.id ?? 0) !== id) return false;
  (removes ? unbind : bind)(world, binding!, origin);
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
export function link(world: World, source: TopicNode, binding: Binding): boolean {
  const { catalog } = world;
  const existing = source.links.get(identityOf(binding));
  if (existing) {
    if (binding.name === '' || sameMessage(Binding, existing.binding, binding)) return false;
    removeLink(world, existing);
  }
  const id = world.newId();
  catalog.addLink(id, binding);
  catalog.saveBinding(id, binding);
  return true;
}

export function unbind(world: World, binding: Binding, origin: Origin): boolean {
  const source = world.catalog.findTopic({ namespace: binding.namespace, name: binding.topic });
  const existing = source?.links.get(identityOf(binding));
  if (!existing) return false;
  if (existing.queue) world.use(existing.queue.settings, origin);
  removeLinks(world, [existing]);
  return true;
}

/** An auto-delete topic goes with its last binding, which may take more bindings with it. */
export function removeLinks(world: World, first: Iterable<Link>): void {
  const links = new Set(first);
  for (const each of links) {
    const { source } = each;
    removeLink(world, each);
    reviewRetention(world, each);
    if (
      !source.settings.autoDelete ||
      source.links.size > 0 ||
      !world.catalog.topicsById.has(source.id)
    )
      continue;
    for (const next of unregister(world, source)) links.add(next);
  }
}

/** A topic or subscription can have more bindings than one checkpoint should delete. */
function removeLink(world: World, each: Link): void {
  const { catalog, meter } = world;
  const {
    queue,
    binding: { topic, mark },
  } = each;
  if (queue?.owed && mark && !queue.row.owedMarks.some((other) => other.topic === topic)) {
    queue.row.owedMarks.push(new OwedMark({ topic, mark }));
    world.touch(queue);
  }
  catalog.removeLink(each);
  if (meter.hasRoom) catalog.erase(ROW.binding + each.id);
  else world.meta.deadBindings.push(each.id);
  meter.charge(COST.binding);
}

export function setQuota(world: World, { name, maxBytes, keepMaxBytes, limits }: Namespace): void {
  const space = world.catalog.space(name);
  if (!keepMaxBytes) space.maxBytes = maxBytes;
  if (limits) space.limits = TenantLimits.encode(limits).len > 0 ? limits : undefined;
  world.catalog.saveQuota(space);
  world.catalog.forgetIfEmpty(name);
}

export function openHistory(world: World, topic: TopicNode): void {
  const history = world.queues.get(topic.row.history)!;
  history.settings = new Subscription({ retentionMs: topic.settings.retentionMs });
  history.countIn(topic.space);
  world.catalog.setTap(history, [topic.id], true);
}

function setRetention(world: World, topic: TopicNode, retentionMs: number): void {
  const history = world.queues.get(topic.row.history);
  if (retentionMs > 0) {
    const queue = history ?? world.newQueue(QueueKind.QUEUE_KIND_HISTORY, topic.space.name);
    topic.row.history = queue.id;
    world.touch(queue);
    openHistory(world, topic);
  } else if (history) {
    topic.row.history = 0;
    world.catalog.setTap(history, [topic.id], false);
    trash(world, history);
  }
}

/** Messages that only the topic's retention kept may now be due. */
function reviewRetention(world: World, { queue }: Link): void {
  if (!queue?.settings.retainWithTopics) return;
  if (world.meter.hasRoom) world.touch(queue);
  else world.observer?.queueChanged(queue);
}

/** Takes the topic out of the catalog, and gives the bindings that must follow it. */
function unregister(world: World, topic: TopicNode): Link[] {
  setRetention(world, topic, 0);
  world.catalog.removeTopic(topic);
  world.meter.charge(COST.queue);
  return [...topic.links.values(), ...topic.incoming];
}
