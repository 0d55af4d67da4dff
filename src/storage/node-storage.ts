import assert from 'node:assert/strict';
import { IdentityRecord, Phase } from '#gen/storage';
import { DamagedEntryError } from '../disk/errors.js';
import type { Entry, Position } from '../log/entry.js';
import { Log } from '../log/log.js';
import type { Save } from '../store/row-store.js';
import type { Rows } from '../store/rows.js';
import { backupOf } from './backup.js';
import { removeSetAside, rowsPath } from './directory.js';
import type { StorageOptions } from './options.js';
import type { Parts } from './parts.js';
import { Reclaimer } from './reclaimer.js';
import { Scrubber } from './scrubber.js';
import { SnapshotReceiver, type StagedSnapshot } from './snapshot-receiver.js';
import { SnapshotSender } from './snapshot-sender.js';
import type {
  Checkpoint,
  Identity,
  IncomingSnapshot,
  OutgoingSnapshot,
  Pinned,
  Storage,
  StorageFigures,
  Vote,
} from './storage.js';

const PENDING_SAVES_MAX = 2;
/** Adding up the files costs a system call for each, so only some calls of `maintain` do it. */
const MEASURE_EVERY = 4;

const ignore = (): void => {};

export class NodeStorage implements Storage {
  readonly #parts: Parts;
  readonly #closeParts: () => Promise<void>;
  readonly #log: Log;
  readonly #reclaimer: Reclaimer;
  readonly #scrubber: Scrubber;
  /** Neither of these rejects: their failures have gone to `onFailure`. */
  #saves = Promise.resolve();
  #maintenance: Promise<void> | undefined;
  #receiver: SnapshotReceiver | undefined;
  #lastRowsId: number;
  #installing = false;
  #closing: Promise<void> | undefined;
  #bytesSinceSpaceCheck = 0;
  #maintenances = 0;
  #diskBytes = 0;

