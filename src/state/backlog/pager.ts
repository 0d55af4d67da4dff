import { Table } from '#gen/state';
import type { Rows } from '../../storage/rows/rows.js';
import { ROW } from '../row-keys.js';
import { KeyTails } from './key-tails.js';
import { decodePage, encodePage, PAGE_SLOTS, scanPage, type Slots } from './page-codec.js';
import type { ScannedSlot, Slot } from './slot.js';
import { decodeSummaries, encodeSummaries, Summary } from './summary.js';

/** The cache is weighed in slots. A page's array takes about as much as this many. */
const PAGE_WEIGHT = 6;
/** And the extents of this many messages as much as one. */
const EXTENTS_PER_SLOT = 16;

/** A page of slots, or a chapter of pages: one row, loaded on demand. */
class Part<Content> {
  readonly summary = new Summary();
  content: Content | undefined = undefined;
  /** The summary is out of date. */
  stale = false;
  /** It differs from its row. */
  dirty = false;
  /** The bytes of a dirty page that had to leave the cache before a flush. */
  packed: Uint8Array | undefined = undefined;
  /** Its share of the cache. */
  weight = 0;

  constructor(
    readonly backlogId: number,
    readonly number: number,
    /** Whether it has a row. */
    public stored: boolean,
  ) {}
}

export class Page extends Part<Slots> {
  /** Its content has only holes before this place. */
  start = 0;

  /** Fills the places of a slot, or empties them. */
  set({ position, count }: Slot, value: Slot | undefined): void {
    const slots = this.content!;
    const first = position % PAGE_SLOTS;
    for (let at = first; at < first + count; at++) slots[at] = value;
    if (first < this.start) this.start = first;
  }

  summarize(): void {
    const { summary } = this;
    const slots = this.content!;
    summary.clear();
    while (this.start < slots.length && slots[this.start] === undefined) this.start++;
    for (let at = this.start; at < slots.length; at += slots[at]?.count ?? 1) {
      const slot = slots[at];
      if (slot !== undefined) summary.addSlot(slot);
    }
    this.stale = false;
  }
}

export class Chapter extends Part<Page[]> {}

/** Moves the parts of all backlogs between memory and their rows, and bounds what is in memory. */
export class Pager {
  readonly keys: KeyTails;
  /** What slots have let go of in the entries up to `lastEntry`. Local to a node: apply never reads it. */
  readonly released = { lastEntry: 0, slots: 0, bytes: 0 };
  /** From level 2, a backlog counts all that its messages store, and not only their bodies. */
  countsEnvelopes = false;
  private readonly loaded = new Set<Page | Chapter>();
  private readonly dirty = new Set<Page | Chapter>();
  private readonly deleted = new Set<string>();
  private readonly resting: Page[] = [];
  private weight = 0;
  /** Of the dirty pages that have left the cache since the last flush. */
  private packedBytes = 0;
  /** Neighbouring messages share an entry, so their references are counted together. */
  private pinnedEntry = 0;
  private pinCount = 0;

  constructor(
    private readonly rows: Rows,
    private readonly cacheSlots: number,
  ) {
    this.keys = new KeyTails(rows);
  }

  get changes(): number {
    return this.dirty.size + this.deleted.size + this.keys.size + (this.packedBytes >> 9);
  }

  slotsOf(page: Page): Slots {
    if (page.content) return page.content;
    const bytes = page.packed ?? (page.stored ? this.read(page) : undefined);
    this.packedBytes -= page.packed?.length ?? 0;
    page.packed = undefined;
    page.content = bytes ? decodePage(bytes) : [];
    this.loaded.add(page);
    let weight = PAGE_WEIGHT + ((bytes?.length ?? 0) >> 7);
    for (let at = 0, slot; at < page.content.length; at += slot?.count ?? 1)
      if ((slot = page.content[at])) weight += weightOf(slot);
    this.charge(page, weight);
    return page.content;
  }

  put(page: Page, slot: Slot): void {
    page.set(slot, slot);
    this.charge(page, weightOf(slot));
  }

  takeOut(page: Page, slot: Slot): void {
    page.set(slot, undefined);
    // Compaction gives a slot its key after it has been weighed.
    this.charge(page, -Math.min(weightOf(slot), page.weight - PAGE_WEIGHT));
  }

