import type { BrokerCore } from '../../broker/core.js';
import type { BrokerNode } from '../../broker/index.js';
import { mayGoUnheard } from '../../model/deferred.js';
import { messageOf, WherryError } from '../../model/errors.js';
import { DEFAULT_NAMESPACE, type Ref } from '../../model/names.js';
import { isMovingError, ROOT } from '../../model/shards.js';
import type { PartitionRef } from '../../model/streams.js';
import type { TopicNode } from '../../state/catalog/topic-node.js';
import type { Queue } from '../../state/queue/queue.js';
import { ROW, splitRowKey } from '../../state/row-keys.js';
import { homesOf, intakeOf } from '../../state/shards/homes.js';
import type { ShardObserver } from '../../state/shards/shard-state.js';
import type { State } from '../../state/state.js';
import { rest, within } from '../duty.js';
import type { Groups } from '../groups.js';
import type { ShardConnection, ShardLinks } from '../remote/index.js';

/** How long a change waits for a shard that it does not concern: longer than that takes to miss the root. */
const BYSTANDER_MS = 2000;
/** After this long, a wait looks whether a shard is down. */
const STALLED_MS = 10_000;
const MOVE_RETRY_MS = 10;
const MOVE_TRIES = 1000;

type Listener = (keys: readonly string[]) => void;

/** A member's knowledge of where each queue is, and of how new each shard's catalog is. */
export class Directory {
  readonly core: BrokerCore;
  private readonly listeners = new Set<Listener>();
  private readonly watchers = new Map<number, Set<() => void>>();
  /** The root's version when a queue, or the routes of a namespace, last changed. `floor` stands for the rest. */
  private readonly queueVersions = new WeakMap<Queue, number>();
  private readonly routeVersions = new Map<string, number>();
  private floor = 0;
  private readonly silentSince = new Map<number, number>();
  private readonly groupListeners = new Set<() => void>();
  private deciding: Promise<void> | undefined;
  private pause: Promise<void> | undefined;
  private readonly known = new Map<number, number>();
  private readonly asking = new Map<number, { version: number; done: Promise<void> }>();

  constructor(
    private readonly root: BrokerNode,
    readonly groups: Groups,
    private readonly links: ShardLinks,
    /** Whether this member has lost the root's leader. */
    readonly isCutOff: () => boolean,
  ) {
    this.core = root.core;
    this.follow();
    root.core.replica.on('reset', () => this.follow());
    groups.on('change', () => this.followGroups());
  }

  /** This member's copy of the root. */
  get state(): State {
    return this.core.state;
  }

  get count(): number {
    return this.state.meta.shardCount;
  }

  /** The root, and each shard. */
  get allGroups(): number[] {
    return Array.from({ length: this.count + 1 }, (_, at) => at + ROOT);
  }

  /** Whether the root holds all messages, and no shard is about to. */
  get isPlain(): boolean {
    return this.count === 0 && this.groups.count === 0 && !this.groups.known;
  }

  /** Set while this member cannot tell where a new queue would go. */
  get undecided(): Promise<unknown> | undefined {
    const { groups } = this;
    if (this.count > 0 || groups.known || groups.count === 0) return groups.known;
    return (this.deciding ??= mayGoUnheard(this.awaitShards()));
  }

  subscription({ namespace, name }: Ref): Queue | undefined {
    const space = this.state.catalog.namespaces.get(namespace || DEFAULT_NAMESPACE);
    return space?.subscriptions.get(name);
  }

  topic({ namespace, name }: Ref): TopicNode | undefined {
    return this.state.catalog.namespaces.get(namespace || DEFAULT_NAMESPACE)?.topics.get(name);
  }

  homes(subscription: Ref): readonly number[] | undefined {
    const queue = this.subscription(subscription);
    return queue && homesOf(queue);
  }

  catchUp(): Promise<void> {
    return this.root.catchUp();
  }

  system(shard: number): ShardConnection {
    return shard === ROOT ? this.root.system : this.links.system(shard);
  }

  /** The listener is called from apply, which must not be entered again. */
  onChange(listener: Listener): () => void {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }

  /** Calls back when a subscription's homes may have changed. */
  watch(subscription: Ref, listener: () => void): () => void {
    const id = this.subscription(subscription)?.id ?? 0;
    const watchers = this.watchers.get(id) ?? new Set();
    this.watchers.set(id, watchers.add(listener));
    return () => {
      if (watchers.delete(listener) && watchers.size === 0) this.watchers.delete(id);
    };
  }

  onGroupsChange(listener: () => void): () => void {
    this.groupListeners.add(listener);
    return () => void this.groupListeners.delete(listener);
  }

  /** Resolves when a queue is neither moving nor, as a snapshot, being taken. Rejects if a shard holds that up. */
  async settled(id: number): Promise<void> {
    const find = (): Queue | undefined => this.state.queues.get(id);
    const isSettled = (): boolean =>
      find()?.row.home?.from == null && find()?.snapshot?.startTime !== 0;
    while (!(await this.core.until(isSettled, STALLED_MS))) {
      const shards = [intakeOf(find()!), ...homesOf(find()!)].filter((shard) => shard !== ROOT);
      const problem = shards.map((shard) => this.groups.problem(shard)).find(Boolean);
      if (problem || this.core.stopped)
        throw new WherryError(
          'UNAVAILABLE',
          `A move is held up. ${problem ?? 'This node is stopping.'}`,
        );
    }
  }

