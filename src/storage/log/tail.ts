import type { Entry } from './entry.js';

/** About what an entry costs in memory besides its data. */
export const ENTRY_OVERHEAD_BYTES = 256;

/** Entries that have yet to be applied may take this many times the usual room. */
const UNAPPLIED_TIMES = 16;

/** The newest entries, in memory: all that are not yet synced, and as many more as fit. */
export class Tail {
  readonly entries: Entry[] = [];
  first: number;
  readonly #bytesMax: number;
  #bytes = 0;

  constructor(first: number, bytesMax: number) {
    this.first = first;
    this.#bytesMax = bytesMax;
  }

  get last(): number {
    return this.first + this.entries.length - 1;
  }

  at(index: number): Entry | undefined {
    return index >= this.first ? this.entries[index - this.first] : undefined;
  }

  run(first: number, last: number, maxBytes: number): Entry[] {
    let end = first + 1;
    for (let bytes = this.at(first)!.data.length; end <= last; end++) {
      bytes += this.at(end)!.data.length;
      if (bytes > maxBytes) break;
    }
    return this.entries.slice(first - this.first, end - this.first);
  }

  push(entry: Entry): void {
    this.entries.push(entry);
    this.#bytes += costOf(entry);
  }

  dropAfter(index: number): void {
    while (this.entries.length > 0 && this.last > index) this.#bytes -= costOf(this.entries.pop()!);
    if (this.entries.length === 0) this.first = index + 1;
  }

  clear(first: number): void {
    this.dropAfter(0);
    this.first = first;
  }

  /** An entry that is dropped before it is applied is only read again a moment later. */
  evict(synced: number, applied: number): void {
    this.#shrinkTo(this.#bytesMax, Math.min(synced, applied));
    this.#shrinkTo(UNAPPLIED_TIMES * this.#bytesMax, synced);
  }

  #shrinkTo(bytesMax: number, last: number): void {
    if (this.#bytes <= bytesMax || this.first > last) return;
    // An eighth at a time, as each eviction moves all the rest.
    let count = 0;
    while (this.#bytes > (bytesMax * 7) / 8 && this.first + count <= last) {
      this.#bytes -= costOf(this.entries[count++]!);
    }
    this.entries.splice(0, count);
    this.first += count;
  }
}

function costOf(entry: Entry): number {
  return entry.data.length + ENTRY_OVERHEAD_BYTES;
}
