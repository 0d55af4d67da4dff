import { expect, test } from 'vitest';
import type { Node } from './node.js';
import { setUp } from './set-up.js';
import { BUSY, IDLE, REFUSED } from './workload.js';

const tuning = { reserveBytes: 16_000 };

async function setUpSmall() {
  const scene = await setUp(1, { tuning });
  const { cluster, workload, finish } = scene;
  await cluster.run(500);
  /** As a door would: only while the node takes publishes. */
  const publish = async (node: Node, batches: number, to = IDLE) => {
    for (let n = 0; n < batches; n++) {
      expect(node.replica!.spaceLow).toBe(false);
      expect(await finish(workload.publish(node, to, workload.newMessages(8)))).toHaveLength(1);
    }
  };
  return { ...scene, publish };
}

test.each(['follower', 'leader'])(
  'the others go on past a full %s, which returns',
  async (role) => {
    const { cluster, workload, a, b, c, finish, publish } = await setUpSmall();
    const full = role === 'leader' ? a : c;
    full.disk.foreignBytes = full.disk.freeBytes - 20_000;
    await publish(b, 150);

    expect(cluster.leader).not.toBe(full);
    expect(full.replica!.figures()).toMatchObject({ diskLow: true, paused: true });
    expect(full.replica!.problem).toMatch(/disk is full/);
    expect(await finish(workload.publish(full, IDLE))).toBe(REFUSED);
    await cluster.run(300);
    const status = await b.replica!.cluster.status();
    expect(status).toMatchObject({ problem: '', warnings: [expect.stringMatching(/full disk/)] });
    expect(b.replica!.driver!.applier.sessions.size).toBe(2);

    full.disk.foreignBytes = 0;
    await workload.drain();
    expect(cluster.counts.failedSyncs).toBeUndefined();
  },
);

test('a node that a backlog has filled returns once the backlog is consumed', async () => {
  const { cluster, workload, a, c, finish, publish } = await setUpSmall();
  c.disk.foreignBytes = c.disk.freeBytes - 60_000;
  await publish(a, 200, BUSY);
  expect(c.replica!.figures().paused).toBe(true);
  while (workload.owed.size > 0) {
    await finish(workload.settle(a, BUSY, await finish(workload.take(a, BUSY, 200))));
  }
  await cluster.untilHealthy();
  await cluster.until('room', () => !c.replica!.figures().diskLow);
});

test('publishes are refused when the node that is short is needed for a majority', async () => {
  const { cluster, a, b, c } = await setUpSmall();
  c.disk.foreignBytes = c.disk.freeBytes;
  await cluster.until('a shortage', () => c.replica!.figures().diskLow);
  await cluster.run(500);
  expect(cluster.nodes.map(({ replica }) => replica!.spaceLow)).toEqual([false, false, false]);
  b.kill();
  await cluster.until('a refusal', () => a.replica!.spaceLow && c.replica!.spaceLow);
  b.start();
  await cluster.until('an end to it', () => !a.replica!.spaceLow && !c.replica!.spaceLow);
});

test('a leader stays when its disk is only a little fuller than the others', async () => {
  const { cluster, workload, a, finish } = await setUpSmall();
  for (const node of cluster.nodes) {
    node.disk.foreignBytes = node.disk.freeBytes - (node === a ? 40_000 : 46_000);
  }
  const { elections } = cluster.counts;
  while (!a.replica!.spaceLow) {
    await finish(workload.publish(a, IDLE, workload.newMessages(8)));
    await cluster.run(100);
  }
  await cluster.run(2000);
  expect(cluster.counts.elections).toBe(elections);
});
