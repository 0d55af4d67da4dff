import { afterEach, expect, test, vi } from 'vitest';
import { addSkips, skippable } from '../../src/replica/apply/skips.js';
import { DamageError, openStorage } from '../../src/storage/index.js';
import type { Node } from './node.js';
import { setUp } from './set-up.js';
import { WatchedMachine } from './watched-machine.js';
import { IDLE } from './workload.js';

afterEach(() => vi.restoreAllMocks());

const setAsideOn = (node: Node) => node.disk.find(/damaged-/);

/** Has every replica meet a fault when it applies this message. */
function poison(body: Uint8Array, fault: (machine: WatchedMachine) => void) {
  const apply = Reflect.get(WatchedMachine.prototype, 'apply');
  return vi.spyOn(WatchedMachine.prototype, 'apply').mockImplementation(function (...args) {
    if (args[0].includes(body)) fault(this);
    return apply.apply(this, args);
  });
}

async function skip({ cluster, disk }: Node, first: number, last = first) {
  const place = { disk: disk.mount({ alive: true, frozenUntil: 0 }), directory: '/data' };
  const { random, tuning } = cluster;
  const work = async () => {
    const storage = await openStorage({ ...place, random: random.next, tuning, onFailure() {} });
    await addSkips(place, skippable(storage, first, Math.min(last, storage.lastIndex)));
    await storage.close();
  };
  await cluster.scheduler.finish(work());
}

const BUGS = {
  'a bug in apply': () => {
    throw new TypeError('a planted bug');
  },
  'a wrong reference count': (machine: WatchedMachine) => machine.host.rows.pin(1, -1),
};

test.each(Object.keys(BUGS))('%s sets nothing aside, and can be skipped', async (bug) => {
  const { cluster, workload, a, finish } = await setUp(1, { tuning: { trailBytes: 1e6 } });
  await finish(workload.publish(a, IDLE, workload.newMessages(3)));
  await cluster.run(500);
  const messages = workload.newMessages(1);
  poison(messages[0].data, BUGS[bug]);
  cluster.expectedExit = /cannot be applied/;
  cluster.checker.forked = true;
  const kept = [...workload.owed];
  void workload.publish(a, IDLE, messages);
  for (let restarts = 0; restarts < 3; restarts++) {
    await cluster.run(2000);
    for (const node of cluster.nodes) node.start();
  }
  await cluster.run(2000);
  expect(cluster.leader).toBeUndefined();
  expect(cluster.nodes.flatMap(setAsideOn)).toEqual([]);

  const range = /wherry skip ([\d ]+)"/.exec(a.lastExit!.message)![1].split(' ').map(Number);
  for (const node of cluster.nodes) node.kill();
  for (const node of cluster.nodes) await skip(node, range[0], range[1]);
  for (const node of cluster.nodes) node.start();
  // It replays the whole log, and has been told of no skip.
  const newcomer = cluster.addNode();
  await cluster.until('four nodes', () => cluster.nodes.every((n) => n.replica?.problem === ''));
  const taken = await finish(workload.take(newcomer, IDLE, 100));
  expect(taken.map(({ body }) => body)).toEqual(kept);
  await cluster.run(1000);
  const figures = cluster.nodes.map(({ replica }) => replica!.figures());
  expect(new Set(figures.map(({ checkpointDigest }) => checkpointDigest)).size).toBe(1);
  expect(figures[3]).toMatchObject({ snapshotsInstalled: 0, digestMismatches: 0 });
});

test('nothing is confirmed from an entry whose apply fails', async () => {
  const { cluster, workload, a } = await setUp();
  const [good, bad] = workload.newMessages(2);
  poison(bad.data, BUGS['a bug in apply']);
  cluster.expectedExit = /cannot be applied/;
  for (const message of [good, bad]) void workload.publish(a, IDLE, [message]);
  await cluster.until('an exit', () => !a.running);
  expect(workload.owed.size).toBe(0);
});

test('what looks like damage to every node makes none give up its files', async () => {
  const { cluster, workload, a, finish } = await setUp();
  await finish(workload.publish(a, IDLE));
  const messages = workload.newMessages(1);
  const spy = poison(messages[0].data, () => {
    throw new DamageError('a planted illusion');
  });
  cluster.expectsMismatch = true;
  void workload.publish(a, IDLE, messages);
  await cluster.run(5000);
  expect(cluster.nodes.filter((node) => !node.replica!.driver).length).toBeGreaterThan(1);
  expect(cluster.nodes.flatMap(setAsideOn)).toEqual([]);
  spy.mockRestore();
  for (const node of cluster.nodes) await finish(node.stop());
  for (const node of cluster.nodes) node.start();
  await workload.drain();
});
