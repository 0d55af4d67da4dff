import { EventEmitter } from 'node:events';
import { Lane, Layout, Site, type Hello, type PlacedShard, type Placement } from '#gen/peer';
import { mayGoUnheard } from '../model/deferred.js';
import { realEnvironment } from '../replica/environment.js';
import type { Environment, Replica } from '../replica/index.js';
import type { RootRole } from '../replica/options.js';
import { LiveReplica } from '../replica/replica.js';
import type { Machine } from '../state/machine.js';
import { SharedReserve } from '../storage/reserve.js';
import type { PeerLink } from '../transport/peer-link.js';
import { Trunks } from '../transport/trunks.js';
import { ShardAdmin } from './admin.js';
import { Balancer } from './balancer.js';
import { Copies } from './copies.js';
import type { MemberOptions, Service } from './options.js';
import { holdersOf, namesOf } from './placement.js';
import { withPlacement } from './plan/founding.js';
import { sharedClock, sleep } from './shared-clock.js';
import { lagOf, type ShardSurvey, type Sighting, sightings, surveyShards } from './survey.js';

const IDLE_TRUNK_MS = 10_000;

export interface MemberEvents<S> {
  call: [link: PeerLink, member: string];
  open: [shard: number, service: S];
  close: [shard: number, service: S];
  change: [];
}

/** Like `openReplica`. The copies of shards open afterwards, by themselves. */
export async function openMember<M extends Machine<unknown>, S extends Service>(
  options: MemberOptions<M, S>,
  environment: Environment = realEnvironment(options),
): Promise<Member<M, S>> {
  const member = new Member(options, environment);
  await member.open();
  return member;
}

/** All the Raft groups of one member: the root, and a copy of each shard that is placed here. */
export class Member<M extends Machine<unknown>, S extends Service> extends EventEmitter<
  MemberEvents<S>
