import { setTimeout as sleep } from 'node:timers/promises';
import { Action, type Message } from '#gen/api';
import { type Authority, Take } from '#gen/state';
import { checkText, checkWhole } from '../model/checks.js';
import { fieldsOf } from '../model/encoded-message.js';
import { WherryError } from '../model/errors.js';
import { needsUpgrade } from '../model/feature-level.js';
import { LIMITS } from '../model/limits.js';
import type { Delivery, Publish, PullOptions } from '../model/messaging.js';
import { DEFAULT_NAMESPACE, type Ref } from '../model/names.js';
import type { Slot } from '../state/backlog/slot.js';
import { checkPull } from '../state/operations/consumers.js';
import type { Queue } from '../state/queue/queue.js';
import { checkOwner, type LeaseBatch } from '../state/state.js';
import { type CommandSequencer, EXEMPT } from './command-sequencer.js';
import type { BrokerCore } from './core.js';
import { lowerConfig } from './format-1/commands.js';
import { MENDING_MS, MessageLoader } from './stored-message.js';
import { configOf } from './consumer-config.js';
import { checkPositions, encodeSettlement, nameOf } from './write-encoding.js';

/** A shorter wait could end before a follower has caught up, so it first asks the leader. */
const TRUSTED_WAIT_MS = 200;
/** A pull whose record is still being mended after this many looks hands its messages back. */
const MENDING_TRIES = 100;
/** How often a pull looks again while all that is ready belongs to keys that consumers hold. */
const HELD_KEYS_MS = 100;

interface Waiter {
  readonly wanted: number;
  /** `reserved` says that messages are set aside for it. */
  wake(reserved: boolean): void;
}

/** The pulls of one subscription on this node. */
interface Line {
  readonly waiters: Set<Waiter>;
  /** How many messages the pulls on their way through the log may take. */
  reserved: number;
  /** How many messages this node has on their way through the log to it. */
  expected: number;
  users: number;
  version: number;
}

/** How a pull is ended from outside. */
export interface PullControl {
  closed: boolean;
  readonly interrupts: Set<() => void>;
}

/** A pull waits here, at no cost, and goes through the log only when there is something to take. */
export class PullScheduler {
  private readonly lines = new Map<number, Line>();
  private waiting = 0;

  constructor(private readonly core: BrokerCore) {}

  async pull(
    sequencer: CommandSequencer,
    control: PullControl,
    ref: Ref,
    options: PullOptions,
  ): Promise<Delivery[]> {
    const command = takeOf(this.core, ref, options);
    const authority = sequencer.authority();
    const name = command.subscription!;
    const endTime = performance.now() + command.waitMs;
    const local = this.core.state.catalog.findSubscription(name);
    const isOver = (): boolean => control.closed || options.signal?.aborted === true;
    // Only the log puts it after the connection's earlier calls, and tells the cluster of its use.
    let mustLog =
      sequencer.pending > 0 ||
      command.deferred.length > 0 ||
      command.requestId !== '' ||
      (local?.settings.idleExpiryMs ?? 0) > 0;
    if (!mustLog && local && !local.canDeliver && command.waitMs < TRUSTED_WAIT_MS)
      await this.core.replica.readBarrier();
    while (!isOver()) {
      // This node may be behind, or rebuilding, so it refuses only once it has caught up.
      if (!mustLog && !this.accepts(sequencer, command)) await this.core.replica.readBarrier();
      if (isOver()) break;
      const grant = mustLog
        ? await sequencer.run('take', command, authority)
        : await this.takeWhenReady(sequencer, control, command, authority, options, endTime);
      mustLog = false;
      if (grant) return this.handOver(sequencer, name, grant, isOver);
      if (performance.now() >= endTime) break;
      if (local?.hasKeyHolders) await sleep(HELD_KEYS_MS);
    }
    return [];
  }

  queueChanged(queue: Queue): void {
    const line = this.lines.get(queue.id);
    if (!line || line.waiters.size === 0) return;
    const settingsChanged = queue.settings.stamp?.version !== line.version || queue.row.away;
    for (const waiter of line.waiters) {
      if (!settingsChanged && !(queue.canDeliver && queue.backlog.ready > line.reserved)) return;
      if (!settingsChanged) line.reserved += waiter.wanted;
      waiter.wake(!settingsChanged);
    }
  }

  /** Waiting pulls follow a publish into the log, so that one commit stores and leases its messages. */
  expect({ to, destination, messages }: Publish, written: Promise<unknown>): void {
    if (this.waiting === 0 || to !== 'subscription' || messages.length === 0) return;
    const ref = { namespace: destination.namespace || DEFAULT_NAMESPACE, name: destination.name };
    const queue = this.core.state.catalog.findSubscription(ref);
    const line = queue && this.lines.get(queue.id);
    if (!line || !goesToPulls(queue, fieldsOf(messages[0]!))) return;
    // Behind a publish that cannot be stored, they would outstay their waits and then fail.
    if (this.core.replica.problem || this.core.replica.spaceLow) return;
    const { length } = messages;
    const arrived = (): void => void (line.expected -= length);
    line.expected += length;
    written.then(arrived, arrived);
    for (const waiter of line.waiters) {
      if (queue.backlog.ready + line.expected <= line.reserved) return;
      line.reserved += waiter.wanted;
      waiter.wake(true);
    }
  }

  /** The machine was replaced, so each pull looks again. */
  wakeAll(): void {
    for (const { waiters } of this.lines.values()) for (const waiter of waiters) waiter.wake(false);
  }

  /** Throws if this node's copy says that the pull cannot be served. */
  private queueFor({ connection }: CommandSequencer, command: Take): Queue {
    const queue = this.core.state.catalog.served(command.subscription!);
    checkOwner(queue, { session: this.core.replica.session, connection });
    checkPull(queue, command.besideExclusive);
    return queue;
  }

