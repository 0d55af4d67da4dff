import { randomUUID } from 'node:crypto';
import type { PublishResult } from '#gen/api';
import { Pin } from '#gen/state';
import { checkWhole } from '../../model/checks.js';
import { WherryError } from '../../model/errors.js';
import type { AtomicBatch, Publish, PublisherSequence } from '../../model/messaging.js';
import { isMovingError, ROOT, shardOfPosition, SHARDS_MAX } from '../../model/shards.js';
import { intakeOf } from '../../state/shards/homes.js';
import { pinnedShard } from '../../state/shards/pins.js';
import type { Directory } from '../catalog/directory.js';
import type { Homes } from '../consume/homes.js';
import type { ShardConnection } from '../remote/index.js';
import type { CallOrder } from '../router/call-order.js';
import { commonIntake, intakesOf, keylessPartition } from './intake.js';
import { publishInParts } from './split.js';

/** How many destinations a connection remembers as having messages in transit. */
const IN_TRANSIT_MAX = 1000;

interface Way {
  /** Of the routes that it goes by. */
  readonly version: number;
  /** To the topic's common intake. */
  readonly isCommon: boolean;
  /** To a shard that has earlier messages in transit, whatever the routes say. */
  readonly behind?: number;
}

function isSameWay(a: Way, b: Way): boolean {
  return a.version === b.version && a.isCommon === b.isCommon && a.behind === b.behind;
}

/** Writes under way that went alike. One that goes otherwise waits for them, or it could overtake. */
class Flight {
  count = 0;
  readonly shards = new Set<number>();
  private landing: { promise: Promise<void>; resolve: () => void } | undefined;

  constructor(readonly way: Way) {}

  get landed(): Promise<void> | undefined {
    if (this.count === 0) return undefined;
    if (!this.landing) {
      let resolve = (): void => {};
      this.landing = { promise: new Promise((done) => (resolve = done)), resolve };
    }
    return this.landing.promise;
  }

  /** Says whether it was the last. */
  end(): boolean {
    if (--this.count > 0) return false;
    this.landing?.resolve();
    return true;
  }
}

interface Plan extends Way {
  readonly shards: number | readonly number[];
  /** This connection's own, for messages with no key. */
  readonly partition?: number | undefined;
}

/** What the two halves of a client's connection share. */
export interface Client {
  readonly directory: Directory;
  readonly order: CallOrder;
  readonly homes: Homes;
  on(shard: number): ShardConnection;
}

/** The publishing half of one client's connection to a sharded cluster. */
export class Publishing {
  /** By destination. */
  private readonly flights = new Map<string, Flight>();
  /** By destination: a shard that has said that it has messages in transit, and the way that led there. */
  private inTransit: Map<string, { readonly shard: number; readonly way: Way }> | undefined;
  private id: string | undefined;
  private pin: { publisher: string; shard: number; until: number } | undefined;

  constructor(private readonly client: Client) {}

  /** Undefined unless a write is under way, other than to the shard given. */
  landed(except?: number): Promise<unknown> | undefined {
    for (const { shards, landed } of this.flights.values())
      if (shards.size > 1 || !shards.has(except!)) return landed;
    return undefined;
  }

  publish(publish: Publish): Promise<PublishResult> {
    const { order, directory } = this.client;
    const { to, destination, publisher, shard } = publish;
    const key = `${to}/${destination.namespace}/${destination.name}`;
    let plan: Plan;
    let isCaughtUp = false;
    const obstacle = (): Promise<unknown> | undefined => {
      if (!isCaughtUp && this.isUnknown(publish)) {
        isCaughtUp = true;
        return directory.catchUp();
      }
      const flight = this.flights.get(key);
      plan = this.plan(publish, flight?.way.isCommon === true || this.hasShard(publish));
      const pinning = publisher && this.pinning(publisher, shard, plan.shards);
      if (pinning) return pinning;
      if (publisher) plan = { ...plan, shards: shard ?? this.pin!.shard, isCommon: false };
      else {
        const earlier = publish.partition === undefined && this.inTransit?.get(key);
        if (earlier && !isSameWay(earlier.way, plan))
          plan = { ...plan, shards: earlier.shard, behind: earlier.shard, isCommon: false };
        if (flight && !isSameWay(flight.way, plan)) return flight.landed;
      }
      return this.reach(plan);
    };
    return order.run(obstacle, () => this.track(key, plan, this.send(key, publish, plan)));
  }

