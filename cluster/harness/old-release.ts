import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type * as Sdk from '../../src/client/index.js';
import type * as Launcher from '../index.js';

/** Release 0.1. */
const COMMIT = '38bee98';
const ROOT = dirname(createRequire(import.meta.url).resolve('wherry/package.json'));

/** Its SDK and its launcher are typed as this release's, of which they have only a part. */
export interface OldRelease {
  readonly dir: string;
  readonly program: string;
  readonly sdk: typeof Sdk;
  readonly launcher: typeof Launcher;
}

/** Builds it from the repository's history, once, with this checkout's packages. */
export async function oldRelease(): Promise<OldRelease> {
  const dir = join(ROOT, 'node_modules/.cache', `wherry-${COMMIT}`);
  if (!existsSync(dir)) build(dir);
  const sdk: typeof Sdk = await import(join(dir, 'dist/src/client/index.js'));
  const launcher: typeof Launcher = await import(join(dir, 'dist/cluster/index.js'));
  return { dir, program: join(dir, 'dist/src/cli/main.js'), sdk, launcher };
}

function build(dir: string): void {
  mkdirSync(join(dir, '..'), { recursive: true });
  const cwd = mkdtempSync(`${dir}-`);
  try {
    const archive = join(cwd, 'source.tar');
    execFileSync('git', ['archive', '--output', archive, COMMIT], { cwd: ROOT });
    execFileSync('tar', ['-xf', archive], { cwd });
    symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));
    execFileSync('npm', ['run', 'build'], { cwd, encoding: 'utf8' });
    // Another process may have been building it too.
    if (!existsSync(dir)) renameSync(cwd, dir);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

/** Whether the history has it: that of a shallow clone does not. */
export function hasOldRelease(): boolean {
  return spawnSync('git', ['cat-file', '-e', COMMIT], { cwd: ROOT }).status === 0;
}
