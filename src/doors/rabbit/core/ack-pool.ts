const WAIT_MS = 10;

/**
 * Acks that no delivery waits for. Sent at once they would start a commit, which the next publish
 * would have to sit out, so they go with that publish, whichever of the door's clients sends it.
 */
export class AckPool {
  readonly #waiting = new Set<{ flush(): void }>();
  #timer: NodeJS.Timeout | undefined;

  add(batcher: { flush(): void }): void {
    this.#waiting.add(batcher);
    this.#timer ??= setTimeout(() => this.release(), WAIT_MS);
  }

  release(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const batcher of this.#waiting) {
      this.#waiting.delete(batcher);
      batcher.flush();
    }
  }
}
