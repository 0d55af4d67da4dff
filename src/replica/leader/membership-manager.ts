import { Member, Membership, type Placement, type Request, type SessionStart } from '#gen/peer';
import { majorityOf } from '../../raft/configuration.js';
import type { Leadership } from '../../raft/leadership.js';
import type { Driver } from '../driver.js';
import type { Roster } from '../options.js';
import type { Proposer } from './proposer.js';

const MEMBERS_MAX = { plain: 15, sharded: 128 };
const PLACEMENT_LEVEL = 2;
const REMOVED_KEPT = 64;
const RENUMBER_LEVEL = 2;
/** A member has caught up when it has all that was committed about this long ago. */
const CATCH_UP_MS = 250;

/** A leader's decisions, for one term, about members, sessions and the feature level. */
export class MembershipManager {
  readonly #driver: Driver;
  readonly #leadership: Leadership;
  readonly #proposer: Proposer;
  // What has been proposed, so that a repeated request is not logged again.
  readonly #nonceByName = new Map<string, string>();
  readonly #ending = new Set<number>();
  #featureLevel = 0;
  #placementVersion = 0;
  /** Since a shard has had all the voters that it should, and more. */
  #surplusMs = 0;
  #handedOverAtMs = -Infinity;
  #renumbering = false;
  #ledMs = 0;
  /** All that the cluster has may be old, and it may have issued later ids. */
  #rolledBack: boolean;
  #membershipIndex: number;
  #catchUp = { index: Infinity, ageMs: CATCH_UP_MS };

  constructor(driver: Driver, leadership: Leadership, proposer: Proposer) {
    this.#driver = driver;
    this.#leadership = leadership;
    this.#proposer = proposer;
    this.#membershipIndex = leadership.start;
    this.#rolledBack = driver.raft.wonOnTruncatedLogs && driver.mayBeRolledBack;
  }

  /** Gives the reason for a refusal. What cannot be done yet is ignored, and will be asked again. */
  handle({ startSession, endSession, add, remove, transfer, place }: Request): string | undefined {
    if (!this.#driver.raft.canPropose || !this.#prepare()) return undefined;
    if (startSession) this.#startSession(startSession);
    if (endSession) this.#endSession(endSession);
    if (transfer) return this.#transfer(transfer);
    if (place) return this.#place(place);
    if (!this.#driver.raft.canReconfigure) return undefined;
    if (add) return this.#add(add);
    return remove ? this.#remove(remove) : undefined;
  }

  tick(elapsedMs: number): void {
    const { raft } = this.#driver;
    this.#ledMs += elapsedMs;
    if (!raft.canPropose || !this.#leadership.established || !this.#prepare()) return;
    this.#expireSessions();
    this.#promote(elapsedMs);
    this.#followRoster(elapsedMs);
  }

  /** Whether there was anyone to hand over to. */
  handOver(): boolean {
    const { successor } = this.#driver.peerStatuses;
    if (successor && this.#driver.raft.canPropose) this.#leadership.transferTo(successor);
    return successor !== undefined;
  }

  hasCaughtUp(id: string): boolean {
    return (this.#leadership.followers.get(id)?.match ?? 0) >= this.#catchUp.index;
  }

  get #members(): Member[] {
    return this.#driver.raft.configuration.members;
  }

  /** Undefined if every member should vote, and in a shard whose leader is behind the placement. */
  get #roster(): Roster | undefined {
    const { context, placement, raft } = this.#driver;
    const { clusterId, epoch } = raft.configuration;
    if (!context.options.shard)
      return placement?.clusterId === clusterId ? { voters: placement.voters } : undefined;
    const roster = context.options.shard.roster();
    return roster && roster.epoch! >= epoch ? roster : undefined;
  }

  #shouldVote(name: string): boolean {
    return this.#roster?.voters.includes(name) ?? !this.#driver.context.options.shard;
  }

  #member(id: string): Member | undefined {
    return this.#members.find((member) => member.id === id);
  }

  #reaches(id: string): boolean {
    const { raft, peerPool } = this.#driver;
    return id === raft.id || (peerPool.isLinked(id) && this.#leadership.hears(id));
  }

  /** A new leader may still be making its links, so it waits before it says that a node is down. */
  #onceLinked(refusal: string): string | undefined {
    return this.#ledMs >= this.#driver.context.tuning.electionMs ? refusal : undefined;
  }

