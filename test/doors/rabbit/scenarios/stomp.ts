import type { IMessage } from '@stomp/stompjs';
import { describe, expect, test } from 'vitest';
import { uniqueName } from '../../../support/index.js';
import {
  declare,
  declareExchange,
  drain,
  expectReady,
  nextMessage,
  open,
} from '../support/amqp.js';
import { headerIn, openStomp, rawStomp } from '../support/stomp.js';
import { PATIENCE, type Target } from '../support/target.js';

export function stompScenarios(target: () => Target) {
  async function filled(bodies: string[]) {
    const stomp = await openStomp(target());
    const queue = uniqueName('queue');
    const destination = `/queue/${queue}`;
    for (const body of bodies) await stomp.send(destination, body);
    return { ...stomp, queue, destination, channel: (await open(target())).channel };
  }

  describe('STOMP', () => {
    test('a queue carries headers with escapes, and binary bodies', async () => {
      const { client, destination, send, subscribe } = await filled([]);
      const headers = {
        own: 'a:line\nbreak\\ 🚣',
        'content-type': 'text/plain',
        priority: '4',
        'amqp-message-id': 'id',
      };
      await send(destination, 'text 🚣', headers);
      client.publish({ destination, binaryBody: Uint8Array.of(0, 255, 0) });
      const { messages, reach } = await subscribe(destination);
      expect((await reach(2))[0]).toBe('text 🚣');
      expect(messages[0]!.headers).toMatchObject({
        ...headers,
        destination,
        persistent: 'true',
        redelivered: 'false',
      });
      expect([...messages[1]!.binaryBody]).toEqual([0, 255, 0]);
    });

    test('a topic reaches each matching subscriber, and is lost without one', async () => {
      const { send, subscribe } = await openStomp(target());
      const root = uniqueName();
      await send(`/topic/${root}.a`, 'lost');
      const [all, one] = [await subscribe(`/topic/${root}.#`), await subscribe(`/topic/${root}.b`)];
      for (const key of ['a', 'b']) await send(`/topic/${root}.${key}`, key);
      expect([await all.reach(2), await one.reach(1)]).toEqual([['a', 'b'], ['b']]);
      expect(all.messages[0]!.headers.destination).toBe(`/topic/${root}.a`);
    });

    test('exchanges and queues are those of AMQP', async () => {
      const { channel, send, subscribe } = await filled([]);
      const [exchange, queue] = [
        await declareExchange(channel, 'direct'),
        await declare(channel, { 'x-max-length': 9 }),
      ];
      const { messages, reach } = await subscribe(`/exchange/${exchange}/a%2Fb`);
      channel.publish(exchange, 'a/b', Buffer.from('m'), {
        correlationId: 'c',
        headers: { count: { '!': 'int', value: 5 } },
      });
      await reach(1);
      expect(messages[0]!.headers).toMatchObject({
        destination: `/exchange/${exchange}/a%2Fb`,
        'correlation-id': 'c',
        count: '5',
      });
      await send(`/amq/queue/${queue}`, 'back', { type: 'kind', own: 'x' });
      expect((await nextMessage(channel, queue)).properties).toMatchObject({
        type: 'kind',
        deliveryMode: 2,
        headers: { own: 'x' },
      });
    });

    test.each([
      ['client', ['c']],
      ['client-individual', ['a', 'c']],
    ])('ack mode %s leaves %j', async (ack, left) => {
      const { client, channel, queue, destination, subscribe, confirmed } = await filled([
        'a',
        'b',
        'c',
      ]);
      const { messages, reach } = await subscribe(destination, { ack });
      await reach(3);
      await confirmed((receipt) => messages[1]!.ack(receipt));
      await client.deactivate();
      await expectReady(channel, queue, left.length);
      expect(await drain(channel, queue)).toEqual(left);
    });

    test('NACK requeues or dead-letters, within the prefetch', async () => {
      const { channel, destination, send, subscribe } = await filled([]);
      const dead = await declare(channel);
      const settings = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead };
      const { messages, reach } = await subscribe(destination, {
        ack: 'client-individual',
        'prefetch-count': '1',
        ...settings,
      });
      for (const body of ['a', 'b']) await send(destination, body, settings);
      await reach(1);
      messages[0]!.nack();
      await reach(2);
      messages[1]!.nack({ requeue: 'false' });
      expect(await reach(3)).toEqual(['a', 'a', 'b']);
      expect(messages[1]!.headers.redelivered).toBe('true');
      expect(String((await nextMessage(channel, dead)).content)).toBe('a');
    });

    test('transactions hold sends and acks', async () => {
      const { client, channel, queue, destination, subscribe, confirmed } = await filled(['old']);
      const { messages, reach } = await subscribe(destination, { ack: 'client' });
      await reach(1);
      const [aborted, committed] = [client.begin(), client.begin()];
      messages[0]!.ack({ transaction: aborted.id });
      client.publish({ destination, body: 'dropped', headers: { transaction: aborted.id } });
      client.publish({ destination, body: 'kept', headers: { transaction: committed.id } });
      aborted.abort();
      await confirmed((receipt) => messages[0]!.ack({ transaction: committed.id, ...receipt }));
      expect(messages).toHaveLength(1);
      committed.commit();
      expect(await reach(2)).toEqual(['old', 'kept']);
      await client.deactivate();
      await expectReady(channel, queue, 1);
    });

    test('a durable subscription keeps messages until it is unsubscribed as durable', async () => {
      const topic = `/topic/${uniqueName()}`;
      const durable = { id: 'mine', durable: 'true', 'auto-delete': 'false' };
      const first = await openStomp(target());
      await first.subscribe(topic, durable);
      await first.client.deactivate();
      const { send, subscribe } = await openStomp(target());
      await send(topic, 'kept');
      const resumed = await subscribe(topic, durable);
      expect(await resumed.reach(1)).toEqual(['kept']);
      await resumed.end(durable);
      await send(topic, 'lost');
      const fresh = await subscribe(topic, durable);
      await send(topic, 'new');
      expect(await fresh.reach(1)).toEqual(['new']);
    });

    test('a temporary queue gets the reply', async () => {
      const requester = await filled([]);
      const replies: IMessage[] = [];
      requester.client.onUnhandledMessage = (message) => replies.push(message);
      await requester.send(requester.destination, 'ping', { 'reply-to': '/temp-queue/answers' });
      const { send, subscribe } = await openStomp(target());
      const { messages, reach } = await subscribe(requester.destination);
      await reach(1);
      expect(messages[0]!.headers['reply-to']).toMatch(/^\/reply-queue\/amq\.gen-/);
      await send(messages[0]!.headers['reply-to']!, 'pong');
      await expect
        .poll(() => replies.map(({ headers, body }) => [headers.subscription, body]), PATIENCE)
        .toEqual([['/temp-queue/answers', 'pong']]);
    });

    test.each(['1.0', '1.1', '1.2'])('version %s works over TCP', async (version) => {
      const { channel } = await open(target());
      const queue = await declare(channel);
      const { socket, connected, next, closed } = await rawStomp(
        target(),
        version === '1.0' ? '' : `accept-version:1.0,${version}\n`,
      );
      expect(headerIn(connected, 'version')).toBe(version);
      const end = version === '1.2' ? '\r\n' : '\n';
      socket.write(
        `SEND${end}destination:/queue/${queue}${end}twice:first${end}twice:second${end}${end}body\0\n\n`,
      );
      socket.write(
        `SUBSCRIBE\n${version === '1.0' ? '' : 'id:s\n'}destination:/queue/${queue}\nack:client\n\n\0`,
      );
      const message = await next('MESSAGE');
      expect([headerIn(message, 'twice'), message.split('\n\n')[1]]).toEqual(['first', 'body\0']);
      const naming =
        version === '1.2'
          ? `id:${headerIn(message, 'ack')}`
          : `subscription:s\nmessage-id:${headerIn(message, 'message-id')}`;
      socket.write(`ACK\n${naming}\n\n\0DISCONNECT\nreceipt:bye\n\n\0`);
      expect(headerIn(await next('RECEIPT'), 'receipt-id')).toBe('bye');
      socket.end();
      await closed;
      expect(await drain(channel, queue)).toEqual([]);
    });

    test('heartbeats are sent, and a silent client is dropped', async () => {
      const { connected, closed, received } = await rawStomp(
        target(),
        'accept-version:1.2\nheart-beat:1000,1000\n',
      );
      expect(headerIn(connected, 'heart-beat')).toBe('1000,1000');
      await closed;
      expect(received.text).toMatch(/^\n\n/);
    });

    test.each([
      ['an unknown destination', 'SEND\ndestination:/nowhere/x\n\n\0'],
      ['no destination', 'SEND\n\n\0'],
      ['a message-id', 'SEND\ndestination:/topic/x\nmessage-id:1\n\n\0'],
      ['a missing queue', 'SUBSCRIBE\nid:1\ndestination:/amq/queue/none\n\n\0'],
      ['a missing exchange', 'SEND\ndestination:/exchange/none/k\nreceipt:1\n\n\0'],
      [
        'a reused id',
        'SUBSCRIBE\nid:1\ndestination:/topic/x\n\n\0SUBSCRIBE\nid:1\ndestination:/topic/y\n\n\0',
      ],
      ['an unknown subscription', 'UNSUBSCRIBE\nid:1\n\n\0'],
      ['an unknown transaction', 'COMMIT\ntransaction:t\n\n\0'],
      ['an unknown ack id', 'ACK\nid:1\n\n\0'],
    ])('%s gets an ERROR', async (_name, frames) => {
      const { socket, next } = await rawStomp(target());
      socket.write(frames);
      expect(headerIn(await next('ERROR'), 'message')).toBeTruthy();
    });
  });
}
