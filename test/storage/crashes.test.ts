import assert from 'node:assert/strict';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  DamageError,
  type Entry,
  Keyring,
  openStorage,
  setAside,
  type Storage,
} from '../../src/storage/index.js';
import { FakeDisk } from '../simulation/fake-disk.js';
import { Random } from '../simulation/random.js';
import { Scheduler } from '../simulation/scheduler.js';

interface Saved {
  index: number;
  digest: number;
  rows: Map<string, string>;
  refCounts: Map<number, Buffer>;
}

const EMPTY: Saved = { index: 0, digest: 0, rows: new Map(), refCounts: new Map() };
const KEYS = ['a', 'b', 'é', 'q/1', 'q/2'];
const directory = '/node';

/** One storage on a fake disk, beside a plain record of what it has promised. */
class Subject {
  readonly disk: FakeDisk;
  storage!: Storage;
  owner = { alive: true, frozenUntil: 0 };
  failure: Error | undefined;
  log: Entry[] = [];
  /** Everything ever appended: an unsynced truncation may be undone. */
  appended = new Map<string, Buffer>();
  synced = 0;
  term = 1;
  votedTerm = 0;
  checkpoints = [EMPTY];
  durableIndex = 0;
  /** Whether its keys change as it works. It starts with none. */
  rotates = false;
  keyFile: Buffer[] = [];
  keys = new Keyring();

  constructor(
    readonly scheduler: Scheduler,
    readonly random: Random,
  ) {
    this.disk = new FakeDisk(scheduler, random);
  }

  get last() {
    return this.checkpoints.at(-1)!;
  }

  open() {
    this.owner = { alive: true, frozenUntil: 0 };
    this.failure = undefined;
    this.keys = new Keyring(this.keyFile);
    return openStorage({
      disk: { ...this.disk.mount(this.owner), keys: this.keys },
      directory,
      random: this.random.next,
      tuning: {
        segmentBytes: 900,
        trailBytes: 500,
        cacheBytes: 2000,
        chunkBytes: 200,
        reserveBytes: 8000,
      },
      onFailure: (error) => (this.failure = error),
      onSynced: () => (this.synced = this.storage.syncedIndex),
    });
  }

  kill() {
    this.owner.alive = false;
    this.disk.crash(this.random.chance(0.7));
  }

  async start() {
    while (this.random.chance(0.3)) {
      this.open().catch(() => {});
      await this.scheduler.run(this.random.next() * 8);
      this.kill();
    }
    const storage = (this.storage = await this.scheduler.finish(this.open()));
    assert(storage.vote.term >= this.votedTerm, 'a vote was lost');
    assert(storage.saved.index >= this.durableIndex, 'a checkpoint was lost');
    assert(storage.lastIndex >= this.synced, 'synced entries were lost');
    this.checkpoints = [this.checkpoints.find(({ index }) => index === storage.saved.index)!];
    if (storage.compacted.index > this.synced)
      this.log[storage.compacted.index] = { ...storage.compacted, data: Buffer.of() };
    for (let index = storage.compacted.index + 1; index <= storage.lastIndex; index++) {
      const [entry] = storage.entries(index, index, 0);
      assert.deepEqual(entry.data, this.appended.get(`${index}/${entry.term}`));
      if (index <= this.synced) assert.equal(entry.term, this.log[index].term);
      this.log[index] = entry;
    }
    this.log.length = storage.lastIndex + 1;
    this.synced = storage.lastIndex;
    this.term++;
    this.check();
  }

  check() {
    const { storage, last, random } = this;
    for (const key of KEYS) assert.equal(storage.rows.get(key)?.toString(), last.rows.get(key));
    for (const [index, data] of last.refCounts) assert(data.equals(storage.readEntry(index)));
    assert.equal(storage.lastIndex, this.log.length - 1);
    const first = random.int(storage.compacted.index + 1, storage.lastIndex);
    for (const entry of storage.entries(first, storage.lastIndex, random.int(0, 1000))) {
      assert.deepEqual(entry, this.log[entry.index]);
      assert.equal(storage.termAt(entry.index), entry.term);
    }
  }

