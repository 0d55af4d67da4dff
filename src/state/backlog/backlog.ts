import { BacklogRow } from '#gen/state';
import type { Pager } from './pager.js';
import { SlotTree } from './slot-tree.js';
import {
  ANY_STATE,
  BLOCKED,
  IN_LINE,
  only,
  READY,
  RETAINED,
  type ScannedSlot,
  type Slot,
  STATE_COUNT,
  storedBytesOf,
  WITH_BODY,
} from './slot.js';
import type { Summary } from './summary.js';

/** Beyond this many in the same state, a new slot is not about to be delivered. */
const NEAR_SLOTS = 8192;

/**
 * Messages in order of arrival. It keeps their counts, their hold on the log, and the chain that
 * links the messages of each ordering key.
 */
export class Backlog {
  readonly id: number;
  nextPosition: number;
  private readonly counts: number[];
  private readonly sizes: number[];
  private readonly tree: SlotTree;
  private envelopesFrom: number;
  private envelopeBytes: number;

  constructor(
    private readonly pager: Pager,
    row: BacklogRow,
  ) {
    this.id = row.id;
    this.nextPosition = row.nextPosition;
    this.envelopesFrom = row.envelopesFrom;
    this.envelopeBytes = row.envelopeBytes;
    this.counts = Array.from({ length: STATE_COUNT }, (_, state) => row.counts[state] ?? 0);
    this.sizes = Array.from({ length: STATE_COUNT }, (_, state) => row.bytes[state] ?? 0);
    this.tree = new SlotTree(pager, row.id, row.chapters);
  }

  get summary(): Summary {
    return this.tree.summary;
  }

  get ready(): number {
    return this.counts[READY]!;
  }

  count(states: number): number {
    return sumOver(this.counts, states);
  }

  /** The bytes of their bodies. */
  bytes(states: number): number {
    return sumOver(this.sizes, states);
  }

  /** What counts against a quota. A message from before level 2 counts its body alone. */
  get storedBytes(): number {
    return this.bytes(WITH_BODY) + this.envelopeBytes;
  }

  /** With a `limit`, it may be a run of up to that many from there on. */
  get(position: number, limit = 1): Slot | undefined {
    return this.tree.get(position, limit);
  }

  /** For a reader: the slot or the whole run that has a position. */
  peek(position: number): Slot | undefined {
    return this.tree.peek(position);
  }

  /** With `inRuns`, a slot that is found may be a run, which a later lookup within it cuts short. */
  find(states: number, from: number, limit: number, inRuns = false): Slot[] {
    return this.tree.find({ states, priority: -1, dueBy: Infinity, from, limit, inRuns });
  }

  findReady(priority: number, from: number, limit: number, inRuns = false): Slot[] {
    return this.tree.find({ states: only(READY), priority, dueBy: Infinity, from, limit, inRuns });
  }

  findDue(now: number, limit: number): Slot[] {
    return this.tree.find({
      states: ANY_STATE,
      priority: -1,
      dueBy: now,
      from: 0,
      limit,
      inRuns: false,
    });
  }

  /** As `SlotTree.scan`. It is for readers: the slots must not be changed. */
  scan(from: number, visit: (slot: ScannedSlot) => boolean, timestamp = 0): void {
    this.tree.scan(from, timestamp, visit);
  }

  /** For a job that has gone past a slot, and will not be back. */
  pass(slot: Slot): void {
    this.tree.retire(slot);
  }

  /** For compaction: the slot becomes the only one of this key. Gives the position that it replaces. */
  supersede(slot: Slot, key: string): number | undefined {
    const position = this.pager.keys.replace(this.id, key, slot.position);
    if (position !== undefined) this.remove(Object.assign(this.get(position)!, { key: '' }));
    this.tree.change(slot);
    slot.key = key;
    return position;
  }

  /** The next message of the same key. */
  after(slot: Slot): Slot | undefined {
    return slot.next === 0 ? undefined : this.get(slot.position + slot.next);
  }

  /** The newest message of a key. */
  lastOf(key: string): Slot | undefined {
    const position = this.pager.keys.get(this.id, key);
    return position === undefined ? undefined : this.get(position);
  }

