export const LENGTH_BYTES = 4;
/** Until a stranger has said who it is, it can make us hold only this much. */
export const FIRST_FRAME_BYTES_MAX = 64 * 1024;
export const FRAME_BYTES_MAX = 48 * 1024 * 1024;

/** Cuts a byte stream into frames. A byte is copied once if its frame spans chunks, else never. */
export class FrameReader {
  readonly #length = Buffer.alloc(LENGTH_BYTES);
  /** The length, or the frame, that the next bytes belong to. */
  #partial: Buffer = this.#length;
  #filled = 0;
  #limit = FIRST_FRAME_BYTES_MAX;

  /** Stops when `deliver` returns false. Gives the reason if the stream cannot be read further. */
  push(chunk: Buffer, deliver: (frame: Buffer) => boolean): string | undefined {
    for (let offset = 0; offset < chunk.length;) {
      const copied = chunk.copy(this.#partial, this.#filled, offset);
      offset += copied;
      this.#filled += copied;
      if (this.#filled < this.#partial.length) break;
      this.#filled = 0;
      let frame = this.#partial;
      if (frame === this.#length) {
        const length = frame.readUInt32BE();
        if (length > this.#limit) return `a frame of ${length} bytes is over the limit`;
        this.#limit = FRAME_BYTES_MAX;
        if (offset + length > chunk.length) {
          this.#partial = Buffer.allocUnsafe(length);
          continue;
        }
        frame = chunk.subarray(offset, offset + length);
        offset += length;
      }
      this.#partial = this.#length;
      if (!deliver(frame)) break;
    }
    return undefined;
  }
}
