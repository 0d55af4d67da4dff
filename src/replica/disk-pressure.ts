import { majorityOf } from '../raft/configuration.js';
import type { Entry } from '../raft/messages.js';
import type { Driver } from './driver.js';

const RECORD_OVERHEAD_BYTES = 64;
/** What must stay free, in reserves. A node digs deeper for acks, and when no majority is left without it. */
const KEEP = {
  taking: 3 / 4,
  draining: 1 / 8,
  resuming: 5 / 4,
  needed: 1 / 4,
  afterSnapshot: 3 / 2,
};

export const PAUSED_PROBLEM = 'its disk is full, so it takes no entries until it has room';

/** Pauses a follower before its disk is quite full, while the others go on. */
export class DiskPressure {
  paused = false;
  readonly #driver: Driver;
  readonly #reserveBytes: number;
  /** What did not fit. */
  #wantedBytes = 0;

  constructor(driver: Driver) {
    this.#driver = driver;
    this.#reserveBytes = driver.storage.pinned.reserveBytes;
  }

  /** The most live bytes with which it could go on, if a snapshot replaced its own. */
  get fitsBytes(): number {
    const { bytes } = this.#driver.storage.pinned;
    return Math.max(0, Math.floor(bytes + this.#spareBytes(KEEP.afterSnapshot)));
  }

  /** While it is paused it answers no append, so the leader sends only probes. */
  admits(entries: readonly Entry[]): boolean {
    if (this.paused || entries.length === 0) return !this.paused;
    const { storage, context, peerStatuses } = this.#driver;
    let bytes = 0;
    for (const { data } of entries) bytes += data.length + RECORD_OVERHEAD_BYTES;
    if (!storage.spaceLow && storage.unsyncedBytes + bytes <= this.#reserveBytes) return true;
    if (bytes <= this.#spareBytes(peerStatuses.spaceLow ? KEEP.draining : KEEP.taking)) return true;
    this.paused = true;
    this.#wantedBytes = bytes;
    context.logger.warn('The disk is full: taking no entries until there is room');
    context.proposals.reset("The node's disk is full");
    peerStatuses.tellAll();
    return false;
  }

  tick(): void {
    if (!this.paused) return;
    const { raft, context, peerStatuses } = this.#driver;
    const others = raft.voters.filter((id) => peerStatuses.statusOf(id)?.paused === false);
    const keep = others.length < majorityOf(raft.voters.length) ? KEEP.needed : KEEP.resuming;
    if (!raft.leadership && this.#wantedBytes > this.#spareBytes(keep)) return;
    this.paused = false;
    context.logger.info('The disk has room again: catching up');
    peerStatuses.tellAll();
  }

  #spareBytes(keptReserves: number): number {
    const { pinned, unsyncedBytes } = this.#driver.storage;
    return pinned.freeBytes - unsyncedBytes - keptReserves * this.#reserveBytes;
  }
}