  #startSession(start: SessionStart): void {
    const member = this.#member(start.memberId);
    // A name has one session, and a newcomer would take it from the member that still has the name.
    if (member?.name !== start.name || this.#formerOf(member)) return;
    if (this.#nonceByName.get(start.name) === start.nonce) return;
    this.#nonceByName.set(start.name, start.nonce);
    this.#proposer.proposeControl({ startSession: start });
  }

  #endSession(id: number): void {
    if (this.#ending.has(id)) return;
    this.#ending.add(id);
    this.#proposer.proposeControl({ endSession: id });
  }

  /** Silence is counted from this leader's election, so a session outlasts a change of leader. */
  #expireSessions(): void {
    const { raft, applier, context, peerStatuses } = this.#driver;
    for (const id of this.#ending) if (!applier.sessions.has(id)) this.#ending.delete(id);
    for (const { id, start } of applier.sessions.values()) {
      if (!start || start.memberId === raft.id || this.#ending.has(id)) continue;
      const { memberId } = start;
      const silentMs = this.#leadership.followers.get(memberId)?.silentMs ?? Infinity;
      const left = peerStatuses.isGone(memberId) || peerStatuses.statusOf(memberId)?.paused;
      if (!left && silentMs < context.tuning.sessionMs) continue;
      context.logger.warn({ peer: start.name }, 'A node is gone: releasing what its clients held');
      this.#endSession(id);
    }
  }

  /** Logs what must come before any session of this term, and says whether it could yet. */
  #prepare(): boolean {
    // Until its log is applied, it may not know of the entry that raised the level.
    if (this.#rolledBack && !this.#driver.isLeader) return false;
    this.#raiseFeatureLevel();
    if (Math.max(this.#driver.applier.featureLevel, this.#featureLevel) >= RENUMBER_LEVEL)
      this.#renumber();
    this.#rolledBack = false;
    return true;
  }

  /** Apply passes over a repeat. */
  #renumber(): void {
    const { founders, applier } = this.#driver;
    if (this.#renumbering) return;
    this.#renumbering = true;
    if (founders.inherits && applier.renumbered !== founders.clusterId)
      this.#proposer.proposeControl({ renumber: founders.clusterId });
    else if (this.#rolledBack) this.#proposer.proposeControl({ rollback: true });
  }

  /** Each version is logged once, and only after the one before it, so no change undoes one that it has not seen. */
  #place(place: Placement): string | undefined {
    const { applier, placement, isLeader } = this.#driver;
    if (!isLeader) return undefined;
    if (applier.featureLevel < PLACEMENT_LEVEL) return 'Shards need every member to be upgraded';
    const isNext = place.version === (placement?.version ?? 0) + 1;
    if (!isNext || place.version <= this.#placementVersion) return undefined;
    this.#placementVersion = place.version;
    this.#proposer.proposeControl({ place });
    return undefined;
  }

  #raiseFeatureLevel(): void {
    const { raft, applier, context, founders, peerStatuses } = this.#driver;
    const levels = this.#members.map(({ id }) =>
      id === raft.id ? context.featureLevelMax : (peerStatuses.statusOf(id)?.featureLevel ?? 0),
    );
    // A new cluster need not wait to hear from a founder again.
    const featureLevel = Math.max(founders.featureLevel, Math.min(...levels));
    if (featureLevel <= Math.max(applier.featureLevel, this.#featureLevel)) return;
    this.#featureLevel = featureLevel;
    this.#proposer.proposeControl({ featureLevel });
  }

  #promote(elapsedMs: number): void {
    const { raft } = this.#driver;
    this.#catchUp.ageMs += elapsedMs;
    if (this.#catchUp.ageMs >= CATCH_UP_MS) this.#catchUp = { index: raft.commitIndex, ageMs: 0 };
    for (const member of this.#members) {
      if (!raft.canReconfigure) return;
      const former = this.#formerOf(member);
      if (former) this.#settleName(former, member);
      else if (
        !member.voter &&
        !member.standby &&
        this.#shouldVote(member.name) &&
        this.#isFit(member)
      )
        this.#setVote(member, true, `${member.name} has caught up, and becomes a voter`);
    }
  }

  /** A voter goes only once all who should vote do, and have caught up. */
  #followRoster(elapsedMs: number): void {
    const { raft, context } = this.#driver;
    const roster = this.#roster;
    if (!roster || !raft.canReconfigure) return;
    const isShard = roster.epoch !== undefined;
    if (isShard && roster.epoch !== raft.configuration.epoch) {
      return void this.#change(
        this.#members,
        undefined,
        `The copies are ${roster.voters.join(', ')}`,
      );
    }
    const surplus = this.#members.find(
      ({ name, voter }) =>
        (voter || isShard) && !roster.voters.includes(name) && !roster.standbys?.includes(name),
    );
    if (surplus && !surplus.voter) return void this.#drop(surplus, `${surplus.name} is removed`);
    const leader = roster.leader ?? context.options.name;
    if (surplus?.id !== raft.id && leader !== context.options.name) this.#handOverTo([leader]);
    const isReady = (name: string): boolean =>
      this.#members.some((each) => each.name === name && each.voter && this.#isFit(each));
    if (!surplus || !raft.canReconfigure) this.#surplusMs = 0;
    else if (roster.voters.every(isReady)) this.#retire(surplus, roster, elapsedMs);
  }

  #retire(member: Member, { voters, leader, epoch }: Roster, elapsedMs: number): void {
    const { raft, applier, context } = this.#driver;
    const { id, name } = member;
    if (id === raft.id) return this.#handOverTo([leader ?? '', ...voters]);
    if (epoch === undefined) return this.#setVote(member, false, `${name} follows as a learner`);
    // It ends its session by itself, once its clients' commands have been answered.
    this.#surplusMs += elapsedMs;
    const serves = [...applier.sessions.values()].some(({ start }) => start?.memberId === id);
    if (serves && this.#reaches(id) && this.#surplusMs < context.tuning.sessionMs) return;
    this.#drop(member, `${name} is removed`);
  }

  /** To the first that can lead. A transfer holds commands up, so one that fails is not soon repeated. */
  #handOverTo(names: readonly string[]): void {
    const { raft, peerStatuses, context } = this.#driver;
    if (this.#ledMs - this.#handedOverAtMs < 5 * context.tuning.electionMs) return;
    for (const name of names) {
      const id = this.#members.find((member) => member.name === name && member.voter)?.id;
      if (!id || id === raft.id || !peerStatuses.statusOf(id) || peerStatuses.isShortOfSpace(id))
        continue;
      this.#transfer(id);
      if (raft.canPropose) continue;
      this.#handedOverAtMs = this.#ledMs;
      return;
    }
  }

  #isFit({ id }: Member): boolean {
    const level = this.#driver.peerStatuses.statusOf(id)?.featureLevel ?? 0;
    const fits = level >= this.#driver.applier.featureLevel && this.hasCaughtUp(id);
    return id === this.#driver.raft.id || (this.#reaches(id) && fits);
  }

  #setVote(member: Member, voter: boolean, news: string): void {
    const changed = new Member({ ...member, voter });
    const members = this.#members.map((each) => (each === member ? changed : each));
    this.#change(members, undefined, news);
  }

