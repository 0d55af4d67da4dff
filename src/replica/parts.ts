import type { Membership } from '#gen/peer';
import type { Raft } from '../raft/raft.js';
import type { Storage } from '../storage/index.js';
import type { Context } from './context.js';
import type { Ledger } from './apply/applier.js';
import type { Mesh } from '../transport/peer-pool.js';
import type { Room } from './disk-pressure.js';

/** What a `Driver` shares with its helpers. */
export interface Parts {
  readonly context: Context;
  readonly storage: Storage;
  readonly founders: Membership;
  /** The files are a copy, or have lost committed entries. */
  readonly mayHaveRelapsed: boolean;
  readonly raft: Raft<Membership>;
  readonly ledger: Pick<
    Ledger<unknown>,
    | 'appliedIndex'
    | 'sessions'
    | 'membership'
    | 'featureLevel'
    | 'renumbered'
    | 'termStarts'
    | 'needsFlush'
  >;
  readonly mesh: Mesh;
  readonly room: Room;
}