  /** A slot whose key already has messages is blocked behind them. */
  append(slot: Slot): void {
    slot.position = this.nextPosition;
    this.nextPosition += slot.count;
    if (slot.key !== '' && slot.isIn(IN_LINE)) this.link(slot);
    const farBack = this.counts[slot.state]! > NEAR_SLOTS;
    this.tally(slot, 1);
    // A queue that moves brings its receipts.
    if (slot.isIn(WITH_BODY)) this.hold(slot);
    // Last, as it cuts a run at the end of a page.
    this.tree.add(slot, farBack);
  }

  /** Call this for a slot that is changed in any other way than by `move`. */
  change(slot: Slot): void {
    this.tree.change(slot);
  }

  /** Gives the slot that has become the first of its key, if this one has left the line. */
  move(slot: Slot, state: number): Slot | undefined {
    const left = only(slot.state);
    this.tree.change(slot);
    this.tally(slot, -1);
    slot.state = state;
    this.tally(slot, 1);
    if (state >= RETAINED) this.tree.retire(slot);
    if (left & WITH_BODY && !slot.isIn(WITH_BODY)) this.release(slot);
    return slot.key !== '' && !slot.isIn(IN_LINE) ? this.unlink(slot) : undefined;
  }

  /** As `move`. The slot is in no state afterwards. */
  remove(slot: Slot): Slot | undefined {
    this.tree.delete(slot);
    this.tally(slot, -1);
    if (slot.isIn(WITH_BODY)) this.release(slot);
    slot.state = 0;
    return slot.key === '' ? undefined : this.unlink(slot);
  }

  /** For a slot with a body, whose bytes have been copied to another place in the log. */
  repoint(slot: Slot, entry: number, offset: number): void {
    this.tree.change(slot);
    this.pager.pin(slot.entry, -1);
    slot.entry = entry;
    slot.offset = offset;
    this.pager.pin(entry, 1);
  }

  toRow(): BacklogRow {
    const { id, nextPosition, counts, sizes: bytes, envelopesFrom, envelopeBytes } = this;
    const chapters = this.tree.encode();
    return new BacklogRow({
      id,
      nextPosition,
      counts,
      bytes,
      chapters,
      envelopesFrom,
      envelopeBytes,
    });
  }

  private hold(slot: Slot): void {
    this.pager.pin(slot.entry, slot.count);
    if (!this.pager.countsEnvelopes) return;
    this.envelopesFrom ||= slot.position + 1;
    this.envelopeBytes += storedBytesOf(slot) - slot.size;
  }

  private release(slot: Slot): void {
    this.pager.release(slot);
    if (this.envelopesFrom !== 0 && slot.position + 1 >= this.envelopesFrom)
      this.envelopeBytes -= storedBytesOf(slot) - slot.size;
  }

  private tally(slot: Slot, sign: number): void {
    this.counts[slot.state]! += sign * slot.count;
    this.sizes[slot.state]! += sign * slot.size;
  }

  private link(slot: Slot): void {
    const position = this.pager.keys.replace(this.id, slot.key, slot.position);
    if (position === undefined) return;
    const tail = this.get(position)!;
    this.tree.change(tail);
    tail.next = slot.previous = slot.position - position;
    slot.state = BLOCKED;
  }

  private unlink(slot: Slot): Slot | undefined {
    const before = slot.previous === 0 ? undefined : this.get(slot.position - slot.previous);
    const after = this.after(slot);
    const gap = before && after ? after.position - before.position : 0;
    if (before) {
      this.tree.change(before);
      before.next = gap;
    }
    if (after) {
      this.tree.change(after);
      after.previous = gap;
    } else if (before) {
      this.pager.keys.replace(this.id, slot.key, before.position);
    } else {
      this.pager.keys.delete(this.id, slot.key);
    }
    slot.key = '';
    slot.previous = slot.next = 0;
    return before ? undefined : after;
  }
}

function sumOver(byState: readonly number[], states: number): number {
  let sum = 0;
  for (let state = 1; state < STATE_COUNT; state++)
    if (states & (1 << state)) sum += byState[state]!;
  return sum;
}
