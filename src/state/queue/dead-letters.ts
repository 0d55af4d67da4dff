import { Death, DeathReason, Message, RefusalCause } from '#gen/api';
import { Note } from '#gen/state';
import { withDeathAttributes } from '../../model/death-attributes.js';
import { LIMITS } from '../../model/limits.js';
import { type Arrival, Slot, storedTimestamp } from '../backlog/slot.js';
import type { Catalog } from '../catalog/catalog.js';
import { COST } from '../meter.js';
import type { LoadSubject } from '../routing/router.js';
import type { State } from '../state.js';
import { partitionFor } from '../streams/placement.js';
import { loadOf, quotaRefusesMove, refusalByQueue } from './admission.js';
import type { Queue } from './queue.js';

/** A longer trail is taken for a loop. */
const DEATHS_MAX = 64;
/** In units of the meter: making a death's record, and storing it with a slot. */
const NOTE_COST = 8;

/** What is `unwanted` was turned down by its targets. What is `held` must not be dropped. */
export type DeadLetterOutcome = 'sent' | 'unwanted' | 'held';

export function hasTarget({ settings: { deadLetter } }: Pick<Queue, 'settings'>): boolean {
  return (
    deadLetter !== null &&
    (deadLetter.topic !== '' || deadLetter.subscription !== '' || deadLetter.byRoutingKey)
  );
}

export function lacksTarget(catalog: Catalog, { settings: { deadLetter } }: Queue): boolean {
  if (!deadLetter) return false;
  const { namespace, topic, subscription } = deadLetter;
  if (topic !== '') return !catalog.findTopic({ namespace, name: topic });
  return subscription !== '' && !catalog.findSubscription({ namespace, name: subscription });
}

export function byConsumer(reason: DeathReason): boolean {
  return (
    reason === DeathReason.DEATH_REASON_REJECTED || reason === DeathReason.DEATH_REASON_ATTEMPTS
  );
}

export function diedIn({ settings }: Queue, death: Death): boolean {
  return death.subscription === settings.name && death.namespace === settings.namespace;
}

export function withDeath(queue: Queue, arrival: Arrival, message: Message, death: Death): Death[] {
  const earlier = arrival.note?.deaths ?? [];
  const same = earlier.find((other) => diedIn(queue, other) && other.reason === death.reason);
  death.namespace = queue.settings.namespace;
  death.subscription = queue.settings.name;
  death.count = (same?.count ?? 0) + 1;
  death.time = same?.time ?? death.time;
  death.topic = arrival.topic;
  death.routingKey = message.routingKey;
  death.publishTime = same?.publishTime ?? arrival.time;
  death.mark = same?.mark ?? arrival.note?.mark ?? '';
  death.messageId = same?.messageId ?? arrival.id;
  return [death, ...earlier.filter((other) => other !== same)].slice(0, DEATHS_MAX);
}

/** For a message that a full subscription has refused. Says whether it was sent. */
export function deadLetterRefused(
  state: State,
  queue: Queue,
  arrival: Arrival,
  message: Message,
): boolean {
  const death = new Death({ reason: DeathReason.DEATH_REASON_OVERFLOW, time: state.now });
  const deaths = withDeath(queue, arrival, message, death);
  return sendDeadLetter(state, queue, arrival, message, deaths) === 'sent';
}

