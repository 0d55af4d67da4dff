import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Message, PublishOutcome, PublishResult, Receipt } from '#gen/api';
import { Bucket } from '../../src/access/bucket.js';
import { joinSlices, slicesOf } from '../../src/access/pacer.js';
import { WherryError } from '../../src/model/errors.js';
import { receiptsOf } from '../../src/model/messaging.js';

const destination = { namespace: 'shop', name: 'q' };

function sliced(count: number, rate: number, more = {}) {
  const messages = Array.from({ length: count }, () => new Message());
  const charge = { bucket: new Bucket(() => rate), cost: count } as never;
  return slicesOf({ to: 'subscription', destination, messages, ...more }, [charge]);
}

test("those who wait their turn get the rate, and a second's worth more at most", () => {
  const step = fc.record({ pauseMs: fc.nat(3000), cost: fc.integer({ min: 1, max: 500 }) });
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 1000 }), fc.array(step), (rate, steps) => {
      let now = 0;
      const bucket = new Bucket(
        () => rate,
        () => now,
      );
      const passed: { time: number; cost: number }[] = [];
      for (const { pauseMs, cost } of steps) {
        now += pauseMs;
        const askTime = now;
        const waitMs = bucket.msUntil(bucket.spend(cost));
        expect(waitMs).toBeLessThanOrEqual((cost / rate) * 1000 + 0.001);
        now += waitMs;
        passed.unshift({ time: askTime, cost });
        let sum = 0;
        for (const earlier of passed) {
          sum += earlier.cost;
          expect(sum).toBeLessThanOrEqual(rate * (1 + (now - earlier.time) / 1000) + 0.001);
        }
      }
    }),
    { seed: 1 },
  );
});

test("the slices of a batch give each message's own receipt", async () => {
  const refusals = fc.array(fc.boolean(), { minLength: 1, maxLength: 80, size: 'max' });
  await fc.assert(
    fc.asyncProperty(refusals, fc.integer({ min: 1, max: 200 }), async (refused, rate) => {
      const slices = sliced(refused.length, rate);
      const outcome = PublishOutcome.PUBLISH_OUTCOME_REFUSED;
      let start = 0;
      const results = slices.map(({ messages }, at) => {
        const exceptions = refused
          .slice(start, (start += messages.length))
          .flatMap((is, index) => (is ? [new Receipt({ index, outcome })] : []));
        return new PublishResult({ firstId: 1000 * (at + 1), exceptions });
      });
      const told = (result: PublishResult, count: number) =>
        receiptsOf(result, count).map((receipt) => [receipt.id, receipt.outcome]);
      const joined = await joinSlices(
        slices,
        results.map(async (result) => result),
      );
      expect(told(joined, refused.length)).toEqual(
        results.flatMap((result, at) => told(result, slices[at].messages.length)),
      );
    }),
    { seed: 1 },
  );
});

test('a batch with a number or one answer is not cut, and one that fails in part says so', async () => {
  expect(sliced(50, 10, { publisher: { id: 'p' } })).toHaveLength(1);
  expect(sliced(50, 10, { allOrNothing: true })).toHaveLength(1);
  const gone = () => Promise.reject(new WherryError('NOT_FOUND', 'Gone.'));
  const outcomeOf = (first: Promise<PublishResult>) =>
    joinSlices(sliced(2, 1), [first, gone()]).catch(({ code }) => code);
  expect(await outcomeOf(gone())).toBe('NOT_FOUND');
  expect(await outcomeOf(Promise.resolve(new PublishResult()))).toBe('UNKNOWN');
});
