import assert from 'node:assert/strict';
import { LRUCache } from 'lru-cache';
import type { DiskFile } from '../disk/disk.js';
import { DamageError, InvariantError } from '../disk/errors.js';
import type { FailStop } from '../disk/fail-stop.js';
import { ColdReader } from './cold-reader.js';
import type { Entry, Position } from './entry.js';
import { recordBytes } from './record.js';
import type { SegmentChain } from './segment-chain.js';
import { type Segment, segmentHolding } from './segment.js';
import { ENTRY_OVERHEAD_BYTES, Tail } from './tail.js';

/** A larger write keeps the disk long enough for this thread to do something else. */
const INLINE_BYTES = 96 * 1024;

export interface LogHost {
  onSynced(): void;
  appliedIndex(): number;
  isPinned(index: number): boolean;
}

interface Waiter {
  index: number;
  resolve(): void;
  reject(error: Error): void;
}

/** The Raft log. It changes in memory at once, and the disk follows, one write and sync at a time. */
export class Log {
  syncedIndex = 0;
  unsyncedBytes = 0;
  readonly cold: ColdReader;
  readonly #chain: SegmentChain;
  readonly #failStop: FailStop;
  readonly #host: LogHost;
  readonly #tail: Tail;
  readonly #older: LRUCache<number, Buffer>;
  /** An entry that is too large for the cache is still read many times running. */
  #lastRead: Entry | undefined;
  /** The first entry of each term. */
  #terms: Position[] = [];
  /** A truncation that has yet to reach the disk. */
  #cutAfter = Infinity;
  #writing = false;
  #stopped = false;
  #waiters: Waiter[] = [];
  /** While there are any, the next write is to start a new segment. */
  readonly #sealWaiters: Omit<Waiter, 'index'>[] = [];

