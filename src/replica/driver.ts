import { Forward, Lane, Membership, Refusal, Request, SessionStart, Standing } from '#gen/peer';
import type { EntryId, Hello, Placement } from '#gen/peer';
import { MessageType, type Entry, type Message } from '../raft/messages.js';
import { Raft, type Vote } from '../raft/raft.js';
import { DamageError, isOutOfDescriptors } from '../storage/index.js';
import type { Identity, Position, Storage } from '../storage/index.js';
import type { CommitMark } from './repair/commit-mark.js';
import type { ReplicaContext } from './context.js';
import { foundersOf } from './membership/bootstrap.js';
import { EntryKind, membershipIn } from '../raft/entries.js';
import { PeerStatuses } from './membership/peer-statuses.js';
import { OutdatedError, type Applier } from './apply/applier.js';
import { ForkError } from './repair/history.js';
import { LeaderState } from './leader/leader-state.js';
import { encodeFrame, encodeMessage, type Received } from '../transport/frames.js';
import { PeerPool, type PoolLane } from '../transport/peer-pool.js';
import { DiskPressure } from './disk-pressure.js';
import { ApplyError, withSkips } from './apply/skips.js';
import { ThriftyReplication } from './leader/thrifty-replication.js';

const MIB = 1024 * 1024;
const APPEND_BYTES = MIB;
const WINDOW_BYTES = 8 * MIB;
/** One turn applies no more than this, so that heartbeats and clients are served meanwhile. */
const APPLY = { entries: 256, bytes: 4 * MIB, ms: 10 };
/** A follower that nobody waits on lets this much gather, until its next tick: a run is cheaper to apply. */
const LAZY_APPLY_BYTES = 8 * 1024;
const SESSION_REQUEST_MS = 200;

/** A node's data directory, opened and loaded. */
export interface LoadedFiles<Result> {
  readonly storage: Storage;
  readonly applier: Applier<Result>;
  readonly commitMark: CommitMark;
  readonly skips: readonly EntryId[];
  identity: Identity;
}

/**
 * Runs Raft on one set of files. Events only feed the core and ask for a turn. A turn then logs,
 * sends and applies all that they have made possible: for commands, at the end of that pass of the event loop.
 */
export class Driver<Result = unknown> {
  readonly context: ReplicaContext<Result>;
  readonly storage: Storage;
  readonly founders: Membership;
  /** The files are a copy, or have lost committed entries. */
  readonly mayBeRolledBack: boolean;
  readonly applier: Applier<Result>;
  readonly raft: Raft<Membership>;
  readonly peerPool: PeerPool;
  readonly peerStatuses: PeerStatuses;
  readonly diskPressure: DiskPressure;
  /** It has applied nothing since the last tick, and waits for its disk. */
  stalled = false;
  #leaderState: LeaderState | undefined;
  #stopped = false;
  #turnDue = false;
  #awaitingSave = false;
  #trimmed: boolean;
  readonly #thriftyReplication: ThriftyReplication;
  /** Whom commands and requests were last sent to. */
  #route = { term: 0, leader: '' };
  #sinceSessionRequestMs = Infinity;
  #unsyncedSince: number | undefined;
  #appliedAtTick = 0;
  /** Of entries received since apply last caught up. A tick makes it infinite. */
  #gatheredBytes = 0;
  readonly #commitMark: CommitMark;
  /** Until it has applied all that it knew to be committed, its history cannot be compared. */
  #replayIndex: number;
  #checkpointIndex: number;

