/** Thrown through a search that has run out of steps. It is never seen outside the router. */
export const OUT_OF_STEPS = new Error('Routing has run out of steps.');

/** Counts the work of routing one message. The count depends on no cache, and on no order of bindings. */
export class Steps {
  taken = 0;

  constructor(private readonly limit = Infinity) {}

  /** Call it before the work. */
  take(count: number): void {
    if ((this.taken += count) > this.limit) throw OUT_OF_STEPS;
  }
}
