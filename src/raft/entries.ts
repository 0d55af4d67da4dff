import { Control, Membership } from '#gen/peer';
import type { Entry } from './messages.js';

/** An entry's data is its kind (one byte), its time (six) and a body. */
export const EntryKind = {
  /** Runs of commands. */
  commands: 1,
  /** No body. */
  checkpoint: 2,
  /** A `Membership`. Every term starts with one. */
  membership: 3,
  /** A `Control`. */
  control: 4,
} as const;

export type EntryKind = (typeof EntryKind)[keyof typeof EntryKind];

/** Added to the kind of commands or a control that the machine must not see. */
export const SKIPPED = 0x80;

export const ENTRY_HEADER_BYTES = 7;
/** A run is a session (4), the number of its first command (6), a count (4), sizes (4 each), bytes. */
const RUN_HEADER_BYTES = 14;

/** Consecutive commands of one session, encoded but not yet joined. */
export interface Run {
  readonly parts: readonly Buffer[];
  readonly bytes: number;
}

export function encodeEntry(kind: EntryKind, time: number, body: readonly Uint8Array[]): Buffer {
  const header = Buffer.allocUnsafe(ENTRY_HEADER_BYTES);
  header[0] = kind;
  header.writeUIntLE(time, 1, 6);
  return Buffer.concat([header, ...body]);
}

export function timeOf(data: Buffer): number {
  return data.readUIntLE(1, 6);
}

export function decodeMembership(data: Buffer): Membership {
  return Membership.decode(data.subarray(ENTRY_HEADER_BYTES));
}

export function decodeControl(data: Buffer): Control {
  return Control.decode(data.subarray(ENTRY_HEADER_BYTES));
}

export function membershipIn({ data }: Entry, clusterId: string): Membership | undefined {
  const membership = data[0] === EntryKind.membership ? decodeMembership(data) : undefined;
  return membership?.clusterId === clusterId ? membership : undefined;
}

export function encodeRun(session: number, first: number, commands: readonly Buffer[]): Run {
  const header = Buffer.allocUnsafe(RUN_HEADER_BYTES + 4 * commands.length);
  header.writeUInt32LE(session, 0);
  header.writeUIntLE(first, 4, 6);
  let offset = header.writeUInt32LE(commands.length, 10);
  let bytes = header.length;
  for (const { length } of commands) {
    offset = header.writeUInt32LE(length, offset);
    bytes += length;
  }
  return { parts: [header, ...commands], bytes };
}

/** Visits each command in the runs from `offset` on, and gives where they end. */
export function forEachCommand(
  data: Buffer,
  offset: number,
  visit: (session: number, number: number, start: number, end: number) => void,
): number {
  while (offset < data.length) {
    const session = data.readUInt32LE(offset);
    const first = data.readUIntLE(offset + 4, 6);
    const count = data.readUInt32LE(offset + 10);
    const sizes = offset + RUN_HEADER_BYTES;
    offset = sizes + 4 * count;
    for (let position = 0; position < count; position++) {
      const start = offset;
      offset += data.readUInt32LE(sizes + 4 * position);
      visit(session, first + position, start, offset);
    }
  }
  return offset;
}

export function checkRuns(data: Buffer, offset: number): void {
  if (forEachCommand(data, offset, () => {}) !== data.length) throw new Error('a run is cut short');
}

/** Throws unless apply can read the entry. */
export function checkEntry(data: Buffer): void {
  timeOf(data);
  const kind = data[0]! & ~SKIPPED;
  if (kind === EntryKind.commands) checkRuns(data, ENTRY_HEADER_BYTES);
  else if (kind === EntryKind.control) decodeControl(data);
  else if (data[0] === EntryKind.membership) decodeMembership(data);
  else if (data[0] !== EntryKind.checkpoint) throw new Error(`unknown entry kind ${data[0]}`);
}
