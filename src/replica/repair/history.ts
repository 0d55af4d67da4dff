import { EntryId } from '#gen/peer';
import type { Entry } from '../../raft/messages.js';
import { timeOf } from '../../raft/entries.js';

const TERMS_KEPT = 64;

/** What a node has applied, in outline: the first entry of each recent term, and the last index. */
export interface History {
  readonly termStarts: readonly EntryId[];
  readonly appliedIndex: number;
}

/** The cluster has gone on without entries that this node knows to be committed. */
export class ForkError extends Error {
  override readonly name = 'ForkError';
  /** The first of them. */
  readonly index: number;

  constructor(index: number) {
    super(`the cluster has lost committed entries that this node holds, from ${index} on`);
    this.index = index;
  }
}

export function idOf({ index, term, data }: Entry): EntryId {
  return new EntryId({ index, term, time: timeOf(data) });
}

export function isSameEntry(a: EntryId | undefined, b: EntryId | undefined): boolean {
  return a?.index === b?.index && a?.term === b?.term && a?.time === b?.time;
}

export function extended(termStarts: readonly EntryId[], start: Entry): EntryId[] {
  return [...termStarts.slice(1 - TERMS_KEPT), idOf(start)];
}

/** The first index at which two nodes are known to have applied different entries. */
export function forkOf(one: History, other: History): number | undefined {
  const first = Math.max(...[one, other].map(({ termStarts }) => termStarts[0]?.index ?? Infinity));
  const last = Math.min(one.appliedIndex, other.appliedIndex);
  const startAt = ({ termStarts }: History, at: number): EntryId | undefined =>
    termStarts.findLast(({ index }) => index <= at);
  return [...one.termStarts, ...other.termStarts]
    .map(({ index }) => index)
    .filter((index) => index >= first && index <= last)
    .sort((a, b) => a - b)
    .find((index) => !isSameEntry(startAt(one, index), startAt(other, index)));
}
