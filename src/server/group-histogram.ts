import { exponentialBuckets, Histogram, type Registry } from 'prom-client';

/** The labels of a group's series: none in a cluster that is one group. */
export type GroupLabels = Readonly<{ shard?: string }>;

/** Observing a run of samples costs a fraction of observing each in the middle of its commit. */
const HELD_MAX = 64;

/** A histogram of seconds, with a series for each Raft group that this member has at a scrape. */
export function groupHistogram(
  { name, help }: { name: string; help: string },
  registry: Registry,
  groups: () => readonly GroupLabels[],
): (labels: GroupLabels, seconds: number) => void {
  const known = new Map<string | undefined, GroupLabels>();
  const open = (labels: GroupLabels): void => {
    if (known.has(labels.shard)) return;
    known.set(labels.shard, labels);
    histogram.zero(labels);
  };
  const held: [GroupLabels, number][] = [];
  const observeHeld = (): void => {
    for (const [labels, seconds] of held.splice(0)) {
      open(labels);
      histogram.observe(labels, seconds);
    }
  };
  const histogram = new Histogram<'shard'>({
    name,
    help,
    buckets: exponentialBuckets(0.00025, 2, 16),
    labelNames: ['shard'],
    registers: [registry],
    collect() {
      observeHeld();
      const present = groups();
      present.forEach(open);
      for (const [shard, labels] of known) {
        if (present.some((each) => each.shard === shard)) continue;
        known.delete(shard);
        histogram.remove(labels);
      }
    },
  });
  return (labels, seconds) => {
    if (held.push([labels, seconds]) === HELD_MAX) observeHeld();
  };
}
