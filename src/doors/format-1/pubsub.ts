// Release 0.1 kept a topic's schema, and that a subscription is detached, in the Pub/Sub door's extras.
import protobuf from 'protobufjs/minimal.js';
import { Subscription, Topic, TopicSchema } from '#gen/api';
import { SchemaLink } from '#gen/pubsub';
import { tryParse } from '../../model/errors.js';
import type { DoorMigration } from '../../model/feature-level.js';

const LINK_KEY = 'pubsub.schema';
const SUBSCRIPTION_KEY = 'pubsub';
/** Of Google's `Encoding`, and `Subscription.detached`. Their code is not loaded unless the door is. */
const ENCODING = { json: 1, binary: 2 };
const DETACHED_TAG = 15 << 3;

type Extras = Record<string, Uint8Array>;

function withEntry(extras: Extras, key: string, bytes?: Uint8Array): Extras {
  const { [key]: _replaced, ...others } = extras;
  return bytes?.length ? { ...others, [key]: bytes } : others;
}

/** A malformed entry stands for nothing. */
function decoded<Value>(
  bytes: Uint8Array | undefined,
  decode: (bytes: Uint8Array) => Value,
): Value | undefined {
  return bytes && tryParse(() => decode(bytes));
}

function liftTopic(topic: Topic): Topic {
  const link = decoded(topic.extras[LINK_KEY], (bytes) => SchemaLink.decode(bytes));
  const [, namespace, name] = /^projects\/([^/]+)\/schemas\/(.+)$/s.exec(link?.schema ?? '') ?? [];
  if (!link || !name) return topic;
  const schema = new TopicSchema({
    namespace,
    name,
    id: link.schemaId,
    binary: link.encoding === ENCODING.binary,
    firstRevision: link.firstRevisionId,
    lastRevision: link.lastRevisionId,
  });
  return new Topic({ ...topic, schema, extras: withEntry(topic.extras, LINK_KEY) });
}

function lowerTopic(topic: Topic): Topic {
  const { schema } = topic;
  if (!schema) return topic;
  const link = SchemaLink.encode({
    schema: `projects/${schema.namespace || topic.namespace}/schemas/${schema.name}`,
    schemaId: schema.id,
    encoding: schema.binary ? ENCODING.binary : ENCODING.json,
    firstRevisionId: schema.firstRevision,
    lastRevisionId: schema.lastRevision,
  });
  return new Topic({ ...topic, extras: withEntry(topic.extras, LINK_KEY, link.finish()) });
}

/** The other fields of Google's encoded subscription, if it is detached. */
function restOfDetached(bytes: Uint8Array): Buffer | undefined {
  const reader = protobuf.Reader.create(bytes);
  while (reader.pos < reader.len) {
    const [start, tag] = [reader.pos, reader.uint32()];
    if (tag !== DETACHED_TAG) reader.skipType(tag & 7);
    else if (reader.bool())
      return Buffer.concat([bytes.subarray(0, start), bytes.subarray(reader.pos)]);
  }
  return undefined;
}

function liftSubscription(subscription: Subscription): Subscription {
  const rest = decoded(subscription.extras[SUBSCRIPTION_KEY], restOfDetached);
  if (!rest) return subscription;
  const extras = withEntry(subscription.extras, SUBSCRIPTION_KEY, rest);
  return new Subscription({ ...subscription, detached: true, extras });
}

function lowerSubscription(subscription: Subscription): Subscription {
  if (!subscription.detached) return subscription;
  const rest = subscription.extras[SUBSCRIPTION_KEY] ?? new Uint8Array();
  const entry = Buffer.concat([rest, Uint8Array.of(DETACHED_TAG, 1)]);
  const extras = withEntry(subscription.extras, SUBSCRIPTION_KEY, entry);
  return new Subscription({ ...subscription, extras });
}

export const PUBSUB_MIGRATION: DoorMigration = {
  topic: { lift: liftTopic, lower: lowerTopic },
  subscription: { lift: liftSubscription, lower: lowerSubscription },
};
