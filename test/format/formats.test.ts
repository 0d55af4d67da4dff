import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { SQS } from '@aws-sdk/client-sqs';
import { PubSub } from '@google-cloud/pubsub';
import amqp from 'amqplib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createCluster } from '../../cluster/index.js';
import { connect } from '../../src/client/index.js';
import { runWherry } from '../support/index.js';
import { awsOptions, OLD_CLOCK, SHARDED } from './launch.js';

const WAIT = { timeout: 30_000 };
const texts = (messages) => messages.map(({ data }) => data.toString());

async function startOn(settings, prepare) {
  const cluster = await createCluster({ nodes: 1, execArgv: OLD_CLOCK, settings });
  onTestFinished(() => cluster.close());
  const [node] = cluster.nodes;
  await prepare(node.dataDir);
  await cluster.start();
  return node;
}

async function expectRouting(client, namespace) {
  const names = (await client.listSubscriptions()).map(({ name }) => name);
  expect(names).toEqual(['dead', 'europe', 'fragile', 'kept', 'rabbit', 'strays', 'work']);
  expect(await client.listNamespaces()).toContainEqual(
    expect.objectContaining({ name: namespace, maxBytes: 1e9 }),
  );
  expect(await client.peek('europe')).toMatchObject([
    { data: Buffer.from('from eu'), routingKey: 'order.new', attributes: { region: 'eu' } },
  ]);
  const publish = (text, region, deduplicationId?) =>
    client.publish('orders', text, {
      routingKey: 'order.x',
      attributes: { region },
      deduplicationId,
    });
  const [{ id }] = await client.peek('europe');
  expect(await publish('again', 'eu', 'eu')).toMatchObject({ id, outcome: 'duplicate' });
  await publish('new stray', 'us');
  expect(texts(await client.peek('strays'))).toEqual(['from us', 'new stray']);

  expect(await client.listSnapshots()).toMatchObject([
    { name: 'start', settings: { lifetimeMs: 2_592_000_000 } },
  ]);
  await client.purge('europe');
  await client.seek('europe', { snapshot: 'start' });
  expect(texts(await client.peek('europe'))).toEqual(['from eu']);
  await client.createSubscription('late', { topic: 'orders', key: '#', startAt: 'beginning' });
  expect(texts(await client.peek('late'))).toEqual(['from eu', 'from us', 'new stray']);
}

async function expectStates(client) {
  expect(await client.describeSubscription('work')).toMatchObject({
    settings: { ordered: true, ackDeadlineMs: 45_000 },
    stats: { totals: { published: 7, acked: 1 } },
  });
  await client.publish({ subscription: 'work' }, 'last of its key', { orderingKey: 'k' });
  expect((await client.peek('work')).map(({ data, state }) => `${data}: ${state}`)).toEqual([
    'parked: parked',
    'leased: leased',
    'blocked: blocked',
    'delayed: delayed',
    'ready: ready',
    'urgent: ready',
    'last of its key: blocked',
  ]);
  expect(texts(await client.pull('work', { maxMessages: 9 }))).toEqual(['urgent', 'ready']);
  expect(await client.peek('kept')).toEqual([]);
  await client.seek('kept', 'beginning');
  expect(texts(await client.peek('kept'))).toEqual(['retained']);
  expect(texts(await client.peek('fragile'))).toEqual(['redriven']);
  expect(await client.peek('dead')).toMatchObject([
    { data: Buffer.from('dead letter'), deaths: [{ subscription: 'fragile', error: 'broken' }] },
  ]);
}

async function expectNamespace(node, namespace) {
  const client = await connect(node.address, { namespace });
  await expectRouting(client, namespace);
  await expectStates(client);
  const password = { kind: 'password', secret: 'not a real secret' } as const;
  expect(await client.users.findCredential(namespace, password)).toMatchObject({
    kind: 'password',
  });
  await client.close();

  const connection = await amqp.connect(`${node.amqpUrl}/${namespace}`);
  const channel = await connection.createChannel();
  await channel.assertQueue('rabbit', { durable: true, arguments: { 'x-max-priority': 5 } });
  expect(await channel.get('rabbit')).toMatchObject({
    content: Buffer.from('by amqp'),
    properties: { appId: 'app', headers: { tries: 3 } },
  });
  await connection.close();
}

