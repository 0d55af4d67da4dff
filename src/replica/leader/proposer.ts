import { Control, Membership } from '#gen/peer';
import { encodeEntry, EntryKind, timeOf, type Run } from '../../raft/entries.js';
import type { Driver } from '../driver.js';

const MIB = 1024 * 1024;
const UNSYNCED_BYTES_MAX = 32 * MIB;
/** More is dropped, and its sender sends it again. */
const QUEUED_BYTES_MAX = 256 * MIB;

/** Makes a leader's entries, for one term: packs commands, stamps time and logs checkpoints. */
export class Proposer {
  /** It logs nothing more until some of the log is synced. */
  awaitsDisk = false;
  readonly #driver: Driver;
  #queue: Run[] = [];
  #queuedBytes = 0;
  #checkpointIndex = 0;
  /** Since the last checkpoint. */
  #loggedBytes = 0;
  #dirtyMs = 0;
  #timed: { index: number; since: number } | undefined;

  constructor(driver: Driver) {
    this.#driver = driver;
    const { storage, context, raft } = driver;
    if (storage.lastIndex > storage.compacted.index) {
      context.time.reach(timeOf(storage.readEntry(storage.lastIndex)));
    }
    // Any entry would commit what earlier terms left. This one also tells newcomers the founders.
    this.proposeMembership(raft.configuration);
  }

  enqueue(run: Run): void {
    if (this.#queuedBytes > QUEUED_BYTES_MAX) return;
    this.#queue.push(run);
    this.#queuedBytes += run.bytes;
  }

  proposeMembership(membership: Membership): void {
    this.#propose([this.#encode(EntryKind.membership, [Membership.encode(membership).finish()])]);
  }

  proposeControl(control: Control.$Properties): void {
    this.#propose([this.#encode(EntryKind.control, [Control.encode(control).finish()])]);
  }

  tick(elapsedMs: number): void {
    if (this.#loggedBytes > 0) this.#dirtyMs += elapsedMs;
  }

  /** Logs all that is waiting, in one append. */
  flush(): void {
    const { raft, storage } = this.#driver;
    this.awaitsDisk = storage.unsyncedBytes > UNSYNCED_BYTES_MAX;
    if (!raft.canPropose || this.awaitsDisk) return;
    const batch = this.#queue.length > 0 && !this.#gathering() ? this.#pack() : [];
    if (this.#checkpointDue()) {
      batch.push(this.#encode(EntryKind.checkpoint, []));
      this.#checkpointIndex = storage.lastIndex + batch.length;
      this.#loggedBytes = 0;
      this.#dirtyMs = 0;
    }
    if (batch.length > 0) this.#propose(batch);
  }

  observeCommit(): void {
    const { raft, context } = this.#driver;
    if (!this.#timed || raft.commitIndex < this.#timed.index) return;
    const elapsedMs = context.environment.clock.monotonic() - this.#timed.since;
    context.options.observers?.commit?.(elapsedMs / 1000);
    this.#timed = undefined;
  }

  /** A commit costs far more than a small command, so those that arrive during one share the next. */
  #gathering(): boolean {
    const { raft, storage, context } = this.#driver;
    if (this.#queuedBytes >= context.tuning.entryBytes / 2) return false;
    raft.leadership?.advanceCommit();
    return raft.commitIndex < storage.lastIndex;
  }

  #pack(): Buffer[] {
    const { entryBytes } = this.#driver.context.tuning;
    const batch: Buffer[] = [];
    let body: Buffer[] = [];
    let bytes = 0;
    for (const run of this.#queue) {
      if (bytes > 0 && bytes + run.bytes > entryBytes) {
        batch.push(this.#encode(EntryKind.commands, body));
        body = [];
        bytes = 0;
      }
      for (const part of run.parts) body.push(part);
      bytes += run.bytes;
    }
    batch.push(this.#encode(EntryKind.commands, body));
    this.#queue = [];
    this.#queuedBytes = 0;
    return batch;
  }

  #checkpointDue(): boolean {
    const { context, applier, storage } = this.#driver;
    if (this.#loggedBytes === 0) return false;
    const bytesMax = Math.min(context.tuning.checkpointBytes, storage.checkpointBytesMax);
    if (this.#loggedBytes >= bytesMax) return true;
    if (this.#dirtyMs >= context.tuning.checkpointMs) return true;
    return applier.appliedIndex >= this.#checkpointIndex && applier.needsFlush;
  }

  #encode(kind: EntryKind, body: readonly Uint8Array[]): Buffer {
    const data = encodeEntry(kind, this.#driver.context.time.now(), body);
    this.#loggedBytes += data.length;
    return data;
  }

  #propose(batch: readonly Buffer[]): void {
    const { raft, context } = this.#driver;
    const index = raft.propose(batch);
    this.#timed ??= { index, since: context.environment.clock.monotonic() };
  }
}
