import { SnapshotFrame } from '#gen/peer';
import { encodeRecords, type OutgoingSnapshot } from '../../storage/index.js';
import type { PeerLink } from '../../transport/peer-link.js';
import { encodeFrame } from '../../transport/frames.js';

const { Step } = SnapshotFrame;
/** A node of feature level 1 hangs up on more. */
const CHUNKS_IN_FLIGHT = 4;
/** Enough to keep the receiver's disk busy while it syncs. */
export const RUNS_IN_FLIGHT = 16;
/** One entry may be far larger than a chunk aims to be. */
const BYTES_IN_FLIGHT = 16 * 1024 * 1024;

export function encodeSnapshotFrame(step: SnapshotFrame.Step, payload?: Buffer[]): Buffer[] {
  return encodeFrame({ snapshot: new SnapshotFrame({ step }) }, payload);
}

/** Sends a snapshot over a link, no faster than the other end writes it. */
export class SnapshotStream {
  /** The receiver has all of it, or has no use for it. */
  installed = false;
  readonly #peerLink: PeerLink;
  readonly #snapshot: OutgoingSnapshot;
  /** The size of each frame that has yet to be written. */
  readonly #inFlight: number[] = [];
  #heldIndex: number | undefined;

  /** `onEnd` is called once, when the link closes. */
  constructor(peerLink: PeerLink, snapshot: OutgoingSnapshot, onEnd: (reason: string) => void) {
    this.#peerLink = peerLink;
    this.#snapshot = snapshot;
    peerLink.onFrame = ({ frame }) => this.#hear(frame.snapshot);
    peerLink.onClose = onEnd;
  }

  /** The rows and all that they pin. The receiver stages it beside its own files. */
  async sendWhole(): Promise<void> {
    await this.#sendChunks(this.#snapshot.chunks);
    this.#peerLink.send(encodeSnapshotFrame(Step.STEP_END));
  }

  /** The rows, and then only the entries that the receiver lacks. */
  async sendDifference(): Promise<void> {
    await this.#sendChunks(this.#snapshot.rows());
    this.#peerLink.send(encodeSnapshotFrame(Step.STEP_ROWS_END));
    await this.#peerLink.until(() => this.#heldIndex !== undefined);
    for await (const entries of this.#snapshot.entriesAfter(this.#heldIndex!)) {
      await this.#send(Step.STEP_RECORDS, encodeRecords(entries), RUNS_IN_FLIGHT);
    }
    this.#peerLink.send(encodeSnapshotFrame(Step.STEP_END));
  }

  async #sendChunks(chunks: AsyncIterable<Buffer>): Promise<void> {
    for await (const chunk of chunks) await this.#send(Step.STEP_CHUNK, [chunk], CHUNKS_IN_FLIGHT);
  }

  async #send(step: SnapshotFrame.Step, payload: Buffer[], framesMax: number): Promise<void> {
    const inFlight = this.#inFlight;
    const bytesInFlight = (): number => inFlight.reduce((sum, bytes) => sum + bytes, 0);
    await this.#peerLink.until(
      () => inFlight.length < framesMax && bytesInFlight() < BYTES_IN_FLIGHT,
    );
    inFlight.push(payload.reduce((bytes, part) => bytes + part.length, 0));
    this.#peerLink.send(encodeSnapshotFrame(step, payload));
  }

  #hear(frame: SnapshotFrame | null | undefined): void {
    if (frame?.step === Step.STEP_WRITTEN) this.#inFlight.shift();
    if (frame?.step === Step.STEP_WANT) this.#heldIndex = frame.heldIndex;
    if (frame?.step === Step.STEP_INSTALLED) {
      this.installed = true;
      this.#peerLink.close();
    }
  }
}