  append() {
    for (let count = this.random.int(1, 5); count > 0; count--) {
      const index = this.log.length;
      const size = this.random.pick([0, 10, 60, 60, 200, this.random.int(0, 1200)]);
      const entry = { index, term: this.term, data: Buffer.alloc(size, `${index}/${this.term} `) };
      this.appended.set(`${index}/${this.term}`, entry.data);
      this.log.push(entry);
      this.storage.append([entry]);
    }
  }

  truncate() {
    const index = this.random.int(this.last.index, this.log.length - 1);
    this.storage.truncateAfter(index);
    this.log.length = index + 1;
    this.synced = Math.min(this.synced, index);
    const term = ++this.term;
    this.storage.saveVote({ term, votedFor: 'x' }).then(
      () => (this.votedTerm = term),
      () => {},
    );
  }

  checkpoint() {
    const { storage, random, last } = this;
    if (last.index >= storage.lastIndex) return;
    const index = random.int(last.index + 1, storage.lastIndex);
    const [rows, refCounts] = [new Map(last.rows), new Map(last.refCounts)];
    for (const pinned of last.refCounts.keys()) {
      if (random.chance(0.15) && refCounts.delete(pinned)) storage.rows.pin(pinned, -2);
    }
    for (let pinned = last.index + 1; pinned <= index; pinned++) {
      if (random.chance(0.3) && refCounts.set(pinned, this.log[pinned].data))
        storage.rows.pin(pinned, 2);
    }
    for (const key of KEYS) {
      const value = random.pick(['', `v${index}`]);
      if (random.chance(0.2) && rows.delete(key)) storage.rows.delete(key);
      if (random.chance(0.6)) continue;
      storage.rows.put(key, Buffer.from(value), !rows.has(key));
      rows.set(key, value);
    }
    const { digest, durable } = storage.checkpoint(this.log[index]);
    this.checkpoints.push({ index, digest, rows, refCounts });
    durable.then(
      () => (this.durableIndex = index),
      () => {},
    );
  }

  rotate() {
    this.keyFile.unshift(Buffer.alloc(32, `key ${this.keyFile.length}`));
    this.keys.use(this.keyFile);
  }

  async work(steps: number) {
    for (let step = 0; step < steps && !this.failure; step++) {
      if (this.rotates && this.random.chance(0.1)) this.rotate();
      const choice = this.random.next();
      if (choice < 0.45) this.append();
      else if (choice < 0.52) this.truncate();
      else if (choice < 0.8) this.checkpoint();
      else if (choice < 0.9) void this.storage.maintain();
      else this.check();
      await this.scheduler.run(this.random.next() * 8);
    }
  }
}

async function newSubject(seed: number, scheduler = new Scheduler()) {
  const subject = new Subject(scheduler, new Random(seed));
  subject.rotates = seed % 2 === 1;
  await subject.start();
  return subject;
}

const forSeeds = (numRuns: number, run: (seed: number) => Promise<void>) =>
  fc.assert(fc.asyncProperty(fc.noShrink(fc.nat()), run), {
    seed: 1,
    numRuns: numRuns * Number(process.env.STORAGE_RUNS ?? 1),
  });

