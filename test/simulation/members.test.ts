import { describe, expect, test } from 'vitest';
import { CloseReason } from '../../src/transport/network.js';
import { EPOCH, type Node } from './node.js';
import { setUp } from './set-up.js';
import { IDLE } from './workload.js';

const hasSession = (viewer: Node, { name }: Node) =>
  [...viewer.replica!.driver!.applier.sessions.values()].some(({ start }) => start!.name === name);
const membersOf = (node: Node) => node.replica!.driver!.raft.configuration.members;

describe("a node's session", () => {
  const tuning = { electionMs: 1000, sessionMs: 5000, leaderWaitMs: 10_000 };

  test.each(['follower', 'leader'])('ends within 500 ms of the death of a %s', async (role) => {
    for (let seed = 1; seed <= 5; seed++) {
      const { cluster, a, b, c } = await setUp(seed, { tuning });
      const victim = role === 'leader' ? a : c;
      victim.kill();
      await cluster.until('the release', () => !hasSession(b, victim), 500);
    }
  });

  test('outlasts broken links, and a leader whose calls to it are refused', async () => {
    const { cluster, a, b, c } = await setUp(1, { tuning });
    const { network } = cluster;
    const { session } = c.replica!;
    const breakLinks = (to: Node[]) => {
      for (const end of network.ends) {
        if (end.host !== c.name || !to.some(({ name }) => name === end.other.host)) continue;
        end.break(CloseReason.ended);
      }
    };
    breakLinks([a, b]);
    await cluster.run(1000);
    network.refuse(a.name, c.name);
    network.refuse(c.name, a.name);
    breakLinks([a]);
    await cluster.run(2000);
    expect(a.replica!.driver!.peerPool.gone.size).toBe(1);
    network.heal();
    await cluster.run(1000);
    cluster.isolate(c);
    await cluster.run(3500);
    network.heal();
    await cluster.untilHealthy();
    expect(c.replica!.session).toBe(session);
  });
});

describe("an empty node that claims a member's name", () => {
  async function claim() {
    const scene = await setUp();
    const { cluster, workload, a, c, finish } = scene;
    for (let n = 0; n < 30; n++) await finish(workload.publish(a, IDLE, workload.newMessages(8)));
    const [{ id }, { disk }] = [c.replica!.driver!.raft, c];
    c.wipe();
    c.disk.syncMs = 100;
    c.start();
    await cluster.until('a learner', () => membersOf(a).some(({ voter }) => !voter));
    expect(
      membersOf(a)
        .filter(({ voter }) => voter)
        .map((member) => member.id),
    ).toContain(id);
    return { ...scene, id, disk };
  }

  test('replaces it once it has caught up', async () => {
    const { cluster, workload, a, c, id } = await claim();
    const committed = a.replica!.driver!.raft.commitIndex;
    await cluster.until('the removal', () => membersOf(a).every((member) => member.id !== id));
    expect(c.storage!.syncedIndex).toBeGreaterThanOrEqual(committed);
    await workload.drain();
    expect(membersOf(a)).toHaveLength(3);
  });

  test('leaves it a voter if it comes back first', async () => {
    const { workload, a, c, id, disk } = await claim();
    c.replaceDisk(disk);
    c.start();
    await workload.drain();
    expect(c.replica!.driver!.raft.id).toBe(id);
    expect(membersOf(a)).toHaveLength(3);
  });
});

test('cluster time runs slow until clocks that were set back have caught up', async () => {
  const { cluster, a } = await setUp();
  cluster.checker.timeLimit = () => Infinity;
  for (const node of cluster.nodes) node.clockErrorMs = 6000;
  await cluster.run(600);
  for (const node of cluster.nodes) node.clockErrorMs = 0;
  await cluster.run(600);
  const { warnings } = await a.replica!.cluster.status();
  expect(warnings).toEqual([expect.stringMatching(/6 s ahead/)]);
  await cluster.run(62_000);
  expect(Math.abs(a.replica!.now() - EPOCH - cluster.scheduler.now)).toBeLessThan(100);
  expect(a.replica!.figures().timeLeadMs).toBe(0);
});
