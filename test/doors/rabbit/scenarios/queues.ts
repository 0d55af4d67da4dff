import { describe, expect, test } from 'vitest';
import {
  bodiesOf,
  collect,
  declare,
  declareExchange,
  drain,
  expectReady,
  nextMessage,
  open,
  send,
} from '../support/amqp.js';
import { PATIENCE, type Target } from '../support/target.js';

export function queueScenarios(target: () => Target, rabbitMajor: number) {
  async function withDeadLetters(args: object) {
    const { channel } = await open(target());
    const dead = await declare(channel);
    const exchange = await declareExchange(channel, 'fanout');
    await channel.bindQueue(dead, exchange, '');
    return {
      channel,
      dead,
      exchange,
      queue: await declare(channel, { 'x-dead-letter-exchange': exchange, ...args }),
    };
  }

  describe('queues', () => {
    test('declare, purge and delete count the ready messages', async () => {
      const { channel } = await open(target());
      const queue = await declare(channel);
      await send(channel, queue, ['a', 'b', 'c']);
      const held = await nextMessage(channel, queue);
      expect(held.fields).toMatchObject({ messageCount: 2, exchange: '', routingKey: queue });
      expect(await channel.assertQueue(queue)).toEqual({
        queue,
        messageCount: 2,
        consumerCount: 0,
      });
      expect(await channel.purgeQueue(queue)).toEqual({ messageCount: 2 });
      channel.nack(held);
      await expectReady(channel, queue, 1);
      expect(await channel.deleteQueue(queue)).toEqual({ messageCount: 1 });
      expect(await channel.deleteQueue(queue)).toEqual({ messageCount: 0 });
    });

    test('an exclusive, server-named queue takes publishes from others and ends with its connection', async () => {
      const [owner, other] = [await open(target()), await open(target())];
      const { queue } = await owner.channel.assertQueue('', { exclusive: true });
      expect(queue).toMatch(/^amq\.gen-/);
      await send(other.channel, queue, ['m']);
      expect(await drain(owner.channel, '')).toEqual(['m']);
      for (const use of ['checkQueue', 'get', 'purgeQueue', 'deleteQueue'] as const) {
        await expect((await other.newChannel())[use](queue)).rejects.toMatchObject({ code: 405 });
      }
      await expect(
        (await other.newChannel()).bindQueue(queue, 'amq.direct', 'k'),
      ).rejects.toMatchObject({ code: 405 });
      await owner.connection.close();
      await expect(other.channel.checkQueue(queue)).rejects.toMatchObject({ code: 404 });
    });

    test('an auto-delete queue ends with its last consumer, and not with a get', async () => {
      const { channel } = await open(target());
      const queue = await declare(channel, {}, { autoDelete: true, durable: false });
      await send(channel, queue, ['m']);
      await drain(channel, queue);
      const [first, second] = [await collect(channel, queue), await collect(channel, queue)];
      await channel.cancel(first.consumerTag);
      expect((await channel.checkQueue(queue)).consumerCount).toBe(1);
      await channel.cancel(second.consumerTag);
      await expect(channel.checkQueue(queue)).rejects.toMatchObject({ code: 404 });
    });

    test('an unused queue expires', async () => {
      const { channel } = await open(target());
      const queue = await declare(channel, { 'x-expires': 200 });
      let returned = false;
      channel.on('return', () => (returned = true));
      await expect
        .poll(
          () =>
            send(channel, queue, ['m'], { mandatory: true }).then(
              () => returned,
              () => false,
            ),
          PATIENCE,
        )
        .toBe(true);
    });

    test('priority counts up to the maximum, and not at all without one', async () => {
      const { channel } = await open(target());
      const queues = [await declare(channel, { 'x-max-priority': 5 }), await declare(channel)];
      for (const queue of queues)
        for (const priority of [1, 5, 9, 0])
          await send(channel, queue, [`${priority}`], { priority });
      expect(await drain(channel, queues[0]!)).toEqual(['5', '9', '1', '0']);
      expect(await drain(channel, queues[1]!)).toEqual(['1', '5', '9', '0']);
    });

    test('a full queue dead-letters its oldest', async () => {
      const { channel, queue, dead } = await withDeadLetters({ 'x-max-length-bytes': 4 });
      await send(channel, queue, ['aa', 'bb', 'cc']);
      expect(await drain(channel, queue)).toEqual(['bb', 'cc']);
      const { content, properties } = await nextMessage(channel, dead);
      expect([String(content), properties.headers!['x-first-death-reason']]).toEqual([
        'aa',
        'maxlen',
      ]);
    });

    test('a full queue can nack instead, and other queues keep their copies', async () => {
      const { channel, queue, dead, exchange } = await withDeadLetters({
        'x-max-length': 1,
        'x-overflow': 'reject-publish',
      });
      await channel.bindQueue(queue, exchange, '');
      const nacked = ['a', 'b'].map(
        (body) =>
          new Promise((done) =>
            channel.publish(exchange, '', Buffer.from(body), {}, (error) => done(Boolean(error))),
          ),
      );
      expect(await Promise.all(nacked)).toEqual([false, true]);
      expect([await drain(channel, queue), await drain(channel, dead)]).toEqual([
        ['a'],
        ['a', 'b'],
      ]);
    });

    test('an expired message is dead-lettered with its history', async () => {
      const { channel, queue, dead, exchange } = await withDeadLetters({
        'x-message-ttl': 600_000,
        'x-dead-letter-routing-key': 'late',
      });
      await send(channel, queue, ['m'], { expiration: 20, headers: { own: 1 } });
      const { fields, properties } = await nextMessage(channel, dead);
      expect(fields).toMatchObject({ exchange, routingKey: 'late', redelivered: false });
      expect(properties.expiration).toBeUndefined();
      expect(properties.headers).toMatchObject({
        own: 1,
        'x-first-death-queue': queue,
        'x-first-death-reason': 'expired',
        'x-first-death-exchange': '',
      });
      expect(properties.headers!['x-death']).toEqual([
        {
          count: 1,
          reason: 'expired',
          queue,
          exchange: '',
          'routing-keys': [queue],
          'original-expiration': '20',
          time: { '!': 'timestamp', value: expect.any(Number) },
        },
      ]);
    });

    test('a retry loop through the default exchange counts its rounds', async () => {
      const { channel } = await open(target());
      const work = `work-${(await channel.assertQueue('', { exclusive: true })).queue}`;
      const wait = await declare(channel, {
        'x-message-ttl': 10,
        'x-dead-letter-exchange': '',
        'x-dead-letter-routing-key': work,
      });
      await channel.assertQueue(work, { deadLetterExchange: '', deadLetterRoutingKey: wait });
      await send(channel, work, ['m']);
      for (let round = 0; round < 2; round++)
        channel.reject(await nextMessage(channel, work), false);
      const { headers } = (await nextMessage(channel, work)).properties;
      expect(headers!['x-death']).toMatchObject([
        { queue: wait, reason: 'expired', count: 2 },
        { queue: work, reason: 'rejected', count: 2 },
      ]);
      expect(headers!['x-first-death-queue']).toBe(work);
    });

    test('a rejected message with nowhere to go is dropped', async () => {
      const { channel } = await open(target());
      const queue = await declare(channel);
      await send(channel, queue, ['a', 'b']);
      channel.nack(await nextMessage(channel, queue), false, false);
      expect(await drain(channel, queue)).toEqual(['b']);
    });

    test('a quorum queue dead-letters at its delivery limit', async () => {
      const { channel, queue, dead } = await withDeadLetters({
        'x-queue-type': 'quorum',
        'x-delivery-limit': 2,
      });
      await send(channel, queue, ['m']);
      const counts = [];
      for (let attempt = 0; attempt < 3; attempt++) {
        const message = await nextMessage(channel, queue);
        counts.push(message.properties.headers?.['x-delivery-count'] ?? 0);
        channel.reject(message, true);
      }
      expect(counts).toEqual([0, 1, 2]);
      expect((await nextMessage(channel, dead)).properties.headers!['x-first-death-reason']).toBe(
        'delivery_limit',
      );
    });

    if (rabbitMajor >= 4) {
      test('basic.nack does not count towards the delivery limit', async () => {
        const { channel, queue } = await withDeadLetters({
          'x-queue-type': 'quorum',
          'x-delivery-limit': 1,
        });
        await send(channel, queue, ['m']);
        for (let attempt = 0; attempt < 3; attempt++)
          channel.nack(await nextMessage(channel, queue));
        const { fields, properties } = await nextMessage(channel, queue);
        expect([fields.redelivered, properties.headers]).toEqual([true, { 'x-acquired-count': 3 }]);
      });
    }

    test('a single active consumer gets everything until it leaves', async () => {
      const { channel } = await open(target());
      const queue = await declare(channel, { 'x-single-active-consumer': true });
      const [first, second] = [
        await collect(channel, queue, { noAck: true }),
        await collect(channel, queue, { noAck: true }),
      ];
      await send(channel, queue, ['a', 'b', 'c']);
      await first.reach(3);
      await channel.cancel(first.consumerTag);
      await send(channel, queue, ['d']);
      expect(bodiesOf(await second.reach(1))).toEqual(['d']);
    });
  });
}