test('what was synced survives crashes, failed syncs and clean stops at any moment', async () => {
  const seen = { trimmed: 0, freed: 0, rewritten: 0, failed: 0 };
  await forSeeds(60, async (seed) => {
    const subject = await newSubject(seed);
    for (let run = 0; run < 5; run++) {
      await subject.work(subject.random.int(1, 60));
      assert.ifError(subject.failure);
      if (subject.random.chance(0.2)) {
        subject.disk.failNextSync = true;
        await subject.work(20);
        subject.disk.failNextSync = false;
        if (subject.failure) seen.failed++;
      }
      if (subject.random.chance(0.2)) {
        await subject.scheduler.finish(subject.storage.close());
        assert.equal(subject.disk.openHandles, 0);
      } else if (!subject.failure && subject.random.chance(0.5)) {
        // Few moments fall between a write and the end of its sync, so some crashes are aimed there.
        subject.disk.onNextSync = () => {};
        subject.append();
        for (let step = 0; step < 200 && subject.disk.onNextSync; step++)
          await subject.scheduler.run(0.05);
        subject.disk.onNextSync = undefined;
      }
      seen.freed += subject.storage.figures().segmentsFreed;
      seen.rewritten += subject.storage.figures().segmentsRewritten;
      subject.kill();
      await subject.start();
      if (subject.storage.trimmed) seen.trimmed++;
    }
  });
  for (const [what, count] of Object.entries(seen)) expect(count, what).toBeGreaterThan(0);
});

test('once nothing is pending, the first key alone opens all that was promised', async () => {
  await forSeeds(25, async (seed) => {
    const subject = await newSubject(seed);
    await subject.work(subject.random.int(1, 60));
    subject.rotates = false;
    subject.rotate();
    assert(subject.keys.pendingBytes > 0);
    for (let round = 0; subject.keys.pendingBytes > 0; round++) {
      assert(round < 200, 'the rotation does not end');
      void subject.storage.maintain();
      await subject.work(2);
      assert.ifError(subject.failure);
    }
    subject.kill();
    subject.keyFile.length = 1;
    await subject.start();
  });
});

test('damage to a stopped node is reported, or has changed nothing that was promised', async () => {
  let reported = 0;
  await forSeeds(150, async (seed) => {
    const subject = await newSubject(seed);
    const { scheduler, random, disk } = subject;
    await subject.work(40);
    await scheduler.finish(subject.storage.close());
    const [path, item] = random.pick(disk.find(/manifest$|segment|rows/));
    if (random.chance(0.1)) disk.erase(path);
    else item.damage(random);
    // A state store that is set back a little is not damaged: the log still holds the rest.
    subject.durableIndex = 0;
    try {
      await subject.start();
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      reported++;
      subject.kill();
      await scheduler.finish(
        setAside(
          {
            disk: { ...disk.mount({ alive: true, frozenUntil: 0 }), keys: subject.keys },
            directory,
          },
          'why',
        ),
      );
      Object.assign(subject, { synced: 0, votedTerm: 0, checkpoints: [EMPTY] });
      await subject.start();
      assert.equal(subject.storage.damage?.reason, 'why');
      assert.equal(subject.storage.lastIndex, 0);
      assert(disk.find(/damaged-1\/data/).length > 0);
    }
  });
  expect(reported).toBeGreaterThan(30);
});

test('a snapshot of a busy node is installed whole or not at all', async () => {
  const outcomes = new Set<string>();
  await forSeeds(80, async (seed) => {
    const source = await newSubject(seed);
    const target = await newSubject(seed + 1, source.scheduler);
    await target.work(5);
    await source.work(60);
    const snapshot = source.storage.openSnapshot();
    if (snapshot.index <= target.log.length) return;
    const wanted = source.checkpoints.find(({ index }) => index === snapshot.index)!;
    const incoming = await target.storage.receiveSnapshot();
    const copying = (async () => {
      for await (const chunk of snapshot.chunks) {
        await source.scheduler.sleep(20);
        await incoming.write(chunk);
      }
      return incoming.finish();
    })();
    await source.work(60);
    assert.equal((await source.scheduler.finish(copying)).digest, wanted.digest);
    assert(source.storage.compacted.index <= snapshot.index);
    snapshot.close();
    let installed = false;
    void incoming.install().then(() => (installed = true));
    await source.scheduler.run(source.random.next() * 8);
    target.checkpoints.push(wanted);
    if (installed) target.durableIndex = wanted.index;
    target.kill();
    await target.start();
    outcomes.add(target.last === wanted ? 'new' : 'old');
    await target.work(30);
    assert.ifError(source.failure ?? target.failure);
  });
  expect(outcomes).toEqual(new Set(['old', 'new']));
});
