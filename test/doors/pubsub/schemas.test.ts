import { describe, expect, test } from 'vitest';
import { uniqueName, useCluster } from '../../support/index.js';
import { CLIENTS, Code, expectFailure, useFollower } from './clients.js';

const cluster = await useCluster({ nodes: 3, settings: { doors: 'grpc,pubsub' } });
const avro = (...fields) => ({
  type: 'AVRO',
  definition: JSON.stringify({ type: 'record', name: 'Row', fields }),
});
const id = { name: 'id', type: 'int' };
const FIRST = avro(id);
const SECOND = avro(id, { name: 'note', type: 'string', default: '' });
const PROTO = {
  type: 'PROTOCOL_BUFFER',
  definition: 'syntax = "proto3"; message Row { int32 id = 1; }',
};
const bytes = (...values) => ({ data: Buffer.from(values) });

describe.each(CLIENTS)('client $version', ({ library }) => {
  const g = useFollower(cluster, library);
  const create = async (schema, schemaId = uniqueName()) =>
    (await g.schemas.createSchema({ parent: g.project, schemaId, schema }))[0];
  const commit = async (name, schema) => (await g.schemas.commitSchema({ name, schema }))[0];

  test('creates, lists and deletes a schema', async () => {
    const schema = await g.pubsub.createSchema('listed', 'AVRO', FIRST.definition);
    const name = await schema.getName();
    expect(await schema.get()).toMatchObject({
      ...FIRST,
      name,
      revisionId: expect.stringMatching(/^[0-9a-f]{8}$/),
    });
    await expectFailure(create(FIRST, 'listed'), Code.ALREADY_EXISTS);
    expect((await g.schemas.listSchemas({ parent: g.project }))[0]).toMatchObject([
      { name, definition: '' },
    ]);
    expect((await g.schemas.listSchemas({ parent: g.project, view: 'FULL' }))[0]).toMatchObject([
      FIRST,
    ]);
    await schema.delete();
    await expectFailure(schema.get(), Code.NOT_FOUND);
    await expectFailure(schema.delete(), Code.NOT_FOUND);
  });

  test('keeps both of two changes to the schema settings that come at once', async () => {
    const { name: schema, revisionId } = await create(FIRST);
    const name = await g.topic({ schemaSettings: { schema, encoding: 'JSON' } });
    const update = (field, schemaSettings) =>
      g.publisher.updateTopic({
        topic: { name, schemaSettings },
        updateMask: { paths: [`schema_settings.${field}`] },
      });
    await Promise.all([
      update('encoding', { encoding: 'BINARY' }),
      update('last_revision_id', { lastRevisionId: revisionId }),
    ]);
    expect((await g.publisher.getTopic({ topic: name }))[0].schemaSettings).toMatchObject({
      schema,
      encoding: 'BINARY',
      lastRevisionId: revisionId,
    });
  });

  test('validates definitions and messages', async () => {
    await g.pubsub.validateSchema(PROTO);
    for (const bad of [
      { ...PROTO, type: 'AVRO' },
      { ...FIRST, type: 'PROTOCOL_BUFFER' },
      { definition: '"int"' },
    ]) {
      await expectFailure(g.pubsub.validateSchema(bad), Code.INVALID_ARGUMENT);
      await expectFailure(create(bad), Code.INVALID_ARGUMENT);
    }
    const { name } = await create(FIRST);
    const validate = (spec, text) =>
      g.schemas.validateMessage({
        parent: g.project,
        encoding: 'JSON',
        message: Buffer.from(text),
        ...spec,
      });
    for (const spec of [{ name }, { schema: PROTO }]) {
      await validate(spec, '{"id":1}');
      await expectFailure(validate(spec, '{"id":"x"}'), Code.INVALID_ARGUMENT);
    }
  });

  test('commits, rolls back and deletes revisions', async () => {
    const { name, revisionId: first } = await create(FIRST);
    await expectFailure(
      g.schemas.deleteSchemaRevision({ name: `${name}@${first}` }),
      Code.FAILED_PRECONDITION,
    );
    await expectFailure(
      commit(name, avro({ name: 'id', type: 'string' })),
      Code.FAILED_PRECONDITION,
      first,
    );
    await expectFailure(commit(name, PROTO), Code.INVALID_ARGUMENT);
    const second = await commit(name, SECOND);
    const [third] = await g.schemas.rollbackSchema({ name, revisionId: first });
    expect(third).toMatchObject(FIRST);
    expect((await g.schemas.getSchema({ name: `${name}@${second.revisionId}` }))[0]).toMatchObject(
      SECOND,
    );

    await g.schemas.deleteSchemaRevision({ name: `${name}@${second.revisionId}` });
    await expectFailure(
      g.schemas.getSchema({ name: `${name}@${second.revisionId}` }),
      Code.NOT_FOUND,
    );
    const ids = [];
    const paged = g.schemas.listSchemaRevisionsAsync(
      { name, pageSize: 1 },
      { autoPaginate: false },
    );
    for await (const { revisionId } of paged) ids.push(revisionId);
    expect(ids).toEqual([third.revisionId, first]);
    for (let count = 2; count < 20; count++) await commit(name, FIRST);
    await expectFailure(commit(name, FIRST), Code.RESOURCE_EXHAUSTED);
  });

  test.each([
    ['Avro', 'JSON', FIRST, '{"id":1}', '{"id":"x"}'],
    ['Avro', 'BINARY', FIRST, bytes(2), bytes(2, 2)],
    ['protobuf', 'JSON', PROTO, '{"id":1}', '{"id":"x"}'],
    ['protobuf', 'BINARY', PROTO, bytes(8, 1), bytes(8)],
  ])('checks %s in %s on publish', async (_, encoding, definition, good, bad) => {
    const { name, revisionId } = await create(definition);
    const { topic, subscription } = await g.pair(
      {},
      { schemaSettings: { schema: name, encoding } },
    );
    await expectFailure(g.publish(topic, good, bad), Code.INVALID_ARGUMENT, 'Message 1 failed');
    await g.publish(topic, good);
    const received = await g.pullNow(subscription);
    expect(
      received.map(({ message }) => library.Schema.metadataFromMessage(message.attributes)),
    ).toEqual([{ name, encoding, revision: revisionId }]);
  });

  test('a topic takes any revision in its range, and none once the schema is deleted', async () => {
    const { name, revisionId: first } = await create(FIRST, 'ranged');
    const { revisionId: second } = await commit(name, SECOND);
    await expectFailure(
      g.topic({ schemaSettings: { schema: g.newName('schemas') } }),
      Code.NOT_FOUND,
    );
    const { topic, subscription } = await g.pair(
      {},
      { schemaSettings: { schema: name, encoding: 'BINARY' } },
    );
    const update = (schemaSettings, path) =>
      g.publisher.updateTopic({
        topic: { name: topic, schemaSettings },
        updateMask: { paths: [path] },
      });
    await g.publish(topic, bytes(2), bytes(2, 0));
    const received = await g.pullNow(subscription);
    expect(received.map(({ message }) => message.attributes.googclient_schemarevisionid)).toEqual([
      first,
      second,
    ]);

    const [updated] = await update(
      { firstRevisionId: second },
      'schema_settings.first_revision_id',
    );
    expect(updated.schemaSettings).toMatchObject({
      schema: name,
      encoding: 'BINARY',
      firstRevisionId: second,
    });
    await expectFailure(g.publish(topic, bytes(2)), Code.INVALID_ARGUMENT);

    await g.schemas.deleteSchema({ name });
    await create(SECOND, 'ranged');
    expect((await g.publisher.getTopic({ topic }))[0].schemaSettings.schema).toBe(
      '_deleted-schema_',
    );
    await expectFailure(g.publish(topic, bytes(2, 0)), Code.FAILED_PRECONDITION);
    await update(null, 'schema_settings');
    await g.publish(topic, 'anything');
  });
});
