import { escapeMarkup } from '../../cluster/harness/markup.js';
import { type Case, keyOf } from '../case.js';
import { FIGURES, MORE_IS_BETTER } from '../figures.js';
import type { Results } from '../results.js';
import { formatNumber } from './format.js';

const WIDTH = 720;
const BARS_LEFT = 180;
const BARS_WIDTH = 460;
const LINE = 24;
const COLOURS = { wherry: '#0b6e99', rabbitmq: '#e08a3c', jetstream: '#8a94a0', bare: '#1c2430' };

/** A panel of bars for each case that has results, or undefined if none has. */
export function drawChart(cases: readonly Case[], results: Results): string | undefined {
  const parts: string[] = [];
  let y = 0;
  for (const within of cases) {
    const figure = within.compare?.[0];
    if (!figure) continue;
    const bars = within.entries.flatMap((entry) => {
      const value = results[keyOf(within, entry.name)]?.figures[figure];
      return value === undefined ? [] : [{ entry, value }];
    });
    if (bars.length === 0) continue;
    const sense = MORE_IS_BETTER.has(figure) ? 'more' : 'less';
    const heading = `${within.title} (${FIGURES[figure]}; ${sense} is better)`;
    y += LINE + 4;
    parts.push(`<text x="12" y="${y}" font-weight="bold">${escapeMarkup(heading)}</text>`);
    const longest = Math.max(...bars.map(({ value }) => value)) || 1;
    for (const { entry, value } of bars) {
      y += LINE;
      const width = Math.max(1, Math.round((BARS_WIDTH * value) / longest));
      const colour = COLOURS[entry.system.name];
      parts.push(
        `<text x="${BARS_LEFT - 8}" y="${y}" text-anchor="end">${escapeMarkup(entry.name)}</text>`,
        `<rect x="${BARS_LEFT}" y="${y - 13}" width="${width}" height="17" fill="${colour}"/>`,
        `<text x="${BARS_LEFT + width + 6}" y="${y}">${formatNumber(value)}</text>`,
      );
    }
    y += 8;
  }
  if (parts.length === 0) return undefined;
  const height = y + 12;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13" fill="#1c2430">`,
    `<rect width="${WIDTH}" height="${height}" fill="#fff"/>`,
    ...parts,
    '</svg>\n',
  ].join('\n');
}
