import { describe, expect, test, vi } from 'vitest';
import {
  Action,
  Binding,
  Namespace,
  PublishOutcome,
  RedriveState,
  Snapshot,
  Subscription,
  Topic,
  TopicKind,
} from '#gen/api';
import { deferred } from '../../src/model/deferred.js';
import { movingError } from '../../src/model/shards.js';
import { textsOf } from '../broker/memory-broker.js';
import { message, ref } from '../state/harness.js';
import { memoryShards, SOON } from './memory-shards.js';

const DIRECT = { kind: TopicKind.TOPIC_KIND_DIRECT };
const { PUBLISH_OUTCOME_DUPLICATE: DUPLICATE, PUBLISH_OUTCOME_REFUSED: REFUSED } = PublishOutcome;
const numbers = (count) => Array.from({ length: count }, (_, at) => `${at}`);
const outcomes = ({ exceptions }) => exceptions.map(({ outcome }) => outcome);

describe('placement', () => {
  test('the queues of one exchange spread by key, though they share a dead-letter queue', async () => {
    const { topic, subscribe, stats, toTopic, pull, state } = await memoryShards(3);
    await topic('t', DIRECT);
    await subscribe('dead');
    const deadLetter = { subscription: 'dead', maxAttempts: 3 };
    for (const key of numbers(8)) await subscribe(`q${key}`, { deadLetter }, { topic: 't', key });
    const shards = await Promise.all(['dead', ...numbers(8).map((key) => `q${key}`)].map(stats));
    expect(shards.flatMap((each) => each.shards).toSorted((a, b) => a - b)).toEqual([
      0, 0, 0, 1, 1, 1, 2, 2, 2,
    ]);
    const batch = numbers(24).map((text) => message(text, { routingKey: `${text % 8}` }));
    const { firstId, exceptions } = await toTopic('t', batch);
    const idOf = (at) => exceptions.find(({ index }) => index === at)?.id ?? firstId + at;
    const got = await pull('q5');
    expect(got.map(({ id }) => id)).toEqual([5, 13, 21].map(idOf));
    expect(textsOf(got)).toEqual(['5', '13', '21']);
    expect(new Set(batch.map((_, at) => idOf(at))).size).toBe(24);
    for (const shard of [0, 1, 2])
      expect([...state(shard).queues.values()].some((queue) => queue.outbox)).toBe(false);
  });

  test("a fanout's queues come together, also when they are declared first and bound next", async () => {
    const { broker, topic, subscribe, stats, toTopic, pull } = await memoryShards(3);
    await topic('t');
    for (const name of ['a', 'b', 'c']) await subscribe(name);
    for (const subscription of ['b', 'c', 'a'])
      await broker.bind(new Binding({ topic: 't', subscription }));
    await toTopic('t', ['x']);
    for (const name of ['a', 'b', 'c']) {
      expect((await stats(name)).shards).toEqual([1]);
      expect(textsOf(await pull(name, 1, { waitMs: 5000 }))).toEqual(['x']);
    }
  });

  test('one label means one shard, and its queues move together', async () => {
    const { broker, subscribe, stats } = await memoryShards(3);
    for (const name of ['a', 'b']) await subscribe(name, { placement: 'billing' });
    await subscribe('c');
    await broker.moveSubscription(ref('b'), { shard: 2 });
    await broker.updateSubscription(
      ref('c'),
      (old) => new Subscription({ ...old, placement: 'billing' }),
    );
    for (const name of ['a', 'b', 'c']) expect((await stats(name)).shards).toEqual([2]);
    await expect(broker.moveSubscription(ref('a'), { shard: 3 })).rejects.toMatchObject({
      field: 'shard',
    });
  });

  test('a shard that is down stops only its own queues, and gets no new ones', async () => {
    const { topic, subscribe, stats, toTopic, pull, freeze, state, broker } = await memoryShards(2);
    await topic('t');
    await subscribe('up', { shard: 0 }, { topic: 't' });
    await subscribe('down', { shard: 1 }, { topic: 't' });
    await subscribe('another', { shard: 0 });
    await toTopic('t', ['before']);
    const thaw = freeze(1);
    await expect.poll(() => state(-1).meta.downShards, SOON).toEqual([1]);
    await subscribe('new');
    expect((await stats('new')).shards).toEqual([0]);
    await toTopic('t', ['during']);
    expect(textsOf(await pull('up'))).toEqual(['before', 'during']);
    const { items } = await broker.listSubscriptions('default');
    expect(items.map(({ stats }) => stats.problem)).toEqual([
      '',
      'Shard 1 has no majority.',
      '',
      '',
    ]);
    thaw();
    await expect.poll(async () => (await stats('down')).ready, SOON).toBe(2);
  });
});

