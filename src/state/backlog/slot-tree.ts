import type { Table } from '#gen/state';
import { PAGE_SLOTS, type Slots } from './page-codec.js';
import { Chapter, Page, type Pager } from './pager.js';
import type { ScannedSlot, Slot } from './slot.js';
import { decodeSummaries, encodeSummaries, Summary } from './summary.js';

const CHAPTER_PAGES = 256;
const CHAPTER_SLOTS = CHAPTER_PAGES * PAGE_SLOTS;

export interface Search {
  readonly states: number;
  /** Only slots of this priority or higher; -1 for any. It goes with the ready state. */
  readonly priority: number;
  /** Only slots that are due by then; Infinity for any. */
  readonly dueBy: number;
  /** The first position to look at. */
  readonly from: number;
  /** In messages. */
  readonly limit: number;
  /** Whether what is found may be runs. */
  readonly inRuns: boolean;
}

/**
 * A backlog's slots by position: a root of chapters, chapters of pages, pages of slots. Each level
 * summarizes the one below, so the next ready slot and the next timer are found by exact-key reads.
 */
export class SlotTree {
  private readonly chapters: Chapter[];
  private readonly total = new Summary();
  private stale = true;
  /** Where the last lookup ended, since the next is mostly close by. */
  private chapter: Chapter | undefined;
  private page: Page | undefined;

  constructor(
    private readonly pager: Pager,
    private readonly backlogId: number,
    chapters: Table | null,
  ) {
    this.chapters = decodeSummaries(chapters, (number) => new Chapter(backlogId, number, true));
  }

  get summary(): Summary {
    if (this.stale) this.summarize();
    return this.total;
  }

  encode(): Table {
    this.summarize();
    return encodeSummaries(this.chapters);
  }

  /** The message at a position, with up to `limit` of its run. */
  get(position: number, limit: number): Slot | undefined {
    return this.seek(position, false) && this.pager.carve(this.page!, position % PAGE_SLOTS, limit);
  }

  /** The slot or the whole run that has a position. */
  peek(position: number): Slot | undefined {
    return this.seek(position, false)?.[position % PAGE_SLOTS];
  }

  /** `farBack` says that many others wait ahead of it. */
  add(slot: Slot, farBack: boolean): void {
    const room = PAGE_SLOTS - (slot.position % PAGE_SLOTS);
    if (slot.count > room) this.add(slot.splitOff(room), farBack);
    this.seek(slot.position, true);
    const page = this.page!;
    this.pager.put(page, slot);
    page.summary.addSlot(slot);
    if (farBack && slot.end % PAGE_SLOTS === 0) this.pager.rest(page);
    this.markChanged(page);
  }

  /** Call this for any slot that is changed. */
  change(slot: Slot): void {
    this.seek(slot.position, false);
    const page = this.page!;
    if (page.stale) return;
    page.stale = true;
    this.markChanged(page);
  }

  delete(slot: Slot): void {
    this.change(slot);
    this.pager.takeOut(this.page!, slot);
  }

  /** For a slot that is done with but kept. That comes mostly in order, so its page's last ends the page. */
  retire(slot: Slot): void {
    if (slot.end % PAGE_SLOTS === 0 && this.seek(slot.position, false)) this.pager.rest(this.page!);
  }

  /** In order of position. */
  find(search: Search): Slot[] {
    const found: Slot[] = [];
    let left = search.limit;
    if (left <= 0 || !mayHold(this.summary, search)) return found;
    for (const chapter of this.chapters) {
      if ((chapter.number + 1) * CHAPTER_SLOTS <= search.from || !mayHold(chapter.summary, search))
        continue;
      for (const page of this.pager.pagesOf(chapter)) {
        if ((page.number + 1) * PAGE_SLOTS <= search.from || !mayHold(page.summary, search))
          continue;
        left = this.collect(page, search, left, found);
        if (left === 0) return found;
      }
    }
    return found;
  }

