import { setImmediate as turn, setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { deferred } from '../../src/model/deferred.js';
import { connect } from '../../src/client/index.js';
import type { Client, ConnectionStatus, Message } from '../../src/client/index.js';
import {
  AT_ONCE,
  numbers,
  open,
  publishAll,
  queue,
  SLOW,
  statsOf,
  take,
  texts,
  untilStats,
  useFollower,
  waiting,
} from './support.js';

const { cluster, fresh } = await useFollower();
const forever = () => new Promise(() => {});

describe('publishing', () => {
  test('keeps order across topics, batches and windows, and copies the body at once', async () => {
    const broker = await queue(fresh());
    await broker.createTopic('u');
    await broker.bind({ topic: 'u', subscription: 's' });
    const body = Buffer.alloc(4);
    const sent = numbers(25_000).map((_, index) => {
      body.writeUInt32BE(index);
      return broker.publish(index < 1000 && index % 2 === 1 ? 'u' : 't', body);
    });
    const ids = (await Promise.all(sent)).map(({ id }) => id);
    const seen: Message[] = [];
    broker.consume('s', (message) => seen.push(message), { maxInFlight: 5000 });
    await untilStats(broker, { backlogMessages: 0 });
    expect(seen.map(({ data }) => `${data.readUInt32BE()}`).join()).toBe(numbers(25_000).join());
    expect(seen.map(({ id }) => id).join()).toBe(ids.join());
  });

  test('is refused past the buffer, and never when it awaits ready', async () => {
    const broker = await queue(await open(cluster.addresses, { maxBufferedBytes: 1 << 20 }));
    const body = Buffer.alloc(100_000);
    const flood = await Promise.allSettled(numbers(30).map(() => broker.publish('t', body)));
    expect(flood.at(-1)).toMatchObject({ reason: { code: 'REFUSED', field: 'maxBufferedBytes' } });
    const stored = flood.filter(({ status }) => status === 'fulfilled').length;
    for (let count = 0; count < 30; count++) {
      await broker.ready();
      void broker.publish('t', body);
    }
    await broker.flush();
    expect((await statsOf(broker)).backlogMessages).toBe(stored + 30);
  });

  test('an abort before sending stores nothing, and disturbs no neighbour', async () => {
    const broker = await queue(fresh());
    const controller = new AbortController();
    const sent = Promise.allSettled([
      broker.publish('t', 'a'),
      broker.publish('t', 'b', { signal: controller.signal }),
      broker.publish('t', 'c'),
    ]);
    controller.abort();
    expect(await sent).toMatchObject([
      { status: 'fulfilled' },
      { reason: { code: 'CANCELLED' } },
      { status: 'fulfilled' },
    ]);
    expect(await waiting(broker)).toEqual(['a', 'c']);
  });

  test('close waits for publishes and acks, and later calls say CLOSED', async () => {
    const states: ConnectionStatus['state'][] = [];
    const options = { namespace: 'closing', discover: false };
    const broker = await queue(
      await open(cluster.addresses, { ...options, onStatus: ({ state }) => states.push(state) }),
    );
    await broker.publish('t', 'acked');
    void (await take(broker))[0]!.ack();
    void broker.publish('t', 'last');
    await broker.close();
    expect(await waiting(await open(cluster.addresses, options))).toEqual(['last']);
    expect([...new Set(states)]).toEqual(['connected', 'closed']);
    await expect(broker.publish('t', '')).rejects.toMatchObject({ code: 'CLOSED' });
    await expect(broker.listTopics()).rejects.toMatchObject({ code: 'CLOSED' });
  });
});

describe('bad input', () => {
  const wrong = (value: unknown) => value as never;
  test.each<[string, (broker: Client) => Promise<unknown>, string, RegExp]>([
    ['a missing topic', (b) => b.publish('nowhere', ''), 'NOT_FOUND', /"nowhere".*create/],
    ['a missing subscription', (b) => b.pull('nowhere'), 'NOT_FOUND', /"nowhere"/],
    ['a bad name', (b) => b.publish(' t', ''), 'INVALID', /start or end with a space/],
    ['half a character in a name', (b) => b.createTopic('\ud83d'), 'INVALID', /name/],
    ['no name', (b) => b.publish('', ''), 'INVALID', /destination/],
    ['an object as a body', (b) => b.publish('t', wrong({})), 'INVALID', /JSON.stringify/],
    [
      'a misspelt option',
      (b) => b.publish('t', '', wrong({ orderingkey: 'k' })),
      'INVALID',
      /Did you mean "orderingKey"/,
    ],
    ['a priority of 256', (b) => b.publish('t', '', { priority: 256 }), 'INVALID', /0 to 255/],
    ['a negative delay', (b) => b.publish('t', '', { delayMs: -1 }), 'INVALID', /delayMs/],
    [
      'a long key',
      (b) => b.publish('t', '', { orderingKey: 'k'.repeat(1025) }),
      'TOO_LARGE',
      /1024/,
    ],
    [
      'huge attributes',
      (b) => b.publish('t', '', { attributes: { a: 'a'.repeat(600_000) } }),
      'TOO_LARGE',
      /but its body/,
    ],
    [
      'a misspelt setting',
      (b) => b.createSubscription('x', wrong({ ackDeadline: 1 })),
      'INVALID',
      /"ackDeadlineMs"/,
    ],
    [
      'a nested one',
      (b) => b.updateSubscription('s', wrong({ deadLetter: { attempts: 1 } })),
      'INVALID',
      /deadLetter.*"attempts"/,
    ],
    [
      'an unknown kind',
      (b) => b.createTopic('x', wrong({ kind: 'topic' })),
      'INVALID',
      /kind.*pattern/,
    ],
    ['an address as a URL', () => connect('http://localhost:8085'), 'INVALID', /host:port/],
    [
      'a token with a line break',
      () => connect(cluster.addresses, { token: 'secret\n' }),
      'INVALID',
      /^(?!.*secret).*token/,
    ],
  ])('%s fails alone', async (_, act, code, message) => {
    const broker = await queue(fresh());
    const outcomes = await Promise.allSettled([
      broker.publish('t', 'a'),
      act(broker),
      broker.publish('t', 'b'),
    ]);
    expect(outcomes[1]).toMatchObject({
      reason: { name: 'WherryError', code, message: expect.stringMatching(message) },
    });
    expect(await waiting(broker)).toEqual(['a', 'b']);
  });
});

describe('consuming', () => {
  test('workers compete, each within its credit, which can change', async () => {
    const broker = await queue(fresh());
    await publishAll(broker, numbers(20));
    const gate = deferred();
    const seen: string[] = [];
    const slow = broker.consume('s', ({ data }) => (seen.push(data.toString()), gate.promise), {
      maxInFlight: 3,
    });
    await untilStats(broker, { leased: 3, ready: 17 });
    slow.setMaxInFlight(5);
    await expect.poll(() => seen.length, SLOW).toBe(5);
    broker.consume('s', ({ data }) => seen.push(data.toString()));
    await untilStats(broker, { backlogMessages: 5 });
    gate.resolve();
    await untilStats(broker, { backlogMessages: 0 });
    expect(seen).toEqual(numbers(20));
  });

  test('a lease is extended while its handler runs', async () => {
    const broker = await queue(fresh(), { exactlyOnce: true, ackDeadlineMs: 3000 });
    await broker.publish('t', 'x');
    broker.consume('s', () => sleep(3500));
    await untilStats(broker, { backlogMessages: 0, totals: { delivered: 1, acked: 1 } });
  });

  test('a hung handler lets go at the cap', async () => {
    const broker = await queue(fresh(), { retry: AT_ONCE });
    await broker.publish('t', 'x');
    const errors: Error[] = [];
    broker.consume('s', ({ attempt }) => attempt === 1 && forever(), {
      maxInFlight: 1,
      maxExtensionMs: 100,
      onError: (error) => errors.push(error),
    });
    await untilStats(broker, { backlogMessages: 0, totals: { delivered: 2 } });
    expect(errors).toMatchObject([{ message: expect.stringContaining('maxExtensionMs') }]);
  });

  test('close finishes what has started, and hands the rest back at no cost', async () => {
    const broker = await queue(fresh());
    await publishAll(broker, numbers(10));
    const [started, gate] = [deferred(), deferred()];
    const consumer = broker.consume('s', () => (started.resolve(), gate.promise), {
      concurrency: 1,
    });
    await started.promise;
    const closing = consumer.close();
    await untilStats(broker, { leased: 1, ready: 9 });
    gate.resolve();
    await closing;
    const rest = await broker.pull('s', { maxMessages: 10 });
    expect(rest.map(({ data, attempt }) => `${data.toString()}#${attempt}`)).toEqual(
      numbers(10)
        .slice(1)
        .map((body) => `${body}#1`),
    );
  });

  test('close nacks what is still running at its timeout', async () => {
    const broker = await queue(fresh());
    await broker.publish('t', 'x');
    const started = deferred();
    const consumer = broker.consume('s', () => (started.resolve(), forever()), {
      leaseMs: 600_000,
    });
    await started.promise;
    await consumer.close({ timeoutMs: 10 });
    expect(await take(broker)).toMatchObject([{ attempt: 2 }]);
  });

  test('a batch handler gives each message its own outcome', async () => {
    const broker = await queue(fresh());
    await publishAll(broker, numbers(7));
    const batches: string[][] = [];
    const handle = async (batch: Message[]) => {
      batches.push(texts(batch));
      await Promise.all([batch[0]!.reject('no'), batch[1]?.nack({ delayMs: 600_000 })]);
    };
    broker.consumeBatches('s', handle, { maxBatchSize: 3 });
    await untilStats(broker, { parked: 3, delayed: 2, backlogMessages: 5 });
    expect(batches).toEqual([['0', '1', '2'], ['3', '4', '5'], ['6']]);
  });

  test.each([1, 8])(
    'with maxPerKey %i, each key is handled in order through failures',
    async (maxPerKey) => {
      const broker = await queue(fresh(), { ordered: true, retry: AT_ONCE });
      const done: Record<string, string[]> = { a: [], b: [], c: [] };
      await Promise.all(
        Object.keys(done).map((orderingKey) => publishAll(broker, numbers(20), { orderingKey })),
      );
      let [running, most] = [0, 0];
      const handle = async ({ data, orderingKey, attempt }: Message) => {
        most = Math.max(most, ++running);
        await turn();
        running--;
        if (Number(data) % 7 === 3 && attempt === 1) throw new Error('once');
        done[orderingKey]!.push(data.toString());
      };
      broker.consume('s', handle, { maxPerKey });
      await untilStats(broker, { backlogMessages: 0 });
      expect(done).toEqual({ a: numbers(20), b: numbers(20), c: numbers(20) });
      expect(most).toBe(3);
    },
  );

  test('maxPerKey leases a run of one key together', async () => {
    const broker = await queue(fresh(), { ordered: true });
    await publishAll(broker, numbers(10), { orderingKey: 'k' });
    broker.consume('s', forever, { maxPerKey: 8 });
    await untilStats(broker, { leased: 8, blocked: 2 });
  });

  test('a handler that commits has its message acked by the commit alone', async () => {
    const broker = await queue(fresh(), { exactlyOnce: true });
    await broker.publish('t', 'x');
    broker.consume('s', async (message) => {
      if (message.attempt === 2) await broker.createSubscription('out');
      await broker
        .commit({ ack: [message], publish: [{ to: { subscription: 'out' }, data: message.data }] })
        .catch(() => {});
    });
    await untilStats(broker, { backlogMessages: 0, totals: { delivered: 2 } });
    expect(await waiting(broker, 'out')).toEqual(['x']);
  });

  test('a consumer ends with its subscription, its signal, or a lock', async () => {
    const broker = await queue(fresh());
    const controller = new AbortController();
    const sole = broker.consume('s', () => {}, { exclusive: true, signal: controller.signal });
    await sole.ready;
    await expect(broker.consume('s', () => {}).ready).rejects.toMatchObject({ code: 'LOCKED' });
    controller.abort();
    await sole.closed;
    const errors: Error[] = [];
    const orphan = broker.consume('s', () => {}, { onError: (error) => errors.push(error) });
    await orphan.ready;
    await broker.deleteSubscription('s');
    await expect(orphan.closed).rejects.toMatchObject({ code: 'NOT_FOUND' });
    expect(errors).toMatchObject([{ code: 'NOT_FOUND' }]);
  });

  test('an aborted pull ends at once', async () => {
    const broker = await queue(fresh());
    await expect(
      broker.pull('s', { waitMs: 300_000, signal: AbortSignal.timeout(50) }),
    ).rejects.toMatchObject({ code: 'CANCELLED' });
  });
});

describe('request and reply', () => {
  test('works across nodes, and leaves no subscription behind', async () => {
    const [asker, answerer] = await Promise.all(
      cluster.addresses
        .slice(1)
        .map((address) => open(address, { namespace: 'rpc', discover: false })),
    );
    await queue(answerer!);
    answerer!.consume('s', (message) => message.reply(`${message.data.toString()}!`));
    const replies = await Promise.all(numbers(50).map((body) => asker!.request('t', body)));
    expect(texts(replies)).toEqual(numbers(50).map((body) => `${body}!`));
    expect(await answerer!.listSubscriptions({ prefix: 'reply.' })).toMatchObject([
      { settings: { idleExpiryMs: 10_000 } },
    ]);
    await asker!.close();
    expect(await answerer!.listSubscriptions({ prefix: 'reply.' })).toEqual([]);
  });

  test('says when nobody listens or answers, and the request expires', async () => {
    const broker = await queue(fresh());
    await broker.createTopic('empty');
    await expect(broker.request('empty', '')).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await expect(
      broker.request('t', '', { timeoutMs: 50, waitForResponder: true }),
    ).rejects.toMatchObject({
      code: 'UNKNOWN',
    });
    await untilStats(broker, { totals: { dropped: { expired: 1 } } });
  });
});
