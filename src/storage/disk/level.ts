import { join } from 'node:path';
import { realpath, rm } from 'node:fs/promises';
import { Level } from 'level';
import { releaseSpare, withSpare } from './descriptors.js';
import type { Cursor, Database, DiskFile } from './disk.js';
import { DamageError, hasErrorCode, isOutOfDescriptors } from './errors.js';

const MIB = 1024 * 1024;
/** Checking this many holds the main thread for a fraction of a millisecond. */
const CURSOR_ROWS = 256;
const KEY_BYTES_MAX = 64 * 1024;
/** No UTF-8 text sorts after this byte. */
const AFTER_ALL_KEYS = Buffer.of(0xff);

const OPTIONS = {
  valueEncoding: 'buffer',
  cacheSize: 2 * MIB,
  // Each thread that writes keeps, in its own part of the C heap, as much as it has held at once.
  writeBufferSize: 2 * MIB,
  // Open tables are mapped into memory, and count as ours. These are the least that LevelDB takes.
  maxOpenFiles: 74,
  maxFileSize: MIB,
};

function causeOf(error: unknown): unknown {
  return error instanceof Error && error.cause !== undefined ? error.cause : error;
}

/** LevelDB has no code for a file that is missing or too short, only words. */
function explain(error: unknown, path: string): unknown {
  const cause = causeOf(error);
  if (!(cause instanceof Error)) return cause;
  if (/No space left|quota exceeded/.test(cause.message)) Object.assign(cause, { code: 'ENOSPC' });
  if (/Too many open files|No file descriptors/.test(cause.message)) {
    return Object.assign(cause, { code: 'EMFILE' });
  }
  const damaged =
    hasErrorCode(cause, 'LEVEL_CORRUPTION') ||
    /No such file|does not exist|Invalid argument/.test(cause.message);
  return damaged ? new DamageError(`${path}: ${cause.message}`) : cause;
}

/** What `level` adds under Node, and leaves out of its types. */
interface Compacting {
  compactRange(start: Buffer, end: Buffer, options: { keyEncoding: 'buffer' }): Promise<void>;
}

class LevelDatabase implements Database {
  readonly #level: Level<string, Buffer>;
  #directory: DiskFile | undefined;

  constructor(level: Level<string, Buffer>, directory: DiskFile) {
    this.#level = level;
    this.#directory = directory;
    // getSync cuts a key short when a wide character straddles the end of its buffer for keys.
    // That buffer never shrinks, so this makes it longer than any key.
    this.get(' '.repeat(KEY_BYTES_MAX));
  }

  get(key: string): Buffer | undefined {
    return withSpare(() => {
      try {
        return this.#level.getSync(key);
      } catch (error) {
        throw explain(error, this.#level.location);
      }
    });
  }

  async write(changes: ReadonlyMap<string, Buffer | null>): Promise<void> {
    const batch = this.#level.batch();
    for (const [key, value] of changes) {
      if (value === null) batch.del(key);
      else batch.put(key, value);
    }
    try {
      await this.#explained(batch.write({ sync: true }));
    } catch (error) {
      if (!isOutOfDescriptors(error) || !releaseSpare()) throw error;
      return this.write(changes);
    }
    // The batch may be in a new file, whose name LevelDB does not sync.
    await this.#directory?.sync();
  }

  cursor(prefix: string): Cursor {
    const iterator = this.#level.iterator({ gte: prefix, highWaterMarkBytes: MIB / 4 });
    return {
      next: async () => {
        const rows = await this.#explained(iterator.nextv(CURSOR_ROWS));
        return prefix === '' ? rows : rows.filter(([key]) => key.startsWith(prefix));
      },
      close: () => iterator.close(),
    };
  }

  compact(): Promise<void> {
    const level = this.#level as unknown as Compacting;
    return this.#explained(
      level.compactRange(Buffer.of(0), AFTER_ALL_KEYS, { keyEncoding: 'buffer' }),
    );
  }

  async close(): Promise<void> {
    await this.#level.close();
    this.#directory?.close();
    this.#directory = undefined;
  }

  async #explained<T>(result: Promise<T>): Promise<T> {
    try {
      return await result;
    } catch (error) {
      throw explain(error, this.#level.location);
    }
  }
}

export async function openLevel(
  path: string,
  createIfMissing: boolean,
  directory: DiskFile,
): Promise<Database> {
  const level = new Level<string, Buffer>(path, { ...OPTIONS, createIfMissing });
  try {
    await level.open();
    // Opening renames a file, and LevelDB does not sync that.
    await directory.sync();
    return new LevelDatabase(level, directory);
  } catch (error) {
    await level.close();
    directory.close();
    throw explain(error, path);
  }
}

/** Asked for one of these again, LevelDB would close a descriptor of the file, which unlocks it. */
const heldLocks = new Set<string>();

/**
 * Node cannot lock a file, but LevelDB does, and the kernel lets go when the process dies.
 * Undefined if the lock is held.
 */
export async function lockWithLevel(path: string): Promise<{ close(): Promise<void> } | undefined> {
  const real = await realpath(path);
  if (heldLocks.has(real)) return undefined;
  heldLocks.add(real);
  try {
    // Without this file the database starts anew, so no damage to it can keep a node from starting.
    await rm(join(real, 'CURRENT'), { force: true });
    const level = new Level(real);
    await level.open();
    return { close: () => level.close().finally(() => heldLocks.delete(real)) };
  } catch (error) {
    heldLocks.delete(real);
    const cause = explain(error, path);
    if (hasErrorCode(cause, 'LEVEL_LOCKED')) return undefined;
    throw isOutOfDescriptors(cause) ? cause : causeOf(error);
  }
}
