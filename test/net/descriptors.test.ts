import { once } from 'node:events';
import { connect as dial } from 'node:net';
import amqp from 'amqplib';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { LIMITS } from '../../src/model/limits.js';
import { connectionBounds } from '../../src/net/limits/descriptors.js';
import { useCluster } from '../support/index.js';

const WAIT = { timeout: 30_000, interval: 50 };
const cluster = await useCluster({
  nodes: 1,
  wrapper: ['sh', '-c', 'ulimit -n 256 && exec "$@"', 'sh'],
  settings: { segmentBytes: '64KiB', checkpointMs: 50 },
});
const [node] = cluster.nodes;
const { clients } = connectionBounds(256);

async function openVhost(vhost: string) {
  const connection = await amqp.connect(`${node.amqpUrl}/${vhost}`);
  onTestFinished(() => connection.close().catch(() => {}));
  const channel = await connection.on('error', () => {}).createConfirmChannel();
  await channel.on('error', () => {}).assertQueue('q');
  return async () => {
    channel.sendToQueue('q', Buffer.alloc(70_000));
    await channel.waitForConfirms();
  };
}

test('the bound on connections leaves descriptors for files and peers', () => {
  for (const limit of [256, 1024, 4096, 20_000]) {
    const { clients: most, probes } = connectionBounds(limit);
    expect(limit - most - probes).toBeGreaterThanOrEqual(160);
  }
  expect(connectionBounds(Infinity).clients).toBe(LIMITS.connections);
});

test('idle connections to every port neither end the node nor keep a client out', async () => {
  expect(await node.metric('wherry_connections_max')).toBe(clients);
  const publishEarlier = await openVhost('early');
  await publishEarlier();
  for (const port of ['grpc', 'http', 'amqp', 'stomp', 'metrics'] as const) {
    const sockets = Array.from({ length: 300 }, () =>
      dial(node.ports[port], '127.0.0.1')
        .on('error', () => {})
        .resume(),
    );
    onTestFinished(() => sockets.forEach((socket) => socket.destroy()));
    await Promise.all(sockets.map((socket) => once(socket, 'connect')));
    await expect
      .poll(() => sockets.filter(({ destroyed }) => !destroyed).length, WAIT)
      .toBeLessThanOrEqual(clients);
  }
  const client = await connect(node.address);
  onTestFinished(() => client.close({ timeoutMs: 0 }));
  for (let count = 0; count < 20; count++) await publishEarlier();
  expect(await client.inNamespace('early').pull('q', { maxMessages: 30 })).toHaveLength(21);
  expect(node.log()).not.toContain('EMFILE');
});

test('on an open node, a namespace that has every connection gives way to another', async () => {
  let [opened, refused] = [0, 0];
  for (let count = 0; count < clients; count++) {
    await openVhost('greedy')
      .then((publish) => publish())
      .then(
        () => opened++,
        () => refused++,
      );
  }
  expect(opened).toBeGreaterThan(clients / 2);
  expect(refused).toBeGreaterThan(0);
  const publishModestly = await openVhost('modest');
  await publishModestly();
  expect(await node.metric('wherry_limit_refusals_total', { limit: 'node_connections' })).toBe(
    refused,
  );
});
