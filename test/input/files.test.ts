import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readSecret, readTextFile } from '../../src/input/text-file.js';
import { tempDir } from '../support/index.js';

function saved(text: string) {
  const path = join(tempDir(), 'file');
  writeFileSync(path, text);
  return path;
}

test.each(['a\nb\n', '\uFEFFa\r\nb\r\n', 'a\rb\r'])('the lines of %j end alike', async (text) => {
  expect(await readTextFile(saved(text))).toBe('a\nb\n');
});

test.each(['two words', 'two words\r\n', '\ntwo words\n  \n'])('%j is one secret', async (text) => {
  expect(await readSecret(saved(text))).toBe('two words');
});

test.each([
  ['secret \r\n', 'space before or after'],
  ['\tsecret', 'space before or after'],
  ['one\ntwo\n', 'one secret, on one line'],
  [' \n', 'one secret, on one line'],
])('%j is refused as a secret', async (text, cause) => {
  await expect(readSecret(saved(text))).rejects.toThrow(cause);
});
