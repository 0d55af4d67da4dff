import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Action, Message, Subscription } from '#gen/api';
import { deferred } from '../../src/model/deferred.js';
import { firstPositionOfSlice } from '../../src/model/shards.js';
import { Consuming } from '../../src/shards/consume/index.js';
import { planShares } from '../../src/shards/consume/shares.js';
import { textsOf } from '../broker/memory-broker.js';
import { CLIENT, startMembers } from './remote-harness.js';

const Q = { namespace: 'default', name: 'q' };
const numbers = (count, prefix = '') => Array.from({ length: count }, (_, at) => `${prefix}${at}`);
const until = (isMet) => vi.waitUntil(isMet, { interval: 2, timeout: 10_000 });

/** A slice in each shard, seen from member `from`. Member `o` holds no copy. */
async function start({ slices = 1, from = 'o', settings = {}, known = slices } = {}) {
  const hosts = Array.from({ length: slices }, () => ['a', 'b']);
  const world = await startMembers(['o', 'a', 'b'], hosts);
  const { links } = world.members[from];
  const homes = [...hosts.keys()].slice(0, known);
  for (const [number, { copies }] of world.shards.entries()) {
    // Only the first home deletes one that is unused.
    const own = { ...Q, ...settings, ...(number > 0 && { autoDelete: false }) };
    await links.system(number).createSubscription(new Subscription(own));
    for (const { machine } of number > 0 ? copies.values() : [])
      machine.state.catalog.subscription(Q).backlog.nextPosition = firstPositionOfSlice(number);
  }
  const listeners = new Set();
  const directory = {
    homes: () => homes,
    catchUp: async () => {},
    reachHomes: () => undefined,
    watch: (_, listener) => (listeners.add(listener), () => listeners.delete(listener)),
  };
  const connections = hosts.map((_, shard) => links.connect(shard, CLIENT));
  const client = new Consuming(directory, (shard) => connections[shard]);
  onTestFinished(() => void client.close());
  const publish = (shard, texts, fields = {}) =>
    links.system(shard).publish({
      to: 'subscription',
      destination: Q,
      messages: texts.map((text) => new Message({ data: Buffer.from(text), ...fields })),
    });
  const ack = (deliveries) =>
    client.settle({ subscription: Q, action: Action.ACTION_ACK, deliveries });
  const stats = async () => (await client.describeSubscription(Q)).stats;
  /** Reads all that it is given, unless it is `lazy`. */
  const consume = async ({ lazy, ...options }) => {
    const got = [];
    const onEnd = vi.fn();
    const onReadable = vi.fn(() => {
      for (let run; !lazy && (run = consumer.read()).length > 0; consumer.written(run))
        got.push(...run);
    });
    const consumer = await client.consume(Q, {
      owned: true,
      leaseMs: Infinity,
      onReadable,
      onEnd,
      ...options,
    });
    return { consumer, got, onEnd, onReadable };
  };
  const addHome = (shard) => homes.push(shard) && listeners.forEach((listener) => listener());
  return { ...world, ...world.members, client, publish, ack, stats, consume, addHome };
}

test.each([
  ['its host dies', 'o', ({ a }) => a.kill()],
  ['its host is wrongly thought gone', 'o', ({ setHosts }) => setHosts(0, ['b'])],
  ["its host's copy moves away", 'o', ({ a }) => a.closeCopy(0)],
  ["its own member's copy moves away", 'a', ({ a }) => a.closeCopy(0)],
])('a consumer keeps its leases, its credit and its queue when %s', async (_, from, fault) => {
  const world = await start({ from, settings: { autoDelete: true } });
  const { publish, consume, ack, stats, shards } = world;
  await publish(0, numbers(8));
  const { consumer, onEnd, onReadable } = await consume({
    maxMessages: 5,
    exclusive: true,
    lazy: true,
  });
  await until(() => onReadable.mock.calls.length > 0);
  const got = [];
  await until(() => got.push(...consumer.read(2)) === 2);
  await fault(world);
  await until(async () => (await stats()).totals.redelivered === 3);
  await until(() => got.push(...consumer.read()) === 5);
  shards[0].tick(60_000);
  expect(await stats()).toMatchObject({ leased: 5, ready: 3, consumers: 1 });
  expect(await ack(got)).toEqual(new Map());
  await until(() => got.push(...consumer.read()) === 8);
  expect(textsOf(got)).toEqual(numbers(8));
  expect(got.map(({ attempt }) => attempt)).toEqual(Array(8).fill(1));
  expect(onEnd).not.toHaveBeenCalled();
});

test('a consumer that stays away loses its leases, and is told', async () => {
  const { a, b, publish, consume, shards, setHosts } = await start();
  await publish(0, numbers(2));
  const { got, onEnd } = await consume({ maxMessages: 5 });
  await until(() => got.length === 2);
  setHosts(0, ['a']);
  a.kill();
  const seen = async () => (await b.links.system(0).describeSubscription(Q)).stats;
  expect(await seen()).toMatchObject({ leased: 2, consumers: 1 });
  shards[0].tick(3000);
  expect(await seen()).toMatchObject({ leased: 0, backlogMessages: 2, consumers: 0 });
  setHosts(0, ['b']);
  await until(() => onEnd.mock.calls.length > 0);
  expect(onEnd.mock.calls[0][0].message).toMatch(/^Shard 0: .* lost its leases/);
});

