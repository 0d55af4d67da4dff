import {
  Binding,
  type Redrive,
  type Snapshot,
  type Subscription,
  type SubscriptionStats,
} from '#gen/api';
import type { Created, QueueBroker } from '../../model/broker.js';
import { hasCode, unless } from '../../model/errors.js';
import { DEFAULT_NAMESPACE, notFound, type Ref } from '../../model/names.js';
import { isGeneratedName } from '../../model/private-names.js';
import { isMovingError, movingError, ROOT } from '../../model/shards.js';
import { upstreamTopics } from '../../state/jobs/seek.js';
import { checkDeletable } from '../../state/operations/subscriptions.js';
import type { Queue } from '../../state/queue/queue.js';
import { homesOf } from '../../state/shards/homes.js';
import { mergeRedrives } from '../consume/index.js';
import { moveQueue } from '../moves/move-queue.js';
import { concernedByBinding, concernedBySubscription } from './concerned.js';
import { RoutedCalls } from './routed-calls.js';
import { within } from '../duty.js';

const COUNT_MS = 2000;
const SEEK_TRIES = 5;

export type Args<Name extends keyof QueueBroker> = QueueBroker[Name] extends (
  ...args: infer List
) => unknown
  ? List
  : never;

export type Returns<Name extends keyof QueueBroker> = QueueBroker[Name] extends (
  ...args: never[]
) => infer Result
  ? Result
  : never;

/** The calls that concern both a subscription's settings, which the root has, and its messages. */
export abstract class SubscriptionCalls extends RoutedCalls {
  async createSubscription(
    ...[given, options = {}]: Args<'createSubscription'>
  ): Promise<Created<Subscription>> {
    const { directory, root } = this;
    const { bindings = [], startTime, scopes } = options;
    const declared = await this.changing(
      async () => {
        if (directory.count === 0) return root.createSubscription(given, options);
        await this.forgetIfGone(directory.subscription(given), true);
        return root.createSubscription(given, { ...options, startTime: undefined });
      },
      // Nobody else knows its name yet, and whoever learns it has the shard catch up first.
      ({ created }) =>
        bindings.length === 0 && (!created || isUnknownToOthers(given))
          ? undefined
          : this.concernedByNew(given, bindings),
    );
    // Also if the cluster has grown meanwhile, as the root may then have lacked a history.
    if (directory.count === 0 || !declared.created || startTime === undefined) return declared;
    try {
      await this.seek(given, { time: startTime }, { scopes });
    } catch (error) {
      await root.forgetQueue(declared.resource);
      throw error;
    }
    return declared;
  }

  getSubscription(...[subscription, options]: Args<'getSubscription'>): Promise<Subscription> {
    const { directory, root } = this;
    if (this.isPlain) return root.getSubscription(subscription, options);
    return this.inRoot(async () => {
      const settings = await root.getSubscription(subscription, { ...options, renew: false });
      const queue = directory.subscription(subscription);
      const isChecked = !options?.cached || options.renew === true;
      if (isChecked && (await this.forgetIfGone(queue, options?.renew === true)))
        throw notFound('subscription', settings);
      return settings;
    });
  }

  /** Its home goes first, as only that knows whether it is empty or in use. */
  deleteSubscription(...[subscription, options]: Args<'deleteSubscription'>): Promise<number> {
    const { directory, root } = this;
    const inRootOr = (again: () => Promise<number>): Promise<number> =>
      unlessMoving(root.deleteSubscription(subscription, options), again);
    if (this.isPlain) return inRootOr(() => this.deleteSubscription(subscription, options));
    let settings: Subscription | undefined;
    const isConditional = options?.ifEmpty || options?.ifUnused;
    const remove = async (): Promise<number> => {
      // A condition must hold in every slice, and there may be a new one.
      if (isConditional || !directory.subscription(subscription)) await directory.catchUp();
      const queue = directory.subscription(subscription);
      if (!queue?.row.home) return inRootOr(remove);
      root.checkOwner(queue);
      settings = queue.settings;
      if (!isConditional && isUnknownToOthers(settings)) return this.deleteInRoot(queue);
      const waiting = await this.deleteAtHomes(queue, options);
      await root.forgetQueue(settings);
      return waiting;
    };
    return this.changing(remove, () => (settings && !isUnknownToOthers(settings) ? [] : undefined));
  }

