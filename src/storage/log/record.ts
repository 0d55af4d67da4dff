// The same checksum as zlib's, several times as fast on long data.
import { crc32 } from '@node-rs/crc32';
import { type Cipher, NONCE_BYTES, TAG_BYTES } from '../disk/cipher.js';
import type { Entry, Position } from './entry.js';

export const HEADER_BYTES = 32;

const SALT = 0;
const HEADER_CRC = 4;
const DATA_CRC = 8;
const LENGTH = 12;
const INDEX = 16;
const TERM = 22;
const WRITE_START = 28;
const WIRE_SALT = 1;

/** Follows the last record. The next write overwrites it. */
export const END_MARK: Entry = { index: 0, term: 0, data: Buffer.alloc(0) };

/** `writeStart` is where the write that holds the record began. All before that was synced. */
export function encodeHeader(entry: Entry, salt: number, writeStart: number): Buffer {
  return headerOf(entry, entry.data.length, crc32(entry.data), salt, writeStart);
}

/** The pieces of a record. An encrypted one has a tag after its data, in place of the checksum. */
export function encodeRecord(
  entry: Entry,
  salt: number,
  writeStart: number,
  cipher: Cipher | undefined,
): Buffer[] {
  if (!cipher) return [encodeHeader(entry, salt, writeStart), entry.data];
  const header = headerOf(entry, entry.data.length + TAG_BYTES, 0, salt, writeStart);
  return [header, ...cipher.encrypt(nonceIn(header, 0), entry.data)];
}

/** The index and term. Each use of a file has its own key, and takes an index only once. */
function nonceIn(bytes: Buffer, at: number): Buffer {
  return bytes.subarray(at + INDEX, at + INDEX + NONCE_BYTES);
}

function headerOf(
  entry: Position,
  length: number,
  checksum: number,
  salt: number,
  writeStart: number,
): Buffer {
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  header.writeUInt32LE(salt, SALT);
  header.writeUInt32LE(checksum, DATA_CRC);
  header.writeUInt32LE(length, LENGTH);
  header.writeUIntLE(entry.index, INDEX, 6);
  header.writeUIntLE(entry.term, TERM, 6);
  header.writeUInt32LE(writeStart, WRITE_START);
  header.writeUInt32LE(crc32(header.subarray(DATA_CRC), salt), HEADER_CRC);
  return header;
}

function hasHeader(bytes: Buffer, at: number, salt: number): boolean {
  return (
    at + HEADER_BYTES <= bytes.length &&
    bytes.readUInt32LE(at + SALT) === salt &&
    bytes.readUInt32LE(at + HEADER_CRC) ===
      crc32(bytes.subarray(at + DATA_CRC, at + HEADER_BYTES), salt)
  );
}

/** Undefined unless an intact record starts at `at`. Plain data is a view of `bytes`. */
export function decodeRecord(
  bytes: Buffer,
  at: number,
  salt: number,
  cipher?: Cipher,
): Entry | undefined {
  if (!hasHeader(bytes, at, salt)) return undefined;
  const end = at + HEADER_BYTES + bytes.readUInt32LE(at + LENGTH);
  if (end > bytes.length) return undefined;
  const index = bytes.readUIntLE(at + INDEX, 6);
  let data: Buffer | undefined = bytes.subarray(at + HEADER_BYTES, end);
  if (cipher && index !== END_MARK.index) data = cipher.decrypt(nonceIn(bytes, at), data);
  else if (crc32(data) !== bytes.readUInt32LE(at + DATA_CRC)) return undefined;
  return data && { index, term: bytes.readUIntLE(at + TERM, 6), data };
}

export interface Header extends Position {
  readonly recordBytes: number;
}

/** Undefined unless an intact header starts at `at`. */
export function decodeHeader(bytes: Buffer, at: number, salt: number): Header | undefined {
  if (!hasHeader(bytes, at, salt)) return undefined;
  return {
    index: bytes.readUIntLE(at + INDEX, 6),
    term: bytes.readUIntLE(at + TERM, 6),
    recordBytes: HEADER_BYTES + bytes.readUInt32LE(at + LENGTH),
  };
}

/** Like `decodeHeader`, but one byte may be wrong: the checksum tells which, and what it was. */
export function correctedHeader(bytes: Buffer, at: number, salt: number): Header | undefined {
  const header = Buffer.from(bytes.subarray(at, at + HEADER_BYTES));
  for (const [place, stored] of header.entries()) {
    for (let flips = 0; flips < 256; flips++) {
      header[place] = stored ^ flips;
      if (hasHeader(header, 0, salt)) return decodeHeader(header, 0, salt);
    }
    header[place] = stored;
  }
  return undefined;
}

/** Where the first intact header at or after `from` starts, or -1. */
export function findHeader(bytes: Buffer, from: number, salt: number): number {
  const mark = Buffer.allocUnsafe(4);
  mark.writeUInt32LE(salt);
  let at = bytes.indexOf(mark, from);
  while (at >= 0 && !hasHeader(bytes, at, salt)) at = bytes.indexOf(mark, at + 1);
  return at;
}

export function writeStartOf(bytes: Buffer, at: number): number {
  return bytes.readUInt32LE(at + WRITE_START);
}

/** Whether some write began after `offset`, which proves that what lay there had been synced. */
export function hasWriteAfter(bytes: Buffer, offset: number, salt: number): boolean {
  let at = findHeader(bytes, offset + 1, salt);
  while (at >= 0 && writeStartOf(bytes, at) <= offset) at = findHeader(bytes, at + 1, salt);
  return at >= 0;
}

/** Entries as they go to another node: as records, since those carry checksums and need no copy. */
export function encodeRecords(entries: readonly Entry[]): Buffer[] {
  return entries.flatMap((entry) => [encodeHeader(entry, WIRE_SALT, 0), entry.data]);
}

export function decodeRecords(bytes: Buffer): Entry[] {
  const entries: Entry[] = [];
  for (let at = 0; at < bytes.length; at += recordBytes(entries.at(-1)!)) {
    const entry = decodeRecord(bytes, at, WIRE_SALT);
    if (!entry) throw new Error('An entry from another node fails its checksum.');
    entries.push(entry);
  }
  return entries;
}

/** Without a tag, so it is the same on every node. */
export function recordBytes(entry: Entry): number {
  return HEADER_BYTES + entry.data.length;
}

export function totalBytes(entries: readonly Entry[]): number {
  return entries.reduce((bytes, entry) => bytes + recordBytes(entry), 0);
}
