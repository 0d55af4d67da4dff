import type { Message } from '../client/types/messages.js';
import { messageLines } from './messages.js';
import { write } from './output.js';
import { outputIsPipe, Pipe } from './pipe.js';

export const BATCH_MAX = 5000;
const GROWTH = 8;
/** A reader that takes longer over a batch gets smaller ones. */
const QUICK_MS = 1000;
/** Up to this many lines go faster one by one than with a pause. */
const SINGLY_MAX = 50;
/** What a reader still gets after a signal. */
const LAST_READ_MS = 2000;

/** Prints messages, acks those that were taken, and hands back the rest at no cost of an attempt. */
export class MessagePrinter {
  /** A reader that leaves in the middle of a batch sees it again, so batches start small for a pipe. */
  batchSize: number;
  private readonly stopped = new AbortController();
  private readonly pipe = outputIsPipe() ? new Pipe(this.stopped.signal) : undefined;

  constructor(
    private readonly json: boolean | undefined,
    interrupted: AbortSignal,
    /** Each batch holds only the first message of a key, and the next waits for its ack. */
    private readonly isOnePerKey = false,
  ) {
    this.batchSize = this.pipe ? 1 : BATCH_MAX;
    interrupted.addEventListener('abort', () => {
      setTimeout(() => this.stopped.abort(), LAST_READ_MS).unref();
    });
  }

  /** After one failure, every call fails. */
  async print(messages: readonly Message[], onFailure?: (error: unknown) => void): Promise<void> {
    for (let done = 0; done < messages.length;) {
      const batch = messages.slice(done, done + this.batchSize);
      try {
        await this.printBatch(batch);
      } catch (error) {
        this.stopped.abort(error);
        onFailure?.(error);
        await Promise.allSettled(messages.slice(done).map((message) => message.release()));
        throw error;
      }
      await Promise.all(batch.map((message) => message.ack()));
      done += batch.length;
    }
  }

  private async printBatch(batch: readonly Message[]): Promise<void> {
    const { pipe, json, batchSize } = this;
    this.stopped.signal.throwIfAborted();
    if (!pipe) return write(messageLines(batch, json));
    const start = performance.now();
    if (this.isOnePerKey && pipe.isTransparent && batch.length <= SINGLY_MAX) {
      for (const message of batch) await pipe.hand('', messageLines([message], json));
    } else {
      await pipe.hand(messageLines(batch.slice(0, -1), json), messageLines(batch.slice(-1), json));
    }
    if (performance.now() - start > QUICK_MS) this.batchSize = Math.ceil(batchSize / GROWTH);
    else this.batchSize = Math.min(BATCH_MAX, Math.max(batchSize, batch.length * GROWTH));
  }
}
