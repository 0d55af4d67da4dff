import { WherryError } from '../../model/errors.js';
import type { Link } from './link.js';
import type { Patience } from './patience.js';

/** Time is counted in ticks, so that a stall of our own process is not taken for the node's. */
const TICK_MS = 100;
/** Silence after which a node is pinged, when an answer is due and when none is. */
const PING_TICKS = 2;
const IDLE_PING_TICKS = 50;
/** A busy link is pinged too, to learn of a new leader. */
const BUSY_PING_TICKS = 100;
/** How long a node may ignore a ping before another is sought, and before it is hung up on. */
const SUSPECT_TICKS = 2;
const DEAD_TICKS = 40;
/** If a crowd left a busy node all at once, their dials would keep every node busy. */
const BUSY_PATIENCE = 3;
const PING_TIMEOUT_MS = 120_000;

export interface Watcher {
  readonly patience: Patience;
  onHealthy(): void;
  /** Called at each tick while the node is silent or knows no leader. */
  onSuspect(): void;
  onDead(reason: WherryError): void;
  /** Whether its calls have somewhere better to go. */
  isReplaced(): boolean;
}

/** Notices a node that has gone silent or lost its cluster, which TCP would take minutes to. */
export class Watchdog {
  private readonly timer = setInterval(() => this.tick(), TICK_MS).unref();
  private heard = 0;
  private quietTicks = 0;
  /** Those of the quiet ticks in which an answer was due. */
  private dueTicks = 0;
  private ticksSincePing = 0;
  private leaderlessTicks = 0;
  private pinging = false;

  constructor(
    private readonly link: Link,
    private readonly watcher: Watcher,
  ) {}

  get isSuspect(): boolean {
    return this.link.pong.leader === '' || this.ignoredTicks >= SUSPECT_TICKS;
  }

  private get ignoredTicks(): number {
    if (!this.pinging || this.link.heard !== this.heard) return 0;
    return Math.min(this.quietTicks, this.ticksSincePing) / this.patience;
  }

  private get patience(): number {
    return Math.max(this.watcher.patience.factor, this.link.isBusy ? BUSY_PATIENCE : 1);
  }

  private tick(): void {
    const { link, watcher } = this;
    if (link.closed) return clearInterval(this.timer);
    const isQuiet = link.heard === this.heard;
    if (!isQuiet) watcher.patience.answered(this.dueTicks / PING_TICKS);
    this.quietTicks = isQuiet ? this.quietTicks + 1 : 0;
    this.dueTicks = isQuiet && (this.pinging || this.isExpecting) ? this.dueTicks + 1 : 0;
    this.leaderlessTicks = link.pong.leader === '' ? this.leaderlessTicks + 1 : 0;
    this.heard = link.heard;
    this.ticksSincePing++;
    const stranded = this.leaderlessTicks >= SUSPECT_TICKS && watcher.isReplaced();
    if (stranded || this.ignoredTicks >= DEAD_TICKS) {
      const trouble = stranded ? 'is cut off from its cluster' : 'has stopped answering';
      return watcher.onDead(new WherryError('UNKNOWN', `${link.address} ${trouble}.`));
    }
    if (link.calls.size === 0) return;
    if (this.isSuspect) watcher.onSuspect();
    if (!this.pinging && this.isPingDue) this.ping();
  }

  private get isExpecting(): boolean {
    for (const call of this.link.calls) if (call.expecting) return true;
    return false;
  }

  private get isPingDue(): boolean {
    return (
      this.leaderlessTicks > 0 ||
      this.dueTicks >= PING_TICKS * this.patience ||
      this.quietTicks >= IDLE_PING_TICKS ||
      this.ticksSincePing >= BUSY_PING_TICKS
    );
  }

  private ping(): void {
    this.pinging = true;
    this.ticksSincePing = 0;
    this.link.ping(PING_TIMEOUT_MS).then(
      ({ leader }) => {
        this.pinging = false;
        if (leader !== '') this.watcher.onHealthy();
      },
      // A refused ping counts as ignored: a stopping node gets that long to finish its streams.
      () => undefined,
    );
  }
}
