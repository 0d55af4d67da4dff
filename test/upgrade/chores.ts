import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect } from 'vitest';
import type { Client } from '../../src/client/index.js';
import { uniqueName } from '../support/index.js';

// What apply does differently from feature level 2, and must not before.

export const WAIT = { timeout: 30_000, interval: 50 };

export async function doChores(client: Client) {
  const chores = [meetQuota, overflow, timeOutAndRedrive, expireIntoFilters, seek, push, replace];
  await Promise.all(chores.map((chore) => chore(client.inNamespace(uniqueName(chore.name)))));
}

async function statsOf(client: Client, name: string) {
  return (await client.describeSubscription(name)).stats;
}

async function meetQuota(client: Client) {
  const { namespace } = await client.createSubscription('tight');
  await client.setNamespace(namespace, { maxBytes: 20_000 });
  const send = () =>
    client.publish({ subscription: 'tight' }, 'x'.repeat(8000), { attributes: { a: 'b' } });
  const outcomes = await Promise.allSettled([send(), send(), send(), send()]);
  expect(outcomes[0].status).toBe('fulfilled');
  expect(outcomes[3]).toMatchObject({
    reason: { code: 'REFUSED', message: expect.stringContaining('quota') },
  });
  expect(await client.purge('tight')).toBe(outcomes.filter((each) => 'value' in each).length);
}

async function overflow(client: Client) {
  await client.createSubscription('spill');
  const deadLetter = { subscription: 'spill' };
  await client.createSubscription('oldest', {
    maxMessages: 1,
    overflow: 'drop-oldest',
    deadLetter,
  });
  await client.createSubscription('full', { maxMessages: 1 });
  for (const body of 'ab') await client.publish({ subscription: 'oldest' }, body);
  await client.publish({ subscription: 'full' }, 'a');
  await expect(client.publish({ subscription: 'full' }, 'b')).rejects.toThrow('full');
  await expect.poll(() => statsOf(client, 'spill'), WAIT).toMatchObject({ ready: 1 });
}

async function timeOutAndRedrive(client: Client) {
  await client.createSubscription('fragile', { ordered: true, deadLetter: { maxAttempts: 1 } });
  await client.createSubscription('target');
  for (const key of 'ab')
    await client.publish({ subscription: 'fragile' }, key, { orderingKey: key });
  expect(await client.pull('fragile', { maxMessages: 2, leaseMs: 50 })).toHaveLength(2);
  await expect.poll(() => statsOf(client, 'fragile'), WAIT).toMatchObject({ parked: 2 });
  await client.publish({ subscription: 'fragile' }, 'healthy');
  await client.redrive('fragile', { targetSubscription: 'target' });
  await expect.poll(() => statsOf(client, 'fragile'), WAIT).toMatchObject({ parked: 0 });
  expect((await client.peek('target')).slice(0, 2)).toMatchObject([
    { orderingKey: 'a' },
    { orderingKey: 'b' },
  ]);
}

async function expireIntoFilters(client: Client) {
  const topic = 'expired';
  await client.createTopic(topic);
  await client.createSubscription('all', { topic });
  const byReason = { attribute: 'x-first-death-reason', equals: 'expired' };
  await client.createSubscription('by-reason', { topic, filter: byReason });
  await client.createSubscription('by-path', { topic, filter: { body: ['a.b'], equals: 1 } });
  await client.createSubscription('brief', { messageTtlMs: 20, deadLetter: { topic } });
  await client.publish({ subscription: 'brief' }, '{"a":{"b":1}}');
  await expect.poll(() => statsOf(client, 'all'), WAIT).toMatchObject({ ready: 1 });
}

async function seek(client: Client) {
  await client.createTopic('history', { retentionMs: 600_000 });
  await client.createSubscription('reader', { topic: 'history' });
  await client.createSnapshot('start', { subscription: 'reader' });
  for (const body of 'abc') await client.publish('history', body);
  for (const target of ['beginning' as const, { snapshot: 'start' }]) {
    await client.commit({ ack: await client.pull('reader', { maxMessages: 3 }) });
    expect(await statsOf(client, 'reader')).toMatchObject({ backlogMessages: 0 });
    await client.seek('reader', target);
    expect(await statsOf(client, 'reader')).toMatchObject({ ready: 3 });
  }
}

async function replace(client: Client) {
  await client.createTopic('t', { retentionMs: 5000 });
  await client.createSubscription('s', { maxMessages: 5 });
  const topic = await client.updateTopic('t', {}, { replace: true });
  const subscription = await client.updateSubscription('s', {}, { replace: true });
  expect(topic.settings.retentionMs ?? subscription.settings.maxMessages).toBeUndefined();
}

async function push(client: Client) {
  let calls = 0;
  const server = createServer((_, response) => response.writeHead(calls++ ? 200 : 500).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  await client.createSubscription('hook', { push: { url }, retry: { minBackoffMs: 10 } });
  await client.publish({ subscription: 'hook' }, 'a');
  await expect
    .poll(() => statsOf(client, 'hook'), WAIT)
    .toMatchObject({ backlogMessages: 0, totals: { acked: 1 } })
    .finally(() => server.close());
  expect(calls).toBeGreaterThan(1);
}

/** With this release's SDK, whichever release its node runs. */
export async function expectNewRefused(root: Client) {
  const client = root.inNamespace(uniqueName('early'));
  const { namespace } = await client.createSubscription('s');
  await client.createTopic('t');
  await client.setNamespace(namespace, { maxBytes: 20_000 });
  await client.users.set('early');
  const permission = { namespace, name: 's', rights: ['publish' as const] };
  const attempts = [
    () => client.createSubscription('placed', { placement: 'billing' }),
    () => client.updateSubscription('s', { placement: 'billing' }),
    () => client.createSubscription('f', { topic: 't', filter: { field: 'subject', equals: 'a' } }),
    () => client.createTopic('stream', { partitions: 2 }),
    () => client.setNamespace(namespace, { limits: { maxConnections: 5 } }),
    () => client.consume('s', () => {}, { parked: true }).ready,
    () => client.users.set('early', { permissions: [{ ...permission, kind: 'topic' }] }),
    () => client.users.set('early', { permissions: [{ ...permission, rights: ['watch'] }] }),
    () => client.users.addCredential('early', { kind: 'oidc', id: 'sub=a' }),
    () => client.createTopic('hashed', { kind: 'hash' }),
    () => client.setKeyState('s', 'key', 'state'),
  ];
  for (const attempt of attempts) {
    await expect(attempt(), String(attempt)).rejects.toMatchObject({
      code: 'PRECONDITION',
      message: expect.stringContaining('once every node has been upgraded'),
    });
  }
  expect(await client.listNamespaces()).toContainEqual(
    expect.objectContaining({ name: namespace, maxBytes: 20_000 }),
  );
}
