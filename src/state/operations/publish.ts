import { Overflow, PublishOutcome, PublishResult, Receipt, Refusal, RefusalCause } from '#gen/api';
import { type Batch, type Envelope, Memo, type Progress, RefusedKey } from '#gen/state';
import { LIMITS } from '../../model/limits.js';
import type { TopicNode } from '../catalog/topic-node.js';
import { refusalProse } from '../format-1/prose.js';
import { COST } from '../meter.js';
import { problem } from '../problems.js';
import { noteRefusal } from '../queue/activity.js';
import {
  copiesByQuota,
  type Load,
  loadOf,
  refusalByQueue,
  refusalByQuota,
} from '../queue/admission.js';
import { deadLetterRefused } from '../queue/dead-letters.js';
import type { Queue } from '../queue/queue.js';
import { enqueue } from '../queue/transitions.js';
import { partitionIn, servedPartition } from '../streams/partitions.js';
import { NO_KEY, Placement } from '../streams/placement.js';
import { NARROW_TARGETS } from '../waitlist/fan-outs.js';
import type { Origin, State } from '../state.js';
import { BatchReader } from './batch-reader.js';
import { refuseAll, type AtomicCheck } from './reservations.js';
import {
  type Deduplicator,
  deduplicatorOf,
  deduplicatorOfTopic,
  derivesIds,
  idCost,
  idKeyOf,
} from './deduplication.js';
import { reserveMessageIds } from '../shards/message-ids.js';

const { PUBLISH_OUTCOME_DUPLICATE: DUPLICATE, PUBLISH_OUTCOME_UNROUTABLE: UNROUTABLE } =
  PublishOutcome;
const { REFUSAL_CAUSE_QUOTA: QUOTA, REFUSAL_CAUSE_FULL: FULL } = RefusalCause;
const CHAIN_MS = 300_000;
/** Once one message has overdrawn the budget this far, further queues do not count or dead-letter its refusal. */
const OVERDRAFT_MAX = 32_768;
const NO_TARGETS: readonly Queue[] = [];

/** One batch on its way into the queues. Constructing it changes nothing, and throws if it cannot go. */
export class Publication {
  private readonly topic: TopicNode | undefined;
  private readonly direct = NO_TARGETS;
  private readonly destination: Deduplicator | undefined;
  private readonly reader: BatchReader;
  private readonly placement: Placement;
  /** A smaller message must not overtake a refused one of its key. */
  private refusedKeys: Map<string, Refusal> | undefined;
  private chainRefusal: Refusal | undefined;
  /** An atomic batch has been checked, and other writes may have come since. */
  private isForced = false;

  constructor(
    private readonly state: State,
    private readonly batch: Batch,
    origin: Origin,
    private readonly progress: Progress,
  ) {
    const { catalog } = state;
    const ref = batch.destination!;
    // If its destination goes while it is half stored, the rest is unroutable.
    const mayBeMissing = progress.admitted;
    if (batch.toTopic) {
      this.topic = mayBeMissing ? catalog.findTopic(ref) : catalog.topic(ref);
      if (this.topic?.settings.internal && !mayBeMissing) throw problem('internal', ref.name);
      if (batch.partition !== null && !mayBeMissing)
        (batch.forwards ? partitionIn : servedPartition)(this.topic!, batch.partition);
      this.destination = this.topic && deduplicatorOfTopic(this.topic);
    } else if (!(mayBeMissing || batch.missingIsUnroutable) || catalog.findSubscription(ref)) {
      this.direct = [catalog.subscription(ref)];
      this.destination = deduplicatorOf(this.direct[0]!);
    }
    this.reader = new BatchReader(state, batch, origin, this.topic?.settings.name ?? '');
    const publisher = (): string => progress.publisher || `${origin.session}/${origin.connection}`;
    this.placement = new Placement(state, this.topic, batch, publisher);
  }

  /** Throws if any message would be refused. False if it has to go on in a later turn. */
  reserve(check: AtomicCheck): boolean {
    const { state, progress, reader } = this;
    const shared = state.isLevel1 || progress.message > 0 ? undefined : this.commonTargets();
    if (shared) check.add(shared, reader.load());
    while (!shared && progress.message < this.batch.lengths.length) {
      const { length, size } = reader.moveTo(progress.message++);
      const envelope = reader.envelope();
      if (this.firstIdOf(this.idKeyOf(this.destination, envelope)) === undefined)
        check.add(
          this.targetsOf(envelope) ?? refuseAll(this.tooMuchWork()),
          loadOf(state, length, size),
        );
      if (!state.meter.hasRoom && progress.message < this.batch.lengths.length) return false;
    }
    return true;
  }

