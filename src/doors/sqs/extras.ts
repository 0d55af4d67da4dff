import type { Stamp } from '#gen/api';
import { asBuffer } from '../../model/bytes.js';
import { isRecord, parseJson } from './text.js';

export type Extras = Record<string, Uint8Array>;

export type Strings = Readonly<Record<string, string>>;

/**
 * This door's extras are JSON objects of strings. A native client can write anything there, so
 * whatever has another shape is passed over.
 */
export function readExtra(extras: Extras, key: string): Strings {
  const bytes = extras[key];
  const value = bytes && parseJson(asBuffer(bytes).toString());
  if (!isRecord(value)) return {};
  return Object.fromEntries(
    Object.entries(value).filter(
      (entry): entry is [string, string] => typeof entry[1] === 'string',
    ),
  );
}

export function withExtra(extras: Extras, key: string, value: Strings): Extras {
  return { ...extras, [key]: Buffer.from(JSON.stringify(value)) };
}

export function without(strings: Strings, keys: readonly string[]): Strings {
  const unwanted = new Set(keys);
  return Object.fromEntries(Object.entries(strings).filter(([key]) => !unwanted.has(key)));
}

/** Until a resource of format 1 has been migrated, apply does not see what its extras stand for. */
export function isUnmigrated({ stamp }: { readonly stamp: Stamp | null }): boolean {
  return !stamp?.featureLevel;
}
