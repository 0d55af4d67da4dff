import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Command } from 'commander';
import { expect, test } from 'vitest';
import { createProgram } from '../../src/cli/program.js';
import { CODE_BLOCK, LINES, PAGES } from './pages.js';

const page = readFileSync('docs/command.md', 'utf8');

function* commandsIn(command: Command): Generator<Command> {
  yield command;
  for (const each of command.commands) yield* commandsIn(each);
}

test('the page of the command names every subcommand and global option', () => {
  const program = createProgram();
  const quoted = page
    .match(/`[^`\n]+`/g)!
    .join(' ')
    .split(/[` ]/);
  const names = [...commandsIn(program)].map((command) => command.name());
  const options = program.options.map(({ long }) => long!).filter((flag) => flag !== '--version');
  expect([...names, ...options].filter((name) => !quoted.includes(name))).toEqual([]);
});

const commands = LINES.filter(({ code }) => /^(npx )?wherry /.test(code));

test.each(commands)('$path: $code is a valid command', ({ code }) => {
  const program = createProgram();
  let ran = false;
  for (const command of commandsIn(program)) {
    command.exitOverride();
    if (command.commands.length === 0) command.action(() => void (ran = true));
  }
  const words = code.replace(/^(npx )?wherry | [<>|] .*/g, '').match(/'[^']*'|\S+/g)!;
  program.parse(
    words.map((word) => word.replaceAll("'", '')),
    { from: 'user' },
  );
  expect(ran).toBe(true);
});

const inProse = PAGES.flatMap(({ text }) =>
  [...text.replaceAll(CODE_BLOCK, '').matchAll(/`([^`\n]+)`/g)].map(([, quoted]) => quoted!),
);

test('the subcommands and flags that sentences name exist', () => {
  const program = createProgram();
  const isReal = (quoted: string) => {
    let command = program;
    for (const word of quoted.match(/(?<= )[a-z-]+(?= |$)/g) ?? []) {
      if (word.startsWith('-')) {
        if (![...command.options, ...program.options].some(({ long }) => long === word))
          return false;
      } else if (command.commands.length > 0) {
        command = command.commands.find((each) => each.name() === word);
        if (!command) return false;
      }
    }
    return true;
  };
  expect(inProse.filter((quoted) => quoted.startsWith('wherry ') && !isReal(quoted))).toEqual([]);
});

test('so do the scripts and the paths', () => {
  const { scripts } = JSON.parse(readFileSync('package.json', 'utf8'));
  const named = (pattern: RegExp) => inProse.flatMap((quoted) => quoted.match(pattern) ?? []);
  expect(named(/(?<=npm run )\S+/g).filter((name) => !scripts[name])).toEqual([]);
  // The start of a file's name is enough to choose a test.
  const exists = (path: string) =>
    existsSync(dirname(path)) &&
    readdirSync(dirname(path)).some((name) => name.startsWith(basename(path)));
  const paths = named(/(?<=^| )(src|test|scripts|deploy|proto|docs|\.ci)\/[\w./-]+/g);
  expect(paths.filter((path) => !exists(path))).toEqual([]);
});

/** As GitHub makes them. */
function anchorsOf(path: string) {
  const headings = readFileSync(path, 'utf8')
    .replaceAll(CODE_BLOCK, '')
    .matchAll(/^#+ (.*)/gm);
  return [...headings].map(([, title]) =>
    title!
      .toLowerCase()
      .replaceAll(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

test.each(PAGES)('the links of $path lead somewhere', ({ path, text }) => {
  const links = [
    ...text.replaceAll(CODE_BLOCK, '').matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g),
  ];
  const broken = links.filter(([, file, anchor]) => {
    const target = file ? join(dirname(path), file) : path;
    return !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});

test("the README's index has every page of the manual", () => {
  const readme = readFileSync('README.md', 'utf8');
  const manual = PAGES.map(({ path }) => path).filter((path) => path.startsWith('docs/'));
  expect(manual.filter((path) => !readme.includes(`(${path})`))).toEqual([]);
});
