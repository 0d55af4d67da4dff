import { LIMITS } from '../../../model/limits.js';

/** It has `done` once it has ended. */
interface Call {
  done: (() => void) | undefined;
  next?: Call;
}

/** One connection's calls to the broker, reported in the order in which they were made. */
export class Calls {
  readonly #onError: (error: unknown) => void;
  #oldest: Call | undefined;
  #newest: Call | undefined;
  #bytes = 0;
  #isReporting = false;
  #onRoom: (() => void) | undefined;

  constructor(onError: (error: unknown) => void) {
    this.#onError = onError;
  }

  /** Gives the function that ends the call. `done` runs once all earlier calls have ended too. */
  begin<Result>(bytes: number, done: (result: Result) => void): (result: Result) => void {
    const call: Call = { done: undefined };
    if (this.#newest) this.#newest.next = call;
    else this.#oldest = call;
    this.#newest = call;
    this.#bytes += bytes;
    return (result) => {
      call.done = () => {
        this.#bytes -= bytes;
        done(result);
      };
      this.#reportEnded();
    };
  }

  /** Set while the connection has too much under way to be read further. */
  fullness(): Promise<void> | undefined {
    if (this.#bytes < LIMITS.unconfirmedBytes) return undefined;
    return new Promise((resolve) => (this.#onRoom = resolve));
  }

  #reportEnded(): void {
    // A call that ends during a report waits for the rest of it.
    if (this.#isReporting) return;
    this.#isReporting = true;
    while (this.#oldest?.done) {
      const { done, next } = this.#oldest;
      this.#oldest = next;
      if (!next) this.#newest = undefined;
      try {
        done();
      } catch (error) {
        this.#onError(error);
      }
    }
    this.#isReporting = false;
    if (this.#bytes < LIMITS.unconfirmedBytes) this.#onRoom?.();
  }
}
