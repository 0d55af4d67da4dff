import protobuf from 'protobufjs/minimal.js';
import { expect, test } from 'vitest';
import * as api from '#gen/api';
import * as proto from '#gen/state';
import { Density } from '../../src/broker/carry/density.js';
import { MESSAGE_OVERHEAD_BYTES, Round } from '../../src/broker/carry/round.js';
import * as settings from '../../src/broker/settings.js';
import { configOf } from '../../src/broker/consumer-config.js';
import { encodeSettlement } from '../../src/broker/write-encoding.js';
import { WITH_BODY } from '../../src/state/backlog/slot.js';
import { encodeCommand } from '../../src/state/command.js';
import { message, ref, seededRandom, TestMachine, writeCommand } from './harness.js';

const { ACTION_ACK, ACTION_NACK, ACTION_REJECT } = api.Action;
const MIN_GAIN_BYTES = 1024;
const nameOf = (name) => new proto.Name(ref(name));

async function machineWith(subscriptions, topic = {}, tuning = {}) {
  const machine = await TestMachine.start(tuning);
  machine.append([{ start: 1 }]);
  machine.run('createTopic', settings.completeTopic(new api.Topic({ name: 't', ...topic })));
  for (const [name, given] of Object.entries(subscriptions)) {
    const subscription = settings.completeSubscription(new api.Subscription({ name, ...given }));
    const binding = settings.completeBinding(new api.Binding({ topic: 't', subscription: name }));
    const bindings = name === 'dead' ? [] : [binding];
    machine.run('createSubscription', new proto.CreateSubscription({ subscription, bindings }));
  }
  return machine;
}

function publish(machine, messages) {
  const command = writeCommand([{ to: 'topic', destination: ref('t'), messages }]);
  machine.append([{ command, session: 1 }]);
}

/** Leases what is ready, and settles each message as `choose` says, if it does. */
function consume(machine, name, choose) {
  const config = configOf({ maxMessages: 1000, maxBytes: 1e6, maxPerKey: 3 });
  const grant = machine.run('take', new proto.Take({ subscription: nameOf(name), config }));
  const chosen = new Map();
  for (const slot of grant?.slots ?? []) {
    const action = choose(slot);
    const delivery = {
      subscriptionId: grant.queue.id,
      lease: grant.lease,
      position: slot.position,
    };
    if (action) chosen.set(action, [...(chosen.get(action) ?? []), delivery]);
  }
  for (const [action, deliveries] of chosen) {
    const durationMs = action === ACTION_NACK ? 3_600_000 : undefined;
    machine.run(
      'settle',
      encodeSettlement({ subscription: ref(name), action, deliveries, durationMs }),
    );
  }
}

const slotsOf = ({ state }) =>
  [...state.queues.values()].flatMap(({ backlog }) => backlog.find(WITH_BODY, 0, Infinity));
const sizeOf = (machine, entry) =>
  machine.pins.has(entry) ? machine.log[entry - 1].data.length : 0;
const sum = (values) => [...values].reduce((total, value) => total + value, 0);
const pinnedBytes = (machine) =>
  sum([...machine.pins.keys()].map((entry) => sizeOf(machine, entry)));

function liveBytes(machine) {
  const places = slotsOf(machine).map(({ entry, offset, length }) => [
    `${entry}/${offset}/${length}`,
    length + MESSAGE_OVERHEAD_BYTES,
  ]);
  return sum(new Map(places).values());
}

/** By message id, which all copies of one message share. */
function encodingsOf(machine) {
  return slotsOf(machine).map((slot) => [
    slot.id,
    machine.state.readEncoded(slot).toString('latin1'),
  ]);
}

/** Runs one round as a leader would. `meanwhile` is called wherever the leader waits. */
async function runRound(machine, tuning, { meanwhile = () => {}, onCommand = () => {} } = {}) {
  const host = {
    state: machine.state,
    sizes: () => (entry) => sizeOf(machine, entry),
    hasRoom: () => true,
    breathe: async () => meanwhile(),
    async submit(command, encodings) {
      meanwhile();
      const payload = protobuf.Writer.create();
      for (const encoding of encodings) payload.raw(encoding);
      // Behind another command, so that the payload does not start its entry.
      const steps = [
        encodeCommand('advance', new proto.Advance()),
        encodeCommand('carry', command, 0, payload),
      ];
      const [, landing] = machine.append(steps.map((each) => ({ command: each, session: 1 })));
      onCommand(command);
      return landing;
    },
  };
  const round = new Round(host, {
    windowSlots: 65_536,
    commandUnits: 12_000,
    minGainBytes: MIN_GAIN_BYTES,
    ...tuning,
  });
  await round.run(machine.log.length);
  return round;
}

