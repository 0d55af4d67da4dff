// One script runs on a cluster of one shard and on one of three, whose queues move meanwhile.
// Consumers must not be able to tell the two apart.
import { expect, test } from 'vitest';
import {
  Action,
  Binding,
  DeadLetterPolicy,
  Guarantee,
  Message,
  Snapshot,
  Subscription,
  Topic,
  TopicKind,
} from '#gen/api';
import type { QueueBroker } from '../../../src/model/broker.js';
import { unless } from '../../../src/model/errors.js';
import { Random } from '../random.js';
import { runSeeds, seedRange } from '../run-seeds.js';
import { ref } from './clients.js';
import { bodiesOf } from './scene.js';
import { inWorld, type World } from './world.js';

const TOPICS = ['t0', 't1', 't2'];
const QUEUES = ['q0', 'q1', 'q2', 'q3'];
/** Its placement keeps it in one shard, as a snapshot needs. */
const WHOLE = 'q2';
const KEYS = ['a', 'b', 'c'];
const SHARDS = 3;
const STEPS = 60;
/** For a dead letter or a redrive to arrive. */
const QUIET_MS = 400;

/** Tells what its consumers saw, and which calls were refused. */
async function play(
  world: World,
  seed: number,
  isSharded: boolean,
  onLine: (line: string) => void,
) {
  const random = new Random(seed);
  let hasShards = world.layout.shards > 1;
  const tell = (line: string) => {
    world.note(line);
    onLine(line);
  };
  const moves: Promise<unknown>[] = [];
  let published = 0;
  let [hasSought, hasChain] = [false, false];
  /** Where topics feed topics, a binding can send a key to another slice than its backlog's. */
  const rerouted = new Set<string>();

  const call = <Result>(work: (broker: QueueBroker) => Promise<Result>) =>
    world.do(world.random.pick(world.hosts), ({ broker }) => work(broker!));
  const attempt = async (what: string, work: (broker: QueueBroker) => Promise<unknown>) => {
    const outcome = await call(work).then(
      () => 'done',
      (error) => error.code ?? Promise.reject(error),
    );
    tell(`${what}: ${outcome}`);
  };
  const maybe = (chance: number, fields: object) => (random.chance(chance) ? fields : {});
  const anyBinding = () => {
    const [topic, other] = [random.pick(TOPICS), random.pick(TOPICS)];
    const target =
      topic < other && random.chance(0.6)
        ? { targetTopic: other }
        : { subscription: random.pick(QUEUES) };
    const key = topic === 't1' ? random.pick(['x', 'y']) : '';
    return new Binding({ namespace: 'default', topic, key, ...target });
  };

  const createTopic = (name: string) => {
    const settings = {
      kind: name === 't1' ? TopicKind.TOPIC_KIND_DIRECT : TopicKind.TOPIC_KIND_FANOUT,
      ...random.pick([{}, { retentionMs: 3_600_000 }, { partitions: 2 }, { partitions: 3 }]),
    };
    return attempt(`create ${name} ${JSON.stringify(settings)}`, (broker) =>
      broker.createTopic(new Topic({ ...ref(name), ...settings })),
    );
  };
  const createQueue = (name: string) => {
    const target = random.pick([{ subscription: 'q3' }, { topic: 't2' }]);
    const settings = {
      ...(name === WHOLE && { placement: 'whole' }),
      ...maybe(0.4, { ordered: true }),
      ...maybe(0.3, { guarantee: Guarantee.GUARANTEE_EXACTLY_ONCE }),
      ...maybe(0.2, { retainAcked: true, retentionMs: 3_600_000 }),
      ...maybe(0.2, { delayMs: 100 }),
      ...maybe(name === 'q3' ? 0 : 0.5, { deadLetter: new DeadLetterPolicy(target) }),
    };
    return attempt(`create ${name} ${JSON.stringify(settings)}`, (broker) =>
      broker.createSubscription(new Subscription({ ...ref(name), ...settings })),
    );
  };
  const bind = (how: 'bind' | 'unbind') => {
    const binding = anyBinding();
    hasChain ||= binding.targetTopic !== '';
    if (hasChain && published > 0) for (const name of QUEUES) rerouted.add(name);
    return attempt(`${how} ${JSON.stringify(binding)}`, (broker) => broker[how](binding));
  };
  const publish = () => {
    const to = random.chance(0.8) ? 'topic' : 'subscription';
    const name = random.pick(to === 'topic' ? TOPICS : QUEUES);
    // A numbered publish enters by the shard that it names, which may not be the one that has the ids.
    const [isNumbered, shard] = [random.chance(0.4), random.int(0, SHARDS - 1)];
    const messages = Array.from({ length: random.int(1, 4) }, () => {
      const [orderingKey, routingKey] = [random.pick(KEYS), random.pick(['x', 'y'])];
      const data = Buffer.from(`${name}/${orderingKey}${routingKey}/${++published}`);
      const deduplicationId = `${orderingKey}${random.int(1, 3)}`;
      const id = maybe(isNumbered ? 0 : 0.3, { deduplicationId });
      return new Message({ data, orderingKey, routingKey, ...id });
    });
    const publisher = { id: `p${published}`, sequence: 1, confirmed: 0 };
    const way = isNumbered && { publisher, ...(hasShards && { shard }) };
    const publication = { to, destination: ref(name), messages };
    const isAtomic = isNumbered && random.chance(0.3);
    return attempt(`publish ${messages.map(({ data }) => data).join(' ')}`, (broker) =>
      isAtomic
        ? broker.commit({ publishes: [publication], settles: [], ...way })
        : broker.publish({ ...publication, ...way }),
    );
  };
  const drain = async (name: string, action: Action) => {
    const [isMovedMeanwhile, shard] = [random.chance(0.3), random.int(0, SHARDS - 1)];
    const settings = await call((broker) => broker.getSubscription(ref(name))).catch(() => {});
    if (!settings) return;
    await world.run(QUIET_MS);
    // What it rejects could come back to it.
    const verb = settings.deadLetter?.topic ? Action.ACTION_ACK : action;
    let bodies: string[] = [];
    const options = { maxMessages: 1000, leaseMs: 60_000, waitMs: 3 * QUIET_MS };
    for (;;) {
      const deliveries = await call((broker) => broker.pull(ref(name), options));
      if (deliveries.length === 0) break;
      bodies.push(...bodiesOf(deliveries));
      if (bodies.length === deliveries.length && isMovedMeanwhile) move(name, shard);
      await call((broker) => broker.settle({ subscription: ref(name), action: verb, deliveries }));
    }
    // A seek can replay a message from each shard that has kept it, and each slice replays by itself.
    if (hasSought) bodies = [...new Set(bodies)];
    const lineOf = (body: string) => body.replace(/\d+$/, '');
    // Order is promised within a key of one route. Dead letters leave in the order of the settle.
    const isInLine = !rerouted.delete(name) && settings.ordered && name !== 'q3' && !hasSought;
    bodies.sort((a, b) => (isInLine ? lineOf(a).localeCompare(lineOf(b)) : a.localeCompare(b)));
    const { stats } = await call((broker) => broker.describeSubscription(ref(name)));
    const { ready, leased, delayed, blocked, parked } = stats;
    const left = JSON.stringify({
      ready,
      leased,
      delayed,
      blocked,
      parked: hasSought ? 0 : parked,
    });
    tell(`${name} gave ${bodies.join(' ')}, and has ${left}`);
    await world.run(QUIET_MS);
  };
  const move = (name = random.pick(QUEUES), shard = random.int(0, SHARDS - 1)) => {
    if (!hasShards) return;
    world.note(`move ${name} to ${shard}`);
    const moving = world.within(world.hosts[0], ({ broker }) =>
      broker!.moveSubscription(ref(name), { shard }),
    );
    // One with slices stays where they are.
    moves.push(moving.catch(() => {}));
  };
  const onQueue = (what: string, work: (broker: QueueBroker, queue) => Promise<unknown>) => {
    const name = random.pick(QUEUES);
    return attempt(`${what} ${name}`, (broker) => work(broker, ref(name)));
  };
  const snapshot = () =>
    attempt('snapshot', (broker) => {
      const settings = new Snapshot({ ...ref(WHOLE), subscription: WHOLE });
      return broker.createSnapshot(settings, { ifExists: 'keep' });
    });
  const seek = () => {
    hasSought = true;
    return random.chance(0.5)
      ? onQueue('seek', (broker, queue) => broker.seek(queue, { time: 1 }))
      : attempt('seek to snapshot', (broker) => broker.seek(ref(WHOLE), { snapshot: ref(WHOLE) }));
  };
  const grow = () => {
    world.note('grow');
    const growth = world.within(world.hosts[0], ({ member }) => member!.cluster.setShards(SHARDS));
    moves.push(growth.then(() => (hasShards = true)));
  };
  const quietly = async (step: () => Promise<void>) => {
    await world.run(QUIET_MS);
    await step();
    await world.run(QUIET_MS);
  };
  const steps: [number, () => unknown][] = [
    [10, publish],
    [5, move],
    [3, () => bind('bind')],
    [1, () => bind('unbind')],
    [2, () => drain(random.pick(QUEUES), Action.ACTION_ACK)],
    [2, () => drain(random.pick(QUEUES), Action.ACTION_REJECT)],
    [1, () => onQueue('purge', (broker, queue) => broker.purge(queue))],
    [1, seek],
    [1, snapshot],
    [1, () => quietly(() => onQueue('redrive', (broker, queue) => broker.redrive(queue)))],
    [
      1,
      () => {
        const name = random.pick(TOPICS);
        return attempt(`add a partition to ${name}`, (broker) =>
          broker.updateTopic(
            ref(name),
            (topic) => new Topic({ ...topic, partitions: topic.partitions + 1 }),
          ),
        );
      },
    ],
    [
      1,
      async () => {
        const name = random.pick([...TOPICS, ...QUEUES]);
        const isTopic = TOPICS.includes(name);
        await attempt(`delete ${name}`, (broker) =>
          isTopic ? broker.deleteTopic(ref(name)) : broker.deleteSubscription(ref(name)),
        );
        await (isTopic ? createTopic : createQueue)(name);
      },
    ],
  ];
  const deck = steps.flatMap(([weight, step]) => Array.from({ length: weight }, () => step));

  await world.untilBalanced();
  for (const name of TOPICS) await createTopic(name);
  for (const name of QUEUES.toReversed()) await createQueue(name);
  for (let n = 0; n < 5; n++) await bind('bind');
  for (let n = 0; n < STEPS; n++) {
    if (n === STEPS / 3 && isSharded && !hasShards) grow();
    await random.pick(deck)();
  }
  await world.scheduler.finish(Promise.all(moves));
  for (const name of QUEUES) await drain(name, Action.ACTION_ACK);

  for (const name of QUEUES) {
    await call((broker) => broker.deleteSubscription(ref(name)));
    await call((broker) => unless(broker.deleteSnapshot(ref(name)), 'NOT_FOUND'));
  }
  for (const name of TOPICS) await call((broker) => broker.deleteTopic(ref(name)));
  await world.run(2000);
}

