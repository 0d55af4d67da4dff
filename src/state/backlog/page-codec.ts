import { type Note, PageRow } from '#gen/state';
import { areAlike, withMessageId } from './alike-notes.js';
import { readTable, TableWriter, whole } from './deltas.js';
import { Extents } from './extents.js';
import { READY, type ScannedSlot, Slot } from './slot.js';

export const PAGE_SLOTS = 128;
const COLUMNS = 24;
/** The columns in which the messages of a run differ: offset, length, size, position and id. */
const OWN_COLUMNS = 0b110_0111;
const NO_ARRIVAL = {
  id: 0,
  entry: 0,
  offset: 0,
  length: 0,
  size: 0,
  time: 0,
  topic: '',
  note: undefined,
};

/** Indexed by position within the page. A hole is a message that has left, and a run is at each of its places. */
export type Slots = (Slot | undefined)[];

export function encodePage(slots: Slots): Uint8Array {
  const page = new PageRow();
  const writer = new TableWriter(COLUMNS);
  const { row } = writer;
  let topic = '';
  let topicNumber = 0;
  let last: Slot | undefined;
  let member = 0;
  for (const slot of slots) {
    if (!slot) continue;
    member = slot === last ? member + 1 : 0;
    last = slot;
    row[0] = slot.offsetAt(member);
    row[1] = slot.lengthAt(member);
    row[2] = slot.sizeAt(member);
    row[5] = slot.position + member;
    row[6] = slot.id + member;
    if (member > 0 && !slot.note) {
      writer.add(OWN_COLUMNS);
      continue;
    }
    if (slot.topic !== topic) topicNumber = page.texts.push((topic = slot.topic));
    const { note } = slot;
    const lastNote = note && slot.plain ? page.notes.at(-1) : undefined;
    const sharesNote = lastNote !== undefined && areAlike(note!, lastNote);
    row[3] = slot.state;
    row[4] = slot.priority;
    row[7] = slot.entry;
    row[8] = slot.time;
    row[9] = slot.wakeTime;
    row[10] = slot.expireTime;
    row[11] = slot.attempts;
    row[12] = slot.deliveries;
    row[13] = slot.firstDeliveryTime;
    row[14] = slot.lease;
    row[15] = slot.holder;
    row[16] = slot.previous;
    row[17] = slot.next;
    row[18] = topicNumber;
    row[19] = slot.key === '' ? 0 : page.texts.push(slot.key);
    row[20] = sharesNote ? page.notes.length : note ? page.notes.push(note) : 0;
    row[21] = slot.timestamp;
    row[22] = slot.plain ? 1 : 0;
    row[23] = sharesNote ? note!.deaths[0]!.messageId : 0;
    writer.add();
  }
  page.slots = writer.table;
  return PageRow.encode(page).finish();
}

/** Plain, ready messages that have never been tried come back as runs. */
export function decodePage(bytes: Uint8Array): Slots {
  const page = PageRow.decode(bytes);
  const slots: Slots = [];
  let last: Slot | undefined;
  readTable(page.slots, COLUMNS, (row, changed) => {
    if (last && (changed & ~OWN_COLUMNS) === 0 && continuesRun(last, row))
      lengthen(last, whole(row[1]!), whole(row[2]!));
    else last = slotOf(page, row);
    slots[(last.end - 1) % PAGE_SLOTS] = last;
  });
  return slots;
}

/** For any single slots that `encodePage` was given. */
export function decodePageSlots(bytes: Uint8Array): Slot[] {
  const page = PageRow.decode(bytes);
  const slots: Slot[] = [];
  readTable(page.slots, COLUMNS, (row) => slots.push(slotOf(page, row)));
  return slots;
}

/** Makes no object for a slot, as a reader goes through millions. False once `visit` has given false. */
export function scanPage(bytes: Uint8Array, visit: (slot: ScannedSlot) => boolean): boolean {
  const { slots: table, texts, notes } = PageRow.decode(bytes);
  const slot = new Slot(NO_ARRIVAL);
  let goesOn = true;
  readTable(table, COLUMNS, (row) => {
    if (!goesOn) return;
    slot.offset = whole(row[0]!);
    slot.length = whole(row[1]!);
    slot.state = whole(row[3]!);
    slot.position = whole(row[5]!);
    slot.id = whole(row[6]!);
    slot.entry = whole(row[7]!);
    slot.time = row[8]!;
    slot.topic = row[18] === 0 ? '' : texts[row[18]! - 1]!;
    slot.note = noteOf(notes, row);
    slot.timestamp = whole(row[21]!);
    goesOn = visit(slot);
  });
  return goesOn;
}

function continuesRun(run: Slot, row: readonly number[]): boolean {
  const isFresh = run.state === READY && run.deliveries + run.attempts + run.priority === 0;
  const follows =
    row[5] === run.end && row[6] === run.id + run.count && row[0] === run.offset + run.length;
  // A plain slot came at level 2, so no run spans the place from which envelopes are counted.
  return isFresh && follows && run.plain && run.key === '' && !run.note;
}

function lengthen(run: Slot, length: number, size: number): void {
  const extents = run.extents ?? new Extents(run.id, run.offset);
  if (extents.count === 0) extents.add(run.length, run.size);
  extents.add(length, size);
  extents.narrow(run, run.id, extents.count);
}

function noteOf(notes: readonly Note[], row: readonly number[]): Note | undefined {
  const note = row[20] === 0 ? undefined : notes[row[20]! - 1];
  return row[23] === 0 ? note : withMessageId(note!, whole(row[23]!));
}

function slotOf({ texts, notes }: PageRow, row: readonly number[]): Slot {
  const slot = new Slot({
    id: whole(row[6]!),
    entry: whole(row[7]!),
    offset: whole(row[0]!),
    length: whole(row[1]!),
    size: whole(row[2]!),
    time: row[8]!,
    topic: row[18] === 0 ? '' : texts[row[18]! - 1]!,
    note: noteOf(notes, row),
    plain: row[22] === 1,
  });
  slot.state = whole(row[3]!);
  slot.priority = whole(row[4]!);
  slot.position = whole(row[5]!);
  slot.wakeTime = row[9]!;
  slot.expireTime = row[10]!;
  slot.attempts = whole(row[11]!);
  slot.deliveries = whole(row[12]!);
  slot.firstDeliveryTime = row[13]!;
  slot.lease = whole(row[14]!);
  slot.holder = whole(row[15]!);
  slot.previous = whole(row[16]!);
  slot.next = whole(row[17]!);
  slot.key = row[19] === 0 ? '' : texts[row[19]! - 1]!;
  slot.timestamp = whole(row[21]!);
  return slot;
}
