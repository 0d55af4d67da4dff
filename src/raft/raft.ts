import assert from 'node:assert';
import { Ballot } from './ballot.js';
import { ConfigurationHistory, votersOf, type Configuration } from './configuration.js';
import { LeaderCheck } from './leader-check.js';
import { Leadership, type LeaderHost, type Pacing } from './leadership.js';
import { lastPossibleMatch, lastTerm, type RaftLog } from './log.js';
import { Message, MessageType, type Entry, type MessageFields } from './messages.js';

export interface Vote {
  readonly term: number;
  readonly votedFor: string;
}

export interface RaftOptions<C extends Configuration> {
  readonly id: string;
  readonly log: RaftLog;
  readonly vote: Vote;
  /** An index known to be committed, and the configuration as of that index. */
  readonly commitIndex: number;
  readonly configuration: C;
  readonly configurationIn: (entry: Entry) => C | undefined;
  /** The log may have lost entries that this node had confirmed. */
  readonly logTruncated: boolean;
  /** The vote may be an old one too. */
  readonly copied: boolean;
  readonly pacing: Pacing;
  readonly random: () => number;
}

/** What the driver must do next. */
export interface Ready {
  /** To be synced, and then reported with `voteSaved`. No message comes out until it is. */
  vote: Vote | undefined;
  messages: { to: string; message: Message }[];
  /** Each of these reads may go ahead once its index is applied. */
  reads: { id: number; index: number }[];
}

/**
 * Raft, with no I/O, clock or randomness of its own. The driver feeds it with `step`, `tick` and
 * `propose`, calls `ready` after each batch of those and after each sync of the log, and applies
 * entries up to `commitIndex`. A new leader's driver must propose an entry at once.
 */
export class Raft<C extends Configuration> implements LeaderHost {
  readonly id: string;
  readonly log: RaftLog;
  readonly pacing: Pacing;
  role: 'follower' | 'preCandidate' | 'candidate' | 'leader' = 'follower';
  /** Empty while none is known. */
  leader = '';
  leadership: Leadership | undefined;
  commitIndex: number;
  /** Until a leader has refilled the log. */
  logTruncated: boolean;
  /** It last won an election that had no majority of whole logs. */
  wonOnTruncatedLogs = false;
  /** The first committed entry that the leader lacks: so some disk has forgotten what it synced. */
  forkIndex: number | undefined;
  /** Set by the driver while someone on this node waits for commits. */
  eager = true;
  /** Set by the driver when this node is about to stop. */
  retiring = false;

  readonly #options: RaftOptions<C>;
  readonly #configurations: ConfigurationHistory<C>;
  #vote: Vote;
  #savedVote: Vote;
  #savingVote = false;
  #ballot = new Ballot();
  #ballotMs = 0;
  #failedElections = 0;
  #gaveWay = false;
  /** The last pre-vote that went unanswered because the leader was heard. */
  #ignored: { from: string; message: Message } | undefined;
  #waitedMs = 0;
  #timeoutMs = 0;
  /** The log is known to equal this term's leader's up to here. */
  #matched = 0;
  #confirmed = 0;
  #replyOwed = false;
  #refillIndex = Infinity;
  #leaderCheck: LeaderCheck | undefined;
  #messages: Ready['messages'] = [];
  #reads: Ready['reads'] = [];

  constructor(options: RaftOptions<C>) {
    const { log, vote } = options;
    this.#options = options;
    this.id = options.id;
    this.log = log;
    this.pacing = options.pacing;
    this.commitIndex = options.commitIndex;
    this.logTruncated = options.logTruncated;
    if (options.copied) this.#leaderCheck = new LeaderCheck(this.pacing.electionMs, options.random);
    this.#savedVote = vote;
    // Entries are written without waiting for their term to be saved.
    this.#vote = lastTerm(log) > vote.term ? { term: lastTerm(log), votedFor: '' } : vote;
    this.#configurations = new ConfigurationHistory(options.configuration);
    for (let next = this.commitIndex + 1; next <= log.lastIndex;) {
      const entries = log.entries(next, log.lastIndex, this.pacing.appendBytes);
      this.#noteConfigurations(entries);
      next += entries.length;
    }
    this.#awaitElection();
    if (this.voters.length === 1) this.#preCampaign();
  }

  get term(): number {
    return this.#vote.term;
  }

  /** The latest in the log, committed or not. */
  get configuration(): C {
    return this.#configurations.latest;
  }

