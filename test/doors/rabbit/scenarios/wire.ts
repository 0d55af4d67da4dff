import { describe, expect, test } from 'vitest';
import { FRAME } from '../../../../src/doors/rabbit/amqp/codec.js';
import { tableFromJson } from '../../../../src/doors/rabbit/core/fields.js';
import { encodeTable } from '../../../../src/doors/rabbit/core/table.js';
import { uniqueName } from '../../../support/index.js';
import { declare, drain, expectReady, open, send } from '../support/amqp.js';
import {
  contentHeader,
  dial,
  frame,
  method,
  publish,
  publishMethod,
  rawLogin,
  rawOpen,
} from '../support/raw.js';
import { PATIENCE, type Target } from '../support/target.js';

const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const qos = { name: 'basic.qos', prefetchSize: 0, prefetchCount: 1, global: false } as const;

const CONNECTION_ERRORS: [string, number, Buffer[]][] = [
  ['a wrong end byte', 501, [frame(FRAME.heartbeat, 0, Buffer.alloc(0), 0)]],
  ['an oversized frame', 501, [frame(FRAME.body, 1, Buffer.alloc(140_000))]],
  ['an unknown frame type', 501, [frame(9, 1, Buffer.alloc(0))]],
  ['a channel that is not open', 504, [method(2, qos)]],
  ['opening a channel twice', 504, [method(1, { name: 'channel.open', outOfBand: '' })]],
  ['a header with no method', 505, [contentHeader(1)]],
  ['a body with no header', 505, [publishMethod('q'), frame(FRAME.body, 1, Buffer.of(1))]],
  ['a method inside content', 505, [publishMethod('q'), contentHeader(1), method(1, qos)]],
  ['a prefetch size', 540, [method(1, { ...qos, prefetchSize: 1 })]],
  ['recover without requeue', 540, [method(1, { name: 'basic.recover', requeue: false })]],
  ['pausing a channel', 540, [method(1, { name: 'channel.flow', active: false })]],
  [
    'immediate',
    540,
    [
      method(1, {
        name: 'basic.publish',
        ticket: 0,
        exchange: '',
        routingKey: 'q',
        mandatory: false,
        immediate: true,
      }),
      contentHeader(0),
    ],
  ],
];

