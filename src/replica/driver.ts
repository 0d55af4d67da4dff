import { Forward, Lane, Membership, Refusal, Request, SessionStart } from '#gen/peer';
import type { EntryId, Hello } from '#gen/peer';
import { MessageType, type Entry, type Message } from '../raft/messages.js';
import { Raft, type Vote } from '../raft/raft.js';
import { DamageError, isOutOfDescriptors } from '../storage/index.js';
import type { Identity, Position, Storage } from '../storage/index.js';
import type { CommitMark } from './repair/commit-mark.js';
import type { Context } from './context.js';
import { foundersOf } from './membership/bootstrap.js';
import { EntryKind, membershipIn } from '../raft/entries.js';
import { Gossip } from './membership/peer-statuses.js';
import { OutdatedError, type Ledger } from './apply/applier.js';
import { ForkError } from './repair/lineage.js';
import { Office } from './leader/leader-state.js';
import type { Parts } from './parts.js';
import { encodeFrame, encodeMessage, type Received } from '../transport/frames.js';
import { Mesh, type MeshLane } from '../transport/peer-pool.js';
import { Room } from './disk-pressure.js';
import { ApplyError, withSkips } from './apply/skips.js';
import { Sparing } from './leader/thrifty-replication.js';

const MIB = 1024 * 1024;
const APPEND_BYTES = MIB;
const WINDOW_BYTES = 8 * MIB;
/** One turn applies no more than this, so that heartbeats and clients are served meanwhile. */
const APPLY = { entries: 256, bytes: 4 * MIB, ms: 10 };
const SESSION_REQUEST_MS = 200;

/** A node's data directory, opened and loaded. */
export interface Files<Result> {
  readonly storage: Storage;
  readonly ledger: Ledger<Result>;
  readonly commitMark: CommitMark;
  readonly skips: readonly EntryId[];
  identity: Identity;
}

/**
 * Runs Raft on one set of files. Events only feed the core and ask for a turn. A turn, at the end of
 * that pass of the event loop, then logs, sends and applies all that they have made possible.
 */
export class Driver<Result> implements Parts {
  readonly context: Context<Result>;
  readonly storage: Storage;
  readonly founders: Membership;
  readonly mayHaveRelapsed: boolean;
  readonly ledger: Ledger<Result>;
  readonly raft: Raft<Membership>;
  readonly mesh: Mesh;
  readonly gossip: Gossip;
  readonly room: Room;
  /** It has applied nothing since the last tick, and waits for its disk. */
  stalled = false;
  #office: Office | undefined;
  #stopped = false;
  #turnDue = false;
  #awaitingSave = false;
  #trimmed: boolean;
  readonly #sparing: Sparing;
  /** Whom commands and requests were last sent to. */
  #route = { term: 0, leader: '' };
  #sinceSessionRequestMs = Infinity;
  #unsyncedSince: number | undefined;
  #appliedAtTick = 0;
  readonly #commitMark: CommitMark;
  /** Until it has applied all that it knew to be committed, its history cannot be compared. */
  #replayIndex: number;
  #checkpointIndex: number;

  constructor(context: Context<Result>, files: Files<Result>) {
    const { storage, identity, ledger, commitMark, skips } = files;
    const { clusterId, memberId } = identity;
    const { heartbeatMs, electionMs } = context.tuning;
    const saved = ledger.membership;
    this.context = context;
    this.storage = storage;
    this.founders = foundersOf(identity);
    this.ledger = ledger;
    this.#trimmed = storage.trimmed;
    this.raft = new Raft({
      id: memberId,
      log: withSkips(storage, skips),
      vote: storage.vote,
      commitIndex: storage.saved.index,
      configuration: saved?.clusterId === clusterId ? saved : this.founders,
      configurationIn: (entry) => membershipIn(entry, clusterId),
      doubtful: storage.trimmed || commitMark.isBeyond(storage),
      pacing: { heartbeatMs, electionMs, appendBytes: APPEND_BYTES, windowBytes: WINDOW_BYTES },
      random: context.environment.random,
    });
    this.#commitMark = commitMark;
    this.mayHaveRelapsed = storage.copied || commitMark.isBeyond(storage);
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
    this.mesh = new Mesh(identity, context.options.peers, context.switchboard, {
      onFrame: (from, received) => this.#react(() => this.#onFrame(from, received)),
      onOpen: (id, lane) => this.#react(() => this.#onOpen(id, lane)),
      onClose: (id, lane, reason) => this.#react(() => this.#onClose(id, lane, reason)),
      onGone: () => this.#react(() => this.gossip.tellAll()),
      onUnreachable: ({ name: peer }, reason) =>
        context.logger.info({ peer, reason }, 'Cannot reach a node'),
    });
    context.time.reach(ledger.time);
    this.gossip = new Gossip(this);
    this.room = new Room(this, this.gossip);
    this.#sparing = new Sparing(this.raft, context.environment.clock, () => this.wake());
    this.wake();
  }

