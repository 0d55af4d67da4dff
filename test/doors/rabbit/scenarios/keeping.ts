import { describe, expect, test } from 'vitest';
import { uniqueName } from '../../../support/index.js';
import {
  bodiesOf,
  collect,
  declare,
  declareExchange,
  drain,
  expectReady,
  nextMessage,
  numbered,
  open,
  send,
  transact,
} from '../support/amqp.js';
import { PATIENCE, type Target } from '../support/target.js';

/** Uses in which it would be easy to lose a message, and RabbitMQ loses none. */
export function keepingScenarios(target: () => Target, rabbitMajor: number) {
  describe('nothing is lost', () => {
    test('passive declares keep a queue from expiring', async () => {
      const { channel } = await open(target());
      const expiry = { 'x-expires': 3000 };
      const [used, unused] = [await declare(channel, expiry), await declare(channel, expiry)];
      await send(channel, used, ['m']);
      let returned = false;
      channel.on('return', () => (returned = true));
      const isGone = async () => {
        await channel.checkQueue(used);
        await send(channel, unused, ['probe'], { mandatory: true }).catch(() => {});
        return returned;
      };
      await expect.poll(isGone, { ...PATIENCE, interval: 100 }).toBe(true);
      expect(await drain(channel, used)).toEqual(['m']);
    });

    if (rabbitMajor >= 4) {
      test('basic.recover does not count towards the delivery limit', async () => {
        const { channel } = await open(target());
        const queue = await declare(channel, { 'x-queue-type': 'quorum', 'x-delivery-limit': 1 });
        await send(channel, queue, ['m']);
        for (let round = 0; round < 4; round++) {
          await nextMessage(channel, queue);
          await channel.recover();
        }
        expect(String((await nextMessage(channel, queue)).content)).toBe('m');
      });
    }

    test.each(['reject-publish', 'drop-head'])(
      'a burst passes a short %s queue that has an idle consumer',
      async (overflow) => {
        const { channel } = await open(target());
        const queue = await declare(channel, { 'x-max-length': 10, 'x-overflow': overflow });
        const { reach } = await collect((await open(target())).channel, queue);
        await send(channel, queue, numbered(100));
        expect(bodiesOf(await reach(100))).toEqual(numbered(100));
      },
    );

    test('a headers binding sees why and where a dead letter died', async () => {
      const { channel } = await open(target());
      const exchange = await declareExchange(channel, 'headers');
      const queue = await declare(channel, { 'x-dead-letter-exchange': exchange });
      const [rejected, expired] = [await declare(channel), await declare(channel)];
      const where = { 'x-match': 'all-with-x', 'x-first-death-queue': queue };
      for (const [dead, reason] of [
        [rejected, 'rejected'],
        [expired, 'expired'],
      ] as const)
        await channel.bindQueue(dead, exchange, '', { ...where, 'x-first-death-reason': reason });
      await send(channel, queue, ['bad']);
      channel.reject(await nextMessage(channel, queue), false);
      await send(channel, queue, ['late'], { expiration: 10 });
      for (const dead of [rejected, expired]) await expectReady(channel, dead, 1);
      expect([await drain(channel, rejected), await drain(channel, expired)]).toEqual([
        ['bad'],
        ['late'],
      ]);
    });

    test.each([
      ['has gone', false],
      ['has been made again', true],
    ])('a transaction commits an ack whose auto-delete queue %s', async (_name, isRemade) => {
      const { connection, channel } = await open(target());
      const [source, out] = [uniqueName(), await declare(channel)];
      await channel.assertQueue(source, { autoDelete: true });
      await send(channel, source, ['m']);
      const relay = (await connection.createChannel()).on('error', () => {});
      await transact(relay, 'select');
      const { reach, consumerTag } = await collect(relay, source);
      const [message] = await reach(1);
      await relay.cancel(consumerTag);
      if (isRemade) await channel.assertQueue(source, { autoDelete: true });
      relay.sendToQueue(out, message!.content);
      relay.ack(message!);
      await transact(relay, 'commit');
      expect(await drain(channel, out)).toEqual(['m']);
    });
  });
}
