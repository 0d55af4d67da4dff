import { Action, Binding, Message, Subscription, Topic } from '#gen/api';
import type { QueueBroker } from '../../../src/model/broker.js';
import { ref } from './clients.js';
import type { Host } from './host.js';
import { type Conditions, inWorld, type World } from './world.js';

export const bodiesOf = (deliveries) =>
  deliveries.map(({ message }) => Buffer.from(message.data).toString());
export const fromTopic = () => [new Binding({ namespace: 'default', topic: 'events' })];

/** Each shard has one copy, on a member that does not lead the root, so that a fault can single it out. */
export function scene(
  story: (tools: ReturnType<typeof toolsOf>) => Promise<void>,
  conditions: Conditions = {},
) {
  return inWorld(
    1,
    { size: 3, shards: 2, replicas: 1, ...conditions, tuning: { replaceMs: 60_000 } },
    async (world) => {
      await world.untilBalanced();
      const hub = world.hosts.find(
        (host) => ![0, 1].some((shard) => world.leaderOf(shard) === host),
      )!;
      await world.do(hub, ({ member }) => member!.cluster.transferLeader(hub.name));
      await world.run(100);
      const tools = toolsOf(world, hub);
      await tools.call((broker) => broker.createTopic(new Topic(ref('events'))));
      await story(tools);
    },
  );
}

export function toolsOf(world: World, hub: Host) {
  const call = <Result>(work: (broker: QueueBroker) => Promise<Result>, host = hub) =>
    world.do(host, ({ broker }) => work(broker!));
  const move = (name: string, shard: number) =>
    call((broker) => broker.moveSubscription(ref(name), { shard }));
  const pull = (name: string, options = {}) =>
    call((broker) =>
      broker.pull(ref(name), { maxMessages: 100, leaseMs: 60_000, waitMs: 0, ...options }),
    );
  const settle = (name: string, deliveries, action = Action.ACTION_ACK) =>
    call((broker) => broker.settle({ subscription: ref(name), action, deliveries }));
  const publishOf = (to: string, body: string, fields = {}) => ({
    to: to === 'events' ? ('topic' as const) : ('subscription' as const),
    destination: ref(to),
    messages: [new Message({ data: Buffer.from(body), ...fields })],
  });
  return {
    world,
    hub,
    homes: [world.leaderOf(0), world.leaderOf(1)],
    call,
    move,
    pull,
    settle,
    publishOf,
    publish: (to: string, body: string, fields = {}) =>
      call((broker) => broker.publish(publishOf(to, body, fields))),
    create: async (name: string, shard: number, settings = {}, bindings: Binding[] = []) => {
      await call((broker) =>
        broker.createSubscription(new Subscription({ ...ref(name), ...settings }), { bindings }),
      );
      await move(name, shard);
    },
    /** Takes and acks until this many have come. */
    take: async (name: string, count: number) => {
      const bodies: string[] = [];
      for (let tries = 0; bodies.length < count && tries < 100; tries++) {
        const deliveries = await pull(name, { waitMs: 100 });
        if (deliveries.length > 0) await settle(name, deliveries);
        bodies.push(...bodiesOf(deliveries));
      }
      return bodies;
    },
  };
}
