// Extreme but legal settings and traffic, judged by the work that is counted and not by the clock.
import { describe, expect, test } from 'vitest';
import {
  Action,
  Binding,
  DeadLetterPolicy,
  Operator,
  Overflow,
  Predicate,
  PublishOutcome,
  RefusalCause,
  Subscription,
  Topic,
  TopicKind,
} from '#gen/api';
import { LIMITS } from '../../src/model/limits.js';
import { receiptsOf } from '../../src/model/messaging.js';
import { COST } from '../../src/state/meter.js';
import { discrepancies } from '../state/books.js';
import { message, ref, seededRandom } from '../state/harness.js';
import { memoryBroker, textsOf } from './memory-broker.js';

const STEP = 16_384;
/** An entry's five steps, and the one message that may be under way when they are used up. */
const ENTRY_WORK_MAX = 5 * STEP + LIMITS.routingSteps / COST.routingSteps;
const count = (length, make) => Array.from({ length }, (_, at) => make(at));

/** A broker that notes the work of each entry, both as it is charged and as it is really done. */
async function watched(tuning) {
  const scene = await memoryBroker({ tuning });
  const { machine, broker } = scene;
  const most = { charged: 0, slots: 0 };
  const slotCount = () =>
    [...machine.state.queues.values()].reduce((sum, { backlog }) => sum + backlog.nextPosition, 0);
  const append = machine.append.bind(machine);
  const watch = () => {
    machine.append = (steps) => {
      const before = slotCount();
      const results = append(steps);
      most.charged = Math.max(most.charged, machine.state.meter.spent);
      most.slots = Math.max(most.slots, slotCount() - before);
      return results;
    };
  };
  const subscribe = (name, topic, settings = {}, binding = {}) =>
    broker.createSubscription(new Subscription({ name, ...settings }), {
      bindings: [new Binding({ topic, ...binding })],
    });
  const stats = async (name) => (await broker.describeSubscription(ref(name))).stats;
  const publishTo = (name, messages, more) =>
    broker.publish({ to: 'topic', destination: ref(name), messages, ...more });
  return { ...scene, most, watch, subscribeTo: subscribe, stats, publishTo };
}

const cidrs = (length) =>
  new Predicate({
    operator: Operator.OPERATOR_ANY,
    operands: count(
      length,
      (at) =>
        new Predicate({
          operator: Operator.OPERATOR_CIDR,
          bodyPath: ['ip'],
          value: `10.${at % 256}.0.0/16`,
        }),
    ),
  });
const addresses = (length, last = '9.9.9.9') =>
  message(JSON.stringify({ ip: [...count(length, (at) => `9.0.${at >> 8}.${at & 255}`), last] }));

test('rejects into a wide topic are copied in steps, in order, while a neighbour is served at once', async () => {
  const { machine, broker, connect, subscribe, subscribeTo, publish, most, watch, stats } =
    await watched();
  await broker.createTopic(new Topic({ name: 'dead' }));
  await Promise.all(count(300, (at) => subscribeTo(`d${at}`, 'dead')));
  const subscription = await subscribe('s', {
    deadLetter: new DeadLetterPolicy({ topic: 'dead' }),
  });
  const neighbour = await connect();
  const destination = { namespace: 'other', name: 'q' };
  await neighbour.createSubscription(new Subscription(destination));
  await publish(count(1500, (at) => message(`m${at}`)));
  const deliveries = await broker.pull(subscription, { maxMessages: 1500 });
  watch();
  await broker.settle({ subscription, action: Action.ACTION_REJECT, deliveries });
  expect(machine.isBusy).toBe(true);
  await neighbour.publish({ to: 'subscription', destination, messages: [message('mine')] });
  expect(machine.state.waitlist.tenants.has('other')).toBe(false);
  expect(textsOf(await neighbour.pull(destination, { maxMessages: 1 }))).toEqual(['mine']);
  machine.tick(0);
  expect(most.slots).toBeLessThan(6 * STEP);
  expect(textsOf(await broker.pull(ref('d299'), { maxMessages: 2000 }))).toEqual(
    textsOf(deliveries),
  );
  expect((await stats('s')).backlogMessages).toBe(0);
});

test.each([
  ['by itself', {}],
  ['numbered', { publisher: { id: 'p', sequence: 1, confirmed: 0 } }],
  ['all or nothing', { allOrNothing: true }],
])(
  'a wide publish, %s, is confirmed when all have it, and before the next call',
  async (_, more) => {
    const { broker, subscribeTo, publish, most, watch, stats } = await watched();
    await broker.createTopic(new Topic({ namespace: 'wide', name: 'w' }));
    await Promise.all(count(200, (at) => subscribeTo(`s${at}`, 'w', {}, { namespace: 'wide' })));
    await broker.bind(new Binding({ topic: 't', targetNamespace: 'wide', targetTopic: 'w' }));
    watch();
    const messages = count(1000, (at) =>
      message(`m${at}`, { priority: at === 500 ? 0 : undefined, ttlMs: 1e6 }),
    );
    const published = publish(messages, more);
    const direct = broker.publish({
      to: 'subscription',
      destination: ref('s199'),
      messages: [message('last')],
    });
    const receipts = receiptsOf(await published, 1000);
    expect((await stats('s198')).ready).toBe(1000);
    await direct;
    const got = await broker.pull(ref('s199'), { maxMessages: 2000 });
    expect(got.slice(0, -1).map(({ id }) => id)).toEqual(receipts.map(({ id }) => id));
    expect(textsOf(got).at(-1)).toBe('last');
    expect(most.slots).toBeLessThan(6 * STEP);
  },
);