async function expectClouds(node) {
  const sqs = new SQS(awsOptions(node));
  const { QueueUrl } = await sqs.getQueueUrl({ QueueName: 'amazon' });
  expect((await sqs.listQueueTags({ QueueUrl })).Tags).toEqual({ team: 'a' });
  const { Messages } = await sqs.receiveMessage({ QueueUrl });
  expect(JSON.parse(Messages[0].Body)).toMatchObject({ Subject: 'subject', Message: 'by sns' });
  sqs.destroy();

  const pubsub = new PubSub({ apiEndpoint: node.address, projectId: 'google' });
  const topic = pubsub.topic('rows');
  expect((await topic.getMetadata())[0].labels).toEqual({ team: 'g' });
  await expect(topic.publishMessage({ json: { id: 'text' } })).rejects.toMatchObject({ code: 3 });
  await topic.publishMessage({ json: { id: 2 } });
  await pubsub.close();
  const client = await connect(node.address, { namespace: 'google' });
  expect(texts(await client.peek('readers'))).toEqual(['{"id":1}', '{"id":2}']);
  await client.close();
}

async function read(client, topic, options = {}) {
  const messages = [];
  for await (const each of client.read(topic, { follow: false, ...options })) messages.push(each);
  return messages;
}

async function expectLevel2(node, name, { shards = 1 }) {
  const client = await connect(node.address, { namespace: `${name}-2` });
  expect(texts(await read(client, 'clicks'))).toEqual(['read', 'unread']);
  expect(await client.listGroups()).toMatchObject([
    { name: 'reports', offsets: [{ offset: 2, metadata: 'm', lag: 1 }] },
  ]);
  await client.publish('latest', 'other', { orderingKey: 'j' });
  await expect
    .poll(async () => texts(await read(client, 'latest')), WAIT)
    .toEqual(['new', 'other']);

  expect(await client.getSubscription('governed')).toMatchObject({
    settings: { maxMessages: 7, placement: 'label' },
    policy: { name: 'short' },
  });
  expect(await client.getKeyState('governed', 'k')).toEqual(Buffer.from('state'));
  const [{ position }, ...others] = await client.peek('governed');
  expect([await client.pull('governed', { deferred: [position] }), others]).toMatchObject([
    [{ data: Buffer.from('deferred'), attributes: { why: 'later' } }],
    [],
  ]);

  for (const shard of shards > 1 ? [0, 1] : []) {
    expect((await client.describeSubscription(`in-${shard}`)).shards).toEqual([shard]);
    expect(texts(await client.peek(`in-${shard}`))).toEqual(['before', 'after']);
  }

  const kafka = client.inNamespace('default');
  const headers = ['1', '2'].map((value) => ({ name: 'h', value: Buffer.from(value) }));
  // Files that were copied may be old, so the transaction that they hold open is aborted.
  await expect
    .poll(() => kafka.listPartitions(name), { timeout: 30_000 })
    .toMatchObject([{ stableOffset: 3, endOffset: 3 }]);
  expect(await read(kafka, name)).toMatchObject([{ data: Buffer.from('committed'), headers }]);
  expect(texts(await kafka.peek(name))).toEqual(['committed']);
  expect((await kafka.describeGroup(name)).offsets).toHaveLength(1);
  await client.close();
}

describe.each([
  ['1', {}],
  ['2', {}],
  ['2-sharded', SHARDED],
])('format %s', (format, settings: Partial<typeof SHARDED>) => {
  const stored = (name) => join(import.meta.dirname, format, name);
  const env = { WHERRY_ENCRYPTION_KEY_FILE: settings.encryptionKeyFile ?? '' };

  async function expectAll(node, namespaces) {
    for (const namespace of namespaces) {
      await expectNamespace(node, namespace);
      if (format !== '1') await expectLevel2(node, namespace, settings);
    }
    await expectClouds(node);
  }

  test('a data directory gives up all that its rows and its log hold', async () => {
    const node = await startOn(settings, async (dataDir) => {
      cpSync(stored('node'), dataDir, { recursive: true });
    });
    await expectAll(node, ['saved', 'logged']);
    await node.stop();
    const verified = await runWherry(['verify', '--data-dir', node.dataDir], { env });
    expect(verified).toMatchObject({ code: 0 });
  });

  test('so does a backup', async () => {
    const node = await startOn(settings, async (dataDir) => {
      const args = ['restore', stored('backup'), '--data-dir', dataDir, '--name', 'n1'];
      const options = { env: { ...env, NODE_OPTIONS: OLD_CLOCK.join('=') } };
      expect(await runWherry(args, options)).toMatchObject({ code: 0 });
    });
    await expectAll(node, ['saved']);
  });
});
