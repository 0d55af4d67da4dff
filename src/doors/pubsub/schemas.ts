import { randomInt, randomUUID } from 'node:crypto';
import { status } from '@grpc/grpc-js';
import * as google from '#gen/google';
import { SchemaRecord, type SchemaRevision } from '#gen/pubsub';
import type { Broker } from '../../model/broker.js';
import { WherryError } from '../../model/errors.js';
import { notFound, type Ref } from '../../model/names.js';
import type { Handlers } from './calls.js';
import { alreadyExists, invalid, precondition, PubSubError } from './errors.js';
import { required, toTimestamp } from './fields.js';
import { GOOGLE_LIMITS } from './limits.js';
import { formatName, parseName, parseNewName, parseProject } from './names.js';
import { pageOptions, tokenOf } from './paging.js';
import { compileSchema, mismatchOf, reasonOf } from '../schema/compile.js';
import {
  addRevision,
  changeSchema,
  findSchema,
  readDefinition,
  readSchema,
  replaceSchema,
  revisionOf,
  SCHEMA_KIND,
} from '../schema/store.js';
import { isBinary } from './schema-settings.js';

const { FULL } = google.SchemaView;

export const schemaHandlers = {
  async CreateSchema({ parent, schemaId, schema }, { broker }) {
    const name = formatName('schemas', { namespace: parseProject(parent), name: schemaId });
    const ref = parseNewName('schemas', name);
    const { type, definition } = required('schema', schema);
    await compileSchema(type, definition);
    const record = await addRevision(broker, ref, definition, (current) => {
      if (current) throw alreadyExists(name);
      const nextRevision = randomInt(2 ** 31);
      return new SchemaRecord({ name: schemaId, id: randomUUID(), type, nextRevision });
    });
    return describe(broker, ref, record, FULL);
  },

  GetSchema: ({ name, view }, { broker }) => get(broker, name, view || FULL),

  async ListSchemas(request, { broker }) {
    const namespace = parseProject(request.parent);
    const page = await broker.listDocuments(namespace, SCHEMA_KIND, pageOptions(request));
    const schemas: google.Schema[] = [];
    for (const name of page.items) {
      const ref = { namespace, name };
      const record = await findSchema(broker, ref, { cached: true });
      if (record) schemas.push(await describe(broker, ref, record, request.view));
    }
    return new google.ListSchemasResponse({ schemas, nextPageToken: tokenOf(page.next) });
  },

  async ListSchemaRevisions(request, { broker }) {
    const { ref } = parseRevisionName(request.name);
    const { after, limit } = pageOptions(request);
    const record = await readSchema(broker, ref);
    const rest = record.revisions.filter(({ id }) => after === '' || id < after);
    const schemas = await Promise.all(
      rest.slice(0, limit).map((revision) => describe(broker, ref, record, request.view, revision)),
    );
    const next = rest.length > limit ? (schemas.at(-1)?.revisionId ?? '') : '';
    return new google.ListSchemaRevisionsResponse({ schemas, nextPageToken: tokenOf(next) });
  },

  async CommitSchema({ name, schema }, { broker }) {
    const ref = parseName('schemas', name);
    const { type, definition } = required('schema', schema);
    const compiled = await compileSchema(type, definition);
    const record = await readSchema(broker, ref);
    if (type !== record.type) throw invalid('A revision cannot change the type of its schema.');
    for (const revision of record.revisions) {
      const earlier = await readDefinition(broker, ref, revision);
      try {
        compiled.checkCompatible(earlier);
      } catch (error) {
        throw precondition(`Not compatible with revision ${revision.id}: ${reasonOf(error)}`);
      }
    }
    return commit(broker, ref, record, definition);
  },

  async RollbackSchema({ name, revisionId }, { broker }) {
    const ref = parseName('schemas', name);
    if (revisionId === '') throw invalid('revision_id is required.');
    const record = await readSchema(broker, ref);
    const definition = await readDefinition(broker, ref, revisionOf(record, ref, revisionId));
    return commit(broker, ref, record, definition);
  },

  async DeleteSchemaRevision({ name, revisionId }, { broker }) {
    const { ref, id = revisionId } = parseRevisionName(name);
    if (id === '')
      throw invalid('Name the revision, as in projects/{project}/schemas/{id}@{revision}.');
    const record = await changeSchema(broker, ref, (current) => {
      const doomed = revisionOf(current, ref, id);
      const revisions = current.revisions.filter((revision) => revision !== doomed);
      if (revisions.length === 0)
        throw precondition('This is the only revision: delete the schema.');
      return new SchemaRecord({ ...current, revisions });
    });
    return describe(broker, ref, record, FULL);
  },

  async DeleteSchema({ name }, { broker }) {
    const ref = parseName('schemas', name);
    await replaceSchema(broker, ref, (current) => {
      if (!current) throw notFound('schema', ref);
      return undefined;
    });
    return new google.Empty();
  },

  async ValidateSchema({ parent, schema }) {
    parseProject(parent);
    const { type, definition } = required('schema', schema);
    await compileSchema(type, definition);
    return new google.ValidateSchemaResponse();
  },

  async ValidateMessage({ parent, name, schema, message, encoding }, { broker }) {
    parseProject(parent);
    const { type, definition } = name
      ? await get(broker, name, FULL)
      : required('name or schema', schema);
    const compiled = await compileSchema(type, definition);
    const mismatch = mismatchOf(compiled, { binary: isBinary(encoding) }, message);
    if (mismatch !== undefined) throw invalid(`The message failed schema validation: ${mismatch}`);
    return new google.ValidateMessageResponse();
  },
} satisfies Partial<Handlers>;

function parseRevisionName(fullName: string): { ref: Ref; id: string | undefined } {
  const { namespace, name: nameAndId } = parseName('schemas', fullName);
  const at = nameAndId.lastIndexOf('@');
  if (at <= 0) return { ref: { namespace, name: nameAndId }, id: undefined };
  return { ref: { namespace, name: nameAndId.slice(0, at) }, id: nameAndId.slice(at + 1) };
}

async function get(broker: Broker, name: string, view: google.SchemaView): Promise<google.Schema> {
  const { ref, id } = parseRevisionName(name);
  const record = await readSchema(broker, ref);
  return describe(broker, ref, record, view, revisionOf(record, ref, id));
}

/** `checked` is the record that the definition is known to suit. */
async function commit(
  broker: Broker,
  ref: Ref,
  checked: SchemaRecord,
  definition: string,
): Promise<google.Schema> {
  const record = await addRevision(broker, ref, definition, (current) => {
    if (current?.id !== checked.id || current.nextRevision !== checked.nextRevision) {
      throw new PubSubError(status.ABORTED, 'The schema changed meanwhile. Try again.');
    }
    if (current.revisions.length >= GOOGLE_LIMITS.schemaRevisions) {
      const message = `A schema has at most ${GOOGLE_LIMITS.schemaRevisions} revisions. Delete one first.`;
      throw new WherryError('REFUSED', message);
    }
    return current;
  });
  return describe(broker, ref, record, FULL);
}

async function describe(
  broker: Broker,
  ref: Ref,
  record: SchemaRecord,
  view: google.SchemaView,
  revision: SchemaRevision = revisionOf(record, ref, undefined),
): Promise<google.Schema> {
  return new google.Schema({
    name: formatName('schemas', ref),
    type: record.type,
    definition: view === FULL ? await readDefinition(broker, ref, revision) : '',
    revisionId: revision.id,
    revisionCreateTime: toTimestamp(revision.createTime),
  });
}
