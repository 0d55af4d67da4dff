import { describe, expect, test } from 'vitest';
import { createGroup, numbered, startGroup, until } from './harness.js';

const MIB = 1024 * 1024;
const sessionsOn = (node) => Object.values<string>(node.replica.machine.sessions).sort();

describe('one node', () => {
  test('keeps what it confirmed, and starts a new session each time', async () => {
    const [node] = (await createGroup(1)).nodes;
    await node.start({ peers: [] });
    expect(await node.submit(['a', 'b'])).toEqual([1, 2]);
    await node.stop();
    await node.start({ peers: [] });
    expect(await node.submit(['c'])).toEqual([3]);
    expect(node.values).toEqual(['a', 'b', 'c']);
    expect(node.replica.machine.sessions).toEqual({ 2: 'n1' });
    expect(node.replica.machine.continued).toBe(false);
  });

  test('packs the commands of one turn into one entry, and logs nothing when idle', async () => {
    const [node] = (await startGroup(1)).nodes;
    await node.submit(numbered('m', 100));
    expect(new Set(node.replica.machine.items.map(([index]) => index)).size).toBe(1);
    const settled = node.replica.machine.stamp.index + 1;
    await until(() => node.replica.figures().checkpointIndex).toBe(settled);
    const since = node.replica.now();
    await until(() => node.replica.now()).toBeGreaterThan(since + 300);
    expect(node.replica.figures().commitIndex).toBe(settled);
  });

  test('says when it is congested, and refuses what is over its bounds', async () => {
    const [{ replica }] = (await startGroup(1)).nodes;
    const pressure = [];
    replica.on('pressure', () => pressure.push(replica.congested));
    await Promise.all(numbered('', 20).map(() => replica.submit(Buffer.alloc(MIB))));
    expect(pressure).toEqual([true, false]);
    const huge = replica.submit(Buffer.allocUnsafe(41 * MIB));
    await expect(huge).rejects.toMatchObject({ code: 'TOO_LARGE' });
  });
});

