import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import { Lane, type Membership, type Placement } from '#gen/peer';
import type { ClusterControl } from '../model/cluster.js';
import { FEATURE_LEVEL } from '../model/feature-level.js';
import { WherryError } from '../model/errors.js';
import { majorityOf } from '../raft/configuration.js';
import type { Machine } from '../state/machine.js';
import type { Pinned } from '../storage/index.js';
import { ClusterTime } from './apply/cluster-time.js';
import type { ReplicaCounts } from './context.js';
import { ClusterAdmin } from './membership/controls.js';
import type { Driver } from './driver.js';
import type { Environment } from './environment.js';
import { AdminRequests, type AdminRequest } from './membership/admin-requests.js';
import { figuresOf, problemOf, type ReplicaFigures } from './figures.js';
import { Lifecycle } from './lifecycle.js';
import { DEFAULT_TUNING, type ReplicaOptions, type Tuning } from './options.js';
import { Transport } from '../transport/transport.js';
import { ReadIndexQueue } from './session/read-index-queue.js';
import { Recency } from './recency.js';
import { Ticker } from './ticker.js';
import type { Replicated, ReplicaEvents } from './replicated.js';
import { PendingProposals } from './session/pending-proposals.js';

export interface Replica<Result, M extends Machine<Result>> extends Replicated<Result, M> {
  figures(): ReplicaFigures;
  /** Before a stop: passes leadership on, and stays out of elections. It never rejects. */
  handOver(): Promise<void>;
  /** Ends this node's session, and closes its links and files. */
  close(): Promise<void>;
}

/** A problem that lasts this long is logged. */
const PROBLEM_MS = 3000;

