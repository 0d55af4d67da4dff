import assert from 'node:assert/strict';
import { join } from 'node:path';
import { IdentityRecord, Phase } from '#gen/storage';
import { DamagedEntryError } from './disk/errors.js';
import { keysOf } from './disk/keyring.js';
import type { Entry, Position } from './log/entry.js';
import { Log } from './log/log.js';
import { type Segment, segmentHolding } from './log/segment.js';
import type { Save } from './rows/row-store.js';
import type { Rows } from './rows/rows.js';
import { Backfill } from './snapshot/backfill.js';
import { backupOf } from './snapshot/backup.js';
import { removeSetAside, rowsPath } from './directory.js';
import { FORMAT } from './manifest.js';
import { install } from './snapshot/install.js';
import { SegmentRepair, type SegmentRepairHost } from './segment-repair.js';
import type { StorageOptions } from './options.js';
import type { OpenDirectory } from './open-directory.js';
import { Reclaimer } from './reclaimer.js';
import { Rekeyer } from './rekeyer.js';
import { Scrubber } from './scrubber.js';
import { SnapshotWriter, type StagedSnapshot } from './snapshot/writer.js';
import { SnapshotReader } from './snapshot/reader.js';
import type {
  Checkpoint,
  FetchEntries,
  Identity,
  IncomingEntries,
  IncomingSnapshot,
  OutgoingSnapshot,
  Pinned,
  Storage,
  StorageFigures,
  Vote,
} from './storage.js';

const PENDING_SAVES_MAX = 2;
const CHECKPOINTS_PER_DISK = 32;
/** Adding up the files costs a system call for each, so only some calls of `maintain` do it. */
const MEASURE_EVERY = 4;
/** These lie in the root group's directory, and hold groups that count for themselves. */
const OTHER_GROUPS = ['shards', 'workers'];

/** More than LevelDB writes in one step of a compaction. */
const COMPACTION_BYTES = 16 * 1024 * 1024;

const ignore = (): void => {};

export class NodeStorage implements Storage {
  readonly checkpointBytesMax: number;
  readonly #dir: OpenDirectory;
  readonly #closeDirectory: () => Promise<void>;
  readonly #log: Log;
  readonly #reclaimer: Reclaimer;
  readonly #rekeyer: Rekeyer;
  readonly #scrubber: Scrubber;
  readonly #segmentRepair: SegmentRepair;
  /** Neither of these rejects: their failures have gone to `onFailure`. */
  #saves = Promise.resolve();
  /** Upkeep and mending both swap segments, so they take turns. */
  #upkeep = Promise.resolve();
  #maintenance: Promise<void> | undefined;
  #backfill: Backfill | undefined;
  /** Where `intactEntries` last met damage. */
  #blocked: { first: number; segment: Segment } | undefined;
  #receiver: SnapshotWriter | undefined;
  #lastRowsId: number;
  #installing = false;
  #closing: Promise<void> | undefined;
  #bytesSinceSpaceCheck = 0;
  /** Since the files were opened. */
  #compacted = false;
  #maintenances = 0;
  #diskBytes = 0;