test('an attach that was given up cannot take a consumer from its next host', async () => {
  const { a, shards, publish, consume, ack, stats, setHosts } = await start();
  const gate = deferred();
  const stale = vi.spyOn(shards[0].copies.get('a'), 'submit');
  shards[0].copies.get('a').gate = gate.promise;
  const starting = consume({ maxMessages: 5 });
  await until(() => stale.mock.calls.length > 0);
  setHosts(0, ['b']);
  const { got, onEnd } = await starting;
  await publish(0, ['held']);
  await until(() => got.length === 1);
  gate.resolve();
  await until(() => a.local(0).consumers.size === 0);
  await publish(0, ['next']);
  await until(() => got.length === 2);
  expect(await ack(got)).toEqual(new Map());
  expect(await stats()).toMatchObject({ consumers: 1, totals: { redelivered: 0 } });
  expect(onEnd).not.toHaveBeenCalled();
});

test("a member's own consumers end with it at once", async () => {
  const { a, b, publish, consume } = await start({ from: 'a' });
  await publish(0, numbers(2));
  const { got } = await consume({ maxMessages: 5 });
  await until(() => got.length === 2);
  a.kill();
  const { stats } = await b.links.system(0).describeSubscription(Q);
  expect(stats).toMatchObject({ leased: 0, backlogMessages: 2, consumers: 0 });
});

test('what a consumer acks by reading is acked through the loss of its host', async () => {
  const { a, shards, publish, consume, stats } = await start();
  await publish(0, numbers(3));
  const { consumer, onReadable } = await consume({ maxMessages: 0, autoAck: true, lazy: true });
  const got = [];
  await until(() => onReadable.mock.calls.length > 0 && got.push(...consumer.read()) === 3);
  shards[0].copies.get('a').gate = new Promise(() => {});
  consumer.written(got);
  a.kill();
  await until(async () => (await stats()).backlogMessages === 0);
  expect(consumer.read()).toEqual([]);
});

test.each([1, 2, 3, 40])(
  'a prefetch of %i is filled from any slice, and never exceeded',
  async (credit) => {
    const { publish, consume, ack, stats } = await start({ slices: 3 });
    const { got } = await consume({ maxMessages: credit });
    const all = [];
    for (const batches of [
      [[2, 1]],
      [[1, 1]],
      [[1, 50]],
      [
        [0, 20],
        [1, 20],
        [2, 20],
      ],
    ]) {
      let left = 0;
      for (const [shard, count] of batches) {
        const texts = numbers(count, `${all.length}/`);
        await publish(shard, texts);
        left += count;
        all.push(...texts);
      }
      // One slice can have all but what the idle ones keep.
      if (left === 50) await until(() => got.length === (credit === 40 ? 34 : credit));
      while (left > 0) {
        await until(() => got.length > 0);
        expect((await stats()).leased).toBeLessThanOrEqual(credit);
        const batch = got.splice(0, 4);
        expect(await ack(batch)).toEqual(new Map());
        left -= batch.length;
      }
    }
    expect(await stats()).toMatchObject({
      backlogMessages: 0,
      consumers: 1,
      totals: { acked: all.length, redelivered: 0 },
    });
  },
);

test('consumers in two shards keep to the credit that they share', async () => {
  const { client, publish, ack, stats } = await start({ slices: 2 });
  for (const shard of [0, 1]) await publish(shard, numbers(4));
  const got = [];
  const consumers = [];
  for (const part of [{ otherSlices: [1] }, { slice: 1 }]) {
    const onReadable = () => consumers.forEach((each) => got.push(...each.read()));
    const shared = { id: 1, maxMessages: 3 };
    consumers.push(
      await client.consume(Q, { ...part, maxMessages: 0, shared, onReadable, onEnd() {} }),
    );
  }
  for (let left = 8; left > 0; left--) {
    await until(() => got.length >= Math.min(3, left));
    expect((await stats()).leased).toBe(Math.min(3, left));
    await ack([got.shift()]);
  }
});

test('a slice with a long backlog does not starve another', async () => {
  const { publish, consume, ack } = await start({ slices: 2 });
  await publish(0, numbers(5000));
  const { got } = await consume({ maxMessages: 1 });
  await publish(1, ['other']);
  let count = 0;
  for (; await until(() => got.length > 0), textsOf(got)[0] !== 'other'; count++)
    await ack(got.splice(0));
  expect(count).toBeLessThan(5000);
});

