import type { DiskFile, WithRoom } from '../disk/disk.js';
import { DamageError, isDiskFull } from '../disk/errors.js';
import type { Entry } from './entry.js';
import { encodeHeader, encodeRecord, END_MARK, HEADER_BYTES } from './record.js';
import { type KnownLogState, type Recovered, recoverRecords } from './recovery.js';
import { type Segment, SEGMENT_ENTRIES_MAX } from './segment.js';
import { SegmentIndex } from './segment-index.js';

/** Appends to one segment, one call at a time. */
export class SegmentWriter {
  readonly segment: Segment;
  readonly capacity: number;
  /** The file has been used before, so it takes its full length on the disk. */
  reused = false;
  readonly #file: DiskFile;
  readonly #withRoom: WithRoom;
  #open = true;

  constructor(segment: Segment, file: DiskFile, capacity: number, withRoom: WithRoom) {
    this.segment = segment;
    this.capacity = capacity;
    this.#file = file;
    this.#withRoom = withRoom;
    segment.unsealedTable = new SegmentIndex();
  }

  /** Those of the entries from `start` on that fit. An empty segment takes one of any size. */
  fitting(entries: readonly Entry[], start: number): Entry[] {
    let { bytes, count } = this.segment;
    let end = start;
    for (; end < entries.length && count < SEGMENT_ENTRIES_MAX; end++, count++) {
      bytes += this.segment.storedBytes(entries[end]!);
      if (bytes > this.capacity && count > 0) break;
    }
    return entries.slice(start, end);
  }

  /** With no entries, this rewrites the end mark, so that it vouches for the last write. */
  async write(entries: readonly Entry[]): Promise<void> {
    const start = this.segment.bytes;
    const buffers = this.#encode(entries);
    await this.#withRoom(() => this.#file.write(start, buffers));
    this.#add(entries);
  }

  sync(): Promise<void> {
    return this.#file.sync();
  }

  /** Writes and syncs on this thread. False if the disk is slow or full, and `write` must do it. */
  saveInline(entries: readonly Entry[]): boolean {
    if (!this.#file.syncsQuickly) return false;
    try {
      this.#file.writeSync(this.segment.bytes, Buffer.concat(this.#encode(entries)));
    } catch (error) {
      if (isDiskFull(error)) return false;
      throw error;
    }
    this.#add(entries);
    this.#file.syncInline();
    return true;
  }

  /** The segment counts as sealed only from `markSealed`. */
  async writeTable(): Promise<void> {
    const { tableOffset, unsealedTable } = this.segment;
    await this.#withRoom(() => this.#file.write(tableOffset, [unsealedTable!.encoded()]));
    await this.#file.sync();
  }

  markSealed(): void {
    this.segment.unsealedTable = undefined;
  }

  /** Gives back unused space. Only once the manifest no longer expects the file's full length. */
  shrink(): void {
    if (this.segment.bytes < this.capacity * 0.9) this.#file.resize(this.segment.sealedBytes);
  }

  /** Finds the records that an earlier run wrote. */
  async recover(known: KnownLogState): Promise<Recovered> {
    const { segment } = this;
    const bytes = await this.#file.read(0, this.#file.size());
    if (bytes.length < this.capacity) throw new DamageError(`${segment.path} has been cut short`);
    const recovered = recoverRecords(segment, bytes, known);
    const { lastWrite } = recovered;
    // After a failed sync the kernel shows these bytes, yet no longer means to write them.
    const unproven = bytes.subarray(lastWrite, segment.bytes + HEADER_BYTES);
    await this.#withRoom(() => this.#file.write(lastWrite, [unproven]));
    return recovered;
  }

  close(): void {
    if (this.#open) this.#file.close();
    this.#open = false;
  }

  #encode(entries: readonly Entry[]): Buffer[] {
    const { salt, cipher, bytes: start } = this.segment;
    const buffers: Buffer[] = [];
    for (const entry of entries) buffers.push(...encodeRecord(entry, salt, start, cipher));
    buffers.push(encodeHeader(END_MARK, salt, start));
    return buffers;
  }

  #add(entries: readonly Entry[]): void {
    for (const entry of entries) this.segment.add(entry, this.segment.storedBytes(entry));
  }
}