  get voters(): readonly string[] {
    return this.#configurations.voters;
  }

  get canPropose(): boolean {
    return this.leadership?.successor === '';
  }

  /** One change at a time, and none before an entry of this term is committed. */
  get canReconfigure(): boolean {
    return this.canPropose && !!this.leadership?.established && !this.#configurations.changing;
  }

  isBeingDemoted(id: string): boolean {
    return this.#configurations.isBeingDemoted(id);
  }

  /** `elapsedMs` must leave out any time during which this node could not listen. */
  tick(elapsedMs: number): void {
    this.#leaderCheck?.tick(elapsedMs);
    if (this.leadership) {
      this.leadership.tick(elapsedMs);
      if (!this.leadership.hasQuorum) this.#follow(this.term);
    } else if (this.#vote === this.#savedVote) {
      this.#waitedMs += elapsedMs;
      this.#ballotMs += elapsedMs;
      if (this.#waitedMs >= this.#timeoutMs) this.#preCampaign();
    }
  }

  step(from: string, message: Message): void {
    if (!this.#settleTerm(from, message)) return;
    switch (message.type) {
      case MessageType.preVote:
      case MessageType.vote:
        return this.#onVoteRequest(from, message);
      case MessageType.preVoteReply:
      case MessageType.voteReply:
        return this.#onVoteReply(from, message);
      case MessageType.appendReply:
      case MessageType.heartbeatReply:
      case MessageType.read:
        return this.leadership?.step(from, message);
      default:
        // A term has two leaders only if one runs on an old copy, in which it is the only voter.
        if (this.leadership && this.voters.length === 1) this.#follow(this.term);
        if (!this.leadership && this.#trusts(from, message)) this.#onLeaderMessage(from, message);
    }
  }

  /** Gives the index of the last of the new entries. */
  propose(batch: readonly Buffer[]): number {
    assert(this.canPropose, 'only a leader proposes');
    const { term, log } = this;
    const first = log.lastIndex + 1;
    const entries = batch.map((data, offset) => ({ index: first + offset, term, data }));
    for (const entry of entries) {
      const configuration = this.#options.configurationIn(entry);
      if (!configuration) continue;
      this.#checkChange(configuration);
      this.#configurations.add(entry.index, configuration);
      this.leadership?.reconfigure(configuration);
    }
    log.append(entries);
    return log.lastIndex;
  }

  /** The answer comes in `Ready.reads`, or never: ask again when the leader changes. */
  read(id: number): void {
    if (this.leadership) this.leadership.read(this.id, id);
    else if (this.leader) this.send(this.leader, MessageType.read, { round: id });
  }

  /** A closed link is a surer sign than silence, so the voters campaign at once, in turn. */
  linkClosed(id: string): void {
    if (id !== this.leader || this.leadership) return;
    this.leader = '';
    const rank = this.voters
      .filter((voter) => voter !== id)
      .sort()
      .indexOf(this.id);
    if (rank === 0) this.#preCampaign();
    else this.#wait((rank * this.pacing.heartbeatMs) / 3);
    // A dying process closes its links one by one, so another voter may have asked a moment too soon.
    const ignored = this.#ignored;
    this.#ignored = undefined;
    if (ignored) this.step(ignored.from, ignored.message);
  }

  voteSaved(vote: Vote): void {
    this.#savedVote = vote;
    this.#savingVote = false;
    if (this.role === 'candidate' && vote === this.#vote) this.#count(this.id, this.logTruncated);
  }

  ready(): Ready {
    if (this.leadership) this.leadership.flush();
    else if (this.leader) this.#confirmSynced();
    const ready: Ready = { vote: undefined, messages: [], reads: this.#reads };
    this.#reads = [];
    if (this.#vote === this.#savedVote) {
      [ready.messages, this.#messages] = [this.#messages, ready.messages];
    } else if (!this.#savingVote) {
      this.#savingVote = true;
      ready.vote = this.#vote;
    }
    return ready;
  }

  commitTo(index: number): void {
    if (index <= this.commitIndex) return;
    this.commitIndex = index;
    this.#configurations.commit(index);
  }

  send(to: string, type: MessageType, fields?: MessageFields, term = this.term): void {
    this.#messages.push({ to, message: new Message(type, term, fields) });
  }

  readConfirmed(from: string, id: number, index: number): void {
    if (from === this.id) this.#reads.push({ id, index });
    else this.send(from, MessageType.readReply, { round: id, index });
  }

  /** Whether the message is still worth handling. */
  #settleTerm(from: string, message: Message): boolean {
    const { type, term, forced, rejected } = message;
    if (term < this.term) {
      if (type === MessageType.heartbeat) this.send(from, MessageType.heartbeatReply);
      if (type === MessageType.preVote)
        this.send(from, MessageType.preVoteReply, { rejected: true });
      return false;
    }
    const campaigning = type === MessageType.preVote || type === MessageType.vote;
    // One node that cannot hear the leader must not unseat it.
    if (campaigning && !forced && this.#hearsLeader()) {
      if (type === MessageType.preVote) this.#ignored = { from, message };
      return false;
    }
    const proposed =
      type === MessageType.preVote || (type === MessageType.preVoteReply && !rejected);
    if (term > this.term && !proposed) this.#follow(term);
    return true;
  }

  #trusts(leader: string, message: Message): boolean {
    const check = this.#leaderCheck;
    if (!check) return true;
    if (check.isPassedBy(leader, message)) this.#leaderCheck = undefined;
    else if (check.takeQuestion(this.term))
      this.send(leader, MessageType.read, { round: check.readId });
    // The answer to its question is for no reader.
    return !this.#leaderCheck && message.type !== MessageType.readReply;
  }

  #hearsLeader(): boolean {
    return !!this.leadership || (this.leader !== '' && this.#waitedMs < this.pacing.electionMs);
  }

  #follow(term: number): void {
    if (term > this.term) this.#enterTerm(term, '');
    this.role = 'follower';
    this.leader = '';
    this.leadership = undefined;
    this.#awaitElection();
  }

  #enterTerm(term: number, votedFor: string): void {
    this.#vote = { term, votedFor };
    this.#matched = 0;
    this.#confirmed = 0;
    this.#replyOwed = false;
    this.#refillIndex = Infinity;
  }

  #wait(timeoutMs: number): void {
    this.#waitedMs = 0;
    this.#timeoutMs = timeoutMs;
  }

  /** Each failure allows longer, so that slow disks can finish an election too. */
  #awaitElection(): void {
    const patience = 2 ** Math.min(this.#failedElections, 5) / 8;
    this.#wait(this.pacing.electionMs * patience * (1 + this.#options.random()));
  }

  #preCampaign(): void {
    // Requests are repeated often, and replies may be slow, so a ballot outlasts several.
    if (this.role !== 'preCandidate' || this.#ballotMs >= this.pacing.electionMs) {
      this.#ballot = new Ballot();
      this.#ballotMs = 0;
    }
    this.#follow(this.term);
    if (this.retiring || !this.voters.includes(this.id)) return;
    this.role = 'preCandidate';
    this.#wait((this.pacing.heartbeatMs / 3) * (1 + this.#options.random()));
    this.#canvass(MessageType.preVote, this.term + 1, false);
    this.#count(this.id, this.logTruncated);
  }

