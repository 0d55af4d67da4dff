import avsc, { type Schema, type Type } from 'avsc';
import { checkAvroBinary } from './avro-binary.js';
import type { CompiledSchema } from './compiled.js';

/** avsc's own long refuses values over 2^53, such as a time in nanoseconds. */
function wideLong(): Type {
  return avsc.types.LongType.__with({
    fromBuffer: (buffer: Buffer) => Number(buffer.readBigInt64LE()),
    toBuffer: (value: number) => Buffer.from(BigInt64Array.of(BigInt(value)).buffer),
    fromJSON: (value: unknown) => value,
    toJSON: (value: number) => value,
    isValid: (value: unknown) => Number.isInteger(value) && Math.abs(Number(value)) <= 2 ** 63,
    compare: (left: number, right: number) => Math.sign(left - right),
  });
}

function parse(definition: string): Type {
  const long = wideLong();
  const isLong = (schema: Schema): boolean =>
    schema === 'long' || (typeof schema === 'object' && 'type' in schema && schema.type === 'long');
  // trim() also drops a byte-order mark.
  return avsc.Type.forSchema(JSON.parse(definition.trim()), {
    wrapUnions: true,
    noAnonymousTypes: true,
    typeHook: (schema) => (isLong(schema) ? long : undefined),
  });
}

export function compile(definition: string): CompiledSchema {
  const type = parse(definition);
  return {
    checkBinary: (data) => checkAvroBinary(type, data),
    checkJson(text) {
      // Parsing checks everything but the wide long.
      if (!type.isValid(type.fromString(text))) throw new Error('a long is not a 64-bit integer');
    },
    checkCompatible(otherDefinition) {
      const other = parse(otherDefinition);
      type.createResolver(other);
      other.createResolver(type);
    },
  };
}
