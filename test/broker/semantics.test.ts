// The model's side of what doors rely on. The doors' own tests go through their real clients.
import { describe, expect, test, vi } from 'vitest';
import {
  Action,
  Binding,
  DeadLetterPolicy,
  Namespace,
  Operator,
  Predicate,
  PublishOutcome,
  RefusalCause,
  RetryPolicy,
  Subscription,
  Topic,
} from '#gen/api';
import { receiptsOf } from '../../src/model/messaging.js';
import { message, ref } from '../state/harness.js';
import { memoryBroker, textsOf } from './memory-broker.js';

const ignore = () => {};
const IDLE = { onReadable: ignore, onEnd: ignore };
const AT_ONCE = new RetryPolicy();
const texts = (...all) => all.map((text) => message(text));

async function scene(options) {
  const made = await memoryBroker(options);
  const { broker } = made;
  const stats = async (name) => (await broker.describeSubscription(ref(name))).stats;
  const fail = async (name, action = Action.ACTION_REJECT) => {
    const deliveries = await broker.pull(ref(name), { maxMessages: 100 });
    await broker.settle({ subscription: ref(name), action, deliveries });
  };
  const used = async () => (await broker.listNamespaces())[0].usedBytes;
  const allow = async (bytes) =>
    broker.setNamespace(new Namespace({ maxBytes: (await used()) + bytes }));
  const update = (name, fields) =>
    broker.updateSubscription(ref(name), (now) => new Subscription({ ...now, ...fields }));
  return { ...made, stats, fail, used, allow, update };
}

describe('a quota', () => {
  test('counts attributes, deduplication ids and settings, and gets them all back', async () => {
    const { machine, broker, subscribe, publish, fail, used } = await scene();
    const empty = await used();
    await subscribe('s', { extras: { door: Buffer.alloc(5000) } });
    const withSettings = await used();
    await publish([
      message('', { attributes: { a: 'x'.repeat(100_000) }, deduplicationId: 'y'.repeat(900) }),
    ]);
    expect([withSettings - empty > 5000, (await used()) - withSettings > 101_800]).toEqual([
      true,
      true,
    ]);
    await fail('s', Action.ACTION_ACK);
    expect((await used()) - withSettings).toBeGreaterThan(900);
    machine.tick(600_000);
    await broker.deleteSubscription(ref('s'));
    expect(await used()).toBe(empty);
  });

  test('refuses large settings, and still takes small ones', async () => {
    const { broker, subscribe, allow } = await scene();
    await allow(0);
    const large = new Topic({ name: 'large', extras: { door: Buffer.alloc(100_000) } });
    await expect(broker.createTopic(large)).rejects.toMatchObject({ code: 'REFUSED' });
    expect(await subscribe('small')).toMatchObject({ name: 'small' });
  });

  test.each([
    [1, { parked: 0, backlogMessages: 0 }],
    [2, { parked: 1, backlogMessages: 1 }],
  ])('at its limit, a dead letter for %i subscriptions leaves %o', async (copies, left) => {
    const { broker, subscribe, publish, fail, allow, stats } = await scene();
    await broker.createTopic(new Topic({ name: 'dead' }));
    for (let at = 0; at < copies; at++)
      await broker.createSubscription(new Subscription({ name: `d${at}` }), {
        bindings: [new Binding({ topic: 'dead' })],
      });
    await subscribe('s', {
      discardFailed: true,
      deadLetter: new DeadLetterPolicy({ topic: 'dead' }),
    });
    await publish(texts('m'));
    await allow(0);
    await fail('s');
    expect(await stats('s')).toMatchObject(left);
  });

  test('that refuses one message of a chain refuses all after it', async () => {
    const { subscribe, publish, allow, stats } = await scene();
    await subscribe('s');
    await allow(100);
    const outcomes = async (messages, chain) =>
      receiptsOf(await publish(messages, { chain, keepPartial: true }), messages.length).map(
        ({ refusal }) => refusal?.cause,
      );
    const QUOTA = RefusalCause.REFUSAL_CAUSE_QUOTA;
    expect(await outcomes(texts('a', 'x'.repeat(200), 'b'), 'one')).toEqual([
      undefined,
      QUOTA,
      QUOTA,
    ]);
    expect(await outcomes(texts('c'), 'one')).toEqual([QUOTA]);
    expect(await outcomes(texts('c'), 'two')).toEqual([undefined]);
    expect((await stats('s')).ready).toBe(2);
  });
});

