import { messageOf, WherryError } from '../../model/errors.js';
import type { Members } from '../../model/members.js';
import { archiveOf } from './archive.js';
import { type Cursor, openCursor, openRemoteCursor, serveCursors } from './cursors.js';

type Backup = AsyncIterable<Uint8Array>;

export interface BackupSources {
  readonly members: Members;
  /** How many shards there are by now, after a read of the root. */
  count(): Promise<number>;
  hosts(shard: number): readonly string[];
  root(): Backup;
  /** Undefined if this member has no copy. */
  local(shard: number): Backup | undefined;
  /** Until it is released, nothing passes from one group to another, and no transaction commits. */
  hold(): Promise<{ release(): Promise<void> }>;
}

/** Serves this member's parts of others' backups, and gives the means to take a whole one. */
export function clusterBackup(sources: BackupSources): () => Backup {
  serveCursors(sources.members, (shard) => sources.local(shard));
  return async function* backup() {
    const cursors: Cursor[] = [];
    try {
      await openParts(sources, cursors);
      yield* cursors.length === 1 ? chunksOf(cursors[0]!) : archiveOf(cursors.map(chunksOf));
    } finally {
      for (const cursor of cursors) cursor.close();
    }
  };
}

/**
 * The groups' snapshots are of different moments, so no message may cross between them meanwhile.
 * The root's is the last, so that its catalog is no older than any shard's, and it lists every
 * transaction that a shard has pending.
 */
async function openParts(sources: BackupSources, cursors: Cursor[]): Promise<void> {
  const count = await sources.count();
  const hold = count > 0 ? await sources.hold() : undefined;
  try {
    const shards = Array.from({ length: count }, (_, shard) => openShard(sources, shard));
    for (const opened of await Promise.allSettled(shards)) {
      if (opened.status === 'fulfilled') cursors.push(opened.value);
    }
    await Promise.all(shards);
    cursors.unshift(await openCursor(sources.root()));
    if ((await sources.count()) !== count)
      throw new WherryError(
        'UNAVAILABLE',
        'The cluster gained shards as the backup began. Try again',
      );
  } catch (error) {
    // It ends by itself too.
    await hold?.release().catch(() => {});
    throw error;
  }
  await hold?.release();
}

/** This member's own copy costs no network, and a follower's spares the leader. */
async function openShard(sources: BackupSources, shard: number): Promise<Cursor> {
  const { members } = sources;
  const hosts = sources.hosts(shard).toReversed();
  let reason = 'no copy of it serves';
  for (const host of hosts.toSorted(
    (a, b) => Number(b === members.self) - Number(a === members.self),
  )) {
    try {
      const local = host === members.self ? sources.local(shard) : undefined;
      return await (local ? openCursor(local) : openRemoteCursor(members, host, shard));
    } catch (error) {
      reason = messageOf(error);
    }
  }
  throw new WherryError('UNAVAILABLE', `Shard ${shard} cannot be backed up: ${reason}`);
}

async function* chunksOf(cursor: Cursor): Backup {
  for (let chunk = await cursor.next(); chunk; chunk = await cursor.next()) yield chunk;
}
