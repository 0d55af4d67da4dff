import { Lag, Lane, Status } from '#gen/peer';
import { majorityOf } from '../../raft/configuration.js';
import { DamageError } from '../../storage/index.js';
import { Digests } from '../apply/digests.js';
import { ForkError, forkOf } from '../repair/history.js';
import type { Driver } from '../driver.js';
import { encodeFrame } from '../../transport/frames.js';
import { warningsOf } from '../warnings.js';

const INTERVAL_MS = 250;
/** What is urgent is told at once, and the root's exchange says who runs. */
const SHARD_INTERVAL_MS = 2000;
/** Below this level, a member may be one that would follow the others until its disk stopped it. */
const PAUSING_LEVEL = 2;

/** What nodes tell each other outside the log: versions, clocks, disk space, histories and digests. */
export class PeerStatuses {
  readonly digests = new Digests();
  /** A member has said that this node is no longer one. */
  removed = false;
  /** Publishes must be refused. */
  spaceLow = false;
  readonly #driver: Driver;
  readonly #heard = new Map<string, { status: Status; at: number }>();
  readonly #diverged = new Set<string>();
  #sinceMs = 0;

  constructor(driver: Driver) {
    this.#driver = driver;
    this.digests.add(driver.storage.saved.index, driver.storage.saved.digest);
    this.#review();
  }

  /** Only of a node that is linked. */
  statusOf(id: string): Status | undefined {
    return this.#heard.get(id)?.status;
  }

  /** Since its last status. */
  silentMs(id: string): number {
    const at = this.#heard.get(id)?.at ?? -Infinity;
    return this.#driver.context.environment.clock.monotonic() - at;
  }