  /** The slot at a place of a loaded page, cut out of its run so that it starts there and has at most `limit`. */
  carve(page: Page, at: number, limit: number): Slot | undefined {
    const slot = page.content![at];
    if (slot === undefined || slot.count === 1) return slot;
    const before = at - (slot.position % PAGE_SLOTS);
    if (before > 0) this.put(page, slot.splitOff(before));
    if (limit < slot.count) this.put(page, slot.splitOff(limit));
    return page.content![at];
  }

  /** For a reader, which must not change the slots, nor push busy pages out of the cache. */
  scan(page: Page, visit: (slot: ScannedSlot) => boolean): boolean {
    if (!page.content) return scanPage(page.packed ?? this.read(page), visit);
    return page.content.every((slot, at) => !slot || visit(this.carve(page, at, 1)!));
  }

  pagesOf(chapter: Chapter): Page[] {
    if (chapter.content) return chapter.content;
    const table = chapter.stored ? Table.decode(this.read(chapter)) : null;
    chapter.content = decodeSummaries(table, (number) => new Page(chapter.backlogId, number, true));
    this.loaded.add(chapter);
    this.charge(chapter, 2 + chapter.content.length);
    return chapter.content;
  }

  charge(part: Page | Chapter, weight: number): void {
    part.weight += weight;
    this.weight += weight;
  }

  markDirty(part: Page | Chapter): void {
    if (part.dirty) return;
    part.dirty = true;
    this.dirty.add(part);
  }

  /** For a part that has become empty. */
  discard(part: Page | Chapter): void {
    this.unload(part);
    this.dirty.delete(part);
    if (part.stored) this.deleted.add(keyOf(part));
  }

  pin(entry: number, count: number): void {
    if (entry !== this.pinnedEntry) {
      this.settlePins();
      this.pinnedEntry = entry;
    }
    this.pinCount += count;
  }

  release({ entry, length, count }: Slot): void {
    this.pin(entry, -count);
    if (entry > this.released.lastEntry) return;
    this.released.slots += count;
    this.released.bytes += length;
  }

  settlePins(): void {
    if (this.pinCount !== 0) this.rows.pin(this.pinnedEntry, this.pinCount);
    this.pinCount = 0;
  }

  /** The page will not be needed soon. Its slots then go while they are cheap to collect. */
  rest(page: Page): void {
    this.resting.push(page);
  }

  /** Brings the cache within its bound. No slot that was fetched before may be changed afterwards. */
  trim(): void {
    for (let page; (page = this.resting.pop());) if (page.content) this.evict(page);
    if (this.weight <= this.cacheSlots) return;
    for (const part of this.loaded) {
      if (this.weight <= this.cacheSlots * 0.75) return;
      if (part instanceof Page) this.evict(part);
      else if (!part.dirty) this.unload(part);
    }
  }

  /** Every summary must be fresh. */
  flush(): void {
    for (const part of this.dirty) {
      const key = keyOf(part);
      const bytes =
        part instanceof Page
          ? (part.packed ?? encodePage(part.content ?? []))
          : Table.encode(encodeSummaries(part.content ?? [])).finish();
      const replacesDeleted = this.deleted.delete(key);
      this.rows.put(key, bytes, !part.stored && !replacesDeleted);
      part.stored = true;
      part.dirty = false;
      part.packed = undefined;
    }
    for (const key of this.deleted) this.rows.delete(key);
    this.packedBytes = 0;
    this.dirty.clear();
    this.deleted.clear();
    this.keys.flush();
  }

  private evict(page: Page): void {
    if (page.dirty) {
      if (page.stale) page.summarize();
      page.packed = encodePage(page.content ?? []);
      this.packedBytes += page.packed.length;
    }
    this.unload(page);
  }

  private unload(part: Page | Chapter): void {
    // A chapter gets new page objects when it is loaded again, so the old ones must not be used.
    if (part instanceof Chapter) for (const page of part.content ?? []) this.unload(page);
    this.loaded.delete(part);
    this.charge(part, -part.weight);
    part.content = undefined;
  }

  private read(part: Page | Chapter): Buffer {
    const bytes = this.rows.get(keyOf(part));
    if (!bytes) throw new Error(`The state row ${keyOf(part)} is missing.`);
    return bytes;
  }
}

function weightOf({ key, extents }: Slot): number {
  return 1 + (key.length >> 7) + (extents ? Math.ceil(extents.count / EXTENTS_PER_SLOT) : 0);
}

function keyOf(part: Page | Chapter): string {
  return `${part instanceof Page ? ROW.page : ROW.chapter}${part.backlogId}/${part.number}`;
}
