import { Lane, Member, Request, type Hello, type Membership } from '#gen/peer';
import type { LoadMachine, Machine } from '../state/machine.js';
import type { DiskDirectory } from '../storage/disk/files.js';
import { DamageError, openStorage, setAside } from '../storage/index.js';
import type { Identity, Storage } from '../storage/index.js';
import { CommitMark } from './repair/commit-mark.js';
import type { ReplicaContext } from './context.js';
import { Driver, type LoadedFiles } from './driver.js';
import { chooseCluster, bootstrapped, foreignPeer, foundersOf } from './membership/bootstrap.js';
import { randomId } from './environment.js';
import { Applier } from './apply/applier.js';
import { ForkError } from './repair/history.js';
import type { PeerLink } from '../transport/peer-link.js';
import { formatAddress, type Peer } from '../transport/network.js';
import { Repair } from './repair/repair.js';
import { FORKED, type Recall, salvageEntries, salvageFiles } from './repair/salvage.js';
import { FENCED_PROBLEM, fenceFiles, readFence, successorIn } from './membership/fence.js';
import { Discovery } from './membership/discovery.js';
import { readSkips } from './apply/skips.js';
import { NO_DATA, RebuildGate, type StopPoint } from './repair/rebuild-gate.js';

const DISCOVERY_MS = { joining: 100, member: 1000 };
const WILDCARD_HOSTS = ['0.0.0.0', '::'];

export interface LifecycleHost<Result> extends ReplicaContext<Result> {
  /** The machine is about to be replaced, or has been. */
  reset(reason: string): void;
  fatal(error: unknown): void;
}

/**
 * Takes a node from its files to a running `Driver`, and there again after a snapshot or damage.
 * Such changes run one at a time.
 */
export class Lifecycle<Result, M extends Machine<Result>> {
  driver: Driver<Result> | undefined;
  /** Why there is no driver. */
  waiting = 'it is starting';
  salvageFiles = 0;
  foundingLevel = 0;
  fencedBy: Membership | undefined;
  machine!: M;
  readonly #host: LifecycleHost<Result>;
  readonly #loadMachine: LoadMachine<M>;
  readonly #discovery: Discovery;
  readonly #repair: Repair;
  readonly #peerAddress: string;
  #run = '';
  /** Unset only while it waits to rebuild files that could not be opened. */
  #files!: LoadedFiles<Result>;
  #commitMark: CommitMark | undefined;
  #rebuildGate: RebuildGate | undefined;
  #storage: Storage | undefined;
  #changes: Promise<void> = Promise.resolve();
  #changing = 0;
  #broken = false;
  #stopped = false;
  #sinceMaintainMs = 0;
  #maintaining = false;

