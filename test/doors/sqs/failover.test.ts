import { expect, test } from 'vitest';
import { newQueue, startReceive, useFollower } from './clients.js';

const { cluster, clients } = await useFollower();

test('a one-hour visibility timeout, its handle and deduplication outlive the leader', async () => {
  const standard = await newQueue(clients.JSON);
  const fifo = await newQueue(clients.JSON, {
    FifoQueue: 'true',
    ContentBasedDeduplication: 'true',
  });
  await standard.send('first');
  for (const body of ['first', 'second']) await fifo.send(body, { MessageGroupId: 'g' });
  const [hidden, head] = [
    await standard.next({ VisibilityTimeout: 3600 }),
    await fifo.next({ VisibilityTimeout: 3600 }),
  ];

  const leader = await cluster.leader();
  await leader.kill();
  await standard.send('later');
  await fifo.send('first', { MessageGroupId: 'g' });
  expect([await standard.bodies(), await fifo.bodies()]).toEqual([['later'], []]);
  await standard.hide(hidden, 0);
  expect(await standard.next()).toMatchObject({
    Body: 'first',
    Attributes: { ApproximateReceiveCount: '2' },
  });
  await fifo.delete(head);
  expect(await fifo.bodies()).toEqual(['second']);
  await leader.start();
  await cluster.ready();
});

test('a stopping node answers its long polls', async () => {
  const { QueueUrl } = await newQueue(clients.JSON);
  const node = await cluster.follower();
  const { reply } = await startReceive(node.httpUrl, { QueueUrl, WaitTimeSeconds: 20 });
  await node.stop();
  expect(await reply).toEqual({});
});
