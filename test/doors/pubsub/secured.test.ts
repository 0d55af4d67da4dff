import { rmSync, writeFileSync } from 'node:fs';
import { afterAll, expect, test, vi } from 'vitest';
import { openPubSub } from '../../access/door-clients.js';
import { useSecured } from '../../access/support.js';
import { uniqueName } from '../../support/index.js';
import { Code, expectFailure } from './clients.js';

// grpc-js takes the name of this file when it loads, and reads it at the first connection.
const rootsFile = await vi.hoisted(async () => {
  const { tmpdir } = await import('node:os');
  return (process.env.GRPC_DEFAULT_SSL_ROOTS_FILE_PATH = `${tmpdir()}/wherry-roots-${process.pid}.crt`);
});
const secured = await useSecured({ settings: { doors: 'grpc,pubsub' } });
const { cluster, ca } = secured;
writeFileSync(rootsFile, ca);
afterAll(() => rmSync(rootsFile));
const open = (token) => openPubSub({ node: cluster.nodes[0], ca, namespace: 'default', token });

test('a setting that promises protection, and would give none, is refused', async () => {
  const pubsub = open(cluster.secrets.adminToken);
  const [topic] = await pubsub.createTopic(uniqueName());
  const [subscription] = await topic.createSubscription(uniqueName());
  const bindings = [{ role: 'roles/pubsub.editor', members: ['user:only@example.com'] }];
  for (const { iam } of [topic, subscription]) {
    await expectFailure(iam.setPolicy({ bindings }), Code.INVALID_ARGUMENT, 'wherry user');
    expect((await iam.getPolicy())[0].bindings).toEqual([]);
    await iam.setPolicy({ bindings: [] });
  }
  await expectFailure(topic.setMetadata({ kmsKeyName: 'key' }), Code.INVALID_ARGUMENT, 'kms');
});

test('a user is told only of the permissions that they have, and of their own topic', async () => {
  const [topic] = await open(cluster.secrets.adminToken).createTopic('orders');
  await topic.createSubscription('billing');
  const as = async (name, right) =>
    open((await secured.user({ namespace: 'default', name, rights: [right] })).token);
  const { iam } = (await as('orders', 'publish')).topic('orders');
  const expected = {
    'pubsub.topics.get': true,
    'pubsub.topics.publish': true,
    'pubsub.topics.attachSubscription': false,
    'pubsub.topics.delete': false,
  };
  expect((await iam.testPermissions(Object.keys(expected)))[0]).toEqual(expected);
  const [billing] = await (await as('billing', 'consume')).subscription('billing').getMetadata();
  expect(billing.topic).toBe(topic.name);
});
