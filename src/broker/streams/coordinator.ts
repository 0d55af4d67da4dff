import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import {
  DeleteGroup,
  type GroupRow,
  TendTransaction,
  type TransactionRow,
  TransactionStatus,
} from '#gen/streams';
import { messageOf, unless } from '../../model/errors.js';
import { DAY_MS } from '../../model/limits.js';
import { pathOf, type Ref } from '../../model/names.js';
import { retentionMsOf } from '../../model/retention.js';
import { type Marker, type StreamCalls } from '../../model/streams.js';
import { membersOf } from '../../state/streams/groups.js';
import { awaitsMarkers, endTimeOf } from '../../state/streams/transactions.js';
import type { BrokerCore } from '../core.js';

const TICK_MS = 500;
const SWEEP_MS = 600_000;
const RETRY_MS = 100;
const IDLE_GROUP_MS = 7 * DAY_MS;
/** After this, a caller is answered with the outcome alone, and its next transaction has to wait. */
const MARKERS_WAIT_MS = 5000;
/** Well within the time that clients allow a request. */
const HOLD_WAIT_MS = 10_000;

/**
 * On the leader, it takes each transaction's outcome to its partitions, and ends what is overdue or idle.
 * It keeps nothing that the next leader cannot find in the state.
 */
export class Coordinator {
  private readonly tended = new Set<TransactionRow>();
  /** On any node: the callers that wait for markers, by transactional id. */
  private readonly waiters = new Map<string, Set<() => void>>();
  private timers: NodeJS.Timeout[] = [];

  constructor(
    private readonly core: BrokerCore,
    private readonly logger: Logger,
    /** Its way to the partitions, in whichever shard they are. */
    public partitions: Pick<StreamCalls, 'markPartition' | 'describePartition'>,
  ) {}

  /** Call this when leadership or the machine changes. */
  restart(leading: boolean): void {
    for (const timer of this.timers) clearInterval(timer);
    this.timers = [];
    if (!leading) return;
    this.timers = [
      setInterval(() => this.tick(), TICK_MS).unref(),
      setInterval(() => void this.sweep(), SWEEP_MS).unref(),
    ];
    this.tick();
  }

  /** Called from within apply. */
  transactionChanged(row: TransactionRow): void {
    if (awaitsMarkers(row)) queueMicrotask(() => void this.tend(row));
    else for (const wake of this.waiters.get(pathOf(row)) ?? []) wake();
  }

  async markersPlaced(transaction: Ref): Promise<void> {
    const row = this.core.state.streams.findTransaction(transaction);
    if (!row || !awaitsMarkers(row)) return;
    const path = pathOf(row);
    const waiters = this.waiters.get(path) ?? new Set<() => void>();
    this.waiters.set(path, waiters);
    await new Promise<void>((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        if (waiters.delete(wake) && waiters.size === 0) this.waiters.delete(path);
        resolve();
      };
      const timer = setTimeout(wake, MARKERS_WAIT_MS).unref();
      waiters.add(wake);
    });
  }

  /** Waits a while for a backup's hold to end, and says whether it has. */
  holdEnded(): Promise<boolean> {
    const { core } = this;
    return core.until(() => core.replica.now() >= core.state.meta.holdTime, HOLD_WAIT_MS);
  }

  private get isLeading(): boolean {
    return this.timers.length > 0;
  }

  private tick(): void {
    const now = this.core.replica.now();
    for (const row of this.core.state.streams.unfinished)
      if (awaitsMarkers(row) || endTimeOf(row) <= now) void this.tend(row);
  }

  private async tend(row: TransactionRow): Promise<void> {
    if (!this.isLeading || this.tended.has(row)) return;
    const { namespace, name } = row;
    this.tended.add(row);
    try {
      const marked = awaitsMarkers(row) ? await this.placeMarkers(row) : 0;
      await this.core.run('tendTransaction', new TendTransaction({ namespace, name, marked }));
    } catch (error) {
      const transaction = pathOf(row);
      this.logger.debug({ transaction, reason: messageOf(error) }, 'Ending a transaction again');
      await Promise.all([sleep(RETRY_MS, undefined, { ref: false }), this.holdEnded()]);
    }
    this.tended.delete(row);
    // It has timed out just now, or a marker has to be sent again.
    if (awaitsMarkers(row) && this.core.state.streams.findTransaction(row) === row)
      void this.tend(row);
  }

  private async placeMarkers(row: TransactionRow): Promise<number> {
    const { producer: id, epoch, number: transaction, status, topics } = row;
    const action = status === TransactionStatus.TRANSACTION_STATUS_COMMITTED ? 'commit' : 'abort';
    const marker: Marker = { id, epoch, transaction, action };
    const placed = topics.flatMap(({ namespace, name, partitions }) =>
      partitions.map((partition) =>
        unless(this.partitions.markPartition({ namespace, name, partition }, marker), 'NOT_FOUND'),
      ),
    );
    await Promise.all(placed);
    return transaction;
  }

  private async sweep(): Promise<void> {
    const { core } = this;
    const now = core.replica.now();
    for (const { groups, transactions } of core.state.catalog.namespaces.values()) {
      for (const row of transactions.values()) if (endTimeOf(row) <= now) await this.tend(row);
      for (const group of groups.values()) {
        if (!this.isLeading || !this.isIdle(group, now)) continue;
        const { namespace, name, usedTime: ifUsedTime } = group;
        // The next sweep finds it again.
        await core
          .run('deleteGroup', new DeleteGroup({ namespace, name, ifUsedTime }))
          .catch(() => {});
      }
    }
  }

  /** A group is kept for as long as a message that it has read may be. */
  private isIdle(group: GroupRow, now: number): boolean {
    const { state } = this.core;
    const idleMs = now - group.usedTime;
    if (idleMs < IDLE_GROUP_MS || membersOf(state, group) > 0) return false;
    return (state.streams.offsets.get(pathOf(group))?.topics ?? []).every(({ topic }) => {
      const settings = state.catalog.topicsById.get(topic)?.settings;
      return !settings || idleMs >= (retentionMsOf(settings) || Infinity);
    });
  }
}
