import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import {
  bodiesOf,
  closure,
  collect,
  declare,
  drain,
  expectReady,
  nextMessage,
  open,
  send,
} from '../support/amqp.js';
import { PATIENCE, type Target } from '../support/target.js';

export function consumingScenarios(target: () => Target) {
  async function filled(bodies: string[]) {
    const client = await open(target());
    const queue = await declare(client.channel);
    await send(client.channel, queue, bodies);
    return { ...client, queue };
  }

  describe('consuming', () => {
    test('thousands of messages arrive in order, with tags from 1', async () => {
      const bodies = Array.from({ length: 6000 }, (_, index) => String(index));
      const { channel, queue } = await filled(bodies);
      const messages = await (await collect(channel, queue, { noAck: true })).reach(bodies.length);
      expect(bodiesOf(messages)).toEqual(bodies);
      expect(
        messages.every(
          ({ fields }, index) => fields.deliveryTag === index + 1 && !fields.redelivered,
        ),
      ).toBe(true);
    });

    test('bodies of any size and every property come back', async () => {
      const { channel } = await open(target(), '?frameMax=8192');
      const queue = await declare(channel);
      const properties = {
        contentType: 'text/plain',
        contentEncoding: 'gzip',
        deliveryMode: 2,
        priority: 3,
        correlationId: 'ç',
        replyTo: 'back',
        expiration: '600000',
        messageId: 'id',
        timestamp: 1_700_000_000,
        type: 'kind',
        userId: 'guest',
        appId: 'app',
        headers: {
          text: '🚣',
          number: 1.5,
          yes: true,
          none: null,
          list: [1, 'a'],
          table: { in: Buffer.of(0, 255) },
        },
      };
      for (const size of [0, 1, 8184, 8185, 1_000_000]) {
        const body = randomBytes(size);
        channel.sendToQueue(queue, body, properties);
        const message = await nextMessage(channel, queue);
        expect(message.content.equals(body)).toBe(true);
        expect(message.properties).toEqual(properties);
      }
    });

    test('prefetch holds deliveries back until an ack, and binds only later consumers', async () => {
      const { channel, queue } = await filled(['a', 'b', 'c', 'd', 'e', 'f']);
      await channel.prefetch(2);
      const { messages, reach } = await collect(channel, queue);
      await channel.prefetch(1);
      await reach(2);
      await expectReady(channel, queue, 4);
      channel.ack(messages[1]!, true);
      await reach(4);
      await expectReady(channel, queue, 2);
      expect(bodiesOf(messages)).toEqual(['a', 'b', 'c', 'd']);
    });

    test('a global prefetch is shared by the consumers, and acts at once', async () => {
      const { channel, queue } = await filled(['a', 'b', 'c']);
      const other = await declare(channel);
      await send(channel, other, ['d', 'e', 'f']);
      await channel.prefetch(2, true);
      const consumers = [await collect(channel, queue), await collect(channel, other)];
      const total = async () =>
        (await channel.checkQueue(queue)) && consumers.flatMap(({ messages }) => messages).length;
      await consumers[0]!.reach(2);
      expect(await total()).toBe(2);
      await channel.prefetch(5, true);
      await expect.poll(total, PATIENCE).toBe(5);
      channel.ackAll();
      await expect.poll(total, PATIENCE).toBe(6);
    });

    test('requeued messages keep their place and are marked', async () => {
      const { channel, queue } = await filled(['a', 'b', 'c']);
      await nextMessage(channel, queue);
      channel.nack(await nextMessage(channel, queue), true);
      await expectReady(channel, queue, 3);
      const messages = await (await collect(channel, queue)).reach(3);
      expect(
        messages.map(({ content, fields }) => `${String(content)} ${fields.redelivered}`),
      ).toEqual(['a true', 'b true', 'c false']);
    });

    test('unacked messages outlive a cancel, and return on recover and on closing', async () => {
      const { channel, connection, queue } = await filled(['a', 'b', 'c']);
      const watcher = (await open(target())).channel;
      const { consumerTag, reach } = await collect(channel, queue);
      const [first] = await reach(3);
      await channel.cancel(consumerTag);
      await expectReady(watcher, queue, 0);
      channel.ack(first!);
      await channel.recover();
      await expectReady(watcher, queue, 2);
      await nextMessage(channel, queue);
      await (await collect(channel, queue)).reach(1);
      await channel.close();
      await expectReady(watcher, queue, 2);
      await nextMessage(await connection.createChannel(), queue);
      await connection.close();
      await expectReady(watcher, queue, 2);
      expect(await drain(watcher, queue)).toEqual(['b', 'c']);
    });

    test('a message that is passed on to a missing exchange, and acked, comes back', async () => {
      const { channel, newChannel, queue } = await filled(['a']);
      const message = await nextMessage(channel, queue);
      channel.publish(`${queue}-missing`, '', message.content);
      channel.ack(message);
      expect((await closure(channel)).code).toBe(404);
      expect(bodiesOf([await nextMessage(await newChannel(), queue)])).toEqual(['a']);
    });

    test('a consumer of higher priority is served while it has room', async () => {
      const { channel, queue } = await filled([]);
      await channel.prefetch(2);
      const [low, high] = [
        await collect(channel, queue),
        await collect(channel, queue, { priority: 5 }),
      ];
      await send(channel, queue, ['a', 'b', 'c']);
      expect([bodiesOf(await high.reach(2)), bodiesOf(await low.reach(1))]).toEqual([
        ['a', 'b'],
        ['c'],
      ]);
    });

    test('equal consumers take turns', async () => {
      const { channel, queue } = await filled([]);
      const consumers = [await collect(channel, queue), await collect(channel, queue)];
      await send(channel, queue, ['a', 'b', 'c', 'd', 'e', 'f']);
      for (const { reach } of consumers) expect(await reach(3)).toHaveLength(3);
    });

    test('a consumer hears that its queue was deleted, and may still ack', async () => {
      const { channel, queue } = await filled(['a']);
      const { state, reach } = await collect(channel, queue);
      const [message] = await reach(1);
      await (await open(target())).channel.deleteQueue(queue);
      await expect.poll(() => state.cancelled, PATIENCE).toBe(true);
      channel.ack(message!);
      await channel.checkExchange('amq.direct');
    });

    test('direct reply-to reaches the requester', async () => {
      const { channel: responder, queue } = await filled([]);
      const { channel } = await open(target());
      const replies = await collect(channel, 'amq.rabbitmq.reply-to', { noAck: true });
      await send(channel, queue, ['ping'], {
        replyTo: 'amq.rabbitmq.reply-to',
        correlationId: '7',
      });
      const { replyTo, correlationId } = (await nextMessage(responder, queue)).properties;
      expect(replyTo).toMatch(/^amq\.rabbitmq\.reply-to\../);
      expect(await responder.assertQueue(replyTo)).toMatchObject({
        messageCount: 0,
        consumerCount: 1,
      });
      responder.sendToQueue(replyTo, Buffer.from('pong'), { correlationId });
      const [reply] = await replies.reach(1);
      expect([String(reply!.content), reply!.properties.correlationId]).toEqual(['pong', '7']);
      await channel.close();
      await expect(responder.checkQueue(replyTo)).rejects.toMatchObject({ code: 404 });
    });

    test('what was published without confirms is there after a clean close', async () => {
      const { channel: watcher, queue } = await filled([]);
      const { connection } = await open(target());
      const channel = await connection.createChannel();
      for (let index = 0; index < 500; index++) channel.sendToQueue(queue, Buffer.from('m'));
      await channel.close();
      await expectReady(watcher, queue, 500);
    });
  });
}