test('a consumer and a long poll take in a slice that is added', async () => {
  const { client, publish, consume, addHome, ack } = await start({ slices: 3, known: 2 });
  const polling = client.pull(Q, { maxMessages: 1, waitMs: 60_000 });
  await publish(2, ['polled']);
  addHome(2);
  expect(textsOf(await polling)).toEqual(['polled']);
  await ack(await polling);
  const other = await start({ slices: 2, known: 1 });
  const { got } = await other.consume({ maxMessages: 10 });
  await other.publish(1, ['consumed']);
  other.addHome(1);
  await until(() => got.length === 1);
  await expect(consume({ maxMessages: -1 })).rejects.toMatchObject({ code: 'INVALID' });
});

test('pulls, peeks and settlements span the slices', async () => {
  const { client, publish, ack, stats } = await start({ slices: 3 });
  expect(await client.pull(Q, { maxMessages: 1, waitMs: 20 })).toEqual([]);
  for (const shard of [0, 1, 2]) await publish(shard, numbers(3, `${shard}/`));
  const all = [0, 1, 2].flatMap((shard) => numbers(3, `${shard}/`));
  const page = await client.peek(Q, { maxMessages: 4 });
  const rest = await client.peek(Q, { maxMessages: 9, from: page[3].position + 1 });
  expect(textsOf([...page, ...rest])).toEqual(all);
  const pulled = await client.pull(Q, { maxMessages: 7, requestId: 'r' });
  expect(textsOf(await client.pull(Q, { maxMessages: 7, requestId: 'r' }))).toEqual(
    textsOf(pulled),
  );
  expect(await stats()).toMatchObject({ leased: 7, ready: 2 });
  await ack([pulled[6]]);
  const nacks = { subscription: Q, action: Action.ACTION_NACK, deliveries: pulled };
  expect([...(await client.settle(nacks)).keys()]).toEqual([6]);
  expect(await client.pull(Q, { maxMessages: 100, maxBytes: 1 })).toHaveLength(1);
});

test('a repeated pull keeps to its limit when another slice has had messages since', async () => {
  for (const [early, late] of [
    [0, 1],
    [1, 0],
  ]) {
    const { client, publish } = await start({ slices: 2 });
    const pull = () => client.pull(Q, { maxMessages: 3, requestId: 'r' });
    await publish(early, numbers(3));
    await pull();
    await publish(late, ['late']);
    expect(await pull()).toHaveLength(3);
  }
});

test.each([0, 1, 2])('the next free key is found in slice %i, and no other is held', async (at) => {
  const settings = { ordered: true, autoDelete: true };
  const { publish, consume, stats } = await start({ slices: 3, settings });
  const seekers = [];
  for (const _ of numbers(4)) seekers.push(await consume({ maxMessages: 5, holdKey: '' }));
  for (const key of numbers(4)) await publish(at, [key, key], { orderingKey: key });
  await until(() => seekers.every(({ got }) => got.length === 2));
  expect(
    seekers.map(({ got }) => textsOf(got).join('')).sort((a, b) => a.localeCompare(b)),
  ).toEqual(['00', '11', '22', '33']);
  for (const shard of [0, 1, 2]) await publish(shard, ['free'], { orderingKey: `k${shard}` });
  expect(await stats()).toMatchObject({ leased: 8, ready: 3 });
  for (const _ of numbers(3)) {
    const { got } = await consume({ maxMessages: 5, holdKey: '' });
    await until(() => got.length === 1);
  }
});

test.each([1, 2, 7])('a credit of %i for parked messages stays in every slice', async (credit) => {
  const { client, publish, consume, ack, a } = await start({ slices: 2 });
  await publish(1, numbers(2));
  const [early, late] = await client.pull(Q, { maxMessages: 2 });
  const park = (delivery) =>
    client.settle({ subscription: Q, action: Action.ACTION_REJECT, deliveries: [delivery] });
  await publish(0, ['ready']);
  await park(early);
  const reads = vi.spyOn(a.local(0).core.demand, 'read');
  const { got } = await consume({ maxMessages: credit, parked: true });
  await until(() => got.length === 1);
  await ack(got);
  // By then, credit would have gone to the slice where a message is ready.
  await until(() => credit === 1 || reads.mock.calls.length > 2);
  await park(late);
  await until(() => got.length === 2);
});

test('shares add up to the credit, and a waiting slice has some or gets its turn', () => {
  const time = fc.integer({ min: 0, max: 2000 });
  const slice = fc.record({
    share: fc.nat(9),
    isReady: fc.boolean(),
    deliveryTime: time,
    turnTime: time,
  });
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 200 }),
      fc.array(slice, { minLength: 1, maxLength: 8 }),
      (credit, slices) => {
        const shares = planShares(credit, slices, 2200);
        expect(shares.reduce((sum, share) => sum + share)).toBe(credit);
        if (credit >= 4 * slices.length) expect(Math.min(...shares)).toBeGreaterThan(0);
        const waiting = slices.filter(({ isReady, share }) => isReady && share === 0);
        const [longest] = waiting.sort((a, b) => a.turnTime - b.turnTime);
        if (longest) expect(shares[slices.indexOf(longest)]).toBeGreaterThan(0);
      },
    ),
    { seed: 1718, numRuns: 500 },
  );
});
