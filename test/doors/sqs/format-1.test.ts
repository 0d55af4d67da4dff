import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Subscription, Topic } from '#gen/api';
import { SQS_MIGRATION } from '../../../src/doors/format-1/sqs.js';
import {
  attributesOf,
  newQueue,
  withAttributes,
} from '../../../src/doors/sqs/queues/attributes.js';
import { ARN_PREFIX } from './clients.js';

const [queues, topics] = [SQS_MIGRATION.subscription!, SQS_MIGRATION.topic!];
const REF = { namespace: 'n', name: 'q.fifo' };
const SEEDED = { seed: 9324, numRuns: 200 };
const json = (value: unknown) => Buffer.from(JSON.stringify(value));
const encoded = (queue: Subscription) => Buffer.from(Subscription.encode(queue).finish());

const attributes = fc.record(
  {
    VisibilityTimeout: fc.constantFrom('0', '1', '600'),
    MaximumMessageSize: fc.constantFrom('1024', '1048576'),
    ReceiveMessageWaitTimeSeconds: fc.constantFrom('0', '20'),
    ContentBasedDeduplication: fc.constantFrom('true', 'false'),
    DeduplicationScope: fc.constantFrom('queue', 'messageGroup'),
    KmsMasterKeyId: fc.constant('key'),
    RedriveAllowPolicy: fc.constantFrom(
      '{"redrivePermission":"allowAll"}',
      '{"redrivePermission":"denyAll"}',
      `{"redrivePermission":"byQueue","sourceQueueArns":["${ARN_PREFIX}a"]}`,
    ),
  },
  { requiredKeys: [] },
);

test('a queue’s settings come back whole from the fields that format 1 has', () => {
  fc.assert(
    fc.property(attributes, (given) => {
      const queue = withAttributes(newQueue(REF, true), given);

      const { ackDeadlineMs, ordered, guarantee, extras } = queues.lower!(queue);
      const stored = { ...newQueue(REF, false), ackDeadlineMs, ordered, guarantee, extras };
      const lifted = queues.lift(new Subscription(stored));
      expect(encoded(lifted)).toEqual(encoded(queue));
      expect(attributesOf(lifted, 'us-east-1')).toMatchObject(given);
    }),
    SEEDED,
  );
});

test('a topic’s settings move out of its extras, and back', () => {
  const sns = {
    DisplayName: 'Orders',
    MaximumMessageSize: '2048',
    ContentBasedDeduplication: 'true',
    FifoThroughputScope: 'MessageGroup',
  };
  const lifted = topics.lift(new Topic({ name: 't.fifo', extras: { sns: json(sns) } }));
  expect(lifted).toMatchObject({
    maxMessageBytes: 2048,
    deduplicateByContent: true,
    deduplicatePerKey: true,
    extras: { sns: json({ DisplayName: 'Orders' }) },
  });
  expect(JSON.parse(String(topics.lower!(lifted).extras.sns))).toEqual(sns);
});

test('whatever the extras hold, the lifted queue can be stored', () => {
  const name = fc.constantFrom(
    'MaximumMessageSize',
    'ReceiveMessageWaitTimeSeconds',
    'RedriveAllowPolicy',
  );
  const value = fc.oneof(fc.string(), fc.json(), fc.double().map(String), fc.jsonValue());
  fc.assert(
    fc.property(fc.dictionary(name, value), (sqs) => {
      const lifted = queues.lift(new Subscription({ name: 'q', extras: { sqs: json(sqs) } }));
      const { maxMessageBytes, pullWaitMs } = lifted;
      expect(Subscription.decode(encoded(lifted))).toMatchObject({ maxMessageBytes, pullWaitMs });
    }),
    SEEDED,
  );
});
