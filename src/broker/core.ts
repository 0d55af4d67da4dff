import { setImmediate as endOfTurn, setTimeout as sleep } from 'node:timers/promises';
import type protobuf from 'protobufjs/minimal.js';
import type { PublishResult, Subscription } from '#gen/api';
import { type Authority, Disconnect } from '#gen/state';
import { type Deferred, deferred } from '../model/deferred.js';
import { hasCode, WherryError } from '../model/errors.js';
import type { Pace, Publish } from '../model/messaging.js';
import { DEFAULT_NAMESPACE, type Ref } from '../model/names.js';
import type { Replicated } from '../replica/replicated.js';
import { LEASED, type Slot } from '../state/backlog/slot.js';
import { type BodyOf, type CommandName, encodeCommand, type ResultOf } from '../state/command.js';
import type { QueueMachine } from '../state/index.js';
import type { JobTicket } from '../state/jobs/job.js';
import type { Queue } from '../state/queue/queue.js';
import { Postponed } from '../state/waitlist/waitlist.js';
import type { State } from '../state/state.js';
import { DemandWatch } from './demand.js';
import type { SettingsMigration } from './format-1/settings-migration.js';
import { LazyAcks } from './lazy-acks.js';
import { Turns } from './operator/turns.js';

const RETRY_MS = 250;

export type QueueReplica = Replicated<unknown, QueueMachine>;

/** What a group's calls need of the others, in a cluster of shards. */
export interface ShardGate {
  /** Has the leader copy the root's catalog now. */
  askForSync(): void;
  reviewAllowances(): Promise<void>;
  /** For a shard: what the root could still allow it of a namespace's quota. */
  unallottedBytes(namespace: string): number;
  /** What a write has to wait for before it is logged. `answer` is given its outcome, and may delay that. */
  admit(publishes: readonly Publish[]): {
    readonly ready: Promise<unknown> | undefined;
    readonly answer: (written: Promise<PublishResult[]>) => Promise<PublishResult[]>;
  };
}

/** This node's way to the replicated state: commands in, and its own copy to read. */
export class BrokerCore {
  stopped = false;
  gate: ShardGate | undefined;
  /** The last id that had been issued when this node's rights were last brought up to date. */
  checkedId = 0;
  readonly lazyAcks = new LazyAcks(({ settlement, connection, authority }) =>
    this.run('settle', settlement, connection, undefined, authority),
  );
  readonly turns = new Turns();
  private receivers = 0;
  private readonly conditions = new Set<() => void>();
  readonly demand = new DemandWatch(this);
  private readonly postponed = new Set<Deferred<unknown>>();
  private readonly jobWaiters = new Map<number, { queueId: number; ended: Deferred }>();
  private leaving: { connections: number[]; done: Promise<void> } | undefined;

  constructor(
    readonly replica: QueueReplica,
    readonly pace: Pace,
    readonly migration: SettingsMigration,
  ) {}

  get state(): State {
    return this.replica.machine.state;
  }

  /** Until every member is upgraded, commands must be those that release 0.1 knows. */
  get isLevel1(): boolean {
    return this.replica.featureLevel < 2;
  }

  /** From this node's copy, which may be behind. */
  localSettings({ namespace, name }: Ref): Subscription | undefined {
    const ref = { namespace: namespace || DEFAULT_NAMESPACE, name };
    const queue = this.state.catalog.findSubscription(ref);
    return queue && this.migration.subscription(queue.settings);
  }

  /** Undefined if that lease has ended. A consumer's slot may be a run that has the position. */
  leasedSlot(queueId: number, lease: number, position: number): Slot | undefined {
    const queue = this.state.queues.get(queueId);
    const slot =
      queue?.isSubscription && lease > queue.row.voidLease
        ? queue.backlog.peek(position)
        : undefined;
    return slot?.state === LEASED && slot.lease === lease ? slot : undefined;
  }

  async run<Name extends CommandName>(
    name: Name,
    body: BodyOf<Name>,
    connection = 0,
    payload?: protobuf.Writer,
    authority?: Authority | null,
  ): Promise<ResultOf<Name>> {
    this.lazyAcks.flush();
    const command = encodeCommand(name, body, connection, payload, authority ?? undefined);
    let result = await this.replica.submit(command);
    if (result instanceof Postponed) result = await this.outcomeOf(result);
    if (result instanceof WherryError) throw result;
    return result as ResultOf<Name>;
  }