test.each(Array.from({ length: Number(process.env.MODEL_SEEDS ?? 8) }, (_, seed) => seed))(
  'seed %i: carrying beside other work alters no message, replays exactly, and leaves dense entries',
  async (seed) => {
    const { below, chance, pick } = seededRandom(seed);
    const subscriptions = {
      dead: {},
      plain: {},
      ordered: { ordered: true, rewindKeys: true },
      failing: { deadLetter: new api.DeadLetterPolicy({ subscription: 'dead' }) },
      once: { guarantee: api.Guarantee.GUARANTEE_EXACTLY_ONCE },
      kept: { retainAcked: true, retentionMs: 2000 },
    };
    const names = Object.keys(subscriptions);
    const machine = await machineWith(
      subscriptions,
      { retentionMs: pick([0, 1500]) },
      { cacheSlots: pick([1, 32_768]) },
    );
    const tuning = { windowSlots: pick([500, 65_536]), commandUnits: pick([1, 600, 12_000]) };
    const survival = pick([0.01, 0.05, 0.2]);
    const known = new Map();
    const checkBooks = () => {
      const altered = encodingsOf(machine).filter(([id, encoding]) => {
        if (!known.has(id)) known.set(id, encoding);
        return known.get(id) !== encoding;
      });
      expect(altered).toEqual([]);
      const references = new Map();
      for (const { entry } of slotsOf(machine))
        references.set(entry, (references.get(entry) ?? 0) + 1);
      expect(Object.fromEntries(machine.pins)).toEqual(Object.fromEntries(references));
    };
    const newMessage = () =>
      chance(0.03)
        ? message('')
        : message(`${below(1e9)}`.repeat(1 + below(40)), { orderingKey: `k${below(4000)}` });
    const verdict = () =>
      chance(survival) ? pick([ACTION_NACK, ACTION_REJECT, undefined]) : ACTION_ACK;
    const act = () => {
      const subscription = nameOf(pick(names));
      if (chance(0.25)) publish(machine, Array.from({ length: 1 + below(60) }, newMessage));
      else if (chance(0.85)) consume(machine, subscription.name, verdict);
      else if (chance(0.5)) machine.tick(below(900));
      else if (chance(0.6)) machine.checkpoint();
      else if (chance(0.7))
        machine.run('seek', new proto.Seek({ subscription, time: machine.time - below(1000) }));
      else machine.run('purge', new proto.Purge({ subscription }));
    };

    let carried = 0;
    for (let turn = 0; turn < 3; turn++) {
      for (let step = 0; step < 60; step++) act();
      for (const name of names.slice(1)) consume(machine, name, verdict);
      machine.tick(3000);
      checkBooks();
      carried += (await runRound(machine, tuning, { meanwhile: () => chance(0.2) && act() }))
        .carriedBytes;
      checkBooks();
    }
    expect(carried).toBeGreaterThan(0);

    machine.tick(3000);
    const before = liveBytes(machine);
    for (let rounds = 0; (await runRound(machine, tuning)).carriedBytes > 0; rounds++)
      expect(rounds).toBeLessThan(3);
    checkBooks();
    expect(liveBytes(machine)).toBeLessThanOrEqual(before);
    const windows = Math.ceil((2 * slotsOf(machine).length) / tuning.windowSlots);
    expect(pinnedBytes(machine)).toBeLessThanOrEqual(1.25 * before + windows * MIN_GAIN_BYTES);

    const [encodings, pins] = [encodingsOf(machine), Object.fromEntries(machine.pins)];
    await machine.restart();
    expect(encodingsOf(machine)).toEqual(encodings);
    expect(Object.fromEntries(machine.pins)).toEqual(pins);
  },
);

