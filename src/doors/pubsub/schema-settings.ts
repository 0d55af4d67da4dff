// Translates between Google's schema settings and the model's.
import { type Topic, TopicSchema } from '#gen/api';
import { Encoding, SchemaSettings } from '#gen/google';
import type { SchemaRecord } from '#gen/pubsub';
import type { Broker } from '../../model/broker.js';
import { revisionOf } from '../schema/store.js';
import { recordOf, schemaOf } from '../schema/topic-schemas.js';
import { invalid } from './errors.js';
import { DELETED_SCHEMA, formatName, parseName } from './names.js';

export function isBinary(encoding: Encoding): boolean {
  if (encoding === Encoding.JSON || encoding === Encoding.BINARY)
    return encoding === Encoding.BINARY;
  throw invalid('The encoding must be JSON or BINARY.');
}

/** `record` is that of the schema that the settings name. */
export function toTopicSchema(settings: SchemaSettings, record: SchemaRecord): TopicSchema {
  const { firstRevisionId: firstRevision, lastRevisionId: lastRevision } = settings;
  const ref = parseName('schemas', settings.schema);
  const binary = isBinary(settings.encoding || Encoding.JSON);
  for (const id of [firstRevision, lastRevision]) if (id) revisionOf(record, ref, id);
  if (lastRevision && firstRevision > lastRevision)
    throw invalid('first_revision_id is newer than last_revision_id.');
  return new TopicSchema({ ...ref, id: record.id, binary, firstRevision, lastRevision });
}

export function toSchemaSettings(topic: Topic): SchemaSettings | null {
  const schema = schemaOf(topic);
  return (
    schema &&
    new SchemaSettings({
      schema: formatName('schemas', schema),
      encoding: schema.binary ? Encoding.BINARY : Encoding.JSON,
      firstRevisionId: schema.firstRevision,
      lastRevisionId: schema.lastRevision,
    })
  );
}

/** Whoever sees a topic may know whether its schema is still there, so that is read as the system. */
export async function describeSchema(system: Broker, topic: Topic): Promise<SchemaSettings | null> {
  const settings = toSchemaSettings(topic);
  if (settings && !(await recordOf(system, schemaOf(topic)!, { cached: true })))
    settings.schema = DELETED_SCHEMA;
  return settings;
}