/** What amqplib cannot send: transactions, exact bytes and broken frames. */
export function wireScenarios(target: () => Target) {
  async function rawWithQueue() {
    const { channel } = await open(target());
    const queue = await declare(channel);
    const raw = await rawOpen(target());
    const get = () =>
      raw.call({ name: 'basic.get', ticket: 0, queue, noAck: false }, 'basic.get-ok');
    return { channel, queue, raw, get };
  }

  describe('on the wire', () => {
    test.each(CONNECTION_ERRORS)(
      '%s closes the connection with %i',
      async (_name, code, frames) => {
        const raw = await rawOpen(target());
        raw.write(...frames);
        expect((await raw.next('connection.close')).replyCode).toBe(code);
      },
    );

    test('another protocol is answered with a header of ours', async () => {
      const { socket, closed } = await dial(target().amqpPort);
      let answer = '';
      socket.on('data', (chunk) => (answer += chunk)).write('GET / HTTP/1.1\r\n\r\n');
      await closed;
      expect(answer).toMatch(/^AMQP.{4}$/s);
    });

    test('AMQPLAIN logs in', async () => {
      const table = encodeTable(tableFromJson({ LOGIN: 'guest', PASSWORD: 'guest' }));
      const raw = await rawLogin(target(), 'AMQPLAIN', table.subarray(4));
      expect(await raw.next('connection.tune')).toMatchObject({
        channelMax: 2047,
        frameMax: 131_072,
        heartbeat: 60,
      });
    });

    test('header types and binary properties come back byte for byte', async () => {
      const { raw, queue, get } = await rawWithQueue();
      // An i64, a double 1.0, a string that is not UTF-8, a decimal and a u16; then a binary correlation id.
      const entries = hex(
        '0161 6c 0000000000000005  0162 64 3ff0000000000000  0163 53 00000002 fffe  0164 44 02 0000007b  0165 75 fffe',
      );
      const properties = Buffer.concat([
        hex('2400 000000'),
        Buffer.of(entries.length),
        entries,
        hex('02 00ff'),
      ]);
      raw.write(publish(queue, 'm', properties));
      await get();
      await expect.poll(() => raw.seen.properties, PATIENCE).toEqual([properties]);
    });

    test('methods that do not wait see each other, byte by byte', async () => {
      const { raw, channel } = await rawWithQueue();
      const [queue, exchange] = [uniqueName(), uniqueName()];
      const common = {
        ticket: 0,
        passive: false,
        durable: true,
        autoDelete: false,
        noWait: true,
        arguments: new Map(),
      };
      const bytes = Buffer.concat([
        method(1, {
          name: 'exchange.declare',
          ...common,
          exchange,
          type: 'direct',
          internal: false,
        }),
        method(1, { name: 'queue.declare', ...common, queue, exclusive: false }),
        method(1, { name: 'queue.bind', ...common, queue: '', exchange, routingKey: '' }),
        publishMethod(queue, 1, exchange),
        contentHeader(2),
        frame(FRAME.body, 1, Buffer.from('a')),
        frame(FRAME.body, 1, Buffer.from('b')),
      ]);
      for (const byte of bytes)
        await new Promise((done) => raw.socket.write(Buffer.of(byte), done));
      await raw.call(qos, 'basic.qos-ok');
      await expectReady(channel, queue, 1);
      expect([await drain(channel, queue), raw.methods]).toEqual([['ab'], []]);
    });

    test('a transaction publishes and acks only on commit', async () => {
      const { raw, channel, queue, get } = await rawWithQueue();
      await send(channel, queue, ['old']);
      await raw.call({ name: 'tx.select' }, 'tx.select-ok');
      const { deliveryTag } = await get();
      const ack = method(1, { name: 'basic.ack', deliveryTag, multiple: false });
      raw.write(ack, publish(queue, 'dropped'));
      await raw.call({ name: 'tx.rollback' }, 'tx.rollback-ok');
      raw.write(
        ack,
        publish(queue, 'kept'),
        publishMethod('nowhere', 1, 'amq.direct', true),
        contentHeader(0),
      );
      await raw.call(qos, 'basic.qos-ok');
      expect(await drain(channel, queue)).toEqual([]);
      await raw.call({ name: 'tx.commit' }, 'tx.commit-ok');
      expect((await raw.next('basic.return')).replyCode).toBe(312);
      await raw.call(
        { name: 'channel.close', replyCode: 200, replyText: '', classId: 0, methodId: 0 },
        'channel.close-ok',
      );
      expect(await drain(channel, queue)).toEqual(['kept']);
    });

    test('an ack that was never committed is undone by closing', async () => {
      const { raw, channel, queue, get } = await rawWithQueue();
      await send(channel, queue, ['m']);
      await raw.call({ name: 'tx.select' }, 'tx.select-ok');
      raw.write(
        method(1, { name: 'basic.ack', deliveryTag: (await get()).deliveryTag, multiple: false }),
      );
      const refusal = await raw.call({ name: 'confirm.select', noWait: false }, 'channel.close');
      expect(refusal).toMatchObject({ replyCode: 406, classId: 85, methodId: 10 });
      raw.write(method(1, { name: 'channel.close-ok' }));
      await expectReady(channel, queue, 1);
    });

    test('a client that vanishes mid-message loses only that message', async () => {
      const { raw, channel, queue, get } = await rawWithQueue();
      raw.write(publish(queue, 'held'));
      await get();
      raw.socket.end(publish(queue, 'half').subarray(0, -3));
      await expectReady(channel, queue, 1);
      expect(await drain(channel, queue)).toEqual(['held']);
    });

    test('heartbeats are sent, and a silent client is dropped', async () => {
      const raw = await rawOpen(target(), { heartbeat: 1 });
      await raw.closed;
      expect(raw.seen.heartbeats).toBeGreaterThan(0);
    });
  });
}
