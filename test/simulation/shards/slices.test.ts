// What crosses shards on its way to a partition, or to the slices beside it.
import { expect, test } from 'vitest';
import { Binding, Message, Subscription, Topic, TopicKind } from '#gen/api';
import { partitionOf } from '../../../src/model/partitioner.js';
import { homesOf } from '../../../src/state/shards/homes.js';
import { ref } from './clients.js';
import { scene } from './scene.js';

const from = (topic: string, fields = {}) =>
  new Binding({ namespace: 'default', topic, ...fields });

function streamTools({ world, hub, call }) {
  return {
    topic: async (name: string, settings = {}) => {
      await call((broker) => broker.createTopic(new Topic({ ...ref(name), ...settings })));
      await world.run(200);
    },
    subscribe: (name: string, ...bindings: Binding[]) =>
      call((broker) => broker.createSubscription(new Subscription(ref(name)), { bindings })),
    keyIn: (shard: number, ...topics: string[]) =>
      Array.from({ length: 100 }, (_, n) => `key-${n}`).find((orderingKey) =>
        topics.every((name) => {
          const { partitions } = hub.sharded.directory.topic(ref(name));
          const keys = { orderingKey, binaryKey: null, deduplicationId: '' };
          return homesOf(partitions[partitionOf(keys, '', partitions.length)])[0] === shard;
        }),
      )!,
    /** A numbered publish enters by the shard that it names. */
    publishBy: (shard: number, destination, fields) =>
      call((broker) =>
        broker.publish({
          to: 'topic',
          destination,
          shard,
          publisher: { id: `${world.scheduler.now}`, sequence: 1, confirmed: 0 },
          messages: [new Message({ data: Buffer.from('a'), ...fields })],
        }),
      ),
    ready: async (subscription) => {
      await world.run(1000);
      return (await call((broker) => broker.describeSubscription(subscription))).stats.ready;
    },
  };
}

test('a slice gets what reaches it by another topic than that of its partitions', () =>
  scene(async (tools) => {
    const { topic, subscribe, keyIn, publishBy, ready } = streamTools(tools);
    await topic('clicks', { partitions: 2, kind: TopicKind.TOPIC_KIND_DIRECT });
    await subscribe('all', from('clicks', { key: 'other' }), from('events'));
    await tools.call((broker) => broker.bind(from('events', { targetTopic: 'clicks' })));
    await publishBy(0, ref('events'), { orderingKey: keyIn(1, 'clicks') });
    expect(await ready(ref('all'))).toBe(1);
  }));

test('a slice gets one copy of what reaches it by two partitions', () =>
  scene(async (tools) => {
    const { topic, subscribe, keyIn, publishBy, ready } = streamTools(tools);
    for (const name of ['left', 'right']) {
      await topic(name, { partitions: name === 'left' ? 2 : 3 });
      await tools.call((broker) => broker.bind(from('events', { targetTopic: name })));
    }
    await subscribe('all', from('left'), from('right'));
    await publishBy(0, ref('events'), { orderingKey: keyIn(1, 'left', 'right') });
    expect(await ready(ref('all'))).toBe(1);
  }));

test.each(['unbound', 'deleted'])('a slice gets what was on its way when its topic was %s', (how) =>
  scene(async (tools) => {
    const { world, homes, call } = tools;
    const { topic, subscribe, keyIn, publishBy, ready } = streamTools(tools);
    await topic('clicks', { partitions: 2 });
    await subscribe('all', from('clicks'));
    const orderingKey = keyIn(1, 'clicks');
    await world.run(500);
    homes[1].kill(false);
    await publishBy(0, ref('clicks'), { orderingKey });
    await call((broker) =>
      how === 'deleted'
        ? broker.deleteTopic(ref('clicks'))
        : broker.unbind(from('clicks', { subscription: 'all' })),
    ).catch((error) => expect(error.code).toBe('UNKNOWN'));
    homes[1].start();
    await world.untilBalanced();
    expect(await ready(ref('all'))).toBe(1);
  }),
);

