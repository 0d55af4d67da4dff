import { Message, Totals } from '#gen/api';
import {
  BacklogRow,
  type ConsumerRow,
  Meta,
  type Note,
  type Progress,
  type QueueKind,
  QueueRow,
} from '#gen/state';
import type { TransactionRow } from '#gen/streams';
import type { DocumentRef } from '../model/broker.js';
import type { WherryError } from '../model/errors.js';
import type { Ref } from '../model/names.js';
import { Pager } from './backlog/pager.js';
import type { Arrival, Slot } from './backlog/slot.js';
import { Catalog } from './catalog/catalog.js';
import type { NamespaceState } from './catalog/namespace-state.js';
import type { TopicNode } from './catalog/topic-node.js';
import { EntryBudget } from './format-1/entry-budget.js';
import type { MachineHost } from './machine.js';
import { MemoTable } from './memos/memo-table.js';
import { AccountMeter, COST, type Meter, type Work } from './meter.js';
import { problem } from './problems.js';
import { LeaseClock } from './queue/activity.js';
import { applyAmendment } from './queue/amendments.js';
import { CreditPools } from './queue/credit-pools.js';
import { Queue } from './queue/queue.js';
import type { LoadSubject, Routable, Route } from './routing/router.js';
import { ROW } from './row-keys.js';
import { StreamTables } from './streams/tables.js';
import type { MachineTuning } from './tuning.js';
import { FanOuts } from './waitlist/fan-outs.js';
import { Waitlist } from './waitlist/waitlist.js';
import { heldBytes } from './shards/allowances.js';
import { reserveMessageIds } from './shards/message-ids.js';
import { ShardState } from './shards/shard-state.js';

const SHARD_QUEUE_IDS = 2 ** 52;

/** Messages leased together. */
export interface LeaseBatch {
  readonly queue: Queue;
  readonly lease: number;
  /** A consumer's may be runs, which stay as they are only while it is told of them. */
  readonly slots: readonly Slot[];
  /** In messages. */
  readonly count: number;
}

/** Told of what apply does, on every replica. It must not call back into the machine. */
export interface Observer {
  granted(consumer: ConsumerRow, grant: LeaseBatch): void;
  /** The state machine, not its own node, has ended a consumer. */
  consumerEnded(consumer: ConsumerRow, reason: WherryError): void;
  /** A lease of its has run out, and it gets no more until it is adjusted. */
  consumerSilent(consumer: ConsumerRow): void;
  /** At the end of an entry that touched it, or when its due time may have moved. */
  queueChanged(queue: Queue): void;
  commandArrived(namespace: string): void;
  documentChanged(document: DocumentRef): void;
  transactionChanged?(transaction: TransactionRow): void;
  entryApplied(): void;
}

/** Who sent a command, and where its payload is. */
export interface Origin {
  readonly session: number;
  /** Numbered within the session. Zero for the node itself, and at level 1 for one that owns nothing. */
  readonly connection: number;
  readonly command: Buffer;
  /** Its entry, which is an earlier one if it was postponed, and where it starts in that. */
  readonly entry: number;
  readonly offset: number;
  /** How far it came in its earlier turns. */
  readonly progress: Progress | null;
}

/** The whole replicated state, and the entry being applied to it. */
export class State {
  readonly catalog: Catalog;
  readonly pager: Pager;
  readonly memos: MemoTable;
  readonly streams: StreamTables;
  readonly pools = new CreditPools();
  readonly leaseClock = new LeaseClock();
  readonly waitlist: Waitlist;
  readonly fanOuts = new FanOuts(this);
  readonly shards: ShardState;
  meter: Meter;
  /** This entry holds the leader's call for work that is due or left over. */
  isAdvance = false;
  /** The namespace whose account is open. */
  payer = '';
  /** In order of creation. */
  readonly queues = new Map<number, Queue>();
  /** Changed by this entry, and waiting for their upkeep. */
  touched: Queue[] = [];
  observer: Observer | undefined;
  index = 0;
  term = 0;
  now = 0;
  /** The entry whose reading the budget last paid for. */
  paidEntry = 0;
  private readonly unsaved = new Set<Queue>();

  constructor(
    private readonly host: MachineHost,
    readonly meta: Meta,
    private readonly tuning: MachineTuning,
  ) {
    this.catalog = new Catalog(host.rows);
    this.shards = new ShardState(meta);
    this.pager = new Pager(host.rows, tuning.cacheSlots);
    this.memos = new MemoTable(host.rows, meta, tuning.indexedIds);
    this.streams = new StreamTables(host.rows, this.catalog);
    this.waitlist = new Waitlist(this.pager);
    this.meter = new EntryBudget(tuning.stepBudget);
    if (!this.isLevel1) this.enterLevel(meta.featureLevel);
  }

  /** Apply must then give the rows that release 0.1 does, byte for byte. */
  get isLevel1(): boolean {
    return this.meta.featureLevel < 2;
  }

  /** The queues, groups and transactions whose rows are out of date. */
  get changes(): number {
    return this.unsaved.size + this.streams.changes;
  }

  enterLevel(level: number): void {
    this.meta.featureLevel = level;
    this.meter = new AccountMeter(this.meta, this.tuning.stepBudget);
    this.pager.countsEnvelopes = true;
    this.catalog.router.enterLevel2();
  }

