import { type Message, TopicKind } from '#gen/api';
import { LIMITS } from '../../model/limits.js';
import type { ResolvedBinding, TopicNode } from '../catalog/topic-node.js';
import type { Queue } from '../queue/queue.js';
import { Subject } from './predicate.js';
import { OUT_OF_STEPS, Steps } from './steps.js';
import { chooseByHash } from './hash-choice.js';

const CACHED_TARGETS_MAX = 100_000;
/** Keys for patterns are often unique, and a search for a few targets costs less than remembering it. */
const CACHED_BY_KEY_FROM = 8;
const TOPIC_STEPS = 8;
const LINK_STEPS = 4;
const TARGET_STEPS = 8;

export interface Routable {
  readonly routingKey: string;
  readonly extraRoutingKeys: readonly string[];
}

/** For asking where a topic leads whatever the message. */
export const NO_KEYS: Routable = { routingKey: '', extraRoutingKeys: [] };

/** Gives what filters test. It is called only if one needs it. */
export type LoadSubject = (steps: Steps) => Pick<Message, 'data' | 'attributes' | 'attributeTypes'>;

export interface Route {
  /** Each once, in order of id. Undefined if finding them takes too many steps. */
  readonly targets: readonly Queue[] | undefined;
  /** What the search took, also when it is answered from the cache. */
  readonly steps: number;
  /** What the targets turned out to depend on. */
  readonly usedKeys: boolean;
  readonly metFilter: boolean;
}

/** One search for targets. */
class Walk {
  readonly keys: readonly string[];
  readonly targets: Queue[] = [];
  readonly onward: TopicNode[] = [];
  subject: Subject | undefined = undefined;
  usedKeys = false;
  /** Its key is that of a binding to a direct topic. */
  matchedExactly = false;
  metFilter = false;

  constructor(
    { routingKey, extraRoutingKeys }: Routable,
    readonly load: LoadSubject | undefined,
    readonly steps: Steps,
    readonly splitsPaths: boolean,
  ) {
    this.keys = extraRoutingKeys.length === 0 ? [routingKey] : [routingKey, ...extraRoutingKeys];
  }
}

/** Finds the queues that a message reaches. */
export class Router {
  private stepsMax = Infinity;
  private splitsPaths = false;
  /** Results that depend on nothing, and those that depend on the routing key alone. */
  private readonly fixed = new Map<TopicNode, Route>();
  private readonly byKey = new Map<TopicNode, Map<string, Route>>();
  private cachedTargets = 0;

  enterLevel2(): void {
    this.stepsMax = LIMITS.routingSteps;
    this.splitsPaths = true;
    this.forget();
  }

  /** Call this when a topic or binding changes. */
  forget(): void {
    if (this.cachedTargets === 0) return;
    this.fixed.clear();
    this.byKey.clear();
    this.cachedTargets = 0;
  }

  /** Without `load`, it is for a whole batch, and a filter counts as both passing and failing. */
  route(topic: TopicNode, message: Routable, load?: LoadSubject): Route {
    const known =
      this.fixed.get(topic) ??
      (message.extraRoutingKeys.length === 0
        ? this.byKey.get(topic)?.get(message.routingKey)
        : undefined);
    if (known) return known;
    return this.search(topic, new Walk(message, load, new Steps(this.stepsMax), this.splitsPaths));
  }

  private search(topic: TopicNode, walk: Walk): Route {
    let targets: Queue[];
    try {
      targets = targetsOf(topic, walk);
    } catch (error) {
      if (error !== OUT_OF_STEPS) throw error;
      return { targets: undefined, steps: this.stepsMax, usedKeys: true, metFilter: true };
    }
    const { usedKeys, metFilter } = walk;
    const route = { targets, steps: walk.steps.taken, usedKeys, metFilter };
    const recurs = !walk.load || walk.matchedExactly;
    const worthKeeping = walk.keys.length === 1 && (recurs || targets.length >= CACHED_BY_KEY_FROM);
    if (metFilter || (usedKeys && !worthKeeping)) return route;
    const routingKey = walk.keys[0]!;
    if (this.cachedTargets > CACHED_TARGETS_MAX) this.forget();
    this.cachedTargets += 1 + targets.length + (routingKey.length >> 5);
    if (!usedKeys) this.fixed.set(topic, route);
    else this.byKey.set(topic, (this.byKey.get(topic) ?? new Map()).set(routingKey, route));
    return route;
  }
}

function targetsOf(first: TopicNode, walk: Walk): Queue[] {
  const { targets, onward } = walk;
  follow(first, walk);
  if (onward.length > 0) {
    // Each topic is followed once, which ends cycles.
    const seen = new Set([first]);
    for (const topic of onward) {
      if (seen.has(topic)) continue;
      seen.add(topic);
      follow(topic, walk);
    }
  }
  walk.steps.take(targets.length * TARGET_STEPS);
  if (targets.length < 2) return targets;
  return targets.sort((a, b) => a.id - b.id).filter((queue, at) => queue !== targets[at - 1]);
}

function follow(topic: TopicNode, walk: Walk): void {
  const { steps, load, targets, onward } = walk;
  steps.take(TOPIC_STEPS + topic.taps.size);
  for (const tap of topic.taps) targets.push(tap);
  let matched = false;
  for (const link of candidates(topic, walk)) {
    const { filter } = link.binding;
    steps.take(LINK_STEPS);
    if (filter) walk.metFilter = true;
    if (filter && load) {
      walk.subject ??= new Subject(load(steps), steps, walk.splitsPaths);
      if (!walk.subject.passes(filter)) continue;
    }
    matched ||= !filter || load !== undefined;
    if (link.queue) targets.push(link.queue);
    if (link.topic) onward.push(link.topic);
  }
  const alternate = matched ? undefined : topic.alternate;
  if (alternate) onward.push(alternate);
}

function candidates(topic: TopicNode, walk: Walk): Iterable<ResolvedBinding> {
  const { kind } = topic.settings;
  if (kind === TopicKind.TOPIC_KIND_HASH) return hashed(topic, walk);
  if (kind !== TopicKind.TOPIC_KIND_DIRECT && kind !== TopicKind.TOPIC_KIND_PATTERN)
    return topic.links.values();
  walk.usedKeys = true;
  const links = topic.linksFor(walk.keys, walk.steps);
  walk.matchedExactly ||= kind === TopicKind.TOPIC_KIND_DIRECT && links.length > 0;
  return links;
}

function hashed(topic: TopicNode, walk: Walk): Iterable<ResolvedBinding> {
  const { hashAttribute } = topic.settings;
  const { keys, load, steps } = walk;
  if (hashAttribute === '') {
    walk.usedKeys = true;
    return chooseByHash(topic, keys[0]!, steps);
  }
  // Like a filter, it depends on more than the key.
  walk.metFilter = true;
  if (!load) return topic.links.values();
  const { attributes } = load(steps);
  const key = Object.hasOwn(attributes, hashAttribute) ? attributes[hashAttribute]! : '';
  return chooseByHash(topic, key, steps);
}
