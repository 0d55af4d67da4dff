import {
  PublishOutcome,
  RefusalCause,
  type Message,
  type PublishResult,
  type Receipt,
} from '#gen/api';
import type { Broker } from '../../../model/broker.js';
import { hasCode, unless, WherryError } from '../../../model/errors.js';
import type { Publish } from '../../../model/messaging.js';
import type { PublishTracker } from '../../../model/publish-tracker.js';
import { isBusy } from './errors.js';
import { isBuiltIn } from './exchanges.js';
import { isStreamQueue } from './streams.js';

export type Route = Pick<Publish, 'to' | 'destination' | 'ifMissing'>;

/** `refused` is a full queue's own policy. A quota or a full disk gives the error REFUSED. */
export type Outcome = 'stored' | 'unroutable' | 'refused' | WherryError;

/** Hears what became of each message, in publish order. `more` says that it hears again at once. */
export type Sender = (outcome: Outcome, message: Message, route: Route, more: boolean) => void;

/** A message on its way to the broker. */
export interface Outgoing {
  readonly route: Route;
  readonly message: Message;
  readonly sender: Sender;
}

export function routeOf(namespace: string, exchange: string, routingKey: string): Route {
  return exchange === ''
    ? { to: 'subscription', destination: { namespace, name: routingKey }, ifMissing: 'unroutable' }
    : { to: 'topic', destination: { namespace, name: exchange } };
}

export function sameRoute(a: Route, b: Route): boolean {
  return (
    a === b ||
    (a.to === b.to && a.destination.name === b.destination.name && a.ifMissing === b.ifMissing)
  );
}

/** Cuts messages into batches, each of consecutive ones that take one route. */
export function batchesOf<Item extends Outgoing>(items: readonly Item[]): Item[][] {
  const batches: Item[][] = [];
  for (const item of items) {
    const last = batches.at(-1);
    if (last && sameRoute(last[0]!.route, item.route)) last.push(item);
    else batches.push([item]);
  }
  return batches;
}

export function publishOf(batch: readonly Outgoing[]): Publish {
  return { messages: batch.map(({ message }) => message), ...batch[0]!.route };
}

/** Gives the outcome of each message, and never rejects. */
export async function publishBatch(
  broker: Broker,
  batch: readonly (Outgoing & { readonly publisher: PublishTracker })[],
  chain: string | undefined,
): Promise<Outcome[]> {
  const publish = { keepPartial: true, chain, ...publishOf(batch) };
  try {
    let result = await broker.publish(publish);
    // A stream is no subscription, so the default exchange finds it only at a second try.
    const isLost = result.exceptions[0]?.outcome === PublishOutcome.PUBLISH_OUTCOME_UNROUTABLE;
    if (isLost && (await namesStream(broker, publish)))
      result = await broker.publish({ ...publish, to: 'topic', ifMissing: undefined });
    return outcomesOf(batch, result, chain !== undefined);
  } catch (cause) {
    const error = WherryError.from(cause);
    if (leadsNowhere(publish, error)) return batch.map(() => 'unroutable');
    if (error.code !== 'INVALID' || error.field === 'name' || batch.length === 1)
      return batch.map(() => error);
    // One that does not match a schema must not take with it those that happen to share its batch.
    const middle = batch.length >> 1;
    const head = await publishBatch(broker, batch.slice(0, middle), chain);
    const [rest, bad] = [batch.slice(middle), head.findIndex((each) => hasCode(each, 'INVALID'))];
    // What its own channel sent behind it need not be tried, as that channel closes.
    if (rest.every(({ publisher }) => publisher === batch[bad]?.publisher))
      return [...head, ...rest.map(() => head[bad]!)];
    return [...head, ...(await publishBatch(broker, rest, chain))];
  }
}

/** Whether a route of the default exchange leads to a stream, going by this node's copy if that has one. */
export async function namesStream(
  broker: Broker,
  { destination, ifMissing }: Route,
): Promise<boolean> {
  if (ifMissing === undefined) return false;
  const finding = broker.getTopic(destination, { cached: true });
  const topic = await unless(finding, 'NOT_FOUND', 'FORBIDDEN', 'INVALID');
  return topic !== undefined && isStreamQueue(topic);
}

/** `waits` says that the messages would wait for room. */
export function outcomesOf(
  batch: readonly Outgoing[],
  { exceptions }: PublishResult,
  waits = false,
): Outcome[] {
  const outcomes = batch.map((): Outcome => 'stored');
  for (const receipt of exceptions) {
    const { index, outcome } = receipt;
    if (outcome === PublishOutcome.PUBLISH_OUTCOME_UNROUTABLE) outcomes[index] = 'unroutable';
    if (outcome === PublishOutcome.PUBLISH_OUTCOME_REFUSED)
      outcomes[index] = refusalOf(receipt, batch[index]!.message, waits);
  }
  return outcomes;
}

function refusalOf({ refusal, reason }: Receipt, { data }: Message, waits: boolean): Outcome {
  if (!refusal || refusal.cause === RefusalCause.REFUSAL_CAUSE_FULL) return 'refused';
  if (refusal.cause !== RefusalCause.REFUSAL_CAUSE_QUOTA)
    return new WherryError('TOO_LARGE', reason);
  if (waits && refusal.limit > 0 && data.length > refusal.limit) {
    const message = `The message is larger than the whole quota of namespace "${refusal.name}".`;
    return new WherryError('TOO_LARGE', message);
  }
  return new WherryError('REFUSED', reason, { resource: 'namespace' });
}

/** Whether the message was not stored only for lack of room, which may come. */
export function lacksRoom(outcome: Outcome | undefined): outcome is WherryError {
  return hasCode(outcome, 'REFUSED') || isBusy(outcome);
}

export function isFailure(outcome: Outcome): boolean {
  return outcome !== 'stored' && outcome !== 'unroutable';
}

export function report(batch: readonly Outgoing[], outcomes: readonly Outcome[]): void {
  batch.forEach(({ route, message, sender }, index) =>
    sender(outcomes[index]!, message, route, batch[index + 1]?.sender === sender),
  );
}

/** Whether a failure only means that the route leads nowhere. */
function leadsNowhere({ to, destination, ifMissing }: Route, error: WherryError): boolean {
  // A built-in exchange that nothing was ever bound to is not stored.
  if (to === 'topic') return isBuiltIn(destination.name) && error.code === 'NOT_FOUND';
  // A routing key need not be fit for a name.
  return ifMissing !== undefined && error.code === 'INVALID' && error.field === 'name';
}
