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

test('a fence that is set during a move covers the backlog, and what was published meanwhile', () =>
  scene(async (tools) => {
    const { world, hub, create, settle } = tools;
    const later = [...'stuvwxyz'];
    await create('orders', 0, { ordered: true }, fromTopic());
    await publishRound(tools, KEYS, 1);
    const hold = await world.do(hub, ({ sharded }) => sharded!.holdCrossings());
    const moving = world.within(hub, ({ broker }) =>
      broker!.moveSubscription(ref('orders'), { shard: 1 }),
    );
    const left = stateOf(tools, 0).catalog.subscription(ref('orders'));
    await world.until('it to leave', () => left.row.away);
    const messages = later.map(
      (key) => new Message({ data: Buffer.from(`${key}1`), orderingKey: key }),
    );
    await tools.call((broker) => broker.publish({ ...tools.publishOf('events', ''), messages }));
    await setPartitions(tools, 3);
    expect(left.inTransit).toBe(KEYS.length + later.length);
    await world.do(hub, () => hold.release());
    await world.scheduler.finish(moving);
    await publishRound(tools, [...KEYS, ...later], 2);

    const first = await available(tools);
    expect(bodiesOf(first)).toEqual(named([...KEYS, ...later], 1));
    await settle('orders', first.slice(0, KEYS.length));
    expect(bodiesOf(await available(tools))).toEqual([]);
    await settle('orders', first.slice(KEYS.length));
    expect(bodiesOf(await available(tools)).sort()).toEqual(named([...KEYS, ...later], 2));
  }, THREE_SHARDS));

test('partitions are added only once the slices of an ordered subscription have stopped moving', () =>
  scene(async (tools) => {
    const { world, hub } = tools;
    await createSliced(tools);
    await publishRound(tools, KEYS, 1);
    const { catalog } = hub.sharded!.directory.state;
    const { row } = catalog.subscription(ref('orders'));
    const shard = [0, 1, 2].find((each) => !row.home!.shards.includes(each))!;
    const hold = await world.do(hub, ({ sharded }) => sharded!.holdCrossings());
    const moving = world.within(hub, ({ broker }) =>
      broker!.moveSubscription(ref('orders'), { shard }),
    );
    await world.until('the move to begin', () => row.home!.from !== null);
    const adding = world.within(hub, ({ broker }) =>
      broker!.updateTopic(ref('events'), (topic) => new Topic({ ...topic, partitions: 5 })),
    );
    await world.run(500);
    expect(catalog.findTopic(ref('events'))!.partitions.length).toBe(2);
    await world.do(hub, () => hold.release());
    await world.scheduler.finish(Promise.all([moving, adding]));
    await publishRound(tools, KEYS, 2);
    expect(bodiesOf(await available(tools)).sort()).toEqual(named(KEYS, 1));
  }, THREE_SHARDS));

/** Gives a way to move the history, which starts beside a subscription that has none of it. */
async function withHistory(tools: Tools, count: number) {
  const { hub, world, call, create } = tools;
  await setPartitions(tools, 1);
  const messages = Array.from(
    { length: Math.min(count, 1000) },
    () => new Message({ data: Buffer.from('kept'), orderingKey: 'k' }),
  );
  for (let sent = 0; sent < count; sent += messages.length)
    await call((broker) => broker.publish({ ...tools.publishOf('events', ''), messages }));
  const { directory } = hub.sharded!;
  const { state, core } = directory;
  const { id, row } = state.catalog.findTopic(ref('events'))!.partitions[0];
  const [shard] = row.home!.shards;
  await create('orders', shard, {}, fromTopic());
  const move = new StartMove({ queues: [id], shard: 1 - shard });
  const moveHistory = () =>
    world.within(hub, async () => {
      await core.run('startMove', move);
      await directory.reach(shard, state.meta.catalogVersion);
    });
  return { shard, row, moveHistory };
}

const readyIn = async ({ call }: Tools) =>
  (await call((broker) => broker.describeSubscription(ref('orders')))).stats.ready;

test('a history does not leave while a seek reads it', () =>
  scene(async (tools) => {
    const { world, hub } = tools;
    const { shard, row, moveHistory } = await withHistory(tools, 40_000);
    const seeking = world.within(hub, ({ broker }) =>
      broker!.on(shard).seek(ref('orders'), { time: 0 }),
    );
    await world.scheduler.finish(Promise.all([moveHistory(), seeking]));
    expect(await readyIn(tools)).toBe(40_000);
    await world.until('the history to move', () => row.home!.from === null);
  }));

test('a shard refuses a seek whose history has left it', () =>
  scene(async (tools) => {
    const { world, call } = tools;
    const { shard, row, moveHistory } = await withHistory(tools, 3);
    await world.scheduler.finish(moveHistory());
    await world.until('the history to move', () => row.home!.from === null);
    const seeking = call((broker) => broker.on(shard).seek(ref('orders'), { time: 0 }));
    await expect(seeking).rejects.toMatchObject({ field: 'home' });
  }));

test('a seek follows a history that leaves after it was found', () =>
  scene(async (tools) => {
    const { world, hub } = tools;
    const { row, moveHistory } = await withHistory(tools, 3);
    let proceed = () => {};
    const held = new Promise<void>((resolve) => (proceed = resolve));
    const seeking = world.within(hub, ({ broker }) => {
      const onEachHome = broker!.onEachHome.bind(broker);
      broker!.onEachHome = (...args) => held.then(() => onEachHome(...args));
      return broker!.seek(ref('orders'), { time: 0 });
    });
    await world.run(200);
    await world.scheduler.finish(moveHistory());
    await world.until('the history to move', () => row.home!.from === null);
    await world.do(hub, async () => proceed());
    await world.scheduler.finish(seeking);
    expect(await readyIn(tools)).toBe(3);
  }));

test('deduplication ids move with a queue that a seek has emptied', () =>
  scene(async (tools) => {
    const { world, create, publish, move } = tools;
    await create('orders', 0, { deduplicationWindowMs: 600_000 });
    await publish('orders', 'once', { deduplicationId: 'x' });
    await world.run(100);
    await seek(tools, Date.now());
    expect(await readyIn(tools)).toBe(0);
    await move('orders', 1);
    const [{ outcome }] = receiptsOf(await publish('orders', 'twice', { deduplicationId: 'x' }), 1);
    expect(outcome).toBe(PublishOutcome.PUBLISH_OUTCOME_DUPLICATE);
  }));