  /** Shows slots in order, until `visit` gives false. It passes over those with a lower timestamp. */
  scan(from: number, timestamp: number, visit: (slot: ScannedSlot) => boolean): void {
    const sift = (slot: ScannedSlot): boolean =>
      slot.position < from || slot.timestamp < timestamp || visit(slot);
    if (this.summary.topTimestamp < timestamp) return;
    for (const chapter of this.chapters) {
      if ((chapter.number + 1) * CHAPTER_SLOTS <= from || chapter.summary.topTimestamp < timestamp)
        continue;
      for (const page of this.pager.pagesOf(chapter)) {
        if ((page.number + 1) * PAGE_SLOTS <= from || page.summary.topTimestamp < timestamp)
          continue;
        if (!this.pager.scan(page, sift)) return;
      }
    }
  }

  /** Gives what is left of the limit. */
  private collect(page: Page, search: Search, left: number, found: Slot[]): number {
    const slots = this.pager.slotsOf(page);
    const first = page.number * PAGE_SLOTS;
    let at = search.from > first + page.start ? search.from % PAGE_SLOTS : page.start;
    while (at < slots.length && left !== 0) {
      let slot = slots[at];
      if (slot && matches(slot, search)) {
        found.push((slot = this.pager.carve(page, at, search.inRuns ? left : 1)!));
        left -= slot.count;
      }
      at = slot ? (slot.position % PAGE_SLOTS) + slot.count : at + 1;
    }
    return left;
  }

  private markChanged(page: Page): void {
    const chapter = this.chapter!;
    this.pager.markDirty(page);
    this.pager.markDirty(chapter);
    this.stale = chapter.stale = true;
  }

  /** Moves `chapter` and `page` to a position, and gives that page's slots. */
  private seek(position: number, create: boolean): Slots | undefined {
    const { page } = this;
    const offset = page ? position - page.number * PAGE_SLOTS : -1;
    const near = offset >= 0 && offset < PAGE_SLOTS ? page!.content : undefined;
    return near ?? this.seekPage(Math.floor(position / PAGE_SLOTS), create);
  }

  private seekPage(pageNumber: number, create: boolean): Slots | undefined {
    this.page = undefined;
    const chapterNumber = Math.floor(pageNumber / CHAPTER_PAGES);
    this.chapter = withNumber(this.chapters, chapterNumber);
    if (!this.chapter) {
      if (!create) return undefined;
      this.chapters.push((this.chapter = new Chapter(this.backlogId, chapterNumber, false)));
    }
    const pages = this.pager.pagesOf(this.chapter);
    this.page = withNumber(pages, pageNumber);
    if (!this.page) {
      if (!create) return undefined;
      pages.push((this.page = new Page(this.backlogId, pageNumber, false)));
      this.pager.charge(this.chapter, 1);
    }
    return this.pager.slotsOf(this.page);
  }

  private summarize(): void {
    for (const chapter of this.chapters) {
      if (!chapter.stale) continue;
      const pages = this.pager.pagesOf(chapter);
      for (const page of pages) if (page.stale) page.summarize();
      this.pager.charge(chapter, -this.combine(pages, chapter.summary));
      chapter.stale = false;
    }
    this.combine(this.chapters, this.total);
    this.stale = false;
  }

  /** Sums the parts up, drops the empty ones, and says how many those were. */
  private combine(parts: (Page | Chapter)[], into: Summary): number {
    into.clear();
    let kept = 0;
    for (const part of parts) {
      if (part.summary.states === 0) {
        this.pager.discard(part);
      } else {
        into.add(part.summary);
        parts[kept++] = part;
      }
    }
    const dropped = parts.length - kept;
    if (dropped > 0) parts.length = kept;
    return dropped;
  }
}

function mayHold(summary: Summary, search: Search): boolean {
  return (
    (summary.states & search.states) !== 0 &&
    summary.topPriority >= search.priority &&
    summary.dueTime <= search.dueBy
  );
}

function matches(slot: Slot, search: Search): boolean {
  return (
    slot.isIn(search.states) &&
    slot.priority >= search.priority &&
    (search.dueBy === Infinity || slot.dueTime <= search.dueBy)
  );
}

function withNumber<Part extends { readonly number: number }>(
  parts: Part[],
  number: number,
): Part | undefined {
  let low = 0;
  let high = parts.length - 1;
  while (low <= high) {
    const middle = (low + high) >> 1;
    const part = parts[middle]!;
    if (part.number === number) return part;
    if (part.number < number) low = middle + 1;
    else high = middle - 1;
  }
  return undefined;
}
