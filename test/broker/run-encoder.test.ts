import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Message } from '#gen/api';
import { RunEncoder } from '../../src/broker/run-encoder.js';
import { Envelope } from '../../src/doors/rabbit/core/envelope.js';
import { presizedWriter, written } from '../../src/model/native.js';

const ENVELOPES = [new Envelope({}), new Envelope({ priority: 3 })];

const messages = fc
  .record({
    envelope: fc.constantFrom(...ENVELOPES),
    size: fc.constantFrom(0, 1, 127, 128, 20_000),
    fill: fc.nat(255),
    key: fc.constantFrom('a', 'a', 'b'),
    more: fc.constantFrom({}, {}, {}, { delayMs: 1 }, { delayMs: 2 }, { ttlMs: 1 }),
  })
  .map(({ envelope, size, fill, key, more }) =>
    Object.assign(envelope.wrap(Buffer.alloc(size, fill), key), more),
  );

test('a run of messages is encoded just as each would be by itself', () => {
  const property = fc.property(fc.array(messages, { maxLength: 40, size: 'max' }), (run) => {
    const writer = presizedWriter(16);
    const encoder = new RunEncoder(writer);
    for (const message of run) encoder.encode(message);
    const apart = Buffer.concat(run.map((message) => Message.encode(message).finish()));
    expect(apart.equals(written(writer))).toBe(true);
  });
  fc.assert(property, { seed: 2311, numRuns: 300 });
});
