import { LIMITS } from '../../../model/limits.js';
import type { Reservation } from '../../../net/limits/inbound-budget.js';
import { Writer } from './bytes.js';
import type { ByteStream } from './byte-stream.js';

/** Deliveries wait while this much is unsent. */
const DELIVERY_BYTES = 64 * 1024;
/**
 * Above anything that deliveries alone reach, so that a client which is busy writing is still read.
 * Only one that asks for replies and never reads them gets here.
 */
const REPLY_BYTES = DELIVERY_BYTES + LIMITS.messageBytes + 4 * LIMITS.envelopeBytes;

/** A connection's output. All that is written in one tick, or during the last write, goes in one. */
export class Output {
  readonly #byteStream: ByteStream;
  readonly #unsent: Reservation;
  readonly #onDrain: () => void;
  readonly #writer = new Writer();
  #frameEnds: number[] = [];
  #writingBytes = 0;
  #scheduled = false;
  #ended = false;

  constructor(byteStream: ByteStream, unsent: Reservation, onDrain: () => void) {
    this.#byteStream = byteStream;
    this.#unsent = unsent;
    this.#onDrain = onDrain;
  }

  /** What is written to it goes out at the end of the tick. */
  get out(): Writer {
    if (!this.#scheduled) {
      this.#scheduled = true;
      process.nextTick(() => this.#flush());
    }
    return this.#writer;
  }

  get unsentBytes(): number {
    return this.#writingBytes + this.#writer.length;
  }

  get takesDeliveries(): boolean {
    return !this.#ended && this.unsentBytes < DELIVERY_BYTES;
  }

  get takesReplies(): boolean {
    return this.#ended || this.unsentBytes < REPLY_BYTES;
  }

  endFrame(): void {
    this.#frameEnds.push(this.#writer.length);
  }

  /** Sends what is waiting, and then nothing more. */
  end(): void {
    if (this.#ended) return;
    if (this.#writer.length > 0) this.#write();
    this.#ended = true;
    this.#byteStream.end();
  }

  #flush(): void {
    this.#scheduled = false;
    if (this.#ended) {
      this.#writer.take();
      this.#frameEnds = [];
    } else if (this.#writingBytes === 0 && this.#writer.length > 0) {
      this.#write();
    }
    this.#unsent.set(this.unsentBytes);
  }

  #write(): void {
    const bytes = this.#writer.take();
    const frameEnds = this.#frameEnds;
    this.#frameEnds = [];
    this.#writingBytes += bytes.length;
    this.#byteStream.write(bytes, frameEnds, (error) => {
      // The close is reported later, and until then a backlog would be acked into a dead socket.
      if (error) this.#ended = true;
      this.#writingBytes -= bytes.length;
      // By way of zero, which tells that the client is reading.
      this.#unsent.set(0);
      this.#flush();
      this.#onDrain();
    });
  }
}
