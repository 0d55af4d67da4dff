import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Binding, PublishStreamRequest, Subscription } from '#gen/api';
import { completeSubscription } from '../../src/broker/settings.js';
import { CommitBatch } from '../../src/client/publish/batch.js';
import { writeMessage } from '../../src/client/publish/encoding.js';
import {
  BINDING_SOURCE,
  bindingSettingsOf,
  parseBinding,
  toBinding,
} from '../../src/client/settings/binding.js';
import {
  parseSubscriptionSettings,
  SUBSCRIPTION_SETTINGS,
  subscriptionSettingsOf,
  toSubscription,
} from '../../src/client/settings/subscription.js';
import { parseTopicSettings, TOPIC_SETTINGS } from '../../src/client/settings/topic.js';
import { presizedWriter } from '../../src/model/native.js';

const RUNS = { seed: 1, numRuns: 200 };
const some = <Fields extends object>(fields: {
  [Name in keyof Fields]: fc.Arbitrary<Fields[Name]>;
}) => fc.record(fields, { requiredKeys: [] });

test('settings mean the same after the broker has filled in their defaults', () => {
  const settings = some({
    ackDeadlineMs: fc.constantFrom(1, 30_000),
    exactlyOnce: fc.boolean(),
    maxPriority: fc.constantFrom(0, 9, 255),
    messageTtlMs: fc.nat(2),
    maxMessages: fc.nat(2),
    isolateLastAttempt: fc.boolean(),
    overflow: fc.constantFrom('refuse', 'drop-oldest'),
    retry: some({
      minBackoffMs: fc.constantFrom(0, 100),
      maxBackoffMs: fc.constantFrom(100, 10_000),
    }),
    deadLetter: some({
      topic: fc.constant('dead'),
      maxAttempts: fc.nat(2),
      routingKey: fc.string(),
    }),
    push: fc.record({
      url: fc.constant('http://localhost/'),
      maxConcurrency: fc.constantFrom(0, 5, 100),
    }),
  });
  fc.assert(
    fc.property(settings, (given) => {
      const stored = completeSubscription(Object.assign(toSubscription(given, ''), { name: 's' }));
      const received = Subscription.decode(Subscription.encode(stored).finish());
      expect(parseSubscriptionSettings(subscriptionSettingsOf(received))).toEqual(
        parseSubscriptionSettings(given),
      );
    }),
    RUNS,
  );
});

test('a filter that is listed binds the same thing again', () => {
  const value = fc.oneof(
    fc.string(),
    fc.constantFrom('5', 'true'),
    fc.boolean(),
    fc.double({ noNaN: true, noDefaultInfinity: true }),
  );
  const type = fc.constantFrom(undefined, 'text', 'number', 'boolean');
  const attribute = fc.string({ minLength: 1 });
  const { filter } = fc.letrec((tie) => ({
    filter: fc.oneof(
      { maxDepth: 4 },
      fc.record({ attribute, equals: value, type, negated: fc.boolean() }),
      fc.record({ body: fc.array(attribute, { minLength: 1 }), atMost: fc.integer(), type }),
      fc.record({ any: fc.array(tie('filter'), { maxLength: 3 }) }),
      fc.record({ not: fc.oneof(tie('filter'), fc.array(tie('filter'), { maxLength: 2 })) }),
    ),
  }));
  const encode = (binding: unknown) => Binding.encode(toBinding(binding, 'n', '')).finish();
  fc.assert(
    fc.property(filter, (given) => {
      const bytes = encode({ topic: 't', subscription: 's', filter: given });
      expect(encode(bindingSettingsOf(Binding.decode(bytes), 'n'))).toEqual(bytes);
    }),
    RUNS,
  );
});

test.each([
  ['Topic', TOPIC_SETTINGS],
  ['Subscription', SUBSCRIPTION_SETTINGS],
  [
    'Binding',
    [...Object.keys(BINDING_SOURCE.shape), 'subscription', 'targetTopic', 'targetNamespace'],
  ],
])('the SDK knows every field of a %s, so that an export loses none', (type, known) => {
  const types = JSON.parse(readFileSync('gen/api.json', 'utf8')).nested.wherry.nested.v1.nested;
  const unknown = Object.keys(types[type].fields).filter((field) => !known.includes(field));
  expect(unknown).toEqual(type === 'Binding' ? [] : ['namespace', 'name', 'stamp', 'policy']);
});

test('what is written by hand decodes, whatever its length', () => {
  const length = fc.oneof(
    fc.integer({ min: 90, max: 130 }),
    fc.integer({ min: 16_340, max: 16_390 }),
  );
  fc.assert(
    fc.property(length, fc.nat(), (bytes, sequence) => {
      const body = presizedWriter(16).uint32(18).fork();
      writeMessage(body, 'x'.repeat(bytes), { routingKey: 'k' });
      const batch = new CommitBatch(
        body.ldelim().finish(),
        () => {},
        () => {},
      );
      const frame = Buffer.concat([batch.head({ id: 'p', sequence }), batch.body]);
      const { commit } = PublishStreamRequest.decode(frame).batches[0]!;
      expect(commit!.publisher!.sequence).toBe(sequence);
      const { data, routingKey } = commit!.publishes[0]!.messages[0]!;
      expect([data.toString(), routingKey]).toEqual(['x'.repeat(bytes), 'k']);
    }),
    RUNS,
  );
});

const filtered = (filter: unknown) => () => parseBinding({ topic: 't', filter });
const deep = Array.from({ length: 100_000 }).reduce((not) => ({ not }), {});

test.each([
  [
    () => parseTopicSettings({ retention_ms: 1 }, 'topics.a'),
    'topics.a: unknown option "retention_ms". Did you mean "retentionMs"?',
  ],
  [
    () => parseSubscriptionSettings({ retry: { minBackoffMs: '1s' } }),
    'retry.minBackoffMs: expected number',
  ],
  [() => parseSubscriptionSettings({ exactlyOnce: true, guarantee: 'at-most-once' }), 'disagree'],
  [
    filtered({ attribute: 'a', prefix: 'b', suffix: 'c' }),
    '"prefix" and "suffix" need a filter each',
  ],
  [filtered({ equals: 'b' }), 'give either "attribute" or "body"'],
  [filtered({ all: [], negated: true }), 'inside "all"'],
  [filtered(deep), 'nested 32 deep'],
])('bad settings %# are refused by name', (parse, message) => {
  expect(parse).toThrow(message);
});
