import { PinPage } from '#gen/storage';
import type { Row } from '../disk/disk.js';
import { InvariantError } from '../disk/errors.js';
import type { Rows } from './rows.js';
import { valueOf } from './sealed-row.js';

const PAGE_ENTRIES = 256;
const PREFIX = '\0pins';

/** An entry that has become live (its size) or dead (minus its size). */
export type LiveChange = [index: number, bytes: number];

export function pageOf(index: number): number {
  return Math.floor(index / PAGE_ENTRIES);
}

export function pageKey(page: number): string {
  return PREFIX + page.toString(16).padStart(10, '0');
}

/** The entries that these sealed rows pin, with their sizes. Other rows are passed over. */
export function* pinsIn(rows: readonly Row[]): Generator<LiveChange> {
  for (const [key, sealed] of rows) {
    if (!key.startsWith(PREFIX)) continue;
    const first = Number.parseInt(key.slice(PREFIX.length), 16) * PAGE_ENTRIES;
    const { slots, sizes } = PinPage.decode(valueOf(sealed));
    for (let n = 0; n < slots.length; n++) yield [first + slots[n]!, sizes[n]!];
  }
}

/** Gives the size of an entry's record, or 0 if it is not pinned. It is quick for neighbours in turn. */
export function pinnedSizes(rows: Pick<Rows, 'get'>): (index: number) => number {
  let number = -1;
  let page: PinPage | undefined;
  return (index) => {
    if (pageOf(index) !== number) {
      number = pageOf(index);
      const value = rows.get(pageKey(number));
      page = value && PinPage.decode(value);
    }
    return page?.sizes[page.slots.indexOf(index % PAGE_ENTRIES)] ?? 0;
  };
}

export function pinnedBetween(rows: Pick<Rows, 'get'>, first: number, last: number): number[] {
  const indexes: number[] = [];
  for (let page = pageOf(first); page <= pageOf(last); page++) {
    const value = rows.get(pageKey(page));
    for (const slot of value ? PinPage.decode(value).slots : []) {
      const index = page * PAGE_ENTRIES + slot;
      if (index >= first && index <= last) indexes.push(index);
    }
  }
  return indexes;
}

/** A set of log indexes, at a bit each where they lie close together. */
export class IndexSet {
  readonly #words = new Map<number, number>();

  add(index: number): void {
    const word = Math.floor(index / 30);
    this.#words.set(word, (this.#words.get(word) ?? 0) | (1 << (index % 30)));
  }

  has(index: number): boolean {
    return ((this.#words.get(Math.floor(index / 30)) ?? 0) & (1 << (index % 30))) !== 0;
  }

  /** In the order in which they were added, which must be rising. */
  *after(index: number): Generator<number, undefined> {
    for (const word of this.#words.keys()) {
      for (let next = Math.max(word * 30, index + 1); next < (word + 1) * 30; next++) {
        if (this.has(next)) yield next;
      }
    }
  }
}

/** Changes to reference counts since the last checkpoint. Those that cancel out cost no row. */
export class RefCountChanges {
  readonly #counts = new Map<number, number>();

  add(index: number, count: number): void {
    const sum = (this.#counts.get(index) ?? 0) + count;
    if (sum === 0) this.#counts.delete(index);
    else this.#counts.set(index, sum);
  }

  clear(): void {
    this.#counts.clear();
  }

  flush(rows: Rows, sizeOfNew: (index: number) => number): LiveChange[] {
    const live: LiveChange[] = [];
    const indexes = Float64Array.from(this.#counts.keys()).sort();
    for (let start = 0, end = 0; start < indexes.length; start = end) {
      const page = pageOf(indexes[start]!);
      while (end < indexes.length && pageOf(indexes[end]!) === page) end++;
      const key = pageKey(page);
      const stored = rows.get(key);
      const before = stored ? PinPage.decode(stored) : new PinPage();
      const after = this.#merge(before, indexes.subarray(start, end), sizeOfNew, live);
      if (after.slots.length === 0) rows.delete(key);
      else rows.put(key, PinPage.encode(after).finish());
    }
    this.clear();
    return live;
  }

  #merge(
    page: PinPage,
    indexes: Float64Array,
    sizeOfNew: (index: number) => number,
    live: LiveChange[],
  ): PinPage {
    const slots = [...page.slots];
    const { counts, sizes } = page;
    let at = 0;
    for (const index of indexes) {
      const slot = index % PAGE_ENTRIES;
      while (at < slots.length && slots[at]! < slot) at++;
      const isNew = slots[at] !== slot;
      const count = (isNew ? 0 : counts[at]!) + this.#counts.get(index)!;
      if (count < 0) throw new InvariantError(`entry ${index} was unpinned more often than pinned`);
      if (isNew) {
        slots.splice(at, 0, slot);
        counts.splice(at, 0, count);
        sizes.splice(at, 0, sizeOfNew(index));
        live.push([index, sizes[at]!]);
      } else if (count === 0) {
        live.push([index, -sizes[at]!]);
        for (const list of [slots, counts, sizes]) list.splice(at, 1);
      } else {
        counts[at] = count;
      }
    }
    return new PinPage({ slots: Buffer.from(slots), counts, sizes });
  }
}
