import { setTimeout as sleep } from 'node:timers/promises';
import type { Demand } from '../../broker/demand.js';
import type { Leg } from './leg.js';
import { floorOf, planShares, type SliceUse, TURN_MS } from './shares.js';

const WATCH_MS = 60_000;
const RETRY_MS = 250;

/** Which of a leg's limits is set: its part of its consumer's credit, or of what consumers share. */
type Limit = 'share' | 'poolShare';

class Slice implements SliceUse {
  isReady = false;
  deliveryTime = -Infinity;
  turnTime = 0;
  /** The most that it may hold: more than its share, from when that is cut until leases end. */
  claim: number;
  /** Its share is being changed. */
  isBusy = false;
  look = new AbortController();

  constructor(
    readonly leg: Leg,
    private readonly limit: Limit,
  ) {
    this.claim = this.share;
  }

  get share(): number {
    return this.leg[this.limit]!;
  }
}

/**
 * Moves a consumer's credit to the slices that have messages. Credit is given to one only when
 * another is known to have let go of it, so the client never holds more than it asked for.
 */
export class CreditSplitter {
  private readonly slices = new Map<Leg, Slice>();
  private isStopped = false;

  constructor(
    private readonly limit: Limit,
    private readonly credit: () => number,
    private readonly plan: typeof planShares = planShares,
  ) {}

  /** The leg has its share, and is attached. */
  add(leg: Leg): void {
    if (this.slices.has(leg)) return;
    const slice = new Slice(leg, this.limit);
    this.slices.set(leg, slice);
    void this.watch(slice);
  }

  remove(leg: Leg): void {
    this.slices.get(leg)?.look.abort();
    this.slices.delete(leg);
    void this.rebalance();
  }

  delivered(leg: Leg): void {
    const slice = this.slices.get(leg);
    if (slice) slice.deliveryTime = performance.now();
  }

  /** Resolves when the changes that can be made at once have been. */
  async rebalance(): Promise<void> {
    if (this.isStopped || this.slices.size === 0) return;
    const slices = [...this.slices.values()];
    const credit = this.credit();
    const targets = this.plan(credit, slices, performance.now());
    let free = credit - slices.reduce((sum, { claim }) => sum + claim, 0);
    const changes: Promise<void>[] = [];
    for (const [at, slice] of slices.entries()) {
      const share = Math.max(0, Math.min(targets[at]!, slice.claim + free));
      if (slice.isBusy || share === slice.share) continue;
      free -= Math.max(0, share - slice.claim);
      changes.push(this.change(slice, share));
    }
    await Promise.all(changes);
  }

  stop(): void {
    this.isStopped = true;
    for (const { look } of this.slices.values()) look.abort();
  }

  private async change(slice: Slice, share: number): Promise<void> {
    if (share === 0 || slice.share === 0) slice.turnTime = performance.now();
    const isCut = share < slice.share;
    slice.claim = Math.max(slice.claim, share);
    slice.leg[this.limit] = share;
    slice.isBusy = true;
    // What is seen before the change says nothing of what it holds after.
    slice.look.abort();
    while (!this.isStopped && this.slices.has(slice.leg)) {
      try {
        await slice.leg.adjust();
        break;
      } catch {
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
    slice.isBusy = false;
    slice.look.abort();
    if (!isCut) void this.rebalance();
  }

  private async watch(slice: Slice): Promise<void> {
    while (!this.isStopped && this.slices.has(slice.leg)) {
      const { signal } = (slice.look = new AbortController());
      const rest = (ms: number): Promise<void> =>
        sleep(ms, undefined, { ref: false, signal }).catch(() => {});
      const demand = slice.isBusy ? undefined : await this.demandOf(slice, signal);
      if (signal.aborted) continue;
      if (!demand) {
        await rest(RETRY_MS);
        continue;
      }
      slice.isReady = demand.isReady;
      slice.claim = Math.max(slice.share, Math.min(slice.claim, demand.held));
      void this.rebalance();
      // Under load, whether messages wait changes with every entry.
      const isSteady = slice.claim === slice.share && floorOf(this.credit(), this.slices.size) > 0;
      if (isSteady && !signal.aborted) await rest(TURN_MS);
    }
  }

  /** Undefined if its slice cannot be reached just now. */
  private demandOf(slice: Slice, signal: AbortSignal): Promise<Demand | undefined> {
    const { isReady, claim, share, leg } = slice;
    return leg
      .readDemand({
        waitMs: isReady ? TURN_MS : WATCH_MS,
        untilReady: !isReady,
        untilEmpty: isReady,
        untilHeldBelow: claim > share ? claim : undefined,
        signal,
      })
      .catch(() => undefined);
  }
}
