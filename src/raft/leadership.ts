import { majorityOf, reachedByMajority, type Configuration } from './configuration.js';
import { lastPossibleMatch, type RaftLog } from './log.js';
import { MessageType, type Message, type MessageFields } from './messages.js';
import { Progress } from './progress.js';

export interface Pacing {
  readonly heartbeatMs: number;
  readonly electionMs: number;
  /** The entries in one append. */
  readonly appendBytes: number;
  /** Sent to one follower and not yet confirmed. */
  readonly windowBytes: number;
}

/** The rest of the node, as its leadership sees it. */
export interface LeaderHost {
  readonly id: string;
  readonly log: RaftLog;
  readonly pacing: Pacing;
  readonly voters: readonly string[];
  readonly commitIndex: number;
  isBeingDemoted(id: string): boolean;
  commitTo(index: number): void;
  send(to: string, type: MessageType, fields?: MessageFields): void;
  readConfirmed(from: string, id: number, index: number): void;
}

/** So that a window of tiny entries is bounded too. */
const ENTRY_OVERHEAD_BYTES = 64;

/** One term as leader: replication, commitment, reads and handing over. */
export class Leadership {
  readonly followers = new Map<string, Progress>();
  /** The first index of this term. */
  readonly start: number;
  /** Whom leadership is passing to. Nothing may be proposed meanwhile. */
  successor = '';
  /**
   * While this is set, followers that no commit is waiting for are sent nothing new, so that they
   * can later take many entries in one frame and one sync. `spared` then says if there are any.
   */
  thriftyReplication = false;
  spared = false;
  readonly #host: LeaderHost;
  #transferMs = 0;
  #successorTold = false;
  #sinceHeartbeatMs = Infinity;
  #round = 0;
  #reads: { from: string; id: number; round: number }[] = [];

  constructor(host: LeaderHost, configuration: Configuration) {
    this.#host = host;
    this.start = host.log.lastIndex + 1;
    this.reconfigure(configuration);
  }

  /** An entry of this term is committed, so the commit index is the cluster's. */
  get established(): boolean {
    return this.#host.commitIndex >= this.start;
  }

  get hasQuorum(): boolean {
    const { voters } = this.#host;
    return voters.filter((id) => this.hears(id)).length >= majorityOf(voters.length);
  }

  hears(id: string): boolean {
    const silentMs = this.followers.get(id)?.silentMs ?? Infinity;
    return id === this.#host.id || silentMs < this.#host.pacing.electionMs * 1.5;
  }

