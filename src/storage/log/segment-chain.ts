import { LogLayout } from '#gen/storage';
import { DamageError } from '../disk/errors.js';
import type { Position } from './entry.js';
import type { SegmentFiles } from './segment-files.js';
import type { SegmentWriter } from './segment-writer.js';
import { type Segment, segmentHolding } from './segment.js';

/** Makes a layout durable. Files change only before it lists them or after it has ceased to. */
export type SaveLayout = (layout: LogLayout) => Promise<void>;

/** The segments that make up the log on disk. Each change of them is one change of the manifest. */
export class SegmentChain {
  readonly files: SegmentFiles;
  /** In order. The last one is being written. */
  segments: Segment[];
  compacted: Position;
  writer: SegmentWriter;
  readonly #save: SaveLayout;

  /** Opens the last file. Call `recover` and then `roll` before writing. */
  constructor(files: SegmentFiles, layout: LogLayout, save: SaveLayout) {
    this.files = files;
    this.#save = save;
    this.compacted = { index: layout.compactedIndex, term: layout.compactedTerm };
    this.segments = layout.segments.map((record) => files.adopt(record));
    let next = this.compacted.index + 1;
    for (const segment of this.segments) {
      if (segment !== this.segments.at(-1)) files.checkLength(segment);
      if (segment.first <= this.compacted.index) continue;
      if (segment.first !== next || !segment.isDense) {
        throw new DamageError(`the log has a gap at entry ${next}`);
      }
      next = segment.last + 1;
    }
    this.writer = files.reopen(this.segments.at(-1)!, layout.capacity);
  }

  static async create(files: SegmentFiles): Promise<LogLayout> {
    const writer = await files.createActive(1);
    writer.close();
    return new LogLayout({ segments: [writer.segment.describe()], capacity: writer.capacity });
  }

  get lastIndex(): number {
    return this.writer.segment.last;
  }

  find(index: number): Segment {
    const segment = segmentHolding(this.segments, index);
    if (segment) return segment;
    throw new DamageError(`no segment holds entry ${index}`);
  }

  /** Finds the end of the log. True if a bad end had to be left out. */
  async recover(syncedIndex: number): Promise<boolean> {
    const previous = this.segments.at(-2);
    const follows = previous && previous.last > this.compacted.index;
    const previousTerm = follows ? previous.terms.at(-1)!.term : this.compacted.term;
    const { trimmed, damage } = await this.writer.recover({ previousTerm, syncedIndex });
    if (damage) this.files.tolerate(this.writer.segment, damage);
    return trimmed;
  }

  /** Seals the last segment and starts another after `last`. Entries past `last` are dropped. */
  async roll(last: number): Promise<void> {
    const sealed = this.writer;
    await sealed.writeTable();
    this.writer = await this.files.createActive(last + 1);
    try {
      sealed.markSealed();
      const dropped = this.segments.filter((segment) => segment.first > last);
      this.segments = this.segments.filter((segment) => segment.first <= last);
      const end = this.segments.at(-1);
      if (end && end.last > last) end.dropAfter(last);
      this.segments.push(this.writer.segment);
      await this.#saveLayout();
      // A freed file may already be in use again.
      if (!sealed.segment.retired) sealed.shrink();
      await this.files.retire(dropped);
    } finally {
      sealed.close();
    }
  }

  /** Moves `compacted`, and swaps segments for copies of what is live in them. */
  async reclaim(compacted: Position, old: readonly Segment[], copies: Segment[]): Promise<void> {
    const leaving = new Set(old);
    this.compacted = compacted;
    this.segments = this.segments
      .filter((segment) => !leaving.has(segment))
      .concat(copies)
      .sort((a, b) => a.first - b.first);
    await this.#saveLayout();
    await this.files.retire(old);
  }

  /** Makes these the whole log. Some may be in it already. The change in memory is made at once. */
  async replace(compacted: Position, segments: Segment[], writer: SegmentWriter): Promise<void> {
    this.writer.close();
    this.writer = writer;
    const kept = new Set(segments);
    const old = this.segments.filter((segment) => !kept.has(segment));
    this.segments = [];
    await this.reclaim(compacted, old, [...segments, writer.segment]);
  }

  #saveLayout(): Promise<void> {
    return this.#save(
      new LogLayout({
        compactedIndex: this.compacted.index,
        compactedTerm: this.compacted.term,
        segments: this.segments.map((segment) => segment.describe()),
        capacity: this.writer.capacity,
      }),
    );
  }
}
