import { expect, test } from 'vitest';
import type { NodeStorage } from '../../src/storage/node-storage.js';
import { Cluster, type Conditions } from './cluster.js';
import type { FakeRows } from './fake-files.js';
import type { Node } from './node.js';
import { recordsOf, scatterDamage } from './storage-faults.js';
import { BUSY, IDLE, Workload } from './workload.js';

const seeds = (count: number) =>
  Array.from({ length: count * Number(process.env.STORAGE_RUNS ?? 1) }, (_, n) => n + 1);

/** Runs a story on a healthy cluster that `a` leads. No node may be rebuilt, or lose a message. */
async function tell(seed: number, conditions: Conditions, story: (scene: Scene) => Promise<void>) {
  const cluster = new Cluster(seed, conditions);
  try {
    const scene = await sceneOf(cluster);
    const ids = () => cluster.nodes.map((node) => node.storage!.identity!.memberId);
    const before = ids();
    await story(scene);
    await scene.workload.drain();
    await cluster.untilHealthy();
    expect(ids()).toEqual(before);
  } catch (cause) {
    const lines = cluster.story.slice(-Number(process.env.SIM_LINES ?? 30)).join('\n');
    throw new Error(`Seed ${seed} failed after:\n${lines}\n${String(cause)}`, { cause });
  }
}

type Scene = Awaited<ReturnType<typeof sceneOf>>;

async function sceneOf(cluster: Cluster) {
  const workload = new Workload(cluster);
  await workload.drain();
  await cluster.untilHealthy();
  const a = cluster.leader!;
  const [b, c] = cluster.nodes.filter((node) => node !== a);
  const finish = <T>(promise: Promise<T>) => cluster.scheduler.finish(promise);
  const publish = async (to: string, rounds: number) => {
    for (let n = 0; n < rounds; n++) await finish(workload.publish(a, to, workload.newMessages(8)));
  };
  const consume = async (from: string, rounds: number) => {
    for (let n = 0; n < rounds; n++) {
      await finish(workload.settle(a, from, await finish(workload.take(a, from, 8))));
      await cluster.run(10);
    }
  };
  const pass = async (queue: string, rounds: number) => {
    for (let n = 0; n < rounds; n++) await publish(queue, 1).then(() => consume(queue, 1));
  };
  /** Until a reading of all that each node stores finds nothing. */
  const untilIntact = async () => {
    for (let tries = 0; tries < 20; tries++) {
      await cluster.untilHealthy();
      await cluster.run(500);
      const storages = cluster.nodes.map((node) => node.storage as NodeStorage | undefined);
      for (const storage of storages) await finish(storage?.verify() ?? Promise.resolve());
      if (storages.every((storage) => storage?.unmended === '')) return;
    }
    throw new Error('Some damage was never mended.');
  };
  return { cluster, workload, a, b, c, finish, publish, consume, pass, untilIntact };
}

const NO_SCRUB = { scrubBytes: 0, cacheBytes: 0 };

test.each(['running', 'stopped', 'killed'])(
  'damage in different entries on all three nodes heals, if they were %s',
  async (state) => {
    for (const seed of seeds(6)) {
      const tuning = seed % 2 ? NO_SCRUB : { trailBytes: 0, segmentBytes: 8000 };
      await tell(seed, { tuning }, async ({ cluster, workload, finish, publish, untilIntact }) => {
        await publish(IDLE, 10);
        workload.start(10);
        await cluster.run(700);
        workload.stop();
        await cluster.run(state === 'killed' ? 0 : 500);
        const applied = Math.min(...cluster.nodes.map((node) => node.storage!.saved.index));
        for (const node of cluster.nodes) {
          if (state === 'killed') node.kill();
          if (state === 'stopped') await finish(node.stop());
        }
        scatterDamage(cluster.nodes, 6, state === 'stopped' ? Infinity : applied);
        for (const node of cluster.nodes) node.start();
        if (seed % 4 === 1) await workload.drain();
        await untilIntact();
      });
    }
  },
);

