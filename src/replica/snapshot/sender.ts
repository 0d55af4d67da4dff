import { Lane, type Member } from '#gen/peer';
import { messageOf } from '../../model/errors.js';
import type { Leadership } from '../../raft/leadership.js';
import type { Progress } from '../../raft/progress.js';
import type { OutgoingSnapshot } from '../../storage/index.js';
import type { Driver } from '../driver.js';
import type { PeerLink } from '../../transport/peer-link.js';
import { SnapshotStream } from './stream.js';

const RETRY_MS = 500;
/** How long the log is held for a receiver that has installed the snapshot and gone silent. */
const PATIENCE_MS = 30_000;
/** From this feature level, every node can take the rows first, and help another to finish. */
const DIFFERENCE_LEVEL = 2;
/** Copying entries is several times as fast as applying them, so this much log is not replayed. */
const REPLAYED_SEGMENTS_MAX = 8;

/** Sends one snapshot, then holds the log after it until the receiver has caught up. */
class Transfer {
  state: 'sending' | 'installed' | 'failed' = 'sending';
  sinceEndMs = 0;
  readonly #snapshot: OutgoingSnapshot;
  readonly #peerLink: PeerLink;

  constructor(driver: Driver, to: Member, isRetry: boolean, onInstalled: () => void) {
    const { context, storage, peerPool, applier } = driver;
    this.#snapshot = storage.openSnapshot();
    const { index, bytes } = this.#snapshot;
    context.logger.info({ peer: to.name, index, bytes }, 'Sending a snapshot');
    const peerLink = context.transport.dial(peerPool.addressOf(to), Lane.LANE_SNAPSHOT, to.id);
    this.#peerLink = peerLink;
    const stream = new SnapshotStream(peerLink, this.#snapshot, (reason) => {
      this.state = stream.installed ? 'installed' : 'failed';
      if (stream.installed) return onInstalled();
      this.#snapshot.close();
      context.logger.warn({ peer: to.name, reason }, 'A snapshot was not delivered');
    });
    peerLink.onHello = ({ featureLevel }) => {
      // Below that level an older release may yet be given the files, so it is the second choice.
      const level = isRetry ? featureLevel : Math.min(featureLevel, applier.featureLevel);
      const sending = level >= DIFFERENCE_LEVEL ? stream.sendDifference() : stream.sendWhole();
      sending.catch((error: unknown) => peerLink.close(messageOf(error)));
    };
  }

  close(): void {
    this.#peerLink.close();
    this.#snapshot.close();
  }
}

/** Serves, for one term, the followers that need entries which are gone, or very many. */
export class SnapshotSender {
  readonly #driver: Driver;
  readonly #leadership: Leadership;
  readonly #transfers = new Map<string, Transfer>();
  readonly #failedBefore = new WeakSet<Progress>();

  constructor(driver: Driver, leadership: Leadership) {
    this.#driver = driver;
    this.#leadership = leadership;
  }

  tick(elapsedMs: number): void {
    const { raft, peerPool } = this.#driver;
    const leadership = this.#leadership;
    for (const [id, transfer] of this.#transfers) {
      const follower = leadership.followers.get(id);
      if (transfer.state !== 'sending') transfer.sinceEndMs += elapsedMs;
      if (follower && !this.#isOver(follower, transfer)) continue;
      transfer.close();
      this.#transfers.delete(id);
      if (transfer.state !== 'failed' || !follower) continue;
      this.#failedBefore.add(follower);
      leadership.snapshotEnded(id);
    }
    for (const member of raft.configuration.members) {
      const { id } = member;
      const follower = leadership.followers.get(id);
      if (!follower || this.#transfers.has(id)) continue;
      if (peerPool.isLinked(id) && this.#isFarBehind(follower)) follower.state = 'snapshot';
      if (follower.state !== 'snapshot') continue;
      const ended = (): void => leadership.snapshotEnded(id);
      const isRetry = this.#failedBefore.has(follower);
      if (!peerPool.isLinked(id)) ended();
      else this.#transfers.set(id, new Transfer(this.#driver, member, isRetry, ended));
    }
  }

  close(): void {
    for (const transfer of this.#transfers.values()) transfer.close();
  }

  #isFarBehind(follower: Progress): boolean {
    const { storage, applier, context } = this.#driver;
    const { state, next } = follower;
    if (state !== 'stream' || next >= storage.saved.index) return false;
    // After a failure, the log is the surer way.
    if (applier.featureLevel < DIFFERENCE_LEVEL || this.#failedBefore.has(follower)) return false;
    return storage.savedBytesAfter(next) > REPLAYED_SEGMENTS_MAX * context.tuning.segmentBytes;
  }

  #isOver(follower: Progress, { state, sinceEndMs }: Transfer): boolean {
    if (state !== 'installed') return sinceEndMs >= RETRY_MS;
    const caughtUp = follower.match >= this.#driver.storage.saved.index;
    const isGone = Math.min(follower.silentMs, sinceEndMs) >= PATIENCE_MS;
    return caughtUp || follower.state === 'snapshot' || isGone;
  }
}
