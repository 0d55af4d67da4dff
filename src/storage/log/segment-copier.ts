import type { Entry } from './entry.js';
import type { SegmentFiles } from './segment-files.js';
import type { SegmentWriter } from './segment-writer.js';
import type { Segment } from './segment.js';

export interface CopierOptions {
  /** The most that one segment takes. */
  readonly capacity?: number;
  /** Takes over each segment as soon as it is durable, in order. */
  readonly adopt?: (segment: Segment) => Promise<void>;
}

/** Writes old entries, in rising order and with gaps, to new segments that are not yet in the log. */
export class SegmentCopier {
  readonly #files: SegmentFiles;
  readonly #options: CopierOptions;
  readonly #segments: Segment[] = [];
  #writer: SegmentWriter | undefined;
  /** One segment is synced while the next is written. */
  #sealing: Promise<void> = Promise.resolve();

  constructor(files: SegmentFiles, options: CopierOptions = {}) {
    this.#files = files;
    this.#options = options;
  }

  async add(entries: readonly Entry[]): Promise<void> {
    for (let start = 0; start < entries.length;) {
      if (!this.#writer) {
        this.#writer = await this.#files.createCopy(entries[start]!.index, this.#options.capacity);
        this.#segments.push(this.#writer.segment);
      }
      const fitting = this.#writer.fitting(entries, start);
      await (fitting.length > 0 ? this.#writer.write(fitting) : this.#startSealing());
      start += fitting.length;
    }
  }

  /** The segments that were not adopted, now durable. */
  async finish(): Promise<Segment[]> {
    await this.#startSealing();
    await this.#sealing;
    return this.#segments;
  }

  async discard(): Promise<void> {
    await Promise.allSettled([this.#sealing]);
    this.#writer?.close();
    await this.#files.retire(this.#segments.splice(0));
  }

  async #startSealing(): Promise<void> {
    await this.#sealing;
    if (!this.#writer) return;
    this.#sealing = this.#seal(this.#writer);
    this.#writer = undefined;
    // Whoever waits for it next gets the failure.
    this.#sealing.catch(() => {});
  }

  async #seal(writer: SegmentWriter): Promise<void> {
    try {
      await writer.writeTable();
      writer.markSealed();
    } finally {
      writer.close();
    }
    await this.#files.syncNames();
    await this.#options.adopt?.(this.#segments.shift()!);
  }
}