test("a partition takes what arrives while its topic's own outbox is held up", () =>
  scene(async (tools) => {
    const { homes } = tools;
    const { topic, subscribe, keyIn, publishBy, ready } = streamTools(tools);
    await topic('clicks', { partitions: 2 });
    await subscribe('all', from('clicks'));
    await publishBy(1, ref('clicks'), { orderingKey: keyIn(0, 'clicks') });
    // It stands for an outbox of 256 MiB.
    const { catalog, shards } = homes[1].member!.local(1)!.core.state;
    const { outbox } = catalog.topic(ref('clicks')).partitions.find((each) => each.outbox)!;
    outbox!.row.blocked = true;
    shards.inTransit.add(outbox!);
    await publishBy(0, ref('clicks'), { orderingKey: keyIn(1, 'clicks') });
    expect(await ready(ref('all'))).toBe(2);
  }));

test('a message that crosses is not checked against the ids of a namesake of its topic', () =>
  scene(async (tools) => {
    const { call, create } = tools;
    const { publishBy, ready } = streamTools(tools);
    const foreign = { namespace: 'other', name: 'events' };
    await call((broker) => broker.createTopic(new Topic(foreign)));
    const binding = new Binding({
      namespace: 'other',
      topic: 'events',
      targetNamespace: 'default',
    });
    await create('work', 1, {}, [from('events'), binding]);
    await publishBy(1, ref('events'), { deduplicationId: '1' });
    await publishBy(0, foreign, { deduplicationId: '1' });
    expect(await ready(ref('work'))).toBe(2);
  }));

test('a key that no partition leads to a slice keeps its order, whichever shard takes it', () =>
  scene(async (tools) => {
    const { call, take } = tools;
    const { topic, publishBy } = streamTools(tools);
    await topic('clicks', { partitions: 2 });
    const settings = new Subscription({ ...ref('all'), ordered: true });
    const bindings = [from('clicks'), from('events')];
    await call((broker) => broker.createSubscription(settings, { bindings }));
    const bodies = [...'012345'];
    for (const body of bodies) {
      const fields = { data: Buffer.from(body), orderingKey: 'k' };
      await publishBy(Number(body) < 3 ? 0 : 1, ref('events'), fields);
    }
    expect(await take('all', 6)).toEqual(bodies);
  }));

test('keys keep their order when partitions are added twice before a consumer comes', () =>
  scene(async (tools) => {
    const { call, publish, take } = tools;
    const settings = new Subscription({ ...ref('all'), ordered: true });
    await call((broker) => broker.createSubscription(settings, { bindings: [from('events')] }));
    const [keys, counts] = [[...'abcdefgh'], [2, 3, 4, 5]];
    for (const partitions of counts) {
      await call((broker) =>
        broker.updateTopic(ref('events'), (topic) => new Topic({ ...topic, partitions })),
      );
      for (const key of keys) await publish('events', key + partitions, { orderingKey: key });
    }
    const bodies = await take('all', keys.length * counts.length);
    for (const key of keys)
      expect(bodies.filter(([of]) => of === key)).toEqual(counts.map((count) => key + count));
  }));

test("a fence lifts while a slice's outbox waits for room behind it", () =>
  scene(async (tools) => {
    const { world, hub, call, take } = tools;
    const { topic, keyIn, publishBy } = streamTools(tools);
    await topic('clicks', { partitions: 2 });
    const settings = new Subscription({ ...ref('all'), ordered: true });
    const bindings = [from('clicks'), from('events')];
    await call((broker) => broker.createSubscription(settings, { bindings }));
    const [, slice] = homesOf(hub.sharded!.directory.subscription(ref('all'))!);
    await publishBy(slice, ref('clicks'), { orderingKey: keyIn(slice, 'clicks') });
    await call(async (broker) => {
      await broker.updateTopic(ref('clicks'), (each) => new Topic({ ...each, partitions: 3 }));
      await broker.updateSubscription(
        ref('all'),
        (each) => new Subscription({ ...each, maxMessages: 2 }),
      );
    });
    await world.run(200);
    for (let n = 0; n < 3; n++) await publishBy(slice, ref('events'), { orderingKey: 'k' });
    expect(await take('all', 4)).toHaveLength(4);
  }));
