// Runs exist only in memory, and differ from node to node. So they must change nothing that apply does.
import { expect, onTestFinished, test, vi } from 'vitest';
import * as api from '#gen/api';
import * as proto from '#gen/state';
import { configOf } from '../../src/broker/consumer-config.js';
import { completeBinding, completeSubscription, completeTopic } from '../../src/broker/settings.js';
import { encodeSettlement } from '../../src/broker/write-encoding.js';
import { decodePage, encodePage } from '../../src/state/backlog/page-codec.js';
import { Pager } from '../../src/state/backlog/pager.js';
import { ANY_STATE, Slot } from '../../src/state/backlog/slot.js';
import { discrepancies } from './books.js';
import { message, ref, seededRandom, TestMachine, writeCommand } from './harness.js';

const { ACTION_ACK, ACTION_NACK, ACTION_REJECT, ACTION_RELEASE } = api.Action;

async function start(tuning, topic = {}, subscriptions = [{}], featureLevel = 2) {
  const machine = Object.assign(await TestMachine.start(tuning), { featureLevel });
  machine.append([{ start: 1 }]);
  for (const name of ['t', 'u'])
    machine.run('createTopic', completeTopic(new api.Topic({ name, ...topic })));
  for (const [at, settings] of subscriptions.entries()) {
    const subscription = completeSubscription(
      new api.Subscription({ name: `s${at}`, ...settings }),
    );
    machine.run('createSubscription', new proto.CreateSubscription({ subscription }));
    for (const name of ['t', 'u'])
      machine.run(
        'bind',
        completeBinding(new api.Binding({ topic: name, subscription: `s${at}` })),
      );
  }
  return machine;
}

function publish(machine, messages, topic = 't') {
  const command = writeCommand([{ to: 'topic', destination: ref(topic), messages }]);
  machine.append([{ command, session: 1 }]);
}

/** Gives all that can be seen of a random workload, and the longest run that it leased. */
async function play(seed) {
  const { below, chance, pick } = seededRandom(seed);
  const tuning = { stepBudget: pick([300, 16_384]), cacheSlots: pick([1, 32_768]) };
  const subscriptions = Array.from({ length: pick([1, 3, 10]) }, () =>
    pick([
      {},
      {},
      { messageTtlMs: 40 },
      { retainAcked: true, retentionMs: 3_600_000 },
      { guarantee: api.Guarantee.GUARANTEE_EXACTLY_ONCE },
      { maxDeliveriesPerSecond: 3000 },
    ]),
  );
  const machine = await start(tuning, { retentionMs: 3_600_000 }, subscriptions);
  const seen = [];
  const held = [];
  let longest = 0;
  const granted = (consumer, { queue, lease, slots }) => {
    longest = Math.max(longest, ...slots.map(({ count }) => count));
    const deliveries = slots.flatMap(({ position, count }) =>
      Array.from({ length: count }, (_, at) => ({
        subscriptionId: queue.id,
        lease,
        position: position + at,
      })),
    );
    held.push({ subscription: queue.settings, deliveries });
    seen.push(`${consumer.id} gets ${deliveries.map(({ position }) => position).join()}`);
  };
  machine.state.observer = new Proxy(
    {},
    { get: (_, name) => (name === 'granted' ? granted : () => {}) },
  );
  const first = { subscription: ref('s0'), config: configOf({ maxMessages: 150 }), handle: 99 };
  machine.time += 1000;
  machine.run('attach', new proto.Attach(first));
  publish(
    machine,
    Array.from({ length: 20 }, () => message('first')),
  );
  for (let step = 1; step <= 40; step++) {
    const subscription = ref(`s${below(subscriptions.length)}`);
    machine.time += pick([0, 1, 30]);
    if (step % 20 < 3) {
      const config = configOf({ maxMessages: pick([7, 200, 4000]), maxBytes: pick([0, 900]) });
      machine.run('attach', new proto.Attach({ subscription, config, handle: step }));
    } else if (chance(0.1)) {
      machine.run('seek', new proto.Seek({ subscription, time: machine.time - below(300) }));
    } else if (chance(0.4) || held.length === 0) {
      const size = pick([3, 3, 3, 12_000]);
      const messages = Array.from({ length: below(300) }, () => message('x'.repeat(below(size))));
      publish(machine, messages, pick(['t', 'u']));
    } else {
      const [grant] = held.splice(below(held.length), 1);
      const deliveries = grant.deliveries.slice(pick([0, below(50)])).filter(() => !chance(0.02));
      const action = pick([ACTION_ACK, ACTION_ACK, ACTION_NACK, ACTION_REJECT, ACTION_RELEASE]);
      const outcome = machine.run('settle', encodeSettlement({ ...grant, action, deliveries }));
      if (outcome instanceof Map) seen.push([...outcome].join());
    }
    if (chance(0.5)) machine.run('advance', new proto.Advance({ queues: machine.dueQueues() }));
    machine.checkpoint();
    seen.push(machine.digest);
  }
  expect(discrepancies(machine)).toEqual([]);
  return { seen, longest };
}

