// A schema is one document for its record, and one for the definition of each revision.
import { randomUUID } from 'node:crypto';
import { SchemaRecord, SchemaRevision } from '#gen/pubsub';
import type { Broker, Change, DocumentRef, ReadOptions } from '../../model/broker.js';
import { hasCode } from '../../model/errors.js';
import { notFound, type Ref } from '../../model/names.js';

export const SCHEMA_KIND = 'pubsub.schema';

function definitionRef(namespace: string, name: string): DocumentRef {
  return { kind: 'pubsub.schema-definition', namespace, name };
}

export async function findSchema(
  broker: Broker,
  ref: Ref,
  options?: ReadOptions,
): Promise<SchemaRecord | undefined> {
  const bytes = await broker.getDocument({ ...ref, kind: SCHEMA_KIND }, options);
  return bytes && SchemaRecord.decode(bytes);
}

export async function readSchema(broker: Broker, ref: Ref): Promise<SchemaRecord> {
  const record = await findSchema(broker, ref);
  if (!record) throw notFound('schema', ref);
  return record;
}

/** Creates, replaces or deletes the record, and then the definitions that it no longer names. */
export async function replaceSchema<Result extends SchemaRecord | undefined>(
  broker: Broker,
  ref: Ref,
  change: (current: SchemaRecord | undefined) => Result,
): Promise<Result> {
  let before: readonly SchemaRevision[] = [];
  let after!: Result;
  await broker.changeDocument({ ...ref, kind: SCHEMA_KIND }, (bytes) => {
    const current = bytes && SchemaRecord.decode(bytes);
    before = current?.revisions ?? [];
    after = change(current);
    return after && SchemaRecord.encode(after).finish();
  });
  const kept = new Set(after?.revisions.map((revision) => revision.document));
  const dropped = before.filter((revision) => !kept.has(revision.document));
  await Promise.all(dropped.map(({ document }) => deleteDefinition(broker, ref, document)));
  return after;
}

export function changeSchema(
  broker: Broker,
  ref: Ref,
  change: Change<SchemaRecord>,
): Promise<SchemaRecord> {
  return replaceSchema(broker, ref, (current) => {
    if (!current) throw notFound('schema', ref);
    return change(current);
  });
}

/** Adds a newest revision to the record that `base` gives, or throws what `base` throws. */
export async function addRevision(
  broker: Broker,
  ref: Ref,
  definition: string,
  base: (current: SchemaRecord | undefined) => SchemaRecord,
): Promise<SchemaRecord> {
  // Named after its schema, whose permissions it then has.
  const document = `${ref.name}@${randomUUID()}`;
  await broker.changeDocument(definitionRef(ref.namespace, document), () =>
    Buffer.from(definition),
  );
  let refused = false;
  try {
    return await replaceSchema(broker, ref, (current) => {
      refused = true;
      const record = base(current);
      refused = false;
      const id = record.nextRevision.toString(16).padStart(8, '0');
      const revision = new SchemaRevision({ id, document, createTime: Date.now() });
      const revisions = [revision, ...record.revisions];
      return new SchemaRecord({ ...record, revisions, nextRevision: record.nextRevision + 1 });
    });
  } catch (error) {
    // After any other failure the record may name the definition.
    if (refused || hasCode(error, 'REFUSED')) await deleteDefinition(broker, ref, document);
    throw error;
  }
}

export async function readDefinition(
  broker: Broker,
  ref: Ref,
  { document, id }: SchemaRevision,
): Promise<string> {
  const bytes = await broker.getDocument(definitionRef(ref.namespace, document), { cached: true });
  if (!bytes) throw notFound('schema revision', { ...ref, name: `${ref.name}@${id}` });
  return Buffer.from(bytes).toString();
}

async function deleteDefinition(broker: Broker, ref: Ref, document: string): Promise<void> {
  await broker.changeDocument(definitionRef(ref.namespace, document), () => undefined);
}

export function revisionOf(record: SchemaRecord, ref: Ref, id: string | undefined): SchemaRevision {
  const revision = record.revisions.find((candidate) => id === undefined || candidate.id === id);
  if (revision) return revision;
  throw notFound('schema revision', { ...ref, name: `${ref.name}@${id?.slice(0, 80)}` });
}
