import { once } from 'node:events';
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
} from '../support/amqp.js';
import { dial } from '../support/raw.js';
import { headerIn, openStomp, rawStomp } from '../support/stomp.js';
import { PATIENCE, type Target } from '../support/target.js';

const LONG_MAX = 2n ** 63n - 1n;

/** Corners of the protocols that RabbitMQ has settled one way. */
export function detailScenarios(target: () => Target, rabbitMajor: number) {
  describe('AMQP in detail', () => {
    async function headersExchange() {
      const { channel } = await open(target());
      const [exchange, queue] = [await declareExchange(channel, 'headers'), await declare(channel)];
      const routed = async (headers: object) => {
        channel.publish(exchange, '', Buffer.from('m'), { headers });
        await channel.waitForConfirms();
        return (await drain(channel, queue)).length;
      };
      return { channel, exchange, queue, routed };
    }

    test.each([
      [{ 'x-owner': 'a' }, { 'x-owner': 'b' }],
      [{}, { 'x-owner': 'b' }],
      [{ 'x-match': 'all' }, {}],
    ])('headers bindings that differ as %j and %j are two', async (one, other) => {
      const { channel, exchange, queue, routed } = await headersExchange();
      const both = [one, other].map((args) => ({ kind: 'k', ...args }));
      for (const args of both) await channel.bindQueue(queue, exchange, '', args);
      const counts = [await routed({ kind: 'k' })];
      for (const args of both) {
        await channel.unbindQueue(queue, exchange, '', args);
        counts.push(await routed({ kind: 'k' }));
      }
      expect(counts).toEqual([1, 1, 0]);
    });

    test('a headers binding compares an array as a whole', async () => {
      const { channel, exchange, queue, routed } = await headersExchange();
      await channel.bindQueue(queue, exchange, '', { 'x-match': 'any', kind: 'a' });
      expect([await routed({ kind: ['a', 'b'] }), await routed({ kind: 'a' })]).toEqual([0, 1]);
    });

    test('CC and BCC through the default exchange keep the routing key', async () => {
      const { channel } = await open(target());
      const queues = [await declare(channel), await declare(channel), await declare(channel)];
      await send(channel, queues[0]!, ['m'], { CC: queues[1], BCC: queues[2] });
      for (const queue of queues)
        expect((await nextMessage(channel, queue)).fields.routingKey).toBe(queues[0]);
    });

    test.each(['before', 'after'])(
      'a channel at a global prefetch, set %s it consumes, leaves messages to others',
      async (when) => {
        const { channel, newChannel } = await open(target());
        const [full, first, second] = [
          await newChannel(),
          await declare(channel),
          await declare(channel),
        ];
        if (when === 'before') await full.prefetch(1, true);
        const [held, starved] = [await collect(full, first), await collect(full, second)];
        if (when === 'after') await full.prefetch(1, true);
        await send(channel, first, ['held']);
        await held.reach(1);
        await send(channel, second, ['a', 'b']);
        expect(String((await nextMessage(channel, second)).content)).toBe('a');
        full.ack(held.messages[0]!);
        expect(bodiesOf(await starved.reach(1))).toEqual(['b']);
      },
    );

    test('a burst alternates between idle consumers', async () => {
      const { channel } = await open(target());
      const queue = await declare(channel);
      const consumers = [await collect(channel, queue), await collect(channel, queue)];
      await send(channel, queue, numbered(6));
      const shares = await Promise.all(consumers.map(({ reach }) => reach(3).then(bodiesOf)));
      expect(shares.map(String).sort()).toEqual(['0,2,4', '1,3,5']);
    });

    test('a get works beside an exclusive consumer', async () => {
      const { channel } = await open(target());
      const queue = await declare(channel);
      await send(channel, queue, ['a', 'b']);
      await channel.prefetch(1);
      await (await collect(channel, queue, { exclusive: true })).reach(1);
      expect(await drain((await open(target())).channel, queue)).toEqual(['b']);
    });

    test.each([
      ['x-max-length', 'classic'],
      ['x-max-length-bytes', 'classic'],
      ['x-delivery-limit', 'quorum'],
    ])('%s takes the largest 64-bit value', async (name, type) => {
      const { channel } = await open(target());
      const args = { 'x-queue-type': type, [name]: { '!': 'long', value: LONG_MAX } };
      const queue = await declare(channel, args);
      await channel.assertQueue(queue, { arguments: args });
      await send(channel, queue, ['m']);
      expect(await drain(channel, queue)).toEqual(['m']);
    });

    test('so does a consumer priority', async () => {
      const { channel } = await open(target());
      const queue = await declare(channel);
      await collect(channel, queue);
      const priority = { 'x-priority': { '!': 'long', value: LONG_MAX } };
      const { reach } = await collect(channel, queue, { arguments: priority });
      await send(channel, queue, ['a', 'b']);
      expect(bodiesOf(await reach(2))).toEqual(['a', 'b']);
    });

    if (rabbitMajor >= 4) {
      test('an empty queue type is the default', async () => {
        const { channel } = await open(target());
        const queue = await declare(channel, { 'x-queue-type': '' });
        await send(channel, queue, ['m']);
        expect(await drain(channel, queue)).toEqual(['m']);
      });
    }

    test('the header of AMQP 0-9 opens a connection', async () => {
      const { socket } = await dial(target().amqpPort);
      socket.write(Buffer.from('AMQP\x01\x01\x00\x09', 'latin1'));
      const [frame] = await once(socket, 'data');
      expect([frame[0], frame.readUInt16BE(7), frame.readUInt16BE(9)]).toEqual([1, 10, 10]);
    });
  });

  describe('STOMP in detail', () => {
    test.each(['commit', 'abort'] as const)(
      'the receipt for a SEND in a transaction waits for the outcome: %s',
      async (end) => {
        const { client, send: sendOne } = await openStomp(target());
        const destination = `/queue/${uniqueName()}`;
        const receipts: string[] = [];
        client.watchForReceipt('inside', () => receipts.push('inside'));
        const transaction = client.begin();
        const headers = { transaction: transaction.id, receipt: 'inside', persistent: 'true' };
        client.publish({ destination, body: 'a', headers });
        await sendOne(destination, 'b');
        expect(receipts).toEqual([]);
        transaction[end]();
        await sendOne(destination, 'c');
        expect(receipts).toEqual(end === 'commit' ? ['inside'] : []);
      },
    );

    test('only %2F is decoded in a destination', async () => {
      const [{ channel }, stomp, name] = [
        await open(target()),
        await openStomp(target()),
        uniqueName(),
      ];
      await stomp.send(`/queue/${name}%2F%41%25%2f`, 'm');
      await expectReady(channel, `${name}/%41%25%2f`, 1);
      const { messages, reach } = await stomp.subscribe(`/queue/${name}%2F%41%25%2f`);
      await reach(1);
      expect(messages[0]!.headers.destination).toBe(`/queue/${name}%2F%2541%2525%252f`);
    });

    test('a spare NUL between frames is passed over', async () => {
      const { socket, next } = await rawStomp(target());
      const frame = (receipt: string) => `SEND\ndestination:/topic/x\nreceipt:${receipt}\n\nm\0`;
      socket.write(`${frame('1')}\0\n\0${frame('2')}`);
      await next('RECEIPT');
      expect(headerIn(await next('RECEIPT'), 'receipt-id')).toBe('2');
    });

    test.each(['1700000000000000000', String(2n ** 64n - 1n)])(
      'the timestamp %s comes back as it went',
      async (timestamp) => {
        const stomp = await openStomp(target());
        const destination = `/queue/${uniqueName()}`;
        await stomp.send(destination, 'm', { timestamp });
        const { messages } = await stomp.subscribe(destination);
        await expect.poll(() => messages[0]?.headers.timestamp, PATIENCE).toBe(timestamp);
      },
    );

    test('a large prefetch count and length limit are taken', async () => {
      const stomp = await openStomp(target());
      const [destination, limit] = [`/queue/${uniqueName()}`, { 'x-max-length': String(LONG_MAX) }];
      const terms = { ack: 'client', 'prefetch-count': '1000000', ...limit };
      const { reach } = await stomp.subscribe(destination, terms);
      await stomp.send(destination, 'm', limit);
      expect(await reach(1)).toEqual(['m']);
    });
  });
}
