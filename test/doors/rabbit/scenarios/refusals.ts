import { describe, expect, test } from 'vitest';
import { uniqueName } from '../../../support/index.js';
import {
  bodiesOf,
  closure,
  collect,
  declare,
  drain,
  expectReady,
  nextMessage,
  numbered,
  open,
  send,
} from '../support/amqp.js';
import { openNative } from '../support/native.js';
import { headerIn, openStomp, rawStomp } from '../support/stomp.js';
import { PATIENCE, type Target } from '../support/target.js';

interface Node {
  readonly address: string;
  log(): string;
}

/** Of uneven sizes, so that a small one would fit where a large one has not. */
const uneven = (count: number) =>
  numbered(count).map((body, index) => body.padEnd(index % 3 === 0 ? 2000 : 10, '.'));

/** What becomes of messages that a quota or a full queue turns away. */
export function refusalScenarios(target: () => Target, node: () => Node) {
  async function tenant() {
    const vhost = uniqueName();
    const admin = await openNative(node().address, vhost);
    const connect = async () => {
      const client = await open(target(), `/${vhost}`);
      const plain = (await client.connection.createChannel()).on('error', () => {});
      const notices: string[] = [];
      client.connection.on('blocked', (reason) => notices.push(reason));
      client.connection.on('unblocked', () => notices.push('unblocked'));
      const blocked = () => expect.poll(() => notices[0], PATIENCE).toContain('quota');
      return { ...client, plain, notices, blocked };
    };
    const { channel } = await connect();
    const [source, out] = [await declare(channel), await declare(channel)];
    const quota = (maxBytes: number) => admin.setNamespace(vhost, { maxBytes });
    return { vhost, admin, connect, channel, source, out, quota };
  }

  describe('at a quota', () => {
    test('a publisher without confirms is blocked, and loses nothing', async () => {
      const { vhost, connect, channel, out, quota } = await tenant();
      await quota(100_000);
      const [{ plain, blocked, notices }, bodies] = [await connect(), uneven(1000)];
      for (const body of bodies) plain.sendToQueue(out, Buffer.from(body), { mandatory: true });
      await blocked();
      await expect
        .poll(() => node().log(), PATIENCE)
        .toMatch(new RegExp(`${vhost}.*publisher is blocked|publisher is blocked.*${vhost}`));
      const { reach } = await collect(channel, out, { noAck: true });
      expect(bodiesOf(await reach(bodies.length))).toEqual(bodies);
      await expect.poll(() => notices.at(-1), PATIENCE).toBe('unblocked');
    });

    test('publishers with more to send than a node can hold all keep their connections', async () => {
      const { connect, channel, out, quota } = await tenant();
      await quota(3_000_000);
      const publishers = await Promise.all(numbered(6).map(() => connect()));
      const body = Buffer.alloc(100_000);
      for (const { plain } of publishers)
        for (let count = 0; count < 150; count++) plain.sendToQueue(out, body);
      for (const { blocked } of publishers) await blocked();
      let count = 0;
      await channel.consume(out, () => count++, { noAck: true });
      await quota(0);
      await expect.poll(() => count, PATIENCE).toBe(900);
      expect(publishers.flatMap(({ errors }) => errors)).toEqual([]);
    });

    test('its own acks make the room, even on the same channel', async () => {
      const { connect, out, quota } = await tenant();
      await quota(50_000);
      const [{ plain, blocked }, bodies] = [await connect(), uneven(300)];
      for (const body of bodies) plain.sendToQueue(out, Buffer.from(body));
      await blocked();
      const received: string[] = [];
      await plain.consume(out, (message) => {
        received.push(String(message!.content));
        plain.ack(message!);
      });
      await expect.poll(() => received.length, PATIENCE).toBe(bodies.length);
      expect(received).toEqual(bodies);
    });

    test('a close is answered only once its messages are stored', async () => {
      const { connect, channel, out, quota } = await tenant();
      await quota(10_000);
      const { connection, plain, blocked } = await connect();
      for (const body of numbered(500)) plain.sendToQueue(out, Buffer.from(body.padEnd(50)));
      await blocked();
      const closing = plain.close().then(() => connection.close());
      const count = closing.then(() => channel.checkQueue(out));
      await quota(0);
      expect((await count).messageCount).toBe(500);
    });

    test('a publisher with confirms gets a nack', async () => {
      const { channel, source, out, quota } = await tenant();
      await send(channel, source, uneven(3));
      await quota(1000);
      await expect(send(channel, out, ['m'])).rejects.toThrow('nacked');
    });

    test('a message larger than the whole quota closes the channel', async () => {
      const { connect, out, quota } = await tenant();
      await quota(10_000);
      const { plain } = await connect();
      plain.sendToQueue(out, Buffer.alloc(20_000));
      expect((await closure(plain)).message).toContain('larger than the whole quota');
    });

    test.each(['room comes', 'it closes', 'its channel closes'])(
      "a relay's acks wait for its publishes until %s",
      async (end) => {
        const { connect, channel, source, out, quota } = await tenant();
        const bodies = numbered(100).map((body) => body.padEnd(100));
        await send(channel, source, bodies);
        await quota(1000);
        const { connection, plain, blocked } = await connect();
        let count = 0;
        await plain.consume(source, (message) => {
          plain.sendToQueue(out, message!.content);
          plain.ack(message!);
          count++;
        });
        await blocked();
        await expect.poll(() => count, PATIENCE).toBe(100);
        await plain.checkQueue(source);
        if (end === 'room comes') await quota(0).then(() => expectReady(channel, out, 100));
        await (end === 'it closes' ? connection : plain).close();
        // amqplib hangs up on a blocked connection without waiting for an answer.
        if (end === 'it closes') await expectReady(channel, source, 100);
        const left = [await drain(channel, source), await drain(channel, out)];
        expect(left).toEqual(end === 'room comes' ? [[], bodies] : [bodies, []]);
      },
    );

    test('a relay with confirms has its messages requeued', async () => {
      const { connect, channel, source, out, quota } = await tenant();
      await send(channel, source, uneven(1));
      await quota(2000);
      const relay = (await connect()).channel;
      const message = await nextMessage(relay, source);
      relay.sendToQueue(out, message.content);
      relay.ack(message);
      await expectReady(channel, source, 1);
    });

    test('also when the nack leaves before the ack arrives', async () => {
      const { connect, channel, source, out, quota } = await tenant();
      await send(channel, source, uneven(1));
      await quota(2000);
      const relay = (await connect()).channel;
      const message = await nextMessage(relay, source);
      await expect(send(relay, out, [String(message.content)])).rejects.toThrow('nacked');
      relay.ack(message);
      await expectReady(channel, source, 1);
    });

    test('STOMP sends wait, and so does the receipt behind them', async () => {
      const { vhost, channel, out, quota } = await tenant();
      await quota(50_000);
      const [stomp, bodies] = [await openStomp(target(), { host: vhost }), uneven(300)];
      const destination = `/amq/queue/${out}`;
      for (const body of bodies) stomp.client.publish({ destination, body });
      const receipt = stomp.confirmed((headers) =>
        stomp.client.subscribe('/topic/any', () => {}, headers),
      );
      const count = receipt.then(() => channel.checkQueue(out));
      await expect.poll(() => node().log(), PATIENCE).toMatch(new RegExp(`stomp.*${vhost}`));
      await quota(0);
      expect((await count).messageCount).toBe(300);
      expect(await drain(channel, out)).toEqual(bodies);
    });

    test('they outlive a client that hangs up, while what it held goes back', async () => {
      const { vhost, channel, source, out, quota } = await tenant();
      await send(channel, source, uneven(1));
      await quota(2000);
      const { socket, next } = await rawStomp(target(), `accept-version:1.2\nhost:${vhost}\n`);
      socket.write(`SUBSCRIBE\nid:s\nack:client\ndestination:/amq/queue/${source}\n\n\0`);
      await next('MESSAGE');
      socket.end(`SEND\ndestination:/amq/queue/${out}\n\nkept\0`);
      await expectReady(channel, source, 1);
      await quota(0);
      expect(String((await nextMessage(channel, out)).content)).toBe('kept');
    });

    test('a STOMP send with a receipt gets an ERROR', async () => {
      const { vhost, channel, source, out, quota } = await tenant();
      await send(channel, source, uneven(1));
      await quota(2000);
      const stomp = await openStomp(target(), { host: vhost });
      await expect(stomp.send(`/amq/queue/${out}`, 'm')).rejects.toThrow('quota');
    });
  });

  describe("at a namespace's limits", () => {
    test('a connection is refused with 530, or an ERROR', async () => {
      const { vhost, admin, connect } = await tenant();
      await admin.setNamespace(vhost, { limits: { maxConnections: 1 } });
      await expect.poll(() => connect().catch(String), PATIENCE).toMatch(/ConnectionClose|530/);
      await expect(openStomp(target(), { host: vhost })).rejects.toThrow('NOT_ALLOWED');
    });

    test('a queue is refused with 406', async () => {
      const { vhost, admin, channel, out } = await tenant();
      await admin.setNamespace(vhost, { limits: { maxSubscriptions: 2 } });
      await channel.assertQueue(out);
      await expect(declare(channel)).rejects.toMatchObject({ code: 406 });
    });

    test('a publisher over its rate loses nothing', async () => {
      const { vhost, admin, connect, channel, out } = await tenant();
      await admin.setNamespace(vhost, { limits: { maxMessagesPerSecond: 200 } });
      const [{ plain }, { reach }] = [await connect(), await collect(channel, out)];
      for (const body of numbered(300)) plain.sendToQueue(out, Buffer.from(body));
      expect(bodiesOf(await reach(300))).toEqual(numbered(300));
    });
  });

  describe('behind a publish that a full queue refuses', () => {
    async function queues() {
      const { connection, channel } = await open(target());
      const source = await declare(channel);
      const full = await declare(channel, { 'x-max-length': 0, 'x-overflow': 'reject-publish' });
      await send(channel, source, ['m']);
      return { connection, channel, source, full };
    }

    test('an ack without confirms requeues, however late it comes', async () => {
      const { connection, channel, source, full } = await queues();
      const relay = await connection.createChannel();
      const message = await nextMessage(relay, source);
      relay.sendToQueue(full, message.content);
      await relay.checkQueue(full);
      relay.ack(message);
      await expectReady(channel, source, 1);
    });

    test('so does a STOMP ack', async () => {
      const { source, full } = await queues();
      const { socket, next } = await rawStomp(target());
      socket.write(`SUBSCRIBE\nid:s\nack:client\ndestination:/queue/${source}\n\n\0`);
      const id = headerIn(await next('MESSAGE'), 'ack');
      socket.write(`SEND\ndestination:/queue/${full}\n\nm\0ACK\nid:${id}\n\n\0`);
      expect(headerIn(await next('MESSAGE'), 'redelivered')).toBe('true');
    });

    test('the ack of a client that has had the nack stands', async () => {
      const { channel, source, full } = await queues();
      const message = await nextMessage(channel, source);
      await expect(send(channel, full, ['m'])).rejects.toThrow('nacked');
      channel.ack(message);
      await channel.recover();
      expect(await drain(channel, source)).toEqual([]);
    });
  });

  describe('a frozen consumer', () => {
    test('is sent nothing more until it shows life', async () => {
      const [{ channel }, admin] = [await open(target()), await openNative(node().address)];
      const queue = await declare(channel, { 'x-consumer-timeout': 200, 'x-delivery-limit': 50 });
      const frozen = (await open(target())).channel;
      await frozen.prefetch(1);
      const { messages, reach } = await collect(frozen, queue);
      await send(channel, queue, ['a', 'b']);
      const isSilent = async () => (await admin.describeSubscription(queue)).consumers[0]!.silent;
      await expect.poll(isSilent, PATIENCE).toBe(true);
      await expectReady(channel, queue, 2);
      expect(messages).toHaveLength(1);
      await frozen.checkQueue(queue);
      expect((await reach(2))[1]!.fields.redelivered).toBe(true);
    });
  });
}
