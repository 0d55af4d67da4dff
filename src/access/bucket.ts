/**
 * A token bucket that holds a second's worth, and can be in debt. Its rate is looked up at each
 * use, so a new limit also reaches those who wait. A rate of zero is no limit.
 */
export class Bucket {
  private earned = Infinity;
  private spent = 0;
  private time: number;

  constructor(
    readonly rate: () => number,
    private readonly now: () => number = () => performance.now(),
  ) {
    this.time = now();
  }

  has(cost: number): boolean {
    this.refill();
    return this.earned - this.spent >= cost;
  }

  /** What it holds when full. One whole message fits, however low the rate. */
  get capacity(): number {
    return Math.max(1, this.rate());
  }

  /** Gives the point in its earnings at which this and all before it is paid for. */
  spend(cost: number): number {
    this.refill();
    return (this.spent += cost);
  }

  refund(cost: number): void {
    this.earned += cost;
  }

  msUntil(earnings: number): number {
    this.refill();
    return this.earned >= earnings ? 0 : ((earnings - this.earned) / this.rate()) * 1000;
  }

  private refill(): void {
    const [rate, now] = [this.rate(), this.now()];
    const earned = this.earned + (rate * (now - this.time)) / 1000;
    this.earned = rate === 0 ? Infinity : Math.min(earned, this.spent + this.capacity);
    this.time = now;
  }
}
