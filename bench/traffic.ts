import { randomBytes } from 'node:crypto';
import { sleep } from '../cluster/harness/wait.js';
import type { Confirm, Session } from './driver.js';

/** A body starts with its sequence number, one letter from A to P for every four bits. */
const STAMP_BYTES = 8;
const LETTER_A = 65;
const STALL_MS = 60_000;

export interface TrafficShape {
  readonly size: number;
  /** The most messages in flight. */
  readonly window: number;
  /** A message is in flight until it is confirmed and, by default, also consumed. */
  readonly until?: 'confirmed' | 'consumed';
  /** How many times each message must arrive, under fan-out. */
  readonly copies?: number;
}

/** A body and its callback, made once and used again, so that a publish allocates nothing here. */
interface Slot {
  readonly body: Buffer;
  readonly confirm: Confirm;
  sequence: number;
}

/** The load generator: the same code drives every system, and checks that each message arrives. */
export class Traffic {
  sent = 0;
  confirmed = 0;
  /** Messages of which every copy has arrived. */
  arrived = 0;
  onConfirm: ((sequence: number) => void) | undefined;
  onArrival: ((sequence: number) => void) | undefined;
  /** While this is set, a failed publish goes to it and does not fail the case. */
  onRefusal: ((sequence: number) => void) | undefined;

  private readonly free: Slot[] = [];
  private readonly copies: number;
  /** Copies that have arrived, without redeliveries. */
  private delivered = 0;
  private arrivals = new Uint16Array(1 << 16);
  private sessions: readonly Session[] = [];
  private limit = 0;
  private failure: { error: unknown } | undefined;

  constructor(readonly shape: TrafficShape) {
    this.copies = shape.copies ?? 1;
  }

  /** Keeps the window full, through each session in turn, until `count` more have been sent. */
  start(sessions: readonly Session[], count = Infinity): void {
    this.sessions = sessions;
    this.limit = this.sent + count;
    this.pump();
  }

  stop(): void {
    this.limit = this.sent;
  }

  /** Sends one message whatever the window. */
  send(session: Session): void {
    const slot = this.free.pop() ?? this.newSlot();
    const sequence = (slot.sequence = this.sent++);
    if (sequence === this.arrivals.length) {
      const larger = new Uint16Array(sequence * 2);
      larger.set(this.arrivals);
      this.arrivals = larger;
    }
    for (let at = 0; at < STAMP_BYTES; at++) {
      slot.body[at] = LETTER_A + ((sequence >>> (4 * at)) & 15);
    }
    session.publish(slot.body, sequence, slot.confirm);
  }

  readonly receive = (body: Buffer): void => {
    let sequence = 0;
    for (let at = 0; at < STAMP_BYTES; at++) sequence |= (body[at]! - LETTER_A) << (4 * at);
    if (body.length !== this.shape.size || sequence < 0 || sequence >= this.sent) {
      this.fail(new Error('a message arrived that was never published'));
      return;
    }
    const arrivals = ++this.arrivals[sequence]!;
    if (arrivals <= this.copies) this.delivered++;
    if (arrivals === this.copies) {
      this.arrived++;
      this.onArrival?.(sequence);
      this.pump();
    }
  };

  readonly fail = (error: unknown): void => {
    this.failure ??= { error };
    this.stop();
  };

  /** Messages both confirmed and consumed. A wide fan-out ends few in a second, so there each copy counts its share. */
  get completed(): number {
    return this.copies > 1 ? this.delivered / this.copies : Math.min(this.confirmed, this.arrived);
  }

  hasArrived(sequence: number): boolean {
    return this.arrivals[sequence]! >= this.copies;
  }

  /** Sleeps, and throws if anything has failed meanwhile. */
  async run(seconds: number): Promise<void> {
    const end = performance.now() + seconds * 1000;
    while (performance.now() < end && !this.failure) {
      await sleep(Math.min(200, end - performance.now()));
    }
    if (this.failure) throw this.failure.error;
  }

  /** Waits as long as messages keep moving. */
  async waitFor(what: string, done: () => boolean): Promise<void> {
    let progress = -1;
    let movedAt = 0;
    do {
      await this.run(0.005);
      if (progress !== this.confirmed + this.delivered) {
        progress = this.confirmed + this.delivered;
        movedAt = performance.now();
      } else if (performance.now() - movedAt > STALL_MS) {
        const { sent, confirmed, arrived } = this;
        throw new Error(`no ${what}: ${sent} sent, ${confirmed} confirmed, ${arrived} arrived`);
      }
    } while (!done());
  }

  /** Publishes `count` messages and waits for their confirms. */
  async fill(sessions: readonly Session[], count: number): Promise<void> {
    this.start(sessions, count);
    await this.waitFor('confirm', () => this.confirmed === this.limit);
  }

  /** Stops, and checks that every message was confirmed and has arrived. */
  async finish(): Promise<void> {
    this.stop();
    await this.waitFor('full delivery', () => Math.min(this.confirmed, this.arrived) === this.sent);
  }

  private pump(): void {
    const { window, until } = this.shape;
    const done = until === 'confirmed' ? this.confirmed : Math.min(this.confirmed, this.arrived);
    while (this.sent < this.limit && this.sent - done < window) {
      this.send(this.sessions[this.sent % this.sessions.length]!);
    }
  }

  private newSlot(): Slot {
    const { size } = this.shape;
    const slot: Slot = {
      // Text, because SQS carries nothing else. No system under test compresses.
      body: Buffer.from(randomBytes(size).toString('base64url').slice(0, size), 'latin1'),
      sequence: 0,
      confirm: (error) => {
        const { sequence } = slot;
        this.free.push(slot);
        if (error) return this.onRefusal ? this.onRefusal(sequence) : this.fail(error);
        this.confirmed++;
        this.onConfirm?.(sequence);
        this.pump();
      },
    };
    return slot;
  }
}
