import type { Meter } from '../meter.js';

const READ_BYTES_PER_UNIT = 2048;

/** Level 1 has one budget for each entry, which only a few kinds of work are charged to. */
export class EntryBudget implements Meter {
  budget = 0;
  readonly hasRoom = true;
  readonly spent = 0;

  constructor(private readonly step: number) {}

  beginEntry(): void {
    this.budget = this.step;
  }

  chargeRead(bytes: number): void {
    this.budget -= Math.floor(bytes / READ_BYTES_PER_UNIT);
  }

  open(): void {}
  charge(): void {}
  grant(): void {}
  forgiveStep(): void {}
  finishEntry(): void {}
  flush(): void {}
}
