import { join } from 'node:path';
import { segmentName } from './log/segment-files.js';
import { DATA } from './directory.js';
import type { OpenDirectory } from './open-directory.js';

/** An empty file. No copy can keep the time at which the file system says that it last changed. */
const ORIGIN = 'origin';
/** A write sets both of a file's times at once. A tool that puts a file back sets one to the past. */
const SAME_MOMENT_MS = 50;

/** Before the log is written: notes in the manifest if the files are a copy, whose log may be short. */
export async function checkOrigin({
  disk,
  directory,
  manifest,
  reserve,
}: Pick<OpenDirectory, 'disk' | 'directory' | 'manifest' | 'reserve'>): Promise<void> {
  const { originChangedMs, log } = manifest.state;
  const path = join(directory, ORIGIN);
  const replaced = originChangedMs !== 0 && disk.times(path)?.changedMs !== originChangedMs;
  // A tool that copies only what differs leaves the empty file alone.
  const last = disk.times(join(directory, DATA, segmentName(log!.segments.at(-1)!.id)));
  const copied = replaced || (!!last && last.changedMs - last.writtenMs > SAME_MOMENT_MS);
  if (copied) await manifest.update({ trimmed: true, copied, originChangedMs: 0 });
  if (!copied && originChangedMs !== 0) return;
  await disk.remove(path);
  (await reserve.withRoom(() => disk.create(path))).close();
  await disk.syncDirectory(directory);
  await manifest.update({ originChangedMs: disk.times(path)!.changedMs });
}
