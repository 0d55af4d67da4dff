import { setMaxListeners } from 'node:events';
import { describe, expect, test, vi } from 'vitest';
import {
  Action,
  DeadLetterPolicy,
  Guarantee,
  RetryPolicy,
  SettleOutcome,
  Snapshot,
  Subscription,
  Topic,
} from '#gen/api';
import { deferred } from '../../src/model/deferred.js';
import { receiptsOf } from '../../src/model/messaging.js';
import { message, ref, TestMachine, writeCommand } from '../state/harness.js';
import { memoryBroker, textsOf } from './memory-broker.js';

const messages = (count, more) =>
  Array.from({ length: count }, (_, index) => message(`m${index}`, more));
const atOnce = new RetryPolicy();
const ignore = () => {};
const statsOf = async (broker, subscription) =>
  (await broker.describeSubscription(subscription)).stats;

describe('numbered batches', () => {
  const numbered = (sequence, confirmed = 0) => ({ publisher: { id: 'p', sequence, confirmed } });

  test('a repeat gets the first outcome, a refusal too, and a gap is refused', async () => {
    const { broker, replica, subscribe, publish } = await memoryBroker();
    const subscription = await subscribe('s');
    const first = await publish(messages(2), numbered(1));
    replica.spaceLow = true;
    expect(await publish(messages(2), numbered(1))).toEqual(first);
    await expect(publish(messages(1), numbered(2))).rejects.toMatchObject({ code: 'REFUSED' });
    replica.spaceLow = false;
    await expect(publish(messages(1), numbered(2))).rejects.toMatchObject({ code: 'REFUSED' });
    await expect(publish(messages(1), numbered(4))).rejects.toMatchObject({
      code: 'OUT_OF_SEQUENCE',
    });
    await publish(messages(1), numbered(3));
    expect((await statsOf(broker, subscription)).ready).toBe(3);
  });

  test('a forgotten publisher is told that the outcome is unknown', async () => {
    const { machine, publish } = await memoryBroker({ featureLevel: 1 });
    await publish(messages(1), numbered(1));
    machine.tick(2 * 3_600_000);
    await expect(publish(messages(1), numbered(2, 1))).rejects.toMatchObject({ code: 'UNKNOWN' });
  });

  test.each([true, false])(
    'at level 1, a wide fan-out goes in parts, in order, with the right ids (numbered: %s)',
    async (isNumbered) => {
      const { machine, broker, subscribe, publish } = await memoryBroker({ featureLevel: 1 });
      const [subscription] = await Promise.all(
        Array.from({ length: 200 }, (_, index) => subscribe(`s${index}`)),
      );
      const entries = machine.log.length;
      const direct = () =>
        broker.publish({
          to: 'subscription',
          destination: subscription,
          messages: [message('last')],
        });
      const [result] = await Promise.all([
        publish(messages(600), isNumbered ? numbered(1) : {}),
        direct(),
      ]);
      expect(machine.log.length - entries).toBe(4);
      const got = await broker.pull(subscription, { maxMessages: 1000 });
      expect(textsOf(got)).toEqual([
        ...textsOf(messages(600).map((each) => ({ message: each }))),
        'last',
      ]);
      expect(receiptsOf(result, 600).map(({ id }) => id)).toEqual(
        got.slice(0, 600).map(({ id }) => id),
      );
    },
  );

  test('a batch that was cut off between parts is completed, not repeated', async () => {
    const { machine, broker, subscribe, publish } = await memoryBroker();
    const subscription = await subscribe('s');
    const part = { to: 'topic', destination: ref('t'), messages: messages(2) };
    machine.append([
      {
        command: writeCommand([part], { publisher: 'p', sequence: 1, moreParts: true }),
        session: 1,
      },
    ]);
    await publish([message('other')]);
    const result = await publish(messages(4), numbered(1));
    expect(textsOf(await broker.pull(subscription, { maxMessages: 9 }))).toEqual([
      'm0',
      'm1',
      'other',
      'm2',
      'm3',
    ]);
    expect(receiptsOf(result, 4).map(({ id }) => id)).toEqual([1, 2, 4, 5]);
  });
});

test('a poison message takes none of its batch to the dead letters', async () => {
  const { machine, broker, subscribe, publish } = await memoryBroker();
  const dead = (await broker.createSubscription(new Subscription({ name: 'dead' }))).resource;
  const subscription = await subscribe('s', {
    retry: atOnce,
    deadLetter: new DeadLetterPolicy({ subscription: 'dead', maxAttempts: 3 }),
  });
  await publish(messages(5));
  for (
    let batch;
    (batch = await broker.pull(subscription, { maxMessages: 10 })).length > 0;
    machine.tick(30_000)
  ) {
    if (!textsOf(batch).includes('m2'))
      await broker.settle({ subscription, action: Action.ACTION_ACK, deliveries: batch });
  }
  const letters = await broker.pull(dead, { maxMessages: 10 });
  expect(textsOf(letters)).toEqual(['m2']);
  expect(letters[0].deaths).toMatchObject([
    { subscription: 's', attempts: 3, count: 1, topic: 't' },
  ]);
});

