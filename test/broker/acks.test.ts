import { afterEach, describe, expect, test, vi } from 'vitest';
import { Action, Guarantee, RetryPolicy, SettleOutcome } from '#gen/api';
import { WherryError } from '../../src/model/errors.js';
import { message, ref } from '../state/harness.js';
import { memoryBroker } from './memory-broker.js';

const IDLE = { onReadable() {}, onEnd() {} };

afterEach(() => void vi.useRealTimers());

/** A consumer that has read four messages, with the clock stopped. */
async function scene(settings = {}, options = {}) {
  const made = await memoryBroker();
  const { broker, replica } = made;
  await made.subscribe('s', { retry: new RetryPolicy(), ...settings });
  const consumer = await broker.consume(ref('s'), { maxMessages: 8, ...IDLE, ...options });
  await made.publish(['a', 'b', 'c', 'd'].map((text) => message(text)));
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const settleOf = (deliveries, more = {}) => ({
    subscription: ref('s'),
    action: Action.ACTION_ACK,
    deliveries,
    ...more,
  });
  return {
    ...made,
    consumer,
    held: consumer.read(),
    submit: vi.spyOn(replica, 'submit'),
    settleOf,
    ack: (deliveries, more = {}) => broker.settle(settleOf(deliveries, more)),
    stats: async () => (await broker.describeSubscription(ref('s'))).stats,
  };
}

describe('lazy acks', () => {
  const LAZY = { lazy: true };

  test.each([
    [
      'a command of another connection',
      async ({ connect }) => (await connect()).pull(ref('s'), { maxMessages: 1, requestId: 'r' }),
      2,
    ],
    ['a read of their connection', ({ stats }) => stats(), 1],
    ['their door', ({ broker }) => broker.hurry(), 1],
    ['10 ms', () => vi.advanceTimersByTime(10), 1],
  ])('are held, and sent as one command by %s', async (_name, send, commands) => {
    const made = await scene();
    const acks = made.held.map((delivery) => made.ack([delivery], LAZY));
    await new Promise(setImmediate);
    expect(made.submit).not.toHaveBeenCalled();
    await Promise.all([send(made), ...acks]);
    expect(made.submit).toHaveBeenCalledTimes(commands);
    expect(await made.stats()).toMatchObject({ leased: 0, ready: 0 });
  });

  test.each([
    ['an ordered subscription', { ordered: true }, {}, {}],
    ['a consumer that is short of credit', {}, { maxMessages: 7 }, {}],
    ['a consumer that is short of bytes', {}, { maxBytes: 4 }, {}],
    ['a shared credit that is short', {}, { shared: { id: 1, maxMessages: 7 } }, {}],
    ['a nack', {}, {}, { action: Action.ACTION_NACK }],
  ])('are not held for %s', async (_name, settings, options, more) => {
    const { ack, held, submit } = await scene(settings, options);
    const acking = ack([held[0]], { ...LAZY, ...more });
    expect(submit).toHaveBeenCalledTimes(1);
    await acking;
  });

  test('that share a command each get their own outcomes', async () => {
    const { ack, held, broker } = await scene({ guarantee: Guarantee.GUARANTEE_EXACTLY_ONCE });
    await ack([held[3]], { action: Action.ACTION_RELEASE });
    const acks = [ack(held.slice(0, 2), LAZY), ack(held.slice(2), LAZY)];
    broker.hurry();
    const stale = new Map([[1, SettleOutcome.SETTLE_OUTCOME_STALE]]);
    expect(await Promise.all(acks)).toEqual([new Map(), stale]);
  });

  test('go before their connection lets go of its leases', async () => {
    const { ack, held, broker, stats } = await scene(
      { guarantee: Guarantee.GUARANTEE_EXACTLY_ONCE },
      { owned: true },
    );
    await Promise.all([ack(held, LAZY), broker.close()]);
    expect(await stats()).toMatchObject({ leased: 0, ready: 0 });
  });
});

test.each([
  [Guarantee.GUARANTEE_AT_LEAST_ONCE, []],
  [Guarantee.GUARANTEE_EXACTLY_ONCE, [SettleOutcome.SETTLE_OUTCOME_GONE]],
])(
  'with guarantee %i, an ack of a message that is gone has the exceptions %j',
  async (guarantee, outcomes) => {
    const { ack, held, broker } = await scene({ guarantee });
    await broker.purge(ref('s'));
    expect([...(await ack([{ ...held[0], lease: held[0].lease + 1000 }])).values()]).toEqual(
      outcomes,
    );
  },
);

describe('with auto-ack', () => {
  const options = { autoAck: true, maxMessages: 1, onSilent() {} };

  test('what is written is acked, and the rest stays leased', async () => {
    const { consumer, held, stats } = await scene({}, options);
    consumer.written(held.slice(0, 3));
    expect(await stats()).toMatchObject({ leased: 1, totals: { acked: 3 } });
  });

  test('a silent consumer is asked to read, and that revives it', async () => {
    const onReadable = vi.fn();
    const { consumer, machine, stats } = await scene(
      { ackDeadlineMs: 100 },
      { ...options, onReadable },
    );
    await new Promise(setImmediate);
    onReadable.mockClear();
    machine.tick(100);
    expect([(await stats()).leased, onReadable.mock.calls.length]).toEqual([0, 1]);
    consumer.read();
    expect((await stats()).leased).toBe(4);
  });
});

describe('a silent consumer', () => {
  /** One lease has run out, and three are still running. */
  async function silenced() {
    const made = await scene({}, { onSilent() {} });
    await made.ack([made.held[0]], { action: Action.ACTION_EXTEND, durationMs: 100 });
    made.machine.tick(100);
    expect(await made.stats()).toMatchObject({ leased: 3, ready: 1 });
    return made;
  }

  test('is revived even if the adjustment that would have done it fails', async () => {
    const { consumer, submit, stats } = await silenced();
    submit.mockRejectedValueOnce(new WherryError('REFUSED', 'No.'));
    await expect(consumer.adjust({ leaseMs: 5000 })).rejects.toMatchObject({ code: 'REFUSED' });
    expect(await stats()).toMatchObject({ leased: 4, ready: 0 });
  });

  test('is revived by a commit that settles', async () => {
    const { broker, held, settleOf, stats } = await silenced();
    await broker.commit({ publishes: [], settles: [settleOf([held[1]])] });
    expect(await stats()).toMatchObject({ leased: 3, ready: 0 });
  });
});
