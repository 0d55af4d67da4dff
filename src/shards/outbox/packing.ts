import type protobuf from 'protobufjs/minimal.js';
import { Parcel, QueueRow, type RememberedId, Shipment } from '#gen/state';
import { MIB } from '../../model/limits.js';
import { presizedWriter } from '../../model/native.js';
import { encodePage } from '../../state/backlog/page-codec.js';
import { ANY_STATE, Slot, WITH_BODY } from '../../state/backlog/slot.js';
import { encodeCommand } from '../../state/command.js';
import { deduplicatorOf } from '../../state/operations/deduplication.js';
import type { Queue } from '../../state/queue/queue.js';
import { SHIPMENT_SLOTS } from '../../state/shards/outbox.js';
import type { State } from '../../state/state.js';

const SHIPMENT_BYTES = MIB;
/** The log is read an entry at a time, however little of it a message is. */
const READ_BYTES = 16 * MIB;
const PARCELS = 256;
/** Each is a chunk of the journal, which may have to be read. */
const ID_CHUNKS = 16;

/** How far the leader has come with one outbox or handover. It is lost with leadership, at no harm. */
export interface Progress {
  /** The first position that the home lacks. */
  next: number;
  blocked: boolean;
  isPaused: boolean;
  /** The rest is for a handover. */
  hasRow: boolean;
  ids: Iterator<RememberedId[]> | undefined;
  done: boolean;
}

/** Gathers slots of several queues for one shard. A message that several share is sent once. */
export class Packing {
  readonly packed: Queue[] = [];
  private readonly parcels: Parcel[] = [];
  private readonly bodies: Uint8Array[] = [];
  private readonly offsets = new Map<number, Map<number, number>>();
  private bytes = 0;
  private readBytes = 0;
  private slots = 0;

  constructor(private readonly state: State) {}

  get isFull(): boolean {
    return (
      this.bytes >= SHIPMENT_BYTES ||
      this.readBytes >= READ_BYTES ||
      this.slots >= SHIPMENT_SLOTS ||
      this.parcels.length >= PARCELS
    );
  }

  add(transit: Queue, served: Queue, progress: Progress): void {
    const { handover } = transit.row;
    const parcel = new Parcel({ queue: served.id });
    const limit = SHIPMENT_SLOTS - this.slots;
    const found = transit.backlog.find(ANY_STATE, progress.next, limit);
    const slots: Slot[] = [];
    for (const slot of found) if (slots.length === 0 || !this.isFull) slots.push(this.copy(slot));
    if (slots.length > 0) parcel.pages.push(encodePage(slots));
    if (handover) {
      parcel.move = handover.move;
      if (!progress.hasRow) parcel.row = handover.row;
      if (slots.length === found.length && found.length < limit)
        parcel.last = this.addIds(parcel, served, progress, hasHadMessages(transit));
    }
    this.state.pager.trim();
    this.parcels.push(parcel);
    this.packed.push(transit);
  }

  finish(): Buffer {
    const { meta, shards } = this.state;
    const { parcels } = this;
    const { lastId, lastLease } = meta;
    const payload: protobuf.Writer = presizedWriter(this.bytes + 64 * this.slots + 1024);
    for (const body of this.bodies) payload.raw(body);
    const shipment = new Shipment({ shard: shards.self, parcels, lastId, lastLease });
    return encodeCommand('arrive', shipment, 0, payload);
  }

  /** True when there are no more. */
  private addIds(parcel: Parcel, served: Queue, progress: Progress, wasUsed: boolean): boolean {
    if (!wasUsed || !served.isSubscription) return true;
    progress.ids ??= this.state.memos.idsUnder(deduplicatorOf(served).prefix);
    for (let chunk = 0; chunk < ID_CHUNKS; chunk++) {
      const step = progress.ids.next();
      if (step.done) return true;
      parcel.ids.push(...step.value);
      this.slots += step.value.length;
    }
    return false;
  }

  private copy(slot: Slot): Slot {
    const copy = Object.assign(new Slot(slot), slot);
    // Its home makes a copy for each slice.
    this.slots += 1 + ((slot.note?.slices.length ?? 0) >> 3);
    copy.entry = copy.offset = 0;
    if (!slot.isIn(WITH_BODY)) return copy;
    let offsets = this.offsets.get(slot.entry);
    if (!offsets) {
      this.readBytes += this.state.readEntry(slot.entry).length;
      this.offsets.set(slot.entry, (offsets = new Map()));
    }
    // An empty message starts where the next one does.
    if (slot.length === 0) return copy;
    if (!offsets.has(slot.offset)) {
      this.bodies.push(this.state.readEncoded(slot));
      offsets.set(slot.offset, this.bytes);
      this.bytes += slot.length;
    }
    copy.offset = offsets.get(slot.offset)!;
    return copy;
  }
}

/** If not, it has no ids, and the journal need not be read. Positions cannot tell: a seek of level 1 reset them. */
function hasHadMessages({ backlog, row }: Queue): boolean {
  return backlog.nextPosition > 0 || QueueRow.decode(row.handover!.row).totals!.published > 0;
}
