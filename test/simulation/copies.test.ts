import { describe, expect, test } from 'vitest';
import type { Cluster } from './cluster.js';
import type { FakeFile } from './fake-files.js';
import type { Node } from './node.js';
import { Random } from './random.js';
import { setUp } from './set-up.js';
import { IDLE } from './workload.js';

const salvageOf = (node: Node) =>
  node.disk
    .find(/^\/data\/salvage-/)
    .map(([, file]) => (file as FakeFile).visible.read(0, Infinity).toString())
    .join('');

const renumberingsIn = ({ checker }: Cluster) =>
  [...checker.traces.values()].filter((trace) => trace.includes('renumber')).length;

/** `a` and `b` confirm messages that `c` never sees. Then `a` dies, and `b` forgets them. */
async function forget({ seed = 1, detectably = false, tuning = {}, newTerm = false }) {
  const scene = await setUp(seed, { tuning });
  const { cluster, workload, a, b, c, finish } = scene;
  await cluster.run(500);
  const copy = b.disk.copy(detectably);
  c.kill();
  if (newTerm) {
    a.kill();
    a.start();
    await cluster.until('a leader', () => !!cluster.leader && a.replica?.problem === '');
  }
  for (let n = 0; n < 20; n++) await finish(workload.publish(a, IDLE));
  a.kill();
  b.replaceDisk(copy);
  b.start();
  c.start();
  return { ...scene, confirmed: [...workload.owed] };
}

describe('a copy that can be told', () => {
  test('elects nobody while the node with the whole log is down', async () => {
    const { cluster, workload, a, b, confirmed } = await forget({ detectably: true });
    await cluster.run(3000);
    expect(cluster.leader).toBeUndefined();
    expect(b.replica!.problem).toMatch(/copied/);
    expect(confirmed).toHaveLength(20);
    a.start();
    await workload.drain();
    expect(renumberingsIn(cluster)).toBe(0);
  });

  test.each([1, 2, 3])(
    'makes no majority with a leader that was replaced (seed %i)',
    async (seed) => {
      const { cluster, workload, a, b, c, finish } = await setUp(seed);
      await cluster.run(500);
      const copies = new Map([b, c].map((node) => [node, node.disk.copy(true)]));
      a.process.frozenUntil = cluster.scheduler.now + 4000;
      await cluster.until('another leader', () => [b, c].some((node) => node.replica!.isLeader));
      const [leader, copy] = b.replica!.isLeader ? [b, c] : [c, b];
      await finish(workload.publish(leader, IDLE));
      leader.kill();
      copy.replaceDisk(copies.get(copy)!);
      copy.start();
      // What waits in its sockets would tell it of the new term.
      for (const end of cluster.network.ends) if (end.host === a.name) cluster.network.reset(end);
      const { term, log } = a.replica!.driver!.raft;
      const { lastIndex } = log;
      await cluster.run(a.process.frozenUntil - cluster.scheduler.now + 1);
      void workload.publish(a, IDLE);
      void workload.read(a);
      await cluster.run(3000);
      expect(a.replica!.driver!.raft.term).toBe(term);
      expect(a.replica!.driver!.raft.commitIndex).toBeLessThanOrEqual(lastIndex);
      leader.start();
      await workload.drain();
    },
  );

  test.each([2, 3])('rejoins %i nodes while their leader goes on', async (size) => {
    const { cluster, workload, a, b, finish } = await setUp(1, { size });
    b.replaceDisk(b.disk.copy(true));
    b.start();
    await cluster.untilHealthy();
    expect(b.replica!.problem).toBe('');
    await finish(workload.publish(a, IDLE));
    await workload.drain();
  });

  test('from when it was the only voter gives way to the cluster that it grew into', async () => {
    const { cluster, workload, a, finish } = await setUp(1, { size: 1 });
    await cluster.run(500);
    const copy = a.disk.copy(true);
    const [b, c] = [cluster.addNode(), cluster.addNode()];
    await cluster.until('three voters', () => cluster.healthy && a.replica!.figures().voters === 3);
    await finish(workload.publish(a, IDLE));
    cluster.checker.forked = true;
    a.replaceDisk(copy);
    await cluster.until('another leader', () => !!cluster.leader);
    cluster.isolate(a);
    a.start();
    await cluster.until('a second leader', () => !!a.replica?.isLeader);
    expect(a.replica!.figures().term).toBe(b.replica!.figures().term);
    cluster.network.heal();
    const isBack = () => a.replica!.problem === '' && a.replica!.figures().voters === 3;
    await cluster.until('its return', isBack);
    expect(await finish(workload.take(a, IDLE, 10))).toHaveLength(1);
    expect(c.replica!.figures().salvageFiles).toBe(0);
  });

  test('gives new ids even if the nodes are restarted before they have served', async () => {
    const { cluster, workload, a, b, c } = await setUp();
    await cluster.run(500);
    for (const node of cluster.nodes) node.replaceDisk(node.disk.copy(true));
    for (const node of [a, b, c]) {
      node.start();
      await cluster.run(500);
      node.kill();
    }
    for (const node of cluster.nodes) node.start();
    await workload.drain();
    expect(renumberingsIn(cluster)).toBe(1);
  });

  test.each([1, 3])('does not strand %i nodes that were all moved', async (size) => {
    const { cluster, workload, a, finish } = await setUp(1, { size });
    await finish(workload.publish(a, IDLE));
    for (const node of cluster.nodes) node.replaceDisk(node.disk.copy(true));
    for (const node of cluster.nodes) node.start();
    await workload.drain();
    expect(renumberingsIn(cluster)).toBe(1);
    if (size === 1) return;
    await cluster.run(200);
    cluster.leader!.kill();
    await cluster.until('two to elect a leader', () => !!cluster.leader);
  });
});

