import { Tally } from '#gen/state';

/** Amounts by name, none of them zero. They keep their order through a row. */
export class Tallies extends Map<string, number> {
  constructor(rows: readonly Tally[] = []) {
    super(rows.map(({ name, amount }) => [name, amount]));
  }

  of(name: string): number {
    return this.get(name) ?? 0;
  }

  /** Gives the sum, which does not fall below zero. */
  add(name: string, amount: number): number {
    const sum = Math.max(0, this.of(name) + amount);
    if (sum > 0) this.set(name, sum);
    else this.delete(name);
    return sum;
  }

  toRows(): Tally[] {
    return [...this].map(([name, amount]) => new Tally({ name, amount }));
  }
}
