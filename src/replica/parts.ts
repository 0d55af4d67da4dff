import type { Membership } from '#gen/peer';
import type { Raft } from '../raft/raft.js';
import type { Storage } from '../storage/index.js';
import type { Context } from './context.js';
import type { Applier } from './apply/applier.js';
import type { PeerPool } from '../transport/peer-pool.js';
import type { DiskPressure } from './disk-pressure.js';

/** What a `Driver` shares with its helpers. */
export interface Parts {
  readonly context: Context;
  readonly storage: Storage;
  readonly founders: Membership;
  /** The files are a copy, or have lost committed entries. */
  readonly mayHaveRelapsed: boolean;
  readonly raft: Raft<Membership>;
  readonly applier: Pick<
    Applier<unknown>,
    | 'appliedIndex'
    | 'sessions'
    | 'membership'
    | 'featureLevel'
    | 'renumbered'
    | 'termStarts'
    | 'needsFlush'
  >;
  readonly peerPool: PeerPool;
  readonly room: DiskPressure;
}