  constructor(chain: SegmentChain, cacheBytes: number, failStop: FailStop, host: LogHost) {
    this.#chain = chain;
    this.#failStop = failStop;
    this.#host = host;
    // A longer tail outlives two minor collections under load, and then only a full one frees it.
    this.#tail = new Tail(1, (cacheBytes * 3) / 8);
    this.cold = new ColdReader(chain, this.#tail);
    this.#older = new LRUCache({
      maxSize: Math.ceil((cacheBytes * 5) / 8) || 1,
      sizeCalculation: (data) => data.length + ENTRY_OVERHEAD_BYTES,
    });
    this.reload();
  }

  get lastIndex(): number {
    return this.#tail.last;
  }

  /** Starts again from what the chain holds. Nothing may be waiting to be written. */
  reload(): void {
    const { compacted, segments, lastIndex } = this.#chain;
    const starts = segments.flatMap((segment) => segment.terms);
    this.#terms = [compacted, ...starts.filter((start) => start.index > compacted.index)];
    this.#tail.clear(lastIndex + 1);
    this.#older.clear();
    this.#lastRead = undefined;
    this.syncedIndex = lastIndex;
  }

  termAt(index: number): number | undefined {
    if (index < this.#chain.compacted.index || index > this.lastIndex) return undefined;
    let at = this.#terms.length - 1;
    while (this.#terms[at]!.index > index) at--;
    return this.#terms[at]!.term;
  }

  entries(first: number, last: number, maxBytes: number): Entry[] {
    assert(first > this.#chain.compacted.index, 'the entries have been compacted');
    const end = Math.min(last, this.lastIndex);
    if (first > end) return [];
    if (first >= this.#tail.first) return this.#tail.run(first, end, maxBytes);
    return this.#readRun(first, Math.min(end, this.#tail.first - 1), maxBytes);
  }

  read(index: number): Buffer {
    const cached = this.#tail.at(index)?.data ?? this.#older.get(index);
    if (cached) return cached;
    if (this.#lastRead?.index !== index) {
      this.#lastRead = this.#readRun(index, index, 0)[0]!;
      this.#older.set(index, this.#lastRead.data);
    }
    return this.#lastRead.data;
  }

  /** An entry that is after `compacted` or pinned. It is not cached. */
  entryAt(index: number): Entry {
    return this.#tail.at(index) ?? this.#readRun(index, index, 0)[0]!;
  }

  /** The bytes that an entry takes on disk. */
  sizeOf(index: number): number {
    const entry = this.#tail.at(index);
    if (entry) return recordBytes(entry);
    return this.#fromDisk(index, (segment, file) => segment.sizeOf(file, index));
  }

  append(entries: readonly Entry[]): void {
    this.#failStop.check();
    for (const entry of entries) {
      const { index, term } = entry;
      assert(index === this.lastIndex + 1, 'the entry does not follow the log');
      if (term !== this.#terms.at(-1)!.term) this.#terms.push({ index, term });
      this.#tail.push(entry);
      this.unsyncedBytes += entry.data.length;
    }
    this.#startWriting();
  }

  truncateAfter(index: number): void {
    this.#failStop.check();
    if (index >= this.lastIndex) return;
    this.unsyncedBytes -= this.#tailBytes(Math.max(index, this.syncedIndex), this.lastIndex);
    this.#tail.dropAfter(index);
    this.#older.clear();
    this.#lastRead = undefined;
    this.#terms = this.#terms.filter((start) => start.index <= index);
    this.#cutAfter = Math.min(this.#cutAfter, index);
    this.syncedIndex = Math.min(this.syncedIndex, index);
    for (const waiter of this.#waiters) waiter.index = Math.min(waiter.index, index);
    this.#startWriting();
  }

  async sync(index = this.lastIndex): Promise<void> {
    if (this.#writing) {
      await new Promise<void>((resolve, reject) => this.#waiters.push({ index, resolve, reject }));
    }
    this.#failStop.check();
  }

  /** Lets go of the entries in memory that there is no room for. */
  evict(): void {
    this.#tail.evict(this.syncedIndex, this.#host.appliedIndex());
  }

  /** Ends the segment that is being written, and starts another. */
  async seal(): Promise<void> {
    this.#failStop.check();
    this.#startWriting();
    await new Promise<void>((resolve, reject) => this.#sealWaiters.push({ resolve, reject }));
  }

  /** Finishes writing. After this, damage to the last write cannot be taken for a crash during it. */
  async stop(): Promise<void> {
    this.#stopped = true;
    await this.sync();
    await this.#failStop.guard(async () => {
      await this.#chain.writer.write([]);
      await this.#chain.writer.sync();
    });
  }

  #readRun(first: number, last: number, maxBytes: number): Entry[] {
    return this.#fromDisk(first, (segment, file) => segment.readRun(file, first, last, maxBytes));
  }

  #fromDisk<T>(index: number, read: (segment: Segment, file: DiskFile) => T): T {
    this.#failStop.check();
    const { segments, files, compacted } = this.#chain;
    const segment = segmentHolding(segments, index);
    try {
      if (!segment) throw new DamageError(`no segment holds entry ${index}`);
      return read(segment, files.fileOf(segment));
    } catch (error) {
      if (index > this.lastIndex || (index <= compacted.index && !this.#host.isPinned(index))) {
        throw this.#failStop.trip(
          new InvariantError(`entry ${index} was read, and nothing pins it`),
        );
      }
      throw this.#failStop.trip(segment ? files.blame(segment, error) : error);
    }
  }

  #tailBytes(after: number, last: number): number {
    let bytes = 0;
    for (let index = after + 1; index <= last; index++) bytes += this.#tail.at(index)!.data.length;
    return bytes;
  }

  #startWriting(): void {
    assert(!this.#stopped, 'the log is closed');
    if (this.#writing) return;
    this.#writing = true;
    // The caller first finishes its turn: it sends to followers, and may append more.
    void Promise.resolve().then(() => this.#writeAll());
  }

  get #hasWork(): boolean {
    const unwritten = this.#chain.lastIndex < this.lastIndex;
    return unwritten || this.#cutAfter !== Infinity || this.#sealWaiters.length > 0;
  }

  async #writeAll(): Promise<void> {
    try {
      while (this.#hasWork) {
        this.#failStop.check();
        const writing = this.#writeOnce();
        if (writing) await writing;
        if (this.#cutAfter === Infinity) this.#announce();
      }
      for (const waiter of this.#waiters.splice(0)) waiter.resolve();
    } catch (error) {
      const failure = this.#failStop.trip(error);
      for (const waiter of this.#waiters.splice(0)) waiter.reject(failure);
      for (const waiter of this.#sealWaiters.splice(0)) waiter.reject(failure);
    } finally {
      this.#writing = false;
    }
  }

  /** Undefined if it is done already. */
  #writeOnce(): Promise<void> | undefined {
    const { writer, lastIndex: written } = this.#chain;
    const cutAfter = this.#cutAfter;
    this.#cutAfter = Infinity;
    if (cutAfter < written) return this.#chain.roll(cutAfter);
    if (this.#sealWaiters.length > 0) {
      return this.#chain.roll(written).then(() => {
        for (const waiter of this.#sealWaiters.splice(0)) waiter.resolve();
      });
    }
    if (written === this.lastIndex) return undefined;
    const entries = writer.fitting(this.#tail.entries, written + 1 - this.#tail.first);
    if (entries.length === 0) return this.#chain.roll(written);
    if (this.unsyncedBytes <= INLINE_BYTES && writer.saveInline(entries)) return undefined;
    return writer.write(entries).then(() => writer.sync());
  }

  #announce(): void {
    const [before, synced] = [this.syncedIndex, this.#chain.lastIndex];
    this.unsyncedBytes -= this.#tailBytes(before, synced);
    this.syncedIndex = synced;
    this.evict();
    if (this.#waiters.length > 0) {
      for (const waiter of this.#waiters) if (waiter.index <= synced) waiter.resolve();
      this.#waiters = this.#waiters.filter((waiter) => waiter.index > synced);
    }
    if (synced > before) this.#host.onSynced();
  }
}
