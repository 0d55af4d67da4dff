import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { sum } from './statistics.js';

export function filesUnder(directory: string): string[] {
  return readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
    const path = join(directory, entry.name);
    return entry.isDirectory() ? filesUnder(path) : [path];
  });
}

/** Allocated blocks, so preallocated space counts. */
export function diskMegabytes(directory: string): number {
  const blocks = filesUnder(directory).map(
    (file) => statSync(file, { throwIfNoEntry: false })?.blocks ?? 0,
  );
  return (sum(blocks) * 512) / 1e6;
}
