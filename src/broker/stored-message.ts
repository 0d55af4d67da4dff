import { Death, LeaseEnd, Message, MessageState } from '#gen/api';
import { hasCode } from '../model/errors.js';
import type { Delivery, PeekedMessage } from '../model/messaging.js';
import { ACKED_EARLY, BLOCKED, DELAYED, type Slot } from '../state/backlog/slot.js';
import type { State } from '../state/state.js';

const NO_DEATHS: readonly Death[] = [];

const LEASE_END_WORDS: Partial<Record<LeaseEnd, string>> = {
  [LeaseEnd.LEASE_END_TIMED_OUT]: 'Its lease ran out.',
  [LeaseEnd.LEASE_END_CONSUMER_GONE]: 'Its consumer went away.',
};

/** Rows say how a lease ended by a code. Users read it as the error. */
export function withWords<Fault extends Pick<Death, 'error' | 'leaseEnd'>>(
  type: new (fields: Fault) => Fault,
  fault: Fault,
): Fault {
  const error = LEASE_END_WORDS[fault.leaseEnd];
  return error ? new type({ ...fault, error }) : fault;
}

export function stateOf({ state, note }: Slot): MessageState {
  if (state === DELAYED && note?.deferred) return MessageState.MESSAGE_STATE_DEFERRED;
  return state === ACKED_EARLY ? BLOCKED : state;
}

/** A slot as it is now, with its bytes. It is decoded only if someone looks inside. */
export class LoadedMessage implements Delivery, PeekedMessage {
  readonly id: number;
  readonly position: number;
  readonly size: number;
  readonly topic: string;
  readonly mark: string;
  readonly publishTime: number;
  readonly attempt: number;
  readonly deliveries: number;
  readonly firstDeliveryTime: number;
  readonly deaths: readonly Death[];
  readonly state: MessageState;
  encoded: Uint8Array;
  private decoded: Message | undefined = undefined;

  constructor(
    state: State,
    slot: Slot,
    readonly subscriptionId: number,
    readonly lease: number,
    /** Which message of a run it is. */
    member = 0,
    entry = state.readEntry(slot.entry),
  ) {
    const offset = slot.offsetAt(member);
    this.id = slot.id + member;
    this.position = slot.position + member;
    this.size = slot.sizeAt(member);
    this.topic = slot.topic;
    this.mark = slot.note?.mark ?? '';
    this.publishTime = slot.time;
    this.attempt = slot.attempts;
    this.deliveries = slot.deliveries;
    this.firstDeliveryTime = slot.firstDeliveryTime;
    this.deaths = slot.note?.deaths.map((death) => withWords(Death, death)) ?? NO_DEATHS;
    this.state = stateOf(slot);
    this.encoded =
      slot.note?.moved || slot.note?.amendment
        ? Message.encode(state.decodeMessage(slot)).finish(true)
        : entry.subarray(offset, offset + slot.lengthAt(member));
  }

  get message(): Message {
    return (this.decoded ??= Message.decode(this.encoded));
  }
}

/** How long to wait before looking again at a message whose record is being mended. */
export const MENDING_MS = 50;

/** The log is read an entry at a time, however little of it a message is. */
const TURN_READ_BYTES = 16 * 1024 * 1024;

/** Loads messages for one turn of the event loop. */
export class MessageLoader {
  private index = 0;
  private entry: Buffer | undefined;
  private readBytes = 0;

  /** `copies`: they are held for long, and must not keep their entries in memory. */
  constructor(
    private readonly state: State,
    private readonly copies = false,
  ) {}

  get isSpent(): boolean {
    return this.readBytes >= TURN_READ_BYTES;
  }

  /** Undefined while this node's copy is damaged, and is being fetched from another. */
  load(slot: Slot, subscriptionId: number, lease: number, member = 0): LoadedMessage | undefined {
    try {
      if (slot.entry !== this.index) {
        this.entry = this.state.readEntry(slot.entry);
        this.index = slot.entry;
        this.readBytes += this.entry.length;
      }
      const message = new LoadedMessage(
        this.state,
        slot,
        subscriptionId,
        lease,
        member,
        this.entry,
      );
      if (this.copies) message.encoded = Buffer.from(message.encoded);
      return message;
    } catch (error) {
      if (hasCode(error, 'UNAVAILABLE')) return undefined;
      throw error;
    }
  }
}
