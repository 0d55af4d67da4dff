// Which shard takes a publish. Any would store it rightly, by way of outboxes. The one that it reaches is fastest.
import { fieldsOf } from '../../model/encoded-message.js';
import { LIMITS } from '../../model/limits.js';
import type { Publish } from '../../model/messaging.js';
import { partitionOf } from '../../model/partitioner.js';
import { ROOT } from '../../model/shards.js';
import type { TopicNode } from '../../state/catalog/topic-node.js';
import { derivesIds } from '../../state/operations/deduplication.js';
import type { Routable, Route } from '../../state/routing/router.js';
import { intakeOf } from '../../state/shards/homes.js';
import { shardOfTopic } from '../../state/shards/placement.js';
import type { State } from '../../state/state.js';
import { hasKey, NO_KEY } from '../../state/streams/placement.js';
import { DEFAULT_NAMESPACE } from '../../model/names.js';

/** The router forgets its routes when a home changes. Undefined for one that reaches several shards. */
const INTAKES = new WeakMap<Route, number | undefined>();

/** The one shard that takes whatever of a topic cannot be split up, and so has its deduplication ids. */
export function commonIntake(state: State, topic: TopicNode): number {
  return topic.id <= state.meta.lastRootTopic ? ROOT : shardOfTopic(state, topic);
}

/** For a topic of at most one partition. Undefined if it reaches several shards. */
export function intakeByKeys(state: State, topic: TopicNode, keys: Routable): number | undefined {
  return intakeOfRoute(state, topic, state.catalog.router.route(topic, keys));
}

/** One shard for all, or one for each message. Undefined if all must go to the `commonIntake`. */
export function intakesOf(
  state: State,
  topic: TopicNode,
  { messages, allOrNothing }: Publish,
  publisher: string,
): number | number[] | undefined {
  const { partitions } = topic;
  if (derivesIds(topic)) return undefined;
  let shards: number[] | undefined;
  let [first, steps] = [shardOfTopic(state, topic), 0];
  let last: { key: string; shard: number | undefined } | undefined;
  for (let index = 0; index < messages.length; index++) {
    const fields = fieldsOf(messages[index]!);
    if (fields.deduplicationId !== '') return undefined;
    const key = partitions.length > 1 ? fields.orderingKey : fields.routingKey;
    if (last?.key !== key || fields.extraRoutingKeys.length > 0) {
      const route = partitions.length > 1 ? undefined : state.catalog.router.route(topic, fields);
      // This work is outside the budget of apply.
      if (route && !INTAKES.has(route) && (steps += route.steps) > LIMITS.routingSteps)
        return undefined;
      const shard = route
        ? intakeOfRoute(state, topic, route)
        : intakeOf(partitions[partitionOf(fields, publisher, partitions.length)]!);
      last = { key: fields.extraRoutingKeys.length > 0 ? `${key}\0` : key, shard };
    }
    if (last.shard === undefined) return undefined;
    if (index === 0) first = last.shard;
    if (last.shard !== first) shards ??= Array<number>(index).fill(first);
    shards?.push(last.shard);
  }
  return shards && allOrNothing && partitions.length <= 1 ? undefined : (shards ?? first);
}

/** The publisher's own partition, if the topic has several and none of the messages has a key. */
export function keylessPartition(
  { partitions }: TopicNode,
  { messages }: Publish,
  publisher: string,
): number | undefined {
  if (partitions.length <= 1 || messages.some((message) => hasKey(fieldsOf(message))))
    return undefined;
  return partitionOf(NO_KEY, publisher, partitions.length);
}

/** Whether a member with this shard's own catalog could have chosen it. */
export function belongsHere(state: State, publish: Publish): boolean {
  const { namespace, name } = publish.destination;
  const ref = { namespace: namespace || DEFAULT_NAMESPACE, name };
  const { self } = state.shards;
  if (publish.to !== 'topic') return state.catalog.findSubscription(ref) !== undefined;
  const topic = state.catalog.findTopic(ref);
  if (!topic) return false;
  if (self === commonIntake(state, topic)) return true;
  if (topic.partitions.length > 1) return topic.partitions.some((each) => intakeOf(each) === self);
  return intakesOf(state, topic, publish, '') === self;
}

function intakeOfRoute(state: State, topic: TopicNode, route: Route): number | undefined {
  if (INTAKES.has(route)) return INTAKES.get(route);
  const shards = new Set(route.targets?.map(intakeOf));
  const [shard = shardOfTopic(state, topic)] = shards;
  INTAKES.set(route, shards.size > 1 ? undefined : shard);
  return INTAKES.get(route);
}
