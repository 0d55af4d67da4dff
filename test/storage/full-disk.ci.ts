import { openSync, closeSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { isDiskFull } from '../../src/storage/disk/errors.js';
import { nodeDisk, openStorage } from '../../src/storage/index.js';

/** A file system of 32 MiB, which .ci/steps/storage.sh mounts. */
const mount = process.env.SMALL_DISK!;
const filler = join(mount, 'filler');
const bodyOf = (index: number) => Buffer.alloc(100_000, `<${index}>`);

function takeEveryFreeByte() {
  const fd = openSync(filler, 'a');
  try {
    for (;;) writeSync(fd, Buffer.alloc(65_536));
  } catch (error) {
    if (!isDiskFull(error)) throw error;
  }
  closeSync(fd);
}

test('a disk with no byte free takes entries, votes, checkpoints and a restart, and recovers', async () => {
  expect(nodeDisk.space(mount).totalBytes).toBe(32 * 2 ** 20);
  const failures: Error[] = [];
  const onFailure = (error: Error) => failures.push(error);
  const open = () =>
    openStorage({ disk: nodeDisk, directory: join(mount, 'node'), random: Math.random, onFailure });
  let storage = await open();
  const write = async (refCounts: number) => {
    const index = storage.lastIndex + 1;
    storage.append([{ index, term: 1, data: bodyOf(index) }]);
    storage.rows.pin(index, refCounts);
    await storage.checkpoint({ index, term: 1 }).durable;
  };
  await storage.maintain();
  for (let n = 0; n < 150; n++) await write(1);
  expect(storage.spaceLow).toBe(false);

  takeEveryFreeByte();
  await write(1);
  expect(storage.spaceLow).toBe(true);
  takeEveryFreeByte();
  await storage.saveVote({ term: 2, votedFor: 'x' });
  await storage.close();
  takeEveryFreeByte();
  storage = await open();
  expect(storage.vote.term).toBe(2);
  expect(storage.readEntry(151).equals(bodyOf(151))).toBe(true);

  for (let index = 1; index <= 151; index++) storage.rows.pin(index, -1);
  await write(0);
  await expect.poll(() => storage.maintain().then(() => storage.spaceLow)).toBe(false);
  expect(failures).toEqual([]);
  await storage.close();
  rmSync(filler);
});
