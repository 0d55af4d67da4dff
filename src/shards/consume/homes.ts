import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode } from '../../model/errors.js';
import type { Ref } from '../../model/names.js';
import { isMovingError, ROOT, shardOfPosition } from '../../model/shards.js';
import type { ShardConnection } from '../remote/index.js';

/** A queue is between homes for a few commits. Longer than this, and one of the shards is down. */
const MOVE_WAIT_MS = 15_000;
const RETRY_MS = 10;

/** Where subscriptions live, by this member's copy of the root. */
export interface Directory {
  /** Undefined for a name that it does not know. */
  homes(subscription: Ref): readonly number[] | undefined;
  catchUp(): Promise<void>;
  /** Undefined once all its homes know of it. */
  reachHomes(subscription: Ref): Promise<void> | undefined;
  /** Calls back when its homes change. Gives the way to stop that. */
  watch(subscription: Ref, listener: () => void): () => void;
}

export type DataCalls = ShardConnection;

export function inPositionOrder([first, ...slices]: readonly number[]): number[] {
  return [first!, ...slices.sort((a, b) => a - b)];
}

/** A shard that has only just been given a subscription may have yet to hear of it. */
function isUnheardOf(error: unknown): boolean {
  return hasCode(error, 'NOT_FOUND') && error.resource === 'subscription';
}

/** Makes one client's calls where their subscriptions are, and again in the same order if they move. */
export class Homes {
  /** How many calls are waiting for a move to end. */
  detours = 0;
  private pause: Promise<void> | undefined;

  constructor(
    readonly directory: Directory,
    readonly on: (shard: number) => DataCalls,
  ) {}

  /** The root is asked about a name that is unknown, and says what is wrong with it. */
  of(subscription: Ref): readonly number[] {
    return this.directory.homes(subscription) ?? [ROOT];
  }

  /** `call` must have done nothing if it fails for a move, or be safe to make again. */
  at<Result>(
    subscription: Ref,
    call: (homes: readonly number[]) => Promise<Result>,
  ): Promise<Result> {
    const homes = this.directory.homes(subscription);
    if (!homes || this.pause) return this.detour(subscription, call, 0);
    return call(homes).catch((error: unknown) => {
      if (isMovingError(error)) return this.detour(subscription, call, RETRY_MS);
      if (!isUnheardOf(error)) throw error;
      return this.detour(subscription, call, 0);
    });
  }

  /** As `at`, for a call that names positions. The client may know of a slice before this member does. */
  atPositions<Result>(
    subscription: Ref,
    positions: readonly number[],
    call: (homes: readonly number[]) => Promise<Result>,
  ): Promise<Result> {
    const homes = this.of(subscription);
    if (positions.every((position) => homes.includes(shardOfPosition(homes, position))))
      return this.at(subscription, call);
    this.detours++;
    return this.directory
      .catchUp()
      .then(() => this.at(subscription, call))
      .finally(() => this.detours--);
  }

  /** Makes a call once in each home. After a move, only those that turned it away are asked again. */
  atEach<Result>(
    subscription: Ref,
    call: (shard: number, homes: readonly number[]) => Promise<Result>,
  ): Promise<Result[]> {
    const answers = new Map<number | 'first', Promise<Result>>();
    const ask = (shard: number, at: number, homes: readonly number[]): Promise<Result> => {
      const key = at === 0 ? 'first' : shard;
      const answer =
        answers.get(key) ??
        call(shard, homes).catch((error: unknown) => {
          if (isMovingError(error) || isUnheardOf(error)) answers.delete(key);
          throw error;
        });
      answers.set(key, answer);
      return answer;
    };
    return this.at(subscription, (homes) => Promise.all(homes.map(ask)));
  }

  private async detour<Result>(
    subscription: Ref,
    call: (homes: readonly number[]) => Promise<Result>,
    firstWaitMs: number,
  ): Promise<Result> {
    const endTime = performance.now() + MOVE_WAIT_MS;
    this.detours++;
    try {
      for (let waitMs = firstWaitMs; ; waitMs = RETRY_MS) {
        // All wait for the same promise, so they go on in the order in which they came.
        await (this.pause ??= this.catchUp(waitMs).finally(() => (this.pause = undefined)));
        const reachHomes = (): Promise<void> | undefined => this.directory.reachHomes(subscription);
        for (let wait = reachHomes(); wait; wait = reachHomes()) await wait;
        try {
          return await call(this.of(subscription));
        } catch (error) {
          if (!isMovingError(error) || performance.now() > endTime) throw error;
        }
      }
    } finally {
      this.detours--;
    }
  }

  private async catchUp(waitMs: number): Promise<void> {
    if (waitMs > 0) await sleep(waitMs);
    await this.directory.catchUp();
  }
}
