import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';

/** What it costs to keep a piece of input, beside its bytes. */
export const CHUNK_BYTES = 256;
/** A client that has held on for this long is slow, and not just busy. */
const PATIENCE_MS = 2000;

/** What one connection or request holds. */
export class Reservation {
  bytes = 0;
  /** When it last let go of half of what it held. */
  since = 0;
  closed = false;

  constructor(
    private readonly reservations: Reservations,
    private readonly onRefused: (reason: WherryError) => void,
  ) {}

  set(bytes: number): void {
    if (!this.closed && bytes !== this.bytes) this.reservations.resize(this, bytes);
  }

  add(bytes: number): void {
    this.set(this.bytes + bytes);
  }

  refuse(reason: WherryError): void {
    if (this.closed) return;
    this.close();
    this.onRefused(reason);
  }

  close(): void {
    this.set(0);
    this.closed = true;
  }
}

/** What all of a node's clients hold of one kind. */
export abstract class Reservations {
  bytes = 0;
  /** In the order of `since`. */
  protected readonly reservations = new Set<Reservation>();

  constructor(protected readonly now: () => number = () => performance.now()) {}

  /** `refuse` must drop what is held. */
  open(refuse: (reason: WherryError) => void): Reservation {
    return new Reservation(this, refuse);
  }

  resize(reservation: Reservation, bytes: number): void {
    if (reservation.bytes === 0 || bytes <= reservation.bytes / 2) {
      this.reservations.delete(reservation);
      if (bytes > 0) this.reservations.add(reservation);
      reservation.since = this.now();
    }
    this.bytes += bytes - reservation.bytes;
    reservation.bytes = bytes;
    this.resized();
  }

  protected abstract resized(): void;
}

/**
 * Bounds the input that a node holds over all its doors: half-sent frames, and requests that wait.
 * Past the bound it cuts off one of the largest holders, so that clients with little to say carry on.
 */
export class InboundBudget extends Reservations {
  constructor(
    private readonly maxBytes: number = LIMITS.inboundBytes,
    now?: () => number,
  ) {
    super(now);
  }

  protected resized(): void {
    while (this.bytes > this.maxBytes) {
      this.victim().refuse(
        new WherryError('UNAVAILABLE', 'This node has too much input under way. Try again.'),
      );
    }
  }

  /**
   * The slowest that is not small beside the rest, or a stalled crowd would keep out whatever is larger
   * than each of them. If none is slow, the newest of the largest, so that some of a crowd get to finish.
   */
  private victim(): Reservation {
    const reservations = [...this.reservations];
    const oldest = reservations.find(({ bytes }) => bytes >= this.bytes / reservations.length / 2)!;
    if (this.now() - oldest.since > PATIENCE_MS) return oldest;
    const largest = reservations.reduce((most, { bytes }) => Math.max(most, bytes), 0);
    return reservations.findLast(({ bytes }) => bytes >= largest / 2)!;
  }
}
