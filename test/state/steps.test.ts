import { expect, test } from 'vitest';
import * as api from '#gen/api';
import { ChangeSlots } from '#gen/operating';
import { CancelScheduled, CreateSubscription, Seek, StartRedrive, Take } from '#gen/state';
import { completeSubscription } from '../../src/broker/settings.js';
import { configOf } from '../../src/broker/consumer-config.js';
import { encodeSettlement } from '../../src/broker/write-encoding.js';
import { ANY_STATE } from '../../src/state/backlog/slot.js';
import { message, ref, TestMachine, writeCommand } from './harness.js';

const { ACTION_ACK, ACTION_DEFER, ACTION_REJECT } = api.Action;

async function start(settings, tuning?) {
  const machine = await TestMachine.start(tuning);
  for (const each of [{ name: 'dead' }, { name: 's', ...settings }]) {
    const subscription = completeSubscription(new api.Subscription(each));
    machine.run('createSubscription', new CreateSubscription({ subscription }));
  }
  const queue = (name = 's') => machine.state.catalog.subscription(ref(name));
  return {
    machine,
    queue,
    publish: (messages) => {
      const command = writeCommand([{ to: 'subscription', destination: ref('s'), messages }]);
      return machine.append([{ command, session: 1 }])[0][0];
    },
    pull: (maxMessages) => {
      const config = configOf({ maxMessages, maxBytes: 1e6 });
      const { lease, slots } = machine.run('take', new Take({ subscription: ref('s'), config }));
      return slots.map(({ position }) => ({ subscriptionId: queue().id, lease, position }));
    },
    settle: (action, deliveries, error?) =>
      machine.run(
        'settle',
        encodeSettlement({ subscription: ref('s'), action, deliveries, error }),
      ),
  };
}

const many = (length) => Array.from({ length }, (_, at) => message(`m${at}`));

test('a reject of more than an entry may move goes on in steps, and cannot be undone meanwhile', async () => {
  const deadLetter = new api.DeadLetterPolicy({ subscription: 'dead' });
  const { machine, queue, publish, pull, settle } = await start(
    { deadLetter },
    { stepBudget: 200 },
  );
  publish(many(100));
  const deliveries = pull(100);
  expect(settle(ACTION_REJECT, deliveries, 'bad').size).toBe(0);
  expect(queue('dead').backlog.ready).toBeLessThan(100);
  machine.time += 8;
  expect([...settle(ACTION_ACK, deliveries.slice(-1)).values()]).toEqual([
    api.SettleOutcome.SETTLE_OUTCOME_STALE,
  ]);
  machine.checkpoint();
  await machine.restart();
  machine.tick(0);
  const deaths = queue('dead')
    .backlog.find(ANY_STATE, 0, Infinity)
    .map(({ note }) =>
      note.deaths.map(({ reason, error, messageId }) => [reason, error, messageId]),
    );
  expect(deaths).toEqual(
    deliveries.map((_, at) => [[api.DeathReason.DEATH_REASON_REJECTED, 'bad', at + 1]]),
  );
  expect(queue().backlog.count(ANY_STATE)).toBe(0);
});

test('a settle of many scattered ids reports each failure at its own index', async () => {
  const { queue, publish, pull, settle } = await start({}, { cacheSlots: 1 });
  publish(many(1000));
  const leased = pull(1000);
  const scattered = leased.map((_, at) => leased[(at * 387) % 1000]);
  settle(ACTION_ACK, [scattered[5], scattered[900]]);
  expect([...settle(ACTION_ACK, scattered).keys()].sort((a, b) => a - b)).toEqual([5, 900]);
  expect(queue().totals.acked).toBe(1000);
});

test('a seek ends though each entry publishes more than a step of it handles', async () => {
  const { machine, queue, publish } = await start({}, { stepBudget: 160 });
  publish(many(100));
  machine.run('seek', new Seek({ subscription: ref('s'), time: 0 }));
  for (let entry = 0; entry < 20; entry++, machine.time += 16) publish(many(50));
  expect([queue().row.job, queue().backlog.ready]).toEqual([null, 1100]);
});

test('a seek puts deferred messages back in the line of their key', async () => {
  const { machine, publish, pull, settle } = await start({ ordered: true });
  publish([...'abc'].map((body) => message(body, { orderingKey: 'k' })));
  for (let n = 0; n < 2; n++) settle(ACTION_DEFER, pull(1));
  machine.run('seek', new Seek({ subscription: ref('s'), time: 0 }));
  const counts = Array.from({ length: 3 }, () => {
    const deliveries = pull(1);
    settle(ACTION_ACK, deliveries);
    return deliveries.length;
  });
  expect(counts).toEqual([1, 1, 1]);
});

test('single messages cannot be changed during a seek, nor by a position from before it', async () => {
  const { machine, queue, publish, pull, settle } = await start({}, { stepBudget: 160 });
  publish([message('acked')]);
  settle(ACTION_ACK, pull(1));
  publish(Array.from({ length: 100 }, () => message('later', { delayMs: 600_000 })));
  const cancel = () =>
    machine.run('cancelScheduled', new CancelScheduled({ subscription: ref('s'), positions: [1] }));
  const first = { ...ref('s'), positions: [1], ids: [queue().backlog.get(1).id], deletes: true };
  machine.run('seek', new Seek({ subscription: ref('s'), time: 0 }));
  for (const outcome of [cancel(), machine.run('changeSlots', new ChangeSlots(first))])
    expect(outcome).toMatchObject({ code: 'PRECONDITION' });
  while (queue().row.job) machine.tick(16);
  expect([cancel(), queue().backlog.count(ANY_STATE)]).toEqual([0, 100]);
});

test('a redrive that is started during a seek moves what the seek leaves', async () => {
  const { machine, queue, publish } = await start({}, { stepBudget: 160 });
  publish(Array.from({ length: 100 }, () => message('keyed', { orderingKey: 'k' })));
  machine.run('seek', new Seek({ subscription: ref('s'), time: 0 }));
  expect(queue().row.job).not.toBeNull();
  machine.run(
    'startRedrive',
    new StartRedrive({ subscription: ref('s'), targetSubscription: 'dead', scopes: [ref('*')] }),
  );
  for (let n = 0; n < 10; n++) machine.tick(100);
  expect(queue('dead').backlog.ready).toBe(100);
});

test('once a message is refused, so are the later ones of its ordering key', async () => {
  const { publish } = await start({ ordered: true, maxBytes: 10 });
  const { exceptions } = publish([
    message('first', { orderingKey: 'a' }),
    message('too large', { orderingKey: 'a' }),
    message('3', { orderingKey: 'a' }),
    message('4', { orderingKey: 'b' }),
  ]);
  expect(exceptions.map(({ index, outcome }) => [index, outcome])).toEqual(
    [1, 2].map((index) => [index, api.PublishOutcome.PUBLISH_OUTCOME_REFUSED]),
  );
});
