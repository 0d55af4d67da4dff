import type { Authority, Settlement } from '#gen/state';
import { type Deferred, deferred } from '../model/deferred.js';
import type { SettleResult } from '../model/messaging.js';

const WAIT_MS = 10;
/** A command that has grown to this is worth a commit of its own. */
const NUMBERS_MAX = 1024;
const DELIVERIES_MAX = 4096;

/** One connection's acks for one subscription. */
export interface HeldAcks {
  readonly settlement: Settlement;
  readonly connection: number;
  readonly authority: Authority | null;
}

/**
 * Acks that nothing waits for. Sent at once they would start a commit, which the next publish would
 * have to sit out, so they go with the node's next command, whichever connection it comes from.
 */
export class LazyAcks {
  private readonly held = new Map<string, HeldAcks & Deferred<SettleResult> & { count: number }>();
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly submit: (acks: HeldAcks) => Promise<SettleResult>) {}

  async add(acks: HeldAcks, count: number): Promise<SettleResult> {
    const { ranges } = acks.settlement;
    const key = `${acks.connection}/${ranges[0]}`;
    const held = this.held.get(key) ?? { count: 0, ...acks, ...deferred<SettleResult>() };
    // A connection's last call must be the last to end.
    if (this.held.delete(key)) held.settlement.ranges.push(...ranges);
    this.held.set(key, held);
    const first = held.count;
    held.count += count;
    this.timer ??= setTimeout(() => this.flush(), WAIT_MS);
    if (held.count >= DELIVERIES_MAX || held.settlement.ranges.length >= NUMBERS_MAX) this.flush();
    const all = await held.promise;
    if (all.size === 0) return all;
    const own = [...all].filter(([at]) => at >= first && at < first + count);
    return new Map(own.map(([at, outcome]) => [at - first, outcome]));
  }

  flush(): void {
    if (!this.timer) return;
    clearTimeout(this.timer);
    this.timer = undefined;
    for (const held of this.held.values()) this.submit(held).then(held.resolve, held.reject);
    this.held.clear();
  }
}
