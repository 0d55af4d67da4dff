import { type BufferPool, POOLED_BYTES } from '../../model/buffer-pool.js';
import { presizedWriter, writerOn, written } from '../../model/native.js';
import type { MessageBatch } from './batch.js';
import { BATCH_BYTES } from './sender.js';

/** A draft begins with little room, as most clients send little. */
const FIRST_BYTES = 2048;
/** Room for what a usual message has beside its body. */
const SPARE_BYTES = 1024;

/** A batch that takes more messages, and its bytes so far. */
export class Draft {
  batch: MessageBatch | undefined;
  writer = presizedWriter(FIRST_BYTES);

  constructor(private readonly buffers: BufferPool) {}

  /** Whether a caller's own deadline or signal has to be watched, which begins when it is sealed. */
  get isUrgent(): boolean {
    return (this.batch?.timeoutMs ?? this.batch?.signal) !== undefined;
  }

  /** The writer would grow by itself, but by a new buffer and a copy for each doubling. */
  makeRoom(bodyBytes: number): void {
    const { writer } = this;
    const bytes = writer.pos + bodyBytes + SPARE_BYTES;
    if (bytes <= writer.buf.length || bytes < POOLED_BYTES) return;
    const room = bodyBytes < BATCH_BYTES ? BATCH_BYTES + bodyBytes + SPARE_BYTES : bytes;
    this.writer = writerOn(this.buffers.take(room)).raw(written(writer));
  }

  /** A full batch keeps its buffer. Another is copied, so as not to hold more than it counts for. */
  takeBytes(): Uint8Array {
    const { writer } = this;
    const bytes = written(writer);
    const isFull = bytes.length >= BATCH_BYTES;
    writer.pos = 0;
    if (isFull || writer.buf.length > 2 * BATCH_BYTES) this.writer = presizedWriter(FIRST_BYTES);
    if (isFull) return bytes;
    const copy = this.buffers.take(bytes.length);
    copy.set(bytes);
    return copy.subarray(0, bytes.length);
  }
}
