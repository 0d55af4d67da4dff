import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Command, Option } from 'commander';
import { namesFrom, positive } from '../cluster/harness/flags.js';
import { messageOf } from '../src/model/errors.js';
import type { TrialOptions } from './case.js';
import { GROUPS } from './cases/index.js';
import { type FigureName, FIGURES, type Figures } from './figures.js';
import { plan, type Planned } from './plan.js';
import { formatNumber } from './report/format.js';
import { saveResults } from './report/page.js';
import { targetsTable } from './report/tables.js';
import { hardware, medians, type Results } from './results.js';
import type { PeerPaths } from './systems/system.js';
import { profileFlags } from './systems/wherry.js';

interface Flags extends PeerPaths {
  readonly seconds: number;
  readonly runs?: number;
  readonly scale: number;
  readonly systems?: string[];
  readonly out: string;
  readonly dataDir: string;
  readonly profile?: string;
  readonly list?: boolean;
}

async function runTrial(key: string, flags: Flags): Promise<Figures | undefined> {
  const directory = await mkdtemp(join(flags.dataDir, 'wherry-bench-'));
  const profileDirectory = flags.profile && resolve(flags.profile, key.replace(/\W+/g, '-'));
  const options: TrialOptions = { ...flags, directory, profileDirectory };
  const child = fork(new URL('trial.js', import.meta.url), [key, JSON.stringify(options)], {
    execArgv: profileDirectory ? profileFlags(profileDirectory, 'client') : [],
  });
  let figures: Figures | undefined;
  let interrupted = false;
  const interrupt = (): void => {
    interrupted = child.kill();
  };
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  child.on('message', (message) => (figures = message as Figures));
  await once(child, 'close');
  await rm(directory, { recursive: true, force: true, maxRetries: 5 });
  process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
  if (interrupted) process.exit(130);
  return figures;
}

function describe(figures: Figures): string {
  return Object.entries(figures)
    .map(([name, value]) => `${FIGURES[name as FigureName]}: ${formatNumber(value)}`)
    .join('; ');
}

/** The entries take turns, so that a slow spell of the machine falls on all of them. */
async function runCase(entries: readonly Planned[], flags: Flags, run: string): Promise<Results> {
  const trials = new Map(entries.map(({ key }) => [key, [] as Figures[]]));
  const rounds = flags.runs ?? entries[0]!.within.runs ?? 1;
  for (let round = 0; round < rounds; round++) {
    for (const [key, earlier] of trials) {
      const start = performance.now();
      const figures = await runTrial(key, flags);
      const took = `${((performance.now() - start) / 1000).toFixed(1)} s`;
      console.log(
        `${key.padEnd(40)} ${took.padStart(7)}  ${figures ? describe(figures) : 'FAILED'}`,
      );
      if (figures) earlier.push(figures);
      else trials.delete(key);
    }
  }
  if (trials.size < entries.length) process.exitCode = 1;
  const facts = { run, seconds: flags.seconds, scale: flags.scale, hardware: hardware() };
  return Object.fromEntries(
    [...trials].map(([key, all]) => [key, { figures: medians(all), trials: all, ...facts }]),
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
    if (lacking) console.log(`${key.padEnd(32)} skipped: it needs ${lacking}`);
    return !lacking;
  });
  if (planned.length === 0) throw new Error('That leaves nothing to run.');
  const run = new Date().toISOString();
  const results: Results = {};
  for (const within of new Set(planned.map((each) => each.within))) {
    const entries = planned.filter((each) => each.within === within);
    Object.assign(results, await runCase(entries, flags, run));
    // A profiler slows what it watches.
    if (!flags.profile) saveResults(flags.out, GROUPS, results);
  }
  console.log(`\n${targetsTable(GROUPS, results)}`);
  console.log(
    flags.profile ? `Profiles: ${flags.profile}` : `Results: ${flags.out}/performance.md`,
  );
}

const command = new Command('npm run bench --')
  .description('Measures Wherry, beside RabbitMQ and JetStream where they are given. Linux only.')
  .argument('[names...]', 'groups, cases or case/entry (default: all)')
  .option('--list', 'show the groups and cases')
  .option('--seconds <n>', 'how long each timed load is measured', positive, 10)
  .option(
    '--runs <n>',
    'how many trials to take the median of (default: 3 in "peers", else 1)',
    positive,
  )
  .option('--scale <n>', 'multiplies counts and long durations, for smoke tests', positive, 1)
  .option('--systems <list>', 'only these', namesFrom(['wherry', 'jetstream', 'rabbitmq', 'bare']))
  .option('--out <dir>', 'where results go; "docs" updates the manual', 'bench-results')
  .option('--data-dir <dir>', 'on the disk to measure; what is written is deleted', tmpdir())
  .option('--profile <dir>', 'write CPU profiles of the nodes and the client, and no results')
  .addOption(new Option('--nats-bin <file>', 'nats-server').env('NATS_BIN'))
  .addOption(new Option('--erlang-bin <dir>', 'holds erl and epmd').env('ERLANG_BIN'))
  .addOption(new Option('--rabbitmq-sbin <dir>', 'holds rabbitmq-server').env('RABBITMQ_SBIN'))
  .action(main);
await command.parseAsync().catch((error: unknown) => command.error(messageOf(error)));
