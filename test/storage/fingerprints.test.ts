import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Fingerprints } from '../../src/storage/rows/fingerprints.js';
import { DamageError, openStorage } from '../../src/storage/index.js';
import { FakeDisk } from '../simulation/fake-disk.js';
import type { FakeRows } from '../simulation/fake-files.js';
import { Random } from '../simulation/random.js';
import { Scheduler } from '../simulation/scheduler.js';

function newDisk(random: Random) {
  const scheduler = new Scheduler();
  const fake = new FakeDisk(scheduler, random);
  return { scheduler, fake, disk: fake.mount({ alive: true, frozenUntil: 0 }) };
}

test('the table agrees with a map as it grows and shrinks, in memory, in its file and on a full disk', async () => {
  const run = async (seed: number, memoryBytes: number, isFull: boolean) => {
    const random = new Random(seed);
    const { fake, disk } = newDisk(random);
    const file = await disk.create('/scratch');
    const table = new Fingerprints(file, memoryBytes, random.next);
    const model = new Map<string, number>();
    const keys = Array.from({ length: 2000 }, (_, n) => `q/${n}${random.pick(['', 'é', '🚢'])}`);
    for (const setShare of [0.9, 0.1, 0.7]) {
      for (let step = 0; step < 3000; step++) {
        const key = random.pick(keys);
        if (random.chance(setShare)) table.set(key, model.set(key, step - 99).get(key)!);
        else if (table.delete(key) !== model.delete(key)) throw new Error(`wrong about ${key}`);
      }
      expect(keys.filter((key) => table.get(key) !== model.get(key))).toEqual([]);
      expect(file.size() > 0).toBe(memoryBytes < 1e6);
      if (isFull) fake.foreignBytes = fake.freeBytes;
    }
    for (const key of keys) table.delete(key);
    expect(file.size()).toBe(0);
  };
  const memory = fc.constantFrom(0, 4000, 1e6);
  await fc.assert(fc.asyncProperty(fc.nat(), memory, fc.boolean(), run), { seed: 1, numRuns: 8 });
});

/** Storage whose rows a test can change behind its back. `q/a` has had two values, and `q/c` is deleted. */
async function withRows() {
  const random = new Random(1);
  const { scheduler, fake, disk } = newDisk(random);
  const failures: Error[] = [];
  const onFailure = (error: Error) => failures.push(error);
  const storage = await scheduler.finish(
    openStorage({ disk, directory: '/node', random: random.next, onFailure }),
  );
  const save = () => {
    const position = { index: storage.lastIndex + 1, term: 1 };
    storage.append([{ ...position, data: Buffer.of(1) }]);
    return scheduler.finish(storage.checkpoint(position).durable);
  };
  const { rows } = fake.find(/rows/)[0][1] as FakeRows;
  for (const key of ['q/a', 'q/b', 'q/c']) storage.rows.put(key, Buffer.from('old'));
  await save();
  const old = new Map(rows);
  storage.rows.put('q/a', Buffer.from('new'));
  storage.rows.delete('q/c');
  await save();
  return { storage, rows, old, failures, save };
}

test('a hidden row, or an older version of one, stops the node at the read', async () => {
  for (const version of ['none', 'older']) {
    const { storage, rows, old, failures } = await withRows();
    if (version === 'none') rows.delete('q/a');
    else rows.set('q/a', old.get('q/a')!);
    expect(() => storage.rows.get('q/a')).toThrow(DamageError);
    expect(failures).toEqual([expect.any(DamageError)]);
  }
});

test('a deleted row that comes back is not seen', async () => {
  const { storage, rows, old } = await withRows();
  rows.set('q/c', old.get('q/c')!);
  expect(storage.rows.get('q/c')).toBeUndefined();
});

test('a scan that passes over a row fails', async () => {
  const { storage, rows } = await withRows();
  rows.delete('q/b');
  const scan = async () => {
    for await (const [key] of storage.rows.scan('q/')) expect(key).toBe('q/a');
  };
  await expect(scan()).rejects.toThrow(DamageError);
});

test('a wrong reference count is a broken invariant, and no damage', async () => {
  const { storage, save } = await withRows();
  storage.rows.pin(1, -1);
  expect(save).toThrow(expect.objectContaining({ name: 'InvariantError' }));
});
