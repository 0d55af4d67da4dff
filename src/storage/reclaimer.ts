import { isDiskFull } from '../disk/errors.js';
import { SegmentCopier } from '../log/segment-copier.js';
import type { Segment } from '../log/segment.js';
import { IndexSet, type LiveChange } from '../store/pins.js';
import type { Parts } from './parts.js';
import type { SnapshotSender } from './snapshot-sender.js';

/** This many small neighbours are merged even if little in them is dead. */
const MERGE_COUNT = 4;

const sum = (segments: readonly Segment[], field: 'bytes' | 'liveBytes'): number =>
  segments.reduce((bytes, segment) => bytes + segment[field], 0);

/** Raises the floor, frees dead segments below it, and rewrites sparse ones. */
export class Reclaimer {
  freed = 0;
  rewritten = 0;
  /** Open snapshots, each of which keeps the log after it. */
  readonly senders = new Set<SnapshotSender>();
  readonly #parts: Parts;
  #sparseBefore = new Set<Segment>();
  #changesDuringRewrite: (readonly LiveChange[])[] | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** For a checkpoint that has reached the disk. */
  account(changes: readonly LiveChange[]): void {
    for (const [index, bytes] of changes) this.#parts.chain.find(index).liveBytes += bytes;
    this.#changesDuringRewrite?.push(changes);
  }

  async free(): Promise<void> {
    const { chain } = this.#parts;
    const last = this.#lastToSink();
    const floor = last ? { index: last.last, term: last.terms.at(-1)!.term } : chain.floor;
    const dead = chain.segments.filter(
      (segment) => segment.first <= floor.index && segment.liveBytes === 0,
    );
    if (!last && dead.length === 0) return;
    this.freed += dead.length;
    await chain.reclaim(floor, dead, []);
  }

  /** `savesDone` resolves once all checkpoints so far have been through `account`. */
  async rewriteSparse(savesDone: () => Promise<void>, stopped: () => boolean): Promise<void> {
    for (const group of this.#sparseGroups()) {
      const live = sum(group, 'liveBytes');
      const worthIt = group.length >= MERGE_COUNT || sum(group, 'bytes') >= 2 * live;
      if (stopped()) return;
      if (worthIt && this.#parts.reserve.hasRoom(live)) await this.#rewrite(group, savesDone);
    }
  }

  /**
   * The floor rises only to free space. A backlog that is all live leaves it where it is, and a
   * follower can then catch up from the log however far behind it is.
   */
  #lastToSink(): Segment | undefined {
    const { chain, store, reserve, tuning } = this.#parts;
    const candidates = chain.segments.filter(
      ({ first, last, unsealedSlots }) =>
        first > chain.floor.index && last <= store.saved.index && !unsealedSlots,
    );
    const budget = reserve.spaceLow ? tuning.trailBytes / 8 : tuning.trailBytes;
    let excess = sum(candidates, 'bytes') - sum(candidates, 'liveBytes') - budget;
    if (reserve.spaceLow && excess + chain.files.heldBytes > tuning.segmentBytes) {
      for (const sender of this.senders) sender.close();
    }
    const limit = Math.min(...[...this.senders].map((sender) => sender.index));
    let sunk: Segment | undefined;
    for (const segment of candidates) {
      if (excess <= 0 || segment.last > limit) break;
      excess -= segment.bytes - segment.liveBytes;
      sunk = segment;
    }
    return sunk;
  }

  #sparseGroups(): Segment[][] {
    const { chain, tuning } = this.#parts;
    const groups: Segment[][] = [[]];
    const sparse = new Set<Segment>();
    let live = 0;
    for (const segment of chain.segments) {
      if (segment.first > chain.floor.index) break;
      const share = segment.liveBytes / Math.max(segment.bytes, tuning.segmentBytes / 4);
      if (share < 1 / 2) sparse.add(segment);
      // The head of a backlog that is being drained is sparse for a moment, and then dead.
      const due = share < 1 / 16 || (share < 1 / 2 && this.#sparseBefore.has(segment));
      live += segment.liveBytes;
      if (!due || live > tuning.segmentBytes) {
        groups.push([]);
        live = due ? segment.liveBytes : 0;
      }
      if (due) groups.at(-1)!.push(segment);
    }
    this.#sparseBefore = sparse;
    return groups.filter((group) => group.length > 0);
  }

  async #rewrite(candidates: Segment[], savesDone: () => Promise<void>): Promise<void> {
    const { chain, store, tuning, fuse } = this.#parts;
    const group = this.#stillInLog(candidates);
    const release = chain.files.hold(group);
    const copier = new SegmentCopier(chain.files);
    const copied = new IndexSet();
    const changes: (readonly LiveChange[])[] = (this.#changesDuringRewrite = []);
    let copies: Segment[];
    try {
      const sizeOf = store.pinnedSizes();
      const isPinned = (index: number): boolean => sizeOf(index) > 0;
      for await (const entries of chain.files.scan(group, tuning.chunkBytes, isPinned)) {
        for (const { index } of entries) copied.add(index);
        await copier.add(entries);
      }
      copies = await copier.finish();
      await savesDone();
    } catch (error) {
      if (!isDiskFull(error)) fuse.blow(error);
      return await copier.discard();
    } finally {
      this.#changesDuringRewrite = undefined;
      release();
    }
    for (const copy of copies) copy.liveBytes = copy.bytes;
    for (const [index, bytes] of changes.flat()) {
      if (copied.has(index)) copies.find((copy) => index <= copy.last)!.liveBytes += bytes;
    }
    this.rewritten += group.length;
    await chain.reclaim(chain.floor, this.#stillInLog(group), copies);
  }

  #stillInLog(segments: Segment[]): Segment[] {
    const inLog = new Set(this.#parts.chain.segments);
    return segments.filter((segment) => inLog.has(segment));
  }
}
