import { type KeyRef, SegmentRecord, TermStart } from '#gen/storage';
import { type Cipher, TAG_BYTES } from '../disk/cipher.js';
import type { DiskFile } from '../disk/disk.js';
import { DamageError } from '../disk/errors.js';
import { type Entry, type Position, termIn } from './entry.js';
import { decodeHeader, decodeRecord, HEADER_BYTES, recordBytes } from './record.js';
import { SLOT_BYTES, SegmentIndex } from './segment-index.js';

/** Bounds the table of contents, which is in memory while a segment is written or scanned. */
export const SEGMENT_ENTRIES_MAX = 65_536;
const RUN_ENTRIES_MAX = 1024;
/** Checking this many records holds the main thread for a fraction of a millisecond. */
const SCAN_ENTRIES_MAX = 256;

/**
 * One file of the log: records, an end mark and, once sealed, a table of contents. The table has no
 * checksum and no cache: the record that a slot leads to proves it, and the kernel caches it.
 */
export class Segment {
  readonly id: number;
  readonly salt: number;
  readonly path: string;
  readonly key: KeyRef | undefined;
  readonly cipher: Cipher | undefined;
  readonly first: number;
  last: number;
  count: number;
  bytes: number;
  terms: TermStart[];
  /** The size of the records that the saved checkpoint pins. */
  liveBytes = 0;
  /** Readers that need the file even if the segment leaves the log. */
  holders = 0;
  retired = false;
  /** Until the segment is sealed. */
  unsealedTable: SegmentIndex | undefined;

  constructor(record: SegmentRecord, path: string, cipher?: Cipher) {
    const { id, salt, key, first, last, count, bytes, terms } = record;
    this.key = key ?? undefined;
    this.cipher = cipher;
    this.id = id;
    this.salt = salt;
    this.path = path;
    this.first = first;
    this.last = last;
    this.count = count;
    this.bytes = bytes;
    this.terms = terms;
  }

  /** Its size as pins count it, which is without tags. */
  get contentBytes(): number {
    return this.bytes - this.count * this.#tagBytes;
  }

