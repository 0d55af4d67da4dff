import type { ConfirmChannel } from 'amqplib';
import { describe, expect, test } from 'vitest';
import { uniqueName } from '../../../support/index.js';
import {
  closure,
  collect,
  declare,
  declareExchange,
  nextMessage,
  open,
  send,
} from '../support/amqp.js';
import type { Target } from '../support/target.js';

type Case = [string, number, RegExp, (channel: ConfirmChannel, queue: string) => unknown];
const body = Buffer.from('m');

const CHANNEL_ERRORS: Case[] = [
  [
    'a missing queue',
    404,
    /NOT_FOUND - no queue 'none' in vhost '\/'/,
    (c) => c.checkQueue('none'),
  ],
  ['consuming a missing queue', 404, /no queue 'none'/, (c) => c.consume('none', () => {})],
  ['purging a missing queue', 404, /no queue 'none'/, (c) => c.purgeQueue('none')],
  ['binding a missing queue', 404, /no queue 'none'/, (c) => c.bindQueue('none', 'amq.direct', '')],
  [
    'binding to a missing exchange',
    404,
    /no exchange 'none'/,
    (c, q) => c.bindQueue(q, 'none', ''),
  ],
  [
    'publishing to a missing exchange',
    404,
    /no exchange 'none' in vhost '\/'/,
    (c) => c.publish('none', '', body),
  ],
  ['a reserved queue name', 403, /reserved prefix/, (c) => c.assertQueue('amq.mine')],
  [
    'a reserved exchange name',
    403,
    /reserved prefix/,
    (c) => c.assertExchange('amq.mine', 'direct'),
  ],
  ['deleting a built-in exchange', 403, /ACCESS_REFUSED/, (c) => c.deleteExchange('amq.direct')],
  ['binding to the default exchange', 403, /default exchange/, (c, q) => c.bindQueue(q, '', 'k')],
  [
    'an exclusive consumer that is not alone',
    403,
    /in exclusive use/,
    (c, q) => collect(c, q).then(() => collect(c, q, { exclusive: true })),
  ],
  [
    'another exclusive flag',
    405,
    /RESOURCE_LOCKED/,
    (c, q) => c.assertQueue(q, { exclusive: true }),
  ],
  [
    'another durability',
    406,
    /inequivalent arg 'durable'/,
    (c, q) => c.assertQueue(q, { durable: false }),
  ],
  [
    'another argument',
    406,
    /inequivalent arg 'x-message-ttl'/,
    (c, q) => c.assertQueue(q, { messageTtl: 5 }),
  ],
  [
    'another queue type',
    406,
    /inequivalent arg 'x-queue-type'/,
    (c, q) => c.assertQueue(q, { arguments: { 'x-queue-type': 'quorum' } }),
  ],
  [
    'another exchange type',
    406,
    /inequivalent arg 'type'/,
    async (c) => c.assertExchange(await declareExchange(c, 'direct'), 'topic'),
  ],
  [
    'a negative TTL',
    406,
    /invalid arg 'x-message-ttl'/,
    (c) => declare(c, { 'x-message-ttl': -1 }),
  ],
  [
    'a dead-letter key alone',
    406,
    /routing_key_but_no_dlx_defined/,
    (c) => declare(c, { 'x-dead-letter-routing-key': 'k' }),
  ],
  [
    'an auto-delete quorum queue',
    406,
    /invalid property 'auto-delete'/,
    (c) => declare(c, { 'x-queue-type': 'quorum' }, { autoDelete: true }),
  ],
  [
    'an unknown x-match',
    406,
    /x-match/,
    (c, q) => c.bindQueue(q, 'amq.headers', '', { 'x-match': 'most' }),
  ],
  [
    'deleting a queue that is not empty',
    406,
    /not empty/,
    (c, q) => send(c, q, ['m']).then(() => c.deleteQueue(q, { ifEmpty: true })),
  ],
  [
    'deleting a queue in use',
    406,
    /in use/,
    (c, q) => collect(c, q).then(() => c.deleteQueue(q, { ifUnused: true })),
  ],
  [
    'deleting an exchange in use',
    406,
    /in use/,
    async (c, q) => {
      const exchange = await declareExchange(c, 'direct');
      await c.bindQueue(q, exchange, '');
      await c.deleteExchange(exchange, { ifUnused: true });
    },
  ],
  [
    'a second ack',
    406,
    /unknown delivery tag 1/,
    async (c, q) => {
      await send(c, q, ['m']);
      const message = await nextMessage(c, q);
      c.ack(message);
      c.ack(message);
    },
  ],
  [
    'a bad expiration',
    406,
    /invalid expiration/,
    (c, q) => c.sendToQueue(q, body, { expiration: 'soon' }),
  ],
  [
    "another user's id",
    406,
    /user_id property/,
    (c, q) => c.sendToQueue(q, body, { userId: 'root' }),
  ],
  [
    'direct reply-to with no consumer',
    406,
    /fast reply consumer does not exist/,
    (c, q) => c.sendToQueue(q, body, { replyTo: 'amq.rabbitmq.reply-to' }),
  ],
  [
    'direct reply-to with acks',
    406,
    /cannot acknowledge/,
    (c) => collect(c, 'amq.rabbitmq.reply-to'),
  ],
];

export function errorScenarios(target: () => Target) {
  describe('errors', () => {
    test.each(CHANNEL_ERRORS)('%s closes the channel with %i', async (_name, code, text, act) => {
      const { channel, newChannel } = await open(target());
      const queue = await declare(channel);
      const closed = closure(channel);
      Promise.resolve(act(channel, queue)).catch(() => {});
      expect(await closed).toMatchObject({ code, message: expect.stringMatching(text) });
      await (await newChannel()).checkQueue(queue);
    });

    test('a reused consumer tag closes the connection with 530', async () => {
      const { channel, connection } = await open(target());
      const queue = await declare(channel);
      await collect(channel, queue, { consumerTag: 'tag' });
      collect(channel, queue, { consumerTag: 'tag' }).catch(() => {});
      expect((await closure(connection)).code).toBe(530);
    });

    test('unknown arguments, the width of a number and absent things are no error', async () => {
      const { channel } = await open(target());
      const queue = await declare(channel, { 'x-max-length': 5, 'x-own': 1 });
      const again = await channel.assertQueue(queue, {
        arguments: { 'x-max-length': { '!': 'long', value: 5 }, 'x-queue-type': 'classic' },
      });
      expect(again.queue).toBe(queue);
      await channel.deleteExchange(uniqueName());
      await channel.cancel('unknown');
    });
  });
}