> {
  readonly self: string;
  readonly root: LiveReplica<unknown, M>;
  readonly cluster: ShardAdmin;
  readonly site: Site;
  readonly layout: Layout;
  /** The latest that has been seen. It outlasts a change of the root's files. */
  placement: Placement | undefined;
  /** By shard. */
  surveys: readonly ShardSurvey[] = [];
  seen: ReadonlyMap<string, Sighting> = new Map();
  readonly #environment: Environment;
  readonly #copies: Copies<M, S>;
  readonly #trunks = new Trunks((member) => this.#dial(member, Lane.LANE_TRUNK));
  readonly balancer = new Balancer(this);
  readonly #addresses = new Map<string, string>();
  #clusterId = '';
  #known: Promise<void> | undefined;
  #routes = '';
  #hasServed = false;
  #surveyDue = false;
  #newsDue = false;
  #news = 0;
  #stopTimers: (() => void)[] = [];

  constructor(given: MemberOptions<M, S>, environment: Environment) {
    super();
    const options = { ...given, reserve: new SharedReserve() };
    this.setMaxListeners(0);
    const { name, node = name, zone = node, workers = 1, shards = 1, replicas = 0 } = options;
    this.self = name;
    this.site = new Site({ zone, node, workers, standby: options.standby });
    this.layout = new Layout({ shards, replicas });
    this.#environment = environment;
    this.root = new LiveReplica({ ...options, root: this.#rootRole() }, environment);
    this.root.cluster = this.cluster = new ShardAdmin(this);
    const clock = sharedClock(environment.clock);
    this.#copies = new Copies({
      options,
      disk: environment.disk,
      environmentOf: (shard) => ({ ...environment, clock, network: this.#trunks.networkOf(shard) }),
      sleep: (ms) => sleep(environment.clock, ms),
      tuning: this.root.tuning,
      share: () =>
        this.placement?.shards.filter((shard) => holdersOf(shard).includes(name)).length || 1,
      placed: (shard) => this.placed(shard),
      catchUp: async () => {
        await this.root.readBarrier();
        this.#notePlacement();
      },
      rootId: () => this.root.driver?.raft.id ?? '',
      fencedBy: () => this.root.fencedBy,
      isStandby: () => this.root.driver?.isStandby ?? false,
      onOpen: (shard, service) => this.emit('open', shard, service),
      onClose: (shard, service) => this.emit('close', shard, service),
      onNews: () => this.#surveySoon(true),
    });
  }

  get count(): number {
    return this.placement?.count ?? 0;
  }

  get known(): Promise<void> | undefined {
    if (this.#clusterId || this.root.fencedBy) return undefined;
    const ended = (): void => {
      this.#known = undefined;
      this.#notePlacement();
    };
    return (this.#known ??= mayGoUnheard(this.root.readBarrier().finally(ended)));
  }

  get exclusion(): string {
    const { root } = this;
    return root.isOut ? `The node cannot serve: ${root.problem}.` : '';
  }

  /** Why this member should get no clients. Neither one shard's trouble nor the root's is enough. */
  get unready(): string {
    const { root, placement, surveys } = this;
    if (!placement?.count || root.fencedBy || root.driver?.isStandby) return root.problem;
    const serves = ({ leader, hosts }: ShardSurvey): boolean => !!leader && hosts.includes(leader);
    const isFounded = (shard: number): boolean => this.placed(shard)?.founders === null;
    this.#hasServed ||= surveys.length > 0 && surveys.every((_, shard) => isFounded(shard));
    const isNew = (_: unknown, shard: number): boolean =>
      shard < placement.count && !isFounded(shard);
    if (!this.#hasServed && (surveys.length === 0 || surveys.some(isNew)))
      return root.problem || 'its shards are being founded';
    if (!surveys.some(serves)) return root.problem || 'no shard has a leader';
    const { driver } = root;
    const lacksOnlyLeader = driver?.isMember && !driver.raft.leader && !driver.peerStatuses.removed;
    return lacksOnlyLeader ? '' : root.problem;
  }

  async open(): Promise<void> {
    await this.#copies.load();
    await this.root.open();
    this.root.onTurn = () => this.#notePlacement();
    this.#notePlacement();
    const { clock } = this.#environment;
    this.#stopTimers = [
      clock.every(this.root.tuning.heartbeatMs, () => this.#tick()),
      clock.every(IDLE_TRUNK_MS, () => this.#trunks.closeIdle()),
    ];
  }

  /** Nobody acts on the placement that a restore or a recovery has brought along. */
  placed(shard: number): PlacedShard | undefined {
    const { placement } = this;
    return placement?.clusterId === this.#clusterId ? placement.shards[shard] : undefined;
  }

  local(shard: number): S | undefined {
    return this.#copies.open.get(shard)?.serving;
  }

  hosts(shard: number): readonly string[] {
    return this.surveys[shard]?.hosts ?? [];
  }

  leader(shard: number): string {
    return this.surveys[shard]?.leader ?? '';
  }

  problem(shard: number): string {
    const survey = this.surveys[shard];
    if (this.root.fencedBy) return `The node cannot serve shard ${shard}: ${this.root.problem}.`;
    if (survey?.leader && survey.hosts.length > 0) return '';
    const copies = namesOf(this.placed(shard)?.copies ?? []).sort();
    if (copies.length === 0 || this.placed(shard)?.founders)
      return `Shard ${shard} is being founded.`;
    const down = copies.filter((name) => !survey?.reports.has(name));
    const reach = down.length > 0 ? `, and ${down.join(', ')} cannot be reached` : '';
    return `Shard ${shard} has no leader: its copies are on ${copies.join(', ')}${reach}.`;
  }

  /** By name: what each member that can be reached says of itself just now, this one too. */
  look(): Map<string, Sighting> {
    const { root, site } = this;
    const { driver, retiring } = root;
    const copies = root.options.root!.copies();
    const diskLow = driver?.storage.spaceLow ?? false;
    return sightings(driver).set(this.self, {
      site,
      copies,
      standing: driver?.standing,
      retiring,
      diskLow,
    });
  }

  /** Undefined unless this member is a standby. */
  get standbyLagMs(): number | undefined {
    return lagOf(this.look().get(this.self)!);
  }

  dial(member: string): PeerLink {
    return this.#dial(member, Lane.LANE_CALL);
  }

  /** Those of the shards that have a copy here, whether or not it serves. */
  *replicas(): Iterable<[number, Replica<unknown, M>]> {
    for (const [shard, { replica }] of this.#copies.open) yield [shard, replica];
  }

  /** Before a stop: passes on all that it leads. It never rejects. */
  async handOver(): Promise<void> {
    const replicas = [...this.replicas()].map(([, replica]) => replica);
    await Promise.all([this.root, ...replicas].map((replica) => replica.handOver()));
  }

  /** Before the root's own service closes. */
  async closeShards(): Promise<void> {
    await this.#copies.close();
  }

  async close(): Promise<void> {
    for (const stop of this.#stopTimers.splice(0)) stop();
    await this.closeShards();
    await this.root.close();
    await this.#copies.settle();
  }

  #rootRole(): RootRole {
    return {
      site: this.site,
      layout: this.layout,
      found: (founders, sites) => withPlacement(founders, sites, this.layout),
      copies: () => [...this.#copies.open.values()].map((copy) => copy.report()),
      news: () => this.#news,
      onNews: () => this.placement && this.#surveySoon(false),
      onCall: (link, caller) => this.#onCall(link, caller),
    };
  }

  #onCall(link: PeerLink, { lane, clusterId, name }: Hello): void {
    // Each channel starts with hellos of its own, which say whose it is.
    if (lane === Lane.LANE_TRUNK) return void this.#trunks.accept(link);
    const isOurs = clusterId !== '' && clusterId === this.#clusterId;
    if (!isOurs || !this.emit('call', link, name)) link.close();
  }

  #dial(name: string, lane: Lane): PeerLink {
    const { driver, transport, options } = this.root;
    const member = driver?.raft.configuration.members.findLast((each) => each.name === name);
    if (member) this.#addresses.set(name, driver!.peerPool.addressOf(member));
    const seed = options.peers.find((peer) => peer.name === name)?.address;
    const link = transport.dial(seed ?? this.#addresses.get(name) ?? '', lane);
    link.onHello = (hello) => {
      if (hello.name !== name) link.close(`the node there is named ${hello.name}`);
    };
    return link;
  }

  #notePlacement(): void {
    const { driver } = this.root;
    if (!driver) return;
    const { placement } = driver;
    const isSameCluster = this.#clusterId === driver.founders.clusterId;
    if (isSameCluster && (placement?.version ?? 0) <= (this.placement?.version ?? 0)) return;
    this.#clusterId = driver.founders.clusterId;
    this.placement = placement;
    this.#surveySoon(false);
  }

  #tick(): void {
    if (this.placement || this.root.fencedBy) this.#survey();
    else this.balancer.review();
  }

  #surveySoon(isNews: boolean): void {
    this.#newsDue ||= isNews;
    if (isNews) this.#news = (this.#news + 1) >>> 0;
    if (this.#surveyDue) return;
    this.#surveyDue = true;
    this.#environment.clock.soon(() => {
      this.#surveyDue = false;
      if (this.#stopTimers.length > 0) this.#survey();
    });
  }

  #survey(): void {
    const { root, placement } = this;
    if (this.#newsDue) root.driver?.peerStatuses.tellAll();
    this.#newsDue = false;
    this.seen = this.look();
    this.surveys = surveyShards(placement?.shards ?? [], this.seen);
    this.#copies.review(this.surveys.length);
    this.balancer.review();
    const routes = this.surveys.map(({ leader, hosts }) => `${leader}:${hosts.join()}`);
    const summary = `${this.count} ${routes.join(' ')}`;
    if (summary === this.#routes) return;
    this.#routes = summary;
    this.emit('change');
  }
}
