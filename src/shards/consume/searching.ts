// Calls on chosen messages of a subscription, which may lie in any of its slices.
import type { QueueBroker } from '../../model/broker.js';
import { invalid } from '../../model/checks.js';
import { MIB } from '../../model/limits.js';
import type { Ref } from '../../model/names.js';
import type { ChosenMessages, Search, SearchStep } from '../../model/search.js';
import { firstPositionOfSlice, shardOfPosition } from '../../model/shards.js';
import { type Homes, inPositionOrder } from './homes.js';
import { byShard } from './settling.js';

type OptionsOf<Name extends 'findScheduled' | 'cancelScheduled'> = Parameters<QueueBroker[Name]>[1];

/** A step that has found this much does not go on into the next slice. */
const FULL_BYTES = MIB;

/** A step that ends in a later slice than the first has that slice's shard in front of its `next`. */
export function findMessages(homes: Homes, ref: Ref, search: Search): Promise<SearchStep> {
  const [, named, inner = search.after] = /^s(\d+)_(.*)$/.exec(search.after ?? '') ?? [];
  const position = named === undefined ? (search.from ?? 0) : firstPositionOfSlice(Number(named));
  return homes.atPositions(ref, [position], async (shards) => {
    const inOrder = inPositionOrder(shards);
    const start = search.after ? shards[0]! : shardOfPosition(shards, search.from ?? 0);
    const first = inOrder.indexOf(named === undefined ? start : Number(named));
    if (first < 0 && named !== undefined)
      throw invalid('after', 'it is not from this subscription');
    const messages: SearchStep['messages'] = [];
    let [after, scanned, matched, bytes] = [inner, 0, 0, 0];
    for (const shard of first < 0 ? [shards[0]!] : inOrder.slice(first)) {
      const isFirstHome = shard === shards[0];
      const prefix = isFirstHome ? '' : `s${shard}_`;
      const maxMessages = search.maxMessages - messages.length;
      if (messages.length > 0 && (maxMessages === 0 || bytes >= FULL_BYTES))
        return { messages, scanned, matched, next: prefix };
      const from = isFirstHome
        ? search.from
        : Math.max(search.from ?? 0, firstPositionOfSlice(shard));
      const step = await homes.on(shard).findMessages(ref, { ...search, maxMessages, after, from });
      messages.push(...step.messages);
      scanned += step.scanned;
      matched += step.matched;
      if (step.next !== '') return { messages, scanned, matched, next: prefix + step.next };
      for (const { message } of step.messages) bytes += message?.data.length ?? 0;
      after = undefined;
    }
    return { messages, scanned, matched, next: '' };
  });
}

export function changeMessages(homes: Homes, ref: Ref, chosen: ChosenMessages): Promise<number> {
  const { messages } = chosen;
  return countIn(
    homes,
    ref,
    messages.map(({ position }) => position),
    (shard, places) =>
      homes
        .on(shard)
        .changeMessages(ref, { ...chosen, messages: places.map((at) => messages[at]!) }),
  );
}

export function findScheduled(
  homes: Homes,
  ref: Ref,
  options: OptionsOf<'findScheduled'>,
): Promise<Map<number, number>> {
  return homes.at(ref, async (shards) => {
    const found = shards.map((shard) => homes.on(shard).findScheduled(ref, options));
    return new Map((await Promise.all(found)).flatMap((each) => [...each]));
  });
}

export function cancelScheduled(
  homes: Homes,
  ref: Ref,
  options: OptionsOf<'cancelScheduled'>,
): Promise<number> {
  const { positions } = options;
  return countIn(homes, ref, positions, (shard, places) =>
    homes
      .on(shard)
      .cancelScheduled(ref, { ...options, positions: places.map((at) => positions[at]!) }),
  );
}

/** The first home goes first, as it alone can be moving, and the call is then made again. */
function countIn(
  homes: Homes,
  ref: Ref,
  positions: readonly number[],
  change: (shard: number, places: number[]) => Promise<number>,
): Promise<number> {
  return homes.atPositions(ref, positions, async (shards) => {
    const parts = byShard(shards, positions.length, (at) => positions[at]);
    let count = await change(shards[0]!, parts.get(shards[0]!) ?? []);
    for (const [shard, places] of parts)
      if (shard !== shards[0]) count += await change(shard, places);
    return count;
  });
}
