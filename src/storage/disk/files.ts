import { join } from 'node:path';
import type { Disk } from './disk.js';

export interface DiskDirectory {
  readonly disk: Disk;
  readonly directory: string;
}

export async function readWhole(disk: Disk, path: string): Promise<Buffer> {
  const file = disk.open(path);
  try {
    return await file.read(0, file.size());
  } finally {
    file.close();
  }
}

/** After a crash, the file is either the old one or the new one. */
export async function replaceFile(
  { disk, directory }: DiskDirectory,
  name: string,
  pieces: Iterable<Buffer> | AsyncIterable<Buffer>,
  draft = `${name}.new`,
): Promise<void> {
  const file = await disk.create(join(directory, draft));
  try {
    let position = 0;
    for await (const piece of pieces) {
      await file.write(position, [piece]);
      position += piece.length;
    }
    await file.sync();
  } finally {
    file.close();
  }
  await disk.rename(join(directory, draft), join(directory, name));
  await disk.syncDirectory(directory);
}