  /** The earlier member of the same name, which this one has come to replace. */
  #formerOf(member: Member): Member | undefined {
    const first = this.#members.find(({ name }) => name === member.name);
    return first === member ? undefined : first;
  }

  /** A member keeps its place until the newcomer has all the data, and for good if it comes back. */
  #settleName(former: Member, newcomer: Member): void {
    // Only a confirmed entry proves it: a dead node's link can seem open for seconds.
    const match = this.#leadership.followers.get(former.id)?.match ?? Infinity;
    const returned = match >= this.#membershipIndex;
    if (returned && newcomer.id !== this.#driver.raft.id) {
      this.#drop(newcomer, `${former.name} is back, so its replacement is removed`);
    } else if (this.#isFit(newcomer)) {
      this.#drop(former, `${former.name} is removed, since its replacement has caught up`);
    }
  }

  #drop(member: Member, news: string): string | undefined {
    const kept = this.#members.filter((other) => other !== member);
    return this.#change(kept, member, news);
  }

  #add({ id, name, peerAddress, standby: asked }: Member): string | undefined {
    if (this.#member(id)) return undefined;
    const { context, applier } = this.#driver;
    const standby = context.options.shard ? this.#roster?.standbys?.includes(name) : asked;
    if (context.options.shard && !standby && !this.#shouldVote(name)) return undefined;
    if (standby && applier.featureLevel < PLACEMENT_LEVEL)
      return 'A standby needs every member to be upgraded';
    if (standby && this.#members.some((member) => member.name === name && member.voter))
      return `${name} is a voter. Remove it before it joins as a standby`;
    if (this.#driver.raft.configuration.removed.includes(id)) {
      return `${name} was removed from this cluster. Empty its data directory, then start it again`;
    }
    const namesakes = this.#members.filter((member) => member.name === name);
    if (namesakes.some((member) => this.#reaches(member.id))) {
      return `A member named ${name} is already running`;
    }
    const membersMax = this.#roster ? MEMBERS_MAX.sharded : MEMBERS_MAX.plain;
    if (namesakes.length === 0 && this.#members.length >= membersMax) {
      return `A cluster has at most ${membersMax} members`;
    }
    // A learner has no vote to lose.
    const displaced = namesakes.find(({ voter }) => !voter);
    const kept = this.#members.filter((member) => member !== displaced);
    const learner = new Member({ id, name, peerAddress: peerAddress || namesakes[0]?.peerAddress });
    if (standby) learner.standby = true;
    return this.#change(
      [...kept, learner],
      displaced,
      `${name} joins as a ${standby ? 'standby' : 'learner'}`,
    );
  }

  #remove(id: string): string | undefined {
    const member = this.#member(id);
    if (!member) return undefined;
    if (id !== this.#driver.raft.id) return this.#drop(member, `${member.name} is removed`);
    const kept = this.#members.filter((other) => other !== member);
    if (this.#keepsQuorum(kept) && this.handOver()) return undefined;
    return this.#onceLinked(
      `${member.name} is the leader, and too few other voters are running to do without it`,
    );
  }

  #transfer(id: string): string | undefined {
    const member = this.#member(id);
    if (id === this.#driver.raft.id) return undefined;
    if (!member?.voter) return `${member?.name ?? 'That node'} is not a voter, so it cannot lead`;
    if (!this.#reaches(id))
      return this.#onceLinked(`${member.name} cannot be reached, so it cannot lead`);
    if (this.#driver.peerStatuses.statusOf(id)?.retiring)
      return `${member.name} is stopping, so it cannot lead`;
    if (this.#driver.peerStatuses.isShortOfSpace(id) && !this.#driver.storage.spaceLow) {
      return `${member.name} is short of disk space, so it cannot lead`;
    }
    // Nothing is logged during a transfer, so a voter that lags catches up before it starts.
    if (this.hasCaughtUp(id)) this.#leadership.transferTo(id);
    return undefined;
  }

  #keepsQuorum(members: readonly Member[]): boolean {
    const voters = members.filter((member) => member.voter);
    return voters.filter(({ id }) => this.#reaches(id)).length >= majorityOf(voters.length);
  }

  #change(members: Member[], leaving: Member | undefined, news: string): string | undefined {
    if (!this.#keepsQuorum(members)) {
      return this.#onceLinked(
        'That would leave too few running voters. Start or remove those that are down first',
      );
    }
    const { clusterId, removed: earlier } = this.#driver.raft.configuration;
    const removed = leaving ? [...earlier.slice(1 - REMOVED_KEPT), leaving.id] : earlier;
    const membership = new Membership({ clusterId, members, removed });
    const epoch = this.#roster?.epoch ?? this.#driver.raft.configuration.epoch;
    if (epoch > 0) membership.epoch = epoch;
    this.#proposer.proposeMembership(membership);
    this.#membershipIndex = this.#driver.storage.lastIndex;
    this.#driver.context.logger.info(news);
    return undefined;
  }
}