  constructor(context: ReplicaContext<Result>, files: LoadedFiles<Result>) {
    const { storage, identity, applier, commitMark, skips } = files;
    const { clusterId, memberId } = identity;
    const { heartbeatMs, electionMs } = context.tuning;
    const saved = applier.membership;
    this.context = context;
    this.storage = storage;
    this.founders = foundersOf(identity);
    this.applier = applier;
    this.#trimmed = storage.trimmed;
    this.raft = new Raft({
      id: memberId,
      log: withSkips(storage, skips),
      vote: storage.vote,
      commitIndex: storage.saved.index,
      configuration: saved?.clusterId === clusterId ? saved : this.founders,
      configurationIn: (entry) => membershipIn(entry, clusterId),
      logTruncated: storage.trimmed || commitMark.isBeyond(storage),
      copied: storage.copied,
      pacing: { heartbeatMs, electionMs, appendBytes: APPEND_BYTES, windowBytes: WINDOW_BYTES },
      random: context.environment.random,
    });
    // Each standby has a part of the former cluster's log, so only an election that all join finds the longest.
    if (this.founders.succeeds.length > 0 && this.raft.configuration === this.founders)
      this.raft.logTruncated = true;
    this.#commitMark = commitMark;
    this.mayBeRolledBack = storage.copied || commitMark.isBeyond(storage);
    if (commitMark.isBeyond(storage)) {
      const facts = { lastEntry: storage.lastIndex };
      context.logger.warn(
        facts,
        'Confirmed entries at the end of the log are lost, unless a peer has them',
      );
    }
    this.#checkpointIndex = storage.saved.index;
    this.#replayIndex = commitMark.indexIn(storage);
    this.raft.commitTo(this.#replayIndex);
    this.peerPool = new PeerPool(identity, context.options.peers, context.transport, {
      onFrame: (from, received) => this.#react(() => this.#onFrame(from, received)),
      onOpen: (id, lane) => this.#react(() => this.#onOpen(id, lane)),
      onClose: (id, lane, reason) => this.#react(() => this.#onClose(id, lane, reason)),
      onGone: () => this.#react(() => this.peerStatuses.tellAll()),
      onUnreachable: ({ name: peer }, reason) =>
        context.logger.info({ peer, reason }, 'Cannot reach a node'),
    });
    context.time.reach(applier.time);
    this.peerStatuses = new PeerStatuses(this);
    this.diskPressure = new DiskPressure(this);
    this.#thriftyReplication = new ThriftyReplication(this.raft, context.environment.clock, () =>
      this.wake(),
    );
    this.wake();
  }

  get isLeader(): boolean {
    return this.applier.appliedIndex >= (this.raft.leadership?.start ?? Infinity);
  }

  get isMember(): boolean {
    return this.raft.configuration.members.some(({ id }) => id === this.raft.id);
  }

  /**
   * The entry that added a learner may be lost with its leader. The next one would not know of this
   * node, so a learner with no leader asks to be added again, which does nothing to a member.
   */
  get isAdmitted(): boolean {
    const { raft, applier } = this;
    if (raft.voters.includes(raft.id)) return true;
    if (!this.isMember) return false;
    return !!raft.leader || !!applier.membership?.members.some(({ id }) => id === raft.id);
  }

  /** Only in the root group of a sharded cluster. */
  get placement(): Placement | undefined {
    return this.applier.placement ?? this.founders.placement ?? undefined;
  }

  get isStandby(): boolean {
    const own = this.raft.configuration.members.find(({ id }) => id === this.raft.id);
    return own?.standby ?? this.context.options.standby ?? false;
  }

  /** Only of a standby. One that has not heard a leader since it started goes by its last entry. */
  get standing(): Standing | undefined {
    if (!this.isStandby || !this.isMember) return undefined;
    const { raft, storage, applier, context } = this;
    const { clock } = context.environment;
    const { wholeAt } = context.recency;
    const lagMs = wholeAt === undefined ? clock.wall() - applier.time : clock.monotonic() - wholeAt;
    return new Standing({
      clusterId: this.founders.clusterId,
      index: storage.syncedIndex,
      term: storage.termAt(storage.syncedIndex) ?? 0,
      commitIndex: Math.min(raft.commitIndex, storage.syncedIndex),
      lagMs: Math.max(0, Math.round(lagMs)),
    });
  }

  get isSoleVoter(): boolean {
    return this.raft.voters.length === 1 && this.raft.voters[0] === this.raft.id;
  }

  /** How many voters it is linked to, counting itself. */
  get votersReached(): number {
    const { raft, peerPool } = this;
    return raft.voters.filter((id) => id === raft.id || peerPool.isLinked(id)).length;
  }

  nameOf(id: string): string {
    return this.raft.configuration.members.find((member) => member.id === id)?.name ?? '';
  }

