import { expect } from 'vitest';
import type { Client } from '../../src/client/index.js';
import { uniqueName } from '../support/index.js';

// What apply does differently from feature level 2, and must not before.

export const WAIT = { timeout: 30_000, interval: 50 };

export async function doChores(client: Client) {
  const chores = [meetQuota, overflow, timeOutAndRedrive, expireIntoFilters, seek];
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
