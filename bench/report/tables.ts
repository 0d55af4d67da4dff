import { type Case, type Group, keyOf, type Target } from '../case.js';
import { type FigureName, FIGURES } from '../figures.js';
import { judge, type Results, type Verdict } from '../results.js';
import { formatNumber } from './format.js';

export function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  if (rows.length === 0) return '';
  const lines = [header, header.map(() => '---'), ...rows];
  return lines.map((cells) => `| ${cells.join(' | ')} |\n`).join('');
}

export function figuresTable(cases: readonly Case[], results: Results): string {
  const rows = cases.flatMap((within) =>
    within.entries
      .map((entry) => ({ within, entry, result: results[keyOf(within, entry.name)] }))
      .filter(({ result }) => result),
  );
  const columns = (Object.keys(FIGURES) as FigureName[]).filter((name) =>
    rows.some(({ result }) => result!.figures[name] !== undefined),
  );
  return table(
    ['Case', '', ...columns.map((name) => FIGURES[name])],
    rows.map(({ within, entry, result }, at) => [
      rows[at - 1]?.within === within ? '' : `\`${within.name}\`: ${within.title}`,
      entry.name + (result!.scale === 1 ? '' : ` (at scale ${result!.scale})`),
      ...columns.map((name) => {
        const value = result!.figures[name];
        return value === undefined ? '' : formatNumber(value);
      }),
    ]),
  );
}

export function targetsTable(
  groups: readonly Group[],
  results: Results,
  which: 'all' | 'major',
): string {
  let unlisted = 0;
  const rows = groups
    .flatMap((group) => group.cases)
    .flatMap((within) => {
      const [met, missed]: [string[], string[]] = [[], []];
      for (const target of within.targets ?? []) {
        const ways = [target, target.or ?? []].flat().flatMap((way) => {
          const verdict = judge(within, way, results);
          return verdict ? [{ isMet: verdict.met, text: outcomeOf(way, verdict) }] : [];
        });
        const list = ways.some(({ isMet }) => isMet) ? met : missed;
        if (list === met && target.minor && which === 'major') unlisted++;
        else if (ways.length > 0) list.push(ways.map(({ text }) => text).join(', or '));
      }
      if (met.length + missed.length === 0) return [];
      return [[`\`${within.name}\``, met.join('; '), missed.join('; ')]];
    });
  return (
    table(['Case', 'Met', 'Missed'], rows) +
    (unlisted ? `\n${unlisted} lesser bounds are met too.\n` : '')
  );
}

function outcomeOf({ text, atLeast, atMost, over }: Target, { value, caveat }: Verdict): string {
  const times = over ? 'x' : '';
  const bound = (atLeast === undefined ? `≤ ${formatNumber(atMost!)}` : `≥ ${atLeast}`) + times;
  return `${text} **${formatNumber(value)}${times}** (${[bound, caveat].filter(Boolean).join(', ')})`;
}

/** How the figures of these cases were taken. */
export function conditionsOf(cases: readonly Case[], results: Results): string {
  const used = cases.flatMap((within) =>
    within.entries.flatMap(({ name }) => results[keyOf(within, name)] ?? []),
  );
  if (used.length === 0) return '';
  const range = (values: number[]): string =>
    [...new Set([Math.min(...values), Math.max(...values)])].join(' to ');
  const machines = [...new Set(used.map(({ hardware }) => hardware))].join('; ');
  const trials = range(used.map((result) => result.trials.length));
  const seconds = range(used.map((result) => result.seconds));
  const runs = new Set(used.map(({ run }) => run)).size;
  return `\n${runs > 1 ? `From ${runs} separate runs. ` : ''}Trials: ${trials}. Seconds of a timed load: ${seconds}. On ${machines}.\n`;
}
