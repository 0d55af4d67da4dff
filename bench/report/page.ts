import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Group } from '../case.js';
import { allEntries } from '../plan.js';
import { readResults, type Results } from '../results.js';
import { drawChart } from './chart.js';
import { choiceTable, peerWins } from './choice.js';
import { conditionsOf, figuresTable, targetsTable } from './tables.js';

const BEGIN = '<!-- Written by npm run bench, down to the next comment. -->';
const END = '<!-- End of what npm run bench writes. -->';
const FIGURES_HEAD =
  '# Every figure\n\nWritten by `npm run bench`. [Performance](../performance.md) has the summary and the method.';
const HEADLINE_CASES = ['large', 'small', 'awaited'];

/**
 * Adds results to those in `directory`, and redraws its tables and its chart. The rows of other entries, and the
 * text of performance.md outside the two comments, stay as they are.
 */
export function saveResults(directory: string, groups: readonly Group[], fresh: Results): void {
  const assets = join(directory, 'performance');
  mkdirSync(assets, { recursive: true });
  const file = join(assets, 'results.json');
  const known = { ...readResults(file), ...fresh };
  const results: Results = Object.fromEntries(
    allEntries(groups).flatMap(({ key }) => (known[key] ? [[key, known[key]]] : [])),
  );
  writeFileSync(file, `${JSON.stringify(results, null, 2)}\n`);

  const everyCase = groups.flatMap((group) => group.cases);
  const svg = drawChart(
    everyCase.filter(({ name }) => HEADLINE_CASES.includes(name)),
    results,
  );
  if (svg) writeFileSync(join(assets, 'headline.svg'), svg);
  const section = (title: string, body: string): string => body && `## ${title}\n\n${body}\n`;
  const details = groups.map(({ title, cases }) =>
    section(title, figuresTable(cases, results) + conditionsOf(cases, results)),
  );
  writeFileSync(join(assets, 'figures.md'), `${FIGURES_HEAD}\n\n${details.join('').trimEnd()}\n`);

  const sections = [
    choiceTable(everyCase, results) +
      conditionsOf(
        everyCase.filter(({ compare }) => compare),
        results,
      ) +
      '\n',
    section(
      'Where a peer wins',
      `By case, and how many times better it is:\n\n${peerWins(everyCase, results)}`,
    ),
    section('Targets', targetsTable(groups, results, 'major')),
  ];
  const page = join(directory, 'performance.md');
  const old = existsSync(page) ? readFileSync(page, 'utf8') : '# Performance\n\n';
  const [before, rest = ''] = old.split(BEGIN);
  const after = rest.split(END)[1] ?? '\n';
  writeFileSync(page, `${before}${BEGIN}\n\n${sections.join('')}${END}${after}`);
}
