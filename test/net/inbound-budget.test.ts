import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PublishRequest, SetUserRequest } from '#gen/api';
import { checkJsonSize, decodeRequest } from '../../src/net/limits/decoding.js';
import { InboundBudget } from '../../src/net/limits/inbound-budget.js';
import { LIMITS } from '../../src/model/limits.js';
import { encodeRequest } from '../access/support.js';

test('the intake is the sum of its claims, and never over its bound', () => {
  const steps = fc.array(fc.tuple(fc.nat(7), fc.nat(700), fc.nat(3000)));
  const property = fc.property(steps, (all) => {
    let now = 0;
    const inbound = new InboundBudget(1000, () => now);
    const reservations = Array.from({ length: 8 }, () => inbound.open(() => {}));
    for (const [index, bytes, waitMs] of all) {
      now += waitMs;
      reservations[index].set(bytes);
      expect(inbound.bytes).toBe(
        reservations.reduce((sum, reservation) => sum + reservation.bytes, 0),
      );
      expect(inbound.bytes).toBeLessThanOrEqual(1000);
    }
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  [0, 'new'],
  [60_000, 'old'],
])('after %i ms, the %s large holder goes and the small ones stay', (waitMs, expected) => {
  let now = 0;
  const refused: string[] = [];
  const inbound = new InboundBudget(1000, () => now);
  const hold = (name: string, bytes: number) => inbound.open(() => refused.push(name)).set(bytes);
  hold('small and old', 10);
  hold('old', 500);
  now += waitMs;
  hold('new', 480);
  hold('small and new', 20);
  expect(refused).toEqual([expected]);
});

test.each([2, 10, 100])(
  'stalled holders of %i bytes each make way for a larger request',
  (bytes) => {
    let now = 0;
    const inbound = new InboundBudget(1000, () => now);
    for (let held = 0; held < 1000; held += bytes) inbound.open(() => {}).set(bytes);
    now += 60_000;
    const request = inbound.open(() => {});
    request.set(250);
    expect(request).toMatchObject({ closed: false, bytes: 250 });
  },
);

test('a request of too many objects, fields or packed numbers is refused, and a full batch is not', () => {
  const many = (pair: number[], count: number) => Buffer.alloc(2 * count, Buffer.from(pair));
  const rights = encodeRequest('SetUser', {
    user: { permissions: [{ rights: Array(LIMITS.requestFields).fill(1) }] },
  });
  expect(() => decodeRequest(PublishRequest, many([0x22, 0], LIMITS.requestObjects + 2))).toThrow(
    /Split it/,
  );
  expect(() => decodeRequest(PublishRequest, many([0x78, 0], LIMITS.requestFields + 1))).toThrow(
    /Split it/,
  );
  expect(() => decodeRequest(SetUserRequest, rights)).toThrow(/Split it/);
  const attributes = Object.fromEntries([...'abcdefghij'].map((key) => [key, 'value']));
  const batch = encodeRequest('Publish', {
    messages: Array(LIMITS.batchMessages).fill({ data: 'eA==', attributes }),
  });
  expect(decodeRequest(PublishRequest, batch).messages.at(-1)!.attributes).toEqual(attributes);
});

test('JSON is counted by its structure, not by its text', () => {
  const objects = JSON.stringify(Array(LIMITS.requestObjects).fill({ a: '\\' }));
  expect(() => checkJsonSize(Buffer.from(objects))).toThrow(/Split it/);
  expect(() => checkJsonSize(Buffer.from(JSON.stringify({ text: objects })))).not.toThrow();
});
