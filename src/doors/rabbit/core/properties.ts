import { Reader, Writer } from './bytes.js';
import { RabbitError } from './errors.js';
import { readTable, writeTable, type Table } from './table.js';

/** In the order of their flags, from the highest bit. */
const PROPERTIES = [
  'contentType',
  'contentEncoding',
  'headers',
  'deliveryMode',
  'priority',
  'correlationId',
  'replyTo',
  'expiration',
  'messageId',
  'timestamp',
  'type',
  'userId',
  'appId',
  'clusterId',
] as const;

export type TextProperty = Exclude<
  (typeof PROPERTIES)[number],
  'headers' | 'deliveryMode' | 'priority' | 'timestamp'
>;

/** Short strings stay bytes: a correlation id is often not text. */
export interface Properties extends Partial<Record<TextProperty, Buffer>> {
  headers?: Table;
  deliveryMode?: number;
  priority?: number;
  timestamp?: bigint;
}

export const PERSISTENT = 2;

/** Reads the flags and the values that follow them in a content header. */
export function decodeProperties(bytes: Buffer): Properties {
  const reader = new Reader(bytes);
  const flags = reader.u16();
  const properties: Properties = {};
  let flag = 1 << 16;
  for (const name of PROPERTIES) {
    if ((flags & (flag >>= 1)) === 0) continue;
    if (name === 'headers') properties[name] = readTable(reader);
    else if (name === 'deliveryMode' || name === 'priority') properties[name] = reader.u8();
    else if (name === 'timestamp') properties[name] = reader.bytes(8).readBigUInt64BE();
    else properties[name] = reader.bytes(reader.u8());
  }
  // These bytes go to consumers as they are, and must not break their parsers.
  if (!reader.done || (flags & (flag - 1)) !== 0) {
    throw new RabbitError('FRAME_ERROR', 'a content header holds unknown properties');
  }
  return properties;
}

export function encodeProperties(properties: Properties): Buffer {
  const writer = new Writer();
  writer.u16(0);
  let flags = 0;
  let flag = 1 << 16;
  for (const name of PROPERTIES) {
    flag >>= 1;
    const value = properties[name];
    if (value === undefined) continue;
    flags |= flag;
    if (typeof value === 'number') {
      writer.u8(value);
    } else if (typeof value === 'bigint') {
      writer.u32(Number(value >> 32n));
      writer.u32(Number(value & 0xffff_ffffn));
    } else if (Buffer.isBuffer(value)) {
      writer.u8(value.length);
      writer.bytes(value);
    } else {
      writeTable(writer, value);
    }
  }
  const bytes = writer.take();
  bytes.writeUInt16BE(flags);
  return bytes;
}
