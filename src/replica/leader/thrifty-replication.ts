import type { Membership } from '#gen/peer';
import type { Raft } from '../../raft/raft.js';
import type { Clock } from '../environment.js';

/** A commit that takes this long may be waiting for a node that has stalled. */
const CHECK_MS = 4;
const CHECKS_MAX = 8;

/** Says when the followers beyond a majority, which get new entries in bulk, have waited enough. */
export class ThriftyReplication {
  isOver = false;
  readonly #raft: Raft<Membership>;
  readonly #clock: Clock;
  readonly #onOver: () => void;
  #stopChecking: (() => void) | undefined;

  constructor(raft: Raft<Membership>, clock: Clock, onOver: () => void) {
    this.#raft = raft;
    this.#clock = clock;
    this.#onOver = onOver;
  }

  /** Call this once the leader has sent what it would. */
  watch(): void {
    const raft = this.#raft;
    this.isOver = false;
    if (this.#stopChecking || !raft.leadership?.spared) return;
    let awaited = raft.log.lastIndex;
    let checks = 0;
    this.#stopChecking = this.#clock.every(CHECK_MS, () => {
      const isSlow = raft.commitIndex < awaited;
      awaited = raft.log.lastIndex;
      if (!isSlow && ++checks < CHECKS_MAX) return;
      this.stop();
      this.isOver = true;
      this.#onOver();
    });
  }

  stop(): void {
    this.#stopChecking?.();
    this.#stopChecking = undefined;
  }
}
