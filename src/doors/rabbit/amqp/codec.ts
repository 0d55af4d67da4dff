import type { Inbox, Reader, Writer } from '../core/bytes.js';
import { RabbitError } from '../core/errors.js';
import type { Label } from '../core/labels.js';
import { readTable, writeTable, type Table } from '../core/table.js';
import { METHODS, type ArgumentTypes, type Method, type MethodName } from './methods.js';

export const PROTOCOL_HEADER = Buffer.from('AMQP\x00\x00\x09\x01', 'latin1');
/** Some clients of 0-9-1 open with the header of 0-9. */
export const OLDER_HEADER = Buffer.from('AMQP\x01\x01\x00\x09', 'latin1');
export const FRAME = { method: 1, header: 2, body: 3, heartbeat: 8 } as const;
const FRAME_OVERHEAD = 8;
export const BASIC_CLASS = 60;
/** Where the properties start in a content header. */
export const PROPERTIES_OFFSET = 12;
const FRAME_START = 7;
const FRAME_END = 0xce;

interface Layout {
  readonly name: MethodName;
  /** The class id and the method id, as they stand on the wire. */
  readonly id: number;
  /** A bit has its mask within the byte that it shares with its neighbours. */
  readonly fields: readonly {
    key: string;
    type: keyof ArgumentTypes;
    mask: number;
    last: boolean;
  }[];
}

const LAYOUTS = Object.entries(METHODS).map(([name, [classId, methodId, spec]]): Layout => {
  let mask = 0;
  const fields = Object.entries<keyof ArgumentTypes>(spec).map(([key, type], index, all) => {
    mask = type === 'bit' ? mask << 1 || 1 : 0;
    return { key, type, mask, last: all[index + 1]?.[1] !== 'bit' };
  });
  return { name: name as MethodName, id: (classId << 16) | methodId, fields };
});
const BY_ID: ReadonlyMap<number, Layout> = new Map(LAYOUTS.map((layout) => [layout.id, layout]));
const BY_NAME: ReadonlyMap<string, Layout> = new Map(
  LAYOUTS.map((layout) => [layout.name, layout]),
);

export function readMethod(reader: Reader): Method {
  const id = reader.u32();
  const layout = BY_ID.get(id);
  if (!layout)
    throw new RabbitError('COMMAND_INVALID', `unknown method ${id >>> 16}.${id & 0xffff}`);
  const method: Record<string, unknown> = { name: layout.name };
  let bits = 0;
  for (const { key, type, mask } of layout.fields) {
    if (mask === 1) bits = reader.u8();
    if (type === 'bit') method[key] = (bits & mask) !== 0;
    else if (type === 'text') method[key] = reader.shortString();
    else if (type === 'bytes') method[key] = reader.bytes(reader.u32());
    else if (type === 'table') method[key] = readTable(reader);
    else method[key] = reader[type]();
  }
  if (!reader.done) throw new RabbitError('FRAME_ERROR', `${layout.name} has bytes left over`);
  return method as Method;
}

export function writeMethod(writer: Writer, channel: number, method: Method): void {
  const { id, fields } = BY_NAME.get(method.name)!;
  const start = openFrame(writer, FRAME.method, channel);
  writer.u32(id);
  let bits = 0;
  for (const { key, type, mask, last } of fields) {
    const value = (method as Record<string, unknown>)[key];
    if (type === 'bit') {
      bits = (mask === 1 ? 0 : bits) | (value ? mask : 0);
      if (last) writer.u8(bits);
    } else if (type === 'text') {
      writer.shortString(value as string);
    } else if (type === 'bytes') {
      writer.u32((value as Buffer).length);
      writer.bytes(value as Buffer);
    } else if (type === 'table') {
      writeTable(writer, value as Table);
    } else {
      writer[type](value as number);
    }
  }
  closeFrame(writer, start);
}

export function writeContent(
  writer: Writer,
  channel: number,
  frameMax: number,
  properties: Uint8Array,
  body: Uint8Array,
): void {
  const header = openFrame(writer, FRAME.header, channel);
  writer.u32(BASIC_CLASS << 16);
  writer.u64(body.length);
  writer.bytes(properties);
  closeFrame(writer, header);
  const room = frameMax - FRAME_OVERHEAD;
  for (let offset = 0; offset < body.length; offset += room) {
    const start = openFrame(writer, FRAME.body, channel);
    writer.bytes(body.length <= room ? body : body.subarray(offset, offset + room));
    closeFrame(writer, start);
  }
}

