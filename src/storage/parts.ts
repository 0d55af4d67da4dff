import type { FailStop } from './disk/fail-stop.js';
import type { SegmentChain } from './log/segment-chain.js';
import type { RowStore } from './rows/row-store.js';
import type { Place } from './directory.js';
import type { Missing } from './snapshot/holdings.js';
import type { ManifestFile } from './manifest.js';
import type { StorageTuning } from './options.js';
import type { Reserve } from './reserve.js';

/** The pieces of an open data directory. */
export interface Parts extends Place {
  readonly tuning: StorageTuning;
  readonly failStop: FailStop;
  readonly reserve: Reserve;
  readonly manifest: ManifestFile;
  readonly store: RowStore;
  readonly chain: SegmentChain;
  missing: Missing;
}
