import { type Deferred, deferred } from '../../../model/deferred.js';

const WAIT_MS = 10;
/** The load is judged afresh so often. */
const PERIOD_MS = 200;
/** Clients that each wait for an answer can all be held up, so only this share of them is waited for. */
const CLIENTS_SHARE = 1 / 4;
/** A smaller group saves less than its wait costs. */
const GROUP_MIN = 8;

/**
 * Requests that trickle in from many clients would each start a commit, which costs more than the
 * request. So under such a load they wait a moment, and start together. A few clients never wait.
 */
export class Gathering {
  #periodStart = -Infinity;
  #requests = 0;
  #clients = 0;
  #seen = new WeakSet<object>();
  /** How many requests start together. */
  #groupSize = 0;
  #group: (Deferred & { size: number; timer: NodeJS.Timeout }) | undefined;

  /** Undefined if the request need not wait. Those that do go on in the order of their calls. */
  join(client: object): Promise<void> | undefined {
    this.#count(client);
    if (!this.#group && this.#groupSize < GROUP_MIN) return undefined;
    const group = (this.#group ??= {
      size: 0,
      timer: setTimeout(() => this.#start(), WAIT_MS),
      ...deferred(),
    });
    if (++group.size >= this.#groupSize) this.#start();
    return group.promise;
  }

  #start(): void {
    clearTimeout(this.#group?.timer);
    this.#group?.resolve();
    this.#group = undefined;
  }

  #count(client: object): void {
    const now = performance.now();
    const elapsedMs = now - this.#periodStart;
    if (elapsedMs >= PERIOD_MS) {
      const expected = (this.#requests * WAIT_MS) / elapsedMs;
      this.#groupSize = Math.floor(Math.min(expected, this.#clients * CLIENTS_SHARE));
      this.#periodStart = now;
      this.#requests = this.#clients = 0;
      this.#seen = new WeakSet();
    }
    this.#requests++;
    if (this.#seen.has(client)) return;
    this.#seen.add(client);
    this.#clients++;
  }
}
