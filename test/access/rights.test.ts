import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { createCluster } from '../../cluster/index.js';
import { connect } from '../../src/client/index.js';
import { runWherry } from '../support/index.js';
import { expectCode, WAIT } from './support.js';

// Release 0.1 wrote this directory. Its user "saved" has consume in the namespace of that name.
const cluster = await createCluster({ nodes: 1, secure: true, settings: { doors: 'grpc' } });
afterAll(() => cluster.close());
const [node] = cluster.nodes;
beforeAll(async () => {
  cpSync('test/format/1/node', node.dataDir, { recursive: true });
  await cluster.start();
  await vi.waitUntil(async () => (await node.metric('wherry_feature_level')) === 2, WAIT);
});

async function open(token = cluster.clientOptions.token) {
  const client = await connect(node.address, {
    ...cluster.clientOptions,
    token,
    namespace: 'saved',
  });
  onTestFinished(() => client.close({ timeoutMs: 0 }));
  return client;
}

test("release 0.1's consume purges and seeks until it is granted anew", async () => {
  const { users } = await open();
  const user = await open((await users.addCredential('saved')).secret);
  const permissions = [{ namespace: 'saved', rights: ['consume'] as const }];
  const file = join(cluster.dir, 'users.json');
  writeFileSync(file, JSON.stringify({ users: { saved: { permissions } } }));
  const { caFile, adminTokenFile } = cluster.secrets!;
  const applied = await runWherry([
    'apply',
    file,
    '-a',
    node.address,
    '--ca-file',
    caFile,
    '--token-file',
    adminTokenFile,
  ]);
  expect(applied).toMatchObject({ code: 0 });
  await user.purge('strays');
  await user.seek('kept', 'beginning');
  await users.set('saved', { permissions });
  await expectCode(user.purge('strays'), 'FORBIDDEN');
  await expectCode(user.seek('kept', 'beginning'), 'FORBIDDEN');
});

test('a watcher sees counts and consumers, and nothing that a message holds', async () => {
  const admin = await open();
  await admin.users.set('monitor', { permissions: [{ namespace: '*', rights: ['watch'] }] });
  const watcher = await open((await admin.users.addCredential('monitor')).secret);
  await admin.createSubscription('watched', { ordered: true });
  await admin.publish({ subscription: 'watched' }, 'hush', { orderingKey: 'hush' });
  admin.consume('watched', (message) => message.reject('cannot parse hush'));
  const described = async (client) => JSON.stringify(await client.describeSubscription('watched'));
  await expect.poll(() => described(admin), WAIT).toContain('cannot parse hush');
  expect(await described(watcher)).toMatch(/"consumers":\[\{/);
  expect(await described(watcher)).not.toContain('hush');
  await expectCode(watcher.peek('watched'), 'FORBIDDEN');
});
