import { afterEach, expect, test } from 'vitest';
import { useCluster } from '../../support/index.js';
import { bodiesOf, collect, declare, drain, expectReady, open, send } from './support/amqp.js';
import { openStomp } from './support/stomp.js';
import { PATIENCE, targetOf } from './support/target.js';

const cluster = await useCluster();

afterEach(async () => {
  for (const node of cluster.nodes) if (!node.running) await node.start();
  await cluster.ready();
});

test('connections to a survivor stay open through a leader kill, and keep publish order', async () => {
  const [leader, survivor] = [await cluster.leader(), targetOf(await cluster.follower())];
  const [publisher, consumer, stomp] = [
    await open(survivor),
    await open(survivor),
    await openStomp(survivor),
  ];
  const [queue, stompQueue] = [await declare(publisher.channel), await declare(publisher.channel)];
  const received: string[] = [];
  await consumer.channel.prefetch(50);
  await consumer.channel.consume(queue, (message) => {
    received.push(String(message!.content));
    consumer.channel.ack(message!);
  });
  const subscription = await stomp.subscribe(`/queue/${stompQueue}`);
  const bodies = Array.from({ length: 1000 }, (_, index) => String(index));
  const pending = [];
  for (const body of bodies) {
    publisher.channel.sendToQueue(queue, Buffer.from(body));
    pending.push(stomp.send(`/queue/${stompQueue}`, body));
    if (body === '400') pending.push(leader.kill());
    await new Promise(setImmediate);
  }
  await Promise.all([publisher.channel.waitForConfirms(), ...pending]);
  await expect.poll(() => received.length, PATIENCE).toBe(bodies.length);
  expect(received).toEqual(bodies);
  expect(await subscription.reach(bodies.length)).toEqual(bodies);
  expect([...publisher.errors, ...consumer.errors]).toEqual([]);
});

test("a dead node's exclusive queues go, and its unacked messages return", async () => {
  const victim = await cluster.follower();
  const [lost, { channel, newChannel }] = [
    await open(targetOf(victim)),
    await open(targetOf(await cluster.leader())),
  ];
  const [queue, exclusive] = [
    await declare(channel),
    await declare(lost.channel, {}, { exclusive: true }),
  ];
  await send(channel, queue, ['a', 'b']);
  await (await collect(lost.channel, queue)).reach(2);
  await victim.kill();
  const messages = await (await collect(channel, queue)).reach(2);
  expect([bodiesOf(messages), messages[0]!.fields.redelivered]).toEqual([['a', 'b'], true]);
  const check = async () => (await newChannel()).checkQueue(exclusive).catch(({ code }) => code);
  await expect.poll(check, PATIENCE).toBe(404);
});

test('a stopping node tells its clients, and hands back their messages', async () => {
  const leaving = await cluster.follower();
  const [client, stomp] = [await open(targetOf(leaving)), await openStomp(targetOf(leaving))];
  const { channel } = await open(targetOf(await cluster.leader()));
  const queue = await declare(channel);
  await send(channel, queue, ['a']);
  await (await collect(client.channel, queue)).reach(1);
  const closed = new Promise((resolve) => client.connection.on('close', resolve));
  await leaving.stop();
  expect(await closed).toMatchObject({ code: 320 });
  expect((await stomp.failure).body).toContain('CONNECTION_FORCED');
  await expectReady(channel, queue, 1);
  expect(await drain(channel, queue)).toEqual(['a']);
});
