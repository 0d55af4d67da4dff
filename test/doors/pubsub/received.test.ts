import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DeadLetterPolicy, Message, Subscription } from '#gen/api';
import { PullResponse } from '#gen/google';
import { writeReceived } from '../../../src/doors/pubsub/received.js';
import { formatAckId, parseAckId } from '../../../src/model/ack-id.js';

fc.configureGlobal({ seed: 8085, numRuns: 200 });
const whole = fc.oneof(fc.nat(200), fc.integer({ min: 0, max: 36 ** 10 - 1 }));
const text = fc.string({ unit: 'binary', maxLength: 80 });
const delivery = fc.record({
  id: whole,
  subscriptionId: whole,
  position: whole,
  lease: whole,
  attempt: fc.nat(300),
  publishTime: fc.constantFrom(1_800_000_000_000, 1_800_000_000_123),
  // Around the lengths at which a varint grows.
  size: fc.oneof(fc.nat(140), fc.integer({ min: 16_300, max: 16_400 })),
  orderingKey: fc.oneof(fc.constant(''), text),
  attributes: fc.oneof(fc.constant({}), fc.dictionary(text, text)),
});

test("deliveries decode, by Google's protos, to what was published", () => {
  const subscription = new Subscription({ deadLetter: new DeadLetterPolicy() });
  fc.assert(
    fc.property(fc.array(delivery), (given) => {
      const deliveries = given.map(({ size, orderingKey, attributes, ...rest }) => {
        const data = Buffer.alloc(size, String(rest.id));
        const encoded = Message.encode({ data, orderingKey, attributes }).finish();
        return { ...rest, deaths: [], encoded, message: Message.decode(encoded) };
      });
      const response = PullResponse.decode(writeReceived(subscription, deliveries).finish());
      expect(
        response.receivedMessages.map(({ ackId, deliveryAttempt, message }) => ({
          ...parseAckId(ackId),
          id: Number(message.messageId),
          attempt: deliveryAttempt,
          publishTime: message.publishTime.seconds * 1000 + message.publishTime.nanos / 1e6,
          size:
            Buffer.alloc(message.data.length, message.messageId).equals(
              Buffer.from(message.data),
            ) && message.data.length,
          orderingKey: message.orderingKey,
          attributes: message.attributes,
        })),
      ).toEqual(given);
    }),
  );
});

test('only three numbers in base 36 make an ack ID', () => {
  const shape = /^[0-9a-z]{1,10}-[0-9a-z]{1,10}-[0-9a-z]{1,10}$/;
  const part = fc.string({ unit: fc.constantFrom(...'09az09az09az/:`{A'), maxLength: 11 });
  fc.assert(
    fc.property(fc.array(part, { maxLength: 4 }), (parts) => {
      const ackId = parts.join('-');
      if (!shape.test(ackId)) expect(() => parseAckId(ackId)).toThrow('not an ack ID');
      else expect(formatAckId(parseAckId(ackId))).toBe(ackId.replace(/\b0+(?=\w)/g, ''));
    }),
    { numRuns: 2000 },
  );
});
