import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Action } from '#gen/api';
import { checkWhole } from '../../model/checks.js';
import { LIMITS } from '../../model/limits.js';
import type { Delivery, PullOptions } from '../../model/messaging.js';
import type { Ref } from '../../model/names.js';
import { bytesOfRun } from '../remote/deliveries.js';
import type { Homes } from './homes.js';
import { byShard, settle } from './settling.js';

/** How long a pull that has found messages waits to hear from the other slices. */
const STRAGGLER_MS = 50;
/** A slice looked ready and gave nothing, as another pull came first. */
const FRUITLESS_MS = 5;

export async function pull(homes: Homes, ref: Ref, options: PullOptions): Promise<Delivery[]> {
  const startTime = performance.now();
  const leftOf = (waitMs: number): number =>
    Math.max(0, waitMs - Math.floor(performance.now() - startTime));
  let tries = 0;
  const deliveries = await homes.atPositions(ref, options.deferred ?? [], (shards) => {
    if (shards.length > 1) return new SlicedPull(homes, ref, options, leftOf).run();
    const waitMs = tries++ > 0 && options.waitMs && leftOf(options.waitMs);
    return homes.on(shards[0]!).pull(ref, waitMs === false ? options : { ...options, waitMs });
  });
  if (!options.signal?.aborted || deliveries.length === 0) return deliveries;
  // If this fails, their leases run out.
  settle(homes, { subscription: ref, action: Action.ACTION_RELEASE, deliveries }).catch(() => {});
  return [];
}

/** It waits on all slices and takes from one at a time, so it never has more than it asked for. */
class SlicedPull {
  private readonly taken: Delivery[] = [];
  private waitMs: number | undefined;

  constructor(
    private readonly homes: Homes,
    private readonly ref: Ref,
    private readonly options: PullOptions,
    private readonly leftOf: (waitMs: number) => number,
  ) {
    this.waitMs = options.waitMs;
  }

  async run(): Promise<Delivery[]> {
    const { homes, ref, options, taken } = this;
    checkWhole('maxMessages', options.maxMessages, 1, LIMITS.pullMessages);
    checkWhole('waitMs', options.waitMs, 0, LIMITS.pullWaitMs);
    const shards = homes.of(ref);
    if (options.deferred?.length) return this.takeDeferred(shards, options.deferred);
    const ready = await this.findReady(shards);
    // A repeat has to come by the slices that remember it. The first home says if pulls are refused.
    if (options.requestId) await this.take(rotated(shards, hashOf(options.requestId)));
    else
      await this.take(
        ready.length > 0 ? rotated(ready, Math.random() * ready.length) : [shards[0]!],
      );
    for (let isFirst = true; taken.length === 0 && !options.signal?.aborted; isFirst = false) {
      if (!isFirst) await sleep(FRUITLESS_MS);
      const waitMs = this.leftOf(this.waitMs ?? 0);
      const shard = waitMs > 0 ? await this.waitForAny(waitMs) : undefined;
      if (shard === undefined) break;
      await this.take([shard]);
    }
    return taken;
  }

  /** All are asked, as the one that answers first would otherwise starve the rest. */
  private findReady(shards: readonly number[]): Promise<number[]> {
    const ready: number[] = [];
    return new Promise((resolve, reject) => {
      let timer: NodeJS.Timeout | undefined;
      const answers = shards.map(async (shard) => {
        const { isReady, pullWaitMs } = await this.homes.on(shard).readDemand(this.ref, {});
        this.waitMs ??= pullWaitMs;
        if (!isReady) return;
        ready.push(shard);
        timer ??= setTimeout(() => resolve([...ready]), STRAGGLER_MS);
      });
      void Promise.allSettled(answers).then((outcomes) => {
        clearTimeout(timer);
        const failed = outcomes.find((outcome) => outcome.status === 'rejected');
        if (failed && ready.length === 0) reject(failed.reason as Error);
        else resolve(ready);
      });
    });
  }

  /** Undefined if the time runs out, or the pull is ended. */
  private async waitForAny(waitMs: number): Promise<number | undefined> {
    const { homes, ref, options } = this;
    const aborter = new AbortController();
    const abort = (): void => aborter.abort();
    const { signal } = aborter;
    setMaxListeners(0, signal);
    options.signal?.addEventListener('abort', abort);
    let unwatch = (): void => {};
    const changed = new Promise<number>((resolve) => {
      unwatch = homes.directory.watch(ref, () => resolve(homes.of(ref)[0]!));
    });
    const waits = homes.of(ref).map(async (shard) => {
      const demand = await homes.on(shard).readDemand(ref, { waitMs, untilReady: true, signal });
      return demand.isReady ? shard : undefined;
    });
    try {
      return await Promise.race([changed, ...waits]);
    } finally {
      options.signal?.removeEventListener('abort', abort);
      unwatch();
      abort();
    }
  }

  private async takeDeferred(
    shards: readonly number[],
    positions: readonly number[],
  ): Promise<Delivery[]> {
    for (const [shard, places] of byShard(shards, positions.length, (at) => positions[at]))
      await this.take([shard], { deferred: places.map((at) => positions[at]!) });
    return this.taken;
  }

  /** What has been leased is given, even if a later slice fails. */
  private async take(shards: readonly number[], more?: Partial<PullOptions>): Promise<void> {
    const { homes, ref, options, taken } = this;
    for (const shard of shards) {
      const maxMessages = options.maxMessages - taken.length;
      const maxBytes = (options.maxBytes || LIMITS.messageBytes) - bytesOfRun(taken);
      if (maxMessages === 0 || (maxBytes <= 0 && taken.length > 0)) return;
      let run: Delivery[] = [];
      try {
        const part = { ...options, ...more, maxMessages, maxBytes, waitMs: 0 };
        // A slice repeats a pull whole. The rest stays leased, as the first answer may have arrived.
        run = (await homes.on(shard).pull(ref, part)).slice(0, maxMessages);
      } catch (error) {
        if (taken.length === 0) throw error;
      }
      // Each slice gives its first message whatever its size, and the pull as a whole has only one first.
      if (taken.length > 0 && bytesOfRun(run) > maxBytes) {
        const release = { subscription: ref, action: Action.ACTION_RELEASE, deliveries: run };
        return void settle(homes, release).catch(() => {});
      }
      for (const delivery of run) taken.push(delivery);
    }
  }
}

function rotated(shards: readonly number[], by: number): number[] {
  const at = Math.floor(by) % shards.length;
  return [...shards.slice(at), ...shards.slice(0, at)];
}

function hashOf(text: string): number {
  return Buffer.from(text).reduce((sum, byte) => sum + byte, 0);
}
