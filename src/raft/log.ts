import type { Entry } from './messages.js';

/** The log as Raft uses it. Writes take effect at once and reach the disk later. */
export interface RaftLog {
  /** Entries up to here are committed, and gone. */
  readonly compacted: { readonly index: number };
  readonly lastIndex: number;
  readonly syncedIndex: number;
  /** Defined from `compacted` to the last index. */
  termAt(index: number): number | undefined;
  /** At least one, then up to `maxBytes`. */
  entries(first: number, last: number, maxBytes: number): Entry[];
  /** Like `entries`, but none while one of them is damaged and being mended. */
  intactEntries(first: number, last: number, maxBytes: number): Entry[];
  append(entries: readonly Entry[]): void;
  truncateAfter(index: number): void;
}

export function lastTerm(log: RaftLog): number {
  return log.termAt(log.lastIndex) ?? 0;
}

/** The last place at or before `index` where this log can agree with one that has `term` there. */
export function lastPossibleMatch(log: RaftLog, index: number, term: number): number {
  let match = Math.min(index, log.lastIndex);
  while (match > 0 && (log.termAt(match) ?? 0) > term) match--;
  return match;
}
