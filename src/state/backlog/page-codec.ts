import { PageRow } from '#gen/state';
import { readTable, TableWriter, whole } from './deltas.js';
import { type ScannedSlot, Slot } from './slot.js';

export const PAGE_SLOTS = 128;
const COLUMNS = 23;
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
    if (slot.topic !== topic) topicNumber = page.texts.push((topic = slot.topic));
    row[0] = slot.offsetAt(member);
    row[1] = slot.lengthAt(member);
    row[2] = slot.sizeAt(member);
    row[3] = slot.state;
    row[4] = slot.priority;
    row[5] = slot.position + member;
    row[6] = slot.id + member;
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
    row[20] = slot.note ? page.notes.push(slot.note) : 0;
    row[21] = slot.timestamp;
    row[22] = slot.plain ? 1 : 0;
    writer.add();
  }
  page.slots = writer.table;
  return PageRow.encode(page).finish();
}

export function decodePage(bytes: Uint8Array): Slots {
  const slots: Slots = [];
  eachSlot(bytes, (slot) => (slots[slot.position % PAGE_SLOTS] = slot));
  return slots;
}

/** For a run of any slots that `encodePage` was given. */
export function decodePageSlots(bytes: Uint8Array): Slot[] {
  const slots: Slot[] = [];
  eachSlot(bytes, (slot) => slots.push(slot));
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
    slot.note = row[20] === 0 ? undefined : notes[row[20]! - 1];
    slot.timestamp = whole(row[21]!);
    goesOn = visit(slot);
  });
  return goesOn;
}

function eachSlot(bytes: Uint8Array, take: (slot: Slot) => void): void {
  const { slots: table, texts, notes } = PageRow.decode(bytes);
  readTable(table, COLUMNS, (row) => {
    const slot = new Slot({
      id: whole(row[6]!),
      entry: whole(row[7]!),
      offset: whole(row[0]!),
      length: whole(row[1]!),
      size: whole(row[2]!),
      time: row[8]!,
      topic: row[18] === 0 ? '' : texts[row[18]! - 1]!,
      note: row[20] === 0 ? undefined : notes[row[20]! - 1],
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
    take(slot);
  });
}
