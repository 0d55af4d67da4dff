import { Cluster } from './cluster.js';
import { Faults } from './faults.js';
import { Random } from './random.js';
import { BUSY, Workload } from './workload.js';

const ANY_RUN = [
  'kill',
  'powerCut',
  'powerCutForAll',
  'powerCutMidWrite',
  'restart',
  'freeze',
  'partition',
  'cutOneWay',
  'resetConnections',
  'slowDisk',
  'fillDisk',
  'returnToFullerDisk',
  'fewDescriptors',
  'transfer',
  'grow',
] as const;

/**
 * Some faults are survived apart, but together need an operator: a lost disk beside a torn log or
 * in a cluster of two, or a wrong clock on the only voter left.
 */
const THEMES = {
  damage: ['damage', 'damage', 'wipe', 'oldCopy', 'ambush'],
  rot: ['scatter', 'scatter', 'ambush'],
  membership: ['grow', 'shrink', 'shrink', 'failSync', 'ambush'],
  crashes: ['powerCutMidWrite', 'failSync', 'jumpClock', 'ambush'],
} as const;

export const ALL_FAULTS = [...new Set([...ANY_RUN, ...Object.values(THEMES).flat()])];

/** Runs one seed: faults under load, then healing, and then nothing may be missing. */
export async function simulate(seed: number) {
  const plan = new Random(~seed);
  const theme = plan.pick([
    'damage',
    'damage',
    'rot',
    'membership',
    'membership',
    'crashes',
    'crashes',
  ] as const);
  const harms = theme === 'damage' || theme === 'rot';
  const cluster = new Cluster(seed, {
    size: harms ? 3 : plan.pick([1, 2, 3, 3, 3, 3, 3, 5]),
    syncMs: plan.pick([0.5, 3, 12]),
    tears: !harms,
    tuning: {
      checkpointMs: plan.pick([40, 150, 600]),
      segmentBytes: plan.pick([700, 2000, 8000]),
      trailBytes: plan.pick([0, 0, 3000]),
      cacheBytes: plan.pick([0, 8000, 1e6]),
    },
  });
  // Leaving some faults out of a run lets the others get further.
  const kinds = [...ANY_RUN.filter(() => plan.chance(0.4)), ...THEMES[theme]];
  try {
    await run(cluster, plan, kinds);
  } catch (error) {
    const story = cluster.story.slice(-Number(process.env.SIM_LINES ?? 40)).join('\n');
    throw new Error(`Seed ${seed} (${theme}) failed after:\n${story}\n${String(error)}`, {
      cause: error,
    });
  }
  return cluster;
}

async function run(cluster: Cluster, plan: Random, kinds: (typeof ALL_FAULTS)[number][]) {
  const { network, scheduler } = cluster;
  const faults = new Faults(cluster);
  const workload = new Workload(cluster);
  network.latencyMs = plan.pick([0.5, 3, 15]);
  network.spikeChance = plan.pick([0, 0, 0.01]);
  network.resetChance = plan.pick([0, 0, 0.003]);
  if (plan.chance(0.8)) await scheduler.run(1000, () => cluster.healthy);
  workload.start(plan.pick([12, 25, 50]));
  const gapMs = plan.pick([100, 250, 500, 1000]);
  for (const end = scheduler.now + Number(process.env.SIM_MS ?? 2000); scheduler.now < end;) {
    await cluster.run(plan.next() * gapMs);
    const kind = plan.pick(kinds);
    cluster.note(`fault: ${kind}`);
    if (faults[kind]() !== false) cluster.count(kind);
  }
  await cluster.run(plan.next() * gapMs);
  workload.stop();
  cluster.note('healing');
  faults.endAll();
  await workload.drain();
  await cluster.untilHealthy();
  await scheduler.finish(workload.publish(cluster.leader!, BUSY));
  await workload.drain();
  for (const node of cluster.nodes) node.kill();
}
