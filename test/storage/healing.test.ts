import { closeSync, openSync, readdirSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import type { LocalNode } from '../../cluster/index.js';
import { connect } from '../../src/client/index.js';
import { nodeDisk } from '../../src/storage/index.js';
import { useCluster } from '../support/index.js';

const MIB = 2 ** 20;
const settings = {
  doors: 'grpc',
  segmentBytes: MIB,
  trailBytes: 2 * MIB,
  reserveBytes: MIB,
  checkpointMs: 100,
  maintainMs: 50,
  // So that it is a delivery that meets the damage.
  scrubBytes: 1,
  cacheBytes: 4096,
};
const cluster = await useCluster({ nodes: 3, settings });
const until = (read) => expect.poll(read, { timeout: 60_000, interval: 50 });
const bodyOf = (name: string, bytes = 20_000) => `<${name}>`.padEnd(bytes, '.');
const linesOf = (node: LocalNode, text: string) =>
  node
    .log()
    .split('\n')
    .filter((line) => line.includes(text));

async function clientOf(addresses = cluster.addresses) {
  const client = await connect(addresses, { discover: false });
  onTestFinished(() => client.close());
  return client;
}

async function newQueue(name: string) {
  const client = await clientOf();
  await client.createTopic(name);
  await client.createSubscription(name, { topic: name });
  return client;
}

async function take(client, queue: string, count: number) {
  const bodies: string[] = [];
  while (bodies.length < count) {
    const pulled = await client.pull(queue, { maxMessages: count - bodies.length, waitMs: 1000 });
    await Promise.all(pulled.map((message) => message.ack()));
    bodies.push(...pulled.map((message) => Buffer.from(message.data).toString()));
  }
  return bodies;
}

function flipBit(node: LocalNode, text: string) {
  const directory = join(node.dataDir, 'data');
  const paths = readdirSync(directory).filter((name) => name.endsWith('.segment'));
  const path = paths
    .map((name) => join(directory, name))
    .find((at) => readFileSync(at).includes(text))!;
  const fd = openSync(path, 'r+');
  writeSync(fd, '=', readFileSync(path).indexOf(text));
  closeSync(fd);
}

test('each node meets a damaged message as it delivers, and its client notices nothing', async () => {
  const client = await newQueue('damaged');
  const bodies = cluster.nodes.map(({ name }) => bodyOf(`for ${name}`));
  for (const body of [...bodies, bodyOf('last')]) await client.publish('damaged', body);
  const { leader, term } = await client.cluster.status();
  for (const [position, node] of cluster.nodes.entries()) {
    await (await clientOf([cluster.addresses[position]])).getSubscription('damaged');
    flipBit(node, `<for ${node.name}>`);
  }
  for (const [position, node] of cluster.nodes.entries()) {
    const local = await clientOf([cluster.addresses[position]]);
    const [message] = await local.pull('damaged', { maxMessages: 1 });
    expect([Buffer.from(message.data).toString(), message.attempt]).toEqual([bodies[position], 1]);
    await message.ack();
    await until(() => linesOf(node, 'Mended the log')).toHaveLength(1);
  }
  expect(await client.cluster.status()).toMatchObject({ leader, term });
});

test('a follower that returns fetches only what it lacks, and disks then follow live bytes', async () => {
  const client = await newQueue('kept');
  await newQueue('passing');
  const kept = Array.from({ length: 300 }, (_, n) => bodyOf(`kept ${n}`));
  const keep = (bodies: string[]) =>
    Promise.all(bodies.map((body) => client.publish('kept', body)));
  await keep(kept.slice(0, 280));
  const follower = await cluster.follower();
  await (
    await clientOf([cluster.addresses[cluster.nodes.indexOf(follower)]])
  ).getSubscription('kept');
  await follower.stop();
  await keep(kept.slice(280));
  for (let round = 0; round < 12; round++) {
    await client.publish('passing', bodyOf('passing', MIB));
    await take(client, 'passing', 1);
  }
  await follower.start();
  await follower.ready();
  const [installed] = linesOf(follower, 'Installed a snapshot');
  expect(Number(/missingBytes\D+(\d+)/.exec(installed)![1])).toBeLessThan(3 * MIB);

  const local = await clientOf([cluster.addresses[cluster.nodes.indexOf(follower)]]);
  expect((await take(local, 'kept', 300)).sort()).toEqual(kept.sort());
  for (const { dataDir } of cluster.nodes) {
    await until(() => nodeDisk.usage(dataDir)).toBeLessThan(
      settings.trailBytes + settings.reserveBytes,
    );
  }
});

test('a namespace whose name starts with the last character of Unicode keeps its quota', async () => {
  const name = '\u{10ffff}z';
  const client = await clientOf();
  await client.setNamespace(name, { maxBytes: 12_345 });
  const follower = await cluster.follower();
  const local = await clientOf([cluster.addresses[cluster.nodes.indexOf(follower)]]);
  await local.listNamespaces();
  // Only a row that has been saved is read by a scan, and not replayed.
  const applied = (await follower.metric('wherry_raft_applied_index'))!;
  await until(() => follower.metric('wherry_replica_checkpoint_index')).toBeGreaterThanOrEqual(
    applied,
  );
  await follower.stop();
  await follower.start();
  await follower.ready();
  expect(await local.listNamespaces()).toContainEqual(
    expect.objectContaining({ name, maxBytes: 12_345 }),
  );
});
