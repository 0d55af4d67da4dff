import { type Subscription, SubscriptionStats } from '#gen/api';
import { ForgetQueues, type Forwarded, Hold, StartMove } from '#gen/state';
import type { Locatable, Location } from '../../model/broker.js';
import { asBuffer } from '../../model/bytes.js';
import { checkAtMost, checkWhole } from '../../model/checks.js';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import type { Ref } from '../../model/names.js';
import { ROOT } from '../../model/shards.js';
import { IN_LINE } from '../../state/backlog/slot.js';
import type { Queue } from '../../state/queue/queue.js';
import { heldBytes } from '../../state/shards/allowances.js';
import { headOf } from '../../state/shards/outbox.js';
import { checkOwner } from '../../state/state.js';
import { fullNamespaces } from '../diagnosis/quota.js';
import { completeRef } from '../settings.js';
import { viewOf } from '../views.js';
import { PartitionCalls } from '../streams/calls.js';
import { nameOf } from '../write-encoding.js';

const CATALOG_WAIT_MS = 10_000;

/** What members ask of a group because there are several. Only `locate` and `moveSubscription` are a client's. */
export abstract class ShardCalls extends PartitionCalls {
  /** As it is while the root holds all. */
  async locate(what: Locatable): Promise<Location> {
    const keys = 'topic' in what ? (what.routingKeys ?? []) : [];
    checkAtMost('routingKeys', 'The request', keys.length, LIMITS.pageSize, 'keys');
    const count = await this.lookUp({ cached: true }, ({ catalog }) => {
      if ('topic' in what) return catalog.topic(completeRef('topic', what.topic)).partitions.length;
      catalog.subscription(completeRef('subscription', what.subscription));
      return 0;
    });
    return {
      shard: ROOT,
      spans: false,
      byKey: keys.map(() => ROOT),
      partitions: Array<number>(count).fill(ROOT),
      homes: 'topic' in what ? [] : [ROOT],
      leaders: new Map(),
    };
  }

  async moveSubscription(subscription: Ref, { shard }: { readonly shard: number }): Promise<void> {
    await this.getSubscription(subscription);
    checkWhole('shard', shard, 0, 0);
  }

  startMove(queue: number, shard: number, pinned: boolean): Promise<boolean> {
    return this.sequencer.run('startMove', new StartMove({ queues: [queue], shard, pinned }));
  }

  forgetQueue({ namespace, stamp }: Subscription): Promise<void> {
    return this.sequencer.run('forgetQueues', new ForgetQueues({ namespace, queues: [stamp!.id] }));
  }

  keepQueue(subscription: Ref): Promise<void> {
    return this.sequencer.run('keepQueue', nameOf('subscription', subscription));
  }

  /** Throws for another connection's exclusive subscription. */
  checkOwner(queue: Queue): void {
    if (!queue.settings.exclusive) return;
    const { core, connection } = this.sequencer;
    checkOwner(queue, { session: core.replica.session, connection });
  }

  /** Takes an encoded `arrive` command. */
  async ship(command: Uint8Array): Promise<(Forwarded | undefined)[]> {
    const { replica } = this.sequencer.core;
    if (replica.spaceLow) throw new WherryError('REFUSED', 'The shard is short of disk space.');
    const result = await replica.submit(asBuffer(command));
    if (result instanceof WherryError) throw result;
    return result as (Forwarded | undefined)[];
  }

  async reviewAllowances(): Promise<void> {
    await this.sequencer.core.gate?.reviewAllowances();
  }

  /** Zero ends a hold. Says whether there was one. */
  holdArrivals(durationMs: number): Promise<boolean> {
    return this.sequencer.run('hold', new Hold({ durationMs }));
  }

  /** Waits until the shard has at least this version of the catalog, and gives the one that it has. */
  async readCatalogVersion(version: number): Promise<number> {
    const { core } = this.sequencer;
    const has = (): boolean => core.state.meta.catalogVersion >= version;
    if (!has()) core.gate?.askForSync();
    if (await core.until(has, CATALOG_WAIT_MS)) return core.state.meta.catalogVersion;
    const shard = core.state.meta.shard === null ? 'A new shard' : `Shard ${core.state.meta.shard}`;
    throw new WherryError('UNAVAILABLE', `${shard} has not caught up with the catalog.`);
  }

  /** By id. One that is not served here has only what is on its way from here. */
  readStats(ids: readonly number[]): Promise<SubscriptionStats[]> {
    return this.lookUp({}, ({ queues }) =>
      ids.map((id) => {
        const queue = queues.get(id);
        const stats = queue && !queue.row.away ? viewOf(queue).stats : new SubscriptionStats();
        return Object.assign(stats, { inTransit: queue?.inTransit ?? 0 });
      }),
    );
  }

  /** This and the next two are of this copy as it is, and ask no leader. */
  async readTransit(id: number): Promise<number> {
    return this.sequencer.core.state.queues.get(id)?.inTransit ?? 0;
  }

  async readHeldBytes(): Promise<Map<string, number>> {
    const { state } = this.sequencer.core;
    const spaces = [...state.catalog.namespaces.values()];
    return new Map(spaces.map((space) => [space.name, heldBytes(state, space)]));
  }

  async readFullNamespaces(): Promise<string[]> {
    return fullNamespaces(this.sequencer.core);
  }

  /** Whether this slice is done with all that came before its fence. */
  readFenceIsClear(id: number): Promise<boolean> {
    return this.lookUp({}, ({ queues }) => {
      const queue = queues.get(id);
      if (!queue || queue.redirects) return !queue;
      const { outbox, row } = queue;
      // A first home that is full may have no room until the fence is lifted.
      if (outbox && !outbox.row.blocked && headOf(outbox) < (row.fences[0]?.outboxEnd ?? 0))
        return false;
      const [first] = queue.backlog.find(IN_LINE, 0, 1);
      return !first || first.position >= (queue.fencePosition ?? 0);
    });
  }
}