  constructor(dir: OpenDirectory, options: StorageOptions, closeDirectory: () => Promise<void>) {
    this.checkpointBytesMax = dir.disk.space(dir.directory).totalBytes / CHECKPOINTS_PER_DISK;
    this.#dir = dir;
    this.#closeDirectory = closeDirectory;
    this.#log = new Log(dir.chain, dir.tuning.cacheBytes, dir.failStop, {
      onSynced: () => options.onSynced?.(),
      appliedIndex: () => options.appliedIndex?.() ?? Infinity,
      isPinned: (index) => dir.store.pinnedSizes()(index) > 0,
    });
    this.#reclaimer = new Reclaimer(dir);
    const host: SegmentRepairHost = {
      seal: () => this.#log.seal(),
      savesDone: () => this.#saves,
      stopped: () => this.#interrupted,
    };
    this.#segmentRepair = new SegmentRepair(dir, this.#reclaimer, host);
    this.#rekeyer = new Rekeyer(dir, {
      ...host,
      snapshots: this.#reclaimer.snapshots,
      newRowsId: () => ++this.#lastRowsId,
      betweenSaves: (work) => {
        const done = this.#saves.then(work);
        this.#saves = done.catch(ignore);
        return done;
      },
    });
    this.#scrubber = new Scrubber(dir, () => this.#interrupted, options.onProgress);
    this.#lastRowsId = dir.manifest.state.rowsId;
  }

  get identity(): Identity | undefined {
    return this.#dir.manifest.state.identity ?? undefined;
  }

  saveIdentity(identity: Identity): Promise<void> {
    return this.#dir.manifest.update({ identity: new IdentityRecord(identity) });
  }

  get vote(): Vote {
    const { term, votedFor } = this.#dir.manifest.state;
    return { term, votedFor };
  }

  saveVote({ term, votedFor }: Vote): Promise<void> {
    return this.#dir.manifest.update({ term, votedFor });
  }

  get damage(): Storage['damage'] {
    const { damage } = this.#dir.manifest.state;
    return damage ? { reason: damage.reason, former: damage.former ?? undefined } : undefined;
  }

  async markRebuilt(): Promise<void> {
    await this.#dir.manifest.update({ damage: null });
    await this.#dir.failStop.guard(() => removeSetAside(this.#dir));
  }

  /** Lets a directory that was opened for a restore be served. */
  markRestored(): Promise<void> {
    return this.#dir.manifest.update({ phase: Phase.PHASE_READY });
  }

  get trimmed(): boolean {
    return this.#dir.manifest.state.trimmed;
  }

  get copied(): boolean {
    return this.#dir.manifest.state.copied;
  }

  clearTrimmed(): Promise<void> {
    return this.#dir.manifest.update({ trimmed: false, copied: false });
  }

  get compacted(): Position {
    return this.#dir.chain.compacted;
  }

  get lastIndex(): number {
    return this.#log.lastIndex;
  }

  get syncedIndex(): number {
    return this.#log.syncedIndex;
  }

  get unsyncedBytes(): number {
    return this.#log.unsyncedBytes;
  }

  termAt(index: number): number | undefined {
    return this.#log.termAt(index);
  }

  entries(first: number, last: number, maxBytes: number): Entry[] {
    return this.#log.entries(first, last, maxBytes);
  }

  intactEntries(first: number, last: number, maxBytes: number): Entry[] {
    if (this.#blocked?.first === first && !this.#blocked.segment.retired) return [];
    try {
      return this.entries(first, last, maxBytes);
    } catch (error) {
      if (!(error instanceof DamagedEntryError)) throw error;
      this.#blocked = { first, segment: this.#dir.chain.find(first) };
      return [];
    }
  }

  readEntry(index: number): Buffer {
    if (this.incomplete || this.#installing) throw new Error('The node is catching up.');
    return this.#log.read(index);
  }

  loadEntries(indexes: readonly number[], maxBytes: number): Buffer[] | Promise<Buffer[]> {
    if (this.incomplete || this.#installing) throw new Error('The node is catching up.');
    return this.#log.cold.load(indexes, maxBytes);
  }

  append(entries: readonly Entry[]): void {
    assert(!this.#installing, 'a snapshot is being installed');
    const before = this.#log.unsyncedBytes;
    this.#log.append(entries);
    this.#bytesSinceSpaceCheck += this.#log.unsyncedBytes - before;
    if (this.#bytesSinceSpaceCheck > this.#dir.reserve.targetBytes / 16) this.#checkSpace();
  }

  truncateAfter(index: number): void {
    assert(index >= this.saved.index, 'the log cannot be cut behind a checkpoint');
    this.#blocked = undefined;
    this.#log.truncateAfter(index);
  }

  sync(): Promise<void> {
    return this.#log.sync();
  }

  get rows(): Rows {
    return this.#dir.store;
  }

  get saved(): Checkpoint {
    return this.#dir.store.saved;
  }

  get savesBehind(): boolean {
    return this.#dir.store.pendingSaves > PENDING_SAVES_MAX;
  }

  raiseFormat(featureLevel: number): void {
    const { manifest } = this.#dir;
    const format = Math.min(featureLevel, FORMAT);
    if (format <= manifest.state.format) return;
    this.#saves = Promise.all([this.#saves, manifest.update({ format })]).then(ignore, ignore);
  }

  checkpoint({ index, term }: Position): { digest: number; durable: Promise<void> } {
    const { store, failStop } = this.#dir;
    assert(this.termAt(index) === term, 'a checkpoint must be at an entry of the log');
    const save = store.cut(index, term, (pinned) => this.#log.sizeOf(pinned));
    const durable = this.#saves.then(() => failStop.guard(() => this.#save(save)));
    this.#saves = durable.then(() => failStop.guard(() => this.#reclaimer.free())).catch(ignore);
    return { digest: save.checkpoint.digest, durable };
  }

  openSnapshot(): OutgoingSnapshot {
    this.#dir.failStop.check();
    assert(!this.incomplete && !this.#installing, 'the node is catching up');
    try {
      return new SnapshotReader(this.#dir, this.#reclaimer.snapshots);
    } catch (error) {
      throw this.#dir.failStop.trip(error);
    }
  }

  async receiveSnapshot(): Promise<IncomingSnapshot> {
    const earlier = this.#receiver;
    const receiver = new SnapshotWriter(this.#dir, ++this.#lastRowsId, (staged) =>
      this.#install(staged),
    );
    this.#receiver = receiver;
    await earlier?.abort();
    return receiver;
  }

  get incomplete(): boolean {
    return this.#dir.manifest.state.incomplete;
  }

  receiveEntries(): IncomingEntries {
    const reclaim = (): Promise<void> => this.#inTurn(() => this.#reclaim());
    return (this.#backfill = new Backfill(this.#dir, reclaim));
  }

  savedBytesAfter(index: number): number {
    return this.#dir.chain.segments
      .filter(({ first, last }) => first > index && last <= this.saved.index)
      .reduce((bytes, segment) => bytes + segment.bytes, 0);
  }

  get unmended(): string {
    const [reason = ''] = this.#dir.chain.files.damaged.values();
    return reason;
  }

  mend(fetch: FetchEntries): Promise<void> {
    return this.#inTurn(() => this.#segmentRepair.mendAll(fetch));
  }

  copyOf(index: number): Entry | 'freed' | 'lost' {
    const { chain, store } = this.#dir;
    if (this.#interrupted) return 'lost';
    if (index > this.lastIndex) return 'freed';
    const isPinned = store.pinnedSizes()(index) > 0;
    if (index <= chain.compacted.index && !isPinned) return 'freed';
    if (index <= chain.compacted.index && !segmentHolding(chain.segments, index)) return 'lost';
    try {
      return this.#log.entryAt(index);
    } catch (error) {
      if (!(error instanceof DamagedEntryError)) throw error;
      return isPinned || index > this.saved.index ? 'lost' : 'freed';
    }
  }

  backup(): AsyncIterable<Buffer> {
    return backupOf(() => this.openSnapshot(), keysOf(this.#dir.disk));
  }

  get pinned(): Pinned {
    const { chain, store, reserve } = this.#dir;
    return {
      bytes: chain.segments.reduce((bytes, segment) => bytes + segment.liveBytes, 0),
      sizes: () => store.pinnedSizes(),
      freeBytes: reserve.availableBytes,
      reserveBytes: reserve.targetBytes,
    };
  }

  get spaceLow(): boolean {
    return this.#dir.reserve.spaceLow;
  }

  capacityBytes(): number {
    const { chain, reserve } = this.#dir;
    this.#checkSpace();
    return chain.segments.reduce((bytes, segment) => bytes + segment.bytes, reserve.availableBytes);
  }

  async maintain(): Promise<void> {
    if (this.#interrupted) return;
    this.#log.evict();
    this.#checkSpace();
    this.#maintenance ??= this.#inTurn(() => this.#maintain())
      .catch(ignore)
      .finally(() => (this.#maintenance = undefined));
    await this.#maintenance;
  }

  /** Reads back all that is stored. Rejects with the first damage. */
  verify(): Promise<void> {
    return this.#dir.failStop.guard(() => this.#scrubber.step(Infinity));
  }

  figures(): StorageFigures {
    return {
      diskBytes: this.#diskBytes,
      freeBytes: this.#dir.reserve.freeBytes,
      segments: this.#dir.chain.segments.length,
      segmentsFreed: this.#reclaimer.freed,
      segmentsRewritten: this.#reclaimer.rewritten,
      scrubbedBytes: this.#scrubber.checkedBytes,
      damagedSegments: this.#dir.chain.files.damaged.size,
      segmentsMended: this.#segmentRepair.segmentsMended,
      entriesRepaired: this.#segmentRepair.entriesFetched,
      missingBytes: this.#dir.missing.bytes,
    };
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  get #interrupted(): boolean {
    return this.#installing || this.#closing !== undefined || this.#dir.failStop.tripped;
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#upkeep.then(async () => {
      if (!this.#interrupted) await this.#dir.failStop.guard(work);
    });
    this.#upkeep = done.catch(ignore);
    return done;
  }

  #checkSpace(): void {
    this.#bytesSinceSpaceCheck = 0;
    try {
      this.#dir.reserve.check();
    } catch (error) {
      this.#dir.failStop.trip(error);
    }
  }

  async #save(save: Save): Promise<void> {
    const { store, reserve } = this.#dir;
    // An entry can be committed by the others, and applied here, before it is on this disk.
    if (this.syncedIndex < save.checkpoint.index) await this.#log.sync(save.checkpoint.index);
    let bytes = 0;
    for (const [key, value] of save.changes) bytes += key.length + (value?.length ?? 0);
    reserve.check(bytes);
    await store.write(save);
    this.#reclaimer.account(save.live);
  }

  async #reclaim(): Promise<void> {
    const { chain, reserve } = this.#dir;
    await this.#reclaimer.free();
    await this.#reclaimer.rewriteSparse(
      () => this.#saves,
      () => this.#interrupted,
    );
    await chain.files.deleteUnwanted(reserve.spaceLow);
    // A leader that is sending data has all that was confirmed, so the damaged copy can make room.
    const refilling = this.lastIndex > 0 || this.#receiver !== undefined;
    if (reserve.spaceLow && this.damage && refilling) await removeSetAside(this.#dir);
  }

  /** LevelDB drops what was deleted only as more is written, so an idle node would keep it for good. */
  async #compactRows(): Promise<void> {
    const { disk, directory, manifest, store, reserve, tuning } = this.#dir;
    const slack = Math.max(store.liveBytes / 2, tuning.trailBytes / 16, tuning.chunkBytes);
    if (this.#compacted && store.droppedBytes < slack / 2) return;
    const usedBytes = await disk.usage(rowsPath(directory, manifest.state.rowsId));
    const isDue = usedBytes - store.liveBytes > slack;
    if (isDue && !reserve.makeRoom(Math.min(usedBytes, COMPACTION_BYTES))) return;
    this.#compacted = true;
    store.droppedBytes = 0;
    if (isDue) await store.database.compact();
  }

  async #maintain(): Promise<void> {
    const { reserve, tuning } = this.#dir;
    await this.#reclaimer.startRound(() => this.#log.seal());
    await this.#reclaim();
    await this.#rekeyer.step();
    if (this.#reclaimer.settled || reserve.spaceLow) await this.#compactRows();
    reserve.check();
    await reserve.refill();
    if (this.#maintenances++ % MEASURE_EVERY === 0) this.#diskBytes = await this.#measure();
    await this.#scrubber.step(tuning.scrubBytes);
  }

  async #measure(): Promise<number> {
    const { disk, directory } = this.#dir;
    let bytes = 0;
    for (const name of await disk.list(directory))
      if (!OTHER_GROUPS.includes(name)) bytes += await disk.usage(join(directory, name));
    return bytes;
  }

  async #install(staged: StagedSnapshot): Promise<void> {
    this.#installing = true;
    await this.#quiesce();
    this.#blocked = undefined;
    try {
      await install(this.#dir, this.#log, staged);
    } catch (error) {
      throw this.#dir.failStop.trip(error);
    } finally {
      this.#installing = false;
    }
  }

  async #quiesce(): Promise<void> {
    await this.#log.sync().catch(ignore);
    await this.#saves;
    await this.#backfill?.close();
    await this.#upkeep;
    await this.#scrubber.abandonPass();
    for (const snapshot of this.#reclaimer.snapshots) snapshot.close();
  }

  async #close(): Promise<void> {
    const { manifest, failStop } = this.#dir;
    await this.#receiver?.abort();
    await this.#quiesce();
    await this.#log.stop().catch(ignore);
    await manifest.idle();
    failStop.disconnect();
    await manifest.idle();
    await this.#rekeyer.close();
    await this.#closeDirectory();
  }
}
