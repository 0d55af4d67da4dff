import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { isOutOfDescriptors } from './errors.js';

/** More than the segments that are kept open, so that those can never use all of them up. */
const SPARES_MAX = 24;
const RETRY_MS = 50;

/** Descriptors belong to the process, so all of its data directories share these. */
const spares: number[] = [];

/** Takes descriptors before connections can, to give them up when a file needs one. */
export function holdSpares(): void {
  try {
    while (spares.length < SPARES_MAX) spares.push(openSync(devNull, 'r'));
  } catch (error) {
    if (!isOutOfDescriptors(error)) throw error;
  }
}

export function releaseSpare(): boolean {
  const spare = spares.pop();
  if (spare !== undefined) closeSync(spare);
  return spare !== undefined;
}

/** The work is synchronous, so no connection can be accepted into the place of the spare. */
export function withSpare<T>(work: () => T): T {
  for (let released = false; ; released = true) {
    try {
      const result = work();
      if (released) holdSpares();
      return result;
    } catch (error) {
      if (!isOutOfDescriptors(error) || !releaseSpare()) throw error;
    }
  }
}

/** Repeats the work for as long as it lacks a descriptor. */
export async function whenDescriptorsAllow<T>(work: () => T | Promise<T>): Promise<T> {
  for (;;) {
    try {
      const result = await withSpare(work);
      holdSpares();
      return result;
    } catch (error) {
      if (!isOutOfDescriptors(error)) throw error;
      if (!releaseSpare()) await sleep(RETRY_MS);
    }
  }
}