describe('the outbox', () => {
  test('a publish that reaches several shards is in each once it is confirmed, under one id', async () => {
    const { topic, subscribe, toTopic, pull } = await memoryShards(3);
    await topic('t');
    for (const shard of [0, 1, 2]) await subscribe(`q${shard}`, { shard }, { topic: 't' });
    const { firstId } = await toTopic('t', [
      'a',
      '',
      message('c', { priority: 9 }),
      message('d', { delayMs: 60_000 }),
    ]);
    for (const shard of [0, 1, 2]) {
      const got = await pull(`q${shard}`);
      expect(got.map(({ id }) => id - firstId)).toEqual([2, 0, 1]);
      expect(textsOf(got)).toEqual(['c', 'a', '']);
    }
  });

  test('dead letters and redrives cross shards', async () => {
    const { broker, subscribe, toQueue, pull, settle } = await memoryShards(2);
    await subscribe('dead', { shard: 1 });
    await subscribe('q', { shard: 0, deadLetter: { subscription: 'dead' } });
    await toQueue('q', ['a']);
    await settle('q', await pull('q'), Action.ACTION_REJECT, { error: 'no' });
    const peek = () => broker.peek(ref('dead'), { maxMessages: 5 });
    await expect.poll(peek, SOON).toMatchObject([{ deaths: [{ subscription: 'q', error: 'no' }] }]);
    await broker.redrive(ref('dead'));
    expect(textsOf(await pull('q', 1, { waitMs: 10_000 }))).toEqual(['a']);
  });

  test('it waits for a full home, pushes back on publishers, and is seen in describe', async () => {
    const { topic, subscribe, toTopic, pull, settle, stats } = await memoryShards(2);
    await topic('t');
    await subscribe('wide', { shard: 0 }, { topic: 't' });
    await subscribe('small', { shard: 1, maxMessages: 2 }, { topic: 't' });
    expect(outcomes(await toTopic('t', numbers(5)))).toEqual([]);
    expect(await stats('small')).toMatchObject({ ready: 2, inTransit: 3 });
    expect(outcomes(await toTopic('t', ['over']))).toEqual([REFUSED]);
    const got = [];
    while (got.length < 5) {
      const deliveries = await pull('small', 2, { waitMs: 10_000 });
      got.push(...textsOf(deliveries));
      await settle('small', deliveries);
    }
    expect(got).toEqual(numbers(5));
  });

  test('a publish with a shorter way does not overtake what was confirmed from it', async () => {
    const { topic, subscribe, toTopic, pull, settle } = await memoryShards(2);
    await topic('t', DIRECT);
    await subscribe('first', { shard: 0 }, { topic: 't', key: 'other' });
    await subscribe('small', { shard: 1, maxMessages: 2 }, { topic: 't', key: 'k' });
    const keyed = (text, more?) => message(text, { routingKey: 'k', ...more });
    // Deduplication ids are checked in the topic's own shard.
    const checked = numbers(3).map((text) => keyed(text, { deduplicationId: text }));
    expect(await toTopic('t', checked)).toMatchObject({ inTransit: true });
    await settle('small', await pull('small'));
    await expect.poll(async () => outcomes(await toTopic('t', [keyed('3')])), SOON).toEqual([]);
    expect(textsOf(await pull('small'))).toEqual(['2', '3']);
    expect((await toTopic('t', [keyed('4')])).inTransit).toBe(false);
  });

  test("a queue's dead letters keep their order when it moves", async () => {
    const { broker, subscribe, toQueue, pull, settle, group, stats } = await memoryShards(3);
    await subscribe('dead', { shard: 2 });
    await subscribe('q', { shard: 0, deadLetter: { subscription: 'dead' } });
    await toQueue('q', numbers(3));
    const [last, ...earlier] = (await pull('q')).toReversed();
    group(2).delayMs = () => 200;
    for (const each of earlier.toReversed()) await settle('q', [each], Action.ACTION_REJECT);
    const moved = broker.moveSubscription(ref('q'), { shard: 1 });
    await expect
      .poll(() => group(0).machine.state.catalog.subscription(ref('q')).row.away, SOON)
      .toBe(true);
    await settle('q', [last], Action.ACTION_REJECT);
    group(2).delayMs = () => 0;
    await moved;
    await expect.poll(async () => (await stats('dead')).ready, SOON).toBe(3);
    expect(textsOf(await pull('dead'))).toEqual(numbers(3));
  });

  test('a dead letter whose target is deleted while it waits is parked where it failed', async () => {
    const { broker, sharded, subscribe, toQueue, pull, settle, stats } = await memoryShards(2);
    await subscribe('dead', { shard: 1 });
    await subscribe('q', { shard: 0, deadLetter: { subscription: 'dead' } });
    await toQueue('q', ['a']);
    const hold = await sharded.holdCrossings();
    await settle('q', await pull('q'), Action.ACTION_REJECT);
    expect(await stats('dead')).toMatchObject({ ready: 0, inTransit: 1 });
    await broker.deleteSubscription(ref('dead'));
    await hold.release();
    await expect.poll(() => stats('q'), SOON).toMatchObject({ parked: 1 });
  });

  test('an atomic batch runs in the shard of its acks, and acks of two shards are refused', async () => {
    const { broker, subscribe, toQueue, pull, stats } = await memoryShards(3);
    for (const shard of [0, 1, 2]) await subscribe(`q${shard}`, { shard });
    const publisher = (sequence) => ({ id: 'p', sequence, confirmed: 0 });
    await toQueue('q2', ['pins'], { publisher: publisher(1) });
    await Promise.all([toQueue('q0', ['a']), toQueue('q1', ['b'])]);
    const settles = [];
    for (const name of ['q0', 'q1'])
      settles.push({
        subscription: ref(name),
        action: Action.ACTION_ACK,
        deliveries: await pull(name),
      });
    await expect(broker.commit({ settles, publishes: [] })).rejects.toMatchObject({
      code: 'PRECONDITION',
      field: 'placement',
    });
    const publishes = [{ to: 'subscription', destination: ref('q2'), messages: [message('c')] }];
    const batch = { settles: settles.slice(0, 1), publishes, publisher: publisher(2) };
    expect(await broker.commit(batch)).toEqual(await broker.commit(batch));
    expect((await stats('q0')).backlogMessages).toBe(0);
    expect(textsOf(await pull('q2'))).toEqual(['pins', 'c']);
  });

  test('a duplicate is dropped whichever shard takes it', async () => {
    const { topic, subscribe, toTopic, toQueue, pull } = await memoryShards(3);
    await topic('t', DIRECT);
    for (const shard of [0, 1, 2])
      await subscribe(`q${shard}`, { shard }, { topic: 't', key: `${shard}` });
    const once = (routingKey) => [message('x', { routingKey, deduplicationId: 'id' })];
    expect(outcomes(await toTopic('t', once('1')))).toEqual([]);
    expect(outcomes(await toTopic('t', once('2')))).toEqual([DUPLICATE]);
    for (const shard of [0, 1, 2]) {
      const publisher = { id: `p${shard}`, sequence: 1, confirmed: 0 };
      await toTopic('t', once('1'), { publisher, shard });
      await toQueue('q0', once(''), { publisher: { ...publisher, sequence: 2 }, shard });
    }
    for (const [name, count] of [
      ['q0', 1],
      ['q1', 1],
      ['q2', 0],
    ])
      expect(await pull(name)).toHaveLength(count);
  });
});

