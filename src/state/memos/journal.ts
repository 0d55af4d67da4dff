import { JournalChunk, JournalLane, type JournalRow } from '#gen/state';
import type { Rows } from '../../storage/rows/rows.js';
import { RowCache } from '../row-cache.js';

const KEYS_PER_CHUNK = 256;
const CHUNK_NUMBER_MAX = 2 ** 31 - 1;

/** Keys in the order that they expire: for each lifetime, a chain of chunks. */
export class Journal {
  private readonly chunks: RowCache<JournalChunk>;
  /** The chunk that was last added to, until a flush. */
  private open: { readonly lane: JournalLane; readonly chunk: JournalChunk } | undefined;

  constructor(
    rows: Rows,
    prefix: string,
    private readonly row: JournalRow,
  ) {
    this.chunks = new RowCache<JournalChunk>(rows, prefix, JournalChunk);
  }

  get changes(): number {
    return this.chunks.size;
  }

  get dueTime(): number {
    return this.row.lanes.reduce((due, lane) => Math.min(due, lane.dueTime), Infinity);
  }

  chunk(number: number): JournalChunk | undefined {
    return this.chunks.get(String(number));
  }

  /** Gives the chunk that now ends with the key. The caller may add to that at once. */
  add(key: string, now: number, lifetimeMs: number): JournalChunk {
    if (this.open?.lane.lifetimeMs !== lifetimeMs || isFull(this.open.chunk))
      this.open = this.openChunk(lifetimeMs);
    const { lane, chunk } = this.open;
    chunk.keys.push(key);
    chunk.expireTime = now + lifetimeMs;
    if (lane.firstChunk === lane.lastChunk) lane.dueTime = chunk.expireTime;
    return chunk;
  }

  /** Removes and gives a chunk whose keys have all expired. */
  takeExpired(now: number): JournalChunk | undefined {
    const { lanes } = this.row;
    const lane = lanes.find(({ dueTime }) => dueTime <= now);
    if (!lane) return undefined;
    const chunk = this.chunk(lane.firstChunk)!;
    this.chunks.delete(String(chunk.number));
    this.open = undefined;
    lane.firstChunk = chunk.next;
    if (chunk.next === 0) lanes.splice(lanes.indexOf(lane), 1);
    else lane.dueTime = this.chunk(chunk.next)!.expireTime;
    return chunk;
  }

  flush(): void {
    this.chunks.flush();
    this.open = undefined;
  }

  private openChunk(lifetimeMs: number): { lane: JournalLane; chunk: JournalChunk } {
    let lane = this.row.lanes.find((candidate) => candidate.lifetimeMs === lifetimeMs);
    const last = lane && this.chunk(lane.lastChunk);
    const chunk = last && !isFull(last) ? last : new JournalChunk({ number: this.freeNumber() });
    this.chunks.set(String(chunk.number), chunk);
    if (last && last !== chunk) {
      last.next = chunk.number;
      this.chunks.setPacked(String(last.number), last);
    }
    if (!lane)
      this.row.lanes.push((lane = new JournalLane({ lifetimeMs, firstChunk: chunk.number })));
    lane.lastChunk = chunk.number;
    return { lane, chunk };
  }

  private freeNumber(): number {
    const { row } = this;
    do row.lastChunk = (row.lastChunk % CHUNK_NUMBER_MAX) + 1;
    while (this.chunk(row.lastChunk));
    return row.lastChunk;
  }
}

function isFull(chunk: JournalChunk): boolean {
  return chunk.keys.length === KEYS_PER_CHUNK;
}
