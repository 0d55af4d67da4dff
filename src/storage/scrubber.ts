import { DamagedEntryError } from './disk/errors.js';
import { totalBytes } from './log/record.js';
import { CheckpointReader } from './rows/sealed-row.js';
import { readManifest } from './manifest.js';
import type { OpenDirectory } from './open-directory.js';

/** Checking a row takes about as long as checking this many bytes of log. */
const ROW_COST_BYTES = 4096;
/** A little data is not checked over and over: a pass costs at least this much. */
const PASS_COST_BYTES = 128 * 1024 * 1024;

/** Reads everything back, to find damage while the other replicas can still repair it. */
export class Scrubber {
  checkedBytes = 0;
  readonly #dir: OpenDirectory;
  readonly #stopped: () => boolean;
  readonly #onProgress: ((bytes: number) => void) | undefined;
  #credit = 0;
  #pass: AsyncGenerator<number> | undefined;

  constructor(dir: OpenDirectory, stopped: () => boolean, onProgress?: (bytes: number) => void) {
    this.#dir = dir;
    this.#stopped = stopped;
    this.#onProgress = onProgress;
  }

  /** Goes on for about `bytes`, and not past the end of a pass. */
  async step(bytes: number): Promise<void> {
    this.#credit = Math.min(this.#credit, 0) + bytes;
    while (this.#credit > 0 && !this.#stopped()) {
      const { done, value } = await (this.#pass ??= this.#checkAll()).next();
      this.#credit -= done ? PASS_COST_BYTES : value;
      if (!done) continue;
      this.#pass = undefined;
      return;
    }
  }

  async abandonPass(): Promise<void> {
    await this.#pass?.return(undefined);
    this.#pass = undefined;
  }

  /** Yields the cost of each piece of work. */
  async *#checkAll(): AsyncGenerator<number> {
    const { disk, directory, chain, tuning } = this.#dir;
    await readManifest(disk, directory);
    yield await this.#checkRows();
    for (const segment of chain.segments.slice()) {
      if (segment.retired) continue;
      const release = chain.files.hold([segment]);
      try {
        for await (const entries of chain.files.scan([segment], tuning.chunkBytes, () => true)) {
          yield this.#count(totalBytes(entries));
          if (segment.retired) break;
        }
      } catch (error) {
        if (!(error instanceof DamagedEntryError)) throw error;
      } finally {
        release();
      }
    }
  }

  /** In one go: while a cursor is open, LevelDB keeps every version of the rows that change. */
  async #checkRows(): Promise<number> {
    let cost = 0;
    for await (const rows of new CheckpointReader(this.#dir.store.database).batches()) {
      if (this.#stopped()) break;
      for (const [key, value] of rows)
        cost += ROW_COST_BYTES + this.#count(key.length + value.length);
    }
    return cost;
  }

  #count(bytes: number): number {
    this.checkedBytes += bytes;
    this.#onProgress?.(bytes);
    return bytes;
  }
}
