import { DamageError, isDiskFull } from './disk/errors.js';
import type { Position } from './log/entry.js';
import { SegmentCopier } from './log/segment-copier.js';
import type { Segment } from './log/segment.js';
import { IndexSet, type LiveChange } from './rows/ref-counts.js';
import type { OpenDirectory } from './open-directory.js';
import type { SnapshotReader } from './snapshot/reader.js';

/** This many small neighbours are merged even if little in them is dead. */
const MERGE_COUNT = 4;
/** What has not changed for this many rounds of upkeep has settled. */
const SETTLED_ROUNDS = 10;
/** A segment is rewritten if less of it is pinned: at once, on the second look, or once it has settled. */
const SPARSE = { atOnce: 1 / 16, soon: 1 / 2, settled: 4 / 5 };

const sum = (segments: readonly Segment[], field: 'contentBytes' | 'liveBytes'): number =>
  segments.reduce((bytes, segment) => bytes + segment[field], 0);

const deadBytes = (segments: readonly Segment[]): number =>
  sum(segments, 'contentBytes') - sum(segments, 'liveBytes');

const endOf = (segment: Segment): Position => segment.positionOf(segment.last);

/** Compacts the log, frees the dead segments behind that point, and rewrites sparse ones. */
export class Reclaimer {
  freed = 0;
  rewritten = 0;
  /** Open snapshots, each of which keeps the log after it. */
  readonly snapshots = new Set<SnapshotReader>();
  readonly #dir: OpenDirectory;
  #sparseBefore = new Set<Segment>();
  #round = 0;
  /** When each segment's live bytes last changed, or it was first seen. */
  readonly #changedIn = new WeakMap<Segment, number>();
  /** The segment being written, and when the one before it filled up. */
  #active: { segment: Segment | undefined; since: number } = { segment: undefined, since: 0 };
  #changesDuringRewrite: (readonly LiveChange[])[] | undefined;

  constructor(dir: OpenDirectory) {
    this.#dir = dir;
  }

  /** No segment has filled for a while, so what only serves speed can go. */
  get settled(): boolean {
    const { segment, since } = this.#active;
    return segment === this.#dir.chain.writer.segment && this.#round - since >= SETTLED_ROUNDS;
  }

  /** How much more should be free, for publishes to go on whatever the next checkpoints bring. */
  get shortfall(): number {
    const { reserve, tuning } = this.#dir;
    return 3 * reserve.targetBytes + 2 * tuning.segmentBytes - reserve.availableBytes;
  }

  /** For a checkpoint that has reached the disk. */
  account(changes: readonly LiveChange[]): void {
    for (const [index, bytes] of changes) {
      const segment = this.#dir.chain.find(index);
      segment.liveBytes += bytes;
      this.#changedIn.set(segment, this.#round);
    }
    this.#changesDuringRewrite?.push(changes);
  }

  free(): Promise<void> {
    return this.#freeThrough(this.#lastToCompact());
  }

  /** Gives up the trail as far as the end of this segment. False if the log cannot be compacted that far. */
  async compactThrough(segment: Segment): Promise<boolean> {
    const { chain, store } = this.#dir;
    if (segment.first <= chain.compacted.index || segment.last > store.saved.index) return false;
    for (const snapshot of this.snapshots) if (snapshot.index < segment.last) snapshot.close();
    await this.#freeThrough(segment);
    return true;
  }

