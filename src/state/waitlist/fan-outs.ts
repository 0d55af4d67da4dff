import { CopyRow, Envelope, FanOutRow, Note, QueueKind } from '#gen/state';
import { type Arrival, storedBytesOf } from '../backlog/slot.js';
import type { TopicNode } from '../catalog/topic-node.js';
import { COST } from '../meter.js';
import { Owed, type Queue } from '../queue/queue.js';
import { enqueue, forward, type Schedule } from '../queue/transitions.js';
import type { State } from '../state.js';
import type { ChoosePartition } from '../streams/placement.js';
import type { NamespaceWork } from './waitlist.js';
import { openOutbox } from '../shards/outbox.js';
import { follows, isOrderedSlice, withSlices } from '../shards/slices.js';

/** Up to this many targets get their copies at once. */
export const NARROW_TARGETS = 8;
/** With more queues, their last pages do not all fit in the cache. */
const CACHED_QUEUES = 256;
/** What a namespace's fan-outs may hold, in targets. It bounds memory, and what one queue is owed. */
const WEIGHT_MAX = 250_000;
const COPY_WEIGHT = 12;

export interface Copy extends Arrival {
  count: number;
  readonly schedule: Schedule | undefined;
}

/** Messages that have been routed, and the queues that they reach. */
export class FanOut {
  readonly copies: Copy[] = [];
  /** How many targets are still owed. None of them is before `next`. */
  unpaid: number;
  next = 0;

  constructor(
    readonly id: number,
    readonly tenant: NamespaceWork,
    readonly targets: readonly Queue[],
  ) {
    this.unpaid = targets.length;
  }

  /** A queue is paid all that it is owed at once, so whatever it is owed later has a higher id. */
  isOwedTo({ owed }: Queue): boolean {
    return owed !== undefined && owed.fanOuts[0]!.id <= this.id;
  }

  toRow(): FanOutRow {
    return new FanOutRow({
      id: this.id,
      queues: this.targets.filter((queue) => this.isOwedTo(queue)).map(({ id }) => id),
      copies: this.copies.flatMap(rowsOf),
    });
  }
}

/**
 * Makes the copies of messages. A wide fan-out only notes what each queue is owed, which counts
 * against its limits at once. The copies follow a queue at a time, as the budget allows, or as soon
 * as anything else is done to that queue. So each queue gets its messages in order of id.
 */
export class FanOuts {
  /** The latest, which messages for the same targets can join until the entry ends. */
  private open: FanOut | undefined;

  constructor(private readonly state: State) {}

  /** Whether the namespace at work must wait before it starts more. */
  get areFull(): boolean {
    const { waitlist, payer } = this.state;
    return (waitlist.tenants.get(payer)?.fanOutWeight ?? 0) >= WEIGHT_MAX;
  }

  isWide(targets: readonly Queue[]): boolean {
    return targets.length > NARROW_TARGETS && !this.state.isLevel1;
  }

  /** Gives the id of the fan-out, if it takes one, else zero. */
  copy(
    reached: readonly Queue[],
    arrival: Arrival,
    schedule: Schedule | undefined,
    choose: ChoosePartition,
  ): number {
    // Level 1 has them in order of id, partitions or not.
    if (this.state.isLevel1) {
      for (const queue of reached) this.give(queue, arrival, schedule);
      return 0;
    }
    let targets = reached;
    const topicsHere: TopicNode[] = [];
    const staysHere = (queue: Queue): boolean => topicsHere.some((each) => follows(queue, each));
    for (const { topic } of reached) {
      if (!topic) continue;
      const partition = choose(topic);
      if (partition?.redirects) {
        // Of several partitions, a subscription follows the first.
        const leaves = (queue: Queue): boolean => follows(queue, topic) && !staysHere(queue);
        this.state.meter.charge(targets.length / COST.glances);
        this.give(partition, withSlices(arrival, targets.filter(leaves)), schedule);
        targets = targets.filter((queue) => !leaves(queue));
      } else {
        topicsHere.push(topic);
        if (partition) this.give(partition, arrival, schedule);
      }
      partition?.countAgainstQuota();
    }
    // What is redriven or dead-lettered stays in the shard in which it was.
    if (schedule?.orderingKey && !arrival.note?.moved && targets.some(isOrderedSlice)) {
      const strays = (queue: Queue): boolean => isOrderedSlice(queue) && !staysHere(queue);
      for (const queue of targets.filter(strays)) this.sendToFirstHome(queue, arrival);
      targets = targets.filter((queue) => !strays(queue));
    }
    if (this.isWide(targets)) return this.owe(targets, [copyOf(arrival, schedule)]);
    for (const queue of targets) if (!queue.topic) this.give(queue, arrival, schedule);
    return 0;
  }