export function sendDeadLetter(
  state: State,
  queue: Queue,
  arrival: Arrival,
  message: Message,
  deaths: Death[],
): DeadLetterOutcome {
  const policy = queue.settings.deadLetter;
  if (!policy || !hasTarget(queue) || deaths.length === DEATHS_MAX) return 'unwanted';
  const routed = routeDeadLetter(state, queue, arrival, message, deaths);
  if (!routed) return 'held';
  state.meter.charge(deaths.length * (NOTE_COST + routed.length / COST.glances));
  const targets = routed.filter((target) => !closesLoop(target, deaths));
  const load = loadOf(state, arrival.length, arrival.size);
  const refusals = targets.map((target) => refusalByQueue(state, target, load));
  if (refusals.some((each) => each?.cause === RefusalCause.REFUSAL_CAUSE_MESSAGE_SIZE))
    return 'held';
  // An outbox that is full for lack of its home is not that queue's own refusal.
  if (
    targets.some(({ outbox, redirects }, at) => refusals[at] && redirects && !outbox?.row.blocked)
  )
    return 'held';
  const willing = targets.filter((_, at) => !refusals[at]);
  // A mere history is no place for a dead letter: nobody may be reading it.
  const copies = willing.filter(
    (each) => each.isSubscription || each.topic?.settings.partitions,
  ).length;
  if (copies === 0 || (willing.length < targets.length && !queue.settings.discardFailed))
    return 'unwanted';
  // Queues that expire into each other multiply a message, though no one copy goes in a loop.
  const again = !byConsumer(deaths[0]!.reason) && arrival.note?.deadLetter === true;
  const spread = state.isLevel1 ? 0 : copies * ((again && arrival.note!.spread) || 1);
  if (again && copies > 1 && spread > LIMITS.deadLetterSpread) return 'held';
  if (quotaRefusesMove(state, willing, load, arrival instanceof Slot ? queue : undefined))
    return 'held';
  const note = new Note({
    deaths,
    moved: true,
    deadLetter: true,
    routingKey: policy.routingKey ?? arrival.note?.routingKey,
    spread: spread > 1 ? spread : 0,
    amendment: arrival.note?.amendment,
  });
  moveTo(state, willing, arrival, message, policy.topic, note);
  queue.totals.deadLettered++;
  return 'sent';
}

/** Gives the message a new id and time in each target. The bytes stay where they are in the log. */
export function moveTo(
  state: State,
  targets: readonly Queue[],
  { entry, offset, length, size, plain }: Arrival,
  message: Message,
  topic: string,
  note: Note,
): void {
  const id = state.newMessageId();
  const { orderingKey, priority } = message;
  const timestamp = storedTimestamp(message.timestamp);
  const arrival = {
    id,
    entry,
    offset,
    length,
    size,
    time: state.now,
    timestamp,
    topic,
    note,
    plain,
  };
  const schedule = { orderingKey, priority, delayMs: 0, deliverTime: 0, ttlMs: null };
  state.fanOuts.copy(targets, arrival, schedule, (to) => partitionFor(to, message, topic));
  if (!state.isLevel1) for (const target of targets) target.countAgainstQuota();
}

/** What filters see of a message that has been read: from level 2, with what its deaths add. */
export function subjectOf(
  state: State,
  { length, size }: Arrival,
  message: Message,
  deaths: readonly Death[] = [],
): LoadSubject {
  return (steps) => {
    if (state.isLevel1 || deaths.length === 0) return message;
    steps.take(COST.routingSteps * NOTE_COST + length - size);
    return new Message({ ...message, attributes: withDeathAttributes(message.attributes, deaths) });
  };
}

/** Undefined if the target does not exist, or cannot be worked out. */
function routeDeadLetter(
  state: State,
  queue: Queue,
  arrival: Arrival,
  message: Message,
  deaths: readonly Death[],
): readonly Queue[] | undefined {
  const { catalog } = state;
  if (!state.isLevel1 && lacksTarget(catalog, queue)) return undefined;
  const policy = queue.settings.deadLetter!;
  const { namespace, routingKey } = policy;
  const keys = routingKey === null ? message : { routingKey, extraRoutingKeys: [] };
  const topic = catalog.findTopic({ namespace, name: policy.topic });
  if (topic) return state.route(topic, keys, subjectOf(state, arrival, message, deaths)).targets;
  const name = policy.byRoutingKey ? keys.routingKey : policy.subscription;
  const named = catalog.findSubscription({ namespace, name });
  return named ? [named] : [];
}

/** A message that came back with no consumer's say would go round for ever. */
function closesLoop(target: Queue, deaths: readonly Death[]): boolean {
  for (const death of deaths) {
    if (byConsumer(death.reason)) return false;
    if (diedIn(target, death)) return true;
  }
  return false;
}
