import { tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { Command, Option } from 'commander';
import { namesFrom, positive } from '../cluster/harness/flags.js';
import { messageOf } from '../src/model/errors.js';
import type { Case } from './case.js';
import { GROUPS } from './cases/index.js';
import { type FigureName, FIGURES, type Figures } from './figures.js';
import { plan } from './plan.js';
import { formatNumber } from './report/format.js';
import { saveResults } from './report/page.js';
import { targetsTable } from './report/tables.js';
import { hardware, medians, type Results } from './results.js';
import type { PeerPaths } from './systems/system.js';
import { runTrial } from './trials.js';

const USUAL_SECONDS = 3;
const MINUTE_MS = 60_000;
const KEY_WIDTH = 44;

interface Flags extends PeerPaths {
  readonly seconds?: number;
  readonly runs?: number;
  readonly scale: number;
  readonly scaleOnly?: string[];
  readonly limit: number;
  readonly skipAfter: number;
  readonly systems?: string[];
  readonly out: string;
  readonly dataDir: string;
  readonly profile?: string;
  readonly list?: boolean;
}

function describe(figures: Figures): string {
  return Object.entries(figures)
    .map(([name, value]) => `${FIGURES[name as FigureName]}: ${formatNumber(value)}`)
    .join('; ');
}

/** The entries take turns, so that a slow spell of the machine falls on all of them. */
async function runCase(
  within: Case,
  keys: readonly string[],
  flags: Flags,
  run: string,
): Promise<Results> {
  const seconds = flags.seconds ?? within.seconds ?? USUAL_SECONDS;
  const scale = flags.scaleOnly?.includes(within.name) === false ? 1 : flags.scale;
  const limitMs = (flags.limit + (within.minutes ?? 0) * scale) * MINUTE_MS;
  const trials = new Map(keys.map((key) => [key, [] as Figures[]]));
  for (let round = 0; round < (flags.runs ?? within.runs ?? 1); round++) {
    for (const batch of within.sharesCluster ? [keys] : keys.map((key) => [key])) {
      const profileDirectory =
        flags.profile && resolve(flags.profile, batch[0]!.replace(/\W+/g, '-'));
      const missing = new Set(batch);
      let start = performance.now();
      const print = (key: string, text: string): void => {
        const took = `${((performance.now() - start) / 1000).toFixed(1)} s`;
        console.log(`${key.padEnd(KEY_WIDTH)} ${took.padStart(7)}  ${text}`);
        start = performance.now();
      };
      const isLate = !within.minutes && performance.now() > flags.skipAfter * MINUTE_MS;
      if (!isLate) {
        await runTrial(
          batch,
          { ...flags, seconds, scale, profileDirectory },
          limitMs,
          ({ key, figures }) => {
            missing.delete(key);
            trials.get(key)!.push(figures);
            print(key, describe(figures));
          },
        );
      }
      for (const key of missing) print(key, isLate ? 'SKIPPED: the time is up' : 'FAILED');
      if (missing.size > 0) process.exitCode = 1;
    }
  }
  const facts = { run, seconds, scale, hardware: hardware() };
  return Object.fromEntries(
    [...trials]
      .filter(([, all]) => all.length > 0)
      .map(([key, all]) => [key, { figures: medians(all), trials: all, ...facts }]),
  );
}

async function main(names: string[], flags: Flags): Promise<void> {
  if (flags.list) {
    for (const group of GROUPS) {
      console.log(group.name);
      for (const { name, title } of group.cases) console.log(`  ${name.padEnd(24)} ${title}`);
    }
    return;
  }
  const planned = plan(GROUPS, names).filter(({ key, entry: { system } }) => {
    if (flags.systems && !flags.systems.includes(system.name)) return false;
    const lacking = system.lacks?.(flags);
    if (lacking) console.log(`${key.padEnd(KEY_WIDTH)} skipped: it needs ${lacking}`);
    return !lacking;
  });
  if (planned.length === 0) throw new Error('That leaves nothing to run.');
  const run = new Date().toISOString();
  const results: Results = {};
  for (const within of new Set(planned.map((each) => each.within))) {
    const keys = planned.filter((each) => each.within === within).map(({ key }) => key);
    Object.assign(results, await runCase(within, keys, flags, run));
    // A profiler slows what it watches.
    if (!flags.profile) saveResults(flags.out, GROUPS, results);
  }
  console.log(`\n${targetsTable(GROUPS, results, 'all')}`);
  console.log(
    flags.profile ? `Profiles: ${flags.profile}` : `Results: ${flags.out}/performance.md`,
  );
}

const command = new Command('npm run bench --')
  .description('Measures Wherry, beside RabbitMQ and JetStream where they are given. Linux only.')
  .argument('[names...]', 'groups, cases or case/entry (default: all)')
  .option('--list', 'show the groups and cases')
  .option('--seconds <n>', 'how long each timed load is measured (default: by case)', positive)
  .option(
    '--runs <n>',
    'how many trials to take the median of (default: 3 in "peers", else 1)',
    positive,
  )
  .option('--scale <n>', 'multiplies counts and long durations, for smoke tests', positive, 1)
  .option(
    '--scale-only <list>',
    'the cases that --scale is for',
    namesFrom(GROUPS.flatMap(({ cases }) => cases.map(({ name }) => name))),
  )
  .option('--limit <minutes>', 'a trial that takes longer fails', positive, 10)
  .option('--skip-after <minutes>', 'from then on, start only the long runs', positive, Infinity)
  .option('--systems <list>', 'only these', namesFrom(['wherry', 'jetstream', 'rabbitmq', 'bare']))
  .option('--out <dir>', 'where results go; "docs" updates the manual', 'bench-results')
  .option('--data-dir <dir>', 'on the disk to measure; what is written is deleted', tmpdir())
  .option('--profile <dir>', 'write CPU profiles of the nodes and the client, and no results')
  .addOption(new Option('--nats-bin <file>', 'nats-server').env('NATS_BIN'))
  .addOption(new Option('--erlang-bin <dir>', 'holds erl and epmd').env('ERLANG_BIN'))
  .addOption(new Option('--rabbitmq-sbin <dir>', 'holds rabbitmq-server').env('RABBITMQ_SBIN'))
  .action(main);
await command.parseAsync().catch((error: unknown) => command.error(messageOf(error)));