test('all three find damage in what they must replay, and heal with no leader', async () => {
  const tuning = { ...NO_SCRUB, checkpointMs: 1e6 };
  await tell(1, { tuning }, async ({ cluster, finish, publish }) => {
    await publish(IDLE, 12);
    await cluster.run(200);
    const last = cluster.leader!.storage!.lastIndex;
    for (const node of cluster.nodes) await finish(node.stop());
    scatterDamage(cluster.nodes, 4, last);
    for (const node of cluster.nodes) node.start();
    await cluster.untilHealthy();
    for (const { replica } of cluster.nodes)
      expect(replica!.counts.entriesRepaired).toBeGreaterThan(0);
  });
});

test('a leader that meets damage as it feeds a follower mends it, and goes on leading', async () => {
  const tuning = { ...NO_SCRUB, trailBytes: 1e6, segmentBytes: 8000 };
  await tell(1, { tuning }, async ({ cluster, a, c, publish }) => {
    const { term } = a.replica!.figures();
    c.kill();
    const missed = a.storage!.lastIndex + 3;
    await publish(IDLE, 10);
    const { file, offset, length } = recordsOf(a).find(({ index }) => index === missed)!;
    a.harmed = true;
    file.flipBit(offset + length - 1);
    c.start();
    await cluster.untilHealthy();
    expect(a.replica!.figures()).toMatchObject({ term, role: 'leader', entriesRepaired: 1 });
  });
});

test.each<[string, (node: Node) => void]>([
  ['a table of contents', (node) => recordsOf(node)[12].file.flipBit(recordsOf(node)[12].slot!)],
  ['a file cut short', (node) => recordsOf(node)[12].file.cut(40)],
  [
    'a file that is gone',
    (node) => {
      const { file } = recordsOf(node)[12];
      node.disk.erase(node.disk.find(/segment/).find(([, each]) => each === file)![0]);
    },
  ],
])('%s is mended too, whenever the power is cut', async (_, harm) => {
  for (const seed of seeds(4)) {
    await tell(
      seed,
      { tuning: { trailBytes: 1e6 } },
      async ({ cluster, b, publish, untilIntact }) => {
        await publish(IDLE, 20);
        await cluster.run(500);
        b.kill();
        b.harmed = true;
        harm(b);
        b.start();
        await cluster.until('the damage to be found', () => !!b.storage?.unmended);
        await cluster.run(cluster.random.next() * 50);
        b.kill(true);
        b.start();
        await untilIntact();
      },
    );
  }
});

test('a node that needs an entry which the others have freed takes their snapshot', async () => {
  const tuning = { ...NO_SCRUB, trailBytes: 0, checkpointMs: 600 };
  await tell(1, { tuning }, async ({ cluster, b, finish, publish, consume, pass }) => {
    await publish(BUSY, 3);
    await cluster.run(40);
    const unsaved = b.storage!.lastIndex - 1;
    expect(b.storage!.saved.index).toBeLessThan(unsaved);
    await finish(b.stop());
    await consume(BUSY, 3);
    await pass(BUSY, 40);
    await cluster.run(1000);
    const { file, offset, length } = recordsOf(b).find(({ index }) => index === unsaved)!;
    b.harmed = true;
    file.flipBit(offset + length - 1);
    b.start();
    await cluster.untilHealthy();
    expect(b.replica!.counts).toMatchObject({ snapshotsInstalled: 1, entriesRepaired: 0 });
  });
});

test('an entry that is damaged on every node makes none of them give up its files', async () => {
  const cluster = new Cluster(1);
  const { workload, a, finish, publish } = await sceneOf(cluster);
  await publish(IDLE, 1);
  const entry = a.replica!.machine.index;
  await cluster.run(500);
  for (const node of cluster.nodes) {
    const { file, offset, length } = recordsOf(node).find(({ index }) => index === entry)!;
    node.harmed = true;
    file.flipBit(offset + length - 1);
  }
  await cluster.until('the scrub', () => cluster.nodes.every((node) => !!node.storage!.unmended));
  await cluster.run(5000);
  expect(await finish(workload.publish(a, BUSY))).toBeInstanceOf(Array);
  expect(cluster.nodes.map(({ replica }) => replica!.counts.rebuilds)).toEqual([0, 0, 0]);
});

