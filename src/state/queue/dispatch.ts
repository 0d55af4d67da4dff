import { DeathReason } from '#gen/api';
import { type ConsumerRow, type ConsumerConfig, Note } from '#gen/state';
import { PAGE_SLOTS } from '../backlog/page-codec.js';
import { BLOCKED, LEASED, PARKED, READY, type Slot } from '../backlog/slot.js';
import { COST } from '../meter.js';
import type { LeaseBatch, State } from '../state.js';
import { creditOf, hasHungryConsumer, hungryConsumers, isSelective } from './credit.js';
import { failForGood } from './failure.js';
import type { Queue } from './queue.js';
import { chosenFor, claimNextKey } from './selective.js';

/** What one queue may lease in one entry. */
const STEP_MESSAGES = 16_384;
/** A consumer's grant is sent in one piece, so a broken stream has all of it or none. */
const GRANT_BYTES = 512 * 1024;
/** How far to look past messages that this consumer cannot have. */
const SKIPS_MAX = 256;
/** Small searches, since each slot that is found may have loaded a page. */
const SEARCH_SLOTS = 256;
/** A larger burst goes out in blocks even to consumers that alternate, as those cost far less. */
const ALTERNATED_MAX = 1024;
/** A pull cannot go on in a later entry, so it may overdraw the budget by about the largest one. */
const PULL_OVERDRAFT = 16_384;

/** Shares the ready messages among the consumers that have credit. */
export function dispatch(state: State, queue: Queue): void {
  const { row } = queue;
  const { meter } = state;
  state.open(row.namespace, 'dispatch');
  row.resumeTime = 0;
  refill(queue, state.now);
  dispatchSelective(state, queue);
  let budget = STEP_MESSAGES;
  for (let before = Infinity; budget < before && budget > 0 && queue.canDeliver;) {
    before = budget;
    if (!meter.hasRoom) break;
    const hungry = hungryConsumers(queue);
    const { ready } = queue.backlog;
    const alternate = hungry.length > 1 && hungry[0]!.config!.alternates && ready <= ALTERNATED_MAX;
    const share = alternate ? 1 : Math.ceil(ready / hungry.length);
    for (const consumer of hungry) {
      if (!queue.canDeliver || !meter.hasRoom) break;
      const granted = grant(state, queue, consumer, budget, GRANT_BYTES, share);
      if (!granted) continue;
      budget -= granted.count;
      row.turn = consumer.id;
      state.observer?.granted(consumer, granted);
    }
    meter.charge(queue.consumers.size / COST.glances);
  }
  const rate = queue.settings.maxDeliveriesPerSecond;
  const isCutShort = budget <= 0 || (!meter.hasRoom && queue.consumers.size > 0);
  const isBehind = isCutShort && !state.isLevel1 && queue.canDeliver && hasHungryConsumer(queue);
  row.behindSince = isBehind ? row.behindSince || state.now : 0;
  if (queue.backlog.ready === 0) return;
  if (rate > 0 && row.tokens < 1) row.resumeTime = nextTokenTime(queue, state.now);
  else if (budget <= 0 || isBehind) row.resumeTime = state.now;
}

/** Serves the consumers that hold a key or take parked messages, starting after the one served last. */
function dispatchSelective(state: State, queue: Queue): void {
  const { row, settings } = queue;
  let hungry: ConsumerRow[] | undefined;
  for (const consumer of queue.consumers.values()) {
    if (isSelective(consumer) && consumer.active && creditOf(queue, consumer) > 0)
      (hungry ??= []).push(consumer);
  }
  if (!hungry) return;
  const next = Math.max(
    0,
    hungry.findIndex(({ id }) => id > row.turn),
  );
  let hasFreeKeys = true;
  for (const consumer of [...hungry.slice(next), ...hungry.slice(0, next)]) {
    if (!queue.mayDeliver || !state.meter.hasRoom) break;
    row.turn = consumer.id;
    const lacksKey = !consumer.config!.parked && consumer.key === '';
    if (lacksKey && !(hasFreeKeys &&= claimNextKey(state, queue, consumer))) continue;
    state.meter.charge(1);
    while (queue.mayDeliver && state.meter.hasRoom) {
      const chosen = chosenFor(state, queue, consumer);
      const granted = grant(state, queue, consumer, STEP_MESSAGES, GRANT_BYTES, chosen);
      if (!granted) break;
      state.observer?.granted(consumer, granted);
    }
  }
  if (settings.maxDeliveriesPerSecond > 0 && row.tokens < 1)
    row.resumeTime = nextTokenTime(queue, state.now);
  else if (queue.mayDeliver && !state.meter.hasRoom) row.resumeTime = state.now;
}

function nextTokenTime({ row, settings }: Queue, now: number): number {
  return now + Math.ceil(((1 - row.tokens) * 1000) / settings.maxDeliveriesPerSecond);
}

