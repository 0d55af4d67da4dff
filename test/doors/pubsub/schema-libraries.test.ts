import avsc from 'avsc';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Schema } from '#gen/google';
import { compileSchema, mismatchOf } from '../../../src/doors/schema/compile.js';

const { AVRO, PROTOCOL_BUFFER } = Schema.Type;
const avro = (schema) => compileSchema(AVRO, JSON.stringify(schema));
const record = (fields, name = 'Row') => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([field, type]) => ({ name: field, type })),
});
const binary = (schema, bytes) => mismatchOf(schema, { binary: true }, Buffer.from(bytes));
const json = (schema, text) => mismatchOf(schema, { binary: false }, Buffer.from(text));

describe('Avro', () => {
  const definition = record({
    flag: 'boolean',
    small: 'int',
    large: 'long',
    single: 'float',
    double: 'double',
    text: ['null', 'string'],
    blob: 'bytes',
    pair: { type: 'fixed', name: 'Pair', size: 2 },
    suit: { type: 'enum', name: 'Suit', symbols: ['A', 'B'] },
    table: { type: 'map', values: { type: 'array', items: 'int' } },
  });
  const type = avsc.Type.forSchema(definition);
  const row = fc.record({
    flag: fc.boolean(),
    small: fc.integer(),
    large: fc.integer({ min: -(2 ** 50), max: 2 ** 50 }),
    single: fc.float(),
    double: fc.double(),
    text: fc.option(fc.string({ unit: 'grapheme' })),
    blob: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    pair: fc.constant(Buffer.from('ab')),
    suit: fc.constantFrom('A', 'B'),
    table: fc.dictionary(fc.string(), fc.array(fc.integer())),
  });

  test('takes what avsc writes, but not with a byte less or more', async () => {
    const schema = await avro(definition);
    fc.assert(
      fc.property(row, fc.nat(), (value, cut) => {
        const bytes = type.toBuffer(value);
        expect(binary(schema, bytes)).toBeUndefined();
        expect(binary(schema, bytes.subarray(0, cut % bytes.length))).toBeDefined();
        expect(binary(schema, [...bytes, 0])).toMatch('bytes follow');
      }),
      { seed: 1, numRuns: 300 },
    );
  });

  test('takes a long over 2^53 in both encodings', async () => {
    const schema = await avro(
      record({ at: { type: 'long', logicalType: 'timestamp-nanos' }, n: 'long' }),
    );
    expect(json(schema, '{"at":1798907059000000001,"n":-9223372036854775808}')).toBeUndefined();
    expect(json(schema, '{"at":1.5,"n":1}')).toBeDefined();
    expect(binary(schema, [...Array(9).fill(0xfe), 1, 0])).toBeUndefined();
  });

  test.each(['null', 'int', record({})])('refuses a huge count of %j at once', async (items) => {
    const schema = await avro({ type: 'array', items });
    expect(binary(schema, [...Array(6).fill(0xfe), 1])).toBeDefined();
  });

  test('bounds the depth of a recursive value', async () => {
    const schema = await avro(record({ next: ['null', 'Row'] }));
    expect(binary(schema, [...Array(100).fill(2), 0])).toBeUndefined();
    expect(binary(schema, [...Array(100_000).fill(2), 0])).toMatch('nested');
  });

  test('wants the unions of JSON tagged', async () => {
    const schema = await avro(record({ text: ['null', 'string'] }));
    expect(json(schema, '{"text":{"string":"x"}}')).toBeUndefined();
    expect(json(schema, '{"text":"x"}')).toBeDefined();
    expect(json(schema, '{}')).toBeDefined();
  });
});

describe('protobuf', () => {
  const proto2 = (fields) => `syntax = "proto2"; package a.b; message Row { ${fields} }`;

  test('wants required fields in both encodings', async () => {
    const schema = await compileSchema(PROTOCOL_BUFFER, proto2('required int64 row_id = 1;'));
    expect([
      binary(schema, [8, 1]),
      json(schema, '{"rowId":"1"}'),
      json(schema, '{"row_id":0}'),
    ]).toEqual([undefined, undefined, undefined]);
    expect(binary(schema, [])).toMatch('required');
    expect(json(schema, '{}')).toMatch('row_id');
    expect(json(schema, '{"rowId":1,"other":1}')).toMatch('unknown field');
  });

  test.each([
    ['import "x.proto"; message A {}', 'imports'],
    ['message A {} message B {}', 'exactly one'],
    ['', 'exactly one'],
    ['message A { optional Missing m = 1; }', 'Missing'],
  ])('refuses %j', async (definition, reason) => {
    await expect(compileSchema(PROTOCOL_BUFFER, definition)).rejects.toThrow(reason);
  });

  test.each([
    ['optional string b = 2;', 'required'],
    ['required string a = 1;', 'has changed'],
    ['required int32 a = 1; message N { optional bool c = 1; } optional N n = 3;', 'has changed'],
  ])('finds %j incompatible', async (fields, reason) => {
    const first = proto2(
      'required int32 a = 1; message N { optional int32 c = 1; } optional N n = 3;',
    );
    const schema = await compileSchema(PROTOCOL_BUFFER, first);
    schema.checkCompatible(proto2('required int32 a = 1; optional string b = 2;'));
    expect(() => schema.checkCompatible(proto2(fields))).toThrow(reason);
  });
});

test.each([
  [AVRO, '\ufeff{"type":"record","name":"A",\r\n"fields":[{"name":"n","type":"int"}]}\r\n'],
  [PROTOCOL_BUFFER, '\ufeffsyntax = "proto3";\r\n// é\r\nmessage A { int32 n = 1; }\r\n'],
])('a definition of type %i may have a byte-order mark and CRLF', async (type, definition) => {
  expect(json(await compileSchema(type, definition), '{"n":1}')).toBeUndefined();
});

test('a message that would decode into millions of objects is refused', async () => {
  const definition = 'syntax = "proto3"; message Row { repeated Row rows = 1; }';
  const schema = await compileSchema(PROTOCOL_BUFFER, definition);
  const rows = (count) => Buffer.alloc(2 * count, Buffer.of(10, 0));
  expect(binary(schema, rows(1000))).toBeUndefined();
  expect(binary(schema, rows(4_000_000))).toContain('200000');
  expect(json(schema, `{"rows":[${'{},'.repeat(3_000_000)}{}]}`)).toContain('200000');
});