describe('the catalog', () => {
  test('a bind is not confirmed until the shard that would route past it has it', async () => {
    const { broker, topic, subscribe, freeze, state } = await memoryShards(2);
    await topic('t');
    await subscribe('old', { shard: 0 }, { topic: 't' });
    await subscribe('new', { shard: 1 });
    const thaw = freeze(0);
    const bindings = (shard) => state(shard).catalog.findTopic(ref('t')).links.size;
    const bound = broker
      .bind(new Binding({ topic: 't', subscription: 'new' }))
      .then(() => bindings(0));
    await expect.poll(() => bindings(1), SOON).toBe(2);
    thaw();
    expect(await bound).toBe(2);
  });

  test('shards serve while the root is down, but hold back what may be routed elsewhere by now', async () => {
    const { topic, subscribe, toTopic, pull, freeze } = await memoryShards(2);
    await topic('t');
    await subscribe('q', { shard: 0 }, { topic: 't' });
    const thaw = freeze(-1);
    const astray = toTopic('t', ['astray'], {
      publisher: { id: 'p', sequence: 1, confirmed: 0 },
      shard: 1,
    });
    for (const text of numbers(5)) await toTopic('t', [text]);
    expect(await Promise.race([astray, Promise.resolve('held')])).toBe('held');
    thaw();
    await astray;
    expect(textsOf(await pull('q'))).toEqual([...numbers(5), 'astray']);
  });

  test('what a home deletes by itself goes everywhere, and its name is free at once', async () => {
    const { broker, topic, subscribe, state } = await memoryShards(3);
    await topic('t', { autoDelete: true });
    await subscribe('q', { autoDelete: true }, { topic: 't' });
    const consumer = await broker.consume(ref('q'), {
      maxMessages: 1,
      onReadable() {},
      onEnd() {},
    });
    await consumer.close();
    await expect(broker.getSubscription(ref('q'))).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await subscribe('q', { idleExpiryMs: 20 });
    const left = () =>
      [-1, 0, 1, 2].map(
        (shard) =>
          state(shard).queues.size +
          state(shard).catalog.topicsById.size +
          state(shard).meta.goneQueues.length,
      );
    await expect.poll(left, SOON).toEqual([0, 0, 0, 0]);
  });

  test("an exclusive subscription is its owner's in any shard, and ends with it", async () => {
    const { broker, connect, toQueue, pull } = await memoryShards(2);
    const owner = await connect();
    await owner.createSubscription(new Subscription({ name: 'amq.gen-1', exclusive: true }));
    await toQueue('amq.gen-1', ['reply']);
    await expect(pull('amq.gen-1')).rejects.toMatchObject({ code: 'LOCKED' });
    expect(textsOf(await owner.pull(ref('amq.gen-1'), { maxMessages: 1 }))).toEqual(['reply']);
    await owner.close();
    await expect(broker.getSubscription(ref('amq.gen-1'))).rejects.toMatchObject({
      code: 'NOT_FOUND',
    });
  });

  test('reply queues that are declared and deleted cost the shards next to nothing', async () => {
    const { broker, subscribe, toQueue, group } = await memoryShards(3);
    await subscribe('first');
    const entries = () => [0, 1, 2].reduce((sum, shard) => sum + group(shard).own.log.length, 0);
    const before = entries();
    for (const number of numbers(100)) {
      await subscribe(`amq.gen-${number}`, { exclusive: true });
      if (number === '0') await toQueue('amq.gen-0', ['reply']);
      expect(await broker.deleteSubscription(ref(`amq.gen-${number}`))).toBe(
        number === '0' ? 1 : 0,
      );
    }
    expect(entries() - before).toBeLessThan(100);
  });

  test('a quota holds for all shards together, and one shard may use nearly all of it', async () => {
    const { broker, subscribe, toQueue } = await memoryShards(3);
    for (const shard of [0, 1, 2]) await subscribe(`q${shard}`, { shard });
    await broker.setNamespace(new Namespace({ maxBytes: 100_000 }));
    const fill = async (name) => {
      let stored = 0;
      while (outcomes(await toQueue(name, ['x'.repeat(1000)])).length === 0) stored++;
      return stored;
    };
    const counts = await Promise.all(['q0', 'q1', 'q2'].map(fill));
    const [{ usedBytes }] = await broker.listNamespaces();
    expect(usedBytes).toBeLessThanOrEqual(100_000);
    expect(counts[0] + counts[1] + counts[2]).toBeGreaterThan(90);
    for (const name of ['q0', 'q1', 'q2']) await broker.purge(ref(name));
    let total = 0;
    await expect.poll(async () => (total += await fill('q1')), SOON).toBeGreaterThan(90);
    expect(total).toBeLessThan(100);
  });

  test('a new quota counts at once what every shard holds', async () => {
    const { broker, subscribe, toQueue } = await memoryShards(2);
    for (const shard of [0, 1]) await subscribe(`q${shard}`, { shard });
    await toQueue('q0', ['x'.repeat(10_000)]);
    await broker.setNamespace(new Namespace({ maxBytes: 5000 }));
    expect(outcomes(await toQueue('q1', ['x']))).toEqual([REFUSED]);
  });

  test('a snapshot follows its topic from any shard, and a seek finds it and the history', async () => {
    const { broker, topic, subscribe, toTopic, pull, settle } = await memoryShards(3);
    await topic('t', { retentionMs: 600_000 });
    await subscribe('a', { shard: 1 }, { topic: 't' });
    await subscribe('b', { shard: 2 }, { topic: 't' });
    await toTopic('t', ['0', '1']);
    await settle('a', await pull('a', 1));
    const { resource } = await broker.createSnapshot(
      new Snapshot({ name: 's', subscription: 'a' }),
    );
    expect(resource.expireTime).toBeGreaterThan(0);
    await toTopic('t', ['2']);
    await settle('b', await pull('b'));
    await broker.seek(ref('b'), { snapshot: ref('s') });
    expect(textsOf(await pull('b'))).toEqual(['1', '2']);
    await broker.seek(ref('a'), { time: 0 });
    expect(textsOf(await pull('a'))).toEqual(['0', '1', '2']);
    const bindings = [new Binding({ topic: 't' })];
    await broker.createSubscription(new Subscription({ name: 'late' }), { bindings, startTime: 0 });
    expect(textsOf(await pull('late'))).toEqual(['0', '1', '2']);
  });

  test.each([
    [0, 1],
    [1, 0],
  ])(
    'a seek in shard %i neither drops nor repeats what has come from shard %i',
    async (home, other) => {
      const { broker, topic, subscribe, toTopic, toQueue, pull, settle, stats } =
        await memoryShards(2);
      await subscribe('source', { shard: other, deadLetter: { subscription: 'q' } });
      await topic('t', { retentionMs: 600_000 });
      await subscribe('q', {}, { topic: 't' });
      expect((await stats('q')).shards).toEqual([home]);
      await toTopic('t', ['before']);
      await broker.createSnapshot(new Snapshot({ name: 's', subscription: 'q' }));
      await toQueue('source', ['dead']);
      await settle('source', await pull('source'), Action.ACTION_REJECT);
      await expect.poll(async () => (await stats('q')).ready, SOON).toBe(2);
      const crossedTime = Date.now();
      await expect.poll(() => Date.now(), SOON).toBeGreaterThan(crossedTime);
      await toTopic('t', ['after']);
      for (const target of [{ snapshot: ref('s') }, { time: 0 }]) {
        await broker.seek(ref('q'), target);
        expect(textsOf(await pull('q'))).toEqual(['before', 'dead', 'after']);
      }
    },
  );
});

