import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import {
  Action,
  Message,
  PublishOutcome,
  PublishResult,
  Receipt,
  Refusal,
  RefusalCause,
  Subscription,
} from '#gen/api';
import { Batcher } from '../../../src/doors/rabbit/core/batcher.js';
import { PublishTracker } from '../../../src/model/publish-tracker.js';
import { queueOf } from '../../../src/doors/rabbit/core/queues.js';
import { routeOf } from '../../../src/doors/rabbit/core/routes.js';
import type { Broker } from '../../../src/model/broker.js';
import { deferred, type Deferred } from '../../../src/model/deferred.js';
import { WherryError } from '../../../src/model/errors.js';
import type { Publish, Settle } from '../../../src/model/messaging.js';
import { RUNS } from './support/fuzz.js';

const { ACTION_ACK: ACK, ACTION_NACK: NACK } = Action;
const QUEUE = queueOf(new Subscription({ name: 'q' }));
const QUIET = { fail() {}, onUnderWay() {}, onHeld() {}, onLost() {} };
const at = (position: number) => ({ subscriptionId: 1, lease: 1, position });
const held = (position: number, published: number) => ({
  ...at(position),
  tag: position,
  queue: QUEUE,
  published,
});

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function door(settled = async () => new Map()) {
  const calls: string[] = [];
  const publishes: Deferred<PublishResult>[] = [];
  const sizes: number[] = [];
  const errors: unknown[] = [];
  const lazy: number[] = [];
  const broker = {
    publish({ messages }: Publish) {
      sizes.push(messages.length);
      calls.push('publish');
      return publishes[publishes.push(deferred()) - 1]!.promise;
    },
    hurry: () => void lazy.splice(0),
    settle({ action, deliveries, ...more }: Settle) {
      if (more.lazy) lazy.push(...deliveries.map(({ position }) => position));
      calls.push(`${Action[action]} ${deliveries.map(({ position }) => position).join()}`);
      return settled();
    },
  } as object as Broker;
  const connect = () => new Batcher(broker, { ...QUIET, fail: (error) => void errors.push(error) });
  return { calls, lazy, sizes, publishes, errors, connect };
}

function publish(batcher: Batcher, publisher = new PublishTracker()) {
  batcher.publish(routeOf('default', 'x', ''), new Message(), 1, () => {}, publisher, true);
}

/** A publisher whose messages arrive in reads of the given sizes. */
function burstingDoor() {
  const { sizes, publishes, connect } = door();
  const batcher = connect();
  const reads = (...counts: number[]) => {
    for (const count of counts) {
      for (let index = 0; index < count; index++) publish(batcher);
      batcher.flushSoon();
    }
  };
  const confirm = () => {
    for (const each of publishes.splice(0)) each.resolve(new PublishResult());
    return vi.advanceTimersByTimeAsync(0);
  };
  return { sizes, reads, confirm };
}

test('a window that arrives in pieces comes to share one batch', async () => {
  const { sizes, reads, confirm } = burstingDoor();
  reads(16, 16, 32);
  await confirm();
  reads(16);
  await confirm();
  reads(16, 48);
  expect(sizes).toEqual([16, 64, 64]);
});

test('a few messages never wait', async () => {
  const { sizes, reads, confirm } = burstingDoor();
  reads(1, 2, 3);
  await confirm();
  reads(1);
  expect(sizes).toEqual([1, 2, 3, 1]);
});

test('a publisher that was waited for in vain is seldom waited for again', async () => {
  const { sizes, reads, confirm } = burstingDoor();
  let waits = 0;
  for (let round = 0; round < 200; round++) {
    const count = round % 2 === 0 ? 20 : 10;
    reads(count);
    if (sizes.length === round) waits++;
    if (sizes.length === round) vi.runAllTimers();
    expect(sizes[round]).toBe(count);
    await confirm();
  }
  expect(waits).toBeLessThan(12);
});

test('acks are lazy until the client waits for them, or a requeue or publish goes with them', async () => {
  const { calls, lazy, connect } = door();
  const batcher = connect();
  batcher.settle(QUEUE, ACK, at(1));
  batcher.flushSoon();
  expect(lazy).toEqual([1]);
  await batcher.drain();
  batcher.settle(QUEUE, NACK, at(2));
  batcher.flushSoon();
  batcher.settle(QUEUE, ACK, at(3));
  publish(batcher);
  batcher.flushSoon();
  expect(lazy).toEqual([]);
  expect(calls).toEqual(['ACTION_ACK 1', 'ACTION_NACK 2', 'publish', 'ACTION_ACK 3']);
});

