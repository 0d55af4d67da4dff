import type { Logger } from 'pino';
import { Forwarded, QueueHome, SettleHomes, Trim } from '#gen/state';
import type { BrokerCore } from '../../broker/core.js';
import type { Queue } from '../../state/queue/queue.js';
import { homesOf } from '../../state/shards/homes.js';
import { headOf } from '../../state/shards/outbox.js';
import type { Directory } from '../catalog/directory.js';
import { Duty, rest } from '../duty.js';
import type { ArrivalWait } from './arrival-wait.js';
import { Packing, type Progress } from './packing.js';
import { deadLetterOutboxes } from './upstream.js';

/** Before a home that is full, or is not ready, is asked again. */
const REST_MS = { full: 100, unready: 20, moveMax: 250 };
const QUEUES_PER_COMMAND = 256;

interface Target {
  readonly duty: Duty;
  /** Those that may have something to send, the longest waiting first. */
  readonly transits: Set<Queue>;
}

/** On a group's leader: sends what its outboxes and handovers hold to their homes, and then lets it go. */
export class Courier {
  private readonly targets = new Map<number, Target>();
  private readonly progress = new WeakMap<Queue, Progress>();
  private readonly untrimmed = new Set<Queue>();
  private readonly handovers = new Set<Queue>();
  private readonly trimming: Duty;
  private readonly finishing: Duty;
  private isStopped = false;

  constructor(
    private readonly core: BrokerCore,
    private readonly directory: Directory,
    private readonly arrivals: ArrivalWait,
    private readonly logger: Logger,
  ) {
    this.trimming = new Duty(() => this.trim(), logger);
    this.finishing = new Duty(() => this.finishMoves(), logger);
    for (const transit of core.state.shards.inTransit) this.transitChanged(transit);
  }

  transitChanged(transit: Queue): void {
    if (this.isStopped) return;
    const { queues, shards } = this.core.state;
    const served = queues.get(transit.row.serves);
    if (served?.handover?.row.handover?.outboxEnd != null) {
      this.handovers.add(served.handover);
      this.finishing.call();
    }
    if (!served || !shards.inTransit.has(transit)) return;
    const shard = homesOf(served)[0]!;
    if (shard === shards.self) return;
    let target = this.targets.get(shard);
    if (!target) {
      const transits = new Set<Queue>();
      target = { transits, duty: new Duty(() => this.ship(shard, transits), this.logger) };
      this.targets.set(shard, target);
    }
    target.transits.add(transit);
    target.duty.call();
  }

  stop(): void {
    this.isStopped = true;
    for (const { duty } of this.targets.values()) duty.stop();
    this.trimming.stop();
    this.finishing.stop();
  }

  private async ship(shard: number, transits: Set<Queue>): Promise<boolean> {
    const { directory } = this;
    await directory.reach(shard, this.core.state.meta.catalogVersion);
    const packing = this.pack(shard, transits);
    const { packed } = packing;
    if (packed.length === 0) return false;
    const start = performance.now();
    let answers: (Forwarded | undefined)[] = [];
    try {
      answers = await directory.system(shard).ship(packing.finish());
    } finally {
      for (const [at, transit] of packed.entries()) this.record(transit, answers[at]);
    }
    // A long move takes at most half of the time.
    if (packing.isFull && packed.some(({ row }) => row.handover))
      await rest(Math.min(performance.now() - start, REST_MS.moveMax));
    return true;
  }

  private pack(shard: number, transits: Set<Queue>): Packing {
    const { state } = this.core;
    const packing = new Packing(state);
    for (const transit of transits) {
      if (packing.isFull) break;
      const served = state.queues.get(transit.row.serves);
      const progress = this.progressOf(transit);
      const { handover } = transit.row;
      const hasMore = handover
        ? !progress.done && handover.outboxEnd === null
        : transit.backlog.ready > 0 && progress.next < transit.backlog.nextPosition;
      if (served && homesOf(served)[0] === shard && hasMore && !progress.isPaused)
        packing.add(transit, served, progress);
      else transits.delete(transit);
    }
    for (const transit of packing.packed) if (transits.delete(transit)) transits.add(transit);
    return packing;
  }

  private record(transit: Queue, answer: Forwarded | undefined): void {
    const progress = this.progressOf(transit);
    if (answer) {
      Object.assign(progress, { hasRow: true, blocked: answer.blocked, done: answer.done });
      progress.next = answer.next;
      this.untrimmed.add(transit);
      this.trimming.call();
    } else progress.ids = undefined;
    if (answer && !answer.blocked) return;
    this.pause(transit, rest(answer ? REST_MS.full : REST_MS.unready));
  }

  private pause(transit: Queue, until: Promise<unknown>): void {
    const progress = this.progressOf(transit);
    progress.isPaused = true;
    void until.then(() => {
      progress.isPaused = false;
      this.transitChanged(transit);
    });
  }

  private async trim(): Promise<boolean> {
    const queues: Forwarded[] = [];
    for (const transit of this.untrimmed) {
      const { next, blocked, done } = this.progressOf(transit);
      const { row, id, backlog } = transit;
      const isBehind =
        headOf(transit) < Math.min(next, backlog.nextPosition) ||
        (blocked && backlog.ready > 0) !== row.blocked ||
        (done && row.handover?.outboxEnd === null);
      if (!isBehind || row.serves === 0) this.untrimmed.delete(transit);
      else if (
        queues.push(new Forwarded({ queue: id, next, blocked, done })) === QUEUES_PER_COMMAND
      )
        break;
    }
    if (queues.length === 0) return false;
    await this.core.run('trim', new Trim({ queues }));
    return true;
  }

  /** Publishers may go to the new home once nothing that was confirmed without it is still on its way. */
  private async finishMoves(): Promise<boolean> {
    const ready = [...this.handovers].flatMap((transit) => {
      const served = this.core.state.queues.get(transit.row.serves);
      const end = transit.row.handover?.outboxEnd ?? 0;
      if (served && (!served.outbox || headOf(served.outbox) >= end)) return { transit, served };
      this.handovers.delete(transit);
      return [];
    });
    const batch = ready.slice(0, QUEUES_PER_COMMAND);
    const moved = batch
      .filter(({ served }) => this.directory.state.queues.get(served.id)?.row.home?.from !== null)
      .map(({ served }) => new QueueHome({ queue: served.id, home: served.row.home }));
    if (moved.length > 0) await this.directory.core.run('settleHomes', new SettleHomes({ moved }));
    for (const { transit } of batch) this.handovers.delete(transit);
    return ready.length > batch.length;
  }

  private progressOf(transit: Queue): Progress {
    let progress = this.progress.get(transit);
    if (progress) return progress;
    const { blocked } = transit.row;
    progress = { next: 0, blocked, isPaused: false, hasRow: false, ids: undefined, done: false };
    this.progress.set(transit, progress);
    // The dead letters that a queue makes in its new home must not overtake those from here.
    const { state } = this.core;
    const leaving = transit.row.handover && state.queues.get(transit.row.serves);
    const earlier = leaving ? deadLetterOutboxes(state, leaving) : [];
    if (earlier.length > 0) this.pause(transit, this.arrivals.drained(earlier));
    return progress;
  }
}