describe('a failed message', () => {
  test('is parked, and that is flagged, if its target does not exist', async () => {
    const { broker, subscribe, publish, fail } = await scene();
    await subscribe('s', {
      discardFailed: true,
      deadLetter: new DeadLetterPolicy({ topic: 'nowhere' }),
    });
    await publish(texts('m'));
    await fail('s');
    expect(await broker.describeSubscription(ref('s'))).toMatchObject({
      stats: { parked: 1 },
      diagnosis: { deadLetterTargetMissing: true },
    });
  });

  test.each([
    ['x-first-death-reason', 'rejected'],
    ['CloudPubSubDeadLetterSourceSubscription', 's'],
  ])('passes a filter on %s', async (attribute, value) => {
    const { broker, subscribe, publish, fail, stats } = await scene();
    await broker.createTopic(new Topic({ name: 'dead' }));
    const filter = new Predicate({ operator: Operator.OPERATOR_EQUALS, attribute, value });
    await broker.createSubscription(new Subscription({ name: 'd' }), {
      bindings: [new Binding({ topic: 'dead', filter })],
    });
    await subscribe('s', { deadLetter: new DeadLetterPolicy({ topic: 'dead' }) });
    await publish(texts('m'));
    await fail('s');
    expect((await stats('d')).ready).toBe(1);
  });

  test('is all that a redrive to a target moves', async () => {
    const { broker, subscribe, publish, fail, stats } = await scene();
    await subscribe('s');
    await broker.createSubscription(new Subscription({ name: 'target' }));
    await publish(texts('a', 'b'));
    await fail('s');
    await publish(texts('c', 'd', 'e'));
    await broker.redrive(ref('s'), { targetSubscription: 'target' });
    expect([(await stats('target')).ready, (await stats('s')).ready]).toEqual([2, 3]);
  });
});

test('no row holds the words of an error', async () => {
  const { machine, broker, subscribe, publish } = await scene();
  await subscribe('s', {
    maxMessages: 1,
    ackDeadlineMs: 10,
    deadLetter: new DeadLetterPolicy({ maxAttempts: 1 }),
  });
  const numbered = (sequence) => ({ publisher: { id: 'p', sequence, confirmed: 0 } });
  expect((await publish(texts('a', 'b'), numbered(1))).exceptions[0].reason).toMatch(/is full/);
  for (let sent = 0; sent < 2; sent++)
    await expect(publish(texts('c'), { ...numbered(2), destination: ref('none') })).rejects.toThrow(
      /no topic "none"/,
    );
  await broker.pull(ref('s'), { maxMessages: 1 });
  machine.tick(10);
  expect((await broker.peek(ref('s'), { maxMessages: 1 }))[0].deaths[0].error).toBe(
    'Its lease ran out.',
  );
  machine.checkpoint();
  expect(Buffer.concat([...machine.rows.values()]).toString('latin1')).not.toMatch(
    /[a-z]+ [a-z]+ [a-z]+/,
  );
});

describe('a consumer', () => {
  test('whose lease ran out gets nothing more until it is revived', async () => {
    const { machine, broker, subscribe, publish, stats } = await scene();
    await subscribe('s', { ackDeadlineMs: 100, retry: AT_ONCE });
    const onSilent = vi.fn();
    const consumer = await broker.consume(ref('s'), { maxMessages: 1, onSilent, ...IDLE });
    await publish(texts('a', 'b'));
    for (let round = 0; round < 5; round++) machine.tick(100);
    expect(await stats('s')).toMatchObject({ leased: 0, totals: { delivered: 1 } });
    expect(onSilent).toHaveBeenCalledTimes(1);
    consumer.revive();
    expect((await stats('s')).leased).toBe(1);
  });

  test('is resumed only by its own secret', async () => {
    const { machine, broker, connect, subscribe } = await scene();
    await subscribe('s');
    const options = { maxMessages: 1, exclusive: true, ...IDLE };
    const { id } = await broker.consume(ref('s'), options);
    const resume = async (consumerId) =>
      (await connect()).consume(ref('s'), { ...options, resume: { consumerId, lastLease: 0 } });
    await expect(resume(machine.state.meta.lastId)).rejects.toMatchObject({ code: 'LOCKED' });
    expect((await resume(id)).id).not.toBe(id);
  });

  test('that is idle takes a burst that would not fit in the subscription', async () => {
    const { broker, subscribe, publish, stats } = await scene();
    await subscribe('s', { maxMessages: 10 });
    await broker.consume(ref('s'), { maxMessages: 50, ...IDLE });
    const { exceptions } = await publish(Array(100).fill(message('m')));
    expect([exceptions.length, await stats('s')]).toMatchObject([40, { leased: 50, ready: 10 }]);
  });

  test('shares credit across subscriptions, in turns', async () => {
    const { broker, subscribe, publish } = await scene();
    const names = ['a', 'b'];
    await Promise.all(names.map((name) => subscribe(name)));
    const options = { maxMessages: 0, shared: { id: 1, maxMessages: 1 }, ...IDLE };
    const consumers = await Promise.all(names.map((name) => broker.consume(ref(name), options)));
    await publish(texts('1', '2'));
    const order = [];
    for (let turn = 0; turn < 4; turn++) {
      const read = consumers.map((consumer) => consumer.read());
      const at = read.findIndex((deliveries) => deliveries.length > 0);
      order.push(
        read.flatMap((deliveries, of) => textsOf(deliveries).map((text) => names[of] + text)),
      );
      await broker.settle({
        subscription: ref(names[at]),
        action: Action.ACTION_ACK,
        deliveries: read[at],
      });
    }
    expect(order).toEqual([['a1'], ['b1'], ['a2'], ['b2']]);
  });
});

