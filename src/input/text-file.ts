import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { messageOf, WherryError } from '../model/errors.js';
import { isToken, TOKEN_CHARS_MIN } from '../model/users.js';

const MAX_FILE_BYTES = 16 * 1024 * 1024;

/** Reads a text file, or standard input for `-`. Its lines then end in LF. */
export async function readTextFile(path: string): Promise<string> {
  const bytes = await (path === '-' ? buffer(process.stdin) : readFile(path)).catch((error) => {
    throw new WherryError('INVALID', `Cannot read ${path}: ${messageOf(error)}`);
  });
  if (bytes.length > MAX_FILE_BYTES) {
    throw new WherryError('TOO_LARGE', `${path} is over ${MAX_FILE_BYTES} bytes. Split it.`);
  }
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n');
  } catch {
    throw new WherryError('INVALID', `${path} is not UTF-8 text. Save it as UTF-8.`);
  }
}

/** One secret, without the line break that an editor or `echo` puts after it. */
export async function readSecret(path: string): Promise<string> {
  const [secret, ...more] = (await readTextFile(path)).split('\n').filter((line) => line.trim());
  const source = path === '-' ? 'Standard input' : path;
  if (secret === undefined || more.length > 0)
    throw new WherryError('INVALID', `${source} must hold one secret, on one line.`);
  // It may be a slip or a part of a password, and a wrong guess would lock the user out.
  if (secret !== secret.trim())
    throw new WherryError(
      'INVALID',
      `${source} has a space before or after its secret. Remove it.`,
    );
  return secret;
}

/** One token, or two while one replaces the other. */
export async function readTokens(path: string): Promise<string[]> {
  const tokens = (await readTextFile(path))
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
  if (tokens.length > 0 && tokens.length <= 2 && tokens.every(isToken)) return tokens;
  const message = `${path} must hold one or two tokens, one to a line, each of at least ${TOKEN_CHARS_MIN} ASCII characters with no space.`;
  throw new WherryError('INVALID', message);
}