describe('partitions', () => {
  const keyed = (count, from = 0) =>
    numbers(count).map((at) => message(`${from + Number(at)}`, { orderingKey: `k${at % 12}` }));

  test('a key keeps to one partition and one slice, whichever shard takes it', async () => {
    const { broker, topic, subscribe, toTopic, stats, state } = await memoryShards(3);
    await topic('t', { partitions: 6 });
    await subscribe('q', { ordered: true }, { topic: 't' });
    const { offsets } = await toTopic('t', keyed(12));
    expect(offsets.every((offset) => offset >= 0)).toBe(true);
    const counts = () =>
      [0, 1, 2].map((shard) => state(shard).catalog.findSubscription(ref('q')).backlog.ready);
    const heads = counts();
    await toTopic('t', keyed(12, 12), { publisher: { id: 'p', sequence: 1, confirmed: 0 } });
    expect(counts()).toEqual(heads);
    expect(await stats('q')).toMatchObject({ shards: [0, 1, 2], ready: 12, blocked: 12 });
    const ends = await Promise.all(
      [0, 1, 2, 3, 4, 5].map((partition) => broker.describePartition({ ...ref('t'), partition })),
    );
    expect(ends.reduce((sum, { endOffset }) => sum + endOffset, 0)).toBe(24);
  });

  test("a connection's messages with no key keep to one partition", async () => {
    const { topic, connect } = await memoryShards(1);
    await topic('t', { partitions: 64 });
    const clients = await Promise.all(numbers(3).map(() => connect()));
    const publish = async (client) =>
      (await client.publish({ to: 'topic', destination: ref('t'), messages: [message('x')] }))
        .partition;
    const together = await Promise.all(clients.map(publish));
    for (const [at, client] of clients.entries()) expect(await publish(client)).toBe(together[at]);
  });

  test('after more are added, no message of a key passes an earlier one', async () => {
    const { broker, topic, subscribe, toTopic, pull, settle } = await memoryShards(3);
    await topic('t', { partitions: 2 });
    await subscribe('q', { ordered: true }, { topic: 't' });
    await toTopic('t', keyed(24));
    await broker.updateTopic(ref('t'), (old) => new Topic({ ...old, partitions: 5 }));
    await toTopic('t', keyed(24, 24));
    const seen = new Map();
    for (let count = 0; count < 48;) {
      const deliveries = await pull('q', 100, { waitMs: 10_000 });
      for (const text of textsOf(deliveries)) {
        expect(Number(text)).toBe((seen.get(text % 12) ?? (text % 12) - 12) + 12);
        seen.set(text % 12, Number(text));
      }
      count += deliveries.length;
      await settle('q', deliveries);
    }
  });
});

