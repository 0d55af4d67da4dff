import { ReplyQueue } from '../../../model/reply-queue.js';

/** One connection's calls to the broker, reported in the order in which they were made. */
export class Calls {
  readonly #onError: (error: unknown) => void;
  readonly #reports = new ReplyQueue<() => void>();
  #isReporting = false;
  #onRoom: (() => void) | undefined;

  constructor(onError: (error: unknown) => void) {
    this.#onError = onError;
  }

  /** Gives the function that ends the call. `done` runs once all earlier calls have ended too. */
  begin<Result>(bytes: number, done: (result: Result) => void): (result: Result) => void {
    const owed = this.#reports.add(bytes);
    return (result) => {
      owed.reply = () => done(result);
      this.#reportEnded();
    };
  }

  /** Set while the connection has too much under way to be read further. */
  fullness(): Promise<void> | undefined {
    if (!this.#reports.isFull) return undefined;
    return new Promise((resolve) => (this.#onRoom = resolve));
  }

  #reportEnded(): void {
    // A call that ends during a report waits for the rest of it.
    if (this.#isReporting) return;
    this.#isReporting = true;
    for (let done; (done = this.#reports.shift());) {
      try {
        done();
      } catch (error) {
        this.#onError(error);
      }
    }
    this.#isReporting = false;
    if (!this.#reports.isFull) this.#onRoom?.();
  }
}
