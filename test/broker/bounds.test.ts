import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  Action,
  Binding,
  DeadLetterPolicy,
  Operator,
  Overflow,
  Predicate,
  PushPolicy,
  Subscription,
  Topic,
  TopicKind,
} from '#gen/api';
import { DEFAULT_MACHINE_TUNING } from '../../src/state/tuning.js';
import { message, ref } from '../state/harness.js';
import { memoryBroker, textsOf } from './memory-broker.js';

const MIB = 1024 * 1024;
const ignore = () => {};

describe('one entry reads a bounded amount of the log', () => {
  const COUNT = 100;
  const large = message('x'.repeat(MIB));
  const deadLetter = new DeadLetterPolicy({ subscription: 'dead' });

  async function withLargeBacklog(settings) {
    const state = await memoryBroker();
    const { machine, broker, subscribe, publish } = state;
    await broker.createSubscription(new Subscription({ name: 'dead' }));
    await subscribe('s', settings);
    for (let count = 0; count < COUNT; count++) await publish([large]);
    const readsByEntry = new Map();
    const { readEntry } = machine.state.host;
    machine.state.host.readEntry = (index) => {
      const reads = readsByEntry.get(machine.state.index) ?? new Set();
      readsByEntry.set(machine.state.index, reads.add(index));
      return readEntry(index);
    };
    const expectSteps = async (name) => {
      machine.tick(0);
      expect((await broker.describeSubscription(ref(name))).stats.ready).toBe(COUNT);
      expect(Math.max(...[...readsByEntry.values()].map(({ size }) => size))).toBeLessThan(40);
    };
    return { ...state, expectSteps };
  }

  test('in a seek', async () => {
    const { broker, expectSteps } = await withLargeBacklog({});
    await broker.seek(ref('s'), { time: 0 });
    await expectSteps('s');
  });

  test('in an expiry, with a consumer waiting', async () => {
    const { machine, broker, expectSteps } = await withLargeBacklog({
      deadLetter,
      messageTtlMs: 5,
    });
    machine.time += 10;
    await broker.consume(ref('s'), { maxMessages: 1, onReadable: ignore, onEnd: ignore });
    await expectSteps('dead');
  });

  test('in an overflow', async () => {
    const { broker, expectSteps } = await withLargeBacklog({ deadLetter });
    const full = { maxMessages: 0, overflow: Overflow.OVERFLOW_DROP_OLDEST };
    await broker.updateSubscription(ref('s'), (now) => new Subscription({ ...now, ...full }));
    await expectSteps('dead');
  });

  test('in a redrive', async () => {
    const { broker, expectSteps } = await withLargeBacklog({});
    await broker.redrive(ref('s'), { targetSubscription: 'dead', everything: true });
    await expectSteps('dead');
  });
});

describe('at level 1, a batch goes in parts though its first message reaches nothing', () => {
  const filter = new Predicate({ operator: Operator.OPERATOR_EXISTS, attribute: 'wide' });

  test.each([
    ['a routing key', { key: 'wide' }, { routingKey: 'wide' }],
    ['an extra routing key', { key: 'wide' }, { extraRoutingKeys: ['wide'] }],
    ['a filter', { filter }, { attributes: { wide: '' } }],
  ])('and the rest reach many by %s', async (_, rule, fields) => {
    const { machine, broker } = await memoryBroker({ featureLevel: 1 });
    await broker.createTopic(new Topic({ name: 'd', kind: TopicKind.TOPIC_KIND_DIRECT }));
    const bindings = [new Binding({ topic: 'd', ...rule })];
    await Promise.all(
      Array.from({ length: 200 }, (_, index) =>
        broker.createSubscription(new Subscription({ name: `s${index}` }), { bindings }),
      ),
    );
    const entries = machine.log.length;
    const messages = [message('narrow'), ...Array(300).fill(message('wide', fields))];
    await broker.publish({ to: 'topic', destination: ref('d'), messages });
    expect(machine.log.length - entries).toBe(2);
    expect((await broker.describeSubscription(ref('s7'))).stats.ready).toBe(300);
  });
});