/** Credit that has come back to a pool goes first to the member that has waited longest. */
export function shareFreedCredit(state: State): void {
  const { pools } = state;
  if (pools.freed.size === 0) return;
  for (const pool of pools.freed) {
    pools.freed.delete(pool);
    state.meter.charge(pool.members.size / COST.glances);
    const waiting = [...pool.members]
      .filter(([consumer, queue]) => consumer.active && queue.canDeliver)
      .sort(([a], [b]) => a.lastLease - b.lastLease || a.id - b.id);
    for (const [consumer, queue] of waiting) {
      if (creditOf(queue, consumer) === 0) continue;
      state.touch(queue);
      dispatch(state, queue);
    }
  }
}

/** The bucket holds a tenth of a second's worth, so that a rate is even. */
export function refill({ row, settings }: Queue, now: number): void {
  const rate = settings.maxDeliveriesPerSecond;
  if (rate === 0) return;
  row.tokens = Math.min(Math.max(1, rate / 10), row.tokens + ((now - row.tokenTime) * rate) / 1000);
  row.tokenTime = now;
}

/** When a lease that starts now ends. Zero for one that only its owner can end. */
export function deadlineFor({ settings }: Queue, config: ConsumerConfig, now: number): number {
  if (config.untimed) return settings.consumerTimeoutMs && now + settings.consumerTimeoutMs;
  return now + Math.max(1, config.leaseMs ?? settings.ackDeadlineMs);
}

/**
 * Leases messages as far as the holder's credit goes. `which` is the most to take of the ready ones,
 * by priority and then by age, or else the very ones to take.
 */
export function grant(
  state: State,
  queue: Queue,
  holder: ConsumerRow,
  maxMessages: number,
  maxBytes: number,
  which: number | Iterable<Slot> = Infinity,
): LeaseBatch | undefined {
  const maxReady = typeof which === 'number' ? which : 0;
  const granting = new Granting(state, queue, holder, maxMessages, maxBytes, maxReady);
  if (typeof which === 'number') granting.fill();
  else granting.takeAll(which);
  const { slots, lease, count } = granting;
  if (count === 0) return undefined;
  state.meta.lastLease = lease;
  state.leaseClock.note(lease, state.now);
  queue.totals.delivered += count;
  queue.pools.count(holder, count);
  if (holder.config!.maxTotal !== null) holder.total += count;
  if (holder.config!.pool !== 0) holder.lastLease = lease;
  if (queue.settings.maxDeliveriesPerSecond > 0) queue.row.tokens -= count;
  return { queue, lease, slots, count };
}

class Granting {
  readonly slots: Slot[] = [];
  count = 0;
  readonly lease: number;
  private readonly config: ConsumerConfig;
  private readonly deadline: number;
  /** The attempt count at which a message has only its last attempt left. */
  private readonly lastChance: number;
  private messagesLeft: number;
  private bytesLeft: number;
  private skips = 0;
  private page = -1;
  /** Where the next search starts. */
  private from = 0;

  constructor(
    private readonly state: State,
    private readonly queue: Queue,
    private readonly holder: ConsumerRow,
    maxMessages: number,
    private frameBytesLeft: number,
    /** The holder's share of the ready messages. Those behind them in their keys come on top. */
    private readyLeft: number,
  ) {
    const { maxDeliveriesPerSecond, isolateLastAttempt, deadLetter } = queue.settings;
    const tokens = maxDeliveriesPerSecond > 0 ? Math.floor(queue.row.tokens) : Infinity;
    this.config = holder.config!;
    this.lease = state.meta.lastLease + 1;
    const deadline = deadlineFor(queue, this.config, state.now);
    // A pull's shortest lease ends with this entry, so that the very next pull finds the message.
    const isInstant = deadline === state.now + 1 && holder.handle === 0 && !state.isLevel1;
    this.deadline = isInstant ? state.now : deadline;
    this.lastChance =
      isolateLastAttempt && deadLetter && deadLetter.maxAttempts > 1
        ? deadLetter.maxAttempts - 1
        : Infinity;
    this.messagesLeft = Math.min(maxMessages, creditOf(queue, holder), tokens);
    this.bytesLeft = this.config.maxBytes === 0 ? Infinity : this.config.maxBytes - holder.bytes;
  }

  fill(): void {
    const { backlog } = this.queue;
    let priority = backlog.summary.topPriority;
    while (priority >= 0 && this.hasRoom) {
      this.state.pager.trim();
      const candidates = this.search(priority);
      for (const slot of candidates) if (!this.offer(slot)) return;
      if (candidates.length > 0) continue;
      const { topPriority } = backlog.summary;
      if (topPriority === priority) return;
      priority = topPriority;
      this.from = 0;
    }
  }

