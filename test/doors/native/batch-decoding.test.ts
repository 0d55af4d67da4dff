import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Message, PublishStreamRequest } from '#gen/api';
import { decodeBatches } from '../../../src/doors/native/batch-decoding.js';
import { EncodedMessage, leadingBody } from '../../../src/model/encoded-message.js';

const text = fc.oneof(fc.string({ maxLength: 6 }), fc.string({ unit: 'binary', maxLength: 50 }));
const bytes = fc
  .oneof(fc.nat(4), fc.integer({ min: 120, max: 135 }))
  .map((n) => Buffer.alloc(n, n));
const optional = { requiredKeys: [] };
const message = fc.record(
  {
    data: bytes,
    attributes: fc.dictionary(text, text, { maxKeys: 3 }),
    attributeTypes: fc.dictionary(text, fc.nat(4), { maxKeys: 1 }),
    routingKey: text,
    extraRoutingKeys: fc.array(text, { maxLength: 2 }),
    priority: fc.nat(300),
    delayMs: fc.maxSafeNat(),
    replyTo: text,
  },
  optional,
);
const publish = fc.record(
  { topic: text, messages: fc.array(message, { maxLength: 3 }), keepPartial: fc.boolean() },
  optional,
);
const batch = fc.oneof(
  { arbitrary: fc.record({ publish }), weight: 5 },
  { arbitrary: fc.record({ commit: fc.record({ publishes: fc.tuple(publish) }) }), weight: 1 },
);
const frame = fc
  .array(batch, { minLength: 1, maxLength: 3 })
  .map((batches) => Buffer.from(PublishStreamRequest.encode({ batches }).finish()));

/** Also checks that what was skimmed from it is true of its bytes. */
function decoded(given) {
  if (!(given instanceof EncodedMessage)) return given;
  const whole = Message.decode(given.bytes);
  const { data, attributes, ...others } = whole;
  expect(given.size).toBe(whole.data.length);
  expect(given.attributeCount).toBeGreaterThanOrEqual(Object.keys(attributes).length);
  expect({ ...given.others }).toEqual({ ...others, attributes: {} });
  expect(Buffer.compare(leadingBody(given.bytes), data ?? Buffer.of())).toBe(0);
  return whole;
}

function plain(batches) {
  return batches.map(({ publish, commit }) => ({
    commit,
    publish: publish && { ...publish, messages: publish.messages.map(decoded) },
  }));
}

function attempt(decode) {
  try {
    return decode();
  } catch {
    return undefined;
  }
}

test("an encoder's messages stay encoded, and say what the generated decoder says", () => {
  const property = fc.property(frame, (given) => {
    const batches = decodeBatches(given);
    const messages = batches.flatMap(({ publish }) => publish?.messages ?? []);
    expect(messages.filter((each) => !(each instanceof EncodedMessage))).toEqual([]);
    expect(plain(batches)).toEqual(plain(PublishStreamRequest.decode(given).batches));
  });
  fc.assert(property, { seed: 8085, numRuns: 300 });
});

test.each([
  ['comes last', [0x22, 1, 97, 0x0a, 1, 98]],
  ['comes twice', [0x0a, 2, 97, 97, 0x0a, 1, 98]],
  ['has a padded length', [0x0a, 0x81, 0, 98]],
])('a message whose body %s is decoded, so that it is stored with its body first', (_, given) => {
  const wrap = (tag: number, inner: number[]) => [tag, inner.length, ...inner];
  const [{ publish }] = decodeBatches(Buffer.from(wrap(0x0a, wrap(0x0a, wrap(0x22, given)))));
  expect(publish.messages).toEqual([expect.any(Message)]);
  expect(String(leadingBody(Message.encode(publish.messages[0]).finish()))).toBe('b');
});

test('a damaged frame is taken only if the generated decoder takes it, and then alike', () => {
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 0x0a, 0x12, 0x22, 0x7a, 0x80, 0xff));
  const damage = fc.array(fc.tuple(fc.nat(), byte), { minLength: 1, maxLength: 2 });
  let taken = 0;
  const property = fc.property(frame, damage, (clean, changes) => {
    const given = Buffer.from(clean);
    for (const [at, value] of changes) given[at % given.length] = value;
    const batches = attempt(() => decodeBatches(given));
    const expected = attempt(() => PublishStreamRequest.decode(given).batches);
    expect(batches && plain(batches)).toEqual(expected && plain(expected));
    if (batches) taken++;
  });
  fc.assert(property, { seed: 8085, numRuns: 3000 });
  expect(taken).toBeGreaterThan(300);
  expect(taken).toBeLessThan(2700);
});
