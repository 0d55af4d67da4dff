import { setTimeout as sleep } from 'node:timers/promises';
import type { PublishResult } from '#gen/api';
import { WherryError } from '../model/errors.js';
import { joinResults, type Publish } from '../model/messaging.js';
import type { Bucket } from './bucket.js';

/** How often a publish that waits looks for a new limit, or the end of its connection. */
const LOOK_MS = 200;
/** A batch that is worth more goes after this long, before its client gives up. Later ones pay the rest. */
const OWN_WAIT_MAX_S = 10;
const SLICE_S = 0.1;

/** What some messages cost of one rate. */
export interface Charge {
  readonly bucket: Bucket;
  readonly cost: number;
  refusal(): WherryError;
}

/** Holds one connection's publishes until they are paid for, and its later calls behind them. */
export class Pacer {
  /** Set while anything is held. It resolves when all that is held just now has started. */
  held: Promise<void> | undefined;
  private ended: WherryError | undefined;

  /** Starts once all earlier calls have, and the charges are paid. */
  inTurn<Result>(start: () => Promise<Result>, charges: readonly Charge[] = []): Promise<Result> {
    const paid = Promise.resolve(this.held).then(() => this.pay(charges));
    const result = paid.then(start);
    const letGo = (): void => {
      if (this.held === held) this.held = undefined;
    };
    const held = paid.then(letGo, letGo);
    this.held = held;
    return result;
  }

  /** What is held fails with this, and none of it is done. */
  end(reason: WherryError): void {
    this.ended ??= reason;
  }

  private async pay(charges: readonly Charge[]): Promise<void> {
    const dues = charges.map(
      ({ bucket, cost }) =>
        bucket.spend(cost) - Math.max(0, cost - bucket.capacity * OWN_WAIT_MAX_S),
    );
    while (!this.ended) {
      const waitMs = Math.max(...charges.map(({ bucket }, at) => bucket.msUntil(dues[at]!)));
      if (waitMs <= 0) return;
      await sleep(Math.min(waitMs, LOOK_MS), undefined, { ref: false });
    }
    for (const { bucket, cost } of charges) bucket.refund(cost);
    throw this.ended;
  }
}

/** Cuts a batch into pieces of about a tenth of a second, so that its messages flow evenly. */
export function slicesOf(publish: Publish, charges: readonly Charge[]): Publish[] {
  const { messages } = publish;
  if (publish.publisher || publish.allOrNothing || messages.length < 2) return [publish];
  const seconds = Math.max(...charges.map(({ bucket, cost }) => cost / bucket.rate()));
  const size = Math.max(1, Math.floor(messages.length * Math.min(1, SLICE_S / seconds)));
  return Array.from({ length: Math.ceil(messages.length / size) }, (_, at) => ({
    ...publish,
    messages: messages.slice(at * size, (at + 1) * size),
  }));
}

/** The result of the batch that the slices were cut from. */
export async function joinSlices(
  slices: readonly Publish[],
  results: readonly Promise<PublishResult>[],
): Promise<PublishResult> {
  const outcomes = await Promise.allSettled(results);
  const failures = outcomes.flatMap((each) =>
    each.status === 'rejected' ? [WherryError.from(each.reason)] : [],
  );
  const failure = failures.find(({ code }) => code === 'UNKNOWN') ?? failures[0];
  if (failures.length === slices.length) throw failure!;
  if (failure)
    throw new WherryError(
      'UNKNOWN',
      `Only some of the messages were published. ${failure.message}`,
    );
  const stored = await Promise.all(results);
  const size = slices[0]!.messages.length;
  // In halves, as each join copies the receipts of both sides.
  const join = (from: number, to: number): PublishResult => {
    if (to - from === 1) return stored[from]!;
    const middle = (from + to) >> 1;
    const count = (to - 1 - from) * size + slices[to - 1]!.messages.length;
    return joinResults(join(from, middle), (middle - from) * size, join(middle, to), count);
  };
  return join(0, slices.length);
}