  async purge(...[subscription, options]: Args<'purge'>): Promise<number> {
    const counts = await this.onEachHome(subscription, (home) => home.purge(subscription, options));
    return counts.reduce((sum, count) => sum + count);
  }

  async seek(...[subscription, target, options]: Args<'seek'>): Promise<void> {
    const gather = (): Promise<string> => this.gatherSources(subscription, target);
    for (let tries = 0; tries < SEEK_TRIES; tries++) {
      const places = this.isPlain ? '' : await this.onSubscription(subscription, gather);
      const done = await this.onEachHome(subscription, (home) =>
        unlessMoving(
          home.seek(subscription, target, options).then(() => true),
          async () => false,
        ),
      );
      if (done.includes(false)) continue;
      if (done.length === 1) return;
      // A source that went from one slice to another meanwhile may have been replayed by both, or neither.
      await this.directory.catchUp();
      if (places === this.placesOfSources(subscription, target)) return;
    }
    throw movingError(subscription.name);
  }

  async redrive(...[subscription, options = {}]: Args<'redrive'>): Promise<Redrive> {
    const { directory } = this;
    const parts = await this.onEachHome(subscription, async (home, homes, shard) => {
      // Its target may be newer than the subscription itself.
      await directory.reach(shard, directory.state.meta.catalogVersion);
      const maxPerSecond = options.maxPerSecond && options.maxPerSecond / homes.length;
      return home.redrive(subscription, { ...options, maxPerSecond });
    });
    return mergeRedrives(parts);
  }

  /** The id that a caller knows is the first home's, whose part may have ended before the others. */
  async cancelRedrive(...[subscription, options]: Args<'cancelRedrive'>): Promise<Redrive> {
    const id = options?.id;
    const isLatest = async (first: number): Promise<boolean> =>
      (await this.on(first).describeSubscription(subscription)).diagnosis.redrives[0]?.id === id;
    let refusal: unknown;
    const parts = await this.onEachHome(subscription, async (home, [first], shard) => {
      if (id && shard !== first && !(await isLatest(first!))) return undefined;
      return home
        .cancelRedrive(subscription, shard === first ? options : {})
        .catch((error: unknown) => {
          if (!hasCode(error, 'PRECONDITION')) throw error;
          refusal = error;
        });
    });
    const cancelled = parts.filter((part) => part !== undefined);
    if (cancelled.length === 0) throw refusal;
    return Object.assign(mergeRedrives(cancelled), id ? { id } : {});
  }

  /** The root lists it, so that every shard keeps what its topics carry, and its home then takes it. */
  async createSnapshot(...[given, options]: Args<'createSnapshot'>): Promise<Created<Snapshot>> {
    const { directory, root } = this;
    const source = {
      namespace: given.subscriptionNamespace || given.namespace,
      name: given.subscription,
    };
    const create = async (): Promise<Created<Snapshot>> => {
      const queue = directory.subscription(source);
      if (queue?.row.home) await directory.settled(queue.id);
      return unlessMoving(root.createSnapshot(given, options), create);
    };
    const { resource, created } = await this.changing(create, () =>
      concernedBySubscription(directory, source),
    );
    if (resource.expireTime !== 0) return { resource, created };
    await directory.settled(resource.stamp!.id);
    return { resource: await root.getSnapshot(given), created };
  }

  moveSubscription(...[subscription, { shard }]: Args<'moveSubscription'>): Promise<void> {
    const { directory, root } = this;
    if (this.isPlain) return root.moveSubscription(subscription, { shard });
    return this.inRoot(async () => {
      const { stamp } = await root.getSubscription(subscription);
      await moveQueue(directory, root, stamp!.id, shard, true);
    });
  }

  private *concernedByNew(settings: Ref, bindings: readonly Binding[]): Generator<number> {
    yield* concernedBySubscription(this.directory, settings);
    for (const binding of bindings) {
      const namespace = binding.namespace || settings.namespace;
      yield* concernedByBinding(this.directory, new Binding({ ...binding, namespace }));
    }
  }

  /** Its home is asked only for the count, and need not be told of a queue that was never used. */
  private async deleteInRoot(queue: Queue): Promise<number> {
    const counting = this.on(homesOf(queue)[0]!).readStats([queue.id]);
    const [[stats]] = await Promise.all([
      within(
        counting.catch(() => []),
        COUNT_MS,
      ).then((answer) => answer ?? []),
      this.root.forgetQueue(queue.settings),
    ]);
    return stats ? waitingIn(stats) : 0;
  }

