import { expect, test } from 'vitest';
import { DeadLetterPolicy, Stamp, Subscription } from '#gen/api';
import { RABBIT_MIGRATION } from '../../../src/doors/format-1/rabbit.js';
import { tableFromJson } from '../../../src/doors/rabbit/core/fields.js';
import { checkSameQueue } from '../../../src/doors/rabbit/core/queue-equivalence.js';
import { subscriptionFor } from '../../../src/doors/rabbit/core/queues.js';

const QUORUM = { 'x-queue-type': 'quorum' };
const lift = (queue: Subscription) => RABBIT_MIGRATION.subscription!.lift(queue);
const declared = (args: object) =>
  subscriptionFor(
    { namespace: 'default', name: 'q' },
    { durable: true, exclusive: false, autoDelete: false, arguments: tableFromJson(args) },
    'it',
  );
/** As release 0.1 stored it. */
const stored = (args: object, edits: object = {}, version = 1) =>
  new Subscription({
    ...declared(args),
    consumerTimeoutMs: 0,
    freeReturns: false,
    discardFailed: true,
    stamp: new Stamp({ version }),
    ...edits,
  });
const limit = { deadLetter: new DeadLetterPolicy({ maxAttempts: 3 }) };

test('arguments become settings', () => {
  const queue = stored({
    ...QUORUM,
    'x-consumer-timeout': 500,
    'x-dead-letter-exchange': 'dead',
    'x-dead-letter-strategy': 'at-least-once',
  });
  expect(lift(queue)).toMatchObject({
    consumerTimeoutMs: 500,
    freeReturns: true,
    discardFailed: false,
  });
  expect(queue.freeReturns).toBe(false);
});

test.each([
  ['an imported limit', limit, 1, true],
  ['an edited limit', limit, 2, false],
  ['another edit', { paused: true }, 2, true],
])('%s decides whether returns to a quorum queue are free', (_name, edits, version, free) => {
  expect(lift(stored(QUORUM, edits, version)).freeReturns).toBe(free);
});

test('a queue that was edited can be declared as it first was, or as it is', () => {
  const queue = lift(stored({ 'x-message-ttl': 5 }, { messageTtlMs: 9 }, 2));
  const declare = (ttl: number) => () =>
    checkSameQueue(declared({ 'x-message-ttl': ttl }), queue, 'it');
  expect(declare(5)).not.toThrow();
  expect(declare(9)).not.toThrow();
  expect(declare(7)).toThrow('inequivalent');
});

test('a queue with nothing to change is given back', () => {
  const garbled = new Subscription({ extras: { amqp: Buffer.of(9) } });
  for (const queue of [stored({ 'x-max-length': 5 }), new Subscription(), garbled])
    expect(lift(queue)).toBe(queue);
});
