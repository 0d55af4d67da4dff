import type { Arrival } from './slot.js';

/** Where some messages lie that have consecutive ids, and follow each other in one entry. */
export class Extents {
  /** Running sums, each with one more item than there are messages. */
  private readonly offsets: number[];
  private readonly sizes = [0];

  constructor(
    private readonly firstId: number,
    offset: number,
  ) {
    this.offsets = [offset];
  }

  get count(): number {
    return this.sizes.length - 1;
  }

  add(length: number, size: number): void {
    const { offsets, sizes, count } = this;
    offsets.push(offsets[count]! + length);
    sizes.push(sizes[count]! + size);
  }

  offsetOf(id: number): number {
    return this.offsets[id - this.firstId]!;
  }

  /** Of `count` messages from this one on. */
  lengthOf(id: number, count: number): number {
    return this.offsetOf(id + count) - this.offsetOf(id);
  }

  sizeOf(id: number, count: number): number {
    return this.sizes[id + count - this.firstId]! - this.sizes[id - this.firstId]!;
  }

  /** Makes an arrival stand for `count` messages from this one on. */
  narrow(arrival: Arrival, id: number, count: number): void {
    arrival.id = id;
    arrival.offset = this.offsetOf(id);
    arrival.length = this.lengthOf(id, count);
    arrival.size = this.sizeOf(id, count);
    arrival.count = count;
    arrival.extents = count > 1 ? this : undefined;
  }
}
