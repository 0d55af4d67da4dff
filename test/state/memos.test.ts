import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PublishOutcome, Subscription } from '#gen/api';
import { CreateSubscription } from '#gen/state';
import { completeSubscription } from '../../src/broker/settings.js';
import { HashIndex } from '../../src/state/hash-index.js';
import { message, ref, TestMachine, writeCommand } from './harness.js';

test('a hash index finds what was added and not deleted, however the hashes crowd', () => {
  const hashes = fc.oneof(fc.integer(), fc.integer({ min: -6, max: 6 }));
  const pairs = fc.array(fc.tuple(hashes, fc.boolean()), { maxLength: 2000, size: 'max' });
  fc.assert(
    fc.property(pairs, (all) => {
      const index = new HashIndex();
      const kept = new Map();
      for (const [at, [hash]] of all.entries()) index.add(hash, at + 1);
      for (const [at, [hash, keep]] of all.entries()) {
        if (keep && at % 3 === 0) kept.set(hash, [...(kept.get(hash) ?? []), at + 1]);
        else index.delete(hash, at + 1);
      }
      const unique = [...new Set(all.map(([hash]) => hash))];
      expect(unique.map((hash) => index.find(hash)?.sort((a, b) => a - b))).toEqual(
        unique.map((hash) => kept.get(hash)),
      );
    }),
    { seed: 1, numRuns: 30 },
  );
});

test.each([0, 700, 10_000])(
  'with room to index %i ids, each is known for exactly its window, through restarts',
  async (indexedIds) => {
    const machine = await TestMachine.start({ indexedIds });
    const settings = new Subscription({ name: 's', deduplicationWindowMs: 1000 });
    machine.run(
      'createSubscription',
      new CreateSubscription({ subscription: completeSubscription(settings) }),
    );
    const ids = (from, to) => Array.from({ length: to - from }, (_, at) => from + at);
    const firstIdsOf = (numbers) => {
      const messages = numbers.map((number) => message('', { deduplicationId: `é${number}` }));
      const command = writeCommand([{ to: 'subscription', destination: ref('s'), messages }]);
      const [[{ exceptions }]] = machine.append([{ command, session: 1 }]);
      return exceptions
        .filter(({ outcome }) => outcome === PublishOutcome.PUBLISH_OUTCOME_DUPLICATE)
        .map(({ id }) => id);
    };
    expect(firstIdsOf(ids(1, 601))).toEqual([]);
    machine.checkpoint();
    machine.tick(500);
    expect(firstIdsOf([...ids(601, 1201), 1200])).toEqual([1200]);
    machine.checkpoint();
    await machine.restart();
    machine.tick(499);
    expect(firstIdsOf(ids(1, 1201))).toEqual(ids(1, 1201));
    machine.tick(1);
    const renewed = machine.state.meta.lastMessageId + 1;
    expect(firstIdsOf(ids(1, 1201))).toEqual(ids(601, 1201));
    await machine.restart();
    machine.tick(500);
    expect(firstIdsOf(ids(1, 1201))).toEqual(ids(renewed, renewed + 600));
    machine.tick(1000);
    machine.checkpoint();
    expect([...machine.rows.keys()].filter((key) => /^q\/[xij]/.test(key))).toEqual([]);
  },
);
