import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect as connectHttp2 } from 'node:http2';
import { connect as connectTcp } from 'node:net';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createCluster } from '../../cluster/index.js';
import { connect } from '../../src/client/index.js';
import { runWherry, tempDir, useCluster } from '../support/index.js';

const cluster = await useCluster({ nodes: 1, settings: { apply: 'cluster/queues.yaml' } });
const node = cluster.node('n1');

async function spareCluster(options = {}) {
  const spare = await createCluster({ nodes: 1, settings: { doors: 'grpc' }, ...options });
  onTestFinished(() => spare.close());
  return spare;
}

async function clientOf(addresses: string[]) {
  const client = await connect(addresses);
  onTestFinished(() => client.close());
  return client;
}

async function accepts(port: number, host = '127.0.0.1') {
  const socket = connectTcp(port, host);
  const outcome = await once(socket, 'connect').then(
    () => true,
    () => false,
  );
  socket.destroy();
  return outcome;
}

test('a node is ready only with its file applied, and applies the changed file at the next start', async () => {
  const apply = join(tempDir(), 'queues.yaml');
  const spare = await spareCluster({ settings: { doors: 'grpc', apply } });
  writeFileSync(apply, 'topics: { t: }\nsubscriptions: { s: { topic: t, ackDeadline: 1m } }');
  await spare.start();
  const client = await clientOf(spare.addresses);
  expect((await client.publish('t', 'kept')).outcome).toBe('stored');

  await spare.stop();
  writeFileSync(apply, 'topics: { t: }\nsubscriptions: { s: { topic: t, ackDeadline: 2m } }');
  await spare.start();
  const { settings, stats } = await client.describeSubscription('s');
  expect([settings.ackDeadlineMs, stats.backlogMessages]).toEqual([120_000, 1]);
});

test('metrics follow the traffic, and the manual lists each', async () => {
  const client = await clientOf(cluster.addresses);
  const publishes = ['secret-1', 'secret-2', 'secret-3'].map((data) =>
    client.publish('orders', data, { routingKey: 'eu.paid' }),
  );
  await Promise.all(publishes);
  const [first] = await client.pull('billing', { maxMessages: 2 });
  await first!.ack();
  await client.purge('shipping');

  const of = (name: string, labels = {}) =>
    node.metric(`wherry_subscription_${name}`, { subscription: 'billing', ...labels });
  expect(await of('backlog_messages', { namespace: 'default' })).toBe(2);
  expect(await of('backlog_bytes')).toBe(16);
  expect(await of('leased_messages')).toBe(1);
  expect(await of('published_total')).toBe(3);
  expect(await of('acked_total')).toBe(1);
  expect(await of('dropped_total', { subscription: 'shipping', reason: 'purged' })).toBe(3);
  expect(await node.metric('wherry_raft_is_leader')).toBe(1);
  for (const name of ['raft_commit_seconds_count', 'log_sync_seconds_count', 'disk_free_bytes']) {
    expect(await node.metric(`wherry_${name}`), name).toBeGreaterThan(0);
  }
  expect(node.log()).not.toContain('secret-');

  const text = await (await fetch(`${node.metricsUrl}/metrics`)).text();
  const exported = [...text.matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name!);
  const listed = [...readFileSync('docs/metrics.md', 'utf8').matchAll(/^\| `(\w+_\w+)/gm)];
  expect(new Set(listed.map(([, name]) => name))).toEqual(new Set(exported));
});

test('the gRPC port serves HTTP/1 too, however the first bytes arrive', async () => {
  const socket = connectTcp({ port: node.ports.grpc, host: node.host, noDelay: true });
  await new Promise((resolve) => socket.write('P', resolve));
  // A whole request on another connection shows that the node has had that first byte.
  const listing = await fetch(`http://${node.address}/v1/projects/default/topics`);
  expect(await listing.text()).toContain('projects/default/topics/orders');
  socket.write('UT /nothing HTTP/1.1\r\nhost: localhost\r\ncontent-length: 0\r\n\r\n');
  expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 404/);
  socket.destroy();
});

test('the gRPC port offers a large window', async () => {
  const connection = connectHttp2(`http://${node.address}`);
  onTestFinished(() => connection.destroy());
  await expect.poll(() => connection.remoteSettings?.initialWindowSize).toBeGreaterThan(1_000_000);
});

test('loopback means each loopback address that the machine has', async () => {
  const hosts = Object.values(networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .map(({ address }) => address)
    .filter((address) => address === '127.0.0.1' || address === '::1');
  expect(hosts).toContain('127.0.0.1');
  for (const host of hosts) expect(await accepts(node.ports.amqp, host), host).toBe(true);
});

test('a node with no quorum is alive but not ready, and a door that is off has no port', async () => {
  const lone = (await spareCluster({ nodes: 3, settings: { doors: 'amqp' } })).node('n2');
  await lone.start();
  expect((await fetch(`${lone.metricsUrl}/healthz`)).status).toBe(200);
  expect((await fetch(`${lone.metricsUrl}/readyz`)).status).toBe(503);
  expect(await lone.metric('wherry_raft_has_leader')).toBe(0);
  const { amqp, grpc, http, stomp } = lone.ports;
  const open = await Promise.all([amqp, grpc, http, stomp].map((port) => accepts(port)));
  expect(open).toEqual([true, false, false, false]);
  await lone.stop();
  expect(lone.exit).toEqual({ code: 0, signal: null });
});

test('a start that cannot work says what to do, and disturbs no running node', async () => {
  const other = (await spareCluster()).node('n1');
  await other.start();
  await other.ready();
  await other.stop();
  const cases = [
    [{ grpcPort: node.ports.grpc }, /port is in use.*--grpc-port/],
    [{ peerPort: node.ports.peer }, /in use.*--peer-port/],
    [{ dataDir: node.dataDir }, /in use/],
    [{ name: 'n7', peers: undefined }, /n1.*n7/],
    [{ apply: 'cluster/node.yaml' }, /line \d+: name: unknown setting/],
    [{ address: 'localhost:1' }, /unknown option '--address'/],
    [{ grcpPort: 1 }, /unknown option '--grcp-port'/],
  ] as const;
  for (const [settings, message] of cases) {
    const { code, stderr } = await runWherry(other.args(settings));
    expect(stderr).toMatch(message);
    expect(stderr).not.toMatch(/^\s+at /m);
    expect(code).toBe(1);
  }
  const client = await clientOf(cluster.addresses);
  expect((await client.publish('failed-orders', 'x')).outcome).toBe('stored');
});

test('SIGTERM hands leadership over, and a publisher notices nothing', async () => {
  const spare = await spareCluster({ nodes: 3, settings: { doors: 'grpc', logFormat: 'text' } });
  await spare.start();
  const client = await clientOf(spare.addresses);
  await client.createSubscription('q');
  const leader = await spare.leader();
  let published = 0;
  const stopping = leader.stop();
  while (leader.running || published < 10) {
    await client.publish({ subscription: 'q' }, `${published++}`);
  }
  await stopping;
  expect(leader.exit).toEqual({ code: 0, signal: null });
  expect(leader.log()).toMatch(/INFO: stopped/);
  expect(await spare.leader()).not.toBe(leader);
  expect((await client.describeSubscription('q')).stats.backlogMessages).toBe(published);
});