describe('calls on all slices', () => {
  const Q = ref('q');
  const { REDRIVE_STATE_RUNNING: RUNNING, REDRIVE_STATE_CANCELLED: CANCELLED } = RedriveState;

  const SLOWLY = { targetSubscription: 'target', everything: true, maxPerSecond: 1 };

  async function sliced() {
    const world = await memoryShards(2);
    const { broker, topic, subscribe, sharded } = world;
    await topic('t', { partitions: 2 });
    await subscribe('q', {}, { topic: 't' });
    await subscribe('target');
    const [first, slice] = sharded.directory.homes(Q);
    const fill = (shard, count) =>
      sharded.directory.system(shard).publish({
        to: 'subscription',
        destination: Q,
        messages: numbers(count).map((text) => message(text)),
      });
    const redrives = async (on = broker) => (await on.describeSubscription(Q)).diagnosis.redrives;
    return { ...world, first, slice, fill, redrives };
  }

  test('a purge works while the root has no majority', async () => {
    const { broker, slice, fill, freeze } = await sliced();
    await fill(slice, 2);
    const thaw = freeze(-1);
    expect(await broker.purge(Q)).toBe(2);
    thaw();
  });

  test('a slow slice is purged once, though another is asked again', async () => {
    const { broker, first, slice } = await sliced();
    const slow = deferred();
    const ofSlice = vi.spyOn(broker.on(slice), 'purge').mockReturnValue(slow.promise);
    const ofFirst = vi.spyOn(broker.on(first), 'purge').mockRejectedValueOnce(movingError('q'));
    const purging = broker.purge(Q);
    await vi.waitUntil(() => ofFirst.mock.calls.length === 2, SOON);
    slow.resolve(3);
    expect(await purging).toBe(3);
    expect(ofSlice).toHaveBeenCalledOnce();
  });

  test('a consumer of one slice keeps a subscription in use', async () => {
    const { broker, slice } = await sliced();
    await broker.consume(Q, { slice, maxMessages: 1, onReadable() {}, onEnd() {} });
    await expect(broker.deleteSubscription(Q, { ifUnused: true })).rejects.toMatchObject({
      field: 'ifUnused',
    });
  });

  test('a redrive is cancelled by its own id only, also once its first home is done', async () => {
    const { broker, first, slice, fill, redrives } = await sliced();
    const start = async () => {
      const { id } = await broker.redrive(Q, SLOWLY);
      await vi.waitUntil(async () => (await redrives(broker.on(first)))[0].state !== RUNNING, SOON);
      return id;
    };
    await fill(slice, 100);
    const stale = await start();
    await broker.cancelRedrive(Q);
    const id = await start();
    await expect(broker.cancelRedrive(Q, { id: stale })).rejects.toMatchObject({
      code: 'PRECONDITION',
    });
    expect((await redrives())[0].state).toBe(RUNNING);
    expect(await broker.cancelRedrive(Q, { id })).toMatchObject({ id, state: CANCELLED });
  });

  test('a redrive that was cancelled in one slice is not shown as completed', async () => {
    const { broker, first, slice, fill, redrives } = await sliced();
    await fill(slice, 100);
    await broker.redrive(Q, SLOWLY);
    await vi.waitUntil(async () => (await redrives(broker.on(first)))[0].state !== RUNNING, SOON);
    await broker.cancelRedrive(Q);
    expect((await redrives())[0].state).toBe(CANCELLED);
  });
});