  get isLeader(): boolean {
    return this.ledger.appliedIndex >= (this.raft.leadership?.start ?? Infinity);
  }

  get isMember(): boolean {
    return this.raft.configuration.members.some(({ id }) => id === this.raft.id);
  }

  /**
   * The entry that added a learner may be lost with its leader. The next one would not know of this
   * node, so a learner with no leader asks to be added again, which does nothing to a member.
   */
  get isAdmitted(): boolean {
    return this.raft.voters.includes(this.raft.id) || (this.isMember && !!this.raft.leader);
  }

  get isSoleVoter(): boolean {
    return this.raft.voters.length === 1 && this.raft.voters[0] === this.raft.id;
  }

  nameOf(id: string): string {
    return this.raft.configuration.members.find((member) => member.id === id)?.name ?? '';
  }

  /** What a leader tells a node that would give up its files. */
  backing(): Hello.$Properties | undefined {
    if (!this.isLeader) return undefined;
    const backers = this.gossip.runningVoters.map((id) => this.nameOf(id));
    return { backers, voters: this.raft.voters.length, appliedIndex: this.ledger.appliedIndex };
  }

  /** If the log has the snapshot's last entry, it may also have later ones that were confirmed. */
  needs({ index, term }: Position): boolean {
    return index > this.raft.commitIndex && this.storage.termAt(index) !== term;
  }

  wake(): void {
    if (this.#turnDue) return;
    this.#turnDue = true;
    this.context.environment.clock.soon(this.#runTurn);
  }

  tick(elapsedMs: number): void {
    this.#react(() => {
      const { appliedIndex } = this.ledger;
      const awaitsDisk = this.#awaitingSave || this.storage.unsyncedBytes > 0;
      this.stalled = awaitsDisk && appliedIndex === this.#appliedAtTick;
      this.#appliedAtTick = appliedIndex;
      this.#sinceSessionRequestMs += elapsedMs;
      this.mesh.tick(elapsedMs, this.gossip.removed ? [] : this.raft.configuration.members);
      this.raft.tick(elapsedMs);
      this.#commitMark.advance(this.storage, this.raft.commitIndex);
      this.room.tick();
      this.gossip.tick(elapsedMs);
      this.#currentOffice()?.tick(elapsedMs);
    });
  }

  synced(): void {
    const { environment, options } = this.context;
    if (this.#unsyncedSince !== undefined) {
      const now = environment.clock.monotonic();
      options.observers?.sync?.((now - this.#unsyncedSince) / 1000);
      this.#unsyncedSince = this.storage.unsyncedBytes > 0 ? now : undefined;
    }
    this.wake();
  }

  /** Passes a request to the leader, if there is one. */
  request(request: Request): void {
    const { id, leader } = this.raft;
    if (leader === id) this.#react(() => this.#onRequest(id, request));
    else this.mesh.send(leader, Lane.LANE_CONTROL, encodeFrame({ request }));
  }

  stop(): void {
    this.#stopped = true;
    this.#office?.close();
    this.#sparing.stop();
    this.mesh.close();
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
      if (this.raft.forkIndex) throw new ForkError(this.raft.forkIndex);
    } else if (frame.forward) {
      if (frame.forward.term !== this.raft.term) return;
      this.#currentOffice()?.proposer.enqueue({ parts: [payload], bytes: payload.length });
    } else if (frame.status) {
      this.gossip.hear(from, frame.status);
    } else if (frame.request) {
      this.#onRequest(from, frame.request);
    } else if (frame.refusal) {
      this.context.errands.refused(frame.refusal);
    }
  }

  /** A node with another history gets no vote and no place in this log. Heartbeats show who leads. */
  #admits(from: string, { type, entries }: Message): boolean {
    if (type === MessageType.heartbeat || type === MessageType.heartbeatReply) return true;
    if (this.gossip.isEstranged(from)) return false;
    return type !== MessageType.append || (this.#replayIndex === 0 && this.room.admits(entries));
  }

  #onRequest(from: string, request: Request): void {
    const reason = this.#currentOffice()?.governor.handle(request);
    if (!reason) return;
    const refusal = new Refusal({ requestId: request.id, reason });
    if (from === this.raft.id) this.context.errands.refused(refusal);
    else this.mesh.send(from, Lane.LANE_CONTROL, encodeFrame({ refusal }));
  }

