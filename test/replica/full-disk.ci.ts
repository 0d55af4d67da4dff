import { mkdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { createCluster } from '../../cluster/index.js';
import { connect } from '../../src/client/index.js';
import { until } from './harness.js';

const MESSAGES = 1600;
/** The mount is private to the node, and ends with it. */
const ON_SMALL_DISK = [
  'unshare',
  '-m',
  'sh',
  '-ec',
  'mount -t tmpfs -o size=64m tmpfs "$0"; exec "$@"',
];

test('a leader whose disk fills refuses nothing, and returns when the backlog is gone', async () => {
  const cluster = await createCluster({ nodes: 3, settings: { doors: 'grpc' } });
  onTestFinished(() => cluster.close());
  const [small, ...others] = cluster.nodes;
  mkdirSync(small.dataDir, { recursive: true });
  await small.start({ wrapper: [...ON_SMALL_DISK, small.dataDir] });
  await Promise.all(others.map((node) => node.start()));
  await cluster.ready();
  const client = await connect(cluster.addresses);
  onTestFinished(() => client.close());
  await client.cluster.transferLeader(small.name);
  await client.createTopic('orders');
  await client.createSubscription('orders', { topic: 'orders' });

  const body = Buffer.alloc(50_000, 'x');
  for (let sent = 0; sent < MESSAGES; sent += 16) {
    await Promise.all(Array.from({ length: 16 }, () => client.publish('orders', body)));
  }
  await until(async () => (await small.readiness())?.problem).toMatch(/disk is full/);
  expect(await small.metric('wherry_replica_paused')).toBe(1);

  for (let acked = 0; acked < MESSAGES;) {
    const messages = await client.pull('orders', { maxMessages: 100 });
    await Promise.all(messages.map((message) => message.ack()));
    acked += messages.length;
  }
  await small.ready();
  await until(async () => (await client.cluster.status()).warnings).toEqual([]);
}, 180_000);
