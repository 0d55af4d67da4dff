import { Snapshot, Subscription, type Topic, type Totals } from '#gen/api';
import { type ConsumerRow, QueueKind, type QueueRow, type SnapshotRow } from '#gen/state';
import { retentionMsOf } from '../../model/retention.js';
import { Backlog } from '../backlog/backlog.js';
import type { Pager } from '../backlog/pager.js';
import { UNACKED, WAITING } from '../backlog/slot.js';
import type { NamespaceState } from '../catalog/namespace-state.js';
import type { ResolvedBinding, TopicNode } from '../catalog/topic-node.js';
import type { FanOut } from '../waitlist/fan-outs.js';
import { Activity } from './activity.js';
import type { CreditPools } from './credit-pools.js';
import type { Marks } from './marks.js';

const BEHIND_MS_MAX = 10_000;

/** The copies that a queue is sure to get, and that have yet to be made. */
export class Owed {
  readonly fanOuts: FanOut[] = [];
  messages = 0;
  bodyBytes = 0;
  storedBytes = 0;
  /** What their keys and notes add to the cost of making them. */
  noteCost = 0;
}

/** A backlog with its settings and consumers: a subscription, or something that only holds messages. */
export class Queue {
  readonly id: number;
  /** A history or snapshot has the defaults, but for a history's retention. */
  settings = new Subscription();
  snapshot: SnapshotRow | undefined;
  /** That of a history or partition. */
  topic: TopicNode | undefined;
  backlog: Backlog;
  /** In order of id. A consumer that has left stays while it holds leases. */
  readonly consumers = new Map<number, ConsumerRow>();
  readonly incoming = new Set<ResolvedBinding>();
  /** Made for the first binding that has one. */
  marks: Marks | undefined;
  /** Whether it is waiting for its upkeep. */
  touched = false;
  owed: Owed | undefined;
  /** What waits here to be forwarded to its home, and what is left here of it in a move. */
  outbox: Queue | undefined;
  handover: Queue | undefined;
  /** For an outbox: the last write that added to it. It is in no row, so apply must not read it. */
  filledBy: { readonly payer: string; readonly index: number } | undefined;
  /** Where its bytes count against a quota. */
  space: NamespaceState | undefined;
  settingsBytes = 0;
  /** Until when its latest pull waits. It is in no row, so apply must not read it. */
  pulledUntil = 0;
  readonly activity: Activity;
  private countedBytes = 0;
  private keyHolders: Map<string, ConsumerRow> | undefined;

  constructor(
    private readonly pager: Pager,
    readonly pools: CreditPools,
    readonly row: QueueRow,
  ) {
    this.id = row.id;
    this.activity = new Activity(row);
    this.backlog = new Backlog(pager, row.backlog!);
    for (const consumer of row.consumers) this.addConsumer(consumer);
  }

  get isSubscription(): boolean {
    return this.row.kind === QueueKind.QUEUE_KIND_SUBSCRIPTION;
  }

  get keepsTimestamps(): boolean {
    return this.topic !== undefined && this.pager.countsEnvelopes;
  }

  get isTransit(): boolean {
    const { kind } = this.row;
    return kind === QueueKind.QUEUE_KIND_OUTBOX || kind === QueueKind.QUEUE_KIND_HANDOVER;
  }

  /** Whether new messages go to its outbox. At a new home they do until that is empty, to stay in order. */
  get redirects(): boolean {
    const { away, takeover, slice } = this.row;
    // What a slice's outbox has from before is still for the first home.
    if (slice) return false;
    return (
      away || takeover !== null || (this.outbox !== undefined && this.outbox.backlog.ready > 0)
    );
  }

  /** Whether some of its leased slots have yet to be handed over. */
  get awaitsLeases(): boolean {
    return (this.row.takeover?.leases ?? 0) > 0;
  }

  get totals(): Totals {
    return this.row.totals!;
  }

  /** The age at which a message is dropped. */
  get retentionMs(): number {
    return retentionOf(this.settings, this.incoming);
  }

  /** What this group has yet to send to its home. */
  get inTransit(): number {
    return (this.outbox?.backlog.ready ?? 0) + (this.handover?.backlog.count(UNACKED) ?? 0);
  }

  get activeConsumers(): ConsumerRow[] {
    return [...this.consumers.values()].filter((consumer) => consumer.active);
  }

