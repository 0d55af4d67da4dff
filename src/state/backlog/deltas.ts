import { Table } from '#gen/state';

/**
 * Packs rows of whole numbers. Each row is a mask of the columns whose step from the row before has
 * changed, and then those steps. A run of messages from one batch thus costs a byte each.
 */
export class TableWriter {
  readonly table = new Table();
  /** Fill this, then call `add`. */
  readonly row: number[];
  private readonly last: number[];
  private readonly steps: number[];

  constructor(columns: number) {
    this.row = zeros(columns);
    this.last = zeros(columns);
    this.steps = zeros(columns);
  }

  add(): void {
    const { row, last, steps } = this;
    const { deltas } = this.table;
    const maskAt = deltas.push(0) - 1;
    let mask = 0;
    for (let column = 0; column < row.length; column++) {
      const step = row[column]! - last[column]!;
      last[column] = row[column]!;
      if (step === steps[column]) continue;
      steps[column] = step;
      mask |= 1 << column;
      deltas.push(step);
    }
    deltas[maskAt] = mask;
  }
}

/** Calls `visit` with each row. The array is reused. */
export function readTable(
  table: Table | null,
  columns: number,
  visit: (row: readonly number[]) => void,
): void {
  const deltas = table?.deltas ?? [];
  const row = zeros(columns);
  const steps = zeros(columns);
  for (let at = 0; at < deltas.length;) {
    const mask = deltas[at++]!;
    for (let column = 0; column < columns; column++) {
      if (mask & (1 << column)) steps[column] = deltas[at++]!;
      row[column]! += steps[column]!;
    }
    visit(row);
  }
}

/** A typed array costs more to make than a small table does to pack. */
function zeros(columns: number): number[] {
  const row: number[] = [];
  while (row.length < columns) row.push(0);
  return row;
}

/** V8 boxes a field for good once it has held a float, even a whole one. */
export function whole(value: number): number {
  return value <= 0x7fff_ffff ? value | 0 : value;
}
