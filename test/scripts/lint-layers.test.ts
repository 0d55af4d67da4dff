import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { tempDir } from '../support/scratch.js';

/** Lints a tree of these files with the project's own configuration. */
function lint(files: Record<string, string>) {
  const root = tempDir();
  for (const file of ['.oxlintrc.json', 'package.json', 'scripts/lint-layers.js'])
    cpSync(file, join(root, file));
  for (const [file, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), `${text}\n`);
  }
  const args = ['--format', 'json', ...Object.keys(files)];
  const run = spawnSync(resolve('node_modules/.bin/oxlint'), args, { cwd: root, encoding: 'utf8' });
  const found: { code: string; filename: string }[] = JSON.parse(run.stdout).diagnostics;
  const refused = found.filter(({ code }) => code.includes('layers')).map((it) => it.filename);
  return { status: run.status, refused: refused.sort() };
}

test('each form of import across a border fails the lint', () => {
  const files = {
    'chaos/a.ts': "import '../bench/x.js';",
    'src/doors/sqs/a.ts': "export * from '../pubsub/x.js';",
    'src/net/a.ts': "export const load = () => import('../server/x.js');",
    'src/raft/a.ts': "export type { X } from '../storage/x.js';",
    'src/state/a.ts': "import '../storage/rows/row-store.js';",
    'src/storage/log/a.ts': "import '../rows/x.js';",
  };
  expect(lint(files)).toEqual({ status: 1, refused: Object.keys(files) });
});

test('imports within the borders pass', () => {
  const files = {
    'src/doors/sqs/a.ts': "import '../../net/x.js';\nimport './wire/x.js';",
    'src/raft/a.ts': "import '../model/x.js';",
    'src/state/a.ts': "import '../storage/rows/rows.js';",
  };
  expect(lint(files)).toEqual({ status: 0, refused: [] });
});