  /** Stores the messages from `first` on, and receipts count from there. False as for `reserve`. */
  store(first: number, isChecked: boolean): boolean {
    const { state, progress } = this;
    const { meta } = state;
    const count = this.batch.lengths.length;
    const start = Math.max(first, progress.message);
    reserveMessageIds(meta, count - start);
    const firstId = meta.lastMessageId + 1;
    this.isForced = isChecked && !state.isLevel1;
    this.chainRefusal = isChecked ? undefined : this.readChain();
    // A turn can end with the partition filled, and no queue yet.
    const isFresh =
      start === first && (progress.results[progress.batch]?.firstOffset ?? null) === null;
    if (isFresh) progress.results[progress.batch] = new PublishResult({ firstId });
    // Dead letters take their ids after those of the batch.
    const lastId = (meta.lastMessageId += count - start);
    progress.message = start;
    if (start === count || (isFresh && first === 0 && this.fillPartition())) return true;
    if (isFresh && this.storeAll(first, firstId)) return true;
    this.storeEach(first, firstId - start);
    const hasUsedIds = progress.results[progress.batch]!.firstOffset !== null;
    if (meta.lastMessageId === lastId && !hasUsedIds)
      meta.lastMessageId -= count - progress.message;
    return progress.message === count;
  }

  /** Appends the whole batch to its partition, if no message can be left out. True if that is all to do. */
  private fillPartition(): boolean {
    const { state, batch, placement, reader, progress } = this;
    if (state.isLevel1 || placement.sole === undefined || this.chainRefusal) return false;
    if (placement.leavesShard(this.topic!)) return false;
    const targets = this.commonTargets();
    const isAlone = targets?.length === 1 && this.allFit(targets, reader.load());
    const isWhole = this.isForced && (batch.producer !== null || !this.mayHaveDuplicates);
    if (!isAlone && !isWhole) return false;
    placement.appendAll(reader, progress.results[progress.batch]!);
    return isAlone || batch.producer?.transactional === true;
  }

  private get mayHaveDuplicates(): boolean {
    return !(this.batch.plain || this.batch.idless) || derivesIds(this.destination);
  }

  /** The common case, which decodes nothing: the messages are plain, go to the same queues, and fit. */
  private storeAll(first: number, firstId: number): boolean {
    const { state, reader } = this;
    const { fanOuts } = state;
    const count = this.batch.lengths.length;
    const targets = this.chainRefusal ? undefined : this.sharedTargets();
    if (!targets?.length || !this.allFit(targets, reader.load())) return false;
    if (targets.some(({ topic }) => topic && this.placement.leavesShard(topic))) return false;
    const isWide = fanOuts.isWide(targets);
    if (isWide && fanOuts.areFull) return false;
    const result = this.progress.results[this.progress.batch]!;
    const copies = reader.copies(first, firstId);
    if (isWide) this.progress.fanOut = fanOuts.owe(targets, copies);
    for (const target of targets) {
      const { topic } = target;
      const queue = topic ? this.placement.choose(topic, NO_KEY, result) : !isWide && target;
      if (!queue) continue;
      fanOuts.prepare(queue, count - first);
      for (const copy of copies) enqueue(queue, copy, undefined, state.now);
      queue.countAgainstQuota();
      state.pager.trim();
    }
    return true;
  }

  /** Message `index` gets the id `idBase + index`. */
  private storeEach(first: number, idBase: number): void {
    const { state, progress, reader } = this;
    const result = progress.results[progress.batch]!;
    if (progress.refusedKeys.length > 0)
      this.refusedKeys = new Map(progress.refusedKeys.map(({ key, refusal }) => [key, refusal!]));
    do {
      const index = progress.message - first;
      const id = (reader.moveTo(progress.message).id = idBase + progress.message);
      const exception = this.storeOne(reader.envelope(), result, index);
      if (exception === 'later') break;
      if (exception || id !== result.firstId + index) {
        const outcome = PublishOutcome.PUBLISH_OUTCOME_STORED;
        result.exceptions.push(new Receipt({ index, id, outcome, ...exception }));
      }
    } while (++progress.message < this.batch.lengths.length && state.meter.hasRoom);
    if (!this.refusedKeys) return;
    progress.refusedKeys = [...this.refusedKeys].map(
      ([key, refusal]) => new RefusedKey({ key, refusal }),
    );
  }