  takeAll(chosen: Iterable<Slot>): void {
    for (const slot of chosen) {
      const wasParked = slot.state === PARKED;
      if (!this.hasRoom || !this.take(slot)) return;
      if (wasParked) slot.note = new Note({ ...slot.note, parked: true });
    }
  }

  private get hasRoom(): boolean {
    const { meter } = this.state;
    const mayOverdraw = this.holder.handle === 0 && meter.budget > -PULL_OVERDRAFT;
    const isPaid = meter.hasRoom || mayOverdraw || this.slots.length + this.skips === 0;
    return isPaid && this.messagesLeft > 0 && this.bytesLeft > 0 && this.skips < SKIPS_MAX;
  }

  private search(priority: number): Slot[] {
    const { backlog, settings } = this.queue;
    const { fencePosition: fence } = this.queue;
    const wanted = settings.rotateKeys ? Infinity : Math.min(this.messagesLeft, this.readyLeft);
    // A pull's slots are read later, by when a run may have been split.
    const inRuns = this.holder.handle !== 0 && fence === null;
    const found = backlog.findReady(priority, this.from, Math.min(wanted, SEARCH_SLOTS), inRuns);
    let messages = 0;
    for (const { position, count } of found) {
      const page = Math.floor(position / PAGE_SLOTS);
      if (page !== this.page) this.state.meter.charge(COST.page);
      this.page = page;
      messages += count;
    }
    this.state.meter.charge(messages / COST.glances);
    const allowed = fence === null ? found : found.filter(({ position }) => position < fence);
    return settings.rotateKeys ? allowed.sort(byTurn) : allowed;
  }

  /** False once the holder can have no more. */
  private offer(slot: Slot): boolean {
    if (!this.hasRoom) return false;
    if (slot.count > 1 && !this.takesWhole(slot))
      return (
        this.offer(this.queue.backlog.get(slot.position, slot.count >> 1)!) && this.offer(slot)
      );
    this.from = Math.max(this.from, slot.end);
    const before = this.count;
    if (slot.state === READY) this.takeKey(slot);
    return this.count === before || (this.readyLeft -= slot.count) !== 0;
  }

  /** Whether every message of a run would be taken, if they came one by one. None has been tried yet. */
  private takesWhole(run: Slot): boolean {
    const { state, queue } = this;
    return (
      run.count <= Math.min(this.messagesLeft, this.readyLeft, state.meter.budget) &&
      run.length <= Math.min(this.frameBytesLeft, this.bytesLeft - 1) &&
      !run.hasExpired(queue.timeAt(state.now))
    );
  }

  /** Takes a ready slot, and as many of those behind it in its key as the holder allows. */
  private takeKey(head: Slot): void {
    const { state, queue } = this;
    if (head.hasExpired(queue.timeAt(state.now))) {
      this.skips++;
      if (state.meter.budget > 0) failForGood(state, queue, head, DeathReason.DEATH_REASON_EXPIRED);
      return;
    }
    if (head.key !== '' && queue.holderOf(head.key)) return this.state.meter.charge(1);
    let slot: Slot | undefined = head;
    for (let taken = 1; this.take(slot) && taken < this.config.maxPerKey && this.hasRoom; taken++) {
      slot = queue.backlog.after(slot);
      if (
        slot?.state !== BLOCKED ||
        slot.position >= (queue.fencePosition ?? Infinity) ||
        slot.wakeTime > state.now ||
        slot.hasExpired(queue.timeAt(state.now))
      )
        return;
    }
  }

  private take(slot: Slot): boolean {
    const { holder, queue } = this;
    if (slot.length > this.frameBytesLeft && this.slots.length > 0) {
      this.messagesLeft = 0;
      return false;
    }
    if (slot.attempts >= this.lastChance && slot.state !== PARKED && !slot.note?.deferred) {
      if (holder.suspect !== 0) {
        this.skips++;
        return false;
      }
      holder.suspect = slot.position + 1;
    }
    queue.backlog.move(slot, LEASED);
    slot.lease = this.lease;
    slot.holder = holder.id;
    slot.wakeTime = this.deadline;
    slot.attempts++;
    if (slot.deliveries++ === 0) slot.firstDeliveryTime = this.state.now;
    else queue.totals.redelivered++;
    holder.messages += slot.count;
    holder.bytes += slot.length;
    this.messagesLeft -= slot.count;
    this.bytesLeft -= slot.length;
    this.frameBytesLeft -= slot.length;
    this.slots.push(slot);
    this.count += slot.count;
    this.state.meter.charge(slot.count);
    return true;
  }
}

/** A message that came back has the time of that as its `wakeTime`. */
function byTurn(a: Slot, b: Slot): number {
  return (a.wakeTime || a.time) - (b.wakeTime || b.time) || a.lease - b.lease;
}