  #onOpen(id: string, lane: MeshLane): void {
    if (lane === Lane.LANE_CONTROL) return this.gossip.tell(id);
    this.raft.leadership?.linkReset(id);
    if (id === this.raft.leader) this.context.submissions.rewind();
  }

  #onClose(id: string, lane: MeshLane, reason: string): void {
    if (lane === Lane.LANE_BULK) return this.raft.leadership?.linkReset(id);
    this.context.logger.info({ peer: this.nameOf(id), reason }, 'Lost the link to a node');
    this.gossip.forget(id);
    this.raft.linkClosed(id);
  }

  #currentOffice(): Office | undefined {
    const { leadership } = this.raft;
    if (leadership === this.#office?.leadership) return this.#office;
    this.#office?.close();
    this.#office = leadership && new Office(this, leadership, this.gossip);
    return this.#office;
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
    const office = this.#currentOffice();
    this.#followRoute();
    if (raft.leader) this.#handToLeader(office);
    office?.proposer.flush();
    raft.retiring = context.retiring || this.gossip.removed;
    if (raft.retiring) office?.governor.handOver();
    raft.eager = context.delivering || !context.submissions.idle || !context.reads.idle;
    raft.eager ||= context.submissions.session === 0 || !context.errands.idle;

    if (office) office.leadership.sparing = !this.#sparing.isOver;
    const { vote, messages, reads } = raft.ready();
    // Before any node can confirm these entries.
    if (office) this.#commitMark.advance(storage, raft.commitIndex);
    this.#sparing.watch();
    if (vote) this.#saveVote(vote);
    for (const { to, message } of messages) {
      this.mesh.send(to, laneOf(message), encodeMessage(message));
    }
    if (storage.unsyncedBytes > 0) this.#unsyncedSince ??= context.environment.clock.monotonic();
    if (this.#trimmed && !raft.doubtful) {
      this.#trimmed = false;
      storage.clearTrimmed().catch(this.#fail);
    }
    office?.proposer.observeCommit();
    for (const { id, index } of reads) context.reads.answered(id, index);
    this.#apply();
    if (this.#replayIndex > 0 && this.ledger.appliedIndex >= this.#replayIndex) {
      this.#replayIndex = 0;
      this.gossip.compareHistories();
    }
    context.reads.applied(this.ledger.appliedIndex);
    context.changed();
  }

  #followRoute(): void {
    const { term, leader } = this.raft;
    if (term === this.#route.term && leader === this.#route.leader) return;
    this.#route = { term, leader };
    this.#sinceSessionRequestMs = Infinity;
    this.context.submissions.rewind();
    this.context.reads.rewind();
  }

  #handToLeader(office: Office | undefined): void {
    const { raft, context } = this;
    const { submissions, reads, errands } = context;
    for (let run = submissions.take(); run; run = submissions.take()) {
      if (office) {
        office.proposer.enqueue(run);
      } else {
        const forward = new Forward({ term: raft.term });
        this.mesh.send(raft.leader, Lane.LANE_BULK, encodeFrame({ forward }, run.parts));
      }
    }
    const read = reads.take();
    if (read !== undefined) raft.read(read);
    if (!errands.idle) errands.ask((request) => this.request(request));
    if (submissions.session === 0 && !context.closing && !this.room.paused) this.#requestSession();
  }

  #requestSession(): void {
    if (this.#sinceSessionRequestMs < SESSION_REQUEST_MS) return;
    this.#sinceSessionRequestMs = 0;
    const { options, submissions } = this.context;
    const { nonce, hasHadSession: continues } = submissions;
    const start = { memberId: this.raft.id, name: options.name, nonce, continues };
    this.request(new Request({ startSession: new SessionStart(start) }));
  }

  #saveVote(vote: Vote): void {
    const saved = (): void => this.#react(() => this.raft.voteSaved(vote));
    this.storage.saveVote(vote).then(saved, this.#fail);
  }

  #apply(): void {
    const { ledger, raft } = this;
    const first = ledger.appliedIndex + 1;
    if (first > raft.commitIndex || this.#awaitingSave) return;
    const { clock } = this.context.environment;
    const deadline = clock.monotonic() + APPLY.ms;
    const last = Math.min(raft.commitIndex, first + APPLY.entries - 1);
    for (const entry of raft.log.entries(first, last, APPLY.bytes)) {
      if (this.#stopped || this.#awaitingSave) break;
      this.#applyEntry(entry);
      if (clock.monotonic() >= deadline) break;
    }
    if (ledger.appliedIndex < raft.commitIndex || (raft.leadership && ledger.needsFlush))
      this.wake();
  }

  #applyEntry(entry: Entry): void {
    try {
      this.ledger.apply(entry);
      if (entry.data[0] === EntryKind.checkpoint) this.#checkpoint(entry);
    } catch (error) {
      if (error instanceof DamageError || error instanceof OutdatedError) throw error;
      if (isOutOfDescriptors(error)) throw error;
      throw new ApplyError(entry, this.#checkpointIndex, error);
    }
    this.context.time.reach(this.ledger.time);
  }

  #checkpoint({ index, term }: Position): void {
    const { digest, durable } = this.storage.checkpoint({ index, term });
    this.#checkpointIndex = index;
    this.gossip.digests.add(index, digest);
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
function laneOf({ type }: Message): MeshLane {
  const bulk =
    type === MessageType.append || type === MessageType.appendReply || type === MessageType.commit;
  return bulk ? Lane.LANE_BULK : Lane.LANE_CONTROL;
}
