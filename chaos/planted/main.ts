import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Command } from 'commander';
import { namesFrom } from '../../cluster/harness/flags.js';
import { messageOf } from '../../src/model/errors.js';
import { type Bug, BUGS, type Patch } from './bugs.js';
import { plant } from './plant.js';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
const SIMULATOR = ['node_modules/vitest/vitest.mjs', 'run', 'test/simulation/seeds', '--bail=1'];
const CHAOS = [
  'dist/chaos/main.js',
  '--seed=1',
  '--count=3',
  '--minutes=0.2',
  '--pace=0.2',
  '--patience=30',
];

function logsIn(copy: string): string {
  const reports = join(copy, 'chaos-reports', 'seed-1');
  const names = existsSync(reports) ? readdirSync(reports) : [];
  const logs = names.filter((name) => name.endsWith('.log'));
  return logs.map((name) => readFileSync(join(reports, name), 'utf8')).join('');
}

function runCopy(patches: readonly Patch[], args: string[]): { passed: boolean; output: string } {
  const copy = mkdtempSync(join(tmpdir(), 'wherry-planted-'));
  try {
    plant(ROOT, copy, patches);
    const { status, stdout, stderr } = spawnSync(process.execPath, args, {
      cwd: copy,
      encoding: 'utf8',
      maxBuffer: 64 * 1024 * 1024,
      env: {
        ...process.env,
        NO_COLOR: '1',
        NODE_OPTIONS: '--conditions=unbundled',
        SIM_SEEDS: '30',
      },
    });
    return { passed: status === 0, output: logsIn(copy) + stdout + stderr };
  } finally {
    rmSync(copy, { recursive: true, force: true });
  }
}

/** Returns the line that gave the bug away. */
function catchBug({ patches, faults, loads, shards, symptom }: Bug): string {
  const chosen = loads ? [`--loads=${loads}`] : [];
  if (shards) chosen.push(`--shards=${shards}`);
  const args = faults ? [...CHAOS, `--faults=${faults}`, ...chosen] : SIMULATOR;
  const control = runCopy([], args);
  if (!control.passed) throw new Error(`It fails without the bug:\n${control.output.slice(-3000)}`);
  const { passed, output } = runCopy(patches, args);
  const evidence = output.split('\n').find((line) => symptom.test(line));
  if (passed || !evidence) throw new Error(output.slice(-3000));
  return `${faults ? 'chaos' : 'the simulator'}: ${evidence.trim().slice(0, 200)}`;
}

const names = BUGS.map(({ name }) => name);
const { bugs } = new Command('npm run chaos:planted --')
  .description('Plants each bug in a copy of the build, and requires it to be caught. Needs root.')
  .option('--bugs <list>', 'which to plant', namesFrom(names), names)
  .parse()
  .opts<{ bugs: string[] }>();

for (const bug of BUGS.filter(({ name }) => bugs.includes(name))) {
  try {
    console.log(`${bug.name}: caught by ${catchBug(bug)}`);
  } catch (error) {
    console.log(`${bug.name}: NOT CAUGHT\n${messageOf(error)}`);
    process.exitCode = 1;
  }
}