  /** What a leader tells a node that would give up its files. */
  quorumReport(): Hello.$Properties | undefined {
    if (!this.isLeader) return undefined;
    const { peerStatuses, raft, applier } = this;
    const runningVoters = peerStatuses.runningVoters.map((id) => this.nameOf(id));
    return { runningVoters, voters: raft.voters.length, appliedIndex: applier.appliedIndex };
  }

  wake(): void {
    if (this.#turnDue) return;
    this.#turnDue = true;
    this.context.environment.clock.soon(this.#runTurn);
  }

  tick(elapsedMs: number): void {
    this.#react(() => {
      const { appliedIndex } = this.applier;
      const awaitsDisk = this.#awaitingSave || this.storage.unsyncedBytes > 0;
      this.stalled = awaitsDisk && appliedIndex === this.#appliedAtTick;
      this.#appliedAtTick = appliedIndex;
      this.#gatheredBytes = Infinity;
      this.#sinceSessionRequestMs += elapsedMs;
      this.peerPool.tick(
        elapsedMs,
        this.peerStatuses.removed ? [] : this.raft.configuration.members,
      );
      this.raft.tick(elapsedMs);
      // The mark may be all that shows the log to be short.
      if (!this.raft.logTruncated) this.#commitMark.advance(this.storage, this.raft.commitIndex);
      if (this.raft.leader && this.isStandby) this.context.recency.tick();
      this.diskPressure.tick();
      this.peerStatuses.tick(elapsedMs);
      this.#currentLeaderState()?.tick(elapsedMs);
    });
  }

  synced(): void {
    const { environment, options } = this.context;
    if (this.#unsyncedSince !== undefined) {
      const now = environment.clock.monotonic();
      options.observers?.sync?.((now - this.#unsyncedSince) / 1000);
      this.#unsyncedSince = this.storage.unsyncedBytes > 0 ? now : undefined;
    }
    const { raft } = this;
    const { commitIndex } = raft;
    raft.leadership?.advanceCommit();
    // A leader's own sync usually comes first, and the follower's reply then brings the turn.
    const isLast = raft.commitIndex > commitIndex || commitIndex >= this.storage.syncedIndex;
    if (!raft.leadership || isLast) this.#wakeAtOnce();
    else if (this.#leaderState?.proposer.awaitsDisk) this.wake();
  }

  /** Passes a request to the leader, if there is one. */
  request(request: Request): void {
    const { id, leader } = this.raft;
    if (leader === id) this.#react(() => this.#onRequest(id, request));
    else this.peerPool.send(leader, Lane.LANE_CONTROL, encodeFrame({ request }));
  }

  stop(): void {
    this.#stopped = true;
    this.#leaderState?.close();
    this.#thriftyReplication.stop();
    this.peerPool.close();
  }

  /** For a step of a commit, which has nothing to gain from the rest of this pass. */
  #wakeAtOnce(): void {
    if (this.#turnDue) return;
    this.#turnDue = true;
    void Promise.resolve().then(this.#runTurn);
  }

  #react(handle: () => void): void {
    if (this.#stopped) return;
    try {
      handle();
      this.wake();
    } catch (error) {
      this.#fail(error);
    }
  }

  /** Once stopped, it only hears the echo of what stopped it. */
  readonly #fail = (error: unknown): void => {
    if (!this.#stopped) this.context.fail(error);
  };

  #onFrame(from: string, { frame, payload, message }: Received): void {
    if (message) {
      if (this.#admits(from, message)) this.raft.step(from, message);
      if (this.raft.forkIndex) this.#onFork(from, this.raft.forkIndex);
      if (laneOf(message) !== Lane.LANE_BULK) return;
      this.#gatheredBytes += payload.length;
      this.#timeSync();
      this.#wakeAtOnce();
    } else if (frame.forward) {
      if (frame.forward.term !== this.raft.term) return;
      this.#currentLeaderState()?.proposer.enqueue({ parts: [payload], bytes: payload.length });
    } else if (frame.status) {
      this.peerStatuses.hear(from, frame.status);
    } else if (frame.request) {
      this.#onRequest(from, frame.request);
    } else if (frame.refusal) {
      this.context.adminRequests.refused(frame.refusal);
    }
  }

  /** A node with another history gets no vote and no place in this log. Heartbeats show who leads. */
  #admits(from: string, { type, entries }: Message): boolean {
    if (type === MessageType.heartbeat || type === MessageType.heartbeatReply) return true;
    if (this.peerStatuses.hasDiverged(from)) return false;
    if (type !== MessageType.append) return true;
    return this.#replayIndex === 0 && this.diskPressure.admits(entries);
  }

  /** The logs may part earlier, where this one is compacted. The leader's history will tell. */
  #onFork(leader: string, index: number): void {
    this.raft.forkIndex = undefined;
    const status = this.peerStatuses.statusOf(leader);
    const toldTerm = status && (status.termStarts.at(-1)?.term ?? this.raft.term);
    if (toldTerm === this.raft.term) throw new ForkError(index);
  }

  #onRequest(from: string, request: Request): void {
    const reason = this.#currentLeaderState()?.membershipManager.handle(request);
    if (!reason) return;
    const refusal = new Refusal({ requestId: request.id, reason });
    if (from === this.raft.id) this.context.adminRequests.refused(refusal);
    else this.peerPool.send(from, Lane.LANE_CONTROL, encodeFrame({ refusal }));
  }

  #onOpen(id: string, lane: PoolLane): void {
    if (lane === Lane.LANE_CONTROL) return this.peerStatuses.tell(id);
    this.raft.leadership?.linkReset(id);
    if (id === this.raft.leader) this.context.proposals.rewind();
  }