test('exactly-once confirms a repeated ack and refuses a stale one', async () => {
  const { machine, broker, subscribe, publish } = await memoryBroker();
  const subscription = await subscribe('s', {
    retry: atOnce,
    guarantee: Guarantee.GUARANTEE_EXACTLY_ONCE,
  });
  const ack = async (deliveries) =>
    (await broker.settle({ subscription, action: Action.ACTION_ACK, deliveries })).get(0);
  await publish(messages(1));
  const first = await broker.pull(subscription, { maxMessages: 1 });
  machine.tick(30_000);
  const second = await broker.pull(subscription, { maxMessages: 1 });
  expect([await ack(first), await ack(second), await ack(second), await ack(first)]).toEqual([
    SettleOutcome.SETTLE_OUTCOME_STALE,
    undefined,
    undefined,
    SettleOutcome.SETTLE_OUTCOME_GONE,
  ]);
});

test('an ack from before a seek does not remove the replayed message', async () => {
  const { broker, subscribe, publish } = await memoryBroker();
  const subscription = await subscribe('s');
  await publish(messages(1));
  const deliveries = await broker.pull(subscription, { maxMessages: 1 });
  await broker.seek(subscription, { time: 0 });
  await broker.pull(subscription, { maxMessages: 1 });
  const outcomes = await broker.settle({ subscription, action: Action.ACTION_ACK, deliveries });
  expect([outcomes.get(0), (await statsOf(broker, subscription)).leased]).toEqual([
    SettleOutcome.SETTLE_OUTCOME_STALE,
    1,
  ]);
});

test('with rewinding keys, a failure brings back the later messages of its key, acked or not', async () => {
  const { broker, subscribe, publish } = await memoryBroker();
  const subscription = await subscribe('s', { ordered: true, rewindKeys: true, retry: atOnce });
  await publish(messages(3, { orderingKey: 'k' }));
  const [first, second] = await broker.pull(subscription, { maxMessages: 9, maxPerKey: 9 });
  await broker.settle({ subscription, action: Action.ACTION_ACK, deliveries: [second] });
  await broker.settle({ subscription, action: Action.ACTION_NACK, deliveries: [first] });
  const again = await broker.pull(subscription, { maxMessages: 9, maxPerKey: 9 });
  expect([textsOf(again), again.map(({ attempt }) => attempt)]).toEqual([
    ['m0', 'm1', 'm2'],
    [2, 1, 1],
  ]);
});

test('a lease that is released, renewed and released again never counts below zero attempts', async () => {
  const { broker, subscribe, publish } = await memoryBroker();
  const subscription = await subscribe('s');
  await publish(messages(1));
  const deliveries = await broker.pull(subscription, { maxMessages: 1 });
  for (const action of [Action.ACTION_RELEASE, Action.ACTION_RENEW, Action.ACTION_RELEASE])
    await broker.settle({ subscription, action, deliveries });
  expect(await broker.pull(subscription, { maxMessages: 1 })).toMatchObject([{ attempt: 1 }]);
});

test('a delay of two years holds to the millisecond', async () => {
  const { machine, broker, subscribe, publish } = await memoryBroker();
  const subscription = await subscribe('s');
  const delayMs = 2 * 365 * 86_400_000;
  await publish(messages(1, { delayMs }));
  machine.tick(delayMs - 1);
  expect(await broker.pull(subscription, { maxMessages: 1 })).toEqual([]);
  machine.tick(1);
  expect(await broker.pull(subscription, { maxMessages: 1 })).toHaveLength(1);
});

test('a closed connection fails what it had read, and hands back the rest at no cost', async () => {
  const { broker, connect, subscribe, publish } = await memoryBroker();
  const subscription = await subscribe('s', { retry: atOnce });
  await publish(messages(3));
  const other = await connect();
  const consumer = await other.consume(subscription, {
    maxMessages: 3,
    owned: true,
    leaseMs: Infinity,
    onReadable: ignore,
    onEnd: ignore,
  });
  expect(textsOf(consumer.read(1))).toEqual(['m0']);
  await other.close();
  expect(
    (await broker.pull(subscription, { maxMessages: 3 })).map(({ attempt }) => attempt),
  ).toEqual([2, 1, 1]);
});

test('one message wakes one waiting pull, and a cancelled pull takes none', async () => {
  const { machine, broker, subscribe, publish } = await memoryBroker();
  const subscription = await subscribe('s');
  const cancel = new AbortController();
  setMaxListeners(50, cancel.signal);
  const results = [];
  const pulls = Array.from({ length: 50 }, () =>
    broker
      .pull(subscription, { maxMessages: 1, waitMs: 60_000, signal: cancel.signal })
      .then((got) => results.push(got)),
  );
  const entries = machine.log.length;
  await publish(messages(1));
  await vi.waitFor(() => expect(results).toHaveLength(1));
  cancel.abort();
  await Promise.all(pulls);
  expect([results.flat().length, machine.log.length - entries]).toEqual([1, 2]);
});

