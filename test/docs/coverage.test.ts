import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { BLOCKS, LINES, type Snippet } from './pages.js';
import { PARTS } from './parts.js';

const NOT_RUN: [RegExp, reason: string][] = [
  [/^npm (test|run build)$/, 'it is what runs the tests'],
  [/^pip install grpcio-tools$/, "CI takes its tools from Debian, and runs Debian's protoc"],
  [/^docker build /, 'CI has no Docker, and builds that file with buildah'],
  [/docker compose /, "CI has no Docker, and runs that file's services by itself"],
  [/^(export WHERRY_CA_FILE=ca\.crt|wherry cluster status)$/, "it is for Compose's cluster"],
];

const taken = new Set<Snippet>(Object.values(PARTS).flat());
const wholeBlocks = new Set(BLOCKS.filter((each) => taken.has(each)).map(({ place }) => place));
const left = [...BLOCKS.filter(({ language }) => !['sh', 'mermaid'].includes(language)), ...LINES]
  .filter((each) => !taken.has(each))
  .filter(({ place }) => !wholeBlocks.has(place));

test('all code in the manual is in a part, or has a reason not to be', () => {
  const unexplained = left.filter(({ code }) => !NOT_RUN.some(([line]) => line.test(code)));
  expect(unexplained.map(({ place, code }) => `${place}: ${code}`)).toEqual([]);
  expect(NOT_RUN.filter(([line]) => !left.some(({ code }) => line.test(code)))).toEqual([]);
});

test('each part has code, and a test that takes it', () => {
  const used = readdirSync('test', { recursive: true, encoding: 'utf8' })
    .filter((path) => /\.(test|ci|long)\.ts$/.test(path))
    .flatMap((path) => readFileSync(`test/${path}`, 'utf8').match(/(?<=PARTS\.)\w+/g) ?? []);
  const idle = Object.entries(PARTS).filter(([name, part]) => !part.length || !used.includes(name));
  expect(idle.map(([name]) => name)).toEqual([]);
});
