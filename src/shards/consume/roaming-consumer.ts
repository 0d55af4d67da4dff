import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Action } from '#gen/api';
import { configOf } from '../../broker/consumer-config.js';
import { type DeliveryRef, refsOf } from '../../model/ack-id.js';
import { hasCode, WherryError } from '../../model/errors.js';
import type { ConsumeOptions, Consumer, Delivery, Settle } from '../../model/messaging.js';
import type { Ref } from '../../model/names.js';
import { CreditSplitter } from './credit-splitter.js';
import type { Homes } from './homes.js';
import { Leg, type Walker } from './leg.js';
import type { SharedCredit } from './shared-credit.js';
import { planEvenShares, planShares } from './shares.js';

const RETRY_MS = 250;

/** What a consumer needs of its client's connection. */
export interface Client {
  readonly homes: Homes;
  settle(settle: Settle): Promise<unknown>;
  /** Set while a settlement is following a move, and could be overtaken. */
  readonly rerouted: Promise<unknown> | undefined;
  sharedCredit(id: number): SharedCredit;
  forget(consumer: RoamingConsumer): void;
}

/** A door's consumer in a sharded cluster: a leg in each slice, wherever that is served. */
export class RoamingConsumer implements Consumer, Walker {
  /** The same in every slice, and through every host. At level 1, apply chooses it. */
  id = randomInt(2 ** 32, 2 ** 48);
  private legs: Leg[] = [];
  private splitter: CreditSplitter | undefined;
  private pool: SharedCredit | undefined;
  private credit: number;
  private readCount = 0;
  private turn = 0;
  /** It takes in the slices that are added. */
  private isFollowing = false;
  /** It wants the next free key, and has yet to be given one. */
  private isSeeking: boolean;
  private state: 'starting' | 'flowing' | 'stopped' = 'starting';
  private endedEarly: WherryError | undefined;
  private unwatch = (): void => {};

  constructor(
    private readonly client: Client,
    private readonly ref: Ref,
    private options: ConsumeOptions,
  ) {
    this.credit = creditOf(options);
    this.isSeeking = options.holdKey === '' && options.slice === undefined;
  }

  async start(): Promise<void> {
    const { homes } = this.client;
    try {
      this.joinPool();
      const slices = this.slices ?? [];
      const { slice } = this.options;
      const keepsToOne = slice !== undefined;
      const parts = keepsToOne ? [slice] : [undefined, ...slices];
      const first = this.isSeeking && parts.length > 1 ? await this.readyPlace(parts) : 0;
      const legs = parts.map((each) => this.addLeg(each));
      if (legs.length > 1 && this.splits)
        for (const [at, share] of planEvenShares(this.creditToSplit, legs).entries())
          legs[(first + at) % legs.length]!.share = share;
      // The first home decides between consumers that exclude each other.
      await legs[0]!.attach();
      if (this.state === 'starting') await Promise.all(legs.slice(1).map((leg) => leg.attach()));
      if (this.endedEarly) throw this.endedEarly;
      if (this.state === 'stopped')
        throw new WherryError('UNAVAILABLE', 'The consumer was ended as it started. Try again.');
      if (legs.length > 1) this.split();
      this.state = 'flowing';
      void this.pool?.enforce(legs);
      this.isFollowing = !keepsToOne;
      if (!keepsToOne) this.unwatch = homes.directory.watch(this.ref, () => this.followHomes());
      // The caller gets the consumer first, and has it stored by then.
      setImmediate(() => {
        this.followHomes();
        this.onReadable();
      });
    } catch (error) {
      void this.close();
      throw error;
    }
  }

  optionsFor(leg: Leg): ConsumeOptions {
    const { maxBytes, maxTotal, resume } = this.options;
    const { poolShare, readCount } = leg;
    const share = leg.share && Math.min(leg.share, this.credit);
    const own = this.options.share ?? share;
    const isSliced = this.legs.length > 1;
    return {
      ...this.options,
      share: poolShare === undefined ? own : Math.min(poolShare, own ?? this.credit),
      maxBytes: maxBytes && Math.ceil((maxBytes * Math.max(1, share ?? this.credit)) / this.credit),
      maxTotal: maxTotal && Math.max(0, maxTotal - this.readCount + readCount),
      // Lease numbers do not compare between slices, so what the client missed waits for its deadline.
      resume: resume && isSliced ? { ...resume, lastLease: Number.MAX_SAFE_INTEGER } : resume,
      onReadable: this.onReadable,
    };
  }

  legEnded(leg: Leg, reason: WherryError): void {
    if (this.legs.includes(leg)) this.end(reason);
  }

  end(reason: WherryError): void {
    if (this.state === 'stopped') return;
    if (this.state === 'starting') return void (this.endedEarly = reason);
    void this.cancel();
    this.options.onEnd(reason);
  }

  read(maxMessages = Infinity, maxBytes?: number): Delivery[] {
    const { legs } = this;
    for (let tried = 0; tried < legs.length && this.state === 'flowing'; tried++) {
      const leg = legs[(this.turn = (this.turn + 1) % legs.length)]!;
      const run = leg.read(maxMessages, maxBytes);
      if (run.length === 0) continue;
      this.readCount += run.length;
      if (this.isSeeking) this.keepTo(leg);
      this.splitter?.delivered(leg);
      this.pool?.delivered(leg);
      return run;
    }
    return [];
  }

  written(deliveries: readonly DeliveryRef[]): void {
    if (this.options.autoAck && deliveries.length > 0) void this.ack(refsOf(deliveries));
  }

