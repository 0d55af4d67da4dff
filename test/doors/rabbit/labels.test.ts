import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Message, Subscription } from '#gen/api';
import { deliverer, writeContent, writeMethod } from '../../../src/doors/rabbit/amqp/codec.js';
import { Writer } from '../../../src/doors/rabbit/core/bytes.js';
import { leadingBody } from '../../../src/model/encoded-message.js';
import { Labeller } from '../../../src/doors/rabbit/core/labels.js';
import { encodeProperties } from '../../../src/doors/rabbit/core/properties.js';
import { queueOf } from '../../../src/doors/rabbit/core/queues.js';
import type { Delivery } from '../../../src/model/messaging.js';
import { RUNS } from './support/fuzz.js';

const QUEUE = queueOf(new Subscription({ name: 'q' }));
const encode = (fields: Partial<Message>) => Message.encode(new Message(fields)).finish();

const deliveries = fc
  .record({
    size: fc.constantFrom(0, 1, 127, 128, 16_383, 16_384),
    fill: fc.nat(255),
    topic: fc.constantFrom('', 'x'),
    routingKey: fc.constantFrom('a', 'b'),
    priority: fc.constantFrom(1, 2),
    deliveries: fc.constantFrom(1, 2),
  })
  .map(({ size, fill, routingKey, priority, ...rest }) => {
    const extras = { amqp: encodeProperties({ priority }) };
    const encoded = encode({ data: Buffer.alloc(size, fill), routingKey, extras });
    const message = Message.decode(encoded);
    return { ...rest, size, encoded, message, deaths: [] } as object as Delivery;
  });

test('a run of deliveries is written just as each would be by itself', () => {
  const runs = fc.array(deliveries, { maxLength: 40, size: 'max' });
  const property = fc.property(runs, fc.constantFrom(1, 2 ** 32 - 3), (run, firstTag) => {
    const [labeller, together, apart] = [new Labeller(), new Writer(), new Writer()];
    const deliver = deliverer(together, 7, 4096, 'tàg');
    run.forEach((delivery, index) => {
      const { topic: exchange, message } = delivery;
      const [deliveryTag, redelivered] = [firstTag + index, delivery.deliveries > 1];
      const label = labeller.labelOf(delivery, QUEUE);
      deliver(deliveryTag, redelivered, label, label.raw!, leadingBody(delivery.encoded));
      const routingKey = exchange === '' ? 'q' : message.routingKey;
      const fields = { consumerTag: 'tàg', deliveryTag, redelivered, exchange, routingKey };
      writeMethod(apart, 7, { name: 'basic.deliver', ...fields });
      writeContent(apart, 7, 4096, message.extras.amqp!, Buffer.from(message.data));
    });
    expect(together.take().equals(apart.take())).toBe(true);
  });
  fc.assert(property, RUNS);
});
