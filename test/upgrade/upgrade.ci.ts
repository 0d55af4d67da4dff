import { rmSync } from 'node:fs';
import { beforeAll, expect, onTestFailed, onTestFinished, test } from 'vitest';
import {
  createCluster,
  type LocalCluster,
  type LocalNode,
  type NodeSettings,
} from '../../cluster/index.js';
import * as newSdk from '../../src/client/index.js';
import { doChores, expectNewRefused, WAIT } from './chores.js';
import { createDoorSettings, expectDoorSettings, expectFields } from './door-settings.js';
import { DOORS, sdkDoor } from './doors.js';
import { Load } from './load.js';
import { oldRelease } from '../../cluster/harness/old-release.js';
import { createLoadResources, DEAD_LETTER_QUEUES, withClients } from './resources.js';

const TIMEOUT_MS = 300_000;

let old: Awaited<ReturnType<typeof oldRelease>>;
beforeAll(async () => void (old = await oldRelease()), TIMEOUT_MS);

/** Three nodes of release 0.1, under load through every door of each. */
async function startOldCluster(settings: NodeSettings = {}) {
  const cluster = await createCluster({ settings: { checkpointMs: 250 } });
  const load = new Load();
  const clients: newSdk.Client[] = [];
  let logs = '';
  onTestFailed(() => console.error(logs, load.failures.slice(0, 20)));
  onTestFinished(async () => {
    const started = cluster.nodes.filter((node) => node.running || node.exit);
    logs = started.map((node) => `${node.name}:\n${node.log().slice(-3000)}`).join('\n');
    await load.close();
    await Promise.all(clients.map((client) => client.close({ timeoutMs: 0 })));
    await cluster.close();
  });
  await Promise.all(cluster.nodes.map((node) => node.start({ program: old.program, settings })));
  await cluster.ready();
  for (const sdk of [old.sdk, newSdk])
    clients.push(await sdk.connect(cluster.addresses, { onError() {} }));
  const [oldClient, client] = clients;
  await withClients(cluster.nodes[0], (doors) => createLoadResources(oldClient, doors));
  load.add('old-sdk', sdkDoor(oldClient, 'old-sdk'), cluster.nodes[0], true);
  load.add('new-sdk', sdkDoor(client, 'new-sdk'), cluster.nodes[0], true);
  for (const node of cluster.nodes)
    for (const [name, door] of Object.entries(DOORS)) load.add(name, door, node);
  return { cluster, load, client, made: [] as string[] };
}

type Scene = Awaited<ReturnType<typeof startOldCluster>>;

/** Does all kinds of work through `node`, and has every node read the settings that it wrote. */
async function workThrough({ cluster, load, made }: Scene, node: LocalNode) {
  const before = new Map(load.counts);
  const name = `made-${made.length}`;
  await withClients(node, (doors) => createDoorSettings(doors, name));
  made.push(name);
  for (const reader of cluster.nodes) {
    await withClients(reader, async (doors) => {
      await Promise.all([...new Set([made[0], name])].map((it) => expectDoorSettings(doors, it)));
    });
  }
  const clients: newSdk.Client[] = await Promise.all(
    [old.sdk, newSdk].map((sdk) => sdk.connect(node.address, { discover: false })),
  );
  try {
    await Promise.all(clients.map(doChores));
    await redriveDeadLetters(clients[0]);
    if ((await node.metric('wherry_feature_level')) !== 2) await expectNewRefused(clients[1]);
  } finally {
    await Promise.all(clients.map((client) => client.close({ timeoutMs: 0 })));
  }
  const idleFlows = () => [...load.counts].filter(([flow, count]) => count < before.get(flow)! + 5);
  await expect.poll(idleFlows, WAIT).toEqual([]);
  expect(load.failures).toEqual([]);
}

async function redriveDeadLetters(client: newSdk.Client) {
  for (const name of DEAD_LETTER_QUEUES) {
    const { redrives } = await client.describeSubscription(name);
    if (redrives[0]?.state !== 'running') await client.redrive(name);
  }
}

/** Waits for all nodes to show one checkpoint that covers what has been applied so far. */
async function expectReplicasAgree(cluster: LocalCluster) {
  const from = (await (await cluster.leader()).metric('wherry_raft_applied_index'))!;
  let digests: unknown[] = [];
  const showOneCheckpoint = async () => {
    const views = await Promise.all(cluster.nodes.map((node) => node.readiness()));
    const index = views[0]?.checkpoint?.index ?? 0;
    digests = views.map((view) => view?.checkpoint?.digest);
    return index >= from && views.every((view) => view?.checkpoint?.index === index);
  };
  await expect.poll(showOneCheckpoint, WAIT).toBe(true);
  expect(digests).toEqual(cluster.nodes.map(() => digests[0]));
  for (const node of cluster.nodes) {
    for (const mishap of ['digest_mismatches', 'rebuilds', 'snapshots_installed'])
      expect(await node.metric(`wherry_replica_${mishap}_total`), `${node.name} ${mishap}`).toBe(0);
  }
}

