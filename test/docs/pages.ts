import { readdirSync, readFileSync } from 'node:fs';

const manual = readdirSync('docs').filter((file) => file.endsWith('.md'));

export const PAGES = ['README.md', 'CONTRIBUTING.md', 'CHANGELOG.md', 'examples/README.md']
  .concat(manual.map((file) => `docs/${file}`))
  .map((path) => ({ path, text: readFileSync(path, 'utf8') }));

export const CODE_BLOCK = /^ *```(\w*)\n([^]*?)^ *```$/gm;

/** A code block, or one command of a shell block. `place` is the page and line of the block. */
export interface Snippet {
  readonly path: string;
  readonly place: string;
  readonly language: string;
  readonly code: string;
}

export const BLOCKS: Snippet[] = PAGES.flatMap(({ path, text }) =>
  [...text.matchAll(CODE_BLOCK)].map(({ 1: language, 2: code, index }) => ({
    path,
    place: `${path}:${text.slice(0, index).split('\n').length}`,
    language: language!,
    code: code!,
  })),
);

/** Each line of a shell block, with its continuations and without its comment. */
export const LINES: Snippet[] = BLOCKS.filter(({ language }) => language === 'sh').flatMap(
  (block) =>
    block.code
      .replaceAll('\\\n', ' ')
      .split('\n')
      .map((line) => ({ ...block, code: line.replace(/ +# .*/, '').trim() }))
      .filter(({ code }) => code !== ''),
);
