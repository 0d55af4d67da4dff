import { escapeMarkup } from '../cluster/harness/markup.js';
import type { Failure, History } from './checker.js';
import { count, faultsTable, headline, loadsTable, nodesTable, type Table } from './summary.js';

const LEFT = 170;
const TOP = 20;
const PLOT_HEIGHT = 220;
const LANE = 15;
const PIXELS_PER_SECOND = 8;
const STYLE = `
  body { font: 15px system-ui, sans-serif; color: #1c2430; margin: 2rem; }
  table { border-collapse: collapse; margin: 1rem 0; }
  td, th { padding: 2px 12px; text-align: right; border-bottom: 1px solid #dde2e8; }
  td:first-child, th:first-child, .log td { text-align: left; }
  li { white-space: pre-wrap; } .scroll { overflow-x: auto; } svg { font-size: 11px; }
  .passed { color: #17753a; } .failed { color: #b3261e; }`;

function tableHtml([header, ...rows]: Table): string {
  const line = (cells: string[], tag: string): string =>
    `<tr>${cells.map((cell) => `<${tag}>${escapeMarkup(cell)}</${tag}>`).join('')}</tr>`;
  return `<table>${line(header!, 'th')}${rows.map((row) => line(row, 'td')).join('\n')}</table>`;
}

/** Throughput above, and below it a lane for each fault, on one axis of time. */
function timeLine({ samples, strikes, faults }: History): string {
  const endMs = Math.max(1000, samples.at(-1)?.atMs ?? 0);
  const width = Math.max(1000, Math.round((endMs / 1000) * PIXELS_PER_SECOND));
  const x = (ms: number): number => Math.round(LEFT + (width * ms) / endMs);
  const bottom = TOP + PLOT_HEIGHT;
  const laneOf = (name: string): number =>
    bottom + 28 + LANE * faults.findIndex((fault) => fault.name === name);
  const rates = (what: 'confirmed' | 'arrived'): [number, number][] =>
    samples.slice(1).map((sample, at) => {
      const last = samples[at]!;
      return [sample.atMs, (1000 * (sample[what] - last[what])) / (sample.atMs - last.atMs || 1)];
    });
  const peak = [...rates('confirmed'), ...rates('arrived')].reduce((a, [, b]) => Math.max(a, b), 1);
  const curve = (what: 'confirmed' | 'arrived', colour: string, labelY: number): string => {
    const points = rates(what).map(
      ([ms, rate]) => `${x(ms)},${Math.round(bottom - (PLOT_HEIGHT * rate) / peak)}`,
    );
    return `<polyline points="${points.join(' ')}" fill="none" stroke="${colour}"/>
      <text x="0" y="${labelY}" fill="${colour}">${what}, msg/s</text>`;
  };
  const label = (y: number, text: string): string =>
    `<text x="${LEFT - 6}" y="${y}" text-anchor="end">${escapeMarkup(text)}</text>`;
  const box = (from: number, to: number, y: number, height: number, fill: string): string =>
    `<rect x="${x(from)}" y="${y}" width="${Math.max(2, x(to) - x(from))}" height="${height}" fill="${fill}"/>`;
  const bands = strikes.map(({ fault, detail, startMs, healedMs, recoveredMs = endMs }) =>
    [
      `<g><title>${escapeMarkup(`${fault}: ${detail}`)}</title>`,
      box(startMs, healedMs, TOP, PLOT_HEIGHT, '#fbe9e7'),
      box(healedMs, recoveredMs, laneOf(fault), LANE - 4, '#f0c987'),
      box(startMs, healedMs, laneOf(fault), LANE - 4, '#b3261e'),
      '</g>',
    ].join(''),
  );
  const ticks = Array.from({ length: Math.floor(endMs / 10_000) + 1 }, (_, at) => at * 10);
  return [
    `<svg width="${LEFT + width + 30}" height="${bottom + 36 + LANE * faults.length}" role="img" aria-label="Throughput and faults over time">`,
    ...bands,
    curve('arrived', '#8a94a0', TOP + 116),
    curve('confirmed', '#0b6e99', TOP + 100),
    label(TOP + 4, count(peak)),
    label(bottom, '0'),
    ...ticks.map((at) => `<text x="${x(at * 1000)}" y="${bottom + 16}">${at} s</text>`),
    ...faults.map(({ name }) => label(laneOf(name) + 9, name)),
    '</svg>',
  ].join('\n');
}

export function renderReport(history: History, failures: readonly Failure[]): string {
  const verdict = failures.length === 0 ? 'passed' : 'failed';
  const log = history.strikes.map(({ startMs, fault, detail, fired }) => [
    (startMs / 1000).toFixed(1),
    fault,
    fired ? detail : `${detail} (no proof that it fired)`,
  ]);
  return `<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Wherry chaos run ${history.seed}: ${verdict}</title>
<style>${STYLE}</style>
<h1>Chaos run <span class="${verdict}">${verdict}</span></h1>
<p>${headline(history)}.</p>
<ul class="failed">${failures.map(({ text }) => `<li>${escapeMarkup(text)}</li>`).join('\n')}</ul>
<h2>Time line</h2>
<p>Red: a fault is in place. Amber: it has been healed, and not every node can serve yet.</p>
<div class="scroll">${timeLine(history)}</div>
<h2>Messages</h2>
<p>A count in brackets is one that the load's guarantee allows.</p>
${tableHtml(loadsTable(history))}
<h2>Faults</h2>
${tableHtml(faultsTable(history))}
${tableHtml(nodesTable(history))}
<div class="log">${tableHtml([['second', 'fault', ''], ...log])}</div>
</html>
`;
}