test('messages scattered over a backlog are leased and acked within the cache', async () => {
  const { machine, broker, subscribe, publish } = await memoryBroker();
  const subscription = await subscribe('s');
  const page = [message('urgent', { priority: 1 }), ...Array(127).fill(message('m'))];
  for (let batch = 0; batch < 20; batch++) await publish(Array(50).fill(page).flat());
  const { pager } = machine.state;
  const charge = pager.charge.bind(pager);
  let most = 0;
  pager.charge = (part, weight) => {
    charge(part, weight);
    most = Math.max(most, pager.weight);
  };
  const deliveries = await broker.pull(subscription, { maxMessages: 1000 });
  expect(new Set(textsOf(deliveries))).toEqual(new Set(['urgent']));
  expect((await broker.settle({ subscription, action: Action.ACTION_ACK, deliveries })).size).toBe(
    0,
  );
  expect(most).toBeLessThan(2 * DEFAULT_MACHINE_TUNING.cacheSlots);
});

test('connections that close together share one search of the subscriptions', async () => {
  const { machine, broker, connect } = await memoryBroker();
  const owners = await Promise.all(Array.from({ length: 50 }, () => connect()));
  await Promise.all(
    owners.map((owner, index) =>
      owner.createSubscription(new Subscription({ name: `s${index}`, exclusive: true })),
    ),
  );
  const entries = machine.log.length;
  await Promise.all(owners.slice(1).map((owner) => owner.close()));
  expect(machine.log.length - entries).toBe(1);
  const { items } = await broker.listSubscriptions('default');
  expect(items.map(({ subscription }) => subscription.name)).toEqual(['s0']);
});

test('a push with a concurrency of one starts with one request', async () => {
  const { broker, subscribe, publish } = await memoryBroker();
  const server = createServer((request, response) => {
    request.resume();
    most = Math.max(most, ++open);
    setTimeout(() => {
      open--;
      response.end();
    }, 100);
  });
  let [open, most] = [0, 0];
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${server.address().port}/`;
  await subscribe('s', { push: new PushPolicy({ url, maxConcurrency: 1 }) });
  await publish([message('a'), message('b')]);
  await vi.waitFor(
    async () => expect((await broker.describeSubscription(ref('s'))).stats.totals.acked).toBe(2),
    { timeout: 20_000 },
  );
  expect(most).toBe(1);
});

test('at level 1, thousands of publishes wait behind one that goes in parts', async () => {
  const { broker, subscribe, publish } = await memoryBroker({ featureLevel: 1 });
  await Promise.all(Array.from({ length: 10 }, (_, index) => subscribe(`s${index}`)));
  const direct = { to: 'subscription', destination: ref('s0'), messages: [message('m')] };
  await Promise.all([
    publish(Array(6000).fill(message('wide'))),
    ...Array.from({ length: 5000 }, () => broker.publish(direct)),
  ]);
  expect((await broker.describeSubscription(ref('s0'))).stats.ready).toBe(11_000);
});

test('a pull of messages that each lie in a large entry reads the log in turns', async () => {
  const { machine, broker, subscribe, publish } = await memoryBroker();
  const filter = new Predicate({ operator: Operator.OPERATOR_EXISTS, attribute: 'rare' });
  const subscription = await subscribe('s');
  await broker.unbind(new Binding({ topic: 't', subscription: 's' }));
  await broker.bind(new Binding({ topic: 't', subscription: 's', filter }));
  const batch = [message('x'.repeat(MIB)), message('kept', { attributes: { rare: '' } })];
  for (let count = 0; count < 50; count++) await publish(batch);
  expect(await broker.peek(subscription, { maxMessages: 50 })).toHaveLength(16);
  const { host } = machine.state;
  const [readEntry, thisTurn] = [host.readEntry, new Set()];
  let most = 0;
  host.readEntry = (index) => {
    if (thisTurn.size === 0) queueMicrotask(() => thisTurn.clear());
    most = Math.max(most, thisTurn.add(index).size);
    return readEntry(index);
  };
  expect(textsOf(await broker.pull(subscription, { maxMessages: 50 }))).toEqual(
    Array(50).fill('kept'),
  );
  expect(most).toBe(16);
});
