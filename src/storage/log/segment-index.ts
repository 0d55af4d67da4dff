export const SLOT_BYTES = 14;

/** A run of a segment's table of contents: for each record its index, offset and length. */
export class SegmentIndex {
  #bytes: Buffer;
  #count: number;

  constructor(bytes: Buffer = Buffer.alloc(0)) {
    this.#bytes = bytes;
    this.#count = Math.floor(bytes.length / SLOT_BYTES);
  }

  get count(): number {
    return this.#count;
  }

  index(slot: number): number {
    return this.#bytes.readUIntLE(slot * SLOT_BYTES, 6);
  }

  offset(slot: number): number {
    return this.#bytes.readUInt32LE(slot * SLOT_BYTES + 6);
  }

  length(slot: number): number {
    return this.#bytes.readUInt32LE(slot * SLOT_BYTES + 10);
  }

  push(index: number, offset: number, length: number): void {
    const at = this.#count++ * SLOT_BYTES;
    if (at === this.#bytes.length) {
      this.#bytes = Buffer.concat([this.#bytes], Math.max(at * 2, 16 * SLOT_BYTES));
    }
    this.#bytes.writeUIntLE(index, at, 6);
    this.#bytes.writeUInt32LE(offset, at + 6);
    this.#bytes.writeUInt32LE(length, at + 10);
  }

  encoded(first = 0, count = this.#count): Buffer {
    return this.#bytes.subarray(first * SLOT_BYTES, (first + count) * SLOT_BYTES);
  }
}