test.each([
  ['before any checkpoint', { tuning: { checkpointMs: 1e6 } }, 0],
  ['after a checkpoint', { tuning: { checkpointBytes: 300 } }, 0],
  ['in a term that the others hold again', { newTerm: true }, 0],
  ['when it would be sent a snapshot', { tuning: { trailBytes: 0 } }, 30],
])('a node keeps what a rollback made the cluster lose: %s', async (_, how, rounds) => {
  const { cluster, workload, a, b, c, confirmed, churn } = await forget(how);
  cluster.checker.forked = true;
  await cluster.until('the others to serve', () => !!cluster.leader && c.replica?.problem === '');
  await churn(rounds, c);
  await cluster.scheduler.finish(workload.publish(c, IDLE));
  a.start();
  await cluster.until('a to serve', () => !!salvageOf(a) && a.replica?.problem === '');
  await cluster.run(1000);

  expect(confirmed.filter((body) => !salvageOf(a).includes(body))).toEqual([]);
  expect([a, b, c].map((node) => node.replica!.figures().salvageFiles)).toEqual([1, 0, 0]);
  const { warnings } = await b.replica!.cluster.status();
  expect(warnings).toEqual([expect.stringMatching(`^${a.name} .*wherry salvage`)]);
  expect(a.replica!.machine.index).toBe(c.replica!.machine.index);
  expect(cluster.leader!.replica!.figures().voters).toBe(3);
});

