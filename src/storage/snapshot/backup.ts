import { FRAME_HEADER_BYTES, frameBytes } from '../disk/frame.js';
import type { OutgoingSnapshot, Storage } from '../storage.js';

const SIGNATURE = Buffer.from('Wherry backup\n');
/** Well over the largest entry, so that only a damaged length is refused. */
const FRAME_BYTES_MAX = 256 * 1024 * 1024;
/** Under what gRPC clients accept by default. */
const PIECE_BYTES = 1024 * 1024;

/** A backup is a signature and then the chunks of a snapshot, each of which knows its length. */
export async function* backupOf(openSnapshot: () => OutgoingSnapshot): AsyncGenerator<Buffer> {
  const snapshot = openSnapshot();
  try {
    yield SIGNATURE;
    for await (const chunk of snapshot.chunks) {
      for (let at = 0; at < chunk.length; at += PIECE_BYTES) {
        yield chunk.subarray(at, at + PIECE_BYTES);
      }
    }
  } finally {
    snapshot.close();
  }
}

export class BackupReader {
  bytesRead = 0;
  readonly #source: AsyncIterator<Buffer>;
  #unread: Buffer = Buffer.alloc(0);

  private constructor(source: AsyncIterable<Buffer>) {
    this.#source = source[Symbol.asyncIterator]();
  }

  static async open(source: AsyncIterable<Buffer>, name: string): Promise<BackupReader> {
    const reader = new BackupReader(source);
    if (SIGNATURE.equals(await reader.#take(SIGNATURE.length))) return reader;
    throw new Error(`${name} is not a Wherry backup. If it is compressed, unpack it first.`);
  }

  async installIn(storage: Storage, onChunk: () => void): Promise<void> {
    const snapshot = await storage.receiveSnapshot();
    try {
      for (let chunk = await this.#nextChunk(); chunk; chunk = await this.#nextChunk()) {
        await snapshot.write(chunk);
        onChunk();
      }
      await snapshot.finish();
      await snapshot.install();
    } finally {
      await snapshot.abort();
    }
  }

  async #nextChunk(): Promise<Buffer | undefined> {
    const start = this.bytesRead;
    const header = await this.#take(FRAME_HEADER_BYTES);
    if (header.length === 0) return undefined;
    const length = header.length === FRAME_HEADER_BYTES ? frameBytes(header) : Infinity;
    if (length <= FRAME_BYTES_MAX) {
      const chunk = Buffer.concat([header, await this.#take(length - header.length)]);
      if (chunk.length === length) return chunk;
    }
    throw new Error(`The backup is cut short or damaged after byte ${start}.`);
  }

  /** Fewer only at the end. */
  async #take(length: number): Promise<Buffer> {
    const pieces = [this.#unread];
    for (let bytes = this.#unread.length; bytes < length; bytes += pieces.at(-1)!.length) {
      const next = await this.#source.next();
      if (next.done) break;
      pieces.push(next.value);
    }
    const all = pieces.length === 1 ? this.#unread : Buffer.concat(pieces);
    this.#unread = all.subarray(length);
    this.bytesRead += all.length - this.#unread.length;
    return all.subarray(0, length);
  }
}
