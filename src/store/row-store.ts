import assert from 'node:assert/strict';
import { CheckpointRecord } from '#gen/storage';
import type { Database, Row } from '../disk/disk.js';
import { InvariantError } from '../disk/errors.js';
import type { Fuse } from '../disk/fuse.js';
import { type LiveChange, PinChanges, pinnedSizes } from './pins.js';
import type { Rows } from './rows.js';
import {
  addToDigest,
  CHECKPOINT_KEY,
  readCheckpoint,
  seal,
  sealCheckpoint,
  unseal,
  valueOf,
} from './sealed-row.js';

/** Sealed values, or null for a deletion. */
type Changes = Map<string, Buffer | null>;

/** The changes between two checkpoints. */
export interface Save {
  readonly checkpoint: CheckpointRecord;
  readonly changes: Changes;
  readonly live: readonly LiveChange[];
}

/** The rows on disk, seen through the changes that are on their way there. */
export class RowStore implements Rows {
  database: Database;
  saved: CheckpointRecord;
  readonly #fuse: Fuse;
  readonly #pins = new PinChanges();
  /** Oldest first. The last is still being gathered. */
  #layers: Changes[] = [new Map()];
  #digest: number;
  #lastCut: number;

  constructor(database: Database, fuse: Fuse) {
    this.database = database;
    this.#fuse = fuse;
    this.saved = readCheckpoint(database);
    this.#digest = this.saved.digest;
    this.#lastCut = this.saved.index;
  }

  get pendingSaves(): number {
    return this.#layers.length - 1;
  }

  get(key: string): Buffer | undefined {
    const sealed = this.#sealed(key);
    return sealed && valueOf(sealed);
  }

  put(key: string, value: Uint8Array, isNew = false): void {
    const old = isNew ? undefined : this.#sealed(key);
    const sealed = seal(key, value);
    if (old?.equals(sealed)) return;
    if (old) this.#digest = addToDigest(this.#digest, old, -1);
    this.#digest = addToDigest(this.#digest, sealed);
    this.#layers.at(-1)!.set(key, sealed);
  }

  delete(key: string): void {
    const old = this.#sealed(key);
    if (!old) return;
    this.#digest = addToDigest(this.#digest, old, -1);
    this.#layers.at(-1)!.set(key, null);
  }

  async *scan(prefix: string): AsyncGenerator<Row> {
    assert(this.pendingSaves === 0, 'rows can be scanned only while none are being saved');
    const cursor = this.database.cursor(prefix);
    const next = (): Promise<Row[]> =>
      this.#fuse.guard(async () =>
        (await cursor.next()).map(([key, sealed]): Row => [key, unseal(key, sealed)]),
      );
    try {
      for (let rows = await next(); rows.length > 0; rows = await next()) {
        yield* rows.filter(([key]) => !key.startsWith('\0'));
      }
    } finally {
      await cursor.close();
    }
  }

  pin(index: number, count: number): void {
    this.#pins.add(index, count);
  }

  /** As of the last `cut`. Wait for that to be saved before dropping an entry on its word. */
  pinnedSizes(): (index: number) => number {
    return pinnedSizes(this);
  }

  /** Ends the changes of one checkpoint. Results go to `write` in the same order. */
  cut(index: number, term: number, sizeOf: (index: number) => number): Save {
    assert(index > this.#lastCut, 'checkpoints must move forward');
    const live = this.#pins.flush(this, (pinned) => {
      if (pinned > this.#lastCut) return sizeOf(pinned);
      throw new InvariantError(`entry ${pinned} was pinned after it had been let go`);
    });
    const checkpoint = new CheckpointRecord({ index, term, digest: this.#digest });
    const changes = this.#layers.at(-1)!.set(CHECKPOINT_KEY, sealCheckpoint(checkpoint));
    this.#layers.push(new Map());
    this.#lastCut = index;
    return { checkpoint, changes, live };
  }

  async write({ checkpoint, changes }: Save): Promise<void> {
    await this.database.write(changes);
    this.#layers.shift();
    this.saved = checkpoint;
  }

  /** Goes over to a snapshot's rows. No save may be pending. */
  replace(database: Database, checkpoint: CheckpointRecord): void {
    this.database = database;
    this.saved = checkpoint;
    this.#digest = checkpoint.digest;
    this.#lastCut = checkpoint.index;
    this.#layers = [new Map()];
    this.#pins.clear();
  }

  #sealed(key: string): Buffer | undefined {
    for (let layer = this.#layers.length - 1; layer >= 0; layer--) {
      const sealed = this.#layers[layer]!.get(key);
      if (sealed !== undefined) return sealed ?? undefined;
    }
    return this.#stored(key);
  }

  #stored(key: string): Buffer | undefined {
    try {
      const sealed = this.database.get(key);
      if (sealed) unseal(key, sealed);
      return sealed;
    } catch (error) {
      throw this.#fuse.blow(error);
    }
  }
}