test('a wide fan-out gets one copy of each survivor, in commands of bounded work', async () => {
  const names = Array.from({ length: 300 }, (_, number) => `s${number}`);
  const machine = await machineWith(Object.fromEntries(names.map((name) => [name, {}])));
  const survivor = message('s'.repeat(1000), { delayMs: 3_600_000 });
  for (let batch = 0; batch < 4; batch++) publish(machine, [message('d'.repeat(50_000)), survivor]);
  for (const name of names) {
    machine.tick(50);
    consume(machine, name, () => ACTION_ACK);
  }
  expect(pinnedBytes(machine)).toBeGreaterThan(200_000);

  const work = [];
  await runRound(machine, {}, { onCommand: () => work.push(machine.state.meter.spent) });
  expect(slotsOf(machine)).toHaveLength(4 * 300);
  expect(pinnedBytes(machine)).toBeLessThan(4200);
  expect(sum(work)).toBeGreaterThan(2 * 16_384);
  expect(Math.max(...work)).toBeLessThan(16_384);
});

test('dense entries are left alone, though each queue has only a part of them', async () => {
  const machine = await machineWith({ even: {}, odd: {} });
  for (let batch = 0; batch < 5; batch++)
    publish(
      machine,
      Array.from({ length: 40 }, () => message('x'.repeat(500))),
    );
  consume(machine, 'even', ({ position }) => (position % 2 === 0 ? ACTION_NACK : ACTION_ACK));
  consume(machine, 'odd', ({ position }) => (position % 2 === 1 ? ACTION_NACK : ACTION_ACK));
  const round = await runRound(machine, { windowSlots: 60 });
  expect(round.carriedBytes).toBe(0);
  expect(round.neededBytes).toBe(pinnedBytes(machine));
});

test('an entry with more slots than a window does not keep the others from being carried', async () => {
  const machine = await machineWith({ only: {} });
  publish(
    machine,
    Array.from({ length: 200 }, () => message('crowd', { delayMs: 1000 })),
  );
  publish(machine, [message('d'.repeat(50_000)), message('survivor', { delayMs: 1000 })]);
  consume(machine, 'only', () => ACTION_ACK);
  await runRound(machine, { windowSlots: 50 });
  expect(slotsOf(machine)).toHaveLength(201);
  expect(pinnedBytes(machine)).toBeLessThan(10_000);
});

test('no slot is pointed at copies that have been freed since they were logged', async () => {
  const machine = await machineWith({ first: {}, second: {} });
  publish(machine, [message('d'.repeat(50_000)), message('survivor', { delayMs: 1000 })]);
  for (const name of ['first', 'second']) consume(machine, name, () => ACTION_ACK);
  const original = slotsOf(machine)[1].entry;
  const onCommand = () => {
    machine.run('purge', new proto.Purge({ subscription: nameOf('first') }));
    machine.checkpoint();
  };
  await runRound(machine, {}, { onCommand });
  expect(slotsOf(machine).map(({ entry }) => entry)).toEqual([original]);
  await runRound(machine);
  expect(pinnedBytes(machine)).toBeLessThan(100);
});

test('a dense backlog needs one round at most, and another only when much of it has gone', async () => {
  const machine = await machineWith({});
  const density = new Density(machine.state);
  const isDue = () => density.mayBeSparse(pinnedBytes(machine));
  const fill = (name, count = 10) => {
    const subscription = settings.completeSubscription(new api.Subscription({ name }));
    machine.run('createSubscription', new proto.CreateSubscription({ subscription }));
    const messages = Array.from({ length: 50 }, () => message('x'.repeat(10_000)));
    const command = writeCommand([{ to: 'subscription', destination: ref(name), messages }]);
    for (let batch = 0; batch < count; batch++) machine.append([{ command, session: 1 }]);
  };
  const drain = (name, choose) => {
    for (let pull = 0; pull < 20; pull++) consume(machine, name, choose);
  };
  fill('first');
  expect(isDue()).toBe(false);
  fill('second');
  expect(isDue()).toBe(true);
  density.beginCount(machine.log.length);
  density.endCount((await runRound(machine)).neededBytes);
  expect(isDue()).toBe(false);

  fill('passing', 30);
  drain('passing', () => ACTION_ACK);
  expect(isDue()).toBe(false);
  for (const name of ['first', 'second'])
    drain(name, ({ position }) => (position % 2 ? ACTION_ACK : ACTION_NACK));
  expect(isDue()).toBe(true);
});