  private storeOne(
    envelope: Envelope,
    result: PublishResult,
    index: number,
  ): Receipt.$Properties | 'later' | undefined {
    const { state } = this;
    const { arrival } = this.reader;
    if (this.chainRefusal) return this.refused(this.chainRefusal);
    const idKey = this.idKeyOf(this.destination, envelope);
    const firstId = this.firstIdOf(idKey);
    if (firstId !== undefined) return { outcome: DUPLICATE, id: firstId };
    const routed = this.targetsOf(envelope);
    if (!routed) return this.refused(this.holdKey(envelope, this.tooMuchWork()));
    if (routed.length === 0) return { outcome: UNROUTABLE };
    if (state.fanOuts.isWide(routed) && state.fanOuts.areFull) return 'later';
    let targets = this.withoutRepeats(routed, envelope);
    if (targets.length === 0)
      return { outcome: DUPLICATE, id: this.firstIdIn(routed[0]!, envelope) };
    const load = loadOf(state, arrival.length, arrival.size);
    const refusal = this.isForced
      ? undefined
      : (this.refuse(targets, load) ?? this.refusedKeys?.get(envelope.orderingKey));
    if (refusal && (!this.batch.keepPartial || this.chainRefusal)) {
      if (targets.some(({ settings }) => settings.ordered)) this.holdKey(envelope, refusal);
      targets = NO_TARGETS;
    } else if (refusal) {
      const refusalBy = this.refusalsAmong(targets, load);
      targets = targets.filter((queue) => !refusalBy(queue));
    }
    const choose = (topic: TopicNode): Queue | undefined =>
      this.placement.choose(topic, envelope, result, index);
    this.progress.fanOut =
      state.fanOuts.copy(targets, arrival, envelope, choose) || this.progress.fanOut;
    for (const queue of targets) {
      queue.countAgainstQuota();
      if (this.deduplicates(queue)) this.remember(deduplicatorOf(queue), envelope);
    }
    state.pager.trim();
    if (refusal) return this.refused(refusal);
    if (idKey !== undefined) this.remember(this.destination!, envelope, idKey);
    return undefined;
  }

  private sharedTargets(): readonly Queue[] | undefined {
    return this.batch.plain ? this.commonTargets() : undefined;
  }

  /** The queues that all the messages go to, if that is known without a look at them. */
  private commonTargets(): readonly Queue[] | undefined {
    const { topic, state } = this;
    const { routingKey } = this.batch;
    if (this.mayHaveDuplicates) return undefined;
    if (!topic) return this.direct;
    const keys = { routingKey: routingKey ?? '', extraRoutingKeys: [] };
    const { targets, usedKeys, metFilter } = state.route(topic, keys);
    if (metFilter || (usedKeys && routingKey === null)) return undefined;
    const hashes = (queue: Queue): boolean => derivesIds(queue) && this.deduplicates(queue);
    return targets?.some(hashes) ? undefined : targets;
  }

  /** Undefined if finding them takes too much work. */
  private targetsOf(envelope: Envelope): readonly Queue[] | undefined {
    if (!this.topic) return this.direct;
    const { targets, steps } = this.state.route(this.topic, envelope, this.reader.subject);
    if (!targets || targets.length <= NARROW_TARGETS) return targets;
    // Each subscription that deduplicates for itself is a part of the message's routing.
    const idSteps =
      2 * idCost(envelope.deduplicationId.length + envelope.orderingKey.length) * COST.routingSteps;
    const count = targets.reduce((sum, queue) => sum + Number(this.deduplicates(queue)), 0);
    return count > 0 && steps + count * idSteps > LIMITS.routingSteps ? undefined : targets;
  }

  private tooMuchWork(): Refusal {
    const { namespace, name } = this.topic!.settings;
    const cause = RefusalCause.REFUSAL_CAUSE_ROUTING_WORK;
    return new Refusal({ cause, namespace, name, limit: LIMITS.routingSteps });
  }

  private allFit(targets: readonly Queue[], load: Load): boolean {
    return this.isForced || !targets.some(this.refusalsAmong(targets, load));
  }

