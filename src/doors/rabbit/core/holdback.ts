import { randomUUID } from 'node:crypto';
import type { Broker } from '../../../model/broker.js';
import { deferred, type Deferred } from '../../../model/deferred.js';
import { hasCode, type WherryError } from '../../../model/errors.js';
import { LIMITS } from '../../../model/limits.js';
import type { PublishTracker } from '../../../model/publish-tracker.js';
import { batchesOf, lacksRoom, publishBatch, type Outcome, type Outgoing } from './routes.js';

/** A message outside a transaction. */
export interface Numbered extends Outgoing {
  readonly publisher: PublishTracker;
  readonly number: number;
  readonly size: number;
  /** Set while it is held only to be reported in its turn. */
  outcome: Outcome | undefined;
}

export interface HoldbackHooks {
  /** Resolves when the batches that were sent before the refusal have come back. */
  returned(): Promise<void>;
  /** In publish order. */
  end(item: Numbered, outcome: Outcome): void;
  /** The reason to wait, or the bytes held, have changed. */
  changed(): void;
}

const WAIT_MS_LEAST = 25;
const WAIT_MS_MOST = 1000;
const ROUND_BYTES = LIMITS.batchBytes / 8;

/**
 * Keeps the messages that a quota or a full disk has turned away, and all that follow them, for
 * publishers that would not hear of a refusal. They are tried again, in order, until they are stored.
 */
export class Holdback {
  /** Set while messages are held. */
  reason: WherryError | undefined;
  bytes = 0;
  /** Once a quota has refused a message of a chain, the broker lets no later one overtake it. */
  chain = randomUUID();
  readonly #broker: Broker;
  readonly #hooks: HoldbackHooks;
  #held: Numbered[] = [];
  /** Never sent. They go behind those that are still to come back. */
  #fresh: Numbered[] = [];
  #round: Deferred | undefined;
  #wake: (() => void) | undefined;

  constructor(broker: Broker, hooks: HoldbackHooks) {
    this.#broker = broker;
    this.#hooks = hooks;
  }

  /** Takes a batch that has come back, from its first refusal or from behind an earlier one. */
  addReturned(batch: readonly Numbered[], outcomes: readonly Outcome[]): void {
    const isFirst = !this.reason;
    batch.forEach((item, index) => {
      const outcome = outcomes[index];
      if (lacksRoom(outcome)) this.reason ??= outcome;
      else item.outcome = outcome;
    });
    this.#keep(this.#held, batch);
    if (isFirst) void this.#retry();
  }

  addFresh(batch: readonly Numbered[]): void {
    this.#keep(this.#fresh, batch);
  }

  /** Resolves after the next try. */
  nextRound(): Promise<void> {
    return (this.#round ??= deferred()).promise;
  }

  get publishers(): Set<PublishTracker> {
    return new Set([...this.#held, ...this.#fresh].map(({ publisher }) => publisher));
  }

  /** Refuses those that `isMeant` picks, and gives their number. */
  giveUp(isMeant: (item: Numbered) => boolean): number {
    this.#admitFresh();
    const lost = this.#held.filter((item) => item.outcome === undefined && isMeant(item));
    for (const item of lost) item.outcome = 'refused';
    this.#endLeading();
    if (this.#held.length === 0) this.#wake?.();
    return lost.length;
  }

  #keep(list: Numbered[], batch: readonly Numbered[]): void {
    for (const item of batch) {
      // A view would keep the whole of its read alive.
      item.message.data = Buffer.from(item.message.data);
      this.bytes += item.size;
      list.push(item);
    }
    this.#hooks.changed();
  }

  /** Each try goes through the log, so it starts with one message and grows while all are taken. */
  async #retry(): Promise<void> {
    let [count, waitMs] = [1, WAIT_MS_LEAST];
    await this.#hooks.returned();
    while (this.#held.length + this.#fresh.length > 0) {
      if (waitMs > 0) await this.#sleep(waitMs);
      this.#admitFresh();
      const round = this.#nextItems(count);
      await this.#send(round);
      const ended = round.filter(({ outcome }) => outcome !== undefined).length;
      if (ended === round.length) {
        [count, waitMs] = [Math.min(count * 4, LIMITS.batchMessages), 0];
      } else {
        waitMs = ended > 0 ? WAIT_MS_LEAST : Math.min(2 * waitMs + WAIT_MS_LEAST, WAIT_MS_MOST);
        count = Math.max(1, ended);
      }
      this.#endLeading();
    }
    this.reason = undefined;
    this.#endLeading();
  }

  #sleep(ms: number): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
      setTimeout(resolve, ms).unref();
    });
  }

  #admitFresh(): void {
    for (const item of this.#fresh) this.#held.push(item);
    this.#fresh = [];
  }

  #nextItems(count: number): Numbered[] {
    const items: Numbered[] = [];
    let bytes = 0;
    for (const item of this.#held) {
      if (items.length === count || bytes >= ROUND_BYTES) break;
      if (item.outcome !== undefined) continue;
      items.push(item);
      bytes += item.size;
    }
    return items;
  }

  async #send(round: readonly Numbered[]): Promise<void> {
    this.chain = randomUUID();
    const sending = batchesOf(round).map((batch) => publishBatch(this.#broker, batch, this.chain));
    (await Promise.all(sending)).flat().forEach((outcome, index) => {
      if (!hasCode(outcome, 'REFUSED', 'UNAVAILABLE')) round[index]!.outcome ??= outcome;
    });
  }

  #endLeading(): void {
    const waiting = this.#held.findIndex(({ outcome }) => outcome === undefined);
    for (const item of this.#held.splice(0, waiting < 0 ? this.#held.length : waiting)) {
      this.bytes -= item.size;
      this.#hooks.end(item, item.outcome!);
    }
    this.#hooks.changed();
    this.#round?.resolve();
    this.#round = undefined;
  }
}