  /** It has missed several statuses. */
  isSilent(id: string): boolean {
    return (
      this.silentMs(id) > Math.max(4 * this.#intervalMs, this.#driver.context.tuning.electionMs)
    );
  }

  /** It has applied entries that contradict this node's. */
  hasDiverged(id: string): boolean {
    return this.#diverged.has(id);
  }

  /** Its process has ended. One link can mislead, so every member that is heard must have seen it. */
  isGone(id: string): boolean {
    const { raft, peerPool } = this.#driver;
    if (!peerPool.gone.has(id)) return false;
    return raft.configuration.members.every((m) => this.statusOf(m.id)?.gone.includes(id) ?? true);
  }

  isShortOfSpace(id: string): boolean {
    if (id === this.#driver.raft.id) return this.#driver.storage.spaceLow;
    const status = this.statusOf(id);
    return !!status && (status.diskLow || status.paused);
  }

  /** The voters that run, and share this node's history. */
  get runningVoters(): string[] {
    const { raft } = this.#driver;
    const runs = (id: string): boolean =>
      this.#heard.has(id) && !this.hasDiverged(id) && (raft.leadership?.hears(id) ?? true);
    return raft.voters.filter((id) => id === raft.id || runs(id));
  }

  lagOf(id: string): number {
    const { raft, storage } = this.#driver;
    const follower = raft.leadership?.followers.get(id);
    if (follower) return storage.lastIndex - follower.match;
    return this.statusOf(raft.leader)?.lags.find((lag) => lag.memberId === id)?.entries ?? 0;
  }

  /** Undefined with no leader in earshot, and for a member that has never answered this one. */
  knownLagOf(id: string): number | undefined {
    const { raft } = this.#driver;
    if (raft.leadership)
      return raft.leadership.followers.get(id)?.match === 0 ? undefined : this.lagOf(id);
    const told = this.statusOf(raft.leader);
    if (!told || this.isSilent(raft.leader)) return undefined;
    if (id === raft.leader) return 0;
    const entries = told.lags.find((lag) => lag.memberId === id)?.entries;
    return entries !== undefined && entries < told.appliedIndex ? entries : undefined;
  }

  /** The voter that is furthest ahead, of those that could take over. One with room comes first. */
  get successor(): string | undefined {
    const { raft, context } = this.#driver;
    const willing = (id: string): boolean =>
      id === raft.id
        ? !context.retiring
        : this.statusOf(id)?.retiring === false && (raft.leadership?.hears(id) ?? true);
    const short = (id: string): number => Number(this.isShortOfSpace(id));
    return raft.voters
      .filter((id) => id !== raft.leader && willing(id) && !this.statusOf(id)?.paused)
      .sort((a, b) => short(a) - short(b) || this.lagOf(a) - this.lagOf(b))[0];
  }

  tick(elapsedMs: number): void {
    this.#sinceMs += elapsedMs;
    if (this.#sinceMs >= this.#intervalMs) this.tellAll();
  }

  tellAll(): void {
    this.#sinceMs = 0;
    this.#review();
    const status = this.#status();
    for (const id of this.#driver.peerPool.linked) this.tell(id, status);
  }

  tell(id: string, status = this.#status()): void {
    const { applier, peerPool } = this.#driver;
    status.removed = applier.membership?.removed.includes(id) ?? false;
    peerPool.send(id, Lane.LANE_CONTROL, encodeFrame({ status }));
  }

  get #intervalMs(): number {
    return this.#driver.context.options.shard ? SHARD_INTERVAL_MS : INTERVAL_MS;
  }

  #status(): Status {
    const { context, raft, storage, applier, peerPool, diskPressure } = this.#driver;
    const followers = [...(raft.leadership?.followers.keys() ?? [])];
    const capacityBytes = storage.capacityBytes();
    return new Status({
      version: context.options.version,
      grpcAddress: context.options.grpcAddress,
      kafkaAddress: context.options.kafkaAddress?.(),
      moved: peerPool.movedOf(raft.configuration.members),
      news: context.options.root?.news(),
      standing: context.options.root && this.#driver.standing,
      site: context.options.root?.site,
      copies: context.options.root?.copies(),
      featureLevel: context.featureLevelMax,
      wallTime: Math.max(0, Math.floor(context.environment.clock.wall())),
      // The leader speaks for all, since a follower may have no link to the node that is short.
      spaceLow: raft.leadership ? this.spaceLow : storage.spaceLow,
      retiring: context.retiring,
      digests: this.digests.latest,
      lags: followers.map((memberId) => new Lag({ memberId, entries: this.lagOf(memberId) })),
      diskLow: storage.spaceLow,
      capacityBytes,
      paused: diskPressure.paused,
      fitsBytes: diskPressure.paused ? diskPressure.fitsBytes : 0,
      gone: [...peerPool.gone],
      termStarts: applier.termStarts,
      appliedIndex: applier.appliedIndex,
      warnings: warningsOf(context, this.#driver),
    });
  }

  /** Throws a DamageError if the others agree that this node's rows are wrong, or a ForkError. */
  hear(from: string, status: Status): void {
    const { context, raft } = this.#driver;
    if (this.statusOf(from)?.news !== status.news) context.options.root?.onNews();
    this.#heard.set(from, { status, at: context.environment.clock.monotonic() });
    if (status.removed) this.removed = true;
    for (const member of status.moved) this.#driver.peerPool.hearOf(member);
    const { spaceLow } = this;
    this.#review();
    if (raft.leadership && spaceLow !== this.spaceLow) this.tellAll();
    this.#compareHistory(from, status);
    if (this.hasDiverged(from)) return;
    for (const digest of status.digests) {
      const verdict = this.digests.compare(from, digest, raft.voters);
      if (verdict) context.counts.digestsCompared++;
      if (!verdict || verdict === 'equal') continue;
      context.counts.digestMismatches++;
      const peer = this.#driver.nameOf(from);
      context.logger.error({ peer, checkpoint: digest.index }, 'Replicas differ');
      if (verdict === 'outvoted') {
        throw new DamageError(`its rows differ from a majority's at checkpoint ${digest.index}`);
      }
    }
  }

  compareHistories(): void {
    for (const [id, { status }] of this.#heard) this.#compareHistory(id, status);
  }

  forget(id: string): void {
    this.#heard.delete(id);
    this.#diverged.delete(id);
    this.#review();
    this.#driver.context.options.root?.onNews();
  }

  /** Of two histories, the one that stands is that of a leader with a commit in its own term. */
  #compareHistory(id: string, status: Status): void {
    const { raft, applier } = this.#driver;
    const fork = forkOf(applier, status);
    if (fork === undefined) return;
    this.#diverged.add(id);
    if (id === raft.leader && status.termStarts.at(-1)?.term === raft.term)
      throw new ForkError(fork);
  }

  #lacksSpace(): boolean {
    const { raft, storage, applier } = this.#driver;
    if (applier.featureLevel < PAUSING_LEVEL) {
      return storage.spaceLow || raft.voters.some((id) => this.statusOf(id)?.spaceLow);
    }
    const told = this.statusOf(raft.leader);
    if (told) return told.spaceLow;
    // A leader that has yet to hand over cannot pause.
    if (
      raft.leadership &&
      storage.spaceLow &&
      storage.pinned.freeBytes < storage.pinned.reserveBytes / 2
    )
      return true;
    const running = this.runningVoters;
    const roomy = running.filter((id) => !this.isShortOfSpace(id)).length;
    return roomy < running.length && roomy < majorityOf(raft.voters.length);
  }

  #review(): void {
    const { context, raft } = this.#driver;
    const { clock } = context.environment;
    this.spaceLow = this.#lacksSpace();
    // A newcomer replays old memberships, whose majority may be one wrong clock.
    if (!raft.voters.includes(raft.id)) return;
    const wallTimes = raft.voters.map((id) => {
      if (id === raft.id) return clock.wall();
      const heard = this.#heard.get(id);
      return heard ? heard.status.wallTime + clock.monotonic() - heard.at : 0;
    });
    context.time.follow(wallTimes);
  }
}
