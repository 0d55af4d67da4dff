import { existsSync, readFileSync } from 'node:fs';
import { arch, cpus, totalmem, type } from 'node:os';
import { median } from '../cluster/harness/statistics.js';
import { type Case, keyOf, type Target } from './case.js';
import type { FigureName, Figures } from './figures.js';

export interface Result {
  /** The median of each figure. */
  readonly figures: Figures;
  readonly trials: readonly Figures[];
  /** When the run began. Only figures of one run can be compared. */
  readonly run: string;
  readonly seconds: number;
  readonly scale: number;
  readonly hardware: string;
}

/** By `case/entry`. */
export type Results = Record<string, Result>;

export interface Verdict {
  readonly value: number;
  readonly met: boolean;
  /** Why it does not count, if it does not. */
  readonly caveat: string;
}

export function readResults(file: string): Results {
  return existsSync(file) ? (JSON.parse(readFileSync(file, 'utf8')) as Results) : {};
}

export function medians(trials: readonly Figures[]): Figures {
  const names = Object.keys(trials[0]!) as FigureName[];
  return Object.fromEntries(
    names.map((name) => [name, median(trials.flatMap((t) => t[name] ?? []))]),
  );
}

export function hardware(): string {
  const memory = Math.round(totalmem() / 2 ** 30);
  return `${cpus().length} ${arch()} cores, ${memory} GiB, ${type()}, Node ${process.versions.node}`;
}

/** Undefined until every figure that it needs has been measured. */
export function judge(within: Case, target: Target, results: Results): Verdict | undefined {
  const { entry, figure, over = [], overFigure = figure, atLeast, atMost } = target;
  const used = [entry, ...over].map((name) => results[keyOf(within, name)]);
  const [own, ...rivals] = used.map((result, at) => result?.figures[at ? overFigure : figure]);
  if (own === undefined || !rivals.every((value) => value !== undefined)) return undefined;
  const best = atLeast === undefined ? Math.min(...rivals) : Math.max(...rivals);
  const value = rivals.length > 0 ? own / best : own;
  const met = value >= (atLeast ?? -Infinity) && value <= (atMost ?? Infinity);
  if (used.some((result) => result!.scale !== 1))
    return { value, met, caveat: 'not at full scale' };
  const apart = used.some((result) => result!.run !== used[0]!.run);
  return { value, met, caveat: apart ? 'from separate runs' : '' };
}
