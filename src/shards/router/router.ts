import { Binding, type Namespace, type PublishResult } from '#gen/api';
import type { Connection } from '../../broker/connection.js';
import type { Location, QueueBroker } from '../../model/broker.js';
import type { ClusterControl } from '../../model/cluster.js';
import type {
  AtomicBatch,
  Consumer,
  Delivery,
  Publish,
  Settle,
  SettleResult,
} from '../../model/messaging.js';
import type { Ref } from '../../model/names.js';
import type { PartitionRef } from '../../model/streams.js';
import { homesOf } from '../../state/shards/homes.js';
import type { Directory } from '../catalog/directory.js';
import * as searching from '../consume/searching.js';
import type { ShardLinks } from '../remote/index.js';
import { concernedByBinding, concernedBySubscription, concernedByTopic } from './concerned.js';
import { historyOf, withQuota, withStats, withTransit, withUsage } from './figures.js';
import { locate } from './locate.js';
import { type Args, type Returns, SubscriptionCalls } from './subscription-calls.js';
import { tallyAtHomes } from './tallies.js';
import { ROOT } from '../../model/shards.js';

const FOLLOW_MS = 2000;

/** One client's connection to the model, whichever groups its queues are in. */
class Router extends SubscriptionCalls {
  private lastPlain: Promise<unknown> | undefined;
  private deciding: Promise<unknown> | undefined;

  get cluster(): ClusterControl {
    return this.root.cluster;
  }

  get featureLevel(): number {
    return this.root.featureLevel;
  }

  get congestion(): Promise<void> | undefined {
    if (this.shards)
      for (const { congestion } of this.shards.values()) if (congestion) return congestion;
    return this.root.congestion;
  }

  publish(publish: Publish): Promise<PublishResult> {
    if (this.isPlain) return (this.lastPlain = this.root.publish(publish));
    return this.whenDecided(() => this.publishing.publish(publish));
  }

  commit(batch: AtomicBatch): Promise<PublishResult[]> {
    if (this.isPlain) return (this.lastPlain = this.root.commit(batch));
    return this.whenDecided(() => {
      for (const { subscription } of batch.settles) this.checkOwner(subscription);
      return this.publishing.commit(batch);
    });
  }

  pull(...[subscription, options]: Args<'pull'>): Promise<Delivery[]> {
    return this.onSubscription(subscription, () => this.consuming.pull(subscription, options));
  }

  consume(...[subscription, options]: Args<'consume'>): Promise<Consumer> {
    return this.onSubscription(subscription, () => {
      this.root.outlive((reason) => this.receiver?.end(reason));
      return this.consuming.consume(subscription, options);
    });
  }

  /** It waits for no other call, so that a consumer which closes next cannot get ahead of it. */
  async settle(settle: Settle): Promise<SettleResult> {
    if (this.directory.count > 0) this.checkOwner(settle.subscription);
    return this.consuming.settle(settle);
  }

  hurry(): void {
    this.root.hurry();
    if (this.shards) for (const shard of this.shards.values()) shard.hurry();
  }

  peek(...[subscription, options]: Args<'peek'>): Returns<'peek'> {
    return this.onSubscription(
      subscription,
      () => this.consuming.peek(subscription, options),
      false,
    );
  }

  findMessages(...[ref, search]: Args<'findMessages'>): Returns<'findMessages'> {
    return this.onSubscription(ref, () => searching.findMessages(this.homes, ref, search));
  }

  changeMessages(...[ref, chosen]: Args<'changeMessages'>): Returns<'changeMessages'> {
    return this.onSubscription(ref, () => searching.changeMessages(this.homes, ref, chosen));
  }

  findScheduled(...[ref, options]: Args<'findScheduled'>): Returns<'findScheduled'> {
    return this.onSubscription(ref, () => searching.findScheduled(this.homes, ref, options));
  }

  cancelScheduled(...[ref, options]: Args<'cancelScheduled'>): Returns<'cancelScheduled'> {
    return this.onSubscription(ref, () => searching.cancelScheduled(this.homes, ref, options));
  }

  async describeSubscription(subscription: Ref): Returns<'describeSubscription'> {
    const describe = (): Returns<'describeSubscription'> =>
      this.consuming.describeSubscription(subscription);
    const view = await this.onSubscription(subscription, describe, false);
    const { directory } = this;
    if (directory.count === 0) return view;
    return withTransit(directory, await withQuota(directory, view));
  }

  async getHistory(...[subscription, spanMs]: Args<'getHistory'>): Returns<'getHistory'> {
    if (this.directory.count === 0) return this.root.getHistory(subscription, spanMs);
    const { stamp } = await this.root.getSubscription(subscription, { cached: true });
    return historyOf(this.directory, stamp!, spanMs);
  }

  dryRun(...[proposal]: Args<'dryRun'>): Returns<'dryRun'> {
    const { directory, root } = this;
    return this.inRoot(() => root.dryRun(proposal, (asked) => tallyAtHomes(directory, asked)));
  }

  async listSubscriptions(...args: Args<'listSubscriptions'>): Returns<'listSubscriptions'> {
    const page = await this.inRoot(() => this.root.listSubscriptions(...args));
    if (this.directory.count === 0) return page;
    return { ...page, items: await withStats(this.directory, page.items) };
  }

  async listNamespaces(): Promise<Namespace[]> {
    const spaces = await this.inRoot(() => this.root.listNamespaces());
    return this.directory.count === 0 ? spaces : withUsage(this.directory, spaces);
  }

