import type { SettleOutcome } from '#gen/api';
import type { Settle, SettleResult } from '../../model/messaging.js';
import { isMovingError, shardOfPosition } from '../../model/shards.js';
import type { Homes } from './homes.js';

/** Each delivery is settled in the slice that its position names. */
export function settle(homes: Homes, given: Settle): Promise<SettleResult> {
  const { subscription, deliveries } = given;
  const exceptions = new Map<number, SettleOutcome>();
  /** By their places in the request. A slice that has answered is not asked again after a move. */
  let done: Set<number> | undefined;
  const positions = deliveries.map(({ position }) => position);
  return homes.atPositions(subscription, positions, (shards) => {
    if (!done && (shards.length === 1 || deliveries.length === 0))
      return homes.on(shards[0]!).settle(given);
    const settled = (done ??= new Set());
    const parts = byShard(shards, deliveries.length, (at) =>
      settled.has(at) ? undefined : positions[at],
    );
    const answers = [...parts].map(async ([shard, places]) => {
      const part = { ...given, deliveries: places.map((at) => deliveries[at]!) };
      for (const [at, outcome] of await homes.on(shard).settle(part))
        exceptions.set(places[at]!, outcome);
      for (const at of places) settled.add(at);
    });
    return allOf(answers).then(() => exceptions);
  });
}

/** A position of no slice is not one of ours, which the first home will say. */
export function byShard(
  shards: readonly number[],
  count: number,
  positionAt: (at: number) => number | undefined,
): Map<number, number[]> {
  const parts = new Map<number, number[]>();
  for (let at = 0; at < count; at++) {
    const position = positionAt(at);
    if (position === undefined) continue;
    const named = shardOfPosition(shards, position);
    const shard = shards.includes(named) ? named : shards[0]!;
    const part = parts.get(shard);
    if (part) part.push(at);
    else parts.set(shard, [at]);
  }
  return parts;
}

/** Waits for all before it fails, and fails for a move only if nothing else went wrong. */
async function allOf(answers: Promise<void>[]): Promise<void> {
  if (answers.length === 1) return answers[0];
  const errors = (await Promise.allSettled(answers)).flatMap((answer): unknown[] =>
    answer.status === 'rejected' ? [answer.reason] : [],
  );
  if (errors.length > 0) throw errors.find((error) => !isMovingError(error)) ?? errors[0];
}
