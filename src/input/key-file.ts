import { randomBytes } from 'node:crypto';
import { WherryError } from '../model/errors.js';
import { readTextFile } from './text-file.js';

const KEY_BYTES = 32;
const KEYS_MAX = 100;

export function newKeyLine(): string {
  return `${randomBytes(KEY_BYTES).toString('base64')}\n`;
}

/** Keys of 32 bytes in base64, one to a line. */
export async function readKeyFile(path: string): Promise<Buffer[]> {
  const keys: Buffer[] = [];
  const refusal = (problem: string): WherryError =>
    new WherryError(
      'INVALID',
      `${path} ${problem}. "openssl rand -base64 32" makes an encryption key.`,
    );
  for (const [at, text] of (await readTextFile(path)).split('\n').entries()) {
    const line = text.trim();
    if (line === '') continue;
    if (!/^[\w+/-]{43}=?$/.test(line))
      throw refusal(`has no key of ${KEY_BYTES} bytes in base64 on line ${at + 1}`);
    keys.push(Buffer.from(line, 'base64'));
  }
  if (keys.length === 0 || keys.length > KEYS_MAX)
    throw refusal(`must hold from 1 to ${KEYS_MAX} keys, one to a line`);
  return keys;
}