  /** Whether a consumer with credit would get a message, as of the last entry that touched it. */
  get canDeliver(): boolean {
    const { backlog, fencePosition } = this;
    if (backlog.ready === 0 || !this.mayDeliver) return false;
    return fencePosition === null || backlog.findReady(-1, 0, 1)[0]!.position < fencePosition;
  }

  /** The first position that must wait for other slices, if any must. */
  get fencePosition(): number | null {
    const { fences } = this.row;
    return fences.length === 0 ? null : fences[0]!.position;
  }

  /** Whether nothing holds its deliveries up, if it has any to make. */
  get mayDeliver(): boolean {
    const { paused, maxDeliveriesPerSecond } = this.settings;
    return (
      !paused &&
      !this.row.job &&
      !this.awaitsLeases &&
      this.row.rescheduleFrom === 0 &&
      (maxDeliveriesPerSecond === 0 || this.row.tokens >= 1)
    );
  }

  /** The time that its timers go by. A message must not expire while only the budget holds it up. */
  timeAt(now: number): number {
    const { behindSince } = this.row;
    return behindSince === 0 ? now : Math.max(behindSince, now - BEHIND_MS_MAX);
  }

  addConsumer(consumer: ConsumerRow): void {
    this.consumers.set(consumer.id, consumer);
    this.pools.join(consumer, this);
    if (consumer.active && consumer.key !== '') this.holdKey(consumer, consumer.key);
  }

  removeConsumer(consumer: ConsumerRow): void {
    this.consumers.delete(consumer.id);
    this.pools.leave(consumer);
    if (this.keyHolders?.get(consumer.key) === consumer) this.keyHolders.delete(consumer.key);
  }

  /** For reads alone: it may count a consumer that has left. */
  get hasKeyHolders(): boolean {
    return Boolean(this.keyHolders?.size);
  }

  holderOf(key: string): ConsumerRow | undefined {
    const holder = this.keyHolders?.get(key);
    return holder?.active ? holder : undefined;
  }

  holdKey(consumer: ConsumerRow, key: string): void {
    (this.keyHolders ??= new Map()).set((consumer.key = key), consumer);
  }

  /** Whether it would be over its limits with this much more waiting. */
  exceedsLimits(messages: number, bytes: number): boolean {
    const { maxMessages, maxBytes } = this.settings;
    return (
      (maxMessages !== null && this.backlog.count(WAITING) + messages > maxMessages) ||
      (maxBytes !== null && this.backlog.bytes(WAITING) + bytes > maxBytes)
    );
  }

  /** After a publish. Without a quota, the count can wait for the end of the entry. */
  countAgainstQuota(): void {
    if (!this.space?.maxBytes) return;
    this.recount();
    this.outbox?.recount();
  }

  countIn(space: NamespaceState | undefined): void {
    if (this.space) {
      this.space.messageBytes -= this.countedBytes;
      this.space.settingsBytes -= this.settingsBytes;
    }
    this.countedBytes = this.settingsBytes = 0;
    this.space = space;
    this.recount();
    this.countSettings();
  }

  recount(): void {
    if (!this.space) return;
    const bytes = this.backlog.storedBytes + (this.owed?.storedBytes ?? 0);
    this.space.messageBytes += bytes - this.countedBytes;
    this.countedBytes = bytes;
  }

  /** For a copy that it is now owed. Cheaper than `recount`. */
  countOwed(storedBytes: number): void {
    if (!this.space) return;
    this.space.messageBytes += storedBytes;
    this.countedBytes += storedBytes;
  }

  countSettings(): void {
    if (!this.space) return;
    const { snapshot, settings } = this;
    const bytes = (snapshot ? Snapshot.encode(snapshot.snapshot!) : Subscription.encode(settings))
      .len;
    this.space.settingsBytes += bytes - this.settingsBytes;
    this.settingsBytes = bytes;
  }

  countDrop(reason: string): void {
    if (this.isSubscription) this.totals.dropped[reason] = (this.totals.dropped[reason] ?? 0) + 1;
  }

  toRow(): QueueRow {
    this.row.backlog = this.backlog.toRow();
    this.row.consumers = [...this.consumers.values()];
    return this.row;
  }
}

export function retentionOf(
  settings: Subscription,
  incoming: Iterable<{ readonly source: { readonly settings: Topic } }>,
): number {
  let ms = settings.retentionMs || Infinity;
  if (!settings.retainWithTopics) return ms;
  for (const { source } of incoming) ms = Math.max(ms, retentionMsOf(source.settings));
  return ms;
}
