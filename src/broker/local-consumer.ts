import { randomInt } from 'node:crypto';
import { Action } from '#gen/api';
import { Adjust, Attach, Detach, type ConsumerConfig } from '#gen/state';
import { type DeliveryRef, refsOf } from '../model/ack-id.js';
import { WherryError } from '../model/errors.js';
import { LIMITS } from '../model/limits.js';
import type { ConsumeOptions, Consumer, Credit, Delivery } from '../model/messaging.js';
import type { Ref } from '../model/names.js';
import type { Slot } from '../state/backlog/slot.js';
import type { Attached } from '../state/operations/consumers.js';
import type { LeaseBatch } from '../state/state.js';
import { type CommandSequencer, EXEMPT } from './command-sequencer.js';
import { lowerConfig } from './format-1/commands.js';
import { settle } from './settling.js';
import { MENDING_MS, MessageLoader } from './stored-message.js';
import { configOf, type ConfigOptions } from './consumer-config.js';
import { encodeSettlement, nameOf } from './write-encoding.js';

const READ_BYTES = 1024 * 1024;

interface Unread {
  readonly lease: number;
  positions: number[];
  bytes: number;
}

/** The end of a replicated consumer that is on this node. It holds positions, and loads bodies when read. */
export class LocalConsumer implements Consumer {
  private attached: Attached = { queueId: 0, consumerId: 0 };
  private config: ConfigOptions;
  /** Zero for one that began at level 1. */
  private readonly token: number;
  /** Zero unless it roams. */
  private handle = 0;
  private unread: Unread[] = [];
  private unreadCount = 0;
  private lastLease = 0;
  /** Leases that ended unread. They do not count against `maxTotal`. */
  private missed = 0;
  private resting = false;
  private started = false;
  private signalled = false;
  private stopped = false;
  private abandoned = false;

  constructor(
    private readonly sequencer: CommandSequencer,
    private readonly subscription: Ref,
    private readonly options: ConsumeOptions & ConfigOptions,
    /** Those of its connection that are leased nothing until they are revived. */
    private readonly silent: Set<LocalConsumer>,
    /** Called once it takes no more grants. */
    private readonly onStop: () => void,
  ) {
    // One from level 1 is adopted by its id, and roams from then on.
    const roaming = sequencer.core.isLevel1 ? undefined : options.roaming;
    this.config = { ...options, roaming };
    this.token = roaming?.token ?? (sequencer.core.isLevel1 ? 0 : randomInt(2 ** 32, 2 ** 48));
    this.lastLease = roaming?.readLease ?? 0;
  }

  get id(): number {
    return this.token || this.attached.consumerId;
  }

  async attach(handle: number): Promise<void> {
    const { resume } = this.options;
    const { roaming } = this.config;
    if (roaming) this.handle = handle;
    const command = new Attach({
      subscription: nameOf('subscription', this.subscription),
      config: this.encodeConfig(this.config),
      handle,
      resumedConsumer: resume?.consumerId,
      lastLease: resume?.lastLease,
      readLease: roaming?.readLease,
      readPositions: roaming && [...roaming.readPositions],
      mustAdopt: roaming?.mustAdopt,
    });
    this.attached = await this.sequencer.run('attach', command);
    if (this.stopped) {
      void this.close();
      throw new WherryError('UNAVAILABLE', 'The consumer was ended as it started. Try again.');
    }
    this.started = this.signalled = true;
    // The caller gets the consumer first, and has it stored by then.
    setImmediate(() => this.signal());
  }

  receive({ lease, slots, count }: LeaseBatch): void {
    const grant: Unread = { lease, positions: [], bytes: 0 };
    for (const { position, end, length } of slots) {
      grant.bytes += length;
      for (let at = position; at < end; at++) grant.positions.push(at);
    }
    this.unread.push(grant);
    this.unreadCount += count;
    if (!this.started || this.signalled) return;
    this.signalled = true;
    // After the promises of this entry, so that a burst of entries is read in one go.
    queueMicrotask(() => this.signal());
  }

  read(maxMessages = Infinity, maxBytes = READ_BYTES): Delivery[] {
    const deliveries: Delivery[] = [];
    if (this.stopped || this.resting) return deliveries;
    if (this.options.autoAck) this.revive();
    const { state, pace } = this.sequencer.core;
    const { room } = pace;
    const loader = new MessageLoader(state);
    let bytes = 0;
    let whole = 0;
    const unreadBefore = this.unreadCount;
    try {
      for (const grant of this.unread) {
        if (deliveries.length > 0 && bytes + grant.bytes > maxBytes) break;
        let taken = 0;
        let slot: Slot | undefined;
        for (; taken < grant.positions.length && deliveries.length < maxMessages; taken++) {
          const position = grant.positions[taken]!;
          if (!slot || position < slot.position || position >= slot.end)
            slot = this.slotOf(grant, position);
          if (!slot) continue;
          const member = position - slot.position;
          const length = slot.lengthAt(member);
          if (bytes + length > (deliveries.length > 0 ? Math.min(maxBytes, room) : room)) break;
          if (loader.isSpent) break;
          const message = loader.load(slot, this.attached.queueId, grant.lease, member);
          if (!message) {
            this.rest(MENDING_MS);
            break;
          }
          bytes += length;
          deliveries.push(message);
          this.lastLease = grant.lease;
        }
        this.unreadCount -= taken;
        if (taken < grant.positions.length) {
          grant.positions = grant.positions.slice(taken);
          break;
        }
        whole++;
      }
    } catch (error) {
      this.end(
        new WherryError(
          'UNAVAILABLE',
          'This node cannot read its copy of a message. Use another node.',
          { cause: error },
        ),
      );
      return [];
    }
    this.unread.splice(0, whole);
    this.makeUpFor(unreadBefore - this.unreadCount - deliveries.length);
    pace.admit(bytes);
    if (loader.isSpent) this.rest(0);
    if (room < Infinity && this.unread.length > 0) pace.whenRoom(this.signal);
    return deliveries;
  }