  get #tagBytes(): number {
    return this.cipher ? TAG_BYTES : 0;
  }

  /** What the entry's record takes in this file. */
  storedBytes(entry: Entry): number {
    return recordBytes(entry) + this.#tagBytes;
  }

  get tableOffset(): number {
    return this.bytes + HEADER_BYTES;
  }

  get sealedBytes(): number {
    return this.tableOffset + this.count * SLOT_BYTES;
  }

  get isDense(): boolean {
    return this.count === this.last - this.first + 1;
  }

  describe(): SegmentRecord {
    const { id, salt, key, first, last, count, bytes } = this;
    if (this.unsealedTable) return new SegmentRecord({ id, salt, key, first, last: first - 1 });
    return new SegmentRecord({ id, salt, key, first, last, count, bytes, terms: this.terms });
  }

  /** Notes a record that has been written after the others. */
  add({ index, term }: Position, storedBytes: number): void {
    this.unsealedTable!.push(index, this.bytes, storedBytes);
    if (this.terms.at(-1)?.term !== term) this.terms.push(new TermStart({ index, term }));
    this.bytes += storedBytes;
    this.last = index;
    this.count++;
  }

  /** Of an entry that the segment has. */
  positionOf(index: number): Position {
    return { index, term: termIn(this.terms, index)! };
  }

  /** The records stay in the file, and no longer count. */
  dropAfter(index: number): void {
    this.count -= this.last - index;
    this.last = index;
    this.terms = this.terms.filter((start) => start.index <= index);
  }

  /** The entry at `first`, and those that follow it up to `last` and `maxBytes`. */
  readRun(file: DiskFile, first: number, last: number, maxBytes: number): Entry[] {
    const slot = this.#slotOf(file, first);
    const count = Math.min(last - first + 1, this.count - slot, RUN_ENTRIES_MAX);
    const table = this.#table(file, slot, count);
    const end = runEnd(table, 0, count, maxBytes, () => true);
    const [offset, length] = this.#span(table, 0, end);
    const entries = this.#decode(file.readSync(offset, length), table, 0, end);
    if (entries.some((entry, n) => entry.index !== first + n)) throw this.#lacks(first);
    return entries;
  }

  /** Where an entry's record is. */
  locate(file: DiskFile, index: number): [offset: number, length: number] {
    return this.#span(this.#table(file, this.#slotOf(file, index), 1), 0, 1);
  }

  /** Of the record that has been read from there, and that starts at `at`. */
  dataOf(bytes: Buffer, at: number, index: number): Buffer {
    const entry = decodeRecord(bytes, at, this.salt, this.cipher);
    if (entry?.index !== index) throw this.#lacks(index);
    return entry.data;
  }

  /** The size of an entry's record. It goes into replicated rows, so its header must confirm it. */
  sizeOf(file: DiskFile, index: number): number {
    const table = this.#table(file, this.#slotOf(file, index), 1);
    const header = decodeHeader(file.readSync(table.offset(0), HEADER_BYTES), 0, this.salt);
    if (header?.index !== index) throw this.#lacks(index);
    return header.recordBytes - this.#tagBytes;
  }

  /** The wanted entries, in order, read about `maxBytes` at a time. */
  async *scan(
    file: DiskFile,
    maxBytes: number,
    wanted: (index: number) => boolean,
  ): AsyncGenerator<Entry[]> {
    const table = this.#table(file, 0, this.count);
    this.#checkOrder(table);
    for (let slot = 0; slot < table.count;) {
      if (!wanted(table.index(slot))) {
        slot++;
        continue;
      }
      const end = runEnd(table, slot, SCAN_ENTRIES_MAX, maxBytes, wanted);
      yield this.#decode(await file.read(...this.#span(table, slot, end)), table, slot, end);
      slot = end;
    }
  }

  #table(file: DiskFile, first: number, count: number): SegmentIndex {
    const table = new SegmentIndex(
      this.unsealedTable?.encoded(first, count) ??
        file.readSync(this.tableOffset + first * SLOT_BYTES, count * SLOT_BYTES),
    );
    if (table.count !== count) throw new DamageError(`${this.path} has been cut short`);
    return table;
  }

  #slotOf(file: DiskFile, index: number): number {
    if (this.isDense) return index - this.first;
    for (let low = 0, high = this.count; low < high;) {
      const middle = (low + high) >>> 1;
      const found = this.#table(file, middle, 1).index(0);
      if (found === index) return middle;
      if (found < index) low = middle + 1;
      else high = middle;
    }
    throw this.#lacks(index);
  }

  #checkOrder(table: SegmentIndex): void {
    for (let slot = 0, previous = this.first - 1; slot < table.count; slot++) {
      const index = table.index(slot);
      if (index <= previous || index > this.last) throw this.#badTable();
      previous = index;
    }
  }

  #span(table: SegmentIndex, first: number, end: number): [offset: number, length: number] {
    const [from, to] = [table.offset(first), table.offset(end - 1) + table.length(end - 1)];
    if (to <= from || to > this.bytes) throw this.#badTable();
    return [from, to - from];
  }

  #decode(bytes: Buffer, table: SegmentIndex, first: number, end: number): Entry[] {
    const entries: Entry[] = [];
    for (let slot = first, at = 0; slot < end; at += table.length(slot++)) {
      const entry = decodeRecord(bytes, at, this.salt, this.cipher);
      if (entry?.index !== table.index(slot)) throw this.#lacks(table.index(slot));
      if (table.offset(slot) !== table.offset(first) + at) throw this.#badTable();
      entries.push(entry);
    }
    return entries;
  }

  #lacks(index: number): DamageError {
    return new DamageError(`${this.path} has no intact copy of entry ${index}`);
  }

  #badTable(): DamageError {
    return new DamageError(`${this.path} has a damaged table of contents`);
  }
}

/** The one whose range has the entry. They must be in order. */
export function segmentHolding(segments: readonly Segment[], index: number): Segment | undefined {
  for (let low = 0, high = segments.length; low < high;) {
    const middle = (low + high) >>> 1;
    const segment = segments[middle]!;
    if (index < segment.first) high = middle;
    else if (index > segment.last) low = middle + 1;
    else return segment;
  }
  return undefined;
}

function runEnd(
  table: SegmentIndex,
  first: number,
  maxCount: number,
  maxBytes: number,
  wanted: (index: number) => boolean,
): number {
  const limit = Math.min(table.count, first + maxCount);
  let end = first + 1;
  for (let bytes = table.length(first); end < limit && wanted(table.index(end)); end++) {
    bytes += table.length(end);
    if (bytes > maxBytes) break;
  }
  return end;
}