  constructor(host: LifecycleHost<Result>, loadMachine: LoadMachine<M>) {
    const { name, peers, host: listenHost, port } = host.options;
    this.#host = host;
    this.#loadMachine = loadMachine;
    const others = (): Peer[] => host.options.peers.filter((peer) => peer.name !== name);
    this.#discovery = new Discovery(others, host.transport, () => this.#review());
    this.#repair = new Repair(host, {
      storage: () => (this.#broken || this.#stopped ? undefined : this.#files.storage),
      driver: () => this.driver,
      change: (work) => this.#change(work),
      halt: (reason) => {
        this.#halt(reason);
        host.reset(`The node has paused, as ${reason}`);
      },
      load: () => this.#load(this.#files.storage, this.#files.identity),
      reopen: () => this.#closeFiles().then(() => this.#openFiles()),
      start: () => {
        host.reset('The node has loaded its files anew');
        this.#start();
      },
    });
    const listening = WILDCARD_HOSTS.includes(listenHost) ? '' : formatAddress(listenHost, port);
    this.#peerAddress = peers.find((peer) => peer.name === name)?.address ?? listening;
  }

  get featureLevel(): number {
    return this.#files?.applier.featureLevel ?? 1;
  }

  get storage(): Storage | undefined {
    return this.#storage;
  }

  get isRebuilding(): boolean {
    return this.#broken || !!this.#storage?.damage;
  }

  get #dir(): DiskDirectory {
    return { disk: this.#host.environment.disk, directory: this.#host.options.dataDir };
  }

  async open(): Promise<void> {
    const { options, transport } = this.#host;
    this.salvageFiles = (await salvageFiles(this.#dir)).length;
    this.fencedBy ??= await readFence(this.#dir);
    try {
      await this.#openFiles();
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      if (options.peers.every(({ name }) => name === options.name)) throw this.#beyondRepair(error);
      this.machine = await this.#loadMachine(NO_DATA);
      this.#rebuild(error, { clusterId: '', index: 0 });
    }
    await transport.listen();
    if (!this.#broken) this.#change(() => this.#start());
  }

  async close(): Promise<void> {
    this.#stopped = true;
    this.#halt('it has stopped');
    this.#rebuildGate?.end();
    this.#repair.cancel();
    await this.#changes;
    await this.#closeFiles();
  }

  found(founders: Membership, memberId: string): Promise<void> {
    this.#change(async () => {
      const { storage, identity } = this.#files;
      if (identity.clusterId && !founders.succeeds.includes(identity.clusterId)) return;
      this.#halt('it is founding a cluster');
      await storage.saveIdentity(bootstrapped({ ...identity, memberId }, founders));
      this.#commitMark?.close();
      this.#commitMark = await CommitMark.open(this.#dir, memberId);
      this.#files = { ...this.#files, identity: storage.identity!, commitMark: this.#commitMark };
      this.#host.logger.info({ cluster: founders.clusterId }, 'Entered a cluster');
      this.#start();
    });
    return this.#changes;
  }

  fence(successor: Membership): void {
    if (this.fencedBy) return;
    this.fencedBy = successor;
    if (!this.#files) return;
    this.#halt(FENCED_PROBLEM);
    this.#repair.cancel();
    this.#host.reset('The cluster has been replaced by its standby');
    this.#change(() => this.#start());
  }

  /** A promoted standby's founding record calls the other standbys to it, and fences all else. */
  onHello(hello: Hello): void {
    const identity = this.#storage?.identity;
    const successor = identity && this.#host.options.root && successorIn(hello, identity.clusterId);
    if (!successor || this.fencedBy) return;
    const isFounder = successor.members.some(({ id }) => id === identity.memberId);
    if (isFounder) void this.found(successor, identity.memberId);
    else this.fence(successor);
  }

  fail(error: unknown): void {
    if (this.#broken || this.#stopped) return;
    const clusterId = this.#files.identity.clusterId;
    if (error instanceof ForkError) return this.#salvage(error, { clusterId, index: 0 });
    if (this.#repair.handles(error)) return;
    if (!(error instanceof DamageError)) return this.#host.fatal(error);
    if (this.#repair.isSoleVoter) return this.#host.fatal(this.#beyondRepair(error));
    const index = Math.min(
      this.#files.applier.appliedIndex + 1,
      this.driver?.raft.commitIndex ?? 0,
    );
    this.#rebuild(error, { clusterId, index });
  }

  tick(elapsedMs: number): void {
    const { driver } = this;
    driver?.tick(elapsedMs);
    if (this.#rebuildGate) this.#discovery.tick(elapsedMs, DISCOVERY_MS.joining, () => false);
    if (this.#broken || this.#stopped) return;
    if (this.fencedBy) return this.#discovery.tick(elapsedMs, DISCOVERY_MS.member, () => false);
    this.#repair.tick(elapsedMs);
    // One that is removed while it serves was meant to leave, so it does not rejoin.
    const hasServed = this.#host.proposals.hasHadSession;
    if (driver?.peerStatuses.removed && this.#host.options.rejoin && !hasServed) {
      const reason = 'it had been removed from the cluster';
      this.#host.logger.warn('These are the files of a removed member: joining as a new one');
      return this.#startOver(reason, () => this.#replaceFiles(reason));
    }
    const isLinked = (name: string): boolean =>
      !!driver?.isAdmitted &&
      driver.raft.configuration.members.some(
        (m) => m.name === name && driver.peerPool.isLinked(m.id),
      );
    this.#discovery.tick(
      elapsedMs,
      driver?.isAdmitted ? DISCOVERY_MS.member : DISCOVERY_MS.joining,
      isLinked,
    );
    this.#sinceMaintainMs += elapsedMs;
    if (driver && this.#sinceMaintainMs >= this.#host.tuning.maintainMs && !this.#maintaining) {
      this.#maintain(driver.storage).catch((error: unknown) => this.fail(error));
    }
  }

  describe(): Hello.$Properties {
    const { driver } = this;
    if (this.#rebuildGate)
      return { memberId: this.#rebuildGate.alias, name: this.#host.options.name };
    const { identity, storage } = this.#files;
    const { clusterId, memberId, name } = identity;
    if (this.fencedBy) return { memberId, name, fencedBy: this.fencedBy };
    const { root } = this.#host.options;
    return {
      ...driver?.quorumReport(),
      ...(root && !driver?.isAdmitted && { site: root.site, layout: root.layout }),
      clusterLevel: this.featureLevel,
      clusterId,
      memberId,
      name,
      peerAddress: this.#peerAddress,
      run: driver ? this.#run : '',
      featureLevel: this.#host.featureLevelMax,
      empty: !clusterId && !this.#broken && !storage.damage,
      hasLeader: !!driver?.raft.leader,
      joining: driver && !driver.isAdmitted && !driver.peerStatuses.removed,
      founders: clusterId ? foundersOf(identity) : null,
    };
  }

  onCall(peerLink: PeerLink, caller: Hello): void {
    if (this.fencedBy) return peerLink.close();
    if (this.#rebuildGate) {
      if (caller.lane === Lane.LANE_CONTROL) this.#discovery.learn(caller);
      return peerLink.close();
    }
    const { driver } = this;
    const { identity, storage } = this.#files;
    const { lane, memberId: id, name, peerAddress } = caller;
    const ours = caller.clusterId === identity.clusterId && id !== identity.memberId;
    const forUs = caller.to === identity.memberId;
    if (ours && this.#repair.accepts(peerLink, caller)) return;
    if (driver && ours && forUs) {
      if (lane === Lane.LANE_CONTROL || lane === Lane.LANE_BULK) {
        return driver.peerPool.accept(peerLink, caller, lane);
      }
    }
    peerLink.close();
    if (driver && ours && caller.joining) {
      driver.request(
        new Request({ add: new Member({ id, name, peerAddress, standby: caller.site?.standby }) }),
      );
    }
    if (identity.clusterId || lane !== Lane.LANE_CONTROL) return;
    // Only a cluster that counts this node as a member knows its id.
    if (forUs && caller.founders) this.#enterCluster(caller.founders);
    // The other members still dial this address, which leads it back even with no `--peers`.
    if (storage.damage) this.#discovery.learn(caller);
  }

  /** After damage, only the repair may run: all else would use the broken files. */
  #change(work: () => Promise<void> | void, isRepair = false): void {
    this.#changing++;
    this.#changes = this.#changes.then(async () => {
      try {
        if (!this.#stopped && (isRepair || !this.#broken)) await work();
      } catch (error) {
        if (isRepair) this.#host.fatal(error);
        else this.fail(error);
      }
      this.#changing--;
    });
  }

  /** With a stop point, the files stay as they are until a majority runs without them. */
  #startOver(reason: string, replaceFiles: () => Promise<void>, stopPoint?: StopPoint): void {
    const { options, environment } = this.#host;
    const rebuildGate =
      stopPoint && new RebuildGate(options.name, randomId(environment.random), stopPoint);
    this.#rebuildGate = rebuildGate;
    this.#broken = true;
    this.#discovery.answers.clear();
    this.#halt(`${reason}, and it keeps them while it is waiting for a leader to rebuild from`);
    this.#repair.cancel();
    this.#host.reset('The node is setting its files aside');
    this.#change(async () => {
      if (rebuildGate && !(await rebuildGate.outcome)) return;
      this.waiting = `${reason}, and it is rebuilding from its peers`;
      await replaceFiles();
      this.#rebuildGate = undefined;
      this.#broken = false;
      this.#host.reset('The node is rebuilding its files');
      this.#start();
    }, true);
  }

  async #openFiles(): Promise<void> {
    const { options, environment, tuning, logger } = this.#host;
    const { disk, random } = environment;
    let storage: Storage | undefined;
    storage = await openStorage({
      disk,
      directory: options.dataDir,
      random,
      tuning,
      reserve: options.reserve,
      // Until the files are loaded, the call that meets a failure reports it.
      onFailure: (error) => storage && storage === this.#files?.storage && this.fail(error),
      onDamage: (reason) =>
        logger.error({ reason }, 'The log is damaged: mending it from other nodes'),
      onSynced: () => this.driver?.synced(),
      appliedIndex: () => this.driver?.applier.appliedIndex,
      onSpace: () => {
        this.driver?.peerStatuses.tellAll();
        this.driver?.wake();
      },
    });
    this.#storage = storage;
    if (storage.copied) {
      const rule = 'Until a leader has refilled its log, it votes only together with every voter';
      logger.warn(`The data directory is a copy, and may be an old one. ${rule}`);
    }
    const { name } = options;
    let { identity } = storage;
    if (!identity) {
      identity = { clusterId: '', memberId: randomId(random), name, notes: new Uint8Array() };
      await storage.saveIdentity(identity);
    } else if (identity.name !== name) {
      const advice = `Start it with --name ${identity.name}, or give ${name} its own --data-dir`;
      throw new Error(`${options.dataDir} belongs to the node ${identity.name}. ${advice}.`);
    }
    this.#commitMark = await CommitMark.open(this.#dir, identity.memberId);
    await this.#load(storage, identity);
  }

  async #load(storage: Storage, identity: Identity): Promise<void> {
    const { proposals, featureLevelMax } = this.#host;
    const readEntry = (index: number): Buffer => this.#repair.readEntry(storage, index);
    const loadEntries = storage.loadEntries.bind(storage);
    const machine = await this.#loadMachine({ rows: storage.rows, readEntry, loadEntries });
    const applier = new Applier(storage, machine, proposals, featureLevelMax);
    const skips = await readSkips(this.#dir);
    this.machine = machine;
    this.#files = { storage, applier, identity, skips, commitMark: this.#commitMark! };
  }

  async #closeFiles(): Promise<void> {
    const storage = this.#storage;
    this.#storage = undefined;
    this.#commitMark?.close();
    await storage?.close();
  }

  #rebuild({ message: reason }: DamageError, stopPoint: StopPoint): void {
    const { logger, counts } = this.#host;
    logger.error({ reason }, 'The files are damaged: rebuilding once a majority runs without them');
    const replaceFiles = (): Promise<void> => {
      counts.rebuilds++;
      return this.#replaceFiles(reason);
    };
    this.#startOver('its files are damaged', replaceFiles, stopPoint);
  }

  #salvage({ message: reason, index }: ForkError, stopPoint: StopPoint): void {
    const { storage, identity } = this.#files;
    const advice = 'This node keeps their commands: run "wherry salvage" on its data directory';
    this.#host.logger.error({ reason }, `The cluster has lost confirmed entries. ${advice}`);
    const replaceFiles = async (): Promise<void> => {
      await salvageEntries(this.#dir, storage, index, storage.lastIndex);
      this.salvageFiles = (await salvageFiles(this.#dir)).length;
      // A message that was carried out of a freed entry is no longer in a command that names its queue.
      const isPartial = index <= storage.compacted.index;
      await this.#replaceFiles(reason, isPartial ? FORKED + identity.memberId : '');
    };
    this.#startOver('its files hold entries that the cluster has lost', replaceFiles, stopPoint);
  }

  async #replaceFiles(reason: string, keepAs = ''): Promise<void> {
    await this.#closeFiles();
    await setAside(this.#dir, reason, keepAs);
    await this.#openFiles();
    this.#discovery.answers.clear();
  }

  #beyondRepair(cause: DamageError): Error {
    const { dataDir } = this.#host.options;
    const advice =
      'If other nodes hold this data, start it with --peers and it will rebuild itself. ' +
      'If not, see "wherry verify" and "wherry restore"';
    return new Error(`The files in ${dataDir} are damaged: ${cause.message}. ${advice}.`, {
      cause,
    });
  }

  #start(): void {
    if (this.#stopped || this.#broken) return;
    const { identity } = this.#files;
    if (this.fencedBy) return this.#keepForSuccessor(this.fencedBy);
    if (!identity.clusterId) return this.#seekCluster();
    this.foundingLevel = foundersOf(identity).featureLevel;
    if (this.#repair.holdsBack(this.#files.storage)) return;
    this.#run = randomId(this.#host.environment.random);
    this.driver = new Driver(this.#host, this.#files);
  }

  #keepForSuccessor(successor: Membership): void {
    this.#change(async () => {
      this.waiting = 'its standby has been promoted, and it is keeping what that lacks';
      const { options } = this.#host;
      const keep = (command: Buffer): Iterable<Buffer> =>
        options.forSalvage?.(this.machine, command) ?? [command];
      const recall: Recall = (...args) => options.carriedSince?.(this.machine, ...args) ?? [];
      await fenceFiles(this.#dir, this.#files.storage, successor, keep, recall);
      this.salvageFiles = (await salvageFiles(this.#dir)).length;
      this.waiting = FENCED_PROBLEM;
      this.#host.logger.warn({ successor: successor.clusterId }, `Fenced: ${FENCED_PROBLEM}`);
    });
  }

  #halt(reason: string): void {
    this.driver?.stop();
    this.driver = undefined;
    this.waiting = reason;
  }

  #review(): void {
    this.#rebuildGate?.review(this.#discovery.answers);
    if (this.#stopped || this.#changing > 0 || this.fencedBy) return;
    const { clusterId } = this.#files.identity;
    if (!clusterId) return this.#seekCluster();
    const { peers, dataDir, shard } = this.#host.options;
    if (shard) return;
    const { succeeds } = foundersOf(this.#files.identity);
    const soleVoter = !!this.driver?.isSoleVoter;
    const peer = foreignPeer({ clusterId, soleVoter, succeeds }, peers, this.#discovery.answers);
    if (!peer) return;
    const facts = `${dataDir} belongs to cluster ${clusterId}, but the peer ${peer.name} is in cluster ${peer.clusterId}`;
    const advice =
      'Check --data-dir and --peers. To join that cluster, start on an empty directory. ' +
      'Restore or recover only one node, and start the others empty';
    this.#host.fatal(new Error(`${facts}. ${advice}.`));
  }

  #seekCluster(): void {
    const { options, environment, featureLevelMax: featureLevel } = this.#host;
    const { storage, identity } = this.#files;
    const { memberId: id, name } = identity;
    const self = new Member({ id, name, peerAddress: this.#peerAddress });
    const { peers, root, shard, standby } = options;
    const { random } = environment;
    const node = { self, damaged: !!storage.damage, peers, featureLevel, random, root };
    const choice = chooseCluster({ ...node, isShard: !!shard, standby }, this.#discovery.answers);
    if (typeof choice === 'string') this.waiting = choice;
    else this.#enterCluster(choice);
  }

  #enterCluster(founders: Membership): void {
    const files = this.#files;
    this.#change(async () => {
      if (files !== this.#files || files.identity.clusterId || !founders.clusterId) return;
      const identity = bootstrapped(files.identity, founders);
      await files.storage.saveIdentity(identity);
      files.identity = identity;
      this.#host.logger.info({ cluster: identity.clusterId }, 'Entered a cluster');
      this.#start();
    });
  }

  async #maintain(storage: Storage): Promise<void> {
    this.#maintaining = true;
    try {
      const hasCaughtUp =
        this.#host.proposals.session !== 0 || this.#host.recency.wholeAt !== undefined;
      if (storage.damage && hasCaughtUp) {
        await storage.markRebuilt();
        this.#host.logger.info('Rebuilt from peers');
      }
      await storage.maintain();
      if (this.salvageFiles > 0) {
        const files = await salvageFiles(this.#dir).catch(() => undefined);
        this.salvageFiles = files?.length ?? this.salvageFiles;
      }
    } finally {
      this.#maintaining = false;
      this.#sinceMaintainMs = 0;
    }
  }
}
