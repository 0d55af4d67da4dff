import type { FailStop } from './disk/fail-stop.js';
import type { SegmentChain } from './log/segment-chain.js';
import type { RowStore } from './rows/row-store.js';
import type { DiskDirectory } from './disk/files.js';
import type { MissingEntries } from './snapshot/pin-coverage.js';
import type { ManifestFile } from './manifest.js';
import type { StorageTuning } from './options.js';
import type { Reserve } from './reserve.js';

/** What the parts of storage share. */
export interface OpenDirectory extends DiskDirectory {
  readonly tuning: StorageTuning;
  readonly failStop: FailStop;
  readonly reserve: Reserve;
  readonly manifest: ManifestFile;
  readonly store: RowStore;
  readonly chain: SegmentChain;
  missing: MissingEntries;
}
