import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Carry, Landing } from '#gen/carry';
import { presizedWriter } from '../../model/native.js';
import type { State } from '../../state/state.js';
import type { BrokerCore, QueueReplica } from '../core.js';
import { Density } from './density.js';
import { Round, type RoundHost } from './round.js';

const LOOK_MS = 1000;
/** Most messages are acked soon, so an entry is left alone for this many looks. */
const YOUNG_LOOKS = 3;
/** A round works this long at a time, and then pauses for as long. */
const STEP_MS = 3;
/** The work that its commands may ask of apply: about a third of a core. */
const UNITS_PER_MS = 1000;
/** After a round that found nothing, the rest is this many times its length. */
const REST_RATIO = 5;
const REST_MS_MAX = 20_000;
/** Copies come first and space later, so on a full disk they may take this share of the reserve... */
const RESERVE_SHARE = 1 / 4;
/** ...and beyond that, only entries with at most this share of survivors are worth the risk. */
const NEARLY_DEAD_SHARE = 1 / 16;

/** One waiting message pins its whole entry. So the leader copies survivors out of sparse entries. */
export class Carrier {
  private running: AbortController | undefined;

  constructor(
    private readonly core: BrokerCore,
    private readonly logger: Logger,
  ) {}

  /** Call this when leadership or the machine changes. */
  restart(leading: boolean): void {
    this.running?.abort();
    this.running = leading ? new AbortController() : undefined;
    if (this.running) void new Watch(this.core, this.logger, this.running.signal).run();
  }
}

/** Decides when a round is worth its work, and paces it. It lasts as long as one leadership. */
class Watch implements RoundHost {
  readonly state: State;
  /** The last entry at each recent look, oldest first. */
  private readonly recent: number[] = [];
  private readonly density: Density;
  private stepStart = 0;
  private nextSubmitTime = 0;
  /** The most that has been free since space ran low. */
  private mostFreeBytes = 0;

  constructor(
    private readonly core: BrokerCore,
    private readonly logger: Logger,
    private readonly signal: AbortSignal,
  ) {
    this.state = core.state;
    this.density = new Density(core.state);
  }

  async run(): Promise<void> {
    for (let restMs = 0; !this.signal.aborted;) {
      try {
        await this.pause(LOOK_MS + restMs);
        restMs = await this.look();
      } catch (error) {
        if (!this.signal.aborted)
          this.logger.warn(
            { err: error },
            'Freeing sparse entries failed, and will be tried again',
          );
        restMs = REST_RATIO * LOOK_MS;
      }
    }
  }

  sizes(): (entry: number) => number {
    return this.pinned.sizes();
  }

  hasRoom(bytes: number, entryBytes: number): boolean {
    if (!this.core.replica.spaceLow) return true;
    const { freeBytes, reserveBytes } = this.pinned;
    this.mostFreeBytes = Math.max(this.mostFreeBytes, freeBytes);
    const takenBytes = this.mostFreeBytes - freeBytes + bytes;
    return takenBytes <= RESERVE_SHARE * reserveBytes || bytes <= NEARLY_DEAD_SHARE * entryBytes;
  }

  async submit(
    command: Carry,
    encodings: readonly Uint8Array[],
    units: number,
  ): Promise<Landing | undefined> {
    const waitMs = this.nextSubmitTime - performance.now();
    this.nextSubmitTime = performance.now() + Math.max(0, waitMs) + units / UNITS_PER_MS;
    if (waitMs >= 1) await this.pause(waitMs);
    const payload = presizedWriter(encodings.reduce((sum, { length }) => sum + length, 1024));
    for (const encoding of encodings) payload.raw(encoding);
    const landing = await this.core.run('carry', command, 0, payload);
    this.checkCurrent();
    return landing;
  }

  async breathe(): Promise<void> {
    if (performance.now() - this.stepStart >= STEP_MS) await this.pause(STEP_MS);
  }

  private get pinned(): NonNullable<QueueReplica['pinned']> {
    const { pinned } = this.core.replica;
    if (!pinned) throw new Error("The node's files are closed.");
    return pinned;
  }

  /** Gives how long to rest. */
  private async look(): Promise<number> {
    const { state, recent, density } = this;
    const { featureLevel, spaceLow, pinned } = this.core.replica;
    if (!spaceLow) this.mostFreeBytes = 0;
    if (recent.push(state.index) <= YOUNG_LOOKS) return 0;
    const lastEntry = recent.shift()!;
    if (featureLevel < 2 || !pinned || !density.mayBeSparse(pinned.bytes)) return 0;
    const start = performance.now();
    const round = new Round(this);
    density.beginCount(lastEntry);
    await round.run(lastEntry);
    // What was carried lies past `lastEntry` now, where releases are not counted.
    if (round.carriedBytes > 0) return 0;
    density.endCount(round.neededBytes);
    return Math.min(REST_RATIO * (performance.now() - start), REST_MS_MAX);
  }

  private async pause(ms: number): Promise<void> {
    await sleep(ms, undefined, { ref: false, signal: this.signal });
    this.checkCurrent();
    this.stepStart = performance.now();
  }

  private checkCurrent(): void {
    this.signal.throwIfAborted();
    if (this.core.state !== this.state) throw new Error('The state has been replaced.');
  }
}