async function expectLevel(node: LocalNode, level: number) {
  const client = await newSdk.connect(node.address, { discover: false });
  const status = () => client.cluster.status();
  await expect
    .poll(status, WAIT)
    .toMatchObject({ node: node.name, featureLevel: level })
    .finally(() => client.close());
}

async function expectUpgraded(scene: Scene) {
  const { cluster, load, client, made } = scene;
  for (const node of cluster.nodes) await expectLevel(node, 2);
  await workThrough(scene, await cluster.follower());
  for (const name of made) await expectFields(client, name);
  await expectReplicasAgree(cluster);
  for (const name of ['old-sdk', 'new-sdk', 'pubsub', 'amqp', 'stomp', 'sqs', 'sns.fifo']) {
    const failed = async () => {
      const { totals } = (await client.describeSubscription(name)).stats;
      return Math.min(totals.redelivered, totals.deadLettered);
    };
    await expect.poll(failed, { ...WAIT, message: name }).toBeGreaterThan(0);
  }

  load.drain();
  const outstanding = () => redriveDeadLetters(client).then(() => load.outstanding);
  await expect.poll(outstanding, { timeout: 60_000, interval: 500 }).toEqual([]);
  expect(load.failures).toEqual([]);
}

test(
  'release 0.1 is upgraded node by node under load, and a node can go back meanwhile',
  async () => {
    const scene = await startOldCluster();
    const { cluster, load, client } = scene;
    const [first, second, third] = cluster.nodes;
    const restart = (node: LocalNode, options: { program?: string } = {}) =>
      load.without([node], async () => {
        await node.stop();
        await node.start(options);
        await node.ready();
      });
    const linger = async (leader: LocalNode, worker: LocalNode) => {
      if ((await cluster.leader()) !== leader) await client.cluster.transferLeader(leader.name);
      await workThrough(scene, worker);
      await expectReplicasAgree(cluster);
    };

    await linger(first, second);
    await restart(first);
    await linger(third, first);
    await linger(first, first);
    await expectLevel(first, 1);
    await restart(first, { program: old.program });
    await linger(first, first);
    await restart(first);
    await restart(second);
    await linger(second, third);
    await linger(third, second);
    await expectLevel(second, 1);
    const { members } = await client.cluster.status();
    expect(members.map(({ version }) => version === '0.1.0')).toEqual([false, false, true]);
    await restart(third);
    await expectUpgraded(scene);
  },
  TIMEOUT_MS,
);

test(
  'a cluster of release 0.1 that is killed under load starts as this release',
  async () => {
    // With no checkpoint by time, this release has to replay what the old one logged.
    const scene = await startOldCluster({ checkpointMs: TIMEOUT_MS });
    const { cluster, load } = scene;
    await workThrough(scene, await cluster.follower());
    await load.without(cluster.nodes, async () => {
      await cluster.kill();
      await cluster.start();
    });
    await expectUpgraded(scene);
  },
  TIMEOUT_MS,
);

test(
  'in a mixed cluster, each release refills a wiped node of the other',
  async () => {
    const settings = {
      checkpointMs: 100,
      maintainMs: 50,
      segmentBytes: 65_536,
      trailBytes: 65_536,
    };
    const cluster = await createCluster({ settings });
    onTestFinished(() => cluster.close());
    await Promise.all(cluster.nodes.map((node) => node.start({ program: old.program })));
    const client = await newSdk.connect(cluster.addresses, { onError() {} });
    onTestFinished(() => client.close({ timeoutMs: 0 }));
    for (const name of ['held', 'churn']) await client.createSubscription(name);
    const bodies: string[] = [];

    const refill = async (node: LocalNode, options: { program?: string }) => {
      await node.stop();
      rmSync(node.dataDir, { recursive: true });
      // Until the leader's log no longer reaches back to its start.
      const leader = await cluster.leader();
      const churn = async () => {
        bodies.push(`m${bodies.length}`);
        await client.publish({ subscription: 'held' }, bodies.at(-1)!);
        await client.publish({ subscription: 'churn' }, Buffer.alloc(200_000));
        await client.purge('churn');
        return leader.metric('wherry_log_segments_freed_total');
      };
      await expect.poll(churn, WAIT).toBeGreaterThan(3);
      await node.start(options);
      const lead = () => client.cluster.transferLeader(node.name).then(() => cluster.leader());
      await expect.poll(lead, WAIT).toBe(node);
      expect(await node.metric('wherry_replica_snapshots_installed_total')).toBeGreaterThan(0);
      const reader = await newSdk.connect(node.address, { discover: false });
      const held = await reader.peek('held', { maxMessages: 1000 }).finally(() => reader.close());
      expect(held.map(({ data }) => String(data))).toEqual(bodies);
    };
    await refill(cluster.nodes[0], {});
    await refill(cluster.nodes[1], { program: old.program });
  },
  TIMEOUT_MS,
);
