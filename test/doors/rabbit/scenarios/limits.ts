import { once } from 'node:events';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { FRAME } from '../../../../src/doors/rabbit/amqp/codec.js';
import { LIMITS } from '../../../../src/model/limits.js';
import {
  bodiesOf,
  closure,
  collect,
  declare,
  drain,
  nextMessage,
  open,
  send,
} from '../support/amqp.js';
import { mutations, RUNS } from '../support/fuzz.js';
import {
  consumeMethod,
  contentHeader,
  frame,
  method,
  publish,
  publishMethod,
  rawLogin,
  rawOpen,
} from '../support/raw.js';
import { rawStomp } from '../support/stomp.js';
import { PATIENCE, type Target } from '../support/target.js';

const MIB = 1024 * 1024;

export function limitScenarios(target: () => Target) {
  describe('bad and excessive input', () => {
    test.each([
      ['an unknown method', 503, [frame(FRAME.method, 1, Buffer.of(0, 60, 0, 99))]],
      ['a method that only a server sends', 503, [method(1, { name: 'tx.select-ok' })]],
      ['a method that is cut short', 501, [frame(FRAME.method, 1, Buffer.of(0, 60, 0, 10, 0))]],
      ['the start of a huge frame', 501, [Buffer.of(3, 0, 1, 255, 255, 255, 255)]],
      [
        'a body longer than announced',
        501,
        [publishMethod('q'), contentHeader(1), frame(FRAME.body, 1, Buffer.alloc(2))],
      ],
      [
        'properties that are cut short',
        501,
        [publishMethod('q'), contentHeader(0, Buffer.of(0x80, 0, 9))],
      ],
      [
        'a channel over the agreed number',
        530,
        [method(101, { name: 'channel.open', outOfBand: '' })],
      ],
    ])('%s closes the connection with %i', async (_name, code, frames) => {
      const raw = await rawOpen(target());
      raw.write(...frames);
      expect((await raw.next('connection.close')).replyCode).toBe(code);
      raw.write(method(0, { name: 'connection.close-ok' }));
      await raw.closed;
    });

    test('a bad handshake is refused', async () => {
      const [unknown, garbled, greedy] = [
        await rawLogin(target(), 'GSSAPI'),
        await rawLogin(target(), 'PLAIN', Buffer.from('x')),
        await rawLogin(target()),
      ];
      greedy.write(
        method(0, { name: 'connection.tune-ok', channelMax: 1, frameMax: 10 * MIB, heartbeat: 0 }),
      );
      const closes = await Promise.all(
        [unknown, garbled, greedy].map((raw) => raw.next('connection.close')),
      );
      expect(closes.map(({ replyCode }) => replyCode)).toEqual([503, 502, 530]);
    });

    test('the largest message passes, and a larger one is refused at its header', async () => {
      const { channel } = await open(target());
      const queue = await declare(channel);
      channel.sendToQueue(queue, Buffer.alloc(LIMITS.messageBytes));
      expect((await nextMessage(channel, queue, true)).content.length).toBe(LIMITS.messageBytes);
      const raw = await rawOpen(target());
      raw.write(publishMethod(queue), contentHeader(LIMITS.messageBytes + 1));
      expect(await raw.next('channel.close')).toMatchObject({
        replyCode: 406,
        classId: 60,
        methodId: 40,
      });
    });

    test("one channel's bad message does not fail another's in the same read", async () => {
      const { channel, newChannel } = await open(target());
      const [queue, bad] = [await declare(channel), await newChannel()];
      const headers = Object.fromEntries(
        Array.from({ length: LIMITS.attributes + 1 }, (_, index) => [`h${index}`, 1]),
      );
      const closed = closure(bad);
      bad.sendToQueue(queue, Buffer.from('bad'), { headers });
      await send(channel, queue, ['good']);
      expect([(await closed).code, await drain(channel, queue)]).toEqual([406, ['good']]);
    });

    test('half-sent messages are bounded for the whole connection', async () => {
      const raw = await rawOpen(target());
      for (let number = 2; number < 8; number++) {
        raw.write(
          method(number, { name: 'channel.open', outOfBand: '' }),
          publishMethod('q', number),
          contentHeader(16 * MIB, undefined, number),
        );
        const part = frame(FRAME.body, number, Buffer.alloc(128_000));
        for (let count = 0; count < 100; count++) raw.socket.write(part);
      }
      expect((await raw.next('connection.close')).replyCode).toBe(506);
    });

    test('a consumer that stops reading is sent no more than its socket takes', async () => {
      const { channel } = await open(target());
      const queue = await declare(channel);
      const raw = await rawOpen(target());
      raw.write(consumeMethod(queue, true));
      await raw.next('basic.consume-ok');
      raw.socket.pause();
      for (let count = 0; count < 48; count++) channel.sendToQueue(queue, Buffer.alloc(MIB));
      await channel.waitForConfirms();
      // What had been written was acked. The rest was never loaded, and returns.
      raw.socket.destroy();
      await expect
        .poll(async () => (await channel.checkQueue(queue)).messageCount, PATIENCE)
        .toBeGreaterThan(24);
      await channel.deleteQueue(queue);
    });

    test.each([
      ['an unknown escape', 'SEND\ndestination:/topic/a\\t\n\n\0', 'unknown escape'],
      ['an unknown command', 'SHOUT\n\n\0', 'unexpected command'],
      [
        'a wrong content-length',
        'SEND\ndestination:/topic/a\ncontent-length:1\n\nab\0',
        'content-length',
      ],
      [
        'a huge content-length',
        'SEND\ndestination:/topic/a\ncontent-length:99999999999\n\n',
        'larger than max size',
      ],
      ['endless headers', `SEND\n${'a:b\n'.repeat(40_000)}`, 'headers are over'],
      [
        'an endless body',
        `SEND\ndestination:/topic/a\n\n${'a'.repeat(17 * MIB)}`,
        'larger than max size',
      ],
    ])('STOMP: %s gets an ERROR that says so', async (_name, frames, text) => {
      const { socket, next, closed } = await rawStomp(target());
      socket.write(frames);
      expect(await next('ERROR')).toContain(text);
      await closed;
    });

    test('STOMP: a WebSocket ping is answered', async () => {
      const webSocket = new WebSocket(`ws://127.0.0.1:${target().webPort}/ws`);
      onTestFinished(() => webSocket.terminate());
      await once(webSocket, 'open');
      webSocket.ping('there?');
      expect(String(await once(webSocket, 'pong'))).toBe('there?');
    });

    test('STOMP: a frame before CONNECT gets an ERROR', async () => {
      const { socket, next } = await rawStomp(target(), null);
      socket.write('SEND\ndestination:/topic/a\n\n\0');
      expect(await next('ERROR')).toContain('must be CONNECT');
    });

    test('damaged conversations meet no fault of ours, and disturb no other client', async () => {
      const { channel, errors } = await open(target());
      const [own, queue] = [await declare(channel), await declare(channel)];
      const { reach } = await collect(channel, own, { noAck: true });
      const amqp = Buffer.concat([
        publish(queue, 'body', Buffer.from('2000000000080161530000000162', 'hex')),
        method(1, { name: 'basic.get', ticket: 0, queue, noAck: false }),
        method(1, { name: 'basic.nack', deliveryTag: 1, multiple: true, requeue: false }),
        method(1, { name: 'tx.select' }),
        publish(queue, 'more'),
        method(1, { name: 'tx.commit' }),
        consumeMethod(queue, true),
      ]);
      const stomp = Buffer.from(
        `BEGIN\ntransaction:t\n\n\0SEND\ndestination:/amq/queue/${queue}\ntransaction:t\npriority:1\ncontent-length:1\n\nm\0` +
          `COMMIT\ntransaction:t\n\n\0SUBSCRIBE\nid:s\ndestination:/amq/queue/${queue}\nprefetch-count:5\n\n\0`,
      );
      // Enough to complete whatever frame the damage has left open, so that every run gets an answer.
      const padding = Buffer.alloc(140_000);
      const conversation = fc.asyncProperty(
        mutations(fc.constant(amqp)),
        mutations(fc.constant(stomp)),
        async (amqpBytes, stompBytes) => {
          const [raw, text] = await Promise.all([rawOpen(target()), rawStomp(target())]);
          raw.write(amqpBytes, padding);
          text.socket.write(Buffer.concat([stompBytes, padding, Buffer.from('BAD\n\n\0')]));
          expect((await raw.next('connection.close')).replyCode).not.toBe(541);
          expect(await text.next('ERROR')).not.toContain('INTERNAL_ERROR');
          for (const { socket } of [raw, text]) socket.destroy();
        },
      );
      await fc.assert(conversation, { ...RUNS, numRuns: RUNS.numRuns / 5 });
      await send(channel, own, ['still here']);
      expect([bodiesOf(await reach(1)), errors]).toEqual([['still here'], []]);
    }, 600_000);
  });
}
