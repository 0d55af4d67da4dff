import type { PublishResult } from '#gen/api';
import type { WherryError } from '../../model/errors.js';
import { shardOfPosition } from '../../model/shards.js';
import type { Batch } from '../publish/batch.js';
import { Sender } from '../publish/sender.js';
import { ANY_SHARD, type Course, type Place } from './place.js';
import type { Placement } from './placement.js';

/** A batch that has to wait holds up all later ones for this long, and then only those of its places. */
const HOLD_MS = 1000;

/**
 * A numbered publisher for each shard. A batch that takes another way to its destination than those
 * before it waits for their answers, so that it cannot overtake them.
 */
export class Lanes {
  private readonly senders = new Map<number, Sender>();
  /** In order, with the time since which each has waited. */
  private readonly held = new Map<Batch, number>();
  private timer: NodeJS.Timeout | undefined;
  private isOpen = false;
  private isClosed = false;

  constructor(
    private readonly placement: Placement,
    private readonly answer: (batch: Batch, outcome: PublishResult[] | WherryError) => void,
    /** What was published before the cluster was known to have shards. */
    earlier: Promise<void>,
  ) {
    void earlier.then(() => {
      this.isOpen = true;
      this.send();
    });
  }

  isCrowded(course: Course): boolean {
    const shard = course.spread?.shard ?? shardOf(course);
    return shard !== undefined && this.senders.get(shard)?.isCrowded === true;
  }

  add(batch: Batch): void {
    const { places, ack } = batch.course!;
    for (const place of places) place.users++;
    for (const place of ack ? [ack.place, ...places] : places) {
      const asking = place.refresh(this.placement.leaders.lossTime);
      if (place.shard === undefined) void asking?.then(() => this.sendSoon(0));
    }
    if (this.held.size > 0 || !this.dispatch(batch)) this.held.set(batch, performance.now());
  }

  /** Has no effect once it has been sent. */
  withdraw(batch: Batch): void {
    const isHeld = this.held.delete(batch);
    if (isHeld) for (const place of batch.course!.places) place.users--;
    else if ([...this.senders.values()].some((sender) => sender.withdraw(batch))) this.land(batch);
    if (this.held.size > 0) this.sendSoon(0);
  }

  send(): void {
    const blocked = new Set<Place>();
    for (const [batch, since] of this.held) {
      const { places } = batch.course!;
      const isBehind = places.some((place) => blocked.has(place));
      if (!isBehind && this.dispatch(batch)) this.held.delete(batch);
      else if (isBehind || performance.now() - since >= HOLD_MS)
        for (const place of places) blocked.add(place);
      else {
        this.sendSoon(since + HOLD_MS - performance.now());
        break;
      }
    }
    for (const sender of this.senders.values()) sender.send();
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
    for (const sender of this.senders.values()) sender.close();
  }

  /** False if it has to wait. */
  private dispatch(batch: Batch): boolean {
    const course = batch.course!;
    const { places, keys } = course;
    const spread = course.spread ?? (keys && places[0]!.spreadOfAll(keys));
    let shard = spread?.shard ?? shardOf(course);
    if (!this.isOpen || this.isClosed || shard === undefined) return false;
    let way = spread?.by ?? shard;
    // Any shard can take any publish.
    const behind = places.find((place) => place.inTransitAt !== undefined && place.way !== way);
    if (behind && !course.ack) way = shard = behind.inTransitAt!;
    if (places.some((place) => place.underWay > 0 && place.way !== way)) return false;
    for (const place of places) {
      place.underWay++;
      place.way = way;
    }
    this.senderTo(shard).add(batch);
    return true;
  }

  private land(batch: Batch): void {
    for (const place of batch.course!.places) {
      place.users--;
      if (--place.underWay === 0 && this.held.size > 0) this.sendSoon(0);
    }
  }

  private sendSoon(ms: number): void {
    clearTimeout(this.timer);
    if (!this.isClosed) this.timer = setTimeout(() => this.send(), ms);
  }

  private senderTo(shard: number): Sender {
    let sender = this.senders.get(shard);
    if (sender) return sender;
    const { leaders } = this.placement;
    const outlet = {
      get current() {
        return leaders.linkTo(shard);
      },
      drop: leaders.drop.bind(leaders),
      listeners: leaders.listeners,
    };
    sender = new Sender(
      outlet,
      (batch, outcome) => {
        if (Array.isArray(outcome)) noteTransit(batch.course!, shard, outcome);
        this.land(batch);
        this.answer(batch, outcome);
      },
      shard === ANY_SHARD ? undefined : shard,
    );
    this.senders.set(shard, sender);
    return sender;
  }
}

/** Undefined while the broker is being asked. */
function shardOf({ places, ack, keys }: Course): number | undefined {
  if (ack?.place.homes.length) return shardOfPosition(ack.place.homes, ack.position);
  const place = ack?.place ?? places[0];
  return place ? ((keys && place.keyless) ?? place.shard) : ANY_SHARD;
}

function noteTransit({ places }: Course, shard: number, results: readonly PublishResult[]): void {
  const isInTransit = results.some(({ inTransit }) => inTransit);
  for (const place of places) {
    if (isInTransit) place.inTransitAt = shard;
    else if (place.inTransitAt === shard) place.inTransitAt = undefined;
  }
}
