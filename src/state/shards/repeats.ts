import { hash } from 'node:crypto';
import type { Envelope } from '#gen/state';
import { leadingBody } from '../../model/encoded-message.js';
import type { Arrival } from '../backlog/slot.js';
import type { TopicNode } from '../catalog/topic-node.js';
import { upstreamOf } from '../jobs/seek.js';
import { COST } from '../meter.js';
import {
  type Deduplicator,
  type DerivedIds,
  deduplicatorOf,
  deduplicatorOfTopic,
  idCost,
  idKeyOf,
} from '../operations/deduplication.js';
import type { Queue } from '../queue/queue.js';
import type { State } from '../state.js';
import { Message } from '#gen/api';

export type FindTopic = (name: string) => TopicNode | undefined;

/**
 * A slot has its topic's name but not its namespace, and bindings cross those. A name that two topics
 * could have given it finds none, since the ids of the wrong one would drop messages.
 */
export function topicsBehind(state: State, queue: Queue): FindTopic {
  const { catalog, meter } = state;
  const sources = queue.topic ? [queue.topic] : [...queue.incoming].map(({ source }) => source);
  const upstream = upstreamOf(state, sources);
  const namespaces = [...new Set(upstream.map(({ space }) => space.name)).add(queue.row.namespace)];
  return (name) => {
    meter.charge(namespaces.length / COST.glances);
    const topics = namespaces.flatMap((namespace) => catalog.findTopic({ namespace, name }) ?? []);
    return topics.length === 1 ? topics[0] : undefined;
  };
}

/**
 * The shard that took a publish knows only the deduplication ids that came through it, so the home
 * looks again, and remembers. An id that it has for this very message is no repeat.
 */
export function isRepeat(
  state: State,
  queue: Queue,
  topic: TopicNode | undefined,
  { id, topic: name, size }: Arrival,
  envelope: Envelope,
  encoded: Uint8Array,
): boolean {
  const { memos, meter, now } = state;
  const deduplicators: Deduplicator[] = topic ? [deduplicatorOfTopic(topic)] : [];
  if (queue.isSubscription && (name === '' || queue.settings.deduplicateRouted))
    deduplicators.push(deduplicatorOf(queue));
  const derived: DerivedIds = {
    externalId: () => Message.decode(encoded).externalId,
    bodyHash: () => {
      meter.charge(size / COST.bytesHashed);
      return hash('sha256', leadingBody(encoded));
    },
  };
  const fresh: [string, Deduplicator][] = [];
  for (const by of deduplicators) {
    const key = idKeyOf(by, envelope, derived);
    if (key === undefined) continue;
    meter.charge(idCost(key.length));
    const first = memos.firstMessageOf(key, now);
    if (first === undefined) fresh.push([key, by]);
    else if (first !== id) return true;
  }
  for (const [key, { settings }] of fresh)
    memos.rememberId(key, id, now, settings.deduplicationWindowMs, settings.namespace);
  return false;
}