  open(namespace: string, work: Work, yields?: boolean): void {
    this.payer = namespace;
    this.meter.open(namespace, work, yields);
  }

  /** All that counts against its quota. */
  usedBytes(space: NamespaceState): number {
    if (this.isLevel1) return space.messageBytes;
    const held = heldBytes(this, space);
    // All that a shard has not been allowed is as good as used.
    if (!this.shards.isRoot) return held + space.maxBytes - space.allowedBytes;
    return held + space.settingsBytes + space.documentBytes + space.allowedBytes;
  }

  newId(): number {
    return ++this.meta.lastId;
  }

  newMessageId(): number {
    reserveMessageIds(this.meta, 1);
    return ++this.meta.lastMessageId;
  }

  /** A shard's own queues have ids above all of the root's. */
  newQueue(
    kind: QueueKind,
    namespace: string,
    id = this.newId() + (this.shards.isRoot ? 0 : SHARD_QUEUE_IDS),
  ): Queue {
    const row = new QueueRow({
      id,
      kind,
      namespace,
      backlog: new BacklogRow({ id }),
      totals: new Totals(),
    });
    if (!this.shards.isRoot) row.serial = this.newId();
    const queue = new Queue(this.pager, this.pools, row);
    this.queues.set(id, queue);
    this.touch(queue);
    return queue;
  }

  /** Call this for a queue that is changed. */
  touch(queue: Queue): void {
    if (queue.touched) return;
    this.meter.charge(COST.queue);
    this.schedule(queue);
  }

  /** As `touch`, at no charge. */
  schedule(queue: Queue): void {
    if (queue.touched) return;
    queue.touched = true;
    this.touched.push(queue);
    this.unsaved.add(queue);
  }

  /** A subscription that the sender may use, with all its copies made, and marked as changed. */
  use(ref: Ref, origin: Origin): Queue {
    const queue = this.useAsItIs(ref, origin);
    this.fanOuts.payOut(queue);
    return queue;
  }

  /** As `use`, for a change of its settings or bindings, which the root makes wherever it is served. */
  manage(ref: Ref, origin: Origin): Queue {
    const queue = this.claim(this.catalog.subscription(ref), origin);
    this.fanOuts.payOut(queue);
    return queue;
  }

  /** As `use`, for work on the messages that it has already. */
  useAsItIs(ref: Ref, origin: Origin): Queue {
    return this.claim(this.catalog.served(ref), origin);
  }

  private claim(queue: Queue, origin: Origin): Queue {
    checkOwner(queue, origin);
    this.touch(queue);
    this.meter.charge(queue.consumers.size / COST.glances);
    return queue;
  }

  route(topic: TopicNode, message: Routable, load?: LoadSubject): Route {
    const route = this.catalog.router.route(topic, message, load);
    this.meter.charge(route.steps / COST.routingSteps);
    return route;
  }

  readEntry(index: number): Buffer {
    return this.host.readEntry(index);
  }

  /** As many as `maxBytes` allows, and at least one. */
  loadEntries(indexes: readonly number[], maxBytes: number): Buffer[] | Promise<Buffer[]> {
    return this.host.loadEntries?.(indexes, maxBytes) ?? indexes.map((at) => this.readEntry(at));
  }

  /** The log is read an entry at a time, and the budget pays for that. */
  payForEntry(index: number): void {
    if (index === this.paidEntry) return;
    this.paidEntry = index;
    this.meter.chargeRead(this.readEntry(index).length);
  }

  /** A message as it was published. */
  readEncoded({ entry, offset, length }: Arrival): Buffer {
    return this.readEntry(entry).subarray(offset, offset + length);
  }

  /** For apply: a message as it is now, paid for. */
  readMessage(arrival: Arrival): Message {
    this.payForEntry(arrival.entry);
    this.meter.charge(Math.floor((arrival.length - arrival.size) / COST.bytesDecoded));
    return this.decodeMessage(arrival);
  }

  /** A message as it is now. */
  decodeMessage(arrival: Arrival): Message {
    return asItIsNow(Message.decode(this.readEncoded(arrival)), arrival.note);
  }

  flush(): void {
    const { rows } = this.host;
    for (const queue of this.unsaved) {
      if (this.queues.has(queue.id))
        rows.put(ROW.queue + queue.id, QueueRow.encode(queue.toRow()).finish());
      else rows.delete(ROW.queue + queue.id);
    }
    this.unsaved.clear();
    this.meter.flush();
    this.memos.flush();
    this.streams.flush();
    rows.put(ROW.meta, Meta.encode(this.meta).finish());
    this.waitlist.flush(rows);
    this.pager.flush();
    this.catalog.flush();
  }
}

/** Changes a message as it was published by what has happened to it since. */
export function asItIsNow(message: Message, note: Note | undefined): Message {
  if (note?.amendment) applyAmendment(message, note.amendment);
  if (!note?.moved) return message;
  message.delayMs = message.ttlMs = null;
  message.deliverTime = 0;
  if (note.routingKey !== null) {
    message.routingKey = note.routingKey;
    message.extraRoutingKeys = [];
  }
  return message;
}

export function checkOwner(
  queue: Queue,
  { session, connection }: Pick<Origin, 'session' | 'connection'>,
): void {
  const { row, settings } = queue;
  // Only the root knows the owner.
  if (!settings.exclusive || row.session === 0) return;
  if (row.session === session && row.connection === connection) return;
  throw problem('exclusive', settings.name);
}