test('a numbered batch that is sent again while it is half stored is stored once', async () => {
  const { connect, subscribeTo, stats } = await watched();
  await subscribeTo('s', 't', {}, { filter: cidrs(150) });
  const messages = count(6, () => addresses(5000, '10.7.0.1'));
  const publisher = { id: 'p', sequence: 1, confirmed: 0 };
  const clients = await Promise.all([connect(), connect()]);
  const [first, second] = await Promise.all(
    clients.map((client) =>
      client.publish({ to: 'topic', destination: ref('t'), messages, publisher }),
    ),
  );
  expect(second).toEqual(first);
  expect((await stats('s')).ready).toBe(6);
});

test.each([
  ['a length limit', { maxMessages: 10, overflow: Overflow.OVERFLOW_DROP_OLDEST }],
  ['a time to live of zero', { messageTtlMs: 0 }],
])('%s takes nothing that only the budget keeps from an idle consumer', async (_, settings) => {
  const { machine, broker, subscribe, publish, stats } = await watched({ stepBudget: 400 });
  const idle = { maxMessages: 0, onReadable() {}, onEnd() {} };
  for (let at = 0; at < 20; at++) await broker.consume(await subscribe(`s${at}`, settings), idle);
  const append = machine.append.bind(machine);
  machine.append = (steps) => ((machine.time += 1), append(steps));
  await publish(count(500, () => message('m')));
  machine.tick(0);
  for (let at = 0; at < 20; at++) expect((await stats(`s${at}`)).leased).toBe(500);
});

describe('while a wide publish is still being copied', () => {
  async function copying(binding = {}) {
    const scene = await watched({ stepBudget: 400 });
    const { broker, subscribeTo, publish, connect, machine, watch } = scene;
    await Promise.all(count(100, (at) => subscribeTo(`s${at}`, 't', {}, binding)));
    await broker.updateTopic(ref('t'), (now) => new Topic({ ...now, retentionMs: 1e6 }));
    machine.time += 1000;
    watch();
    const other = await connect();
    const published = publish(count(500, () => message('m')));
    return { ...scene, other, published };
  }

  test('a new subscription that starts in the past gets it', async () => {
    const { other, published, stats } = await copying();
    const options = { bindings: [new Binding({ topic: 't' })], startTime: 0 };
    await Promise.all([
      other.createSubscription(new Subscription({ name: 'late' }), options),
      published,
    ]);
    expect((await stats('late')).ready).toBe(500);
  });

  test('its topic can be deleted in a short step, and the copies keep their marks', async () => {
    const { broker, other, published, most } = await copying({ mark: 'wrapped' });
    await Promise.all([other.deleteTopic(ref('t')), published]);
    expect((await broker.peek(ref('s99'), { maxMessages: 1 }))[0].mark).toBe('wrapped');
    expect(most.slots).toBeLessThan(5000);
  });
});

test('atomic batches that are stored in steps do not share the room that one was admitted to', async () => {
  const { connect, subscribe, stats } = await watched({ stepBudget: 100 });
  await subscribe('s', { maxMessages: 2500 });
  const messages = count(1000, () => message('m', { ttlMs: 1e6 }));
  const send = async () =>
    (await connect()).publish({ to: 'topic', destination: ref('t'), messages, allOrNothing: true });
  await Promise.allSettled(count(6, send));
  expect((await stats('s')).ready).toBe(2000);
});

describe('routing one message', () => {
  test('takes 150 ranges and a body of 224 KB', async () => {
    const { subscribeTo, publish, stats } = await watched();
    await subscribeTo('s', 't', {}, { filter: cidrs(150) });
    await publish([addresses(22_400, '10.149.0.1')]);
    expect((await stats('s')).ready).toBe(1);
  });

  test('is refused past its limit, and the rest of the batch is stored', async () => {
    const { subscribeTo, publish, stats } = await watched();
    await subscribeTo('s', 't', {}, { filter: cidrs(2000) });
    const messages = [addresses(17_000), addresses(1, '10.0.0.1')];
    const [refused, stored] = receiptsOf(await publish(messages), 2);
    expect(refused.refusal.cause).toBe(RefusalCause.REFUSAL_CAUSE_ROUTING_WORK);
    expect(refused.reason).toMatch(/bindings of topic "t"/);
    expect(stored.outcome).toBe(PublishOutcome.PUBLISH_OUTCOME_STORED);
    await expect(publish(messages, { allOrNothing: true })).rejects.toMatchObject({
      code: 'TOO_LARGE',
    });
    expect((await stats('s')).ready).toBe(1);
  });
});

