// The ways in which shards could lose or reorder messages. Those of the balancer are in balancer.test.ts.
import { expect, test } from 'vitest';
import {
  Action,
  Binding,
  Guarantee,
  Namespace,
  PublishOutcome,
  Subscription,
  Topic,
} from '#gen/api';
import { Forwarded, Trim } from '#gen/state';
import { receiptsOf } from '../../../src/model/messaging.js';
import { RECEIPT } from '../../../src/state/backlog/slot.js';
import { ref } from './clients.js';
import { bodiesOf, fromTopic, scene, toolsOf } from './scene.js';
import { inWorld } from './world.js';

test('a member with an older catalog does not route past a confirmed bind', () =>
  scene(
    async ({ world, hub, homes, create, publishOf, take }) => {
      const stale = world.hosts.find((host) => host !== hub && !homes.includes(host))!;
      await create('first', 0, {}, fromTopic());
      await create('second', 1);
      await world.do(stale, ({ broker }) => broker!.getSubscription(ref('second')));
      world.network.cut(hub.name, stale.name);
      const binding = new Binding({ ...fromTopic()[0], subscription: 'second' });
      await world.do(hub, ({ broker }) => broker!.bind(binding));
      expect(stale.sharded!.directory.state.catalog.linksById.size).toBe(1);
      const publishing = world.within(stale, ({ broker }) =>
        broker!.publish(publishOf('events', 'after')),
      );
      await world.run(200);
      world.network.heal();
      await world.scheduler.finish(publishing);
      expect([await take('first', 1), await take('second', 1)]).toEqual([['after'], ['after']]);
    },
    { size: 4 },
  ));

test('a dead letter waits while its target is down or full, and follows it when it moves', () =>
  scene(async ({ world, homes, create, publish, pull, settle, move, take }) => {
    await create('dead', 1, { maxMessages: 1 });
    await create('work', 0, { deadLetter: { subscription: 'dead' } });
    for (const body of ['a', 'b', 'c']) await publish('work', body);
    const deliveries = await pull('work');
    homes[1].kill(true);
    await settle('work', deliveries, Action.ACTION_REJECT);
    homes[0].kill(true);
    for (const host of homes) host.start();
    await world.untilBalanced();
    expect(await take('dead', 1)).toEqual(['a']);
    await move('dead', 0);
    expect(await take('dead', 2)).toEqual(['b', 'c']);
  }));

test('a dead letter whose target is deleted on the way is parked', () =>
  scene(async ({ world, call, create, publish, pull, settle }) => {
    await create('dead', 1, { maxMessages: 1 });
    await create('work', 0, { deadLetter: { subscription: 'dead' } });
    await publish('dead', 'filler');
    await publish('work', 'a');
    await settle('work', await pull('work'), Action.ACTION_REJECT);
    await call((broker) => broker.deleteSubscription(ref('dead')));
    await world.run(1000);
    expect((await call((broker) => broker.describeSubscription(ref('work')))).stats.parked).toBe(1);
  }));

test('leases, delays, chains and remembered ids survive a move that power cuts interrupt', () =>
  scene(async ({ world, hub, homes, call, create, publish, pull, settle, take }) => {
    await create('orders', 0, { ordered: true, deduplicationWindowMs: 600_000 });
    for (const body of ['k1', 'k2'])
      await publish('orders', body, { orderingKey: 'k', deduplicationId: body });
    await publish('orders', 'late', { delayMs: 8000 });
    const leased = await pull('orders');
    expect(bodiesOf(leased)).toEqual(['k1']);
    world
      .within(hub, ({ broker }) => broker!.moveSubscription(ref('orders'), { shard: 1 }))
      .catch(() => {});
    for (const host of [...homes, ...homes]) {
      await world.run(15);
      host.kill(true);
      host.start();
    }
    await world.untilBalanced();
    await publish('orders', 'k3', { orderingKey: 'k' });
    await call((broker) => broker.moveSubscription(ref('orders'), { shard: 1 }));
    const { exceptions } = await publish('orders', 'k1', {
      orderingKey: 'k',
      deduplicationId: 'k1',
    });
    expect(exceptions[0].outcome).toBe(PublishOutcome.PUBLISH_OUTCOME_DUPLICATE);
    expect(await pull('orders')).toEqual([]);
    await settle('orders', leased);
    expect(await take('orders', 3)).toEqual(['k2', 'k3', 'late']);
  }));

