import { join } from 'node:path';
import { CommitRecord } from '#gen/peer';
import type { DiskFile } from '../../storage/disk/disk.js';
import { FRAME_HEADER_BYTES, frame, frameBytes, unframe } from '../../storage/disk/frame.js';
import type { RaftLog } from '../../raft/log.js';
import type { DiskDirectory } from '../../storage/disk/files.js';

const FILE = 'commit';

/**
 * Remembers how far the log is committed, which a checkpoint does only up to a second later. It is
 * never synced, and its failures are ignored: Raft is safe without it.
 */
export class CommitMark {
  readonly #memberId: string;
  #file: DiskFile | undefined;
  #record = new CommitRecord();

  private constructor(memberId: string) {
    this.#memberId = memberId;
  }

  static async open({ disk, directory }: DiskDirectory, memberId: string): Promise<CommitMark> {
    const mark = new CommitMark(memberId);
    const path = join(directory, FILE);
    try {
      const exists = (await disk.list(directory)).includes(FILE);
      mark.#file = exists ? disk.open(path) : await disk.create(path);
      mark.#read(mark.#file.readSync(0, mark.#file.size()));
    } catch {
      mark.close();
    }
    return mark;
  }

  /** Zero unless the log still has the entry that was marked. */
  indexIn(log: RaftLog): number {
    const { index, term } = this.#record;
    return log.termAt(index) === term ? index : 0;
  }

  /** The log has lost its end, and that had been confirmed. */
  isBeyond(log: RaftLog): boolean {
    return this.#record.index > log.lastIndex;
  }

  advance(log: RaftLog, commitIndex: number): void {
    const index = Math.min(commitIndex, log.syncedIndex);
    if (index === this.#record.index) return;
    const term = log.termAt(index) ?? 0;
    this.#record = new CommitRecord({ memberId: this.#memberId, index, term });
    try {
      this.#file?.writeSync(0, frame(CommitRecord.encode(this.#record).finish()));
    } catch {
      // The disk is full, and the next commit tries again.
    }
  }

  close(): void {
    this.#file?.close();
    this.#file = undefined;
  }

  #read(bytes: Buffer): void {
    const body = bytes.length > FRAME_HEADER_BYTES && unframe(bytes.subarray(0, frameBytes(bytes)));
    const record = body ? CommitRecord.decode(body) : undefined;
    if (record?.memberId === this.#memberId) this.#record = record;
  }
}