/** What the groups still count as stored, once all has been deleted. */
function leftIn(world: World) {
  return world.hosts.flatMap(({ member }) =>
    Array.from({ length: SHARDS }, (_, shard) => member!.local(shard)?.core.state)
      .flatMap((state) => [...(state?.queues.values() ?? [])])
      .map(({ id, row }) => `queue ${id} of kind ${row.kind}`),
  );
}

async function compare(seed: number) {
  const expected: string[] = [];
  await inWorld(seed, { size: 1, shards: 1 }, (world) =>
    play(world, seed, false, (line) => expected.push(line)),
  );
  const calls = expected.length;
  await inWorld(
    seed,
    { size: 2, shards: seed % 2 === 0 ? SHARDS : 1, replicas: 1 },
    async (world) => {
      await play(world, seed, true, (line) =>
        expect(line, `One shard: ${expected[0]}`).toBe(expected.shift()),
      );
      expect(leftIn(world)).toEqual([]);
    },
  );
  return { counts: { calls } };
}

const range = seedRange(10);

test(
  `${range.title} give the same on three shards as on one`,
  { timeout: 60_000 + 5000 * range.seeds },
  async () => {
    const { totals, failures } = await runSeeds(range, compare);
    expect(failures).toEqual([]);
    expect(totals.calls).toBeGreaterThan((range.seeds * STEPS) / 2);
  },
);