  /** Each shard owns up to what it holds first, or another would be allowed that much again. */
  async setNamespace(namespace: Namespace): Promise<void> {
    const { directory } = this;
    await this.changing(
      () => this.root.setNamespace(namespace),
      () => [],
    );
    const shards = directory.allGroups.filter(
      (shard) => shard !== ROOT && !directory.groups.problem(shard),
    );
    await Promise.allSettled(shards.map((shard) => directory.system(shard).reviewAllowances()));
  }

  async locate(...args: Args<'locate'>): Promise<Location> {
    const inRoot = await this.inRoot(() => this.root.locate(...args));
    return locate(this.directory, ...args) ?? inRoot;
  }

  async close(): Promise<void> {
    if (this.order.started) await this.order.started;
    const closing = this.receiver?.close();
    if (this.shards) await closing;
    this.isClosed = true;
    const shards = Array.from(this.shards?.values() ?? [], (shard) => shard.close());
    await Promise.all([closing, this.root.close(), ...shards]);
  }

  /** What went to the root while that held all must not be overtaken either. */
  private whenDecided<Result>(write: () => Promise<Result>): Promise<Result> {
    const { directory, lastPlain } = this;
    if (!lastPlain && !directory.undecided && !this.deciding) return attempt(write);
    this.lastPlain = undefined;
    const deciding = (this.deciding ??= Promise.allSettled([lastPlain])
      .then(() => directory.undecided)
      .finally(() => (this.deciding = undefined)));
    return deciding.then(write);
  }

  private checkOwner(subscription: Ref): void {
    const queue = this.directory.subscription(subscription);
    if (queue) this.root.checkOwner(queue);
  }
}

function attempt<Result>(work: () => Promise<Result>): Promise<Result> {
  try {
    return work();
  } catch (error) {
    return Promise.reject(error as Error);
  }
}

type Call = (...args: unknown[]) => Promise<unknown>;
type Way = (
  router: Router,
  first: never,
  call: (on: object) => Promise<unknown>,
) => Promise<unknown>;

const inRoot: Way = (router, _first, call) => router.inRoot(() => call(router.root));

const changes =
  <First>(concerned: (directory: Directory, first: First) => Iterable<number>): Way =>
  (router, first, call) =>
    router.changing(
      () => call(router.root),
      () => concerned(router.directory, first),
    );

const ofTopic = changes(concernedByTopic);
const changesBinding = changes(concernedByBinding);

/** It may add partitions. A slice that is arriving has no fence yet, and would pass the others. */
const ofSettledTopic: Way = (router, topic: Ref, call) =>
  ofTopic(router, topic as never, async (on) => {
    const { directory } = router;
    for (const { queue } of directory.topic(topic)?.links.values() ?? [])
      if (queue?.settings.ordered && homesOf(queue).length > 1) await directory.settled(queue.id);
    return call(on);
  });

/** A young queue follows its first binding. Its limits hold for publishers once it has arrived. */
const ofBinding: Way = async (router, first, call) => {
  const result = await changesBinding(router, first, call);
  const { namespace, targetNamespace, subscription: name }: Binding = first;
  const { directory } = router;
  const ref = { namespace: targetNamespace || namespace, name };
  await directory.core.until(() => directory.subscription(ref)?.row.home?.from == null, FOLLOW_MS);
  return result;
};
const ofAll = changes(() => []);

const atPartition: Way = (router, partition: PartitionRef, call) =>
  router.onPartition(partition, (shard) => call(router.on(shard)));

/** Where each call goes that needs no more than that. */
const WAYS: Record<Exclude<keyof QueueBroker, keyof Router>, Way> = {
  createTopic: ofTopic,
  getTopic: inRoot,
  listTopics: inRoot,
  updateTopic: ofSettledTopic,
  deleteTopic: ofAll,
  updateSubscription: changes(concernedBySubscription),
  bind: ofBinding,
  unbind: ofBinding,
  changeBinding: ofBinding,
  listBindings: inRoot,
  getSnapshot: inRoot,
  listSnapshots: inRoot,
  updateSnapshot: inRoot,
  deleteSnapshot: ofAll,
  getDocument: inRoot,
  listDocuments: inRoot,
  // It may revoke rights, which shards check too.
  changeDocument: ofAll,
  listPolicies: inRoot,
  setPolicy: ofAll,
  deletePolicy: ofAll,
  getKeyState: inRoot,
  setKeyState: inRoot,
  readPartition: atPartition,
  describePartition: atPartition,
  findOffset: atPartition,
  truncatePartition: atPartition,
  markPartition: atPartition,
  getGroup: inRoot,
  listGroups: inRoot,
  changeGroup: inRoot,
  commitOffsets: inRoot,
  deleteOffsets: inRoot,
  deleteGroup: inRoot,
  startProducer: inRoot,
  extendTransaction: inRoot,
  endTransaction: inRoot,
};

for (const [method, way] of Object.entries(WAYS)) {
  Object.defineProperty(Router.prototype, method, {
    value(this: Router, ...args: unknown[]): Promise<unknown> {
      return way(this, args[0] as never, (on) => (on as Record<string, Call>)[method]!(...args));
    },
  });
}

export function route(root: Connection, directory: Directory, links: ShardLinks): QueueBroker {
  return new Router(root, directory, links) as unknown as QueueBroker;
}
