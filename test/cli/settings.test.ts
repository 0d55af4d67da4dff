// Every setting can be reached, none is wiped in passing, and none is taken only to be ignored.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect as connectAmqp } from 'amqplib';
import { expect, onTestFinished, test } from 'vitest';
import { SLOW, take, waiting } from '../client/support.js';
import { runWherry, tempDir, useCluster } from '../support/index.js';
import { useNamespaces } from './support.js';

const fresh = await useNamespaces('grpc,amqp');
const secured = await useCluster({ nodes: 1, secure: true, settings: { doors: 'grpc' } });

const TOPIC = {
  schema: { name: 'order', binary: true, firstRevision: 'a' },
  maxMessageBytes: 2048,
  deduplicateByContent: true,
  deduplicatePerKey: true,
};
const SUBSCRIPTION = {
  maxMessageBytes: 1024,
  consumerTimeoutMs: 60_000,
  detached: true,
  rotateKeys: true,
  retroactiveDelay: true,
  deduplicateByContent: true,
  deduplicatePerKey: true,
  deduplicateRouted: true,
  freeReturns: true,
  pullWaitMs: 5000,
  deadLetterSources: [],
};

test("other protocols' settings outlast whatever does not name them, and are exported", async () => {
  const { client, wherry } = fresh();
  await client.createTopic('t', TOPIC);
  await client.createSubscription('s', SUBSCRIPTION);
  await client.updateTopic('t', { internal: true }, { replace: true });
  await client.updateSubscription('s', { delayMs: 5 }, { replace: true });
  await wherry('apply -', 'topics: { t: }\nsubscriptions: { s: { ackDeadline: 1m } }');
  await wherry('topic update t --schema-last-revision b');
  const copy = fresh();
  await copy.wherry('apply -', await wherry('export'));
  expect((await copy.client.getTopic('t')).settings).toMatchObject({
    ...TOPIC,
    schema: { ...TOPIC.schema, lastRevision: 'b' },
  });
  const { settings } = await copy.client.getSubscription('s');
  expect(settings).toMatchObject({ ...SUBSCRIPTION, ackDeadlineMs: 60_000 });

  const file = 'subscriptions: { s: { detached: false, deadLetterSources: [a, b] } }';
  await wherry('apply -', file);
  const changed = (await client.getSubscription('s')).settings;
  expect([changed.detached, changed.deadLetterSources]).toEqual([undefined, ['a', 'b']]);
});

test('an export of release 0.1 keeps the settings that its extras held', async () => {
  const { client, wherry } = fresh();
  const sqs = btoa('{"ContentBasedDeduplication":"true","MaximumMessageSize":"2048"}');
  const file = `subscriptions: { q.fifo: { guarantee: exactly-once, ordered: true, extras: { sqs: "${sqs}" } } }`;
  await wherry('apply -', file);
  const { settings } = await client.getSubscription('q.fifo');
  expect(settings).toMatchObject({ deduplicateByContent: true, maxMessageBytes: 2048 });
  await client.updateSubscription(
    'q.fifo',
    Object.fromEntries(Object.keys(SUBSCRIPTION).map((key) => [key, null])),
  );
  expect(await wherry('apply -', await wherry('export'))).toBe('Nothing to change.\n');
});

test('updates that read the settings first do not overwrite one another', async () => {
  const { client } = fresh();
  await client.createSubscription('s');
  const raise = () =>
    client.updateSubscription('s', ({ delayMs = 0 }) => ({ delayMs: delayMs + 1 }));
  await Promise.all(Array.from({ length: 5 }, raise));
  expect((await client.getSubscription('s')).settings.delayMs).toBe(5);
});

test("a namespace's quota and limits are set apart, and exported", async () => {
  const { client, wherry, namespace } = fresh();
  const find = async () => (await client.listNamespaces()).find(({ name }) => name === namespace);
  await client.setNamespace(namespace, { maxBytes: 1e6 });
  await wherry('apply -', 'limits: { maxSubscriptions: 7, maxConnections: 0 }');
  await wherry(`namespace limit ${namespace} --max-bytes-per-second 1MB`);
  expect(await find()).toMatchObject({ maxBytes: 1e6 });
  await client.setNamespace(namespace, { maxBytes: 2e6 });
  const limits = { maxSubscriptions: 7, maxBytesPerSecond: 1e6 };
  expect(await find()).toMatchObject({ maxBytes: 2e6, limits });
  const all = JSON.parse(await wherry('export --all-namespaces --json'));
  expect(all).toContainEqual(expect.objectContaining({ namespace, quota: 2e6, limits }));
});

test("a user's limits outlast other changes, and a credential's id is called an id", async () => {
  const { caFile, adminTokenFile } = secured.secrets!;
  const env = {
    WHERRY_ADDRESS: secured.addresses.join(),
    WHERRY_CA_FILE: caFile,
    WHERRY_TOKEN_FILE: adminTokenFile,
  };
  const wherry = async (line: string, input = '') =>
    (await runWherry(line.split(' '), { env, input })).stdout;
  const file = join(tempDir(), 'password');
  writeFileSync(file, 'correct horse battery staple\n');
  const said = await wherry(
    `user create ann --kind password --secret-file ${file} --max-connections 3`,
  );
  await wherry('apply -', 'users: { ann: { homeNamespace: shop } }');
  const ann = JSON.parse(await wherry('user update ann --max-subscriptions 4 --json'));
  expect(ann).toMatchObject({
    homeNamespace: 'shop',
    limits: { maxConnections: 3, maxSubscriptions: 4 },
  });
  expect(said).toContain(`with the id ${ann.credentials[0].id}.`);
  expect(said).not.toContain('horse');
});

