import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import {
  cpSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { Manifest } from '#gen/storage';
import {
  DamageError,
  nodeDisk,
  openStorage,
  setAside,
  type Storage,
} from '../../src/storage/index.js';
import { encodeManifest } from '../../src/storage/manifest.js';

const root = mkdtempSync(join(tmpdir(), 'wherry-storage-'));
afterAll(() => rmSync(root, { recursive: true }));
const newDirectory = () => join(mkdtempSync(join(root, 'n')), 'node');
const SMALL = {
  segmentBytes: 64 * 1024,
  trailBytes: 64 * 1024,
  reserveBytes: 64 * 1024,
  cacheBytes: 4096,
};

async function open(directory: string, tuning = {}) {
  const failures: Error[] = [];
  const storage = await openStorage({
    disk: nodeDisk,
    directory,
    random: Math.random,
    tuning: { ...SMALL, ...tuning },
    onFailure: (error) => failures.push(error),
  });
  onTestFinished(() => storage.close());
  return Object.assign(storage, { failures });
}

const bodyOf = (index: number, size = 1000) => Buffer.alloc(size, `<entry ${index}>`);

async function fill(storage: Storage, count: number, pinned = (_index: number) => false) {
  for (let n = 0; n < count; n++) {
    const index = storage.lastIndex + 1;
    storage.append([{ index, term: 1, data: bodyOf(index) }]);
    if (pinned(index)) storage.rows.pin(index, 1);
  }
  await storage.checkpoint({ index: storage.lastIndex, term: 1 }).durable;
}

const filesIn = (directory: string) =>
  readdirSync(directory, { recursive: true, encoding: 'utf8' })
    .map((name) => join(directory, name))
    .filter((path) => statSync(path).isFile());

const fileHolding = (directory: string, text: string) =>
  filesIn(directory).find((path) => readFileSync(path).includes(text))!;

function flipBitOf(directory: string, text: string) {
  const path = fileHolding(directory, text);
  const bytes = readFileSync(path);
  bytes[bytes.indexOf(text) + 2] ^= 1;
  writeFileSync(path, bytes);
}

/** The files as a SIGKILL would leave them. */
function crashCopyOf(directory: string) {
  const copy = newDirectory();
  cpSync(directory, copy, { recursive: true });
  return copy;
}

test('identity, vote, entries and rows come back after a restart', async () => {
  const directory = newDirectory();
  const first = await open(directory);
  const identity = { clusterId: 'c', memberId: 'm', name: 'n1', notes: Buffer.from('notes') };
  await Promise.all([first.saveIdentity(identity), first.saveVote({ term: 4, votedFor: 'x' })]);
  // Each length puts a wide character at another place in the buffer that LevelDB reads keys from.
  const keys = Array.from({ length: 150 }, (_, length) => `k/${'x'.repeat(length)}🚢`);
  for (const key of keys) first.rows.put(key, Buffer.from(key));
  first.rows.put('empty', new Uint8Array());
  first.append([{ index: 1, term: 1, data: bodyOf(1, 3_000_000) }]);
  first.rows.pin(1, 1);
  await fill(first, 3000, () => true);
  await first.close();

  const storage = await open(directory);
  expect(storage.identity).toMatchObject(identity);
  expect(storage.vote).toEqual({ term: 4, votedFor: 'x' });
  expect([storage.trimmed, storage.lastIndex, storage.saved.index]).toEqual([false, 3001, 3001]);
  expect(keys.map((key) => storage.rows.get(key)?.toString())).toEqual(keys);
  expect(storage.rows.get('empty')).toHaveLength(0);
  expect(storage.readEntry(1).equals(bodyOf(1, 3_000_000))).toBe(true);
  expect(storage.readEntry(1234)).toEqual(bodyOf(1234));
  const scanned = [];
  for await (const [key] of storage.rows.scan('k/')) scanned.push(key);
  expect(scanned).toEqual(keys.toReversed());
});

test('a directory that is put back from a copy counts as one whose log may be short', async () => {
  const directory = newDirectory();
  await (await open(directory)).close();
  const reopened = await open(directory);
  expect(reopened).toMatchObject({ copied: false, trimmed: false });
  await reopened.close();
  const copy = crashCopyOf(directory);
  const first = await open(copy);
  expect(first).toMatchObject({ copied: true, trimmed: true });
  await first.close();
  expect(await open(copy)).toMatchObject({ copied: true, trimmed: true });
});

test('only the owner can read the files', async () => {
  const directory = newDirectory();
  await (await open(directory)).maintain();
  const segment = filesIn(directory).find((path) => path.endsWith('.segment'))!;
  const modeOf = (path: string) => statSync(path).mode & 0o777;
  for (const name of ['', 'data', 'data/rows-1']) expect(modeOf(join(directory, name))).toBe(0o700);
  for (const path of [segment, join(directory, 'manifest')]) expect(modeOf(path)).toBe(0o600);
});

test('a directory in use, or of a newer format, is refused and is not taken for damaged', async () => {
  const directory = newDirectory();
  const storage = await open(directory);
  await expect(open(directory)).rejects.toThrow(/in use by another process/);
  await storage.close();
  writeFileSync(join(directory, 'manifest'), encodeManifest(new Manifest({ format: 3 })));
  await expect(open(directory)).rejects.toMatchObject({
    name: 'Error',
    message: expect.stringMatching(/format 3.*newer release/),
  });
});

/** Runs a module in another process, with the built storage at hand as `storage`. */
function runElsewhere(source: string, descriptors = 1024) {
  const built = new URL('../../dist/src/storage/index.js', import.meta.url).href;
  // Node can deadlock as it ends by itself (nodejs/node#54918). Writes to a pipe are done by then.
  const module = `import * as storage from '${built}'; ${source}; process.kill(process.pid, 'SIGKILL')`;
  const script = `ulimit -n ${descriptors}; exec "$0" --input-type=module -e "$1"`;
  const options = { encoding: 'utf8', timeout: 50_000 } as const;
  const { stdout, stderr } = spawnSync('sh', ['-c', script, process.execPath, module], options);
  return stdout.trim() || stderr;
}

test('a second attempt to lock a directory does not let another process in', async () => {
  const directory = newDirectory();
  await open(directory);
  await expect(open(directory)).rejects.toThrow(/in use/);
  const lock = `storage.nodeDisk.lock('${directory}')`;
  expect(runElsewhere(`console.log(await ${lock}.catch(String))`)).toMatch(/in use/);
});

test('files are made, read and freed while every other descriptor is taken', () => {
  const outcome = runElsewhere(
    `import { openSync } from 'node:fs';
    const node = await storage.openStorage({
      disk: storage.nodeDisk, directory: '${newDirectory()}', random: Math.random,
      tuning: ${JSON.stringify(SMALL)}, onFailure: console.log,
    });
    const takeAll = () => { try { for (;;) openSync('/dev/null') } catch {} };
    for (let index = 1; index <= 60; index++) {
      takeAll();
      node.append([{ index, term: 1, data: Buffer.alloc(40_000) }]);
      if (index <= 30) node.rows.pin(index, 1);
      await node.checkpoint({ index, term: 1 }).durable;
      takeAll();
      await node.saveVote({ term: index, votedFor: '' });
      await node.maintain();
      takeAll();
      node.readEntry(Math.ceil(index / 2));
    }
    console.log(node.figures().segmentsFreed > 0);`,
    128,
  );
  expect(outcome).toBe('true');
});

test('a scan finds keys that go on with the last character of Unicode', async () => {
  const storage = await open(newDirectory());
  const keys = ['g/a', 'g/\u{10ffff}', 'g/\u{10ffff}\u{10ffff}z'];
  for (const key of ['f', ...keys, 'g0', '\u{10ffff}']) storage.rows.put(key, Buffer.of(1));
  await fill(storage, 1);
  const scanned = [];
  for await (const [key] of storage.rows.scan('g/')) scanned.push(key);
  expect(scanned).toEqual(keys);
  await storage.verify();
});

test('one old entry keeps only itself', async () => {
  const directory = newDirectory();
  const storage = await open(directory);
  for (let round = 0; round < 20; round++) await fill(storage, 200, (index) => index === 7);
  await storage.maintain();
  expect(await nodeDisk.usage(join(directory, 'data'))).toBeLessThan(8 * SMALL.segmentBytes);
  expect(storage.figures().segmentsRewritten).toBe(1);
  await storage.close();
  expect((await open(directory)).readEntry(7)).toEqual(bodyOf(7));
});

test('a backlog that is all live is not compacted, and is freed once it is unpinned', async () => {
  const storage = await open(newDirectory());
  await fill(storage, 1000, () => true);
  await storage.maintain();
  expect(storage.compacted.index).toBe(0);
  for (let index = 1; index <= 1000; index++) storage.rows.pin(index, -1);
  await fill(storage, 1);
  await storage.maintain();
  expect(storage.figures().segments).toBeLessThanOrEqual(3);
});

test('once the load has settled, spare files, thin segments and deleted rows are given back', async () => {
  const directory = newDirectory();
  const trailBytes = 4 * SMALL.segmentBytes;
  const storage = await open(directory, { trailBytes, chunkBytes: 20_000 });
  const keys = Array.from({ length: 3000 }, (_, n) => `q/${n}`);
  for (const key of keys) storage.rows.put(key, randomBytes(1000));
  await fill(storage, 2000, (index) => index % 5 < 3);
  for (const key of keys) storage.rows.delete(key);
  await fill(storage, 1000);
  for (let round = 0; round < 25; round++) await storage.maintain();
  const allowed = 1.25 * storage.pinned.bytes + trailBytes + SMALL.reserveBytes;
  expect(await nodeDisk.usage(directory)).toBeLessThan(allowed);
  expect(storage.readEntry(1000)).toEqual(bodyOf(1000));
});

test('a bad last write is trimmed and remembered, and a bad earlier one is damage', async () => {
  const directory = newDirectory();
  const running = await open(directory);
  for (const index of [1, 2, 3]) {
    running.append([{ index, term: 1, data: bodyOf(index) }]);
    await running.sync();
  }
  const [torn, damaged] = [crashCopyOf(directory), crashCopyOf(directory)];
  flipBitOf(torn, '<entry 3>');
  await (await open(torn)).close();
  expect(await open(torn)).toMatchObject({ trimmed: true, lastIndex: 2 });

  flipBitOf(damaged, '<entry 2>');
  await expect(open(damaged)).rejects.toThrow(/no intact copy of entry 2/);

  await running.close();
  flipBitOf(directory, '<entry 3>');
  await expect(open(directory)).rejects.toThrow(/no intact copy of entry 3/);
});

const named = (directory: string, pattern: RegExp) =>
  filesIn(directory).find((path) => pattern.test(path))!;
const halve = (path: string) => truncateSync(path, statSync(path).size >> 1);

test.each<[string, (directory: string) => void]>([
  ['a bit flipped in a LevelDB table', (at) => flipBitOf(at, 'in-a-table')],
  ["a bit flipped in LevelDB's log", (at) => flipBitOf(at, 'in-the-log')],
  ["LevelDB's log cut in half", (at) => halve(fileHolding(at, 'in-the-log'))],
  ['a LevelDB table cut in half', (at) => halve(named(at, /rows-1.*\.ldb/))],
  ['a LevelDB table deleted', (at) => rmSync(named(at, /rows-1.*\.ldb/))],
  ["LevelDB's manifest cut in half", (at) => halve(named(at, /rows-1.MANIFEST/))],
  ['LevelDB deleted', (at) => rmSync(join(at, 'data/rows-1'), { recursive: true })],
  ['the vote altered', (at) => flipBitOf(at, 'candidate')],
  ['the manifest emptied', (at) => truncateSync(join(at, 'manifest'))],
  ['the manifest deleted', (at) => rmSync(join(at, 'manifest'))],
  ['an old segment cut in half', (at) => halve(fileHolding(at, '<entry 5>'))],
  ['the last segment cut in half', (at) => halve(fileHolding(at, '<entry -301>'))],
  ['the last segment deleted', (at) => rmSync(fileHolding(at, '<entry -301>'))],
])('%s is found at the start, and the files are kept', async (_, harm) => {
  const directory = newDirectory();
  for (const text of ['in-a-table', 'in-the-log']) {
    const storage = await open(directory);
    await storage.saveVote({ term: 1, votedFor: 'candidate' });
    storage.rows.put(`row ${storage.lastIndex}`, Buffer.from(text));
    await fill(storage, 50, () => true);
    await fill(storage, 100, () => true);
    // A new segment notes the checkpoint in the manifest.
    storage.append([
      { index: storage.lastIndex + 1, term: 1, data: bodyOf(-storage.lastIndex, 70_000) },
    ]);
    await storage.close();
  }
  harm(directory);
  await expect(open(directory)).rejects.toThrow(DamageError);

  await setAside({ disk: nodeDisk, directory }, 'the reason');
  const storage = await open(directory);
  expect(storage).toMatchObject({
    identity: undefined,
    lastIndex: 0,
    damage: { reason: 'the reason' },
  });
  expect(fileHolding(directory, '<entry 100>')).toContain('damaged-1');
  await storage.markRebuilt();
  expect(storage.damage).toBeUndefined();
  expect(readdirSync(directory)).not.toContain('damaged-1');
});

test.each<[string, (storage: Storage) => unknown]>([
  ['a read', (storage) => expect(() => storage.readEntry(5)).toThrow(DamageError)],
  ['the scrub', (storage) => storage.maintain()],
])('silent damage to an old entry is found by %s, and stops all writing', async (_, meet) => {
  const directory = newDirectory();
  const storage = await open(directory);
  await fill(storage, 200, () => true);
  flipBitOf(directory, '<entry 5>');
  await meet(storage);
  expect(storage.failures).toEqual([expect.any(DamageError)]);
  await expect(storage.saveVote({ term: 9, votedFor: '' })).rejects.toThrow(/entry 5/);
});

test('a snapshot with a chunk altered, dropped or repeated is refused, and harms nobody', async () => {
  const source = await open(newDirectory(), { chunkBytes: 20_000 });
  await fill(source, 300, (index) => index % 3 === 0);
  const chunks: Buffer[] = [];
  for await (const chunk of source.openSnapshot().chunks) chunks.push(chunk);
  const target = await open(newDirectory());
  const receive = async (sent: Buffer[]) => {
    const incoming = await target.receiveSnapshot();
    for (const chunk of sent) await incoming.write(chunk);
    await incoming.finish();
    await incoming.install();
  };
  const altered = chunks.with(3, Buffer.from(chunks[3]).fill(0, 50, 51));
  const dropped = [0, 1, 3, chunks.length - 1].map((at) => chunks.toSpliced(at, 1));
  for (const sent of [altered, ...dropped, chunks.toSpliced(3, 0, chunks[3])]) {
    await expect(receive(sent)).rejects.toThrow(/cannot be used/);
  }
  await receive(chunks);
  expect(target.failures).toEqual([]);
  expect(target.saved).toEqual(source.saved);
  expect(target.readEntry(150)).toEqual(bodyOf(150));
});
