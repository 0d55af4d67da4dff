import { MAX_FRAME_BYTES } from '../../model/native.js';

/** A flag for compression, and the length. */
export const PREFIX_BYTES = 5;
const GROWTH = 4;
const NOTHING = Buffer.alloc(0);

/**
 * Cuts a call's input into frames, in place of grpc-js's decoder. That one keeps a frame's chunks
 * beside their copy, and so many long-lived small buffers also fragment the allocator's heap.
 */
export class GrpcFrames {
  readonly #prefix = Buffer.allocUnsafe(PREFIX_BYTES);
  #frame = NOTHING;
  #filled = 0;
  #length = 0;

  /** What it holds of a frame that is not yet whole. */
  get bytes(): number {
    return this.#frame.length;
  }

  /** Gives the frames that this chunk completes, each with its prefix. */
  write(chunk: Buffer): Buffer[] {
    const frames: Buffer[] = [];
    for (let offset = 0; offset < chunk.length;) {
      if (this.#filled < PREFIX_BYTES) {
        offset += this.#copy(chunk, offset, this.#prefix);
        if (this.#filled < PREFIX_BYTES) break;
        this.#begin();
      }
      this.#makeRoom(Math.min(this.#filled + chunk.length - offset, this.#length));
      offset += this.#copy(chunk, offset, this.#frame);
      if (this.#filled < this.#length) break;
      frames.push(this.#frame);
      this.drop();
    }
    return frames;
  }

  drop(): void {
    this.#frame = NOTHING;
    this.#filled = 0;
  }

  #begin(): void {
    const length = this.#prefix.readUInt32BE(1);
    // In gRPC's own words, by which clients know it.
    if (length > MAX_FRAME_BYTES)
      throw new Error(`Received message larger than max (${length} vs ${MAX_FRAME_BYTES})`);
    // A stream's frames are mostly alike, so one no larger than twice the last is trusted.
    const trusted = PREFIX_BYTES + length <= 2 * this.#length;
    this.#length = PREFIX_BYTES + length;
    if (trusted) this.#makeRoom(this.#length);
  }

  /** By what has come, as a length costs a stranger nothing to announce. */
  #makeRoom(bytes: number): void {
    if (bytes <= this.#frame.length) return;
    const larger = Buffer.allocUnsafe(Math.min(GROWTH * bytes, this.#length));
    (this.#frame === NOTHING ? this.#prefix : this.#frame).copy(larger, 0, 0, this.#filled);
    this.#frame = larger;
  }

  #copy(chunk: Buffer, offset: number, target: Buffer): number {
    const copied = chunk.copy(target, this.#filled, offset);
    this.#filled += copied;
    return copied;
  }
}
