import type { Logger } from 'pino';
import { Manifest } from '#gen/storage';
import { unframe } from '../../src/storage/disk/frame.js';
import { type Clock, openReplica, type Peer } from '../../src/replica/index.js';
import type { LiveReplica } from '../../src/replica/replica.js';
import type { Cluster } from './cluster.js';
import { FakeDisk } from './fake-disk.js';
import type { FakeFile } from './fake-files.js';
import { WatchedMachine } from './watched-machine.js';

export const EPOCH = 1_800_000_000_000;

/** One machine, and the process that runs on it now. */
export class Node {
  disk: FakeDisk;
  replica: LiveReplica<unknown, WatchedMachine> | undefined;
  process = { alive: false, frozenUntil: 0, lastApplied: 0 };
  clockErrorMs = 0;
  /** Its files have been tampered with, so it may report damage. */
  harmed = false;
  stopping = false;
  lastExit: Error | undefined;
  readonly peers: Peer[];
  #checkedTerm = 0;
  #checkedIndex = 0;

  constructor(
    readonly cluster: Cluster,
    readonly name: string,
    others: readonly string[],
  ) {
    this.disk = this.#newDisk();
    this.peers = [...new Set([...others, name])].map((each) => ({
      name: each,
      address: `${each}:1`,
    }));
  }

  get running() {
    return this.process.alive;
  }

  get storage() {
    return this.replica?.driver?.storage;
  }

  start() {
    if (this.running) return;
    const { name, peers, cluster } = this;
    const process = (this.process = { alive: true, frozenUntil: 0, lastApplied: 0 });
    const onFatal = (error: Error) => process.alive && this.#exit(error);
    const options = {
      name,
      peers,
      dataDir: '/data',
      host: name,
      port: 1,
      grpcAddress: '',
      version: 'simulated',
      logger: this.#logger(),
      tuning: cluster.tuning,
      loadMachine: (host) => WatchedMachine.load(host, cluster.checker, name),
      onFatal,
    };
    const environment = {
      clock: simulatedClock(cluster, this),
      random: cluster.random.next,
      network: cluster.network.attach(name, process),
      disk: this.disk.mount(process),
    };
    cluster.note(`${name} starts`);
    openReplica(options, environment).then((replica) => {
      if (process.alive) this.replica = replica as Node['replica'];
    }, onFatal);
  }

  kill(powerLost = false) {
    if (this.running) this.cluster.note(`${this.name} ${powerLost ? 'loses power' : 'ends'}`);
    for (const key of ['snapshotsInstalled', 'rebuilds', 'entriesRepaired'] as const) {
      this.cluster.count(key, this.replica?.counts[key] ?? 0);
    }
    this.cluster.count('segmentsFreed', this.storage?.figures().segmentsFreed ?? 0);
    this.cluster.count('segmentsRewritten', this.storage?.figures().segmentsRewritten ?? 0);
    this.process.alive = false;
    this.replica = undefined;
    this.stopping = false;
    this.cluster.network.crash(this.name, powerLost);
    this.disk.crash(powerLost);
  }

  /** As on SIGTERM. */
  async stop() {
    const { replica, process, cluster } = this;
    if (!replica || this.stopping) return;
    this.stopping = true;
    await replica.close();
    await cluster.scheduler.sleep(0, process);
    // A snapshot's sender closes its own file, once the read under way has returned.
    if (this.disk.openHandles > 0) await cluster.scheduler.sleep(this.disk.syncMs, process);
    cluster.checker.require(this.disk.openHandles === 0, () => `${this.name} left files open`);
    this.kill();
  }

  wipe() {
    this.replaceDisk(this.#newDisk());
  }

  replaceDisk(disk: FakeDisk) {
    this.kill();
    this.harmed = true;
    this.disk = disk;
  }

  /** Whether its disk shows that it can give no other vote in this term. */
  isBoundTo(memberId: string, term: number) {
    if (this.harmed) return true;
    const file = this.disk.find(/^\/data\/manifest$/)[0]?.[1] as FakeFile | undefined;
    if (!file) return false;
    const stored = Manifest.decode(unframe(file.visible.read(0, Infinity))!);
    return stored.term > term || (stored.term === term && stored.votedFor === memberId);
  }

  /** Runs after every step of the simulation. */
  inspect() {
    const driver = this.replica?.driver;
    if (!driver) return;
    const { raft, storage } = driver;
    const { checker, nodes } = this.cluster;
    if (raft.leadership && raft.term !== this.#checkedTerm) {
      this.#checkedTerm = raft.term;
      this.cluster.note(`${this.name} leads term ${raft.term}`);
      this.cluster.count('elections');
      checker.leads(raft.id, raft.term);
      const bound = nodes.filter((node) => node.isBoundTo(raft.id, raft.term)).length;
      checker.require(2 * bound > raft.voters.length, () => `${this.name} leads by unsaved votes`);
    }
    const { index, digest } = storage.saved;
    if (index === this.#checkedIndex) return;
    this.#checkedIndex = index;
    if (!this.cluster.expectsMismatch) checker.checkpointed(this.name, index, digest);
  }

  #newDisk() {
    const { scheduler, random, syncMs, tears } = this.cluster;
    return Object.assign(new FakeDisk(scheduler, random), { syncMs, tears });
  }

  #exit(error: Error) {
    const { cluster, process } = this;
    cluster.note(`${this.name} exits: ${error.message}`);
    this.lastExit = error;
    if (cluster.expectedExit?.test(error.message))
      return void cluster.scheduler.after(0, () => this.kill(), process);
    // A process that starts with no descriptors to spare can only exit.
    const excuse = this.replica ? /simulated EIO/ : /simulated (EIO|EMFILE)/;
    if (!excuse.test(error.message)) cluster.checker.fail(error);
    cluster.count('failedSyncs');
    cluster.scheduler.after(0, () => this.process === process && this.kill(), process);
    cluster.scheduler.after(100, () => this.start());
  }

  #logger() {
    const { cluster } = this;
    const lineOf = (args: unknown[]) =>
      `${this.name}: ${args
        .map((arg) => JSON.stringify(arg))
        .reverse()
        .join(' ')}`;
    const note = (...args: unknown[]) => cluster.note(lineOf(args));
    const error = (...args: unknown[]) => {
      note(...args);
      const excused = cluster.expectsMismatch || this.harmed;
      cluster.checker.require(excused, () => `An error with no cause: ${lineOf(args)}`);
    };
    return { debug: note, info: note, warn: note, error } as unknown as Logger;
  }
}

/** The clock of the process that runs on a machine now. */
export function simulatedClock({ scheduler, random }, machine): Clock {
  const { process } = machine;
  const origin = scheduler.now - random.next() * 1000;
  return {
    monotonic: () => scheduler.now - origin,
    wall: () => EPOCH + Math.floor(scheduler.now) + machine.clockErrorMs,
    soon: (callback) => void scheduler.after(random.next() / 4, callback, process),
    every(intervalMs, callback) {
      const fire = () => {
        timer = scheduler.after(intervalMs + random.next(), fire, process);
        callback();
      };
      let timer = scheduler.after(intervalMs, fire, process);
      return () => (timer.run = undefined);
    },
  };
}
