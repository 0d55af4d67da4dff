import type { Disk } from './disk/disk.js';
import type { SharedReserve } from './reserve.js';

const MIB = 1024 * 1024;

export const DEFAULT_STORAGE_TUNING = {
  /** The size of a log file. A small disk gets smaller ones. */
  segmentBytes: 32 * MIB,
  /** Bytes of log that no message needs, kept so that a lagging follower needs no snapshot. */
  trailBytes: 96 * MIB,
  /** Set aside for acks, elections and checkpoints on a full disk. A small disk gets less. */
  reserveBytes: 48 * MIB,
  /** Log entries held in memory. More would outlive the young generation, and cost full collections. */
  cacheBytes: 4 * MIB,
  /** How much of the stored data each call of `maintain` checks. */
  scrubBytes: 2 * MIB,
  /** The size that the chunks of a snapshot aim at. */
  chunkBytes: MIB,
};

export type StorageTuning = typeof DEFAULT_STORAGE_TUNING;

export interface StorageOptions {
  readonly disk: Disk;
  readonly directory: string;
  /** From 0 up to 1. */
  readonly random: () => number;
  readonly tuning?: Partial<StorageTuning>;
  /** Default: the directory has its own. */
  readonly reserve?: SharedReserve | undefined;
  /**
   * Called once, after which nothing more is written. After a DamageError, `setAside` and open again.
   * Anything else is a failed write or sync, and the process must exit.
   */
  readonly onFailure: (error: Error) => void;
  /**
   * A segment is damaged, and awaits `mend`. Meanwhile a read of a bad record throws a
   * DamagedEntryError, and all else works. Without this, such damage goes to `onFailure`.
   */
  readonly onDamage?: (reason: string) => void;
  /** `syncedIndex` has risen. */
  readonly onSynced?: () => void;
  /** Later entries are about to be read, and stay in memory for longer. */
  readonly appliedIndex?: () => number | undefined;
  /** `spaceLow` has changed. */
  readonly onSpace?: () => void;
  /** Told how far a long check or copy has come. */
  readonly onProgress?: (bytes: number) => void;
}