  /** Starts a round of upkeep. `seal` ends the segment being written, so that it too can be freed. */
  async startRound(seal: () => Promise<void>): Promise<void> {
    const { chain, reserve, tuning } = this.#dir;
    const { segment, reused } = chain.writer;
    this.#round++;
    if (segment !== this.#active.segment) this.#active = { segment, since: this.#round };
    await chain.files.deleteUnwanted(this.settled || this.shortfall > 0);
    if (!this.settled && !reserve.spaceLow) return;
    const trail = reserve.spaceLow ? tuning.trailBytes / 8 : tuning.trailBytes / 2;
    if (!reused && deadBytes([segment]) <= Math.max(trail, tuning.segmentBytes / 8)) return;
    await seal();
    this.#active.segment = chain.writer.segment;
  }

  /** `savesDone` resolves once all checkpoints so far have been through `account`. */
  async rewriteSparse(savesDone: () => Promise<void>, stopped: () => boolean): Promise<void> {
    for (const group of this.#sparseGroups()) {
      const live = sum(group, 'liveBytes');
      const worthIt =
        group.length >= MERGE_COUNT || live < SPARSE.settled * sum(group, 'contentBytes');
      if (stopped()) return;
      if (worthIt && this.#dir.reserve.makeRoom(live)) await this.#rewrite(group, savesDone);
    }
  }

  async #freeThrough(last: Segment | undefined): Promise<void> {
    const { chain } = this.#dir;
    const compacted = last ? endOf(last) : chain.compacted;
    const dead = chain.segments.filter(
      (segment) => segment.first <= compacted.index && segment.liveBytes === 0,
    );
    if (!last && dead.length === 0) return;
    this.freed += dead.length;
    await chain.reclaim(compacted, dead, []);
  }

  /**
   * The log is compacted only to free space. A backlog that is all live leaves it whole, and a
   * follower can then catch up from the log however far behind it is.
   */
  #lastToCompact(): Segment | undefined {
    const { chain, store, reserve, tuning } = this.#dir;
    const { trailBytes, segmentBytes } = tuning;
    const candidates = chain.segments.filter(
      ({ first, last, unsealedTable }) =>
        first > chain.compacted.index && last <= store.saved.index && !unsealedTable,
    );
    const dead = deadBytes(candidates);
    // Once settled, the trail is to cover all else that is dead too.
    const others = this.settled ? deadBytes([chain.writer.segment]) + trailBytes / 8 : 0;
    const forRoom = Math.min(this.shortfall, dead - trailBytes / 8);
    let excess = Math.max(Math.min(dead, dead + others - trailBytes), forRoom);
    // A snapshot can be resumed, so it gives way before publishes would have to.
    const pressed = this.shortfall > reserve.targetBytes;
    if (pressed && excess + chain.files.heldBytes > segmentBytes) {
      for (const snapshot of this.snapshots) snapshot.close();
    }
    const limit = Math.min(...[...this.snapshots].map((snapshot) => snapshot.index));
    let chosen: Segment | undefined;
    for (const segment of candidates) {
      if (excess <= 0 || segment.last > limit) break;
      excess -= deadBytes([segment]);
      chosen = segment;
    }
    return chosen;
  }

  #sparseGroups(): Segment[][] {
    const { chain, reserve, tuning } = this.#dir;
    const groupBytes = Math.min(tuning.segmentBytes, reserve.availableBytes / 2);
    const groups: Segment[][] = [[]];
    const sparse = new Set<Segment>();
    let live = 0;
    for (const segment of chain.segments) {
      if (segment.first > chain.compacted.index) break;
      const share = segment.liveBytes / Math.max(segment.contentBytes, tuning.segmentBytes / 4);
      if (share < SPARSE.soon) sparse.add(segment);
      const due = share < this.#shareToKeep(segment) && !chain.files.damaged.has(segment);
      live += segment.liveBytes;
      if (!due || live > groupBytes) {
        groups.push([]);
        live = due ? segment.liveBytes : 0;
      }
      if (due) groups.at(-1)!.push(segment);
    }
    this.#sparseBefore = sparse;
    return groups.filter((group) => group.length > 0);
  }

  /** The head of a backlog that is being drained is sparse for a moment, and then dead. */
  #shareToKeep(segment: Segment): number {
    if (!this.#changedIn.has(segment)) this.#changedIn.set(segment, this.#round);
    const unchangedRounds = this.#round - this.#changedIn.get(segment)!;
    const { reserve, manifest } = this.#dir;
    const urgent = reserve.spaceLow && (unchangedRounds > 1 || manifest.state.incomplete);
    if (urgent || unchangedRounds >= SETTLED_ROUNDS) return SPARSE.settled;
    return this.#sparseBefore.has(segment) ? SPARSE.soon : SPARSE.atOnce;
  }

  async #rewrite(candidates: Segment[], savesDone: () => Promise<void>): Promise<void> {
    const { chain, store, tuning, failStop } = this.#dir;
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
      // After a failed save the counts would differ, which is no damage.
      failStop.check();
    } catch (error) {
      if (!isDiskFull(error)) failStop.trip(error);
      return await copier.discard();
    } finally {
      this.#changesDuringRewrite = undefined;
      release();
    }
    for (const copy of copies) copy.liveBytes = copy.contentBytes;
    for (const [index, bytes] of changes.flat()) {
      if (copied.has(index)) copies.find((copy) => index <= copy.last)!.liveBytes += bytes;
    }
    if (sum(copies, 'liveBytes') !== sum(group, 'liveBytes')) {
      await copier.discard();
      // A damaged table has made the scan pass over an entry.
      const damage = new DamageError(`${group[0]!.path} or a neighbour lacks a pinned entry`);
      for (const segment of group) chain.files.tolerate(segment, damage);
      return;
    }
    this.rewritten += group.length;
    await chain.reclaim(chain.compacted, this.#stillInLog(group), copies);
  }

  #stillInLog(segments: Segment[]): Segment[] {
    const inLog = new Set(this.#dir.chain.segments);
    return segments.filter((segment) => inLog.has(segment));
  }
}