test('twelve subscriptions that expire into their own topic come to rest, with nothing dropped', async () => {
  const { machine, subscribe, publish, stats } = await watched();
  const deadLetter = new DeadLetterPolicy({ topic: 't' });
  await Promise.all(count(12, (at) => subscribe(`s${at}`, { messageTtlMs: 5, deadLetter })));
  await publish([message('once')]);
  for (let round = 0; round < 20; round++) machine.tick(10);
  const all = await Promise.all(count(12, (at) => stats(`s${at}`)));
  expect(all.map(({ parked, backlogMessages }) => [parked, backlogMessages])).toEqual(
    count(12, () => [11, 11]),
  );
});

test('deleting a topic of many bindings deletes their rows in steps, through a restart', async () => {
  const { machine, broker, subscribe } = await watched({ stepBudget: 200 });
  await subscribe('s');
  await Promise.all(
    count(500, (at) => broker.bind(new Binding({ topic: 't', subscription: 's', name: `b${at}` }))),
  );
  const rows = () => [...machine.rows.keys()].filter((key) => key.startsWith('q/b')).length;
  machine.checkpoint();
  await broker.deleteTopic(ref('t'));
  await broker.createTopic(new Topic({ name: 't' }));
  machine.checkpoint();
  expect(rows()).toBeGreaterThan(100);
  await machine.restart();
  expect(machine.state.catalog.topic(ref('t')).links.size).toBe(0);
  machine.tick(0);
  machine.checkpoint();
  expect(rows()).toBe(0);
});

test.each(count(Number(process.env.METER_SEEDS ?? 4), (seed) => seed))(
  'seed %i: no entry does more than its bound, whatever the settings and traffic',
  async (seed) => {
    const { pick, below, chance } = seededRandom(seed);
    const { machine, broker, connect, subscribeTo, most, watch } = await watched();
    const topics = ['t', 'u', 'v'];
    const words = (length, ...choices) => count(length, () => pick(choices)).join('.');
    await broker.createTopic(
      new Topic({ name: 'u', kind: TopicKind.TOPIC_KIND_PATTERN, retentionMs: 1e6 }),
    );
    await broker.createTopic(new Topic({ name: 'v', alternateTopic: 'u' }));
    await broker.bind(new Binding({ topic: pick(topics), targetTopic: pick(topics), key: '#' }));
    const width = pick([3, 40, 400]);
    const settings = () => ({
      deadLetter: chance(0.7)
        ? new DeadLetterPolicy({ topic: pick(topics), maxAttempts: 1 })
        : null,
      ...(chance(3 / width) &&
        pick([
          { messageTtlMs: 0 },
          {
            maxMessages: 5,
            overflow: pick([
              Overflow.OVERFLOW_DROP_OLDEST,
              Overflow.OVERFLOW_REFUSE_AND_DEAD_LETTER,
            ]),
          },
        ])),
      ordered: chance(0.2),
    });
    const rule = () => ({
      key: pick(['#', words(500, '#', 'a', '*'), `#.${words(200, 'a')}.b.#`]),
      filter: chance(4 / width) ? cidrs(pick([1, 150, 500])) : null,
    });
    await Promise.all(
      count(width, (at) => subscribeTo(`s${at}`, pick(topics), settings(), rule())),
    );
    watch();
    const traffic = {
      publish: (client) => {
        const [length, make] = pick([
          [2, () => addresses(pick([1000, 17_000]))],
          [
            4,
            () =>
              message('', {
                routingKey: words(500, 'a'),
                extraRoutingKeys: count(5, () => words(500, 'a')),
              }),
          ],
          [Math.min(300, Math.ceil(4000 / width)), () => message('small')],
          [
            Math.ceil(1000 / width),
            (at) =>
              message('', { orderingKey: `${at}`.repeat(200), deduplicationId: `${below(1e9)}` }),
          ],
        ]);
        const more = pick([{}, { keepPartial: true }, { allOrNothing: true }]);
        return client.publish({
          to: 'topic',
          destination: ref(pick(topics)),
          messages: count(length, make),
          ...more,
        });
      },
      reject: async (client, subscription) => {
        const deliveries = await client.pull(subscription, {
          maxMessages: Math.ceil(4000 / width),
        });
        await client.settle({ subscription, action: Action.ACTION_REJECT, deliveries });
      },
      seek: (client, subscription) => client.seek(subscription, { time: 0 }),
      redrive: (client, subscription) => client.redrive(subscription),
      purge: (client, subscription) => client.purge(subscription),
    };
    for (let round = 0; round < 3; round++) {
      const calls = count(5, async () => {
        const act = traffic[pick(['publish', 'publish', 'publish', ...Object.keys(traffic)])];
        await act(await connect(), ref(`s${below(width)}`)).catch((error) =>
          expect(error.code).toMatch(/REFUSED|TOO_LARGE|PRECONDITION/),
        );
      });
      await Promise.all(calls);
      machine.time += 5;
    }
    expect(most.charged).toBeGreaterThan(STEP);
    expect(most.charged).toBeLessThan(ENTRY_WORK_MAX);
    expect(most.slots).toBeLessThan(8 * STEP);
    expect(discrepancies(machine)).toEqual([]);
  },
);