describe('three nodes', () => {
  test('every node takes commands, and a read anywhere sees them', async () => {
    const group = await startGroup(3);
    for (const node of group.nodes) {
      node.replica.delivering = false;
      await node.submit([node.name]);
      await group.expectEverywhere(node.values);
    }
    expect(group.nodes[0].values).toEqual(['n1', 'n2', 'n3']);
    const [, follower] = await group.roles();
    expect(await follower.replica.submit(Buffer.alloc(33 * MIB))).toBe(33 * MIB);
    const { members } = await follower.replica.cluster.status();
    expect(members[2]).toMatchObject({ name: 'n3', grpcAddress: 'n3:8085', version: '1.2.3' });
  });

  test('commands apply once and in order through broken links and a killed leader', async () => {
    const group = await startGroup(3);
    const [leader, follower] = await group.roles();
    const { session } = follower.replica;
    const values = numbered('m', 600);
    const results = [];
    for (const [position, value] of values.entries()) {
      results.push(follower.replica.submit(Buffer.from(value)));
      if (position % 5 === 0) await new Promise(setImmediate);
      if (position === 100 || position === 500) follower.dropLinks();
      if (position === 100) await results[100];
      if (position === 300) await leader.kill();
    }
    expect(await Promise.all(results)).toEqual(values.map((_, position) => position + 1));
    expect(follower.replica.session).toBe(session);
    await leader.start();
    await group.expectEverywhere(values);
  });

  test('a stall of the event loop is not taken for silence', async () => {
    const group = await startGroup(3);
    const [leader, follower] = await group.roles();
    const { term } = leader.replica.figures();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2000);
    await follower.submit(['a']);
    expect(leader.replica.figures()).toMatchObject({ role: 'leader', term });
  });

  test('a restart of all loses nothing, with or without a checkpoint', async () => {
    const group = await startGroup(3, { tuning: { checkpointMs: 60_000, checkpointBytes: 2000 } });
    const values = numbered('message ', 300);
    for (let at = 0; at < 300; at += 10) await group.nodes[1].submit(values.slice(at, at + 10));
    await Promise.all(group.nodes.map((node) => node.kill()));
    await group.start();
    await group.expectEverywhere(values);
    expect(sessionsOn(group.nodes[0])).toEqual(['n1', 'n2', 'n3']);
  });

  test('a clean stop hands over and ends its session at once', async () => {
    const group = await startGroup(3, { tuning: { sessionMs: 600_000 } });
    const [leader, ...others] = await group.roles();
    await leader.replica.handOver();
    expect(leader.replica.isLeader).toBe(false);
    expect(await leader.submit(['while draining'])).toEqual([1]);
    await leader.stop();
    await others[0].replica.readBarrier();
    expect(sessionsOn(others[0])).toEqual(others.map(({ name }) => name));
  });

  test('a node that is cut off loses its session, and what it sent is never applied', async () => {
    const group = await startGroup(3, { tuning: { sessionMs: 1500, leaderWaitMs: 60_000 } });
    const [leader, ...others] = await group.roles();
    leader.isolate();
    const lost = leader.submit(['lost']).catch((error) => error.code);
    await others[0].submit(['kept']);
    await until(() => sessionsOn(others[0])).not.toContain(leader.name);
    leader.isolate(false);
    expect(await lost).toBe('UNAVAILABLE');
    expect(leader.resets).toBe(1);
    await leader.submit(['after']);
    expect(leader.replica.machine.continued).toBe(true);
    await group.expectEverywhere(['kept', 'after']);
  });

  test('without a quorum, failed is told from unknown and no read is served', async () => {
    const group = await startGroup(3, { tuning: { leaderWaitMs: 500 } });
    const [leader] = await group.roles();
    leader.isolate();
    const read = leader.replica.readBarrier().catch((error) => error.code);
    await expect(leader.submit(['sent'])).rejects.toMatchObject({ code: 'UNKNOWN' });
    await expect(leader.submit(['held'])).rejects.toMatchObject({ code: 'UNAVAILABLE' });
    expect(await read).toBe('UNAVAILABLE');
    expect(leader.replica.problem).toMatch(/no leader: it reaches 1 of 3 voters/);
    leader.isolate(false);
    await leader.ready();
    await leader.submit(['after']);
    await group.expectEverywhere(['after']);
  });

  test('time follows a majority of clocks, and never falls', async () => {
    const YEAR_MS = 365 * 86_400_000;
    const group = await startGroup(3);
    const [leader, follower] = await group.roles();
    const stampNow = async () => {
      const since = leader.replica.now();
      await until(() => leader.replica.now()).toBeGreaterThan(since + 600);
      await leader.submit(['tick']);
      return (leader.replica.machine.stamp.time - Date.now()) / YEAR_MS;
    };
    leader.wallOffsetMs = YEAR_MS;
    expect(await stampNow()).toBeCloseTo(0);
    follower.wallOffsetMs = YEAR_MS;
    await until(stampNow).toBeCloseTo(1);
    leader.wallOffsetMs = follower.wallOffsetMs = -YEAR_MS;
    expect(await stampNow()).toBeCloseTo(1);
  });

  test('a new cluster is at the latest feature level before its first session', async () => {
    const group = await startGroup(3);
    for (const { replica } of group.nodes) {
      expect(replica.machine.firstSessionLevel).toBe(2);
      expect(await replica.cluster.status()).toMatchObject({ featureLevel: 2 });
    }
  });

  test('one older founder keeps a new cluster at its level', async () => {
    const group = await createGroup(3);
    await Promise.all(group.nodes.map((node, n) => node.start(n === 2 ? { featureLevel: 1 } : {})));
    await group.nodes[0].submit(['a']);
    await group.expectEverywhere(['a']);
    expect(group.nodes.map(({ replica }) => replica.featureLevel)).toEqual([1, 1, 1]);
  });

  test('the feature level rises once all support it, and then bars an older release', async () => {
    const group = await startGroup(3, { featureLevel: 1 });
    const announced = [];
    for (const node of group.nodes) {
      expect(group.running.map(({ replica }) => replica.featureLevel)).toEqual([1, 1, 1]);
      await node.stop();
      const { replica } = await node.start({ featureLevel: 2 });
      replica.on('level', () => announced.push(replica.featureLevel));
      await node.ready();
    }
    const [node] = group.nodes;
    await until(() => announced).toEqual([2, 2, 2]);
    expect(node.replica.machine.renumberings).toEqual([]);
    await node.submit(['new']);
    const { index, featureLevel } = node.replica.machine.stamp;
    expect(featureLevel).toBe(2);
    await until(() => node.replica.figures().checkpointIndex).toBeGreaterThan(index);
    await node.stop();
    await expect(node.start()).rejects.toThrow(/feature level 2.*Upgrade this node/);
  });
});