test.each(Array.from({ length: Number(process.env.MODEL_SEEDS ?? 8) }, (_, seed) => seed))(
  'seed %i: runs give the leases, outcomes and rows that single slots give',
  async (seed) => {
    const inRuns = await play(seed);
    // oxlint-disable-next-line typescript/unbound-method -- it is called on each pager below
    const { carve } = Pager.prototype;
    const singly = vi.spyOn(Pager.prototype, 'carve').mockImplementation(function (page, at) {
      singly.mockClear();
      return carve.call(this, page, at, 1);
    });
    onTestFinished(() => singly.mockRestore());
    const single = await play(seed);
    expect([inRuns.longest > 1, single.longest]).toEqual([true, 1]);
    expect(inRuns.seen).toEqual(single.seen);
  },
);

test('a batch that a seek copies on both sides of an upgrade gives the same rows after a restart', async () => {
  const digestWith = async (restarts) => {
    const machine = await start({ stepBudget: 400 }, {}, [{}], 1);
    const subscription = ref('s0');
    const queue = () => machine.state.catalog.subscription(subscription);
    publish(
      machine,
      Array.from({ length: 100 }, () => message('old')),
    );
    machine.run('seek', new proto.Seek({ subscription, time: 0 }));
    expect(queue().row.job).not.toBeNull();
    machine.featureLevel = 2;
    machine.tick(100);
    machine.checkpoint();
    if (restarts) await machine.restart();
    const config = configOf({ maxMessages: 100 });
    machine.run('attach', new proto.Attach({ subscription, config, handle: 1 }));
    const ranges = [queue().id, machine.state.meta.lastLease, 0, 100];
    machine.run('settle', new proto.Settlement({ subscription, action: ACTION_ACK, ranges }));
    expect([queue().totals.acked, queue().backlog.storedBytes]).toEqual([100, 0]);
    machine.checkpoint();
    return machine.digest;
  };
  expect(await digestWith(true)).toBe(await digestWith(false));
});

test('a seek and a redrive read no plain message, and keep the priority of any other', async () => {
  const machine = await start({}, { retentionMs: 3_600_000 });
  const subscription = ref('s0');
  publish(
    machine,
    Array.from({ length: 300 }, () => message('plain')),
  );
  publish(machine, [message('urgent', { priority: 3 })]);
  const urgent = machine.state.index;
  const queue = machine.state.catalog.subscription(subscription);
  const reads = vi.spyOn(machine.state, 'readEntry');
  const check = (action, name, command) => {
    const config = configOf({ maxMessages: 1000, maxBytes: 1e6 });
    const { lease, slots } = machine.run('take', new proto.Take({ subscription, config }));
    const deliveries = slots.map(({ position }) => ({ subscriptionId: queue.id, lease, position }));
    machine.run('settle', encodeSettlement({ subscription, action, deliveries }));
    machine.tick(100);
    expect(queue.backlog.ready).toBe(0);
    reads.mockClear();
    machine.run(name, command);
    machine.tick(100);
    expect(new Set(reads.mock.calls.flat())).toEqual(new Set([urgent]));
    const priorities = queue.backlog.find(ANY_STATE, 0, Infinity).map(({ priority }) => priority);
    expect([queue.backlog.ready, priorities.at(-1)]).toEqual([301, 3]);
  };
  check(ACTION_ACK, 'seek', new proto.Seek({ subscription, time: 0 }));
  check(ACTION_REJECT, 'startRedrive', new proto.StartRedrive({ subscription }));
});

test('a page shares a note only between slots that agree in every field of it', () => {
  const slotWith = (position, noted = {}, died = {}) => {
    const deaths = [new api.Death({ messageId: position + 1, subscription: 's', ...died })];
    const note = new proto.Note({ deaths, ...noted });
    const arrival = { id: 1, entry: 1, offset: 0, length: 0, size: 0, time: 1, topic: '' };
    return Object.assign(new Slot({ ...arrival, note, plain: true }), { position });
  };
  const notesIn = (slots) => {
    const bytes = encodePage(slots);
    const encoded = (each) => each.map(({ note }) => proto.Note.encode(note).finish());
    expect(encoded(decodePage(bytes))).toEqual(encoded(slots));
    return proto.PageRow.decode(bytes).notes.length;
  };
  const changesOf = ({ prototype }) =>
    Object.entries(prototype).flatMap(([field, zero]) => {
      if (typeof zero === 'function' || field === 'messageId') return [];
      if (Array.isArray(zero)) return { [field]: [{}, {}] };
      if (zero === null) return { [field]: field === 'routingKey' ? '' : {} };
      return { [field]: { string: 'other', number: 1, boolean: true }[typeof zero] };
    });
  expect(notesIn([slotWith(0), slotWith(1), slotWith(2)])).toBe(1);
  expect(changesOf(proto.Note).length + changesOf(api.Death).length).toBeGreaterThan(20);
  for (const noted of changesOf(proto.Note))
    expect(notesIn([slotWith(0), slotWith(1, noted)])).toBe(2);
  for (const died of changesOf(api.Death))
    expect(notesIn([slotWith(0), slotWith(1, {}, died)])).toBe(2);
});
