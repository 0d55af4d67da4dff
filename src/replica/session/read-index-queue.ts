import { deferred, type Deferred } from '../../model/deferred.js';
import { WherryError } from '../../model/errors.js';

const ASK_AGAIN_MS = 500;

interface Barrier extends Deferred {
  readonly id: number;
  /** What must be applied, once the leader has said. */
  index: number;
  ageMs: number;
}

/** Read barriers. All that are asked for in one turn share one round of heartbeats. */
export class ReadIndexQueue {
  #barriers: Barrier[] = [];
  /** The barrier that no leader has been asked about, and that a new read can therefore join. */
  #open: Barrier | undefined;
  #lastId: number;
  #askDue = false;
  #sinceAskMs = 0;

  /** Ids start at random, so that an answer meant for an earlier run matches nothing. */
  constructor(random: () => number) {
    this.#lastId = Math.floor(random() * 2 ** 46);
  }

  get idle(): boolean {
    return this.#barriers.length === 0;
  }

  barrier(): Promise<void> {
    if (this.#open) return this.#open.promise;
    this.#open = { ...deferred(), id: ++this.#lastId, index: Infinity, ageMs: 0 };
    this.#barriers.push(this.#open);
    this.#askDue = true;
    return this.#open.promise;
  }

  /** The id to ask the leader about, if any. Its answer serves every earlier barrier too. */
  take(): number | undefined {
    if (!this.#askDue) return undefined;
    this.#askDue = false;
    this.#sinceAskMs = 0;
    this.#open = undefined;
    return this.#lastId;
  }

  rewind(): void {
    this.#askDue = this.#barriers.at(-1)?.index === Infinity;
  }

  answered(id: number, index: number): void {
    if (id > this.#lastId) return;
    for (const barrier of this.#barriers) {
      if (barrier.id <= id) barrier.index = Math.min(barrier.index, index);
    }
  }

  applied(index: number): void {
    while ((this.#barriers[0]?.index ?? Infinity) <= index) this.#barriers.shift()?.resolve();
  }

  tick(elapsedMs: number, limitMs: number, problem: () => string): void {
    if (this.idle) return;
    this.#sinceAskMs += elapsedMs;
    if (this.#sinceAskMs >= ASK_AGAIN_MS) this.rewind();
    // While there is no leader to ask, a late read must not inherit an early one's deadline.
    this.#open = undefined;
    for (const barrier of this.#barriers) barrier.ageMs += elapsedMs;
    while ((this.#barriers[0]?.ageMs ?? 0) >= limitMs) {
      const reason = problem() || 'it is behind the leader';
      const error = new WherryError('UNAVAILABLE', `The node cannot serve yet: ${reason}`);
      this.#barriers.shift()?.reject(error);
    }
  }

  fail(error: Error): void {
    this.#open = undefined;
    for (const barrier of this.#barriers.splice(0)) barrier.reject(error);
  }
}
