// One view of a subscription from those of its slices.
import {
  ConsumerInfo,
  Diagnosis,
  Redrive,
  RedriveState,
  Signs,
  SubscriptionStats,
  Totals,
} from '#gen/api';
import { findingsOf } from '../../broker/diagnosis/findings.js';
import { LIMITS } from '../../model/limits.js';
import type { PeekedMessage } from '../../model/messaging.js';
import type { Ref } from '../../model/names.js';
import { shardOfPosition } from '../../model/shards.js';
import { bytesOfRun } from '../remote/deliveries.js';
import { type DataCalls, type Homes, inPositionOrder } from './homes.js';

type Description = Awaited<ReturnType<DataCalls['describeSubscription']>>;
type PeekOptions = Parameters<DataCalls['peek']>[1];

const ERRORS_SHOWN = 10;
const STUCK_KEYS_SHOWN = 20;
/** A redrive is in the first of these that any of its parts is in. */
const UNFINISHED = [RedriveState.REDRIVE_STATE_RUNNING, RedriveState.REDRIVE_STATE_CANCELLED];

export function describe(homes: Homes, ref: Ref): Promise<Description> {
  return homes.at(ref, async (shards) => {
    const parts = await Promise.all(
      shards.map((shard) => homes.on(shard).describeSubscription(ref)),
    );
    if (parts.length === 1) return parts[0]!;
    const stats = mergeStats(parts.map((part) => part.stats));
    const view = { subscription: parts[0]!.subscription, stats };
    const diagnosis = mergeDiagnoses(parts.map((part) => part.diagnosis));
    diagnosis.findings = findingsOf(view, diagnosis);
    return { ...view, diagnosis };
  });
}

/** A slice at a time, in the order of their positions, so that `from` pages through them all. */
export function peek(homes: Homes, ref: Ref, options: PeekOptions): Promise<PeekedMessage[]> {
  return homes.atPositions(ref, [options.from ?? 0], async (shards) => {
    const inOrder = inPositionOrder(shards);
    const start = Math.max(0, inOrder.indexOf(shardOfPosition(shards, options.from ?? 0)));
    const peeked: PeekedMessage[] = [];
    for (const shard of inOrder.slice(start)) {
      // A page that its size has cut short must not be taken for the end of its slice.
      for (let from = options.from ?? 0; ;) {
        const maxMessages = options.maxMessages - peeked.length;
        const page = await homes.on(shard).peek(ref, { ...options, maxMessages, from });
        if (shards.length === 1) return page;
        if (page.length === 0) break;
        if (peeked.length > 0 && bytesOfRun([...peeked, ...page]) > LIMITS.messageBytes)
          return peeked;
        if (peeked.push(...page) === options.maxMessages) return peeked;
        from = page.at(-1)!.position + 1;
      }
    }
    return peeked;
  });
}

export function mergeStats(parts: readonly SubscriptionStats[]): SubscriptionStats {
  const totals = parts.map((each) => each.totals ?? new Totals());
  return new SubscriptionStats({
    ...sums(parts),
    oldestTime: earliest(parts, 'oldestTime'),
    // A consumer is attached to every slice.
    consumers: Math.max(...parts.map(({ consumers }) => consumers)),
    totals: new Totals({ ...sums(totals), dropped: sums(totals.map(({ dropped }) => dropped)) }),
    shards: [...new Set(parts.flatMap(({ shards }) => shards))],
    moving: parts.some(({ moving }) => moving),
  });
}

function mergeDiagnoses(parts: readonly Diagnosis[]): Diagnosis {
  return new Diagnosis({
    consumers: matched(
      parts.map(({ consumers }) => consumers),
      // The SDK reaches each slice by a connection of its own.
      ({ name, client }) => (client?.door === 'grpc' ? name : `${client?.connectionId}/${name}`),
    ).map(
      (same) =>
        new ConsumerInfo({
          ...same[0],
          ...sums(same),
          active: same.some(({ active }) => active),
          silent: same.some(({ silent }) => silent),
          atLimit: isAtLimit(same),
          oldestLeaseTime: earliest(same, 'oldestLeaseTime'),
          newestLeaseTime: latest(same, 'newestLeaseTime'),
        }),
    ),
    stuckKeys: parts
      .flatMap(({ stuckKeys }) => stuckKeys)
      .sort((a, b) => a.publishTime - b.publishTime)
      .slice(0, STUCK_KEYS_SHOWN),
    errors: parts
      .flatMap(({ errors }) => errors)
      .sort((a, b) => b.time - a.time)
      .slice(0, ERRORS_SHOWN),
    redrives: matched(
      parts.map(({ redrives }) => redrives),
      (each) => each.targetSubscription,
    ).map(mergeRedrives),
    deadLetterTargetMissing: parts.some((each) => each.deadLetterTargetMissing),
    signs: mergeSigns(parts.map(({ signs }) => signs!)),
  });
}

/** A slice with nothing to deliver may keep a little of a consumer's credit unused. */
function isAtLimit(legs: readonly ConsumerInfo[]): boolean {
  const holding = legs.filter(({ leased }) => leased > 0);
  return holding.length > 0 && holding.every(({ atLimit }) => atLimit);
}

function mergeSigns(parts: readonly Signs[]): Signs {
  return new Signs({
    ...sums(parts),
    time: latest(parts, 'time'),
    ackTime: latest(parts, 'ackTime'),
    deliveryTime: latest(parts, 'deliveryTime'),
    pulledLeaseTime: earliest(parts, 'pulledLeaseTime'),
    refusal: parts.find(({ refusal }) => refusal)?.refusal,
    full: parts.some(({ full }) => full),
    atQuota: parts.some(({ atQuota }) => atQuota),
    diskFull: parts.some(({ diskFull }) => diskFull),
  });
}

/** One redrive runs in every slice. It goes by the id that the first home gave it. */
export function mergeRedrives(parts: readonly Redrive[]): Redrive {
  const { moved, total, skipped, maxPerSecond } = sums(parts);
  const state =
    UNFINISHED.find((each) => parts.some((part) => part.state === each)) ?? parts[0]!.state;
  return new Redrive({ ...parts[0], moved, total, skipped, maxPerSecond, state });
}

/** Groups the first of each name in every list, then the second, and so on. */
function matched<Item>(lists: readonly Item[][], nameOf: (item: Item) => string): Item[][] {
  const groups = new Map<string, Item[]>();
  for (const list of lists) {
    const seen = new Map<string, number>();
    for (const item of list) {
      const name = nameOf(item);
      seen.set(name, (seen.get(name) ?? 0) + 1);
      const key = `${seen.get(name)}/${name}`;
      groups.set(key, [...(groups.get(key) ?? []), item]);
    }
  }
  return [...groups.values()];
}

/** Of each field that is a number. */
function sums(parts: readonly object[]): Record<string, number> {
  const total: Record<string, number> = {};
  for (const part of parts) {
    for (const [field, value] of Object.entries(part))
      if (typeof value === 'number') total[field] = (total[field] ?? 0) + value;
  }
  return total;
}

/** Zero stands for no time. */
function earliest<Key extends string>(parts: readonly Record<Key, number>[], key: Key): number {
  const times = parts.map((part) => part[key]).filter((time) => time > 0);
  return times.length > 0 ? Math.min(...times) : 0;
}

function latest<Key extends string>(parts: readonly Record<Key, number>[], key: Key): number {
  return Math.max(...parts.map((part) => part[key]));
}
