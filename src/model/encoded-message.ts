import { isUtf8 } from 'node:buffer';
import type protobuf from 'protobufjs/minimal.js';
import { Message } from '#gen/api';

const VARINT = 0;
const DELIMITED = 2;
export const DATA_TAG = (1 << 3) | DELIMITED;
const ATTRIBUTE_TAG = (2 << 3) | DELIMITED;
const NAME_TAG = (1 << 3) | DELIMITED;
const VALUE_TAG = (2 << 3) | DELIMITED;
/** The fields of `Message` between its attributes and its extras. */
const OTHER_FIELDS = { first: 3, last: 14 };
const STREAM_FIELDS = { first: 90, last: 93 };

const NO_OTHERS = new Message();

/** A message that is known to decode, and is stored as it came. Its body and attributes stay unread. */
export class EncodedMessage {
  constructor(
    readonly bytes: Uint8Array,
    /** The length of its body. */
    readonly size: number,
    readonly attributeCount: number,
    /** All but its body and attributes. It has no extras. */
    readonly others: Message,
  ) {}

  get routingKey(): string {
    return this.others.routingKey;
  }

  get extraRoutingKeys(): readonly string[] {
    return this.others.extraRoutingKeys;
  }
}

/** Its keys and schedule. The body and attributes may be missing. */
export function fieldsOf(message: Message | EncodedMessage): Message {
  return message instanceof EncodedMessage ? message.others : message;
}

/** Reads a delimited `Message`. One that is not laid out as encoders do it is decoded whole. */
export function readMessage(reader: protobuf.Reader): Message | EncodedMessage {
  const length = reader.size();
  const start = reader.pos;
  const skimmed = start + length <= reader.len ? skim(reader, start + length) : undefined;
  if (skimmed) return skimmed;
  reader.pos = start;
  return Message.decode(reader, length);
}

/** The body of a stored message, where the broker always puts it: first, unless it is empty. */
export function leadingBody(stored: Uint8Array): Uint8Array {
  if (stored[0] !== DATA_TAG) return stored.subarray(0, 0);
  let [at, size] = [1, 0];
  do size |= (stored[at]! & 0x7f) << (7 * (at - 1));
  while (stored[at++]! >= 0x80);
  return stored.subarray(at, at + size);
}

/** A tag, a length and the body. An empty one is left out. */
export function bodyFieldBytes(size: number): number {
  return size === 0 ? 0 : fieldBytes(size);
}

/** A tag of one byte, a length and so many bytes. */
export function fieldBytes(length: number): number {
  return 1 + varintBytes(length) + length;
}

export function varintBytes(value: number): number {
  return Math.ceil((32 - Math.clz32(value | 1)) / 7);
}

function skim(reader: protobuf.Reader, end: number): EncodedMessage | undefined {
  const start = reader.pos;
  const size = takeTag(reader, DATA_TAG, end) ? reader.uint32() : 0;
  reader.pos += size;
  if (reader.pos > end || reader.pos - start !== bodyFieldBytes(size)) return undefined;
  let attributes = 0;
  for (; takeTag(reader, ATTRIBUTE_TAG, end); attributes++) {
    const entryEnd = reader.size() + reader.pos;
    const isPair = skipText(reader, NAME_TAG, end) && skipText(reader, VALUE_TAG, end);
    if (!isPair || reader.pos !== entryEnd) return undefined;
  }
  const othersStart = reader.pos;
  if (!skipOthers(reader, end)) return undefined;
  reader.pos = othersStart;
  const others = othersStart === end ? NO_OTHERS : Message.decode(reader, end - othersStart);
  return new EncodedMessage(reader.raw(start, end), size, attributes, others);
}

function takeTag(reader: protobuf.Reader, tag: number, end: number): boolean {
  if (reader.pos >= end || reader.buf[reader.pos] !== tag) return false;
  reader.pos++;
  return true;
}

function skipText(reader: protobuf.Reader, tag: number, end: number): boolean {
  if (!takeTag(reader, tag, end)) return false;
  const length = shortLength(reader);
  const { buf, pos: start } = reader;
  if (length < 0 || start + length > end) return false;
  reader.pos += length;
  let bits = 0;
  for (let at = start; at < start + length; at++) bits |= buf[at]!;
  return bits < 0x80 || isUtf8(reader.raw(start, start + length));
}

function skipOthers(reader: protobuf.Reader, end: number): boolean {
  while (reader.pos < end) {
    const tag = reader.tag();
    const field = tag >>> 3;
    const { first, last } = field < STREAM_FIELDS.first ? OTHER_FIELDS : STREAM_FIELDS;
    if (field < first || field > last) return false;
    if ((tag & 7) === VARINT) reader.skip();
    else if ((tag & 7) === DELIMITED) reader.pos = reader.uint32() + reader.pos;
    else return false;
  }
  return reader.pos === end;
}

/** -1 for one of over four bytes, which `uint32` would cut short where a decoder refuses it. */
function shortLength(reader: protobuf.Reader): number {
  const start = reader.pos;
  const length = reader.uint32();
  return reader.pos - start <= 4 ? length : -1;
}
