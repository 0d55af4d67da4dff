import { SnapshotFrame } from '#gen/peer';
import { decodeRecords } from '../../storage/index.js';
import type { IncomingSnapshot, Position, Storage } from '../../storage/index.js';
import type { PeerLink } from '../../transport/peer-link.js';
import { encodeFrame, type Received } from '../../transport/frames.js';
import { encodeSnapshotFrame, RUNS_IN_FLIGHT } from './stream.js';

const { Step } = SnapshotFrame;

/** Takes one snapshot from a link, whose frames it keeps from the moment it is made. */
export class SnapshotReceiver {
  readonly #peerLink: PeerLink;
  readonly #frames: Received[] = [];

  constructor(peerLink: PeerLink) {
    this.#peerLink = peerLink;
    peerLink.onFrame = (received) => {
      if (this.#frames.push(received) > RUNS_IN_FLIGHT + 1) peerLink.close('too much at once');
    };
  }

  /**
   * Stages, verifies and syncs the snapshot, and offers it to `install`, which says if it took it.
   * Then fetches whatever entries the node lacks, and only then confirms.
   */
  async receive(
    storage: Storage,
    install: (snapshot: IncomingSnapshot, position: Position) => Promise<boolean>,
  ): Promise<void> {
    const snapshot = await storage.receiveSnapshot();
    try {
      const end = await this.#writeAll(Step.STEP_CHUNK, (chunk) => snapshot.write(chunk));
      const position = await (end === Step.STEP_ROWS_END
        ? snapshot.finishRows()
        : snapshot.finish());
      if ((await install(snapshot, position)) && storage.incomplete) await this.#fill(storage);
    } finally {
      await snapshot.abort();
    }
    this.#peerLink.send(encodeSnapshotFrame(Step.STEP_INSTALLED));
  }

  async #fill(storage: Storage): Promise<void> {
    const entries = storage.receiveEntries();
    try {
      const want = new SnapshotFrame({ step: Step.STEP_WANT, heldIndex: entries.heldIndex });
      this.#peerLink.send(encodeFrame({ snapshot: want }));
      await this.#writeAll(Step.STEP_RECORDS, (records) => entries.add(decodeRecords(records)));
    } finally {
      await entries.close();
    }
    if (storage.incomplete) throw new Error('Some of its entries could not be stored.');
  }

  /** Gives the step of the first frame that is of another kind. */
  async #writeAll(
    step: SnapshotFrame.Step,
    write: (payload: Buffer) => Promise<void>,
  ): Promise<SnapshotFrame.Step | undefined> {
    for (;;) {
      await this.#peerLink.until(() => this.#frames.length > 0);
      const { frame, payload } = this.#frames.shift()!;
      if (frame.snapshot?.step !== step) return frame.snapshot?.step;
      await write(payload);
      this.#peerLink.send(encodeSnapshotFrame(Step.STEP_WRITTEN));
    }
  }
}
