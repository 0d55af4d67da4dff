import type { SettleOutcome } from '#gen/api';
import type { Settle, SettleResult } from '../model/messaging.js';
import { PAGE_SLOTS } from '../state/backlog/page-codec.js';
import type { CommandSequencer } from './command-sequencer.js';
import { lowerSettle } from './format-1/commands.js';
import { encodeSettlement } from './write-encoding.js';

/** Apply may have to load a page of the backlog for each range. */
const PAGES_PER_COMMAND = 256;

/** Deliveries that lie far apart go in several commands, so that other work can come between them. */
export async function settle(sequencer: CommandSequencer, given: Settle): Promise<SettleResult> {
  const whole = sequencer.core.isLevel1 ? lowerSettle(sequencer.core, given) : given;
  const settlement = encodeSettlement(whole);
  if (settlement.ranges.length <= 4 * PAGES_PER_COMMAND) return sequencer.run('settle', settlement);
  const { deliveries } = whole;
  const parts: number[][] = [];
  let [page, pages] = [-1, PAGES_PER_COMMAND];
  const byPosition = (a: number, b: number): number =>
    deliveries[a]!.position - deliveries[b]!.position;
  for (const index of [...deliveries.keys()].sort(byPosition)) {
    const next = Math.floor(deliveries[index]!.position / PAGE_SLOTS);
    if (next !== page && pages++ % PAGES_PER_COMMAND === 0) parts.push([]);
    page = next;
    parts.at(-1)!.push(index);
  }
  const exceptions = new Map<number, SettleOutcome>();
  await Promise.all(
    parts.map(async (indexes) => {
      const part = encodeSettlement({ ...whole, deliveries: indexes.map((at) => deliveries[at]!) });
      for (const [at, outcome] of await sequencer.run('settle', part))
        exceptions.set(indexes[at]!, outcome);
    }),
  );
  return exceptions;
}
