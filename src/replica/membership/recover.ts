import { Member, Membership } from '#gen/peer';
import type { Storage } from '../../storage/index.js';
import { bootstrapped, foundersOf } from './bootstrap.js';
import { decodeMembership, EntryKind } from '../../raft/entries.js';
import { randomId, secureRandom } from '../environment.js';
import { readReplicaRow } from '../apply/applier.js';

export interface Survivor {
  readonly name: string;
  readonly peerAddress: string;
  readonly random?: () => number;
}

/** The members that a stopped node last knew of. */
export function storedMembers(storage: Storage): Member[] {
  const { identity, saved } = storage;
  const current = (membership: Membership | null): membership is Membership =>
    membership !== null && (!identity?.clusterId || membership.clusterId === identity.clusterId);
  for (let index = storage.lastIndex; index > saved.index; index--) {
    const data = storage.readEntry(index);
    const logged = data[0] === EntryKind.membership ? decodeMembership(data) : null;
    if (current(logged)) return logged.members;
  }
  const { membership } = readReplicaRow(storage.rows);
  if (current(membership)) return membership.members;
  return identity ? foundersOf(identity).members : [];
}

/**
 * Makes a stopped node the only voter of a new cluster. At its next start it commits its whole log,
 * renumbers, and ends the sessions of the former members. Those can never talk to it again.
 */
export async function forceNewCluster(storage: Storage, survivor: Survivor): Promise<void> {
  const { name, peerAddress, random = secureRandom } = survivor;
  const self = new Member({ id: randomId(random), name, peerAddress, voter: true });
  const founders = new Membership({ clusterId: randomId(random), members: [self], inherits: true });
  const blank = { clusterId: '', memberId: self.id, name, notes: new Uint8Array() };
  await storage.saveIdentity(bootstrapped(blank, founders));
}
