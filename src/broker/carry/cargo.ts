import { Carry } from '#gen/carry';
import { TableWriter } from '../../state/backlog/deltas.js';
import { CARRY_COLUMNS } from '../../state/carry/carry.js';
import { CarryCost } from '../../state/carry/cost.js';
import type { Reference } from './census.js';

/** Delivering one message reads its whole entry, so a payload is no larger than entries usually are. */
const PAYLOAD_BYTES = 256 * 1024;
const MESSAGES_MAX = 4096;

interface Address {
  readonly queue: number;
  readonly position: number;
  readonly message: number;
}

/** Surviving messages that will share an entry, and the slots that refer to them. */
export class Cargo {
  readonly encodings: Uint8Array[] = [];
  bytes = 0;
  private readonly places = new TableWriter(CARRY_COLUMNS);
  private readonly addresses: Address[] = [];

  get isFull(): boolean {
    return this.bytes >= PAYLOAD_BYTES || this.encodings.length >= MESSAGES_MAX;
  }

  /** `references` are those to one message in `data`. */
  add(entry: number, data: Buffer, references: readonly Reference[]): void {
    const { offset, length } = references[0]!;
    // A view would keep the whole entry in memory.
    const message = this.encodings.push(Buffer.from(data.subarray(offset, offset + length))) - 1;
    this.bytes += length;
    addRow(this.places, entry, offset, length);
    for (const { stretch, position } of references)
      this.addresses.push({ queue: stretch.queue.id, position, message });
  }

  /**
   * The first goes with the payload and stays on disk as long as that does. So it names no more
   * slots than there are messages, however wide their fan-out.
   */
  *commands(maxUnits: number): Generator<{ command: Carry; units: number }> {
    const { addresses, encodings } = this;
    addresses.sort((a, b) => a.queue - b.queue || a.position - b.position);
    for (let at = 0, end = encodings.length; at < addresses.length; end = addresses.length) {
      const slots = new TableWriter(CARRY_COLUMNS);
      const cost = new CarryCost(encodings.length);
      do {
        const { queue, position, message } = addresses[at++]!;
        addRow(slots, queue, position, message);
        cost.add(queue, position);
      } while (at < end && cost.units < maxUnits);
      const command = new Carry({ messages: this.places.table.deltas, slots: slots.table.deltas });
      yield { command, units: cost.units };
    }
  }
}

function addRow(table: TableWriter, ...row: number[]): void {
  Object.assign(table.row, row);
  table.add();
}