test.each([false, true])(
  'a node that has freed some of the lost entries keeps its whole directory too (killed: %s)',
  async (killed) => {
    const { cluster, a, b, c, churn } = await setUp(1, { tuning: { trailBytes: 0 } });
    await cluster.run(500);
    const copy = b.disk.copy(false);
    c.kill();
    await churn(15);
    a.kill();
    cluster.checker.forked = true;
    b.replaceDisk(copy);
    for (const node of [b, c]) node.start();
    await cluster.until('the others to serve', () => c.replica?.problem === '');
    a.start();
    if (killed) {
      await cluster.until('the move', () => a.disk.find(/^\/data\/\w+-\w+\/data\//).length > 0);
      a.kill();
      a.start();
    }
    await cluster.until('a to serve', () => !!salvageOf(a) && a.replica?.problem === '');
    await cluster.run(1000);
    expect(a.disk.find(/^\/data\/forked-\w+\/(manifest|data\/rows)/)).toHaveLength(2);
  },
);

test('a node with a later term cannot make a majority give up what it has confirmed since', async () => {
  const { cluster, workload, a, b, c, finish } = await setUp();
  await cluster.run(500);
  const copy = b.disk.copy(false);
  c.kill();
  for (let restarts = 0; restarts < 4; restarts++) {
    for (const node of [a, b]) node.kill();
    for (const node of [a, b]) node.start();
    await cluster.until('a leader', () => a.replica?.problem === '');
    await finish(workload.publish(a, IDLE));
  }
  a.kill();
  cluster.checker.forked = true;
  b.replaceDisk(copy);
  for (const node of [b, c]) node.start();
  await cluster.until('the others to serve', () => c.replica?.problem === '');
  await finish(workload.publish(c, IDLE));
  await cluster.run(200);
  a.start();
  await cluster.until('a to serve', () => !!salvageOf(a) && a.replica?.problem === '');
  expect([b, c].map(salvageOf)).toEqual(['', '']);
});

test('a node whose log ends before its commit mark remembers that across restarts', async () => {
  const { cluster, workload, a, b, c, finish } = await setUp(1, { tuning: { checkpointMs: 1e6 } });
  const copy = b.disk.copy(false);
  c.kill();
  for (let n = 0; n < 20; n++) await finish(workload.publish(a, IDLE));
  await cluster.run(300);
  const markOf = (disk) => disk.find(/^\/data\/commit$/)[0][1] as FakeFile;
  markOf(copy).change(0, markOf(b.disk).visible.read(0, Infinity));
  a.kill();
  b.replaceDisk(copy);
  b.start();
  await cluster.run(500);
  b.kill();
  for (const node of [b, c]) node.start();
  await cluster.run(3000);
  expect(cluster.leader).toBeUndefined();
  a.start();
  await workload.drain();
});

test('entries that a cut-off leader never committed raise no alert', async () => {
  const { cluster, workload, a } = await setUp();
  cluster.isolate(a);
  void workload.publish(a, IDLE);
  await cluster.until('another leader', () => !!cluster.leader && cluster.leader !== a);
  a.kill();
  cluster.network.heal();
  a.start();
  await workload.drain();
  expect(salvageOf(a)).toBe('');
});

// In 497, an append shows the fork before a status does, and only at the compacted index.
test.each([1, 2, 3, 4, 497])('a rollback amid crashes is salvaged whole: seed %i', async (seed) => {
  const plan = new Random(seed);
  const tuning = { checkpointMs: plan.pick([40, 600]), trailBytes: plan.pick([0, 1e5]) };
  const scene = await forget({ seed, tuning, newTerm: plan.chance(0.3) });
  const { cluster, a, c, confirmed, churn } = scene;
  cluster.checker.forked = true;
  await cluster.until('the others to serve', () => c.replica?.problem === '');
  await churn(plan.pick([0, 0, 3, 20]), c);
  a.start();
  for (let cuts = plan.int(0, 4); cuts > 0; cuts--) {
    await cluster.run(plan.next() * plan.pick([30, 150, 500]));
    const victim = plan.chance(0.6) ? a : plan.pick(cluster.nodes);
    victim.kill(victim !== a || !!salvageOf(a));
    victim.start();
  }
  const serves = ({ replica }: Node) => replica?.problem === '' && replica.figures().voters === 3;
  await cluster.until('all to serve', () => cluster.nodes.every(serves));
  await cluster.run(1000);
  const lost = confirmed.filter((body) => !salvageOf(a).includes(body));
  expect(lost).toEqual([]);
  expect(cluster.nodes.filter(salvageOf)).toHaveLength(1);
});
