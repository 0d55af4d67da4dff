import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { transformSync } from 'esbuild';
import { expect, onTestFailed, onTestFinished } from 'vitest';
import { COMMAND_PATH } from '../../cluster/index.js';
import { tempDir } from '../support/index.js';
import type { Snippet } from './pages.js';

/** What a page's text stands for in a test, such as a host name or a path. */
export type Stand = Record<string, string>;
type Env = Record<string, string | number>;

export function standingIn(text: string, stand: Stand) {
  for (const [written, ours] of Object.entries(stand)) text = text.replaceAll(written, ours);
  return text;
}

const envWith = (env: Env) => ({ ...process.env, ...(env as NodeJS.ProcessEnv) });

/** Runs a module in the repository, where it can import `wherry`. */
export async function runProgram(source: string, env: Env = {}) {
  const { code } = transformSync(source, { loader: 'ts', format: 'esm' });
  const args = ['--input-type=module', '-e', code];
  const options = { env: envWith(env), timeout: 55_000 };
  return (await promisify(execFile)(process.execPath, args, options)).stdout;
}

/** A reader's shell, by default in an empty directory, with the commands that are left to type. */
export function shellFor(lines: readonly Snippet[], env: Env = {}, cwd = tempDir()) {
  const left = lines.map(({ code }) => code);
  const exports: string[] = [];
  const take = (pattern: RegExp) => {
    const at = left.findIndex((line) => pattern.test(line));
    expect(at, `there is no further line like ${pattern}`).not.toBe(-1);
    return left.splice(at, 1)[0];
  };
  const argsFor = (line: string) => {
    const ours = line
      .replace(/^(npx )?wherry /, () => 'exec "$0" "$1" ')
      .replace(/^npx /, `${resolve('node_modules/.bin')}/`);
    return ['-ec', [...exports, ours].join('\n'), process.execPath, COMMAND_PATH];
  };

  /** Runs the next line that matches, and gives its output. It rejects if the line fails. */
  async function run(pattern: RegExp, stand: Stand = {}) {
    const line = standingIn(take(pattern), stand);
    if (line.startsWith('export ')) exports.push(line);
    const options = { cwd, env: envWith(env), timeout: 120_000 };
    return (await promisify(execFile)('sh', argsFor(line), options)).stdout;
  }

  /** Leaves a line running. The result stops it. */
  function start(line: string, ownEnv: Env) {
    const child = spawn('sh', argsFor(line), { cwd, env: envWith(ownEnv) });
    const closed = once(child, 'close');
    let log = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (log += text));
    const stop = async () => {
      child.kill();
      await closed;
    };
    onTestFailed(() => console.error(`${line}\n${log.slice(-2000)}`));
    onTestFinished(stop);
    return stop;
  }

  async function runRest(stand: Stand = {}) {
    let output = '';
    while (left.length > 0) output += await run(/^/, stand);
    return output;
  }

  return { cwd, left, take, run, start, runRest };
}
