import { WherryError } from '../../model/errors.js';
import { encodeRun, type Run } from '../../raft/entries.js';
import { randomId } from '../environment.js';
import type { SessionWatcher } from '../apply/applier.js';
import type { Tuning } from '../options.js';

const MIB = 1024 * 1024;
export const COMMAND_BYTES_MAX = 40 * MIB;
const WAITING_BYTES_MAX = 256 * MIB;
/** Sent and not yet applied. More than this waiting is congestion, until it falls to half. */
const WINDOW_BYTES = 16 * MIB;
/** What a waiting command costs beyond its bytes. */
const OVERHEAD_BYTES = 128;
/** With a leader and no progress for this long, something was dropped: send again. */
const RESEND_MS = 3000;

interface Waiting<Result> {
  readonly command: Buffer;
  readonly since: number;
  resolve(result: Result): void;
  reject(error: Error): void;
}

/** This node's session, and the commands that it has submitted and not yet seen applied. */
export class PendingProposals<Result> implements SessionWatcher<Result> {
  /** Zero while there is none. */
  session = 0;
  /** Names the session that this node has, or is asking for. */
  nonce: string;
  /** Counts lost sessions. */
  resets = 0;
  hasHadSession = false;
  congested = false;
  readonly #tuning: Tuning;
  readonly #random: () => number;
  /** Slots before `#head` are emptied. Slot 0 holds the session's command number `#base`. */
  #queue: (Waiting<Result> | undefined)[] = [];
  #base = 0;
  #head = 0;
  #nextToSend = 0;
  #everSent = 0;
  #bytes = 0;
  #bytesSent = 0;
  #awakeMs = 0;
  #stalledMs = 0;
  #sinceResendMs = 0;
  #leaderlessMs = 0;

  constructor(tuning: Tuning, random: () => number) {
    this.#tuning = tuning;
    this.#random = random;
    this.nonce = randomId(random);
  }

  get idle(): boolean {
    return this.#head === this.#queue.length;
  }

  submit(command: Buffer): Promise<Result> {
    if (command.length > COMMAND_BYTES_MAX) {
      const message = `A request of ${command.length} bytes is over the limit of ${COMMAND_BYTES_MAX}`;
      return Promise.reject(new WherryError('TOO_LARGE', message));
    }
    if (this.#bytes + command.length > WAITING_BYTES_MAX) {
      return Promise.reject(new WherryError('REFUSED', 'The node is overloaded: try again soon'));
    }
    this.#bytes += command.length + OVERHEAD_BYTES;
    if (this.#bytes > WINDOW_BYTES) this.congested = true;
    return new Promise((resolve, reject) => {
      this.#queue.push({ command, since: this.#awakeMs, resolve, reject });
    });
  }

  /** The next commands to hand to the leader. */
  take(): Run | undefined {
    if (this.session === 0 || this.#nextToSend === this.#queue.length) return undefined;
    if (this.#bytesSent >= WINDOW_BYTES) return undefined;
    const first = this.#base + this.#nextToSend;
    const commands: Buffer[] = [];
    let bytes = 0;
    for (let next = this.#queue[this.#nextToSend]; next; next = this.#queue[++this.#nextToSend]) {
      const cost = next.command.length + OVERHEAD_BYTES;
      if (bytes > 0 && bytes + cost > this.#tuning.entryBytes) break;
      commands.push(next.command);
      bytes += cost;
    }
    this.#bytesSent += bytes;
    this.#everSent = Math.max(this.#everSent, this.#nextToSend);
    return encodeRun(this.session, first, commands);
  }

  /** What was sent may be lost. Sending it again is safe, because apply drops repeats. */
  rewind(): void {
    this.#nextToSend = this.#head;
    this.#bytesSent = 0;
    this.#sinceResendMs = 0;
  }

  started(session: number, nonce: string): void {
    if (nonce !== this.nonce) return;
    this.session = session;
    this.hasHadSession = true;
  }

  applied(session: number, result: Result): void {
    if (session !== this.session) return;
    this.#stalledMs = 0;
    this.#sinceResendMs = 0;
    this.#shift()?.resolve(result);
  }

  skipped(session: number): void {
    if (session !== this.session) return;
    this.#shift()?.reject(new WherryError('UNAVAILABLE', 'An operator had the request skipped'));
  }

  /** It ended in log order, so what has not been applied by now never will be. */
  ended(session: number): void {
    if (session !== this.session) return;
    this.#everSent = 0;
    this.reset('The cluster lost touch with this node');
  }

  /** Gives the session up, and fails all that waits. */
  reset(reason: string): void {
    const unknown = new WherryError('UNKNOWN', `${reason}: the request may or may not be done`);
    const unavailable = new WherryError('UNAVAILABLE', `${reason}: the request was not done`);
    while (!this.idle) {
      const error = this.#head < this.#everSent ? unknown : unavailable;
      this.#shift()?.reject(error);
    }
    this.#base = 0;
    this.#stalledMs = 0;
    this.session = 0;
    this.nonce = randomId(this.#random);
    this.resets++;
  }

  /** A `stalled` node would hold, and never deliver, all that its consumers are granted. */
  tick(
    elapsedMs: number,
    { hasLeader, stalled }: { hasLeader: boolean; stalled: boolean },
    problem: () => string,
  ): void {
    const { leaderWaitMs } = this.#tuning;
    const waiting = !this.idle && this.session !== 0;
    this.#awakeMs += elapsedMs;
    this.#leaderlessMs = hasLeader ? 0 : this.#leaderlessMs + elapsedMs;
    this.#stalledMs = (waiting || stalled) && this.session !== 0 ? this.#stalledMs + elapsedMs : 0;
    this.#sinceResendMs = waiting ? this.#sinceResendMs + elapsedMs : 0;
    if (this.session === 0) this.#expireUnsent(problem);
    else if (this.#leaderlessMs >= leaderWaitMs) this.reset('The cluster has no leader');
    else if (this.#stalledMs >= 3 * leaderWaitMs) this.reset('The node is making no progress');
    else if (this.#sinceResendMs >= RESEND_MS) this.rewind();
  }

  #expireUnsent(problem: () => string): void {
    const oldest = this.#awakeMs - this.#tuning.leaderWaitMs;
    let error: WherryError | undefined;
    while ((this.#queue[this.#head]?.since ?? Infinity) <= oldest) {
      error ??= new WherryError('UNAVAILABLE', `The node cannot serve yet: ${problem()}`);
      this.#shift()?.reject(error);
    }
    // They had no numbers yet, so the first that is left gets number 0.
    this.#base = -this.#head;
  }

  #shift(): Waiting<Result> | undefined {
    const waiting = this.#queue[this.#head];
    if (!waiting) return undefined;
    const cost = waiting.command.length + OVERHEAD_BYTES;
    this.#bytes -= cost;
    if (this.#bytes <= WINDOW_BYTES / 2) this.congested = false;
    if (this.#head < this.#nextToSend) this.#bytesSent -= cost;
    else this.#nextToSend++;
    this.#queue[this.#head++] = undefined;
    if (this.#head * 2 >= this.#queue.length) this.#compact();
    return waiting;
  }

  #compact(): void {
    const dropped = this.#head;
    this.#queue = this.#queue.slice(dropped);
    this.#base += dropped;
    this.#head = 0;
    this.#nextToSend -= dropped;
    this.#everSent = Math.max(0, this.#everSent - dropped);
  }
}