test('after partitions are added, no message of a key passes an earlier one', () =>
  scene(async ({ world, homes, call, publish, take }) => {
    const setPartitions = (partitions: number) =>
      call((broker) =>
        broker.updateTopic(ref('events'), (topic) => new Topic({ ...topic, partitions })),
      );
    await setPartitions(2);
    const settings = new Subscription({ ...ref('orders'), ordered: true });
    await call((broker) => broker.createSubscription(settings, { bindings: fromTopic() }));
    const keys = [...'abcdef'];
    for (const key of keys) await publish('events', `${key}1`, { orderingKey: key });
    await setPartitions(5);
    for (const key of keys) await publish('events', `${key}2`, { orderingKey: key });
    homes[0].kill(true);
    homes[0].start();
    await world.untilBalanced();
    const bodies = await take('orders', 12);
    for (const key of keys)
      expect(bodies.filter((body) => body[0] === key)).toEqual([`${key}1`, `${key}2`]);
  }));

test('a client whose member is dead for one shard is told, and its lease there is released', () =>
  scene(async ({ world, hub, homes, create, publish, take }) => {
    await create('far', 1);
    await publish('far', 'a');
    const told: Error[] = [];
    const read: unknown[] = [];
    const client = {
      door: 'test',
      address: '',
      credentials: { kind: 'none' },
      onDropped: (e) => told.push(e),
    } as const;
    const consumer = await world.do(homes[0], async ({ sharded }) =>
      (await sharded!.connect(client)).consume(ref('far'), {
        maxMessages: 1,
        owned: true,
        leaseMs: Infinity,
        onReadable: () => read.push(...consumer.read()),
        onEnd: (error) => told.push(error),
      }),
    );
    await world.until('the delivery', () => read.push(...consumer.read()) > 0);
    world.network.separate([homes[0].name], [homes[1].name]);
    await world.until('the client to be told', () => told.length > 0);
    expect(told[0]).toMatchObject({ code: 'UNAVAILABLE' });
    expect(hub.member!.leader(0)).toBe(homes[0].name);
    expect(await take('far', 1)).toEqual(['a']);
  }));

test('while a backup holds the shards still, a message that crosses is in exactly one of them', () =>
  scene(async ({ world, hub, call, create, publish, pull, settle, take }) => {
    await create('dead', 1);
    await create('work', 0, { deadLetter: { subscription: 'dead' } });
    await publish('work', 'a');
    const deliveries = await pull('work');
    const hold = await world.do(hub, ({ sharded }) => sharded!.holdCrossings());
    await settle('work', deliveries, Action.ACTION_REJECT);
    await world.run(1000);
    const { stats } = await call((broker) => broker.describeSubscription(ref('dead')));
    expect(stats).toMatchObject({ inTransit: 1, ready: 0 });
    await world.do(hub, () => hold.release());
    expect(await take('dead', 1)).toEqual(['a']);
  }));

test('an ack follows its queue to a new shard that has yet to hear of it', () =>
  inWorld(1, { size: 1, shards: 1, syncMs: 12 }, async (world) => {
    const [host] = world.hosts;
    await world.untilBalanced();
    const { call, publishOf, pull, settle } = toolsOf(world, host);
    await call((broker) => broker.createSubscription(new Subscription(ref('work'))));
    await call((broker) => broker.publish(publishOf('work', 'held')));
    const held = await pull('work');
    const growth = world.within(host, ({ member }) => member!.cluster.setShards(2));
    const { queues } = host.sharded!.directory.state;
    await world.scheduler.run(5000, () => [...queues.values()].some(({ row }) => row.home?.move));
    expect(host.member!.local(0)?.core.state.queues.size ?? 0).toBe(0);
    expect((await settle('work', held)).size).toBe(0);
    await world.scheduler.finish(growth);
  }));

test('a publish is not refused because its shard is giving spare quota back just then', () =>
  inWorld(1, { size: 3, shards: 2, syncMs: 12 }, async (world) => {
    await world.untilBalanced();
    const { call, create, publish } = toolsOf(world, world.hosts[0]);
    await create('work', 0);
    await call((broker) => broker.setNamespace(new Namespace({ name: 'default', maxBytes: 1e9 })));
    const host = world.leaderOf(0);
    const review = () => host.sharded!.directory.system(0).reviewAllowances();
    for (let delayMs = 0; delayMs < 40; delayMs += 4) {
      await publish('work', 'takes an allowance');
      await world.do(host, review);
      const returning = world.within(host, review);
      await world.run(delayMs);
      const [{ outcome }] = receiptsOf(await publish('work', 'x'.repeat(100)), 1);
      expect(outcome, `after ${delayMs} ms`).toBe(PublishOutcome.PUBLISH_OUTCOME_STORED);
      await world.scheduler.finish(returning);
    }
  }));