test('a new delay reaches the messages that wait, if the subscription says so', async () => {
  const { machine, subscribe, publish, update, stats } = await scene();
  await subscribe('s', { delayMs: 1000, retroactiveDelay: true });
  await publish([message('a'), message('b', { delayMs: 5000 })]);
  await update('s', { delayMs: 0 });
  expect(await stats('s')).toMatchObject({ ready: 1, delayed: 1 });
  await update('s', { delayMs: 2000 });
  machine.tick(1999);
  expect((await stats('s')).ready).toBe(0);
  machine.tick(1);
  expect((await stats('s')).ready).toBe(1);
});

test('a command that was checked before its rights were revoked is not applied', async () => {
  const { broker, connect, subscribe, stats } = await scene();
  await subscribe('s');
  const [alice, bob] = await Promise.all(
    ['alice', 'bob'].map((user) => connect({ subjects: [user] })),
  );
  const send = (client) =>
    client.publish({ to: 'topic', destination: ref('t'), messages: texts('m') });
  const waiting = alice.pull(ref('s'), { maxMessages: 1, waitMs: 60_000 });
  await broker.changeDocument({ ...ref('alice'), kind: 'user' }, () => Buffer.from('x'), {
    revokes: () => ['alice'],
  });
  await Promise.all([expect(waiting).rejects.toMatchObject({ field: 'rights' }), send(bob)]);
  expect((await stats('s')).ready).toBe(1);
});

test('after renumbering, an earlier lease settles nothing and no id comes again', async () => {
  const { machine, broker, subscribe, publish } = await scene();
  await subscribe('s');
  const { firstId } = await publish(texts('a'));
  const [{ subscriptionId, lease }] = await broker.pull(ref('s'), { maxMessages: 1 });
  machine.append([{ renumber: true }]);
  expect((await publish(texts('b'))).firstId).toBeGreaterThan(firstId + 1e9);
  await broker.pull(ref('s'), { maxMessages: 1 });
  const deliveries = [{ subscriptionId, lease: lease + 5, position: 1 }];
  expect(
    (await broker.settle({ subscription: ref('s'), action: Action.ACTION_ACK, deliveries })).size,
  ).toBe(1);
});

test('on full disks, large settings are refused and a small queue is not', async () => {
  const { replica, broker, subscribe } = await scene();
  replica.spaceLow = true;
  const large = new Topic({ name: 'large', extras: { door: Buffer.alloc(100_000) } });
  await expect(broker.createTopic(large)).rejects.toMatchObject({
    code: 'REFUSED',
    resource: 'disk',
  });
  expect(await subscribe('small')).toMatchObject({ name: 'small' });
});

test("a door's extras are shown as fields at level 1, and stored as fields at level 2", async () => {
  const lift = (stored) =>
    stored.extras.door ? new Subscription({ ...stored, maxMessageBytes: 3 }) : stored;
  const { machine, replica, subscribe, publish } = await scene({
    featureLevel: 1,
    migrations: [{ subscription: { lift } }],
  });
  const stored = () => machine.state.catalog.subscription(ref('s')).settings.maxMessageBytes;
  expect((await subscribe('s', { extras: { door: Buffer.from('3') } })).maxMessageBytes).toBe(3);
  await expect(subscribe('other', { maxMessageBytes: 3 })).rejects.toMatchObject({
    code: 'PRECONDITION',
  });
  expect(stored()).toBe(0);
  machine.featureLevel = 2;
  replica.emit('level');
  await vi.waitFor(() => expect(stored()).toBe(3));
  expect((await publish(texts('long'))).exceptions[0].outcome).toBe(
    PublishOutcome.PUBLISH_OUTCOME_REFUSED,
  );
});
