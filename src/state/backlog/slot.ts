import type { Note } from '#gen/state';
import type { Extents } from './extents.js';

/** The first five equal the public MessageState. */
export const READY = 1;
export const LEASED = 2;
export const DELAYED = 3;
export const BLOCKED = 4;
export const PARKED = 5;
/** Acked ahead of an earlier message of its key, whose failure would undo the ack. */
export const ACKED_EARLY = 6;
/** Acked, and kept for a seek. */
export const RETAINED = 7;
/** Acked under exactly-once. The body is gone; the slot stays a while to confirm a repeated ack. */
export const RECEIPT = 8;
export const STATE_COUNT = 9;

/** Sets of states, as bit masks. */
export const only = (state: number): number => 1 << state;
export const WAITING = only(READY) | only(DELAYED) | only(BLOCKED);
/** In its key's chain, if it has a key. */
export const IN_LINE = WAITING | only(LEASED) | only(ACKED_EARLY);
export const UNACKED = IN_LINE | only(PARKED);
export const WITH_BODY = UNACKED | only(RETAINED);
export const ANY_STATE = WITH_BODY | only(RECEIPT);

const TIMED = only(LEASED) | only(DELAYED) | only(RECEIPT);

/** Where a message's bytes are, and how it arrived. Every subscription's copy has the same. */
export interface Arrival {
  id: number;
  /** The log entry, and the encoded message's place in it. */
  entry: number;
  offset: number;
  length: number;
  /** The length of its body. */
  size: number;
  time: number;
  topic: string;
  note: Note | undefined;
  /** The message's own, as `storedTimestamp` gives it. Only a partition keeps it. */
  timestamp?: number;
  /** From level 2: it is known to have no key, priority, delay or time to live, and need not be read for them. */
  plain?: boolean;
  /** Over one for a run. Its id and offset are then those of its first message, and its lengths are sums. */
  count?: number;
  extents?: Extents | undefined;
}

/** One more than a timestamp, since zero means none. */
export function storedTimestamp(timestamp: number | null): number {
  return timestamp === null ? 0 : timestamp + 1;
}

export function timestampIn({ timestamp, time }: Pick<Arrival, 'timestamp' | 'time'>): number {
  return timestamp ? timestamp - 1 : time;
}

/** About what a slot takes in its page and in its command, so that an empty message counts too. */
export const SLOT_BYTES = 8;

/** What one copy counts against a quota. */
export function storedBytesOf({ length, count = 1 }: Pick<Arrival, 'length' | 'count'>): number {
  return length + count * SLOT_BYTES;
}

/** What a reader sees of a slot. The object may be used again for the next. */
export type ScannedSlot = Omit<Arrival, 'size'> & Pick<Slot, 'position' | 'state' | 'timestamp'>;

/**
 * One message in one backlog. Zero means "none" in each number that can be absent.
 *
 * In memory, neighbours from one plain batch share a slot for as long as they fare alike: a run. Rows
 * know nothing of runs, so apply must do to one just what it would do to each of its messages.
 */
export class Slot implements Arrival {
  id: number;
  entry: number;
  offset: number;
  length: number;
  size: number;
  time: number;
  topic: string;
  /** Shared between slots, so it is replaced and never changed. */
  note: Note | undefined;
  plain: boolean;
  count: number;
  extents: Extents | undefined;
  position = 0;
  state = READY;
  priority = 0;
  /** When its delay, lease or receipt ends. */
  wakeTime = 0;
  /** The first moment at which it has outlived its time to live. */
  expireTime = 0;
  attempts = 0;
  deliveries = 0;
  firstDeliveryTime = 0;
  /**
   * Its latest lease, and the consumer that holds it now. For a transaction's message in a partition:
   * the id that queues got it under, and the producer while it is pending.
   */
  lease = 0;
  holder = 0;
  /** Its ordering key, and how far away that key's neighbouring messages are. */
  key = '';
  previous = 0;
  next = 0;
  /** In a partition, from level 2: that of its message, or else its time, as it is stored. */
  timestamp = 0;

  constructor(arrival: Arrival) {
    this.id = arrival.id;
    this.entry = arrival.entry;
    this.offset = arrival.offset;
    this.length = arrival.length;
    this.size = arrival.size;
    this.time = arrival.time;
    this.topic = arrival.topic;
    this.note = arrival.note;
    this.plain = arrival.plain ?? false;
    this.count = arrival.count ?? 1;
    this.extents = arrival.extents;
  }

  /** The position after its last. */
  get end(): number {
    return this.position + this.count;
  }

  /** These three are of one of its messages, counted from zero. */
  offsetAt(member: number): number {
    return this.extents ? this.extents.offsetOf(this.id + member) : this.offset;
  }

  lengthAt(member: number): number {
    return this.extents ? this.extents.lengthOf(this.id + member, 1) : this.length;
  }

  sizeAt(member: number): number {
    return this.extents ? this.extents.sizeOf(this.id + member, 1) : this.size;
  }

  /** Gives the first messages of a run, and keeps the rest. A run has no key or priority. */
  splitOff(count: number): Slot {
    const extents = this.extents!;
    const front = new Slot(this);
    front.position = this.position;
    front.state = this.state;
    front.wakeTime = this.wakeTime;
    front.expireTime = this.expireTime;
    front.attempts = this.attempts;
    front.deliveries = this.deliveries;
    front.firstDeliveryTime = this.firstDeliveryTime;
    front.lease = this.lease;
    front.holder = this.holder;
    front.timestamp = this.timestamp;
    extents.narrow(front, this.id, count);
    extents.narrow(this, this.id + count, this.count - count);
    this.position += count;
    return front;
  }

  isIn(states: number): boolean {
    return (states & (1 << this.state)) !== 0;
  }

  hasExpired(now: number): boolean {
    return this.expireTime !== 0 && this.expireTime <= now && this.isIn(WAITING);
  }

  /** When time alone next changes it. */
  get dueTime(): number {
    const wake = this.wakeTime !== 0 && this.isIn(TIMED) ? this.wakeTime : Infinity;
    return this.expireTime !== 0 && this.isIn(WAITING) ? Math.min(wake, this.expireTime) : wake;
  }
}