  async adjust(changes: Parameters<Consumer['adjust']>[0]): Promise<void> {
    const given = Object.entries(changes).filter(([, value]) => value !== undefined);
    const options = { ...this.options, ...Object.fromEntries(given) };
    this.credit = creditOf(options);
    this.options = options;
    if (changes.otherSlices) this.followHomes();
    if (this.state === 'flowing') this.joinPool();
    await Promise.all([
      this.state === 'flowing' && this.pool?.enforce(this.legs),
      this.splitter?.rebalance(),
      ...this.legs.map((leg) => leg.adjust()),
    ]);
  }

  revive(): void {
    for (const leg of this.legs) leg.revive();
  }

  cancel(): Promise<void> {
    return this.stop('cancel');
  }

  close(): Promise<void> {
    return this.stop('close');
  }

  /** Those beside the first home that it consumes. Undefined if the subscription is unknown. */
  private get slices(): number[] | undefined {
    const homes = this.client.homes.directory.homes(this.ref);
    return homes?.slice(1).filter((slice) => !this.options.otherSlices?.includes(slice));
  }

  /** The messages of a held key need not be ready, so credit cannot follow them. */
  private get splits(): boolean {
    const { autoAck, holdKey } = this.options;
    return this.isSeeking || (!autoAck && holdKey === undefined);
  }

  private get creditToSplit(): number {
    // Each slice where it had credit would give it another key.
    if (this.isSeeking) return 1;
    // No slice says when it has parked messages, so each needs some at all times.
    return this.options.parked ? Math.max(this.credit, this.legs.length) : this.credit;
  }

  private readonly onReadable = (): void => {
    if (this.state === 'flowing') this.options.onReadable();
  };

  private addLeg(slice: number | undefined): Leg {
    const leg = new Leg(this.client.homes, this.ref, this, slice);
    this.legs.push(leg);
    this.pool?.expect(leg);
    return leg;
  }

  private dropLeg(leg: Leg): void {
    this.legs = this.legs.filter((other) => other !== leg);
    this.splitter?.remove(leg);
    this.pool?.remove(leg);
    void leg.stop('cancel');
  }

  /** Its key is in this leg's slice. It stays in the first home, which would else take it for unused. */
  private keepTo(leg: Leg): void {
    this.isSeeking = this.isFollowing = false;
    if (!this.splitter) return;
    this.splitter.stop();
    this.splitter = undefined;
    for (const other of this.legs)
      if (other !== leg && other.slice !== undefined) this.dropLeg(other);
    leg.share = Infinity;
    leg.adjust().catch((error: unknown) => this.legEnded(leg, WherryError.from(error)));
  }

  private joinPool(): void {
    const { shared, autoAck } = this.options;
    if (!shared || autoAck) return;
    this.pool ??= this.client.sharedCredit(shared.id);
    this.pool.maxMessages = shared.maxMessages;
  }

  private split(): void {
    if (this.splitter || !this.splits) return;
    const plan = this.options.parked ? planEvenShares : planShares;
    this.splitter = new CreditSplitter('share', () => this.creditToSplit, plan);
    for (const leg of this.legs) {
      leg.share ??= this.creditToSplit;
      this.splitter.add(leg);
    }
  }

  private followHomes(): void {
    const { slices } = this;
    if (!slices || !this.isFollowing || this.state !== 'flowing') return;
    for (const leg of this.legs) {
      if (leg.slice !== undefined && !slices.includes(leg.slice)) this.dropLeg(leg);
    }
    for (const slice of slices) {
      if (this.legs.some((leg) => leg.slice === slice)) continue;
      this.split();
      const leg = this.addLeg(slice);
      if (this.splitter) leg.share = 0;
      leg.attach().then(
        () => this.splitter?.add(leg),
        (error: unknown) => this.legEnded(leg, WherryError.from(error)),
      );
      void this.splitter?.rebalance();
    }
    void this.pool?.enforce(this.legs);
  }

  /** Any of these where messages wait, so that no slice is always the first to be served. */
  private async readyPlace(slices: readonly (number | undefined)[]): Promise<number> {
    const { homes } = this.client;
    const shards = slices.map((slice) => slice ?? homes.of(this.ref)[0]!);
    const demands = await Promise.all(
      shards.map((each) => homes.on(each).readDemand(this.ref, {})),
    );
    const ready = demands.flatMap(({ isReady }, at) => (isReady ? at : []));
    return ready.length > 0 ? ready[randomInt(ready.length)]! : 0;
  }

  /** Not through a leg, whose host may be lost with it. */
  private async ack(deliveries: DeliveryRef[]): Promise<void> {
    const acks = { subscription: this.ref, action: Action.ACTION_ACK, deliveries, lazy: true };
    for (;;) {
      try {
        await this.client.settle(acks);
        return;
      } catch (error) {
        if (this.state === 'stopped' || !hasCode(error, 'UNAVAILABLE', 'UNKNOWN', 'REFUSED'))
          return;
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
  }

  private async stop(how: 'cancel' | 'close'): Promise<void> {
    this.state = 'stopped';
    this.unwatch();
    this.splitter?.stop();
    for (const leg of this.legs) this.pool?.remove(leg);
    this.client.forget(this);
    const { rerouted } = this.client;
    if (rerouted) await rerouted;
    await Promise.all(this.legs.map((leg) => leg.stop(how)));
  }
}

/** It checks the options too. */
function creditOf(options: ConsumeOptions): number {
  return configOf({ ...options, share: undefined }).maxMessages;
}
