// Seeks, fences and moves that meet one another.
import { expect, test } from 'vitest';
import { Message, PublishOutcome, Subscription, Topic } from '#gen/api';
import { StartMove } from '#gen/state';
import { receiptsOf } from '../../../src/model/messaging.js';
import { ref } from './clients.js';
import { bodiesOf, fromTopic, scene, type toolsOf } from './scene.js';

type Tools = ReturnType<typeof toolsOf>;

const KEYS = [...'abcdefgh'];
const THREE_SHARDS = { size: 4, shards: 3 };

const setPartitions = ({ call }: Tools, partitions: number) =>
  call((broker) =>
    broker.updateTopic(ref('events'), (topic) => new Topic({ ...topic, partitions })),
  );
const seek = ({ call }: Tools, time: number) =>
  call((broker) => broker.seek(ref('orders'), { time }));
const stateOf = ({ world }: Tools, shard: number) =>
  world.leaderOf(shard).member!.local(shard)!.core.state;
const named = (keys: string[], round: number) => keys.map((key) => `${key}${round}`);

async function publishRound({ publish }: Tools, keys: string[], round: number) {
  for (const key of keys) await publish('events', `${key}${round}`, { orderingKey: key });
}

async function createSliced(tools: Tools) {
  await setPartitions(tools, 2);
  const settings = new Subscription({ ...ref('orders'), ordered: true });
  await tools.call((broker) => broker.createSubscription(settings, { bindings: fromTopic() }));
}

/** All that can be had without an ack, once a fence has had time to lift. */
async function available({ world, pull }: Tools) {
  await world.run(3000);
  const deliveries = [];
  for (let tries = 0; tries < 4; tries++) deliveries.push(...(await pull('orders')));
  return deliveries;
}

test('after a seek, each ack reaches the slice that has its message', () =>
  scene(async (tools) => {
    await createSliced(tools);
    await publishRound(tools, KEYS, 1);
    await seek(tools, 0);
    expect((await tools.take('orders', KEYS.length)).sort()).toEqual(named(KEYS, 1));
    const { stats } = await tools.call((broker) => broker.describeSubscription(ref('orders')));
    expect([stats.ready, stats.leased]).toEqual([0, 0]);
  }));

test('a seek keeps a fence between the same messages', () =>
  scene(async (tools) => {
    await createSliced(tools);
    await publishRound(tools, KEYS, 0);
    await tools.take('orders', KEYS.length);
    await tools.world.run(100);
    const time = Date.now();
    await tools.world.run(100);
    await publishRound(tools, KEYS, 1);
    await setPartitions(tools, 5);
    await publishRound(tools, KEYS, 2);
    await seek(tools, time);
    const first = await available(tools);
    expect(bodiesOf(first).sort()).toEqual(named(KEYS, 1));
    await tools.settle('orders', first);
    expect(bodiesOf(await available(tools)).sort()).toEqual(named(KEYS, 2));
  }));