test('allowances end with their quota, and one that a shard has kept is counted again', () =>
  scene(async ({ world, hub, homes, call, create, publish }) => {
    const setQuota = (maxBytes: number) =>
      call((broker) => broker.setNamespace(new Namespace({ name: 'default', maxBytes })));
    const inRoot = () => hub.sharded!.directory.state.meta.allowances;
    const inShard = () => homes[0].member!.local(0)?.core.state.meta.allowances ?? [];
    const givenAgain = () => inRoot().find(({ shard }) => shard === 0);
    await create('work', 0);
    await setQuota(1e9);
    await publish('work', 'takes an allowance');
    expect([inRoot().length, inShard().length]).toEqual([1, 1]);

    homes[0].kill(false);
    await setQuota(0);
    await setQuota(1e9);
    expect(inRoot()).toEqual([]);
    homes[0].start();
    await world.until('the root to hear of it', givenAgain);
    await world.run(2000);
    expect(inRoot()).toEqual(inShard());

    await setQuota(0);
    await world.run(1000);
    expect([inRoot(), inShard()]).toEqual([[], []]);
  }));

test('a call that reaches a shard only after its client has closed leaves no connection there', () =>
  scene(async ({ world, hub, homes, call }) => {
    await call((broker) => broker.createTopic(new Topic({ ...ref('clicks'), partitions: 2 })));
    await world.run(1000);
    const counts = () => homes.map((host, shard) => host.member!.local(shard)!.connections.size);
    const before = counts();
    await world.do(hub, async ({ sharded }) => {
      const client = { door: 'kafka', address: '', credentials: {}, onBlocked() {} };
      const broker = await sharded!.connect(client);
      await broker.close();
      for (const shard of [0, 1]) await broker.on(shard).getTopic(ref('clicks'));
    });
    await world.run(1000);
    expect(counts()).toEqual(before);
  }));

test('members forget the routes of namespaces that have gone', () =>
  scene(async ({ hub, call }) => {
    for (let n = 0; n < 10; n++) {
      const each = { namespace: `tenant-${n}`, name: 'only' };
      await call((broker) => broker.createTopic(new Topic(each)));
      await call((broker) => broker.createSubscription(new Subscription(each)));
      await call((broker) => broker.deleteTopic(each));
      await call((broker) => broker.deleteSubscription(each));
    }
    expect(hub.sharded!.directory.routeVersions.size).toBeLessThanOrEqual(2);
  }));

test('a dead letter whose target is deleted on the way is parked where its queue has moved to', () =>
  scene(async ({ world, call, create, publish, pull, settle, move }) => {
    await create('dead', 1, { maxMessages: 1 });
    await create('work', 0, { deadLetter: { subscription: 'dead' } });
    await publish('dead', 'filler');
    await publish('work', 'a');
    await settle('work', await pull('work'), Action.ACTION_REJECT);
    await world.run(500);
    await move('work', 1);
    await call((broker) => broker.deleteSubscription(ref('dead')));
    await world.run(1000);
    const { stats } = await call((broker) => broker.describeSubscription(ref('work')));
    expect([stats.parked, stats.ready, stats.inTransit]).toEqual([1, 0, 0]);
  }));

test('the receipts of a queue that moves hold no bytes in its new home', () =>
  scene(async ({ homes, create, publish, take, move }) => {
    await create('work', 0, { guarantee: Guarantee.GUARANTEE_EXACTLY_ONCE });
    await publish('work', 'acked');
    await take('work', 1);
    await move('work', 1);
    const { catalog } = homes[1].member!.local(1)!.core.state;
    expect(catalog.subscription(ref('work')).backlog.counts[RECEIPT]).toBe(1);
    expect(catalog.namespaces.get('default')!.messageBytes).toBe(0);
  }));

test('a refusal that is logged after its queue has moved here does not block publishes', () =>
  scene(async ({ world, homes, create, publish, take, move }) => {
    await create('here', 0, {}, fromTopic());
    await create('work', 1, {}, fromTopic());
    await publish('events', 'crosses');
    await move('work', 0);
    const { core } = homes[0].member!.local(0)!;
    const { id } = core.state.catalog.subscription(ref('work')).outbox!;
    const queues = [new Forwarded({ queue: id, blocked: true })];
    await world.do(homes[0], () => core.run('trim', new Trim({ queues })));
    await publish('work', 'later');
    expect(await take('work', 2)).toEqual(['crosses', 'later']);
  }));

test('an atomic batch may name a queue of another shard and settle nothing of it', () =>
  scene(async ({ call, create, publishOf, take }) => {
    await create('here', 0);
    await create('there', 1);
    const settles = [{ subscription: ref('there'), action: Action.ACTION_ACK, deliveries: [] }];
    await call((broker) => broker.commit({ publishes: [publishOf('here', 'a')], settles }));
    expect(await take('here', 1)).toEqual(['a']);
  }));
