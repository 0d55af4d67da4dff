import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { COMMAND_PATH, createCluster } from '../../cluster/index.js';
import { RUNTIME_FLAGS } from '../../src/cli/runtime-flags.js';
import { tempDir } from '../support/index.js';

/** As a package manager installs it. */
function launch(args: string[]) {
  const bin = join(tempDir(), 'wherry');
  chmodSync(COMMAND_PATH, 0o755);
  symlinkSync(COMMAND_PATH, bin);
  const PATH = `${dirname(process.execPath)}:${process.env.PATH}`;
  const child = spawn(bin, args, { env: { ...process.env, PATH } });
  onTestFinished(() => void child.kill('SIGKILL'));
  return child;
}

const flagsOf = (pid: number | undefined) =>
  readFileSync(`/proc/${pid}/cmdline`, 'utf8')
    .split('\0')
    .slice(1, 1 + RUNTIME_FLAGS.length);

test('the command and a local cluster start a node with the same flags, in one process', async () => {
  const cluster = await createCluster({ nodes: 1, settings: { doors: 'grpc' } });
  onTestFinished(() => cluster.close());
  const node = cluster.node('n1');
  await cluster.start();
  expect(flagsOf(node.pid)).toEqual(RUNTIME_FLAGS);
  await node.stop();

  const child = launch(node.args());
  let log = '';
  child.stdout.on('data', (chunk) => (log += chunk));
  await expect.poll(() => log, { timeout: 30_000 }).toContain('listening');
  expect(flagsOf(child.pid)).toEqual(RUNTIME_FLAGS);
  child.kill('SIGTERM');
  expect(await once(child, 'close')).toEqual([0, null]);
  expect(log).not.toContain('more memory');
});

test('arguments and the exit code pass through', async () => {
  const child = launch(['no such "$command"']);
  const [stderr, exit] = await Promise.all([text(child.stderr), once(child, 'close')]);
  expect(stderr).toMatch(/^error: unknown command 'no such "\$command"'/);
  expect(exit).toEqual([1, null]);
});