  written(given: readonly DeliveryRef[]): void {
    if (!this.options.autoAck || given.length === 0) return;
    const { sequencer, subscription } = this;
    const deliveries = refsOf(given);
    const acks = { subscription, action: Action.ACTION_ACK, deliveries, lazy: true };
    void sequencer.core.insist(() => settle(sequencer, acks));
  }

  async adjust(changes: Partial<Credit> & { readonly leaseMs?: number }): Promise<void> {
    const given = Object.entries(changes).filter(([, value]) => value !== undefined);
    const next = { ...this.config, ...Object.fromEntries(given) };
    const config = this.encodeConfig(next);
    this.config = next;
    const wasSilent = this.silent.delete(this);
    try {
      await this.sendConfig(config);
    } catch (error) {
      // Its door has shown life, and will not be told again that it is silent.
      if (wasSilent) this.insistOnConfig();
      throw error;
    }
  }

  /** This is called from apply, which must not be entered again. */
  fallSilent(): void {
    this.silent.add(this);
    queueMicrotask(() => {
      if (this.silent.has(this)) this.options.onSilent?.();
      if (this.silent.has(this) && this.options.autoAck && this.started) this.options.onReadable();
    });
  }

  revive(): void {
    if (this.silent.delete(this)) this.insistOnConfig();
  }

  cancel(): Promise<void> {
    return this.detach(false);
  }

  close(): Promise<void> {
    return this.detach(true);
  }

  /** The broker's doing, so the door is told. What was not read is handed back. */
  end(reason: WherryError): void {
    if (this.stopped) return;
    if (!this.started) return this.stop();
    this.stop();
    // This can be called from apply, which must not be entered again.
    queueMicrotask(() => {
      void this.cancel();
      this.options.onEnd(reason);
    });
  }

  /** It ends here alone, as another node is to take it over. */
  abandon(reason: WherryError): void {
    this.abandoned = true;
    this.end(reason);
  }

  private async detach(failLeases: boolean): Promise<void> {
    if (this.abandoned) return;
    const { sequencer, subscription, lastLease } = this;
    const { queueId, consumerId } = this.attached;
    const half = this.unread[0]?.lease === lastLease ? this.unread[0].positions : [];
    const deliveries = half.map((position) => ({
      subscriptionId: queueId,
      position,
      lease: lastLease,
    }));
    this.stop();
    this.unread = [];
    const detach = new Detach({
      queue: queueId,
      consumer: consumerId,
      lastLease,
      failLeases,
      handle: this.handle,
    });
    await sequencer.core.insist(async () => {
      const release = { subscription, action: Action.ACTION_RELEASE, deliveries };
      // Its subscription may be gone. If the cluster is, the detach fails too and both are tried again.
      if (half.length > 0)
        sequencer.run('settle', encodeSettlement(release), EXEMPT).catch(() => {});
      await sequencer.run('detach', detach, EXEMPT);
    });
  }

  /** Any adjustment ends a consumer's silence. */
  private sendConfig(config: ConsumerConfig): Promise<void> {
    const { queueId: queue, consumerId: consumer } = this.attached;
    return this.sequencer.run(
      'adjust',
      new Adjust({ queue, consumer, config, handle: this.handle }),
      EXEMPT,
    );
  }

  private insistOnConfig(): void {
    void this.sequencer.core.insist(() => this.sendConfig(this.encodeConfig(this.config)));
  }

  private makeUpFor(missed: number): void {
    if (missed === 0 || this.config.maxTotal === undefined) return;
    this.missed += missed;
    this.insistOnConfig();
  }

  private encodeConfig(options: ConfigOptions): ConsumerConfig {
    const { core } = this.sequencer;
    const config = configOf(options);
    if (config.maxTotal !== null) config.maxTotal += this.missed;
    if (core.isLevel1) return lowerConfig(config, core.localSettings(this.subscription));
    return Object.assign(config, {
      token: this.token,
      probed: this.options.onSilent !== undefined,
    });
  }

  private rest(ms: number): void {
    this.resting = true;
    setTimeout(() => {
      this.resting = false;
      this.signal();
    }, ms).unref();
  }

  private stop(): void {
    this.silent.delete(this);
    if (!this.stopped) this.onStop();
    this.stopped = true;
  }

  private readonly signal = (): void => {
    this.signalled = false;
    if (this.stopped || this.unread.length === 0) return;
    if (this.unreadCount > 2 * LIMITS.inFlightMessages) this.forgetEnded();
    this.options.onReadable();
  };

  /** Leases that run out unread are granted again, so a door that has stopped reading would pile them up. */
  private forgetEnded(): void {
    const unreadBefore = this.unreadCount;
    for (const grant of this.unread)
      grant.positions = grant.positions.filter((position) => this.slotOf(grant, position));
    this.unread = this.unread.filter(({ positions }) => positions.length > 0);
    this.unreadCount = this.unread.reduce((sum, { positions }) => sum + positions.length, 0);
    this.makeUpFor(unreadBefore - this.unreadCount);
  }

  private slotOf({ lease }: Unread, position: number): Slot | undefined {
    return this.sequencer.core.leasedSlot(this.attached.queueId, lease, position);
  }
}
