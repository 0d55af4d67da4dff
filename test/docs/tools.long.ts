// The manual's runs of the chaos suite and the benchmark take hours. Their own parsers read them here.
import { expect, test } from 'vitest';
import { GROUPS } from '../../bench/cases/index.js';
import { plan } from '../../bench/plan.js';
import { PARTS } from './parts.js';
import { shellFor } from './shell.js';

/** Without `sudo`, and with these arguments after its own. */
function runWith(line: (typeof PARTS.chaos)[number], more: string) {
  const code = line.code.replace(/^(sudo )?npm run (\S+)( --)?/, 'npm run --silent $2 --');
  return shellFor([{ ...line, code: `${code} ${more}` }], {}, '.').runRest();
}

// A parser stops at its first complaint, and so has none about what came before.
test.each(PARTS.chaos)('$code', async (line) => {
  await expect(runWith(line, '--stop-here')).rejects.toMatchObject({
    stderr: expect.stringContaining("unknown option '--stop-here'"),
  });
});

test.each(PARTS.bench)('$code', async (line) => {
  expect(await runWith(line, '--list')).toContain('peers');
  const names = /-- (.*?)(--|$)/.exec(line.code)[1].match(/\S+/g) ?? [];
  expect(plan(GROUPS, names)).not.toHaveLength(0);
});

test('the benchmark reads the variables that the manual sets', async () => {
  const help = await runWith(PARTS.bench[0], '--help');
  for (const name of PARTS.benchVariables.flatMap(({ code }) => code.match(/\w+(?==)/g)))
    expect(help).toMatch(new RegExp(`env:\\s+${name}\\)`));
});
