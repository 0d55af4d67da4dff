import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { forceNewCluster, storedMembers } from '../../src/replica/index.js';
import { nodeDisk, openStorage } from '../../src/storage/index.js';
import { createGroup, numbered, startGroup, until } from './harness.js';

const statusOf = (node) => node.replica.cluster.status();

test('nobody founds until every peer has answered', async () => {
  const group = await createGroup(3);
  const [n1, n2, n3] = group.nodes;
  await n1.start();
  await n2.start();
  await until(() => n1.replica.problem).toMatch(/waiting for n3 at .*ECONNREFUSED/);
  expect(n1.replica.figures().role).toBe('joining');
  const held = n2.submit(['early']);
  await n3.start();
  await held;
  await group.expectEverywhere(['early']);
});

test('grows from one to three to five and shrinks to three, under load', async () => {
  const group = await createGroup(1);
  const [n1] = group.nodes;
  await (await n1.start({ peers: [] })).ready();
  const values = [];
  let loading = true;
  const load = (async () => {
    while (loading) {
      values.push(`m${values.length}`);
      await n1.submit(values.slice(-1));
      await new Promise((resolve) => setTimeout(resolve, 5));
    }
  })();
  for (const size of [3, 5]) {
    const added = [await group.add(), await group.add()];
    await Promise.all(added.map((node) => node.start()));
    await group.voters().toHaveLength(size);
  }
  const [, , , n4, n5] = group.nodes;
  await n1.replica.cluster.transferLeader('n4');
  expect((await statusOf(n1)).leader).toBe('n4');
  await n4.replica.cluster.removeMember('n4');
  await n1.replica.cluster.removeMember('n5');
  await group.voters().toEqual(['n1', 'n2', 'n3']);
  await until(() => n5.replica.problem).toMatch(/was removed/);
  await expect(n1.replica.cluster.addMember('n5', n5.address)).rejects.toThrow(/was removed/);
  await n4.stop();
  await n5.stop();
  loading = false;
  await load;
  await group.expectEverywhere(values);
  await until(() => Object.keys(n1.replica.machine.sessions)).toHaveLength(3);
});

test('adds a node that cannot reach the cluster by itself', async () => {
  const group = await startGroup(1);
  const [n1, n2] = [group.nodes[0], await group.add()];
  const { cluster } = n1.replica;
  await expect(cluster.addMember('n2', 'nowhere')).rejects.toMatchObject({ code: 'INVALID' });
  await expect(cluster.addMember('n2', n2.address)).rejects.toThrow(/No node at/);
  const nobody = await group.add('nobody');
  await n2.start({ peers: [{ name: 'n1', address: nobody.address }] });
  await expect(cluster.addMember('other', n2.address)).rejects.toThrow(/is named n2/);
  await cluster.addMember('n2', n2.address);
  await group.voters().toEqual(['n1', 'n2']);
  await nobody.start({ peers: [] });
  await nobody.ready();
  await expect(cluster.addMember('nobody', nobody.address)).rejects.toThrow(/another cluster/);
});

test('refuses changes that would stop the cluster', async () => {
  const group = await startGroup(3);
  const [leader, up, down] = await group.roles();
  const { cluster } = up.replica;
  await down.kill();
  await group.voters(leader).toHaveLength(2);
  await expect(cluster.removeMember('n9')).rejects.toMatchObject({ code: 'NOT_FOUND' });
  await expect(cluster.removeMember(up.name)).rejects.toThrow(/too few/);
  await expect(cluster.removeMember(leader.name)).rejects.toThrow(/too few/);
  await expect(cluster.transferLeader(down.name)).rejects.toThrow(/cannot be reached/);
  await cluster.transferLeader('');
  expect((await statusOf(up)).leader).toBe(up.name);
  await cluster.removeMember(down.name);
  await down.start();
  await until(() => down.replica.problem).toMatch(/was removed/);
});

test('a second node of the same name does not displace a running one', async () => {
  const group = await startGroup(3);
  const peers = group.nodes.map(({ name, address }) => ({ name, address }));
  const twin = await group.add('n3');
  await twin.start({ peers, dataDir: `${twin.dataDir}-twin` });
  const added = group.nodes[0].replica.cluster.addMember('n3', twin.address);
  await expect(added).rejects.toThrow(/already running/);
  expect(await group.nodes[2].submit(['still here'])).toEqual([1]);
  expect(twin.replica.problem).not.toBe('');
});

test('a member that comes back at another address is found', async () => {
  const group = await startGroup(3);
  const [n1, , n3] = group.nodes;
  await n3.kill();
  const { port, address } = await group.add('spare');
  group.nodes.pop();
  Object.assign(n3, { port, address });
  await n1.submit(['a']);
  await n3.start();
  await group.expectEverywhere(['a']);
});

