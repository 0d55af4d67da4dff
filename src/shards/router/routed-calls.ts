import type { Connection } from '../../broker/connection.js';
import type { ClientInfo } from '../../model/broker.js';
import { WherryError } from '../../model/errors.js';
import type { Ref } from '../../model/names.js';
import { ROOT } from '../../model/shards.js';
import { homesOf } from '../../state/shards/homes.js';
import type { Directory } from '../catalog/directory.js';
import type { Homes } from '../consume/homes.js';
import { Consuming } from '../consume/index.js';
import { within } from '../duty.js';
import { type Client, Publishing } from '../publish/publishing.js';
import type { ShardConnection, ShardLinks } from '../remote/index.js';
import { CallOrder } from './call-order.js';
import type { PartitionRef } from '../../model/streams.js';

/** How long work on a backlog waits for the root, which it can do without. */
const ROOT_WAIT_MS = 2000;

/** What all of a routed connection's calls share: its connections to the groups, and their order. */
export abstract class RoutedCalls implements Client {
  readonly order = new CallOrder();
  protected shards: Map<number, ShardConnection> | undefined;
  protected receiver: Consuming | undefined;
  protected isClosed = false;
  private publisher: Publishing | undefined;

  constructor(
    readonly root: Connection,
    readonly directory: Directory,
    private readonly links: ShardLinks,
  ) {}

  get homes(): Homes {
    return this.consuming.homes;
  }

  protected get consuming(): Consuming {
    return (this.receiver ??= new Consuming(this.directory, (shard) => this.on(shard)));
  }

  protected get publishing(): Publishing {
    return (this.publisher ??= new Publishing(this));
  }

  /** While the root holds all, it keeps the order of calls by itself. */
  get isPlain(): boolean {
    return this.directory.isPlain && !this.order.started;
  }

  on(shard: number): ShardConnection {
    if (shard === ROOT) return this.root;
    let connection = this.shards?.get(shard);
    if (connection) return connection;
    const { client } = this.root;
    const onDropped: ClientInfo['onDropped'] = (reason) => void this.root.drop(reason);
    connection = this.links.connect(shard, client.onDropped ? { ...client, onDropped } : client);
    (this.shards ??= new Map()).set(shard, connection);
    // A call that was waiting for a move. A closed line still takes it, and then leaves no trace.
    if (this.isClosed) void connection.close();
    return connection;
  }

  /** For a call that reads the root, or changes what no shard has a copy of. */
  inRoot<Result>(call: () => Promise<Result>): Promise<Result> {
    return this.order.run(() => this.directory.undecided, call);
  }

  /** For a change of the catalog. `concerned` gives the shards that must have it before it is confirmed. */
  changing<Result>(
    change: () => Promise<Result>,
    concerned: (result: Result) => Iterable<number> | undefined,
  ): Promise<Result> {
    const { directory } = this;
    const confirm = async (result: Result): Promise<Result> => {
      const shards = directory.count > 0 && concerned(result);
      if (shards) await directory.confirm(shards);
      return result;
    };
    if (this.isPlain) return change().then(confirm);
    return this.order.hold(async (release) => {
      await directory.undecided;
      for (let wait = this.publisher?.landed(); wait; wait = this.publisher?.landed()) await wait;
      const result = await change();
      release();
      return confirm(result);
    });
  }

  /** For a call on a subscription's messages: its homes know it, and have all that this client has published. */
  onSubscription<Result>(
    subscription: Ref,
    call: () => Promise<Result>,
    asOwner = true,
    needsAllHomes = false,
  ): Promise<Result> {
    if (this.isPlain) return call();
    const { directory } = this;
    let isCaughtUp = false;
    return this.order.run(() => {
      if (directory.undecided) return directory.undecided;
      const queue = directory.subscription(subscription);
      if ((!queue || needsAllHomes) && !isCaughtUp) {
        isCaughtUp = true;
        return queue ? this.learnHomes(homesOf(queue)) : directory.catchUp();
      }
      if (!queue) return undefined;
      if (asOwner) this.root.checkOwner(queue);
      const isAtRisk = queue.settings.transient && queue.row.declaredTerm < directory.state.term;
      if (asOwner && isAtRisk && queue.row.away) return this.root.keepQueue(subscription);
      const homes = homesOf(queue);
      return (
        directory.reachHomes(subscription) ??
        this.publisher?.landed(homes.length === 1 ? homes[0] : undefined)
      );
    }, call);
  }

  onPartition<Result>(
    ref: PartitionRef,
    call: (shard: number) => Promise<Result>,
  ): Promise<Result> {
    const { directory } = this;
    let isCaughtUp = false;
    const obstacle = (): Promise<unknown> | undefined => {
      if (directory.undecided) return directory.undecided;
      if (isCaughtUp || directory.count === 0 || directory.topic(ref)?.partitions[ref.partition])
        return undefined;
      isCaughtUp = true;
      return directory.catchUp();
    };
    return this.order.run(obstacle, () => directory.atPartition(ref, call));
  }

  /** For work on a whole backlog, which has to wait for a move to end. */
  onEachHome<Result>(
    subscription: Ref,
    call: (home: ShardConnection, homes: readonly number[], shard: number) => Promise<Result>,
  ): Promise<Result[]> {
    const start = async (): Promise<Result[]> => {
      const { directory } = this;
      const queue = directory.subscription(subscription);
      if (queue && queue.row.home?.from != null) await directory.settled(queue.id);
      return this.homes.atEach(subscription, (shard, homes) => call(this.on(shard), homes, shard));
    };
    return this.onSubscription(subscription, start, true, true);
  }

  /** There may be a new slice. If the root is silent, it is enough that no known home has a newer catalog. */
  private async learnHomes(known: readonly number[]): Promise<void> {
    const { directory } = this;
    const catchUp = (): Promise<boolean> =>
      directory.catchUp().then(
        () => true,
        () => false,
      );
    if (!directory.isCutOff() && (await within(catchUp(), ROOT_WAIT_MS))) return;
    const versions = await Promise.all(
      known.map((shard) => directory.system(shard).readCatalogVersion(0)),
    );
    if (Math.max(...versions) <= directory.state.meta.catalogVersion) return;
    // This client's later calls are waiting too.
    if (await within(catchUp(), ROOT_WAIT_MS)) return;
    throw new WherryError(
      'UNAVAILABLE',
      'This node has an old catalog, and cannot reach the root group.',
    );
  }
}