  /** It runs in the shard of its acks. What it publishes for others goes through outboxes. */
  commit(given: AtomicBatch): Promise<PublishResult[]> {
    const { order, directory } = this.client;
    const { publisher } = given;
    const publishes = given.publishes.map((each) => ({ ...each, forwards: true }));
    return order.hold(async (release) => {
      const isUnknown =
        publishes.some((each) => this.isUnknown(each)) ||
        given.settles.some(({ subscription }) => !directory.subscription(subscription));
      if (isUnknown) await directory.catchUp();
      // One of no messages does not choose the shard, and any but its own would turn it away.
      const settles = given.settles.filter(
        ({ subscription, deliveries }) =>
          deliveries.length > 0 || !directory.subscription(subscription),
      );
      const batch = { ...given, publishes, settles };
      const plans = publishes.map((each) => this.plan({ ...each, allOrNothing: true }, false));
      const version = Math.max(0, ...plans.map((each) => each.version));
      const homes = this.homesOfAcks(batch);
      const natural = homes[0] ?? [plans[0]?.shards ?? 0].flat()[0]!;
      if (publisher) await this.pinning(publisher, batch.shard, natural);
      const shard = publisher ? (batch.shard ?? this.pin!.shard) : natural;
      for (let wait = this.landed(shard); wait; wait = this.landed(shard)) await wait;
      await directory.reach(shard, version);
      const isHere = homes.length === 0 || (homes.length === 1 && homes[0] === shard);
      const plan = { shards: shard, version, isCommon: false };
      const done = this.track('', plan, this.commitFrom(shard, isHere, batch, version));
      if (isHere) release();
      return done;
    });
  }

  /**
   * A numbered batch uses up its number in its publisher's shard. If its acks are elsewhere, it then
   * runs there under a name of its own, so that a repeat still finds the first outcome.
   */
  private async commitFrom(
    shard: number,
    isHere: boolean,
    batch: AtomicBatch,
    version: number,
  ): Promise<PublishResult[]> {
    const { directory, homes } = this.client;
    const { publisher, settles } = batch;
    try {
      const empty = { publisher, publishes: [], settles: [] };
      const results =
        isHere || publisher ? await this.client.on(shard).commit(isHere ? batch : empty) : [];
      if (isHere || results.length > 0) return results;
    } catch (error) {
      if (!isMovingError(error) || settles.length === 0) throw error;
    }
    let attempt = 0;
    return homes.at(settles[0]!.subscription, async () => {
      const [home = shard, ...others] = this.homesOfAcks(batch);
      if (others.length > 0) throw acksApart();
      await directory.reach(home, version);
      const id = publisher && `${publisher.id}/${publisher.sequence}/${attempt++}`;
      const own = id === undefined ? undefined : { id, sequence: 1, confirmed: 0 };
      return this.client.on(home).commit({ ...batch, publisher: own });
    });
  }

  private homesOfAcks({ settles }: AtomicBatch): number[] {
    const shards = new Set<number>();
    for (const { subscription, deliveries } of settles) {
      const homes = this.client.directory.homes(subscription);
      if (homes)
        for (const { position } of deliveries) shards.add(shardOfPosition(homes, position));
    }
    return [...shards];
  }

  /** Then its messages need not be looked at. */
  private hasShard({ publisher, shard }: Publish): boolean {
    return publisher !== undefined && (shard !== undefined || this.pin?.publisher === publisher.id);
  }

  /** It may be too new for this member's copy of the root. */
  private isUnknown({ to, destination, partition = 0 }: Publish): boolean {
    const { directory } = this.client;
    if (to !== 'topic') return !directory.subscription(destination);
    const topic = directory.topic(destination);
    return !topic || (partition > 0 && partition >= topic.partitions.length);
  }

  /** The root says what is wrong with a destination that does not exist. */
  private plan(publish: Publish, staysCommon: boolean): Plan {
    const { directory } = this.client;
    const { state } = directory;
    const { to, destination, partition } = publish;
    const topic = to === 'topic' ? directory.topic(destination) : undefined;
    if (!topic) {
      const queue = to === 'topic' ? undefined : directory.subscription(destination);
      const version = queue ? directory.versionOfQueue(queue) : state.meta.catalogVersion;
      return { shards: queue ? intakeOf(queue) : this.anyShard(), version, isCommon: false };
    }
    const version = directory.versionOfRoutes(destination.namespace);
    if (partition !== undefined) {
      const queue = topic.partitions[partition];
      return { shards: queue ? intakeOf(queue) : this.anyShard(), version, isCommon: false };
    }
    const publisher = topic.partitions.length > 1 ? (this.id ??= randomUUID()) : '';
    const shards = staysCommon ? undefined : intakesOf(state, topic, publish, publisher);
    return {
      shards: shards ?? commonIntake(state, topic),
      version,
      isCommon: shards === undefined,
      partition: publish.publisher ? undefined : keylessPartition(topic, publish, publisher),
    };
  }

