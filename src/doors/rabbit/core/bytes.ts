import { isUtf8 } from 'node:buffer';
import { NO_BYTES } from '../../../model/bytes.js';
import { RabbitError } from './errors.js';

export const SHORT_STRING_BYTES = 255;
/** Larger properties and headers are not worth keeping for the next message. */
export const CACHED_BYTES_MAX = 4096;

/** For the few dozen bytes that are compared for each message, a loop beats a native call. */
export function equalsRange(
  known: Uint8Array,
  bytes: Uint8Array,
  start: number,
  end: number,
): boolean {
  if (known.length !== end - start) return false;
  for (let index = known.length - 1; index >= 0; index--) {
    if (known[index] !== bytes[start + index]) return false;
  }
  return true;
}

/** Reads AMQP's big-endian primitives, and never past `end`. */
export class Reader {
  readonly #bytes: Buffer;
  readonly #end: number;
  #offset: number;

  constructor(bytes: Buffer, start = 0, end = bytes.length) {
    this.#bytes = bytes;
    this.#offset = start;
    this.#end = end;
  }

  get done(): boolean {
    return this.#offset === this.#end;
  }

  u8(): number {
    return this.#bytes.readUInt8(this.#skip(1));
  }

  u16(): number {
    return this.#bytes.readUInt16BE(this.#skip(2));
  }

  u32(): number {
    return this.#bytes.readUInt32BE(this.#skip(4));
  }

  /** Exact up to 2^53, which no counter or size reaches. */
  u64(): number {
    return this.u32() * 2 ** 32 + this.u32();
  }

  /** A view, not a copy. */
  bytes(length: number): Buffer {
    return this.#bytes.subarray(this.#skip(length), this.#offset);
  }

  shortString(): string {
    const start = this.#skip(this.u8());
    const text = this.#bytes.toString('utf8', start, this.#offset);
    if (text.includes('\uFFFD') && !isUtf8(this.#bytes.subarray(start, this.#offset))) {
      throw new RabbitError('SYNTAX_ERROR', 'a name or key is not valid UTF-8');
    }
    return text;
  }

  /** Reads a length, and gives a reader of that many bytes. */
  section(): Reader {
    return new Reader(this.#bytes, this.#skip(this.u32()), this.#offset);
  }

  #skip(length: number): number {
    if (length > this.#end - this.#offset) {
      throw new RabbitError('FRAME_ERROR', 'a field runs past the end of its frame');
    }
    this.#offset += length;
    return this.#offset - length;
  }
}

/** Builds bytes in one growing buffer. */
export class Writer {
  #bytes: Buffer = NO_BYTES;
  length = 0;

  reserve(more: number): void {
    if (this.length + more <= this.#bytes.length) return;
    const grown = Buffer.allocUnsafe(Math.max(this.length * 2, this.length + more, 128));
    this.#bytes.copy(grown, 0, 0, this.length);
    this.#bytes = grown;
  }

  u8(value: number): void {
    this.reserve(1);
    this.#bytes[this.length++] = value;
  }

  u16(value: number): void {
    this.reserve(2);
    this.#bytes[this.length++] = value >>> 8;
    this.#bytes[this.length++] = value;
  }

  u32(value: number): void {
    this.reserve(4);
    this.length += 4;
    this.setU32(this.length - 4, value);
  }

  u64(value: number): void {
    this.u32(Math.floor(value / 2 ** 32));
    this.u32(value >>> 0);
  }

  bytes(bytes: Uint8Array): void {
    this.reserve(bytes.length);
    this.#bytes.set(bytes, this.length);
    this.length += bytes.length;
  }

  /** Writes again what stands from `start` to `end`. */
  repeat(start: number, end: number): void {
    this.reserve(end - start);
    this.#bytes.copyWithin(this.length, start, end);
    this.length += end - start;
  }

  setU32(offset: number, value: number): void {
    const bytes = this.#bytes;
    bytes[offset] = value >>> 24;
    bytes[offset + 1] = value >>> 16;
    bytes[offset + 2] = value >>> 8;
    bytes[offset + 3] = value;
  }

  text(text: string): void {
    this.reserve(text.length * 3);
    this.length += this.#bytes.write(text, this.length);
  }

  /** Longer text is cut at a character. */
  shortString(text: string): void {
    const room = Math.min(text.length * 3, SHORT_STRING_BYTES);
    this.reserve(1 + room);
    const written = room === 0 ? 0 : this.#bytes.write(text, this.length + 1, room);
    this.#bytes[this.length] = written;
    this.length += 1 + written;
  }

  /** Leaves room for a length, which `closeSection` fills in. */
  openSection(): number {
    this.u32(0);
    return this.length;
  }

  closeSection(start: number): void {
    this.setU32(start - 4, this.length - start);
  }

  /** Gives up what was written, and the buffer with it. */
  take(): Buffer {
    const written = this.#bytes.subarray(0, this.length);
    this.#bytes = NO_BYTES;
    this.length = 0;
    return written;
  }
}

/** Received bytes that await parsing. None is overwritten, so views of them stay good. */
export class Inbox {
  bytes: Buffer = NO_BYTES;
  start = 0;
  end = 0;

  get length(): number {
    return this.end - this.start;
  }

  push(chunk: Buffer): void {
    const { length } = this;
    if (length === 0) return this.#use(chunk, chunk.length);
    if (this.end + chunk.length > this.bytes.length) {
      const grown = Buffer.allocUnsafe(length * 2 + chunk.length);
      this.#use(grown, this.bytes.copy(grown, 0, this.start, this.end));
    }
    this.end += chunk.copy(this.bytes, this.end);
  }

  clear(): void {
    this.#use(NO_BYTES, 0);
  }

  #use(bytes: Buffer, end: number): void {
    this.bytes = bytes;
    this.start = 0;
    this.end = end;
  }
}