test('a row that the store hides is not acted on', async () => {
  const cluster = new Cluster(1, { tuning: NO_SCRUB });
  const { workload, b, publish } = await sceneOf(cluster);
  await publish(IDLE, 40);
  await cluster.run(500);
  const { rows } = b.disk.find(/^\/data\/data\/rows/)[0][1] as FakeRows;
  b.harmed = true;
  for (const key of rows.keys()) if (key.startsWith('\0pins')) rows.delete(key);
  // The checker fails on any result or digest that differs.
  await workload.drain();
  await cluster.until('a rebuild', () => b.replica!.counts.rebuilds === 1);
});

test('a node that runs out of descriptors neither exits nor rebuilds', async () => {
  for (const seed of seeds(4)) {
    await tell(seed, { tuning: { cacheBytes: 0 } }, async ({ cluster, workload }) => {
      workload.start(10);
      for (const { disk } of cluster.nodes) {
        await cluster.run(300);
        disk.outOfDescriptors = true;
        await cluster.run(600);
        disk.outOfDescriptors = false;
      }
      workload.stop();
    });
  }
});

const TIGHT = { reserveBytes: 8000, trailBytes: 4000, segmentBytes: 4000 };

/** Leaves each disk room for the backlog that it has, and three quarters as much again. */
function limitDisks(cluster: Cluster) {
  for (const { disk } of cluster.nodes) disk.foreignBytes = disk.freeBytes - disk.usedBytes * 0.75;
}

test.each([
  ['another queue', BUSY],
  ['the backlog', IDLE],
])('a follower returns to a disk over half full, after traffic through %s', async (_, queue) => {
  await tell(1, { tuning: TIGHT }, async ({ cluster, workload, a, c, publish, pass }) => {
    await publish(IDLE, 150);
    await cluster.run(500);
    limitDisks(cluster);
    c.kill();
    await pass(queue, 130);
    const { bytes } = a.storage!.pinned;
    cluster.story.length = 0;
    c.start();
    await cluster.untilHealthy();
    const [missing] = cluster.story.flatMap((line) => /"missingBytes":(\d+)/.exec(line)?.[1] ?? []);
    expect(Number(missing)).toBeLessThan(queue === BUSY ? bytes / 20 : bytes);
    expect(cluster.story.filter((line) => line.includes('was not'))).toEqual([]);
    expect(cluster.nodes.filter(({ replica }) => replica!.spaceLow)).toEqual([]);
    expect(workload.owed.size).toBeGreaterThan(1000);
  });
});

test.each(['itself', 'its leader, for good'])(
  'a node that is catching up goes on from where it was after a power cut to %s',
  async (who) => {
    for (const seed of seeds(3)) {
      await tell(seed, { tuning: TIGHT }, async ({ cluster, a, c, publish, pass }) => {
        c.kill();
        await publish(IDLE, 80);
        await pass(BUSY, 15);
        const { bytes } = a.storage!.pinned;
        const held = () => recordsOf(c).reduce((sum, { length }) => sum + length, 0);
        const held0 = held();
        c.start();
        for (let ms = 0; ms < 5000 && held() - held0 < bytes / 2; ms += 3) await cluster.run(3);
        expect(c.replica!.problem).toMatch(/catching up/);
        cluster.story.length = 0;
        (who === 'itself' ? c : a).kill(true);
        c.start();
        await cluster.until('service', () => c.replica?.problem === '');
        for (const line of cluster.story) {
          expect(Number(/"missingBytes":(\d+)/.exec(line)?.[1] ?? 0)).toBeLessThan(bytes * 0.6);
        }
        a.start();
      });
    }
  },
);
