import { DamagedEntryError } from './errors.js';

/** Stops all writing at the first failure: after a failed sync, a retry may "succeed" and lie. */
export class FailStop {
  #error: Error | undefined;
  readonly #onTrip: (error: Error) => void;

  constructor(onTrip: (error: Error) => void) {
    this.#onTrip = onTrip;
  }

  get tripped(): boolean {
    return this.#error !== undefined;
  }

  /** Returns the first failure, to be thrown. Damage that can be mended is no failure. */
  trip(cause: unknown): Error {
    if (!this.#error && cause instanceof DamagedEntryError) return cause;
    if (!this.#error) {
      this.#error = cause instanceof Error ? cause : new Error(String(cause));
      this.#onTrip(this.#error);
    }
    return this.#error;
  }

  /** Refuses further writes without reporting a failure. */
  disconnect(): void {
    this.#error ??= new Error('The storage is closed.');
  }

  check(): void {
    if (this.#error) throw this.#error;
  }

  async guard<T>(work: () => Promise<T>): Promise<T> {
    this.check();
    try {
      return await work();
    } catch (error) {
      throw this.trip(error);
    }
  }
}
