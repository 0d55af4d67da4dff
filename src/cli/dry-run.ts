// Says what a command would destroy, in place of doing it or just before.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import type { DryRun, Impact } from '../client/types/dry-run.js';
import { count, note } from './output.js';
import type { ActionContext } from './client-action.js';
import { isUnknownCall } from '../client/transport/format-1.js';
import { hasCode } from '../model/errors.js';

/** A script cannot answer a question, even at a terminal, so a person gets time instead. */
const GRACE_SECONDS = 10;
/** A command must not hang on its own warning. */
const WARNING_MS = 5000;
/** What a delete is for, as against what comes of it. */
const INTENDED = ['deleted', 'unbound', 'replay_lost', 'consumers_ended'];

export const DRY_RUN_HELP = 'only show what would be lost';
export const YES_HELP = `at a terminal, do not wait ${GRACE_SECONDS} seconds after a warning`;

export interface DryRunOptions {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export function addDryRunOptions(command: Command): Command {
  return command.option('--dry-run', DRY_RUN_HELP).option('--yes', YES_HELP);
}

function linesOf({ effects, more }: Impact): string[] {
  const lines = effects.map(({ text }) => text);
  return more > 0 ? [...lines, `It would have ${count(more, 'more effect')}.`] : lines;
}

export function showDryRun({ show }: ActionContext, impact: Impact): Promise<void> {
  return show({ dryRun: true, ...impact }, linesOf(impact).join('\n') || 'Nothing would be lost.');
}

/** Says whether the command is to go on. `isRemoval` is for one whose very name says what it destroys. */
export async function announce(
  context: ActionContext<DryRunOptions>,
  attempt: (dryRun: DryRun, call: { timeoutMs?: number }) => Promise<Impact>,
  { isRemoval = false } = {},
): Promise<boolean> {
  const { client, options } = context;
  if (options.dryRun) {
    await showDryRun(context, await attempt(client.dryRun, {}));
    return false;
  }
  const chosen = isRemoval ? unintended : (impact: Impact): Impact => impact;
  await warn(await warningsOf((call) => attempt(client.dryRun, call).then(chosen)), options);
  return true;
}

export async function warningsOf(
  attempt: (call: { timeoutMs: number }) => Promise<Impact>,
): Promise<string[]> {
  try {
    return linesOf(await attempt({ timeoutMs: WARNING_MS }));
  } catch (error) {
    // If the request is at fault, the command itself says how.
    const isUnanswered = hasCode(error, 'UNAVAILABLE', 'UNKNOWN') || isUnknownCall(error);
    return isUnanswered ? ['What would be lost is not known.'] : [];
  }
}

export function unintended({ effects, more }: Impact): Impact {
  const alsoGone = effects.filter(({ code }) => code === 'auto_deleted').map(({ name }) => name);
  const others = effects.filter(
    ({ code, resource, name }) =>
      !INTENDED.includes(code) || (resource === 'topic' && alsoGone.includes(name)),
  );
  return { effects: others, more };
}

export async function warn(lines: readonly string[], { yes }: DryRunOptions): Promise<void> {
  for (const line of lines) note(`Warning: ${line}`);
  if (lines.length === 0 || yes || !process.stdin.isTTY || !process.stderr.isTTY) return;
  note(`Going on in ${GRACE_SECONDS} seconds. Press Ctrl-C to stop, or add --yes not to wait.`);
  await sleep(GRACE_SECONDS * 1000);
}