  #onClose(id: string, lane: PoolLane, reason: string): void {
    if (lane === Lane.LANE_BULK) return this.raft.leadership?.linkReset(id);
    this.context.logger.info({ peer: this.nameOf(id), reason }, 'Lost the link to a node');
    this.peerStatuses.forget(id);
    this.raft.linkClosed(id);
  }

  #currentLeaderState(): LeaderState | undefined {
    const { leadership } = this.raft;
    if (leadership === this.#leaderState?.leadership) return this.#leaderState;
    this.#leaderState?.close();
    this.#leaderState = leadership && new LeaderState(this, leadership);
    return this.#leaderState;
  }

  readonly #runTurn = (): void => {
    this.#turnDue = false;
    if (this.#stopped) return;
    try {
      this.#turn();
    } catch (error) {
      this.#fail(error);
    }
  };

  #turn(): void {
    const { raft, context, storage } = this;
    const leaderState = this.#currentLeaderState();
    this.#followRoute();
    if (raft.leader) this.#handToLeader(leaderState);
    leaderState?.proposer.flush();
    raft.retiring = context.retiring || this.peerStatuses.removed;
    if (raft.retiring) leaderState?.membershipManager.handOver();
    raft.eager = context.delivering || !context.proposals.idle || !context.reads.idle;
    raft.eager ||= context.proposals.session === 0 || !context.adminRequests.idle;

    if (leaderState) leaderState.leadership.thriftyReplication = !this.#thriftyReplication.isOver;
    const { vote, messages, reads } = raft.ready();
    // Before any node can confirm these entries.
    if (leaderState) this.#commitMark.advance(storage, raft.commitIndex);
    this.#thriftyReplication.watch();
    if (vote) this.#saveVote(vote);
    for (const { to, message } of messages) {
      this.peerPool.send(to, laneOf(message), encodeMessage(message));
    }
    this.#timeSync();
    // A leader on copied files renumbers before its first session, and must not forget to.
    if (this.#trimmed && !raft.logTruncated && (!leaderState || context.proposals.session !== 0)) {
      this.#trimmed = false;
      storage.clearTrimmed().catch(this.#fail);
    }
    leaderState?.proposer.observeCommit();
    for (const { id, index } of reads) context.reads.answered(id, index);
    this.#apply();
    if (this.#replayIndex > 0 && this.applier.appliedIndex >= this.#replayIndex) {
      this.#replayIndex = 0;
      this.peerStatuses.compareHistories();
    }
    context.reads.applied(this.applier.appliedIndex);
    context.changed();
  }

  #timeSync(): void {
    if (this.storage.unsyncedBytes > 0)
      this.#unsyncedSince ??= this.context.environment.clock.monotonic();
  }

  #followRoute(): void {
    const { term, leader } = this.raft;
    if (term === this.#route.term && leader === this.#route.leader) return;
    this.#route = { term, leader };
    this.#sinceSessionRequestMs = Infinity;
    this.context.proposals.rewind();
    this.context.reads.rewind();
  }

  #handToLeader(leaderState: LeaderState | undefined): void {
    const { raft, context } = this;
    const { proposals, reads, adminRequests } = context;
    for (let run = proposals.take(); run; run = proposals.take()) {
      if (leaderState) {
        leaderState.proposer.enqueue(run);
      } else {
        const forward = new Forward({ term: raft.term });
        this.peerPool.send(raft.leader, Lane.LANE_BULK, encodeFrame({ forward }, run.parts));
      }
    }
    const read = reads.take();
    if (read !== undefined) raft.read(read);
    if (!adminRequests.idle) adminRequests.ask((request) => this.request(request));
    if (proposals.session === 0 && !context.closing && !this.diskPressure.paused)
      this.#requestSession();
  }

  #requestSession(): void {
    if (this.#sinceSessionRequestMs < SESSION_REQUEST_MS || this.isStandby) return;
    this.#sinceSessionRequestMs = 0;
    const { options, proposals } = this.context;
    const { nonce, hasHadSession: continues } = proposals;
    const start = { memberId: this.raft.id, name: options.name, nonce, continues };
    this.request(new Request({ startSession: new SessionStart(start) }));
  }

  #saveVote(vote: Vote): void {
    const saved = (): void => this.#react(() => this.raft.voteSaved(vote));
    this.storage.saveVote(vote).then(saved, this.#fail);
  }

  #apply(): void {
    const { applier, raft } = this;
    const first = applier.appliedIndex + 1;
    if (first > raft.commitIndex || this.#awaitingSave) return;
    if (!raft.eager && !raft.leadership && this.#gatheredBytes < LAZY_APPLY_BYTES) return;
    const { clock } = this.context.environment;
    const deadline = clock.monotonic() + APPLY.ms;
    const last = Math.min(raft.commitIndex, first + APPLY.entries - 1);
    for (const entry of raft.log.entries(first, last, APPLY.bytes)) {
      if (this.#stopped || this.#awaitingSave) break;
      this.#applyEntry(entry);
      if (clock.monotonic() >= deadline) break;
    }
    if (applier.appliedIndex === raft.commitIndex) this.#gatheredBytes = 0;
    if (applier.appliedIndex < raft.commitIndex || (raft.leadership && applier.needsFlush))
      this.wake();
  }

  #applyEntry(entry: Entry): void {
    try {
      this.applier.apply(entry);
      if (entry.data[0] === EntryKind.checkpoint) this.#checkpoint(entry);
    } catch (error) {
      if (error instanceof DamageError || error instanceof OutdatedError) throw error;
      if (isOutOfDescriptors(error)) throw error;
      throw new ApplyError(entry, this.#checkpointIndex, error, this.context.options.shard?.number);
    }
    this.context.time.reach(this.applier.time);
  }

  #checkpoint({ index, term }: Position): void {
    this.storage.raiseFormat(this.applier.featureLevel);
    const { digest, durable } = this.storage.checkpoint({ index, term });
    this.#checkpointIndex = index;
    this.peerStatuses.digests.add(index, digest);
    const pause = this.storage.savesBehind;
    this.#awaitingSave = pause;
    const saved = (): void => {
      if (pause) this.#awaitingSave = false;
      this.wake();
    };
    durable.then(saved, this.#fail);
  }
}

/** A commit notice follows the entries that it speaks of, and a reply uses the same socket. */
function laneOf({ type }: Message): PoolLane {
  const bulk =
    type === MessageType.append || type === MessageType.appendReply || type === MessageType.commit;
  return bulk ? Lane.LANE_BULK : Lane.LANE_CONTROL;
}