test('an ack stands only once all that was published since its delivery is stored', async () => {
  const { calls, publishes, connect } = door();
  const [batcher, relay] = [connect(), new PublishTracker()];
  for (const position of [1, 2, 3]) {
    publish(batcher, relay);
    batcher.answer(held(position, 0), ACK, relay);
    batcher.flushSoon();
  }
  publishes[2]!.resolve(new PublishResult());
  await vi.runAllTimersAsync();
  expect(calls).toEqual(['publish', 'publish', 'publish']);
  publishes[0]!.resolve(new PublishResult());
  await vi.runAllTimersAsync();
  publishes[1]!.reject(new WherryError('REFUSED', 'No.'));
  await batcher.drain();
  publish(batcher, relay);
  batcher.answer(held(4, 3), ACK, relay);
  batcher.flushSoon();
  publishes[3]!.resolve(new PublishResult());
  await batcher.drain();
  expect(calls.slice(3)).toEqual(['ACTION_ACK 1', 'ACTION_RELEASE 2,3', 'publish', 'ACTION_ACK 4']);
});

test.each([
  ['NOT_FOUND', 0],
  ['LOCKED', 0],
  ['UNAVAILABLE', 1],
] as const)('an ack that meets %s is reported %i times', async (code, count) => {
  const { errors, connect } = door(() => Promise.reject(new WherryError(code, 'No.')));
  const batcher = connect();
  batcher.settle(QUEUE, ACK, at(1));
  await batcher.drain();
  expect(errors).toHaveLength(count);
});

/** Takes messages while it has room, in the order of the calls, and answers after a given delay. */
function brokerWithQuota(delays: number[]) {
  const state = { room: 0, stored: [] as number[], acked: [] as number[] };
  const broken = new Set<string | undefined>();
  const refusal = new Refusal({ cause: RefusalCause.REFUSAL_CAUSE_QUOTA });
  const outcome = PublishOutcome.PUBLISH_OUTCOME_REFUSED;
  let calls = 0;
  const broker = {
    publish({ messages, chain }: Publish) {
      const result = new PublishResult();
      (messages as Message[]).forEach(({ data, priority }, index) => {
        if (broken.has(chain) || data.length > state.room) {
          broken.add(chain);
          result.exceptions.push(new Receipt({ index, outcome, refusal }));
        } else {
          state.room -= data.length;
          state.stored.push(priority);
        }
      });
      return new Promise((done) => setTimeout(done, delays[calls++ % delays.length], result));
    },
    hurry() {},
    async settle({ action, deliveries }: Settle) {
      for (const { position } of deliveries) {
        expect([action, state.stored.includes(position)]).toEqual([ACK, true]);
        state.acked.push(position);
      }
    },
  } as object as Broker;
  return { broker, state };
}

test('however room comes and goes, each message is stored once, in order, and before its ack', async () => {
  const step = fc.record({
    bytes: fc.integer({ min: 1, max: 9 }),
    queue: fc.constantFrom('a', 'b'),
    room: fc.oneof(fc.constant(0), fc.nat(20)),
    waitMs: fc.oneof(fc.constant(undefined), fc.nat(100)),
    asksReceipt: fc.boolean(),
  });
  const delays = fc.array(fc.nat(30), { minLength: 1 });
  const property = fc.asyncProperty(
    fc.array(step, { size: 'medium' }),
    delays,
    async (steps, ms) => {
      const { broker, state } = brokerWithQuota(ms);
      const errors: unknown[] = [];
      const events = { ...QUIET, fail: (error: unknown) => void errors.push(error) };
      const [batcher, relay] = [new Batcher(broker, events), new PublishTracker()];
      const [heard, expected]: [string[], string[]] = [[], []];
      for (const [priority, { bytes, queue, room, waitMs, asksReceipt }] of steps.entries()) {
        const message = new Message({ data: Buffer.alloc(bytes), priority });
        const sender = (outcome: unknown) => void heard.push(`${priority} ${String(outcome)}`);
        batcher.publish(routeOf('default', '', queue), message, bytes, sender, relay, false);
        batcher.answer(held(priority, priority), ACK, relay);
        expected.push(`${priority} stored`);
        if (asksReceipt) {
          batcher.after(() => heard.push(`receipt ${state.acked.includes(priority)}`), relay);
          expected.push('receipt true');
        }
        state.room += room;
        if (waitMs === undefined) continue;
        batcher.flushSoon();
        await vi.advanceTimersByTimeAsync(waitMs);
      }
      batcher.flushSoon();
      state.room = Infinity;
      await vi.runAllTimersAsync();
      const all = [...steps.keys()];
      expect([state.stored, state.acked, heard, errors]).toEqual([all, all, expected, []]);
      expect([batcher.blockedBy, batcher.heldBytes]).toEqual([undefined, 0]);
    },
  );
  await fc.assert(property, RUNS);
});