  /** A key that no partition leads to a slice must stay in one too, whichever shard takes it. */
  private sendToFirstHome(slice: Queue, arrival: Arrival): void {
    this.state.meter.charge(1);
    openOutbox(this.state, slice);
    forward(slice, arrival);
  }

  give(queue: Queue, arrival: Arrival, schedule: Schedule | undefined): void {
    this.prepare(queue, 1);
    enqueue(queue, arrival, schedule, this.state.now);
  }

  /** For a queue that is about to be given messages directly. */
  prepare(queue: Queue, messages: number): void {
    this.state.touch(queue);
    this.payOut(queue);
    this.state.meter.charge(messages);
    if (!queue.redirects) queue.totals.published += messages;
    else if (messages > 0) openOutbox(this.state, queue);
  }

  /** Partitions are left to the caller, as they give each message its offset at once. */
  owe(reached: readonly Queue[], copies: readonly Copy[]): number {
    const { state } = this;
    const targets = reached.some(({ topic }) => topic)
      ? reached.filter(({ topic }) => !topic)
      : reached;
    if (targets.length === 0) return 0;
    const tenant = state.waitlist.tenant(state.payer);
    const joins =
      this.open?.tenant === tenant &&
      this.open.unpaid === targets.length &&
      this.open.targets.length === targets.length &&
      this.open.targets.every((queue, at) => queue === targets[at]);
    const fanOut = joins ? this.open! : this.start(state.newId(), tenant, targets);
    this.open = fanOut;
    const messages = this.add(fanOut, copies);
    for (const { entry, count } of copies) state.pager.pin(entry, count);
    state.meter.charge(messages + ((joins ? 1 : 4) * targets.length) / COST.glances);
    return fanOut.id;
  }

  /** Slots that were fetched before stay good. */
  payOut(queue: Queue): void {
    const { state } = this;
    const { owed } = queue;
    if (!owed) return;
    queue.owed = undefined;
    const isDeleted = queue.row.kind === QueueKind.QUEUE_KIND_TRASH;
    this.prepare(queue, isDeleted ? 0 : owed.messages);
    state.meter.charge(owed.noteCost + (state.queues.size > CACHED_QUEUES ? COST.page : 0));
    for (const fanOut of owed.fanOuts) {
      if (!isDeleted)
        for (const copy of fanOut.copies)
          enqueue(queue, withOwedMark(queue, copy), copy.schedule, state.now);
      fanOut.tenant.fanOutWeight--;
      if (--fanOut.unpaid === 0) this.finish(fanOut);
    }
    queue.row.owedMarks = [];
    if (queue.consumers.size > 0) queue.row.behindSince ||= owed.fanOuts[0]!.copies[0]!.time;
    queue.recount();
  }

  /** Goes on with the oldest fan-outs of the namespace at work. Says whether those up to `id` are done. */
  drain(id = Infinity): boolean {
    const { meter, pager, waitlist, payer } = this.state;
    for (const fanOut of waitlist.tenants.get(payer)?.fanOuts.values() ?? []) {
      if (fanOut.id > id) break;
      for (; fanOut.unpaid > 0; fanOut.next++) {
        if (!meter.hasRoom) return false;
        const queue = fanOut.targets[fanOut.next]!;
        if (fanOut.isOwedTo(queue)) this.payOut(queue);
        pager.trim();
      }
    }
    return true;
  }