  /** Level 1 holds each copy to a quota by itself, and asks the queue first. */
  private refusalsAmong(
    targets: readonly Queue[],
    load: Load,
  ): (queue: Queue) => Refusal | undefined {
    const { state } = this;
    const copies = copiesByQuota(targets);
    const isSingle = state.isLevel1 && load.messages === 1;
    state.meter.charge(Math.floor(targets.length / COST.glances));
    return (queue) => {
      const count = isSingle ? 1 : (copies?.get(queue.space!) ?? 0);
      const byQuota = copies && refusalByQuota(state, queue.space, count * load.storedBytes);
      if (byQuota && !state.isLevel1) return byQuota;
      return refusalByQueue(state, queue, load) ?? byQuota;
    };
  }

  /** Has each target that refuses do as its policy says, and gives the refusal that matters most. */
  private refuse(targets: readonly Queue[], load: Load): Refusal | undefined {
    const { state, reader } = this;
    const refusalBy = this.refusalsAmong(targets, load);
    if (!targets.some(refusalBy)) return undefined;
    const byQuota = state.isLevel1
      ? undefined
      : targets.map(refusalBy).find((each) => each?.cause === QUOTA);
    if (byQuota) this.breakChain(byQuota);
    const copies = copiesByQuota(targets);
    let last: Refusal | undefined;
    for (const queue of targets) {
      const refusal = refusalBy(queue);
      if (!refusal) continue;
      last = refusal;
      if (!state.isLevel1 && state.meter.budget < -OVERDRAFT_MAX) break;
      state.touch(queue);
      queue.totals.refused++;
      const bytes =
        refusal.cause === QUOTA ? copies!.get(queue.space!)! * load.storedBytes : load.bytes;
      noteRefusal(queue, refusal, bytes, state.now);
      if (
        queue.settings.overflow === Overflow.OVERFLOW_REFUSE_AND_DEAD_LETTER &&
        refusal.cause === FULL &&
        !this.chainRefusal &&
        !refusalByQuota(state, queue.space, load.storedBytes)
      ) {
        deadLetterRefused(state, queue, reader.arrival, reader.message());
      }
    }
    return byQuota ?? last;
  }

  private refused(refusal: Refusal): Receipt.$Properties {
    const outcome = PublishOutcome.PUBLISH_OUTCOME_REFUSED;
    this.state.meter.charge(COST.command);
    return this.state.isLevel1 ? { outcome, reason: refusalProse(refusal) } : { outcome, refusal };
  }

  private holdKey({ orderingKey }: Envelope, refusal: Refusal): Refusal {
    if (orderingKey !== '') (this.refusedKeys ??= new Map()).set(orderingKey, refusal);
    return refusal;
  }

  private readChain(): Refusal | undefined {
    const { memos, meta, now } = this.state;
    if (this.batch.chain === '' || now >= meta.chainMemosEndTime) return undefined;
    return memos.get(`c${this.batch.chain}`, now)?.refusal ?? undefined;
  }

  private breakChain(refusal: Refusal): void {
    const { memos, meta, now } = this.state;
    if (this.batch.chain === '') return;
    this.chainRefusal = refusal;
    memos.set(`c${this.batch.chain}`, new Memo({ refusal }), now, CHAIN_MS);
    meta.chainMemosEndTime = now + CHAIN_MS;
  }

  private deduplicates(queue: Queue): boolean {
    return queue.settings.deduplicateRouted && this.topic !== undefined;
  }

  private withoutRepeats(targets: readonly Queue[], envelope: Envelope): readonly Queue[] {
    if (!targets.some((queue) => this.deduplicates(queue))) return targets;
    return targets.filter((queue) => this.firstIdIn(queue, envelope) === undefined);
  }

  private firstIdIn(queue: Queue, envelope: Envelope): number | undefined {
    if (!this.deduplicates(queue)) return undefined;
    return this.firstIdOf(this.idKeyOf(deduplicatorOf(queue), envelope));
  }

  private idKeyOf(by: Deduplicator | undefined, envelope: Envelope): string | undefined {
    return by && idKeyOf(by, envelope, this.reader);
  }

  private firstIdOf(idKey: string | undefined): number | undefined {
    if (idKey === undefined) return undefined;
    this.state.meter.charge(idCost(idKey.length));
    return this.state.memos.firstMessageOf(idKey, this.state.now);
  }

  private remember(by: Deduplicator, envelope: Envelope, idKey = this.idKeyOf(by, envelope)): void {
    if (idKey === undefined) return;
    const { memos, now, isLevel1 } = this.state;
    const { deduplicationWindowMs: windowMs, namespace } = by.settings;
    memos.rememberId(
      idKey,
      this.reader.arrival.id,
      now,
      windowMs,
      isLevel1 ? undefined : namespace,
    );
  }
}
