import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Subscription, Topic } from '#gen/api';
import * as google from '#gen/google';
import { SchemaLink } from '#gen/pubsub';
import { PUBSUB_MIGRATION } from '../../../src/doors/format-1/pubsub.js';

const { topic: topics, subscription: subscriptions } = PUBSUB_MIGRATION;
const word = fc.stringMatching(/^[a-z]{1,8}$/);

test("a topic's schema moves from its extras to the model, and back", () => {
  const property = fc.property(word, word, word, fc.boolean(), (namespace, name, id, binary) => {
    const link = SchemaLink.encode({
      schema: `projects/${namespace}/schemas/${name}`,
      schemaId: id,
      encoding: binary ? google.Encoding.BINARY : google.Encoding.JSON,
      lastRevisionId: '0a',
    }).finish();
    const other = Buffer.from('kept');
    const stored = new Topic({ name: 't', extras: { other, 'pubsub.schema': link } });
    const lifted = topics.lift(stored);
    expect(lifted.schema).toMatchObject({ namespace, name, id, binary, lastRevision: '0a' });
    expect(lifted.extras).toEqual({ other });
    expect(topics.lower(lifted).extras).toEqual(stored.extras);
  });
  fc.assert(property, { seed: 1 });
});

test("detachment moves from a subscription's extras to the model, and back", () => {
  const fields = fc.record({
    detached: fc.boolean(),
    labels: fc.dictionary(word, fc.string()),
    filter: fc.string(),
    enableExactlyOnceDelivery: fc.boolean(),
  });
  const extraOf = ({ extras }) => google.Subscription.decode(extras.pubsub ?? new Uint8Array());
  const property = fc.property(fields, (given) => {
    const pubsub = google.Subscription.encode(given).finish();
    const lifted = subscriptions.lift(new Subscription({ extras: { pubsub } }));
    expect(lifted.detached).toBe(given.detached);
    expect(extraOf(lifted)).toMatchObject({ ...given, detached: false });
    expect(extraOf(subscriptions.lower(lifted))).toMatchObject(given);
  });
  fc.assert(property, { seed: 1 });
});

test('a malformed entry is left as it is', () => {
  const extras = { pubsub: Buffer.from([0x0a, 0x7f]), 'pubsub.schema': Buffer.from([0x0a, 0x7f]) };
  const [topic, subscription] = [new Topic({ extras }), new Subscription({ extras })];
  expect(topics.lift(topic)).toBe(topic);
  expect(subscriptions.lift(subscription)).toBe(subscription);
});