  /** For letting go of what this node holds. The end of its session does that too, so it stops there. */
  async insist(action: () => Promise<unknown>): Promise<void> {
    const { session } = this.replica;
    while (this.replica.session === session) {
      try {
        await action();
        return;
      } catch (error) {
        if (this.stopped || !hasCode(error, 'UNAVAILABLE', 'UNKNOWN', 'REFUSED')) return;
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
  }

  /** Apply looks through every queue for what they own, so those that close together share a command. */
  disconnect(connection: number): Promise<void> {
    if (!this.leaving) {
      const connections: number[] = [];
      const done = endOfTurn().then(() => {
        this.leaving = undefined;
        return this.insist(() => this.run('disconnect', new Disconnect({ connections })));
      });
      this.leaving = { connections, done };
    }
    this.leaving.connections.push(connection);
    return this.leaving.done;
  }

  /** Reads state that holds everything confirmed so far. */
  async read<Result>(query: (state: State) => Result): Promise<Result> {
    await this.replica.readBarrier();
    const { state } = this;
    try {
      return query(state);
    } finally {
      state.pager.trim();
    }
  }

  /** Resolves with true as soon as an entry makes it so, or with false after that long. */
  until(isSo: () => boolean, timeoutMs: number): Promise<boolean> {
    if (isSo()) return Promise.resolve(true);
    return new Promise((resolve) => {
      const end = (): void => {
        clearTimeout(timer);
        this.conditions.delete(check);
        this.countReceivers(-1);
        resolve(isSo());
      };
      const check = (): void => {
        if (isSo()) end();
      };
      const timer = setTimeout(end, timeoutMs).unref();
      this.conditions.add(check);
      this.countReceivers(1);
    });
  }

  /** While anything here waits for other nodes' commands, this node is told of each commit at once. */
  countReceivers(change: number): void {
    this.receivers += change;
    this.replica.delivering = this.receivers > 0;
  }

  entryApplied(): void {
    for (const check of this.conditions) check();
  }

  /** Starts a job as soon as its queue has no other, and resolves when it has ended. */
  async runJob<Ticket extends JobTicket | undefined>(
    start: () => Promise<Ticket>,
  ): Promise<Ticket> {
    for (;;) {
      const ticket = await start();
      if (ticket) await this.jobEnded(ticket);
      if (!ticket || ticket.started) return ticket;
    }
  }

  async jobEnded({ queueId, jobId }: JobTicket): Promise<void> {
    if (this.state.queues.get(queueId)?.row.job?.id !== jobId) return;
    const waiter = this.jobWaiters.get(jobId) ?? { queueId, ended: deferred() };
    this.jobWaiters.set(jobId, waiter);
    await waiter.ended.promise;
  }

  queueChanged(queue: Queue): void {
    this.demand.queueChanged(queue);
    for (const [jobId, { queueId, ended }] of this.jobWaiters) {
      if (queueId !== queue.id || queue.row.job?.id === jobId) continue;
      this.jobWaiters.delete(jobId);
      ended.resolve();
    }
  }

  abandonWork(): void {
    this.demand.wakeAll();
    for (const { ended } of this.jobWaiters.values()) this.abandon(ended);
    for (const outcome of this.postponed) this.abandon(outcome);
    this.jobWaiters.clear();
  }

  private async outcomeOf(command: Postponed): Promise<unknown> {
    if (command.outcome) return command.outcome.result;
    const outcome = deferred<unknown>();
    command.onDone = () => outcome.resolve(command.outcome!.result);
    this.postponed.add(outcome);
    if (this.stopped || command.row.session !== this.replica.session) this.abandon(outcome);
    try {
      return await outcome.promise;
    } finally {
      this.postponed.delete(outcome);
    }
  }

  private abandon(waiter: Pick<Deferred, 'reject'>): void {
    const message = 'The work has begun and goes on, but this node can no longer follow it.';
    waiter.reject(new WherryError('UNKNOWN', message));
  }
}
