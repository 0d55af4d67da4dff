import type { Writable } from 'node:stream';

/** A flag for compression, and the length. */
export const PREFIX_BYTES = 5;
const GROWTH = 4;
const NOTHING = Buffer.alloc(0);
/** Up to here a copy costs less than a write in pieces. */
const COPIED_BYTES = 4000;

/** Sends one message. Its pieces must not change until it has gone. */
export function writeFrame(
  stream: Writable,
  pieces: readonly Uint8Array[],
  onSent?: () => void,
): void {
  let length = 0;
  for (const piece of pieces) length += piece.length;
  const head = Buffer.allocUnsafe(PREFIX_BYTES + (length <= COPIED_BYTES ? length : 0));
  head[0] = 0;
  let at = head.writeUInt32BE(length, 1);
  if (length <= COPIED_BYTES) {
    for (const piece of pieces) {
      head.set(piece, at);
      at += piece.length;
    }
    return void stream.write(head, onSent);
  }
  stream.cork();
  stream.write(head);
  for (const piece of pieces.slice(0, -1)) stream.write(piece);
  stream.write(pieces.at(-1), onSent);
  stream.uncork();
}

/**
 * Cuts a call's input into frames, in place of grpc-js's decoder. That one keeps a frame's chunks
 * beside their copy, and so many long-lived small buffers also fragment the allocator's heap.
 */
export class GrpcFrames {
  readonly #prefix = Buffer.allocUnsafe(PREFIX_BYTES);
  #frame = NOTHING;
  #filled = 0;
  #length = 0;

  /** With no `maxBytes` the sender is trusted, and gets room for whatever length it announces. */
  constructor(private readonly maxBytes?: number) {}

  /** What it holds of a frame that is not yet whole. */
  get bytes(): number {
    return this.#frame.length;
  }

  get isMidFrame(): boolean {
    return this.#filled > 0;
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
    const { maxBytes } = this;
    // In gRPC's own words, by which clients know it.
    if (maxBytes !== undefined && length > maxBytes)
      throw new Error(`Received message larger than max (${length} vs ${maxBytes})`);
    // A stream's frames are mostly alike, so one no larger than twice the last is trusted.
    const trusted = maxBytes === undefined || PREFIX_BYTES + length <= 2 * this.#length;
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
