import type { HistoryPoint, PublishResult, Stamp, Subscription } from '#gen/api';
import type { QueueBroker, ClientInfo } from '../model/broker.js';
import type { ClusterControl } from '../model/cluster.js';
import { WherryError } from '../model/errors.js';
import type {
  AtomicBatch,
  ConsumeOptions,
  Consumer,
  Delivery,
  Publish,
  PullOptions,
  Settle,
  SettleResult,
} from '../model/messaging.js';
import type { Ref } from '../model/names.js';
import type { PartitionRef, StreamRead, StreamReadOptions } from '../model/streams.js';
import { CommandSequencer, type Rights } from './command-sequencer.js';
import type { BrokerCore } from './core.js';
import type { Demand, DemandOptions } from './demand.js';
import type { DiskGuard } from './disk-guard.js';
import { LocalConsumer } from './local-consumer.js';
import type { PullControl, PullScheduler } from './pull-scheduler.js';
import { settle } from './settling.js';
import { partitionNameOf } from './streams/calls.js';
import type { Coordinator } from './streams/coordinator.js';
import type { StreamReader } from './streams/reader.js';
import type { ConfigOptions } from './consumer-config.js';
import type { PublishWriter } from './publish-writer.js';
import type { History } from './operator/history.js';
import { DryRunCalls } from './calls/dry-run-calls.js';

/** What a node's connections share. */
export interface Hub {
  readonly core: BrokerCore;
  readonly writer: PublishWriter;
  readonly pulls: PullScheduler;
  readonly reader: StreamReader;
  readonly coordinator: Coordinator;
  readonly disk: DiskGuard;
  readonly history: History;
  /** By handle. */
  readonly consumers: Map<number, LocalConsumer>;
  /** By number: those that last, own something or wait. A plain request leaves no trace here. */
  readonly connections: Map<number, Connection>;
  readonly congestion: Promise<void> | undefined;
  newHandle(): number;
  newConnectionNumber(): number;
  checkPush(settings: Subscription): void;
}

export class Connection extends DryRunCalls implements QueueBroker, PullControl {
  readonly interrupts = new Set<() => void>();
  closed = false;
  isOwner = false;
  private readonly consumers = new Set<LocalConsumer>();
  private readonly silent = new Set<LocalConsumer>();
  private pulling = 0;
  private onDrop: ((reason: WherryError) => void) | undefined;

  constructor(
    private readonly hub: Hub,
    readonly client: ClientInfo & Rights,
  ) {
    super(new CommandSequencer(hub.core, hub.newConnectionNumber(), client), hub.disk);
    this.register();
  }

  get cluster(): ClusterControl {
    return this.hub.core.replica.cluster;
  }

  get featureLevel(): number {
    return this.hub.core.replica.featureLevel;
  }

  get congestion(): Promise<void> | undefined {
    return this.hub.congestion;
  }

  publish(publish: Publish): Promise<PublishResult> {
    const written = this.hub.writer.publish(this.sequencer, publish);
    this.hub.pulls.expect(publish, written);
    return written;
  }

  commit(batch: AtomicBatch): Promise<PublishResult[]> {
    if (batch.settles.length > 0) for (const consumer of this.silent) consumer.revive();
    return this.hub.writer.commit(this.sequencer, batch);
  }

  settle(given: Settle): Promise<SettleResult> {
    for (const consumer of this.silent) consumer.revive();
    return settle(this.sequencer, given);
  }

  hurry(): void {
    void this.sequencer.drained();
  }

  async pull(subscription: Ref, options: PullOptions): Promise<Delivery[]> {
    if (options.owned) this.becomeOwner();
    this.pulling++;
    this.register();
    this.hub.core.countReceivers(1);
    try {
      return await this.hub.pulls.pull(this.sequencer, this, subscription, options);
    } finally {
      this.pulling--;
      this.hub.core.countReceivers(-1);
      this.register();
    }
  }

  async readPartition(partition: PartitionRef, options: StreamReadOptions): Promise<StreamRead> {
    this.pulling++;
    this.register();
    try {
      return await this.hub.reader.read(this, partitionNameOf(partition), options);
    } finally {
      this.pulling--;
      this.register();
    }
  }

  async readDemand(subscription: Ref, options: DemandOptions): Promise<Demand> {
    this.hub.core.countReceivers(1);
    try {
      if (!options.waitMs) await this.sequencer.drained();
      return await this.hub.core.demand.read(this, subscription, options);
    } finally {
      this.hub.core.countReceivers(-1);
    }
  }

  async consume(subscription: Ref, options: ConsumeOptions & ConfigOptions): Promise<Consumer> {
    this.becomeOwner();
    const handle = this.hub.newHandle();
    const forget = (): void => {
      if (this.consumers.delete(consumer)) this.hub.core.countReceivers(-1);
      this.hub.consumers.delete(handle);
    };
    const consumer = new LocalConsumer(this.sequencer, subscription, options, this.silent, forget);
    this.consumers.add(consumer);
    this.hub.core.countReceivers(1);
    this.hub.consumers.set(handle, consumer);
    try {
      await consumer.attach(handle);
    } catch (error) {
      forget();
      throw error;
    }
    return consumer;
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    this.register();
    for (const interrupt of this.interrupts) interrupt();
    if (!this.isOwner) return;
    const closing = [...this.consumers].map((consumer) => consumer.close());
    await Promise.all([...closing, this.disconnect()]);
  }

  /** The broker's doing, so the door is told. */
  async drop(reason: WherryError): Promise<void> {
    if (this.closed) return;
    this.onDrop?.(reason);
    for (const consumer of this.consumers) consumer.end(reason);
    // The consumers hand back what was not read, ahead of the disconnect that would fail it.
    await Promise.resolve();
    const closing = this.close();
    this.client.onDropped?.(reason);
    await closing;
  }

  /** It ends with no command, as this copy of its shard is closing. What it holds is left to the session. */
  abandon(reason: WherryError): void {
    for (const consumer of this.consumers) consumer.abandon(reason);
    this.isOwner = false;
    void this.close();
  }

  protected get coordinator(): Coordinator {
    return this.hub.coordinator;
  }

  /** For a client with consumers in other groups: it can be dropped here, and those then end too. */
  outlive(onDrop: (reason: WherryError) => void): void {
    this.onDrop = onDrop;
    this.register();
  }

  protected becomeOwner(): void {
    if (this.closed)
      throw new WherryError('UNAVAILABLE', 'The connection is closed. Connect again.');
    this.isOwner = true;
    this.register();
  }

  async getHistory(subscription: Ref, spanMs?: number): Promise<HistoryPoint[]> {
    const { stamp } = await this.getSubscription(subscription, { cached: true });
    return this.readHistory(stamp!, spanMs);
  }

  /** What this copy of the group has seen of it. */
  async readHistory(stamp: Stamp, spanMs?: number): Promise<HistoryPoint[]> {
    return this.hub.history.read(stamp, spanMs);
  }

  protected checkPush(settings: Subscription): void {
    this.hub.checkPush(settings);
  }

  /** It is the node's own command, so it would overtake any of this connection's that are postponed. */
  private async disconnect(): Promise<void> {
    const { sequencer } = this;
    if (sequencer.pending > 0) await sequencer.drained();
    await sequencer.hold(() => sequencer.core.disconnect(sequencer.connection));
  }

  private register(): void {
    const lasts =
      (this.client.onDropped ?? this.onDrop) !== undefined || this.isOwner || this.pulling > 0;
    if (lasts && !this.closed) this.hub.connections.set(this.sequencer.connection, this);
    else this.hub.connections.delete(this.sequencer.connection);
  }
}
