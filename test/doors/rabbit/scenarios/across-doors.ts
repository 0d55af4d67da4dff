import { describe, expect, test } from 'vitest';
import { uniqueName } from '../../../support/index.js';
import { declare, nextMessage, open, send } from '../support/amqp.js';
import { openNative } from '../support/native.js';
import { openStomp } from '../support/stomp.js';
import type { Target } from '../support/target.js';

export function acrossDoorsScenarios(target: () => Target, address: () => string) {
  async function native() {
    const broker = await openNative(address());
    const name = uniqueName();
    await broker.createTopic(name);
    await broker.createSubscription(name, { topic: name });
    return { broker, name };
  }

  describe('with the native API', () => {
    test('its topics and subscriptions can be declared with plain defaults', async () => {
      const [{ name }, { channel, newChannel }] = [await native(), await open(target())];
      for (const durable of [true, false]) {
        await channel.assertExchange(name, 'fanout', { durable });
        await channel.assertQueue(name, { durable });
      }
      await expect((await newChannel()).assertExchange(name, 'direct')).rejects.toMatchObject({
        code: 406,
      });
      await expect((await newChannel()).assertQueue(name, { messageTtl: 5 })).rejects.toMatchObject(
        { code: 406 },
      );
    });

    test('its messages get properties', async () => {
      const [{ broker, name }, { channel }] = [await native(), await open(target())];
      const long = 'n'.repeat(256);
      const attributes = { colour: 'red', ack: 'mine', [long]: 'kept' };
      const { id } = await broker.publish(name, 'body', { attributes, priority: 3 });
      const message = await nextMessage(channel, name);
      expect(message.fields).toMatchObject({ exchange: name, routingKey: '' });
      expect(message.properties).toMatchObject({
        messageId: String(id),
        deliveryMode: 2,
        priority: 3,
        headers: { colour: 'red', 'x-wherry-oversized': [[long, 'kept']] },
      });
      channel.nack(message);
      const { messages, reach } = await (await openStomp(target())).subscribe(`/queue/${name}`);
      expect(await reach(1)).toEqual(['body']);
      expect(messages[0]!.headers).toMatchObject({ colour: 'red', 'x-wherry-header-ack': 'mine' });
    });

    test('it sees headers as attributes', async () => {
      const [{ broker }, { channel }] = [await native(), await open(target())];
      const queue = await declare(channel);
      await send(channel, queue, ['body'], {
        headers: { text: 'é', count: 5, yes: true, bytes: Buffer.of(255), list: [1, 'a'] },
      });
      await (await openStomp(target())).send(`/queue/${queue}`, 'more', { own: 'x' });
      const messages = await broker.pull(queue, { maxMessages: 2, waitMs: 10_000 });
      expect(messages.map(({ attributes }) => ({ ...attributes }))).toEqual([
        { text: 'é', count: '5', yes: 'true', bytes: '/w==', list: '[1,"a"]' },
        { own: 'x' },
      ]);
    });
  });
}