  /** For a publish that reaches nothing. It is not the root, which every member would have to store it in. */
  private anyShard(): number {
    const { groups, state } = this.client.directory;
    for (let shard = 0; shard < state.shards.count; shard++)
      if (groups.local(shard) && groups.problem(shard) === '') return shard;
    return state.shards.leastLoaded();
  }

  /** A publisher's numbers are kept in one shard. Unless it names that, the root notes the first that it reaches. */
  private pinning(
    { id }: PublisherSequence,
    named: number | undefined,
    natural: number | readonly number[],
  ): Promise<unknown> | undefined {
    const { state, core, count } = this.client.directory;
    checkWhole('shard', named, ROOT, SHARDS_MAX - 1);
    if (named !== undefined) return named < count ? undefined : this.awaitShard(named);
    const now = core.replica.now();
    if (this.pin?.publisher === id && this.pin.until > now) return undefined;
    const known = pinnedShard(state, id, now);
    this.pin = known && { publisher: id, ...known };
    if (known) return undefined;
    const pin = new Pin({ publisher: id, shard: [natural].flat()[0] });
    return core.run('pin', pin).then((made) => (this.pin = { publisher: id, ...made }));
  }

  private async awaitShard(shard: number): Promise<void> {
    await this.client.directory.catchUp();
    checkWhole('shard', shard, ROOT, this.client.directory.count - 1);
  }

  private reach({ shards, version }: Plan): Promise<unknown> | undefined {
    const { directory } = this.client;
    if (typeof shards === 'number') return directory.reach(shards, version);
    const waits = [...new Set(shards)].flatMap((shard) => directory.reach(shard, version) ?? []);
    return waits.length > 0 ? Promise.all(waits) : undefined;
  }

  private send(key: string, publish: Publish, plan: Plan): Promise<PublishResult> {
    const { client } = this;
    const { shards } = plan;
    if (typeof shards !== 'number')
      return publishInParts(publish, shards, (shard, part) => this.sendTo(shard, key, part, plan));
    const { destination, partition, publisher } = publish;
    // The shard would choose by the id that numbers the call, and connections share those.
    if (plan.partition !== undefined)
      return this.sendTo(
        shards,
        key,
        { ...publish, partition: plan.partition, forwards: true },
        plan,
      );
    if (partition === undefined) return this.sendTo(shards, key, publish, plan);
    if (publisher) return client.on(shards).publish({ ...publish, forwards: !publish.producer });
    const sent = client.on(shards).publish(publish);
    // Its offsets can come only from its home, so it waits for a move to end.
    return sent.catch((error: unknown) => {
      if (!isMovingError(error)) throw error;
      return client.directory.atPartition({ ...destination, partition }, (shard) =>
        client.on(shard).publish(publish),
      );
    });
  }

  private async sendTo(
    shard: number,
    key: string,
    publish: Publish,
    way: Way,
  ): Promise<PublishResult> {
    const result = await this.client.on(shard).publish(publish);
    if (result.inTransit && (this.inTransit ??= new Map()).size < IN_TRANSIT_MAX)
      this.inTransit.set(key, { shard, way });
    else if (!result.inTransit && this.inTransit?.get(key)?.shard === shard)
      this.inTransit.delete(key);
    return result;
  }

  private track<Result>(key: string, plan: Plan, write: Promise<Result>): Promise<Result> {
    const flight = this.flights.get(key) ?? new Flight(plan);
    if (flight.count++ === 0) this.flights.set(key, flight);
    if (typeof plan.shards === 'number') flight.shards.add(plan.shards);
    else for (const shard of plan.shards) flight.shards.add(shard);
    const end = (): boolean => flight.end() && this.flights.delete(key);
    write.then(end, end);
    return write;
  }
}

function acksApart(): WherryError {
  const message =
    'An atomic batch cannot settle messages of two shards. Give their subscriptions the same placement.';
  return new WherryError('PRECONDITION', message, { resource: 'subscription', field: 'placement' });
}