/** `properties` are those of the label, encoded. */
export type Deliverer = (
  deliveryTag: number,
  redelivered: boolean,
  label: Label,
  properties: Uint8Array,
  body: Uint8Array,
) => void;

/** Where a delivery differs from the last only in its tag and its body, its frames are copied from that. */
export function deliverer(
  writer: Writer,
  channel: number,
  frameMax: number,
  consumerTag: string,
): Deliverer {
  const tagOffset = FRAME_START + 4 + 1 + Buffer.byteLength(consumerTag);
  let last: { label: Label; redelivered: boolean } | undefined;
  /** The last one's bytes up to its body, and where among them its header has the size of that. */
  let [start, end, sizeOffset] = [0, 0, 0];
  return (deliveryTag, redelivered, label, properties, body) => {
    const at = writer.length;
    const isOneFrame = body.length > 0 && body.length <= frameMax - FRAME_OVERHEAD;
    if (isOneFrame && last?.label === label && last.redelivered === redelivered) {
      writer.repeat(start, end);
      writer.setU32(at + tagOffset, Math.floor(deliveryTag / 2 ** 32));
      writer.setU32(at + tagOffset + 4, deliveryTag >>> 0);
      writer.setU32(at + sizeOffset, body.length);
      writer.bytes(body);
      return closeFrame(writer, at + end - start);
    }
    const { exchange, routingKey } = label;
    const fields = { consumerTag, deliveryTag, redelivered, exchange, routingKey };
    writeMethod(writer, channel, { name: 'basic.deliver', ...fields });
    sizeOffset = writer.length - at + FRAME_START + PROPERTIES_OFFSET - 4;
    writeContent(writer, channel, frameMax, properties, body);
    last = isOneFrame ? { label, redelivered } : undefined;
    [start, end] = [at, writer.length - body.length - 1];
  };
}

export function writeHeartbeat(writer: Writer): void {
  closeFrame(writer, openFrame(writer, FRAME.heartbeat, 0));
}

function openFrame(writer: Writer, type: number, channel: number): number {
  writer.u8(type);
  writer.u16(channel);
  return writer.openSection();
}

function closeFrame(writer: Writer, start: number): void {
  writer.closeSection(start);
  writer.u8(FRAME_END);
}

/** The frame last taken from an inbox. One object serves for all of a connection's frames. */
export class Frame {
  type = 0;
  channel = 0;
  /** The payload is from `start` to `end` of the inbox's bytes. */
  start = 0;
  end = 0;
  readonly #inbox: Inbox;

  constructor(inbox: Inbox) {
    this.#inbox = inbox;
  }

  get bytes(): Buffer {
    return this.#inbox.bytes;
  }

  /** False if the next frame is not whole yet. */
  next(frameMax: number): boolean {
    const { bytes, start, end } = this.#inbox;
    if (end - start < FRAME_START) return false;
    const size = bytes.readUInt32BE(start + 3);
    // Some clients leave the overhead out of the count, and RabbitMQ lets them.
    if (size > frameMax) {
      throw new RabbitError(
        'FRAME_ERROR',
        `a frame of ${size} bytes is over frame_max ${frameMax}`,
      );
    }
    if (end - start < size + FRAME_OVERHEAD) return false;
    this.type = bytes[start]!;
    this.channel = (bytes[start + 1]! << 8) | bytes[start + 2]!;
    this.start = start + FRAME_START;
    this.end = this.start + size;
    if (bytes[this.end] !== FRAME_END) {
      throw new RabbitError('FRAME_ERROR', 'a frame does not end where its size says');
    }
    if (this.type !== FRAME.heartbeat && (this.type < FRAME.method || this.type > FRAME.body)) {
      throw new RabbitError('FRAME_ERROR', `unknown frame type ${this.type}`);
    }
    this.#inbox.start = this.end + 1;
    return true;
  }
}

export function closeArguments(
  error: RabbitError,
  cause: MethodName | undefined,
): Omit<Method<'channel.close'>, 'name'> {
  const [classId, methodId] = cause ? METHODS[cause] : [0, 0];
  return { replyCode: error.code, replyText: error.text, classId, methodId };
}