test('transient resources outlive a rolling restart, but not a restart of every node', async () => {
  const { machine, broker } = await memoryBroker();
  const restart = (end, start) => machine.append([{ start }, { end }]);
  machine.append([{ start: 2 }]);
  await broker.createTopic(new Topic({ name: 'passing', transient: true }));
  restart(2, 3);
  machine.term++;
  restart(1, 4);
  await broker.getTopic(ref('passing'));
  machine.term++;
  restart(3, 5);
  restart(4, 6);
  await expect(broker.getTopic(ref('passing'))).rejects.toMatchObject({ code: 'NOT_FOUND' });
  expect((await broker.listTopics('default')).items.map(({ name }) => name)).toEqual(['t']);
});

test('a repeated create matches a tuned subscription, and names a setting that differs', async () => {
  const { broker, subscribe } = await memoryBroker();
  const retry = new RetryPolicy({ minBackoffMs: 1, maxBackoffMs: 2 });
  await broker.updateSubscription(
    await subscribe('s', { retry }),
    (current) => new Subscription({ ...current, paused: true }),
  );
  expect(await subscribe('s', { retry })).toMatchObject({ paused: true });
  await expect(subscribe('s', { retry: atOnce })).rejects.toMatchObject({
    code: 'CONFLICT',
    field: 'retry',
  });
  await expect(subscribe('s', { ordered: true })).rejects.toMatchObject({
    code: 'CONFLICT',
    field: 'ordered',
  });
});

test('half a surrogate pair in a key does not stop apply', async () => {
  const { broker, subscribe, publish } = await memoryBroker();
  const subscription = await subscribe('s', { ordered: true });
  await publish(messages(1, { orderingKey: 'a\ud800' }));
  const [delivery] = await broker.pull(subscription, { maxMessages: 1 });
  expect(delivery.message.orderingKey).toBe('a\ufffd');
});

test('a waiting pull is not told that its subscription is gone while the node rebuilds', async () => {
  const { machine, replica, broker, subscribe, publish } = await memoryBroker();
  const pulled = broker.pull(await subscribe('s'), { maxMessages: 1, waitMs: 60_000 });
  const [empty, caughtUp] = [await TestMachine.start(), deferred()];
  replica.readBarrier = () => caughtUp.promise;
  replica.harness = empty;
  replica.emit('reset');
  await new Promise(setImmediate);
  replica.harness = machine;
  caughtUp.resolve();
  await publish(messages(1));
  expect(textsOf(await pulled)).toEqual(['m0']);
});

test('transient resources outlive a loss of quorum in which no node restarts', async () => {
  const { machine, broker } = await memoryBroker();
  machine.append([{ start: 2 }]);
  await broker.createTopic(new Topic({ name: 'passing', transient: true }));
  machine.term++;
  machine.append([{ start: 3, continues: true }, { end: 1 }]);
  machine.append([{ start: 4, continues: true }, { end: 2 }]);
  expect(await broker.getTopic(ref('passing'))).toMatchObject({ name: 'passing' });
});

test('a snapshot that would expire at once is refused with the reason', async () => {
  const { machine, broker, subscribe, publish } = await memoryBroker();
  await subscribe('s');
  await publish(messages(1));
  machine.tick(8 * 86_400_000);
  await expect(
    broker.createSnapshot(new Snapshot({ name: 'old', subscription: 's' })),
  ).rejects.toMatchObject({ code: 'PRECONDITION', field: 'lifetimeMs' });
});

test('a lease that ran out can be renewed during its back-off', async () => {
  const { machine, broker, subscribe, publish } = await memoryBroker();
  const subscription = await subscribe('s');
  await publish(messages(1));
  const deliveries = await broker.pull(subscription, { maxMessages: 1 });
  machine.tick(30_000);
  await broker.settle({ subscription, action: Action.ACTION_RENEW, deliveries });
  expect(await statsOf(broker, subscription)).toMatchObject({ leased: 1, delayed: 0 });
});

test('a redrive keeps to its rate after an outage', async () => {
  const { machine, broker, subscribe, publish } = await memoryBroker();
  const subscription = await subscribe('s');
  await publish(messages(100));
  const deliveries = await broker.pull(subscription, { maxMessages: 100 });
  await broker.settle({ subscription, action: Action.ACTION_REJECT, deliveries });
  await broker.redrive(subscription, { maxPerSecond: 10 });
  machine.tick(60_000);
  expect(await statsOf(broker, subscription)).toMatchObject({ ready: 3, parked: 97 });
});