  /** Its own vote is counted in `voteSaved`. */
  #campaign(forced: boolean): void {
    this.#enterTerm(this.term + 1, this.id);
    this.role = 'candidate';
    this.leader = '';
    this.#ballot = new Ballot();
    this.#failedElections++;
    this.#awaitElection();
    this.#canvass(MessageType.vote, this.term, forced);
  }

  #canvass(type: MessageType, term: number, forced: boolean): void {
    const fields = { index: this.log.lastIndex, logTerm: lastTerm(this.log), forced };
    for (const voter of this.voters) if (voter !== this.id) this.send(voter, type, fields, term);
  }

  #count(voter: string, logTruncated: boolean): void {
    this.#ballot.grant(voter, logTruncated);
    if (!this.#ballot.isWon(this.voters)) return;
    if (this.role === 'preCandidate') return this.#campaign(false);
    this.role = 'leader';
    this.leader = this.id;
    this.logTruncated = false;
    this.#leaderCheck = undefined;
    this.wonOnTruncatedLogs = !this.#ballot.isSure(this.voters);
    this.#failedElections = 0;
    this.leadership = new Leadership(this, this.configuration);
  }

  /** A node votes whatever its own configuration says: it may not yet know that it is a voter. */
  #onVoteRequest(from: string, request: Message): void {
    const isPreVote = request.type === MessageType.preVote;
    const reply = isPreVote ? MessageType.preVoteReply : MessageType.voteReply;
    const lead = request.logTerm - lastTerm(this.log) || request.index - this.log.lastIndex;
    const { votedFor } = this.#vote;
    const free = request.term > this.term || votedFor === '' || votedFor === from;
    if (lead < 0 || !free) {
      this.send(from, reply, { rejected: true });
      // The node whose turn it was cannot win, so there is no point in waiting for it.
      if (isPreVote && this.role === 'follower' && this.#failedElections === 0) this.#preCampaign();
      return;
    }
    if (!isPreVote) {
      if (votedFor === '') this.#vote = { term: this.term, votedFor: from };
      this.#leaderCheck?.voted(from, this.term);
      this.#failedElections++;
      this.#follow(this.term);
    } else if (this.role === 'preCandidate' && !this.#gaveWay && (lead > 0 || from < this.id)) {
      // Two that ask at once would split the vote. Only once: the other may not hear replies.
      this.#gaveWay = true;
      this.role = 'follower';
    }
    this.send(from, reply, { logTruncated: this.logTruncated }, request.term);
  }

  #onVoteReply(from: string, { type, term, rejected, logTruncated }: Message): void {
    const awaited =
      type === MessageType.preVoteReply
        ? this.role === 'preCandidate' && term === this.term + 1
        : this.role === 'candidate';
    if (awaited && !rejected) this.#count(from, logTruncated);
  }

  #onLeaderMessage(from: string, message: Message): void {
    this.role = 'follower';
    this.leader = from;
    this.#gaveWay = false;
    this.#failedElections = 0;
    this.#wait(this.pacing.electionMs * (1 + this.#options.random() / 4));
    switch (message.type) {
      case MessageType.append:
        this.#onAppend(message);
        break;
      case MessageType.heartbeat:
        this.#ignored = undefined;
        this.#refillIndex = Math.min(this.#refillIndex, message.index);
        this.send(from, MessageType.heartbeatReply, { round: message.round });
        break;
      case MessageType.readReply:
        this.#reads.push({ id: message.round, index: message.index });
        return this.commitTo(Math.min(message.index, this.#matched));
      case MessageType.campaignNow:
        if (!this.retiring && this.voters.includes(this.id)) this.#campaign(true);
        return;
    }
    this.commitTo(Math.min(message.commit, this.#matched));
  }

  #onAppend({ index, logTerm, entries }: Message): void {
    const { log } = this;
    // What is gone from the log was committed, and so is the same everywhere.
    const differs = (at: number, term: number): boolean =>
      at >= log.compacted.index && log.termAt(at) !== term;
    if (index > 0 && differs(index, logTerm)) {
      const hint = lastPossibleMatch(log, index, logTerm);
      const fields = { rejected: true, index, hint, logTerm: log.termAt(hint) ?? 0 };
      return this.send(this.leader, MessageType.appendReply, fields);
    }
    const firstNew = entries.findIndex((entry) => differs(entry.index, entry.term));
    if (firstNew < 0) {
      this.#replyOwed = true;
    } else if (index + firstNew < this.commitIndex) {
      this.forkIndex = index + firstNew + 1;
      return;
    } else {
      if (index + firstNew < log.lastIndex) {
        log.truncateAfter(index + firstNew);
        this.#configurations.truncateAfter(index + firstNew);
      }
      const fresh = firstNew === 0 ? entries : entries.slice(firstNew);
      this.#noteConfigurations(fresh);
      log.append(fresh);
    }
    this.#matched = Math.max(this.#matched, index + entries.length, this.commitIndex);
  }

  #confirmSynced(): void {
    const index = Math.min(this.#matched, this.log.syncedIndex);
    if (index >= this.#refillIndex) this.logTruncated = false;
    if (index <= this.#confirmed && !this.#replyOwed) return;
    this.#confirmed = index;
    this.#replyOwed = false;
    this.send(this.leader, MessageType.appendReply, { index, eager: this.eager });
  }

  #noteConfigurations(entries: readonly Entry[]): void {
    for (const entry of entries) {
      const configuration = this.#options.configurationIn(entry);
      if (configuration) this.#configurations.add(entry.index, configuration);
    }
  }

  /** Any two majorities of neighbouring configurations must share a voter. */
  #checkChange(configuration: C): void {
    const [before, after] = [this.voters, votersOf(configuration)];
    const changes =
      before.filter((id) => !after.includes(id)).length +
      after.filter((id) => !before.includes(id)).length;
    assert(after.includes(this.id), 'a leader hands over before it is removed');
    assert(changes <= (this.canReconfigure ? 1 : 0), 'voters change one at a time');
  }
}
