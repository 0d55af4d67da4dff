import { type Case, keyOf } from '../case.js';
import { ALL_PEERS } from '../cases/rivals.js';
import { type FigureName, FIGURES, MORE_IS_BETTER } from '../figures.js';
import type { Results } from '../results.js';
import { formatNumber } from './format.js';
import { table } from './tables.js';

const SYSTEMS = ['Wherry', ...ALL_PEERS];

function valueOf(
  results: Results,
  within: Case,
  system: string,
  figure: FigureName,
): number | undefined {
  return results[keyOf(within, system)]?.figures[figure];
}

function beats(figure: FigureName, value: number | undefined, other: number | undefined): boolean {
  if (value === undefined || other === undefined) return false;
  return MORE_IS_BETTER.has(figure) ? value > other : value < other;
}

/** A row for each load that every system runs, with the best figures in bold. */
export function choiceTable(cases: readonly Case[], results: Results): string {
  const rows = cases.flatMap((within) => {
    const { compare = [], entries, title } = within;
    if (!SYSTEMS.every((system) => entries.some(({ name }) => name === system))) return [];
    const columns = compare.map((figure) =>
      SYSTEMS.map((system) => valueOf(results, within, system, figure)),
    );
    if (columns.flat().every((value) => value === undefined)) return [];
    const cells = SYSTEMS.map((_, at) =>
      columns.map((values, index) => {
        const value = values[at];
        if (value === undefined) return '–';
        const isBeaten = values.some((other) => beats(compare[index]!, other, value));
        return isBeaten ? formatNumber(value) : `**${formatNumber(value)}**`;
      }),
    );
    const units = compare
      .map((figure) => FIGURES[figure])
      .join(' / ')
      .replaceAll(', ms /', ' /');
    return [[title, units, ...cells.map((cell) => cell.join(' / '))]];
  });
  return table(['Load', '', ...SYSTEMS], rows);
}

/** A line for each peer, with every compared figure in which it is better than Wherry. */
export function peerWins(cases: readonly Case[], results: Results): string {
  return ALL_PEERS.map((peer) => {
    const wins = cases.flatMap((within) => {
      const figures = (within.compare ?? []).flatMap((figure) => {
        const [theirs, ours] = [peer, 'Wherry'].map((system) =>
          valueOf(results, within, system, figure),
        );
        if (!beats(figure, theirs, ours)) return [];
        const times = formatNumber(Math.max(theirs! / ours!, ours! / theirs!));
        return [
          `${within.compare!.length > 1 ? `${FIGURES[figure].split(',')[0]} ` : ''}${times}x`,
        ];
      });
      return figures.length > 0 ? [`\`${within.name}\` (${figures.join(', ')})`] : [];
    });
    return `- **${peer}:** ${wins.join(', ') || 'in none of the loads measured'}.\n`;
  }).join('');
}
