import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { TrialOptions } from './case.js';
import type { Figures } from './figures.js';
import { profileFlags } from './systems/wherry.js';

/** For a trial's process to end its brokers. */
const GRACE_MS = 5000;

/** What a trial's process is told, and what it answers for each key. */
export interface Order {
  readonly keys: readonly string[];
  readonly options: TrialOptions;
}

export interface Report {
  readonly key: string;
  readonly figures: Figures;
}

/** Measures these entries on one cluster. One that fails or outlasts `limitMs` ends it, with no report. */
export async function runTrial(
  keys: readonly string[],
  options: Omit<TrialOptions, 'directory'> & { readonly dataDir: string },
  limitMs: number,
  onReport: (report: Report) => void,
): Promise<void> {
  const directory = await mkdtemp(join(options.dataDir, 'wherry-bench-'));
  const { profileDirectory } = options;
  const order: Order = { keys, options: { ...options, directory } };
  const child = fork(new URL('trial.js', import.meta.url), [JSON.stringify(order)], {
    execArgv: profileDirectory ? profileFlags(profileDirectory, 'client') : [],
  });
  const end = (): void => {
    child.kill();
    setTimeout(() => child.kill('SIGKILL'), GRACE_MS).unref();
  };
  const limit = setTimeout(() => {
    console.error(`The trial gave no figures within ${limitMs / 1000} s.`);
    end();
  }, limitMs);
  let interrupted = false;
  const interrupt = (): void => {
    interrupted = true;
    end();
  };
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  child.on('message', (report: Report) => {
    limit.refresh();
    onReport(report);
  });
  await once(child, 'close');
  clearTimeout(limit);
  await rm(directory, { recursive: true, force: true, maxRetries: 5 });
  process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
  if (interrupted) process.exit(130);
}
