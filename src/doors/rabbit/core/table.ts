import { LIMITS } from '../../../model/limits.js';
import { Reader, Writer } from './bytes.js';
import { RabbitError } from './errors.js';

/** The types of a fixed size, by RabbitMQ's letters, which are not the specification's. */
export const SCALAR_BYTES = {
  V: 0,
  t: 1,
  b: 1,
  B: 1,
  s: 2,
  u: 2,
  I: 4,
  i: 4,
  f: 4,
  D: 5,
  l: 8,
  L: 8,
  d: 8,
  T: 8,
} as const;

/** A value keeps its type and its bytes, so that it is written back as it came. */
export type Field =
  | { readonly type: keyof typeof SCALAR_BYTES | 'S' | 'x'; readonly bytes: Buffer }
  | { readonly type: 'A'; readonly items: readonly Field[] }
  | { readonly type: 'F'; readonly table: Table };

export type Table = ReadonlyMap<string, Field>;

export function readTable(reader: Reader, depth = 0): Table {
  return readEntries(reader.section(), depth);
}

/** Reads a table that has no length in front. */
export function readEntries(reader: Reader, depth = 0): Table {
  const table = new Map<string, Field>();
  while (!reader.done) {
    const name = reader.shortString();
    const field = readField(reader, depth);
    if (!table.has(name)) table.set(name, field);
  }
  return table;
}

function readField(reader: Reader, depth: number): Field {
  if (depth >= LIMITS.nesting) {
    throw new RabbitError('SYNTAX_ERROR', `a table is nested over ${LIMITS.nesting} deep`);
  }
  const type = String.fromCharCode(reader.u8());
  if (isScalar(type)) return { type, bytes: reader.bytes(SCALAR_BYTES[type]) };
  if (type === 'S' || type === 'x') return { type, bytes: reader.bytes(reader.u32()) };
  if (type === 'F') return { type, table: readTable(reader, depth + 1) };
  if (type !== 'A') {
    throw new RabbitError('SYNTAX_ERROR', `unknown field type ${JSON.stringify(type)}`);
  }
  const items: Field[] = [];
  for (const section = reader.section(); !section.done;) items.push(readField(section, depth + 1));
  return { type, items };
}

function isScalar(type: string): type is keyof typeof SCALAR_BYTES {
  return type in SCALAR_BYTES;
}

export function writeTable(writer: Writer, table: Table): void {
  const start = writer.openSection();
  for (const [name, field] of table) {
    writer.shortString(name);
    writeField(writer, field);
  }
  writer.closeSection(start);
}

function writeField(writer: Writer, field: Field): void {
  writer.u8(field.type.charCodeAt(0));
  if (field.type === 'F') return writeTable(writer, field.table);
  if (field.type === 'A') {
    const start = writer.openSection();
    for (const item of field.items) writeField(writer, item);
    return writer.closeSection(start);
  }
  if (field.type === 'S' || field.type === 'x') writer.u32(field.bytes.length);
  writer.bytes(field.bytes);
}

export function encodeTable(table: Table): Buffer {
  const writer = new Writer();
  writeTable(writer, table);
  return writer.take();
}

export function decodeTable(bytes: Buffer): Table {
  return readTable(new Reader(bytes));
}
