import { crc32 } from 'node:zlib';
import { CheckpointRecord } from '#gen/storage';
import type { Cursor, Database, Row } from '../disk/disk.js';
import { DamageError } from '../disk/errors.js';

const CHECKSUM_BYTES = 4;
const DIGEST_MODULUS = 2 ** 48;
/** Added for each row, so that the digest counts them too. */
const ROW_WEIGHT = 2 ** 32;

/** The one row that is left out of the digest, because it holds it. */
export const CHECKPOINT_KEY = '\0checkpoint';

function checksumOf(key: string, value: Uint8Array): number {
  // zlib drops the starting value when given a null pointer, which an empty buffer can be.
  return value.length === 0 ? crc32(key) : crc32(value, crc32(key));
}

/** A value as it is stored: behind a checksum that covers its key too. */
export function seal(key: string, value: Uint8Array): Buffer {
  const sealed = Buffer.allocUnsafe(CHECKSUM_BYTES + value.length);
  sealed.writeUInt32LE(checksumOf(key, value));
  sealed.set(value, CHECKSUM_BYTES);
  return sealed;
}

export function unseal(key: string, sealed: Buffer): Buffer {
  const value = valueOf(sealed);
  if (sealed.length < CHECKSUM_BYTES || sealed.readUInt32LE() !== checksumOf(key, value)) {
    // Keys hold users' ordering keys and deduplication ids, so the message leaves them out.
    throw new DamageError('a row of the state store fails its checksum');
  }
  return value;
}

/** For a value that has not been to the disk. */
export function valueOf(sealed: Buffer): Buffer {
  return sealed.subarray(CHECKSUM_BYTES);
}

/** The digest is a sum over the rows, so a change to one costs no look at the others. */
export function addToDigest(digest: number, sealed: Buffer, sign: 1 | -1 = 1): number {
  return (digest + DIGEST_MODULUS + sign * (ROW_WEIGHT + sealed.readUInt32LE())) % DIGEST_MODULUS;
}

export function sealCheckpoint(checkpoint: CheckpointRecord): Buffer {
  return seal(CHECKPOINT_KEY, CheckpointRecord.encode(checkpoint).finish());
}

export function readCheckpoint(database: Database): CheckpointRecord {
  const sealed = database.get(CHECKPOINT_KEY);
  if (!sealed) throw new DamageError('the state store has no checkpoint');
  return CheckpointRecord.decode(unseal(CHECKPOINT_KEY, sealed));
}

/** All the rows of one checkpoint. */
export class CheckpointReader {
  readonly checkpoint: CheckpointRecord;
  readonly #cursor: Cursor;

  constructor(database: Database) {
    // A save may land, on another thread, between reading the checkpoint and opening the cursor.
    for (;;) {
      this.checkpoint = readCheckpoint(database);
      this.#cursor = database.cursor('');
      if (readCheckpoint(database).index === this.checkpoint.index) break;
      void this.#cursor.close();
    }
  }

  /** Sealed rows, each checked. Throws at the end unless they add up to the digest. */
  async *batches(): AsyncGenerator<Row[]> {
    let digest = 0;
    try {
      for (let all = await this.#cursor.next(); all.length > 0; all = await this.#cursor.next()) {
        const rows = all.filter(([key]) => key !== CHECKPOINT_KEY);
        for (const [key, sealed] of rows) {
          unseal(key, sealed);
          digest = addToDigest(digest, sealed);
        }
        yield rows;
      }
    } finally {
      await this.close();
    }
    if (digest !== this.checkpoint.digest) {
      throw new DamageError(
        `the state store's rows do not add up to the digest of checkpoint ${this.checkpoint.index}`,
      );
    }
  }

  close(): Promise<void> {
    return this.#cursor.close();
  }
}