  finishEntry(): void {
    this.open = undefined;
  }

  /** In order of id. */
  load(tenant: NamespaceWork, { id, queues, copies }: FanOutRow): void {
    const targets = queues.map((queueId) => this.state.queues.get(queueId)!);
    this.add(
      this.start(id, tenant, targets),
      copies.map((row) => copyOf(row, row.schedule ?? undefined)),
    );
  }

  private start(id: number, tenant: NamespaceWork, targets: readonly Queue[]): FanOut {
    const fanOut = new FanOut(id, tenant, targets);
    tenant.fanOuts.set(id, fanOut);
    tenant.fanOutWeight += targets.length;
    for (const queue of targets) (queue.owed ??= new Owed()).fanOuts.push(fanOut);
    return fanOut;
  }

  /** Gives the number of messages. */
  private add(fanOut: FanOut, copies: readonly Copy[]): number {
    let [messages, bodyBytes, storedBytes, noteCost] = [0, 0, 0, 0];
    for (const copy of copies) {
      const weight = weightOf(copy);
      fanOut.copies.push(copy);
      fanOut.tenant.fanOutWeight += weight;
      messages += copy.count;
      noteCost += weight - copy.count * COPY_WEIGHT;
      bodyBytes += copy.size;
      storedBytes += storedBytesOf(copy);
    }
    for (const queue of fanOut.targets) {
      const owed = queue.owed!;
      owed.messages += messages;
      owed.bodyBytes += bodyBytes;
      owed.storedBytes += storedBytes;
      owed.noteCost += noteCost;
      queue.countOwed(storedBytes);
    }
    return messages;
  }

  private finish({ id, tenant, copies }: FanOut): void {
    tenant.fanOuts.delete(id);
    for (const copy of copies) {
      tenant.fanOutWeight -= weightOf(copy);
      this.state.pager.pin(copy.entry, -copy.count);
    }
  }
}

/** Publishing reuses its arrival, and an envelope holds more than a schedule. */
export function copyOf(arrival: Arrival | CopyRow, given: Schedule | undefined): Copy {
  const { id, entry, offset, length, size, time, topic, note, plain } = arrival;
  const timestamp = 'timestamp' in arrival ? arrival.timestamp : 0;
  const schedule = given && {
    orderingKey: given.orderingKey,
    priority: given.priority,
    delayMs: given.delayMs,
    deliverTime: given.deliverTime,
    ttlMs: given.ttlMs,
  };
  return {
    id,
    entry,
    offset,
    length,
    size,
    time,
    topic,
    note: note ?? undefined,
    timestamp,
    plain,
    count: 1,
    extents: undefined,
    schedule,
  };
}

function rowsOf(copy: Copy): CopyRow[] {
  return Array.from({ length: copy.count }, (_, member) => {
    const one = { ...copy };
    copy.extents?.narrow(one, copy.id + member, 1);
    return new CopyRow({ ...one, schedule: copy.schedule && new Envelope(copy.schedule) });
  });
}

function withOwedMark({ row }: Queue, copy: Copy): Copy {
  if (row.owedMarks.length === 0 || copy.note?.mark) return copy;
  const mark = row.owedMarks.find(({ topic }) => topic === copy.topic)?.mark;
  return mark ? { ...copy, note: new Note({ ...copy.note, mark }) } : copy;
}

function weightOf({ note, schedule, count }: Copy): number {
  let chars = schedule?.orderingKey.length ?? 0;
  for (const { error, routingKey } of note?.deaths ?? [])
    chars += 64 + error.length + routingKey.length;
  return count * (COPY_WEIGHT + (chars >> 4));
}
