import { expect, test } from 'vitest';
import { ALL_FAULTS, simulate } from './simulate.js';

const first = Number(process.env.SIM_FIRST ?? 1);
const seeds = Number(process.env.SIM_SEEDS ?? 200);

test(
  `seeds ${first} to ${first + seeds - 1} lose nothing`,
  { timeout: 60_000 + 1000 * seeds },
  async () => {
    const totals: Record<string, number> = {};
    const failures: string[] = [];
    for (let seed = first; seed < first + seeds && failures.length < 10; seed++) {
      try {
        const { counts } = await simulate(seed);
        for (const [what, count] of Object.entries(counts))
          totals[what] = (totals[what] ?? 0) + count;
      } catch (error) {
        console.error(
          `${error.message}\n${error.cause.stack.split('\n    at ').slice(1, 6).join('\n')}`,
        );
        failures.push(`SIM_FIRST=${seed} SIM_SEEDS=1`);
      }
      // The simulation never yields to the event loop, which the test runner needs.
      await new Promise(setImmediate);
    }
    if (process.env.SIM_SEEDS) console.log(totals);
    expect(failures).toEqual([]);
    if (seeds < 200) return;
    const rare = [
      'snapshotsInstalled',
      'rebuilds',
      'entriesRepaired',
      'segmentsFreed',
      'segmentsRewritten',
      'failedSyncs',
      'refusedForSpace',
      'reads',
    ];
    expect([...ALL_FAULTS, ...rare].filter((what) => !totals[what])).toEqual([]);
    expect(totals.confirmed).toBeGreaterThan(20 * seeds);
  },
);

test('a seed replays its run exactly', async () => {
  for (const seed of [1, 2, 3]) {
    const [once, again] = [await simulate(seed), await simulate(seed)];
    expect(again.story).toEqual(once.story);
    expect(again.checker.traces).toEqual(once.checker.traces);
    expect(again.scheduler.steps).toBe(once.scheduler.steps);
  }
});
