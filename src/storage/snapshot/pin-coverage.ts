import type { Row } from '../disk/disk.js';
import { type Position, termIn } from '../log/entry.js';
import { type Segment, segmentHolding } from '../log/segment.js';
import { IndexSet, pinsIn } from '../rows/ref-counts.js';

/** The pinned entries that a node has yet to fetch. They all come after those that it has. */
export interface MissingEntries {
  readonly indexes: IndexSet;
  bytes: number;
}

/** Works out, from the rows of a checkpoint, how much of what they pin is in some segments. */
export class PinCoverage {
  readonly missing: MissingEntries = { indexes: new IndexSet(), bytes: 0 };
  readonly liveBytes = new Map<Segment, number>();
  /** The first pinned entry that is not there. None after it counts as held. */
  firstMissing = Infinity;
  readonly #segments: readonly Segment[];
  readonly #terms: readonly Position[] | undefined;
  /** The pins in the latest segment. */
  #run: { segment: Segment | undefined; indexes: number[] } = { segment: undefined, indexes: [] };

  /** For another node's rows, give its `terms`: an entry is the same only if its term is. */
  constructor(segments: readonly Segment[], terms?: readonly Position[]) {
    this.#segments = segments;
    this.#terms = terms;
  }

  /** In key order. */
  add(rows: readonly Row[]): void {
    for (const [index, bytes] of pinsIn(rows)) {
      if (index < this.firstMissing && this.#hold(index, bytes)) continue;
      this.missing.indexes.add(index);
      this.missing.bytes += bytes;
    }
  }

  #hold(index: number, bytes: number): boolean {
    const segment = segmentHolding(this.#segments, index);
    const terms = this.#terms;
    if (segment && (!terms || termIn(terms, index) === termIn(segment.terms, index))) {
      if (segment !== this.#run.segment) this.#run = { segment, indexes: [] };
      this.#run.indexes.push(index);
      this.liveBytes.set(segment, (this.liveBytes.get(segment) ?? 0) + bytes);
      return true;
    }
    this.firstMissing = index;
    // Only a segment without gaps can be cut short, so any other is given up whole.
    if (segment && segment === this.#run.segment && !segment.isDense) {
      for (const held of this.#run.indexes) this.missing.indexes.add(held);
      this.missing.bytes += this.liveBytes.get(segment)!;
      this.liveBytes.delete(segment);
    }
    return false;
  }
}