  private async deleteAtHomes(
    queue: Queue,
    options: Args<'deleteSubscription'>[1],
  ): Promise<number> {
    const { directory } = this;
    const { settings } = queue;
    if (options?.ifEmpty) await directory.settled(queue.id);
    const version = directory.versionOfQueue(queue);
    for (const shard of homesOf(queue)) await directory.reach(shard, version);
    return this.homes.at(settings, async ([first, ...slices]) => {
      let [consumers, waiting] = [0, 0];
      for (const shard of slices) {
        const { stats } = await this.on(shard).describeSubscription(settings);
        consumers += stats.consumers;
        waiting += waitingIn(stats);
      }
      checkDeletable(settings.name, options ?? {}, consumers, waiting);
      return waiting + (await this.on(first!).deleteSubscription(settings, options));
    });
  }

  /** A home deletes one that is unused by itself, and the root hears of that a moment later. */
  private async forgetIfGone(queue: Queue | undefined, renew: boolean): Promise<boolean> {
    if (!queue?.row.home) return false;
    const { settings } = queue;
    if (!settings.autoDelete && settings.idleExpiryMs === 0) return false;
    const asked = this.homes.at(settings, async ([home]) => {
      await this.directory.reach(home!, this.directory.versionOfQueue(queue));
      return this.on(home!).getSubscription(settings, { renew });
    });
    if (await unless(asked, 'NOT_FOUND')) return false;
    await this.directory.system(ROOT).forgetQueue(settings);
    return true;
  }

  /** A seek merges backlogs, so those that it replays must be in the subscription's shard. Gives their places. */
  private async gatherSources(subscription: Ref, target: Args<'seek'>[1]): Promise<string> {
    const { directory } = this;
    await directory.catchUp();
    const queue = directory.subscription(subscription);
    if (!queue) return '';
    const own = directory.system(ROOT);
    await directory.settled(queue.id);
    for (const source of this.sourcesOf(queue, target)) {
      await directory.settled(source.id);
      const [homes, [there = ROOT]] = [homesOf(queue), homesOf(source)];
      if (homes.includes(there)) continue;
      // A topic's history may serve many, so the subscription goes to it if that is all it takes.
      const isAlone = !source.snapshot && this.sourcesOf(queue, target).length === 1;
      if (homes[0] === ROOT || (isAlone && there !== ROOT))
        await moveQueue(directory, own, queue.id, there, false);
      else await moveQueue(directory, own, source.id, homes[0]!, false);
    }
    for (const shard of homesOf(queue))
      await directory.reach(shard, directory.state.meta.catalogVersion);
    return this.placesOfSources(subscription, target);
  }

  /** It changes whenever one of them begins a move. */
  private placesOfSources(subscription: Ref, target: Args<'seek'>[1]): string {
    const queue = this.directory.subscription(subscription);
    const sources = queue ? this.sourcesOf(queue, target) : [];
    return sources.map(({ row }) => row.home?.move ?? 0).join();
  }

  private sourcesOf(queue: Queue, target: Args<'seek'>[1]): Queue[] {
    if ('time' in target)
      return upstreamTopics([...queue.incoming].map(({ source }) => source)).flatMap(
        ({ partitions }) => partitions,
      );
    const { namespace, name } = target.snapshot;
    const ref = { namespace: namespace || DEFAULT_NAMESPACE, name };
    const snapshot = this.directory.state.catalog.findSnapshot(ref);
    return snapshot ? [snapshot] : [];
  }
}

/** As a reply queue is: only its owner can use it, or tell anyone its name. */
function isUnknownToOthers({ name, exclusive }: Subscription): boolean {
  return exclusive && isGeneratedName(name);
}

function waitingIn({ ready, delayed, blocked }: SubscriptionStats): number {
  return ready + delayed + blocked;
}

/** A move can begin between a look at the root and a command to it, as when the cluster grows. */
function unlessMoving<Result>(
  work: Promise<Result>,
  again: () => Promise<Result>,
): Promise<Result> {
  return work.catch((error: unknown) => {
    if (!isMovingError(error)) throw error;
    return again();
  });
}