  /** Makes a call at a partition's home, and again after a move. Those that wait go on in order. */
  async atPartition<Result>(
    ref: PartitionRef,
    call: (shard: number) => Promise<Result>,
  ): Promise<Result> {
    for (let tries = 1; ; tries++) {
      const queue = this.topic(ref)?.partitions[ref.partition];
      if (queue?.row.home?.from != null) await this.settled(queue.id);
      const [shard = ROOT] = queue ? homesOf(queue) : [];
      const reached = this.reach(shard, this.versionOfRoutes(ref.namespace));
      if (reached) await reached;
      try {
        return await call(shard);
      } catch (error) {
        if (!isMovingError(error) || tries === MOVE_TRIES) throw error;
      }
      await (this.pause ??= rest(MOVE_RETRY_MS)
        .then(() => this.catchUp())
        .finally(() => (this.pause = undefined)));
    }
  }

  versionOfQueue(queue: Queue | undefined): number {
    return (queue && this.queueVersions.get(queue)) ?? this.floor;
  }

  versionOfRoutes(namespace: string): number {
    return this.routeVersions.get(namespace || DEFAULT_NAMESPACE) ?? this.floor;
  }

  /** Undefined if all its homes are known to have it as this member does. Else ask again afterwards. */
  reachHomes(subscription: Ref): Promise<void> | undefined {
    const queue = this.subscription(subscription);
    for (const shard of queue ? homesOf(queue) : []) {
      const reached = this.reach(shard, this.versionOfQueue(queue));
      if (reached) return reached;
    }
    return undefined;
  }

  /** Undefined if the shard is known to have that version of the catalog. */
  reach(shard: number, version: number): Promise<void> | undefined {
    if (shard === ROOT || (this.known.get(shard) ?? 0) >= Math.max(1, version)) return undefined;
    const asked = this.asking.get(shard);
    if (asked && asked.version >= version) return asked.done;
    const done = this.ask(shard, Math.max(1, version)).finally(() => {
      if (this.asking.get(shard)?.done === done) this.asking.delete(shard);
    });
    this.asking.set(shard, { version, done });
    return done;
  }

  /**
   * After a change: resolves when a call that starts afterwards, on any member, is sure to see it. A
   * member that is behind sends its call to a shard that is not. A shard that is silent is waited for
   * only if such a call belongs there. Any other it holds back, once it finds itself cut off.
   */
  async confirm(concerned: Iterable<number>): Promise<void> {
    const version = this.state.meta.catalogVersion;
    const now = performance.now();
    const waits = this.allGroups.flatMap((shard) => {
      const patienceMs = BYSTANDER_MS - (now - (this.silentSince.get(shard) ?? now));
      const reached = patienceMs > 0 && this.reach(shard, version);
      return reached ? within(reached, patienceMs) : [];
    });
    if (waits.length > 0) await Promise.allSettled(waits);
    if (this.hasEverywhere(version)) return;
    try {
      for (const shard of new Set(concerned)) await this.reach(shard, version);
    } catch (error) {
      const message = `The change is stored, but is not yet in force everywhere. ${messageOf(error)}`;
      throw new WherryError('UNKNOWN', message);
    }
  }

  private async awaitShards(): Promise<void> {
    const { groups, core } = this;
    await core.until(() => this.count > 0 || groups.exclusion !== '', STALLED_MS);
    this.deciding = undefined;
    const reason = groups.exclusion || 'The shards are being set up. Try again.';
    if (this.count === 0) throw new WherryError('UNAVAILABLE', reason);
  }

  private hasEverywhere(version: number): boolean {
    return this.known.size === this.count && [...this.known.values()].every((at) => at >= version);
  }

  private async ask(shard: number, version: number): Promise<void> {
    const reached = await this.links.system(shard).readCatalogVersion(version);
    this.known.set(shard, Math.max(reached, this.known.get(shard) ?? 0));
  }

  private followGroups(): void {
    const { groups, silentSince } = this;
    for (let shard = 0; shard < groups.count; shard++) {
      if (groups.problem(shard) === '') silentSince.delete(shard);
      else if (!silentSince.has(shard)) silentSince.set(shard, performance.now());
    }
    for (const listener of this.groupListeners) listener();
  }

  private follow(): void {
    const { shards, meta } = this.state;
    if (shards.observers.has(this.observer)) return;
    shards.observers.add(this.observer);
    this.floor = meta.catalogVersion;
    this.routeVersions.clear();
    for (const listener of this.listeners) listener([]);
    for (const watchers of this.watchers.values())
      for (const each of watchers) queueMicrotask(each);
  }

  private readonly observer: ShardObserver = {
    catalogChanged: (changes) => {
      for (const [key, namespace] of changes) this.note(key, namespace);
      this.forgetGoneNamespaces();
      const keys = [...changes.keys()];
      for (const listener of this.listeners) listener(keys);
    },
  };

  /** A namespace goes with its last content, which no change of routes need tell of. */
  private forgetGoneNamespaces(): void {
    const { namespaces } = this.state.catalog;
    if (this.routeVersions.size <= 2 * namespaces.size) return;
    for (const name of this.routeVersions.keys())
      if (!namespaces.has(name)) this.routeVersions.delete(name);
  }

  private note(key: string, namespace: string): void {
    const { queues, catalog, meta } = this.state;
    const [prefix, id] = splitRowKey(key);
    const reroute = (name: string): void => {
      if (catalog.namespaces.has(name)) this.routeVersions.set(name, meta.catalogVersion);
      else this.routeVersions.delete(name);
    };
    if (prefix === ROW.topic || prefix === ROW.binding || prefix === ROW.namespace)
      return reroute(namespace);
    const queue = queues.get(id);
    if (queue) this.queueVersions.set(queue, meta.catalogVersion);
    if (!queue || prefix !== ROW.queue) return;
    if (queue.topic || queue.snapshot) reroute(namespace);
    for (const { source } of queue.incoming) reroute(source.space.name);
    for (const watcher of this.watchers.get(id) ?? []) queueMicrotask(watcher);
  }
}
