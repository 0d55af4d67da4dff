// Calls through a member whose copy of the root has yet to show a subscription's new slice.
import { expect, test } from 'vitest';
import { Action, Binding, Subscription, Topic } from '#gen/api';
import { ref } from './clients.js';
import { scene } from './scene.js';

const ALL = ref('all');

/** Only the new slice has messages. `viaStale` starts a call before the member can catch up. */
function withNewSlice(story) {
  return scene(
    async (tools) => {
      const { world, hub, homes, call, publish, publishOf, pull, settle } = tools;
      const stale = world.hosts.find((host) => host !== hub && !homes.includes(host))!;
      await call((broker) => broker.createTopic(new Topic({ ...ref('clicks'), partitions: 2 })));
      for (const name of ['all', 'other'])
        await call((broker) => broker.createSubscription(new Subscription(ref(name))));
      await publish('all', 'first');
      await settle('all', await pull('all'));
      await world.run(500);
      await call((broker) => broker.describeSubscription(ALL), stale);
      world.network.cut(hub.name, stale.name);
      const binding = new Binding({ namespace: 'default', topic: 'clicks', subscription: 'all' });
      await call((broker) => broker.bind(binding));
      const [, slice] = hub.sharded!.directory.homes(ALL)!;
      await world.do(hub, ({ sharded }) =>
        sharded!.directory.system(slice).publish(publishOf('all', 'in the slice')),
      );
      const viaStale = async (work, lagMs = 100) => {
        expect(stale.sharded!.directory.homes(ALL)).toHaveLength(1);
        const outcome = world.within(stale, ({ broker }) => work(broker)).catch((error) => error);
        await world.run(lagMs);
        world.network.heal();
        return world.scheduler.finish(outcome);
      };
      const stats = async () => (await call((broker) => broker.describeSubscription(ALL))).stats;
      await story({ ...tools, viaStale, stats });
    },
    { size: 4 },
  );
}

test('an ack reaches a new slice', () =>
  withNewSlice(async ({ pull, viaStale, stats }) => {
    const acks = { subscription: ALL, action: Action.ACTION_ACK, deliveries: await pull('all') };
    expect(acks.deliveries).toHaveLength(1);
    await viaStale((broker) => broker.settle(acks));
    expect((await stats()).backlogMessages).toBe(0);
  }));

test('a purge reaches a new slice', () =>
  withNewSlice(async ({ viaStale }) => {
    expect(await viaStale((broker) => broker.purge(ALL))).toBe(1);
  }));

test('a member that stays cut off does not confirm a purge that leaves a slice out', () =>
  withNewSlice(async ({ viaStale, stats }) => {
    const outcome = await viaStale((broker) => broker.purge(ALL), 5000);
    expect((await stats()).backlogMessages).toBe(outcome instanceof Error ? 1 : 0);
  }));

test('a redrive reaches a new slice', () =>
  withNewSlice(async ({ viaStale }) => {
    const redrive = await viaStale((broker) =>
      broker.redrive(ALL, { targetSubscription: 'other', everything: true }),
    );
    expect(redrive.total).toBe(1);
  }));

test('a subscription with messages in a new slice is not empty', () =>
  withNewSlice(async ({ viaStale, stats }) => {
    const outcome = await viaStale((broker) => broker.deleteSubscription(ALL, { ifEmpty: true }));
    expect(outcome).toMatchObject({ code: 'PRECONDITION', field: 'ifEmpty' });
    expect((await stats()).ready).toBe(1);
  }));
