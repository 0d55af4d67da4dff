import { majorityOf } from '../../raft/configuration.js';
import type { Leadership } from '../../raft/leadership.js';
import { MembershipManager } from './membership-manager.js';
import type { Driver } from '../driver.js';
import { Proposer } from './proposer.js';
import { SnapshotSender } from '../snapshot/sender.js';

const STUCK_DISK_ELECTIONS = 5;

/** What a node runs only while it leads. It is made anew for each term. */
export class LeaderState {
  readonly leadership: Leadership;
  readonly proposer: Proposer;
  readonly membershipManager: MembershipManager;
  readonly #driver: Driver;
  readonly #snapshots: SnapshotSender;
  /** How long it has been short of space while a majority has room. */
  #shortAloneMs = 0;
  #disk = { syncedIndex: 0, stuckMs: 0 };

  constructor(driver: Driver, leadership: Leadership) {
    this.#driver = driver;
    this.leadership = leadership;
    this.proposer = new Proposer(driver);
    this.membershipManager = new MembershipManager(driver, leadership, this.proposer);
    this.#snapshots = new SnapshotSender(driver, leadership);
  }

  tick(elapsedMs: number): void {
    this.proposer.tick(elapsedMs);
    this.membershipManager.tick(elapsedMs);
    this.#snapshots.tick(elapsedMs);
    this.#watchDisk(elapsedMs);
    this.#watchSpace(elapsedMs);
    this.#tendPausedFollowers();
  }

  close(): void {
    this.#snapshots.close();
  }

  /** Disks of one size fill together, and the leader's only a moment sooner: no reason to hand over. */
  #watchSpace(elapsedMs: number): void {
    const { storage, context, raft, peerStatuses } = this.#driver;
    const { heartbeatMs, electionMs } = context.tuning;
    const hasRoom = (id: string): boolean => !peerStatuses.isShortOfSpace(id);
    const isAlone =
      storage.spaceLow &&
      peerStatuses.runningVoters.filter(hasRoom).length >= majorityOf(raft.voters.length);
    this.#shortAloneMs = isAlone ? this.#shortAloneMs + elapsedMs : 0;
    const successor = this.#shortAloneMs >= heartbeatMs && peerStatuses.successor;
    if (!successor || !this.membershipManager.hasCaughtUp(successor)) return;
    const own = storage.capacityBytes() + storage.unsyncedBytes + storage.pinned.reserveBytes;
    const isLarger = (peerStatuses.statusOf(successor)?.capacityBytes ?? 0) >= own;
    const refuses = peerStatuses.spaceLow && this.#shortAloneMs >= 2 * electionMs;
    if (!isLarger && !refuses) return;
    this.#shortAloneMs = -2 * electionMs;
    this.membershipManager.handOver();
    context.logger.warn('The disk is nearly full: handing leadership over');
  }

  /** One that takes no entries cannot free space by applying acks, but it can by a snapshot. */
  #tendPausedFollowers(): void {
    const { storage } = this.#driver;
    for (const [id, follower] of this.leadership.followers) {
      const status = this.#driver.peerStatuses.statusOf(id);
      if (!status?.paused) continue;
      if (follower.state === 'stream') this.leadership.linkReset(id);
      const helps =
        storage.saved.index > status.appliedIndex && storage.pinned.bytes < status.fitsBytes;
      if (helps) follower.state = 'snapshot';
    }
  }

  /** Heartbeats need no disk, so a leader whose own has hung would otherwise stay for ever. */
  #watchDisk(elapsedMs: number): void {
    const { raft, storage, context } = this.#driver;
    const { syncedIndex } = storage;
    if (syncedIndex !== this.#disk.syncedIndex || syncedIndex >= raft.commitIndex) {
      this.#disk = { syncedIndex, stuckMs: 0 };
      return;
    }
    this.#disk.stuckMs += elapsedMs;
    if (this.#disk.stuckMs < STUCK_DISK_ELECTIONS * context.tuning.electionMs) return;
    this.#disk.stuckMs = 0;
    if (this.membershipManager.handOver())
      context.logger.warn('The disk is stuck: handing leadership over');
  }
}