test('an authority is read however its lines end, and any other file is refused by name', async () => {
  const { caFile, adminTokenFile } = secured.secrets!;
  const saved = join(tempDir(), 'ca.crt');
  writeFileSync(saved, readFileSync(caFile, 'utf8').replaceAll('\n', '\r'));
  const env = { WHERRY_ADDRESS: secured.addresses.join(), WHERRY_TOKEN_FILE: adminTokenFile };
  const [good, bad] = await Promise.all(
    [saved, adminTokenFile].map((file) => runWherry(['topic', 'list', '--ca-file', file], { env })),
  );
  expect(good).toMatchObject({ code: 0 });
  expect(bad.stderr).toContain(`${adminTokenFile} holds no certificate`);
});

test.each(['fanout', 'headers'] as const)('a key on a %s topic is refused', async (kind) => {
  const { client, run } = fresh();
  await client.createTopic('t', { kind });
  await client.createSubscription('s');
  const keyed = { topic: 't', key: 'eu' };
  const attempts = await Promise.allSettled([
    client.bind({ ...keyed, subscription: 's' }),
    client.createSubscription('new', keyed),
    client.consume('new', () => {}, { create: keyed, onError() {} }).ready,
  ]);
  for (const attempt of attempts)
    expect(attempt).toMatchObject({ reason: { code: 'INVALID', field: 'key' } });
  const { code, stderr } = await run('apply -', 'subscriptions: { new: { topic: t, key: eu } }');
  expect([code, stderr]).toEqual([1, expect.stringContaining('Nothing was changed')]);
  expect([await client.listBindings(), (await client.listSubscriptions()).length]).toEqual([[], 1]);
});

test("AMQP's key on a fanout exchange survives export and apply", async () => {
  const channelTo = async ({ amqpUrl, namespace }: ReturnType<typeof fresh>) => {
    const connection = await connectAmqp(`${amqpUrl}/${namespace}`);
    onTestFinished(() => connection.close());
    return connection.createChannel();
  };
  const [original, copy] = [fresh(), fresh()];
  const channel = await channelTo(original);
  await channel.assertExchange('t', 'fanout');
  await channel.assertQueue('s');
  await channel.bindQueue('s', 't', 'eu');
  await channel.bindQueue('s', 't', 'us', { note: 1 });
  const exported = await original.wherry('export');
  expect(await original.wherry('apply - --prune', exported)).toBe('Nothing to change.\n');
  await copy.wherry('apply -', exported);
  await (await channelTo(copy)).unbindQueue('s', 't', 'eu');
  expect(await copy.client.listBindings()).toMatchObject([{ key: 'us' }]);
});

test('other options that would do nothing are refused by name', async () => {
  const { client } = fresh();
  await client.createSubscription('s');
  const to = { subscription: 's' };
  const attempts = {
    rewindKeys: client.updateSubscription('s', { rewindKeys: true }),
    deadLetter: client.createSubscription('d', { deadLetter: { routingKey: 'k' } }),
    everything: client.redrive('s', { everything: true }),
    keepPartial: client.publish(to, '', { keepPartial: 'yes' as never }),
    timeoutMs: client.commit({ publish: [{ to, data: '', timeoutMs: 5 } as never] }),
    timeout: client.close({ timeout: 5 } as never),
  };
  expect(await Promise.allSettled(Object.values(attempts))).toMatchObject(
    Object.keys(attempts).map((field) => ({ reason: { code: 'INVALID', field } })),
  );
});

test('a dead-letter target that does not exist is flagged until it does', async () => {
  const { client, run } = fresh();
  const warning = /dead-letter (topic|subscription) "dead" of s does not exist/;
  expect((await run('sub create s --dead-letter-topic dead')).stderr).toMatch(warning);
  expect((await run('sub update s --ack-deadline 1m')).stderr).toMatch(warning);
  const file = 'subscriptions: { s: { deadLetter: { subscription: dead } } }';
  expect((await run('apply -', file)).stderr).toMatch(warning);
  expect((await run('sub describe s')).stdout).toMatch(warning);
  await client.createSubscription('dead');
  expect((await client.describeSubscription('s')).deadLetterTargetMissing).toBe(false);
});

test('a redrive to a target moves what failed, and the rest only if asked', async () => {
  const { client, wherry } = fresh();
  await Promise.all(['s', 'other'].map((name) => client.createSubscription(name)));
  for (const body of ['bad', 'good']) await client.publish({ subscription: 's' }, body);
  await (await take(client))[0]!.reject();
  await client.redrive('s', { targetSubscription: 'other' });
  await expect
    .poll(() => client.describeSubscription('s'), SLOW)
    .toMatchObject({ redrives: [{ state: 'completed' }] });
  expect(await waiting(client, 'other')).toEqual(['bad']);
  await wherry('sub redrive s --to other --everything');
  expect(await waiting(client, 'other')).toEqual(['bad', 'good']);
});