test('a data directory from another cluster or node is refused, and left as it was', async () => {
  const [group, other] = [await startGroup(3), await startGroup(1)];
  const [n1, n2] = group.nodes;
  const [stranger] = other.nodes;
  await stranger.submit(['theirs']);
  await stranger.stop();
  await n1.stop();
  await n1.start({ dataDir: stranger.dataDir });
  await until(() => n1.fatal?.message).toMatch(/belongs to cluster \w+, but the peer n\d is in/);
  await n1.stop();
  await expect(stranger.start({ name: 'n7' })).rejects.toThrow(/belongs to the node n1/);
  await expect(stranger.start({ port: n2.port })).rejects.toThrow(/--peer-port/);
  await stranger.start();
  await other.expectEverywhere(['theirs']);
  await group.expectEverywhere([]);
});

test('two clusters of one that name each other as peers do not both serve', async () => {
  const group = await createGroup(3);
  const [n1, n2] = group.nodes;
  await (await n1.start({ peers: [] })).ready();
  await (await n2.start({ peers: [] })).ready();
  await n2.stop();
  await n2.start();
  await until(() => n2.fatal?.message).toMatch(/the peer n1 is in.*only one node/);
});

test('one survivor becomes a new cluster with its whole log, which others can join', async () => {
  const group = await startGroup(3, { featureLevel: 1, tuning: { checkpointMs: 60_000 } });
  const [n1, n2, n3] = group.nodes;
  const values = numbered('m', 20);
  await n2.submit(values);
  await Promise.all(group.nodes.map((node) => node.kill()));
  const onFailure = (error) => expect.fail(error.message);
  const place = { disk: nodeDisk, directory: n2.dataDir };
  const storage = await openStorage({ ...place, random: Math.random, onFailure });
  expect(storedMembers(storage).map(({ name }) => name)).toEqual(['n1', 'n2', 'n3']);
  await forceNewCluster(storage, { name: 'n2', peerAddress: n2.address });
  await storage.close();
  group.options.featureLevel = 2;
  await n2.start();
  await group.expectEverywhere(values);
  await until(() => Object.values(n2.replica.machine.sessions)).toEqual(['n2']);
  n1.wipe();
  n3.wipe();
  await Promise.all([n1.start(), n3.start()]);
  await group.voters(n2).toHaveLength(3);
  await n2.stop();
  await n2.start();
  await group.expectEverywhere(values);
  for (const { replica } of group.nodes) {
    expect(replica.machine.renumberings).toEqual([{ level: 2, lastSession: 3 }]);
  }
});

test('copies renumber, though only their logs know that the level has risen', async () => {
  const group = await startGroup(1, { featureLevel: 1, tuning: { checkpointMs: 60_000 } });
  const [node] = group.nodes;
  await node.stop();
  group.options.featureLevel = 2;
  await (await node.start()).ready();
  await node.submit(['a']);
  expect(node.replica.machine.stamp.featureLevel).toBe(2);
  const copy = `${node.dataDir}-copy`;
  cpSync(node.dataDir, copy, { recursive: true });
  rmSync(join(copy, 'commit'));
  await node.stop();
  node.dataDir = copy;
  await node.start();
  await group.expectEverywhere(['a']);
  expect(node.replica.machine.renumberings).toMatchObject([{ level: 2 }]);
});

test('the old disk of a member that was replaced is turned away', async () => {
  const group = await startGroup(3);
  const [n1, , n3] = group.nodes;
  await n3.kill();
  cpSync(n3.dataDir, `${n3.dataDir}-old`, { recursive: true });
  n3.wipe();
  await (await n3.start()).ready();
  await group.voters(n1).toHaveLength(3);
  await n3.kill();
  await n3.start({ dataDir: `${n3.dataDir}-old` });
  await until(() => n3.replica.problem).toMatch(/was removed/);
});

test('with rejoin, a removed node stays out until it starts again', async () => {
  const group = await startGroup(3, { rejoin: true });
  const [leader, , leaving] = await group.roles();
  await leader.replica.cluster.removeMember(leaving.name);
  await until(() => leaving.replica.problem).toMatch(/was removed/);
  await leader.submit(['while it was out']);
  await group.voters(leader).toHaveLength(2);
  expect(leaving.replica.problem).toMatch(/was removed/);
  await leaving.stop();
  await leaving.start();
  await group.voters(leader).toHaveLength(3);
  await group.expectEverywhere(['while it was out']);
  expect(leaving.replica.figures().rebuilds).toBe(0);
});
