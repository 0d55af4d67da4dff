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
  /** The columns whose step is not zero. */
  private moving = 0;

  constructor(columns: number) {
    this.row = zeros(columns);
    this.last = zeros(columns);
    this.steps = zeros(columns);
  }

  /** `changed` is a mask with every column that may differ from the row before. */
  add(changed = (1 << this.row.length) - 1): void {
    const { row, last, steps } = this;
    const { deltas } = this.table;
    const maskAt = deltas.push(0) - 1;
    let mask = 0;
    for (let left = changed | this.moving; left !== 0; left &= left - 1) {
      const column = lowestBit(left);
      const step = row[column]! - last[column]!;
      last[column] = row[column]!;
      if (step === steps[column]) continue;
      steps[column] = step;
      mask |= 1 << column;
      this.moving = withBit(this.moving, column, step !== 0);
      deltas.push(step);
    }
    deltas[maskAt] = mask;
  }
}

/** Calls `visit` with each row, and a mask of the columns that differ from the last. The array is reused. */
export function readTable(
  table: Table | null,
  columns: number,
  visit: (row: readonly number[], changed: number) => void,
): void {
  const deltas = table?.deltas ?? [];
  const row = zeros(columns);
  const steps = zeros(columns);
  let moving = 0;
  for (let at = 0; at < deltas.length;) {
    const mask = deltas[at++]! & ((1 << columns) - 1);
    for (let left = mask | moving; left !== 0; left &= left - 1) {
      const column = lowestBit(left);
      if (mask & (1 << column))
        moving = withBit(moving, column, (steps[column] = deltas[at++]!) !== 0);
      row[column]! += steps[column]!;
    }
    visit(row, moving);
  }
}

function lowestBit(mask: number): number {
  return 31 - Math.clz32(mask & -mask);
}

function withBit(mask: number, bit: number, isSet: boolean): number {
  return isSet ? mask | (1 << bit) : mask & ~(1 << bit);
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
