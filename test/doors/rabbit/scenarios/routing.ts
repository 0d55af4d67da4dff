import { describe, expect, test } from 'vitest';
import { uniqueName } from '../../../support/index.js';
import { closure, declare, declareExchange, drain, nextMessage, open } from '../support/amqp.js';
import { PATIENCE, type Target } from '../support/target.js';

export function routingScenarios(target: () => Target) {
  async function bound(type: string, bindings: [string, object?][]) {
    const { channel, newChannel } = await open(target());
    const exchange = await declareExchange(channel, type);
    const queues: string[] = [];
    for (const [key, args] of bindings) {
      queues.push(await declare(channel));
      await channel.bindQueue(queues.at(-1)!, exchange, key, args);
    }
    const publish = (key: string, body = key, options = {}) =>
      channel.publish(exchange, key, Buffer.from(body), options);
    const contents = async () => {
      await channel.waitForConfirms();
      const all = [];
      for (const queue of queues) all.push(await drain(channel, queue));
      return all;
    };
    return { channel, newChannel, exchange, queues, publish, contents };
  }

  describe('routing', () => {
    test('direct matches the key, and fanout ignores it', async () => {
      const direct = await bound('direct', [['a'], ['b'], ['']]);
      const fanout = await bound('fanout', [['a'], ['b']]);
      for (const key of ['a', 'b', 'c', '']) for (const each of [direct, fanout]) each.publish(key);
      expect(await direct.contents()).toEqual([['a'], ['b'], ['']]);
      expect(await fanout.contents()).toEqual([
        ['a', 'b', 'c', ''],
        ['a', 'b', 'c', ''],
      ]);
    });

    test('topic patterns match words', async () => {
      const { publish, contents } = await bound('topic', [
        ['a.*'],
        ['a.#'],
        ['#'],
        ['*'],
        ['#.c'],
        ['*.*.c'],
      ]);
      for (const key of ['', 'a', 'a.b', 'a.b.c', 'c', 'a..c']) publish(key);
      expect(await contents()).toEqual([
        ['a.b'],
        ['a', 'a.b', 'a.b.c', 'a..c'],
        ['', 'a', 'a.b', 'a.b.c', 'c', 'a..c'],
        ['a', 'c'],
        ['a.b.c', 'c', 'a..c'],
        ['a.b.c', 'a..c'],
      ]);
    });

    test('headers match by value and type, whatever the width of a number', async () => {
      const { publish, contents } = await bound('headers', [
        ['', { kind: 'pdf', size: 5 }],
        ['', { 'x-match': 'any', kind: 'pdf', size: 5, 'x-tag': 'y' }],
        ['', { 'x-match': 'any-with-x', 'x-tag': 'y' }],
        ['', { size: null }],
        ['', {}],
        ['', { 'x-match': 'any' }],
      ]);
      publish('', 'both', { headers: { kind: 'pdf', size: { '!': 'long', value: 5 } } });
      publish('', 'kind', { headers: { kind: 'pdf' } });
      publish('', 'text', { headers: { size: '5', 'x-tag': 'y' } });
      expect(await contents()).toEqual([
        ['both'],
        ['both', 'kind'],
        ['text'],
        ['both', 'text'],
        ['both', 'kind', 'text'],
        [],
      ]);
    });

    test('arguments tell bindings apart, and unbinding twice is no error', async () => {
      const { channel, exchange, queues, publish, contents } = await bound('direct', [
        ['k', { n: 1 }],
      ]);
      await channel.bindQueue(queues[0]!, exchange, 'k', { n: 2 });
      publish('k', 'both');
      await channel.unbindQueue(queues[0]!, exchange, 'k', { n: 1 });
      publish('k', 'one');
      await channel.unbindQueue(queues[0]!, exchange, 'k', { n: 2 });
      await channel.unbindQueue(queues[0]!, exchange, 'k', { n: 2 });
      publish('k', 'none');
      expect(await contents()).toEqual([['both', 'one']]);
    });

    test('exchanges bind to exchanges, even in a cycle, and a queue gets one copy', async () => {
      const { channel, exchange, queues, publish, contents } = await bound('fanout', [['']]);
      const inner = await declareExchange(channel, 'fanout', { internal: true });
      await channel.bindExchange(inner, exchange, '');
      await channel.bindExchange(exchange, inner, '');
      await channel.bindQueue(queues[0]!, inner, '');
      await channel.unbindQueue(queues[0]!, exchange, '');
      publish('key');
      expect((await nextMessage(channel, queues[0]!)).fields).toMatchObject({
        exchange,
        routingKey: 'key',
      });
      await channel.unbindExchange(inner, exchange, '');
      publish('key');
      expect(await contents()).toEqual([[]]);
      channel.publish(inner, '', Buffer.from('direct'));
      expect((await closure(channel)).code).toBe(403);
    });

    test('an alternate exchange takes what matched nothing', async () => {
      const { channel, exchange, contents } = await bound('fanout', [['']]);
      const front = await declareExchange(channel, 'direct', { alternateExchange: exchange });
      let returns = 0;
      channel.on('return', () => returns++);
      channel.publish(front, 'nowhere', Buffer.from('caught'), { mandatory: true });
      expect(await contents()).toEqual([['caught']]);
      expect(returns).toBe(0);
    });

    test('CC and BCC add keys, and BCC is hidden', async () => {
      const { channel, queues, publish, contents } = await bound('direct', [['a'], ['b'], ['c']]);
      publish('a', 'm', { CC: 'b', BCC: 'c' });
      expect((await nextMessage(channel, queues[2]!)).properties.headers).toEqual({ CC: ['b'] });
      channel.sendToQueue(queues[0]!, Buffer.from('n'), { CC: [queues[0]!, queues[1]!] });
      expect(await contents()).toEqual([['m', 'n'], ['m', 'n'], []]);
    });

    test('the built-in exchanges are there', async () => {
      const { channel } = await open(target());
      channel.publish('amq.match', '', Buffer.from('unbound'));
      for (const name of ['direct', 'fanout', 'topic', 'headers'])
        await channel.checkExchange(`amq.${name}`);
      await channel.assertExchange('amq.direct', 'direct');
      const queue = await declare(channel);
      await channel.bindQueue(queue, 'amq.direct', queue);
      channel.publish('amq.direct', queue, Buffer.from('m'));
      await channel.waitForConfirms();
      expect(await drain(channel, queue)).toEqual(['m']);
    });

    test('a mandatory message that goes nowhere comes back before its confirm', async () => {
      const { channel, exchange } = await bound('direct', []);
      const events: unknown[] = [];
      channel.on('return', ({ fields, properties, content }) =>
        events.push([fields, properties.messageId, String(content)]),
      );
      const missing = uniqueName();
      for (const [to, key] of [
        [exchange, 'k'],
        ['', missing],
        ['', ''],
      ] as const) {
        await new Promise((done) =>
          channel.publish(to, key, Buffer.from('m'), { mandatory: true, messageId: 'id' }, done),
        );
        expect(events.splice(0)).toEqual([
          [{ replyCode: 312, replyText: 'NO_ROUTE', exchange: to, routingKey: key }, 'id', 'm'],
        ]);
      }
    });

    test('an auto-delete exchange goes with its last binding', async () => {
      const { channel, newChannel } = await open(target());
      const exchange = await declareExchange(channel, 'fanout', {
        autoDelete: true,
        durable: false,
      });
      const queue = await declare(channel);
      await channel.bindQueue(queue, exchange, '');
      await channel.deleteQueue(queue);
      const check = async () =>
        (await newChannel()).checkExchange(exchange).catch(({ code }) => code);
      await expect.poll(check, PATIENCE).toBe(404);
    });
  });
}