/** The face of a replica, and the parts of it that outlast its files. */
export class LiveReplica<Result, M extends Machine<Result>>
  extends EventEmitter<ReplicaEvents>
  implements Replica<Result, M>
{
  readonly options: ReplicaOptions<M>;
  readonly environment: Environment;
  readonly tuning: Tuning;
  readonly logger: Logger;
  readonly featureLevelMax: number;
  readonly transport: Transport;
  readonly proposals: PendingProposals<Result>;
  readonly reads: ReadIndexQueue;
  readonly adminRequests = new AdminRequests();
  readonly time: ClusterTime;
  readonly recency: Recency;
  cluster: ClusterControl = new ClusterAdmin(this);
  readonly counts: ReplicaCounts = {
    leaderChanges: 0,
    rebuilds: 0,
    snapshotsInstalled: 0,
    entriesRepaired: 0,
    digestsCompared: 0,
    digestMismatches: 0,
  };
  delivering = true;
  retiring = false;
  closing = false;
  /** Called after each turn and tick, so it must be quick. */
  onTurn = (): void => {};
  readonly #lifecycle: Lifecycle<Result, M>;
  /** As last announced. */
  readonly #seen = { leader: '', isLeader: false, spaceLow: false, congested: false, resets: 0 };
  #seenLevel = 1;
  #problem = { text: '', ageMs: 0 };
  readonly #ticker: Ticker;
  #stopped: Promise<void> | undefined;

  constructor(options: ReplicaOptions<M>, environment: Environment) {
    super();
    this.options = options;
    this.environment = environment;
    this.tuning = { ...DEFAULT_TUNING, ...options.tuning };
    this.logger = options.logger;
    this.featureLevelMax = options.featureLevel ?? FEATURE_LEVEL;
    this.proposals = new PendingProposals(this.tuning, environment.random);
    this.reads = new ReadIndexQueue(environment.random);
    this.recency = new Recency(this.reads, environment.clock);
    this.time = new ClusterTime(environment.clock);
    this.#ticker = new Ticker(environment.clock, this.tuning.heartbeatMs, (ms) => this.#tick(ms));
    this.transport = new Transport(environment.network, {
      describe: () => this.#lifecycle.describe(),
      onHello: (hello) => this.#lifecycle.onHello(hello),
      onCall: (peerLink, caller) => {
        const isForShards = caller.lane === Lane.LANE_TRUNK || caller.lane === Lane.LANE_CALL;
        ((isForShards && options.root) || this.#lifecycle).onCall(peerLink, caller);
      },
    });
    this.#lifecycle = new Lifecycle(this, options.loadMachine);
  }

  get driver(): Driver<Result> | undefined {
    return this.#lifecycle.driver;
  }

  get machine(): M {
    return this.#lifecycle.machine;
  }

  get session(): number {
    return this.proposals.session;
  }

  get isLeader(): boolean {
    return this.driver?.isLeader ?? false;
  }

  get spaceLow(): boolean {
    return this.driver?.peerStatuses.spaceLow ?? false;
  }

  get pinned(): Pinned | undefined {
    return this.driver?.storage.pinned;
  }

  /** The bytes of messages that it has, and of those that it is still fetching. */
  get holding(): { heldBytes: number; missingBytes: number } {
    const { storage } = this.#lifecycle;
    const missingBytes = storage?.incomplete ? storage.figures().missingBytes : 0;
    return { heldBytes: storage?.pinned.bytes ?? 0, missingBytes };
  }

  get congested(): boolean {
    return this.proposals.congested;
  }

  /** No command of a cluster is applied below the level of its founding, even by a node that has yet to catch up. */
  get featureLevel(): number {
    return Math.max(this.#lifecycle.featureLevel, this.#lifecycle.foundingLevel);
  }

  /** That of its files. Empty while it is in no cluster. */
  get clusterId(): string {
    return this.#lifecycle.storage?.identity?.clusterId ?? '';
  }

  /** It has given up files, or is about to. */
  get isRebuilding(): boolean {
    return this.#lifecycle.isRebuilding;
  }

  /** The founding record of the cluster that has taken the place of its own. */
  get fencedBy(): Membership | undefined {
    return this.#lifecycle.fencedBy;
  }

  /** It has been removed or fenced, and will not serve again. */
  get isOut(): boolean {
    return !!this.fencedBy || !!this.driver?.peerStatuses.removed;
  }

  get salvageFiles(): number {
    return this.#lifecycle.salvageFiles;
  }

  get problem(): string {
    return this.driver ? problemOf(this.driver) : this.#lifecycle.waiting;
  }

  /** For a client, which must learn which shard it is. */
  get #namedProblem(): string {
    const { problem, options } = this;
    return problem && options.shard ? `in shard ${options.shard.number}, ${problem}` : problem;
  }

  async open(): Promise<void> {
    try {
      await this.#lifecycle.open();
    } catch (error) {
      await this.#stop();
      throw error;
    }
    if (this.#stopped) return;
    this.#ticker.start();
  }

  submit(command: Buffer): Promise<Result> {
    if (this.session === 0 && this.driver?.isStandby) return this.#refuse();
    return this.#wakeOrRefuse() ?? this.proposals.submit(command);
  }

  readBarrier(): Promise<void> {
    return this.#wakeOrRefuse() ?? this.reads.barrier();
  }

  /** Resolves once this version of the placement is applied here: this one, or another that came first. */
  place(placement: Placement): Promise<void> {
    this.driver?.wake();
    return this.adminRequests.run({
      goal: 'the placement of shards to change',
      request: { place: placement },
      done: () => (this.driver?.placement?.version ?? 0) >= placement.version,
      timeoutMs: this.tuning.leaderWaitMs,
    });
  }

  /** Makes it the founder of that id. Its files must be empty, or of a cluster that the new one succeeds. */
  found(founders: Membership, memberId: string): Promise<void> {
    return this.#lifecycle.found(founders, memberId);
  }

  /** Stops it for good, and keeps what the successor may lack. It may come before `open`. */
  fence(successor: Membership): void {
    this.#lifecycle.fence(successor);
  }

  now(): number {
    return this.time.now();
  }

  figures(): ReplicaFigures {
    return figuresOf(this, this.driver, this.#lifecycle.storage?.figures());
  }

  async handOver(): Promise<void> {
    this.retiring = true;
    this.driver?.peerStatuses.tellAll();
    if (!this.driver?.raft.leadership) return;
    const done = (): boolean => {
      const { driver } = this;
      if (driver?.raft.leadership) return driver.peerStatuses.successor === undefined;
      return driver?.raft.leader !== '';
    };
    await this.#attempt({ goal: 'another node to lead', done });
  }

  async close(): Promise<void> {
    this.closing = true;
    await this.handOver();
    await this.resign();
    await this.#stop();
  }

  /** Ends this node's session for good. It still votes and campaigns, since its log may be the only one that can win. */
  async resign(): Promise<void> {
    this.closing = true;
    const done = (): boolean => this.proposals.idle;
    await this.#attempt({ goal: 'commands to be applied', done });
    const request = { endSession: this.session };
    await this.#attempt({ goal: 'the session to end', request, done: () => this.session === 0 });
  }

  changed(): void {
    const { driver, proposals } = this;
    const seen = this.#seen;
    if (!this.adminRequests.idle) this.adminRequests.check();
    if (driver?.peerStatuses.removed && this.session !== 0) proposals.reset('The node was removed');
    this.onTurn();
    const isSharded = !!this.options.shard || !!driver?.placement;
    this.#ticker.setCalm(isSharded && !!driver?.raft.leader && this.adminRequests.idle);
    if (seen.resets !== proposals.resets) {
      seen.resets = proposals.resets;
      if (!this.closing) this.emit('reset');
    }
    const levelRose = this.featureLevel > this.#seenLevel;
    this.#seenLevel = this.featureLevel;
    if (levelRose) this.emit('level');
    const leader = driver?.raft.leader ?? '';
    if (seen.leader !== leader || seen.isLeader !== this.isLeader) {
      if (leader && seen.leader !== leader) this.counts.leaderChanges++;
      seen.leader = leader;
      seen.isLeader = this.isLeader;
      this.emit('leader');
    }
    if (seen.spaceLow !== this.spaceLow || seen.congested !== this.congested) {
      seen.spaceLow = this.spaceLow;
      seen.congested = this.congested;
      this.emit('pressure');
    }
  }

  reset(reason: string): void {
    this.proposals.reset(reason);
    // Damage can come to light in the middle of the broker's own work.
    queueMicrotask(() => this.changed());
  }

  fail(error: unknown): void {
    this.#lifecycle.fail(error);
  }

  fatal(error: unknown): void {
    if (this.#stopped) return;
    this.closing = true;
    this.#stop().catch(() => {});
    this.options.onFatal(error instanceof Error ? error : new Error(String(error)));
  }

  #wakeOrRefuse(): Promise<never> | undefined {
    if (this.#stopped) return Promise.reject(stoppedError());
    const { driver } = this;
    driver?.wake();
    // A removed copy of a shard is about to close, and its calls then go to another.
    const isOut = this.options.shard ? this.fencedBy : this.isOut;
    return driver?.diskPressure.paused || isOut ? this.#refuse() : undefined;
  }

  #refuse(): Promise<never> {
    return Promise.reject(
      new WherryError('UNAVAILABLE', `The node cannot serve: ${this.#namedProblem}`),
    );
  }

  #tick(elapsedMs: number): void {
    const problem = (): string => this.#namedProblem;
    this.transport.tick(elapsedMs);
    this.#lifecycle.tick(elapsedMs);
    const { raft, stalled = false } = this.driver ?? {};
    this.proposals.tick(elapsedMs, { hasLeader: !!raft?.leader, stalled }, problem);
    this.reads.tick(elapsedMs, this.tuning.leaderWaitMs, problem);
    this.adminRequests.tick(elapsedMs);
    this.changed();
    if (this.#problem.text !== this.problem) this.#problem = { text: this.problem, ageMs: 0 };
    const { text, ageMs } = this.#problem;
    this.#problem.ageMs += elapsedMs;
    const lasts = ageMs < PROBLEM_MS && this.#problem.ageMs >= PROBLEM_MS;
    if (text && lasts) this.logger.warn(`Not ready: ${text}`);
  }

  /** A courtesy on the way out: it is not worth a long wait, nor any without a quorum. */
  async #attempt(adminRequest: Omit<AdminRequest, 'timeoutMs'>): Promise<void> {
    const hopeless = (): boolean => {
      if (!this.driver || this.driver.peerStatuses.removed) return true;
      return this.driver.votersReached < majorityOf(this.driver.raft.voters.length);
    };
    const done = (): boolean => adminRequest.done() || hopeless();
    this.driver?.wake();
    await this.adminRequests
      .run({ ...adminRequest, done, timeoutMs: 4 * this.tuning.electionMs })
      .catch(() => this.logger.warn(`Stopping without waiting for ${adminRequest.goal}`));
  }

  #stop(): Promise<void> {
    if (this.#stopped) return this.#stopped;
    this.#ticker.stop();
    this.#stopped = this.#lifecycle.close();
    this.transport.close();
    this.proposals.reset('The node has stopped');
    this.reads.fail(stoppedError());
    this.adminRequests.fail(
      new WherryError('UNKNOWN', 'The node stopped before it saw the outcome'),
    );
    return this.#stopped;
  }
}

function stoppedError(): WherryError {
  return new WherryError('UNAVAILABLE', 'The node has stopped');
}