  private accepts(sequencer: CommandSequencer, command: Take): boolean {
    try {
      this.queueFor(sequencer, command);
      return true;
    } catch {
      return false;
    }
  }

  private async takeWhenReady(
    sequencer: CommandSequencer,
    control: PullControl,
    command: Take,
    authority: Authority | null,
    { signal }: PullOptions,
    endTime: number,
  ): Promise<LeaseBatch | undefined> {
    const queue = this.queueFor(sequencer, command);
    const wanted = command.config!.maxMessages;
    const waitMs = endTime - performance.now();
    const line = this.lines.get(queue.id) ?? {
      waiters: new Set<Waiter>(),
      reserved: 0,
      expected: 0,
      users: 0,
      version: 0,
    };
    this.lines.set(queue.id, line);
    line.version = queue.settings.stamp!.version;
    line.users++;
    let reserved = queue.canDeliver && (waitMs <= 0 || queue.backlog.ready > line.reserved);
    try {
      if (reserved) line.reserved += wanted;
      else if (waitMs > 0) reserved = await this.wait(line, wanted, waitMs, control, signal);
      return reserved ? await sequencer.run('take', command, authority) : undefined;
    } finally {
      if (reserved) line.reserved -= wanted;
      if (--line.users === 0) this.lines.delete(queue.id);
      else this.queueChanged(this.core.state.queues.get(queue.id) ?? queue);
    }
  }

  private wait(
    line: Line,
    wanted: number,
    waitMs: number,
    control: PullControl,
    signal?: AbortSignal,
  ): Promise<boolean> {
    if (this.waiting >= LIMITS.waitingPulls) {
      throw new WherryError(
        'REFUSED',
        `This node has ${LIMITS.waitingPulls} pulls waiting, which is its limit.`,
      );
    }
    return new Promise((resolve) => {
      const giveUp = (): void => waiter.wake(false);
      const timer = setTimeout(giveUp, Math.ceil(waitMs));
      const waiter: Waiter = {
        wanted,
        wake: (reserved) => {
          this.waiting--;
          line.waiters.delete(waiter);
          control.interrupts.delete(giveUp);
          signal?.removeEventListener('abort', giveUp);
          clearTimeout(timer);
          resolve(reserved);
        },
      };
      this.waiting++;
      line.waiters.add(waiter);
      control.interrupts.add(giveUp);
      signal?.addEventListener('abort', giveUp);
    });
  }

  private async handOver(
    sequencer: CommandSequencer,
    subscription: Ref,
    { queue, lease, slots }: LeaseBatch,
    isOver: () => boolean,
  ): Promise<Delivery[]> {
    const { core } = this;
    const { pace } = core;
    const loaded: Delivery[] = [];
    const bytesOf = (some: readonly Slot[]): number =>
      some.reduce((sum, { length }) => sum + length, 0);
    for (let tries = 0; tries < MENDING_TRIES && !isOver();) {
      if (bytesOf(slots) > pace.room) {
        await new Promise<void>((resolve) => pace.whenRoom(resolve));
      } else {
        const loader = new MessageLoader(core.state, loaded.length > 0);
        let count = 0;
        for (; count < slots.length && !loader.isSpent; count++) {
          const message = loader.load(slots[count]!, queue.id, lease);
          if (!message) break;
          loaded.push(message);
        }
        pace.admit(bytesOf(slots.slice(0, count)));
        slots = slots.slice(count);
        if (slots.length === 0) return loaded;
        if (!loader.isSpent) tries++;
        await sleep(loader.isSpent ? 0 : MENDING_MS);
      }
      slots = slots.flatMap(({ position }) => core.leasedSlot(queue.id, lease, position) ?? []);
    }
    const deliveries = [...loaded, ...slots].map(({ position }) => ({
      subscriptionId: queue.id,
      position,
      lease,
    }));
    const release = encodeSettlement({ subscription, action: Action.ACTION_RELEASE, deliveries });
    void this.core.insist(() => sequencer.run('settle', release, EXEMPT));
    return [];
  }
}

/** A guess: a pull that follows it in vain goes back to waiting. */
function goesToPulls(queue: Queue, { delayMs, deliverTime }: Message): boolean {
  const { settings, consumers, mayDeliver } = queue;
  const isDelayed = (delayMs ?? settings.delayMs) > 0 || deliverTime > 0;
  return mayDeliver && !isDelayed && !settings.ordered && consumers.size === 0;
}

function takeOf(core: BrokerCore, ref: Ref, options: PullOptions): Take {
  const settings = core.localSettings(ref);
  const { maxMessages, maxBytes, waitMs = settings?.pullWaitMs ?? 0, requestId = '' } = options;
  checkWhole('maxMessages', maxMessages, 1, LIMITS.pullMessages);
  checkWhole('waitMs', waitMs, 0, LIMITS.pullWaitMs);
  checkText('requestId', requestId, LIMITS.keyBytes);
  const take = new Take();
  take.subscription = nameOf('subscription', ref);
  take.config = configOf(options);
  take.config.maxBytes = Math.min(maxBytes || Infinity, LIMITS.messageBytes);
  take.requestId = requestId;
  take.waitMs = waitMs;
  if (core.isLevel1) lowerConfig(take.config, settings);
  else take.besideExclusive = options.besideExclusive === true;
  if (options.deferred?.length) {
    if (core.isLevel1) throw needsUpgrade('deferred');
    checkPositions('deferred', options.deferred);
    take.deferred = [...options.deferred];
    take.waitMs = 0;
  }
  return take;
}