  reconfigure({ members }: Configuration): void {
    for (const id of this.followers.keys()) {
      if (!members.some((member) => member.id === id)) this.followers.delete(id);
    }
    for (const { id } of members) {
      if (id === this.#host.id || this.followers.has(id)) continue;
      this.followers.set(id, new Progress(Math.max(this.start, this.#host.log.lastIndex)));
    }
  }

  tick(elapsedMs: number): void {
    this.#sinceHeartbeatMs += elapsedMs;
    for (const follower of this.followers.values()) {
      follower.silentMs += elapsedMs;
      follower.stalledMs += elapsedMs;
    }
    this.#transferMs += elapsedMs;
    if (this.#transferMs >= this.#host.pacing.electionMs) this.successor = '';
  }

  step(from: string, message: Message): void {
    const follower = this.followers.get(from);
    if (!follower) return;
    // A node on a copy asks before it follows, so a read adds nothing to the quorum.
    if (message.type === MessageType.read) return this.read(from, message.round);
    follower.silentMs = 0;
    if (message.type === MessageType.appendReply) this.#onAppendReply(follower, message);
    else if (message.type === MessageType.heartbeatReply) this.#onHeartbeatReply(follower, message);
  }

  /** Only a round that starts after the request shows that no other leader had taken over. */
  read(from: string, id: number): void {
    this.#reads.push({ from, id, round: this.#round + 1 });
    this.#sinceHeartbeatMs = Infinity;
  }

  transferTo(id: string): void {
    this.successor = id;
    this.#successorTold = false;
    this.#transferMs = 0;
  }

  /** What was sent may have been lost, and the follower may have restarted with less. */
  linkReset(id: string): void {
    const follower = this.followers.get(id);
    if (follower && follower.state !== 'snapshot') follower.probe(this.#host.log.lastIndex + 1);
  }

  snapshotEnded(id: string): void {
    const follower = this.followers.get(id);
    if (follower?.state === 'snapshot') follower.probe(this.#host.log.lastIndex + 1);
  }

  /** The leader counts only what it has synced itself, like any other voter. */
  advanceCommit(): void {
    const host = this.#host;
    if (host.commitIndex === host.log.lastIndex) return;
    const index = this.#majority(host.log.syncedIndex, (follower) => follower.match);
    if (index >= this.start) host.commitTo(index);
  }

  flush(): void {
    this.advanceCommit();
    if (this.#sinceHeartbeatMs >= this.#host.pacing.heartbeatMs) this.#heartbeat();
    if (this.#reads.length > 0 && this.established) this.#confirmReads();
    const spares = this.thriftyReplication && !this.successor;
    this.spared = false;
    this.followers.forEach((follower, id) => {
      if (!spares || !this.#isSpare(follower)) this.#replicate(id, follower);
      else if (follower.next <= this.#host.log.lastIndex) this.spared = true;
    });
    if (!this.successor || this.#successorTold) return;
    this.#successorTold = this.followers.get(this.successor)?.match === this.#host.log.lastIndex;
    if (this.#successorTold) this.#host.send(this.successor, MessageType.campaignNow);
  }

  /** It is a voter beyond a majority, which is made of those furthest ahead, and first of those with clients. */
  #isSpare(follower: Progress): boolean {
    if (follower.eager || follower.state !== 'stream') return false;
    const { voters } = this.#host;
    let before = 0;
    let isListed = false;
    for (const id of voters) {
      const other = this.followers.get(id);
      if (other === follower) isListed = true;
      else if (other?.state !== 'stream') continue;
      else if (other.match > follower.match) before++;
      else if (other.match === follower.match && (other.eager || !isListed)) before++;
    }
    return isListed && before >= majorityOf(voters.length) - 1;
  }

  #majority(own: number, valueOf: (follower: Progress) => number): number {
    const values = this.#host.voters.map((id) => {
      const follower = this.followers.get(id);
      return follower ? valueOf(follower) : own;
    });
    return reachedByMajority(values);
  }

  #onAppendReply(follower: Progress, reply: Message): void {
    const { log } = this.#host;
    if (follower.state === 'snapshot' || reply.index > log.lastIndex) return;
    if (!reply.rejected) {
      follower.eager = reply.eager;
      follower.confirmed(reply.index);
      return;
    }
    // Each append that was in the pipeline is rejected in turn. Only the probe's answer is news.
    if (follower.state === 'probe' && reply.index !== follower.next - 1) return;
    const hint = Math.min(reply.hint, reply.index - 1);
    const match = Math.max(0, lastPossibleMatch(log, hint, reply.logTerm));
    follower.probe(match + 1);
    if (reply.index <= log.compacted.index) follower.state = 'snapshot';
  }

  #onHeartbeatReply(follower: Progress, { round }: Message): void {
    follower.round = Math.max(follower.round, Math.min(round, this.#round));
    const behind = follower.state === 'probe' || follower.match < this.#host.log.lastIndex;
    if (behind && follower.stalledMs >= this.#host.pacing.heartbeatMs * 2) follower.probeDue = true;
  }

  #replicate(id: string, follower: Progress): void {
    const host = this.#host;
    const { log, pacing, commitIndex } = host;
    // With an entry that stops it campaigning, it could outrank all who still need its vote.
    if (follower.state === 'snapshot' || host.isBeingDemoted(id)) return;
    if (follower.next <= log.compacted.index) follower.probe(log.compacted.index + 1);
    if (follower.probeDue) {
      follower.probeDue = false;
      follower.stalledMs = 0;
      this.#sendAppend(id, follower, []);
    }
    if (follower.state === 'probe') return;
    while (follower.next <= log.lastIndex && follower.bytesInFlight < pacing.windowBytes) {
      const entries = log.intactEntries(follower.next, log.lastIndex, pacing.appendBytes);
      if (entries.length === 0) break;
      let bytes = 0;
      for (const { data } of entries) bytes += data.length + ENTRY_OVERHEAD_BYTES;
      this.#sendAppend(id, follower, entries);
      follower.sent(follower.next + entries.length - 1, bytes);
    }
    const commit = Math.min(commitIndex, follower.next - 1);
    if (follower.eager && commit > follower.commitSent) {
      follower.commitSent = commit;
      host.send(id, MessageType.commit, { commit });
    }
  }

  #sendAppend(id: string, follower: Progress, entries: Message['entries']): void {
    const { log, commitIndex } = this.#host;
    const index = follower.next - 1;
    const commit = Math.min(commitIndex, index + entries.length);
    follower.commitSent = commit;
    const logTerm = log.termAt(index) ?? 0;
    this.#host.send(id, MessageType.append, { index, logTerm, commit, entries });
  }

  #heartbeat(): void {
    const { log, commitIndex } = this.#host;
    this.#sinceHeartbeatMs = 0;
    const round = ++this.#round;
    for (const [id, follower] of this.followers) {
      const commit = Math.min(commitIndex, follower.match);
      this.#host.send(id, MessageType.heartbeat, { index: log.lastIndex, commit, round });
    }
  }

  #confirmReads(): void {
    const round = this.#majority(this.#round, (follower) => follower.round);
    const waiting = this.#reads.findIndex((read) => read.round > round);
    for (const { from, id } of this.#reads.splice(0, waiting < 0 ? Infinity : waiting)) {
      const follower = this.followers.get(from);
      if (follower) follower.eager = true;
      this.#host.readConfirmed(from, id, this.#host.commitIndex);
    }
  }
}
