import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';

/** What it costs to keep a piece of input, beside its bytes. */
export const CHUNK_BYTES = 256;
/** A client that has held on for this long is slow, and not just busy. */
const PATIENCE_MS = 2000;

/** What one connection or request holds. */
export class Claim {
  bytes = 0;
  /** When it last let go of half of what it held. */
  since = 0;
  closed = false;

  constructor(
    private readonly claims: Claims,
    private readonly onRefused: (reason: WherryError) => void,
  ) {}

  set(bytes: number): void {
    if (!this.closed && bytes !== this.bytes) this.claims.resize(this, bytes);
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
export abstract class Claims {
  bytes = 0;
  /** In the order of `since`. */
  protected readonly claims = new Set<Claim>();

  constructor(protected readonly now: () => number = () => performance.now()) {}

  /** `refuse` must drop what is held. */
  open(refuse: (reason: WherryError) => void): Claim {
    return new Claim(this, refuse);
  }

  resize(claim: Claim, bytes: number): void {
    if (claim.bytes === 0 || bytes <= claim.bytes / 2) {
      this.claims.delete(claim);
      if (bytes > 0) this.claims.add(claim);
      claim.since = this.now();
    }
    this.bytes += bytes - claim.bytes;
    claim.bytes = bytes;
    this.resized();
  }

  protected abstract resized(): void;
}

/**
 * Bounds the input that a node holds over all its doors: half-sent frames, and requests that wait.
 * Past the bound it cuts off one of the largest holders, so that clients with little to say carry on.
 */
export class Intake extends Claims {
  constructor(
    private readonly maxBytes: number = LIMITS.intakeBytes,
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
  private victim(): Claim {
    const claims = [...this.claims];
    const oldest = claims.find(({ bytes }) => bytes >= this.bytes / claims.length / 2)!;
    if (this.now() - oldest.since > PATIENCE_MS) return oldest;
    const largest = claims.reduce((most, { bytes }) => Math.max(most, bytes), 0);
    return claims.findLast(({ bytes }) => bytes >= largest / 2)!;
  }
}
