import { reachedByMajority } from '../../raft/configuration.js';
import type { Clock } from '../environment.js';

const LEAD_TOLERATED_MS = 5000;
const SLOW_RATE = 0.9;

/**
 * Time as the log records it. It runs on the monotonic clock, and steps only forward, to a wall
 * time that most voters have reached: one wrong clock can then expire nothing. If most clocks
 * are set back, it runs slow until they have caught up.
 */
export class ClusterTime {
  /** How far it is ahead of most clocks, while it runs slow. */
  leadMs = 0;
  readonly #clock: Clock;
  #base = 0;
  #since: number;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#since = clock.monotonic();
  }

  now(): number {
    return Math.round(this.#at(this.#clock.monotonic()));
  }

  /** A time that is in the log has been reached, whatever the clocks say. */
  reach(time: number): void {
    if (time <= this.now()) return;
    this.#base = time;
    this.#since = this.#clock.monotonic();
  }

  /** One wall time for each voter, with zero for those that are not known. */
  follow(wallTimes: number[]): void {
    const agreed = reachedByMajority(wallTimes);
    this.reach(agreed);
    if (agreed === 0) return;
    const monotonic = this.#clock.monotonic();
    this.#base = this.#at(monotonic);
    this.#since = monotonic;
    const leadMs = this.#base - agreed;
    this.leadMs = leadMs > (this.leadMs > 0 ? 0 : LEAD_TOLERATED_MS) ? leadMs : 0;
  }

  #at(monotonic: number): number {
    return this.#base + (monotonic - this.#since) * (this.leadMs > 0 ? SLOW_RATE : 1);
  }
}
