import { expect, test } from 'vitest';
import type { Message } from '../../src/client/index.js';
import { useCluster } from '../support/index.js';
import { AT_ONCE, open, queue, statsOf, take, untilStats } from './support.js';

const cluster = await useCluster({ nodes: 1, settings: { doors: 'grpc' } });
const fresh = () => open(cluster.addresses);
const FAILED = { code: 'INTERNAL', resource: 'responder', message: 'out of rope' };
const ABSENT = { code: 'NOT_FOUND', resource: 'consumer' };
const fail = () => {
  throw new Error('out of rope');
};

test.each([
  ['throws', 'consume', fail, {}, { acked: 1 }, 0],
  ['throws in a batch', 'consumeBatches', async () => fail(), {}, { acked: 1 }, 0],
  ['throws under a dead-letter policy', 'consume', fail, { deadLetter: { maxAttempts: 5 } }, {}, 1],
  ['rejects', 'consume', (message: Message) => message.reject('out of rope'), {}, {}, 1],
] as const)(
  'a responder that %s runs once, and its caller gets the error',
  async (_, verb, handle, settings, totals, parked) => {
    const broker = await queue(await fresh(), { retry: AT_ONCE, ...settings });
    await broker[verb]('s', handle as never).ready;
    await expect(broker.request('t', '')).rejects.toMatchObject(FAILED);
    await untilStats(broker, {
      backlogMessages: parked,
      parked,
      totals: { delivered: 1, ...totals },
    });
  },
);

test('a nack, and any message that request() did not send, still comes again', async () => {
  const broker = await queue(await fresh(), { retry: AT_ONCE });
  await broker.createSubscription('replies');
  broker.consume('s', (message) => {
    if (message.attempt > 1) return message.reply('second');
    return message.replyTo === 'replies' ? fail() : message.nack();
  });
  expect(String((await broker.request('t', '')).data)).toBe('second');
  await broker.publish('t', '', { replyTo: 'replies', correlationId: '1' });
  expect(String((await take(broker, 1, 'replies'))[0]!.data)).toBe('second');
});

test('with nobody there a request fails, and is not left to run later', async () => {
  const broker = await fresh();
  await broker.createTopic('t', { kind: 'direct' });
  await broker.createSubscription('s', { topic: 't', key: 'idle' });
  await broker.createSubscription('busy', { topic: 't', key: 'busy' });
  const consumer = broker.consume('busy', (message) => message.reply('here'));
  const ask = (routingKey: string) => broker.request('t', '', { routingKey });
  expect(await Promise.allSettled([ask('idle'), ask('busy')])).toMatchObject([
    { reason: ABSENT },
    { status: 'fulfilled' },
  ]);
  await consumer.close();
  await expect(broker.request({ subscription: 'busy' }, '')).rejects.toMatchObject(ABSENT);
  expect((await statsOf(broker)).totals.published).toBe(0);
});

test('a request can wait for a responder, and one that pulls counts', async () => {
  const broker = await queue(await fresh());
  for (const options of [{ waitForResponder: true }, {}]) {
    const reply = broker.request('t', '', options);
    await untilStats(broker, { ready: 1 });
    const [request] = await take(broker);
    await Promise.all([request!.reply('late'), request!.ack()]);
    expect(String((await reply).data)).toBe('late');
  }
});