  constructor(parts: Parts, options: StorageOptions, closeParts: () => Promise<void>) {
    this.#parts = parts;
    this.#closeParts = closeParts;
    this.#log = new Log(parts.chain, parts.tuning.cacheBytes, parts.fuse, () =>
      options.onSynced?.(),
    );
    this.#reclaimer = new Reclaimer(parts);
    this.#scrubber = new Scrubber(parts, () => this.#interrupted, options.onProgress);
    this.#lastRowsId = parts.manifest.state.rowsId;
    // Never from inside a call that the replica has made.
    parts.reserve.onChange = () => void Promise.resolve().then(options.onSpace);
  }

  get identity(): Identity | undefined {
    return this.#parts.manifest.state.identity ?? undefined;
  }

  saveIdentity(identity: Identity): Promise<void> {
    return this.#parts.manifest.update({ identity: new IdentityRecord(identity) });
  }

  get vote(): Vote {
    const { term, votedFor } = this.#parts.manifest.state;
    return { term, votedFor };
  }

  saveVote({ term, votedFor }: Vote): Promise<void> {
    return this.#parts.manifest.update({ term, votedFor });
  }

  get damage(): Storage['damage'] {
    const { damage } = this.#parts.manifest.state;
    return damage ? { reason: damage.reason, former: damage.former ?? undefined } : undefined;
  }

  async markRebuilt(): Promise<void> {
    await this.#parts.manifest.update({ damage: null });
    await this.#parts.fuse.guard(() => removeSetAside(this.#parts));
  }

  /** Lets a directory that was opened for a restore be served. */
  markRestored(): Promise<void> {
    return this.#parts.manifest.update({ phase: Phase.PHASE_READY });
  }

  get trimmed(): boolean {
    return this.#parts.manifest.state.trimmed;
  }

  clearTrimmed(): Promise<void> {
    return this.#parts.manifest.update({ trimmed: false });
  }

  get floor(): Position {
    return this.#parts.chain.floor;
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
    try {
      return this.entries(first, last, maxBytes);
    } catch (error) {
      if (error instanceof DamagedEntryError) return [];
      throw error;
    }
  }

  readEntry(index: number): Buffer {
    return this.#log.read(index);
  }

  append(entries: readonly Entry[]): void {
    assert(!this.#installing, 'a snapshot is being installed');
    const before = this.#log.unsyncedBytes;
    this.#log.append(entries);
    this.#bytesSinceSpaceCheck += this.#log.unsyncedBytes - before;
    if (this.#bytesSinceSpaceCheck > this.#parts.reserve.targetBytes / 16) this.#checkSpace();
  }

  truncateAfter(index: number): void {
    assert(index >= this.saved.index, 'the log cannot be cut behind a checkpoint');
    this.#log.truncateAfter(index);
  }

  sync(): Promise<void> {
    return this.#log.sync();
  }

  get rows(): Rows {
    return this.#parts.store;
  }

  get saved(): Checkpoint {
    return this.#parts.store.saved;
  }

  get savesBehind(): boolean {
    return this.#parts.store.pendingSaves > PENDING_SAVES_MAX;
  }

  checkpoint({ index, term }: Position): { digest: number; durable: Promise<void> } {
    const { store, fuse } = this.#parts;
    assert(this.termAt(index) === term, 'a checkpoint must be at an entry of the log');
    const save = store.cut(index, term, (pinned) => this.#log.sizeOf(pinned));
    const durable = this.#saves.then(() => fuse.guard(() => this.#save(save)));
    this.#saves = durable.then(() => fuse.guard(() => this.#reclaimer.free())).catch(ignore);
    return { digest: save.checkpoint.digest, durable };
  }

  openSnapshot(): OutgoingSnapshot {
    this.#parts.fuse.check();
    try {
      return new SnapshotSender(this.#parts, this.#reclaimer.senders);
    } catch (error) {
      throw this.#parts.fuse.blow(error);
    }
  }

  async receiveSnapshot(): Promise<IncomingSnapshot> {
    const earlier = this.#receiver;
    const receiver = new SnapshotReceiver(this.#parts, ++this.#lastRowsId, (staged) =>
      this.#install(staged),
    );
    this.#receiver = receiver;
    await earlier?.abort();
    return receiver;
  }

  backup(): AsyncIterable<Buffer> {
    return backupOf(() => this.openSnapshot());
  }

  get pinned(): Pinned {
    const { chain, store, reserve } = this.#parts;
    return {
      bytes: chain.segments.reduce((bytes, segment) => bytes + segment.liveBytes, 0),
      sizes: () => store.pinnedSizes(),
      freeBytes: reserve.availableBytes,
      reserveBytes: reserve.targetBytes,
    };
  }

  get spaceLow(): boolean {
    return this.#parts.reserve.spaceLow;
  }

  async maintain(): Promise<void> {
    if (this.#interrupted) return;
    this.#checkSpace();
    this.#maintenance ??= this.#parts.fuse
      .guard(() => this.#maintain())
      .catch(ignore)
      .finally(() => (this.#maintenance = undefined));
    await this.#maintenance;
  }

  /** Reads back all that is stored. Rejects with the first damage. */
  verify(): Promise<void> {
    return this.#parts.fuse.guard(() => this.#scrubber.step(Infinity));
  }

  figures(): StorageFigures {
    return {
      diskBytes: this.#diskBytes,
      freeBytes: this.#parts.reserve.freeBytes,
      segments: this.#parts.chain.segments.length,
      segmentsFreed: this.#reclaimer.freed,
      segmentsRewritten: this.#reclaimer.rewritten,
      scrubbedBytes: this.#scrubber.checkedBytes,
      syncs: this.#log.syncs,
    };
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  get #interrupted(): boolean {
    return this.#installing || this.#closing !== undefined || this.#parts.fuse.blown;
  }

  #checkSpace(): void {
    this.#bytesSinceSpaceCheck = 0;
    try {
      this.#parts.reserve.check();
    } catch (error) {
      this.#parts.fuse.blow(error);
    }
  }

  async #save(save: Save): Promise<void> {
    const { store, reserve } = this.#parts;
    // An entry can be committed by the others, and applied here, before it is on this disk.
    if (this.syncedIndex < save.checkpoint.index) await this.#log.sync(save.checkpoint.index);
    let bytes = 0;
    for (const [key, value] of save.changes) bytes += key.length + (value?.length ?? 0);
    reserve.check(bytes);
    await store.write(save);
    this.#reclaimer.account(save.live);
  }

  async #maintain(): Promise<void> {
    const { disk, directory, chain, reserve, tuning } = this.#parts;
    await this.#reclaimer.free();
    await this.#reclaimer.rewriteSparse(
      () => this.#saves,
      () => this.#interrupted,
    );
    await chain.files.deleteUnwanted(reserve.spaceLow);
    // A leader that is sending data has all that was confirmed, so the damaged copy can make room.
    const refilling = this.lastIndex > 0 || this.#receiver !== undefined;
    if (reserve.spaceLow && this.damage && refilling) await removeSetAside(this.#parts);
    reserve.check();
    await reserve.refill();
    if (this.#maintenances++ % MEASURE_EVERY === 0) this.#diskBytes = await disk.usage(directory);
    await this.#scrubber.step(tuning.scrubBytes);
  }

  async #install({ rowsId, database, checkpoint, segments }: StagedSnapshot): Promise<void> {
    const { disk, directory, chain, store, manifest, fuse } = this.#parts;
    this.#installing = true;
    await this.#quiesce();
    try {
      fuse.check();
      const writer = await chain.files.createActive(checkpoint.index + 1);
      const old = { database: store.database, path: rowsPath(directory, manifest.state.rowsId) };
      for (const sender of this.#reclaimer.senders) sender.close();
      // No await among these, so that one write of the manifest holds them all.
      manifest.state.rowsId = rowsId;
      store.replace(database, checkpoint);
      const switched = chain.replace(checkpoint, segments, writer);
      this.#log.reload();
      await switched.finally(() => old.database.close());
      await disk.remove(old.path);
    } catch (error) {
      if (store.database !== database) await database.close();
      throw fuse.blow(error);
    } finally {
      this.#installing = false;
    }
  }

  async #quiesce(): Promise<void> {
    await this.#log.sync().catch(ignore);
    await this.#saves;
    await this.#maintenance;
    await this.#scrubber.abandonPass();
  }

  async #close(): Promise<void> {
    const { manifest, fuse } = this.#parts;
    await this.#receiver?.abort();
    await this.#quiesce();
    for (const sender of this.#reclaimer.senders) sender.close();
    await this.#log.stop().catch(ignore);
    await manifest.idle();
    fuse.disconnect();
    await manifest.idle();
    await this.#closeParts();
  }
}
