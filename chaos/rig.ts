import { renameSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { untilBalanced } from '../cluster/harness/shards.js';
import { sleep, until } from '../cluster/harness/wait.js';
import { createCluster, type LocalCluster, type LocalNode } from '../cluster/index.js';
import { type Client, connect } from '../src/client/index.js';
import { DiskImage } from './disk-image.js';
import { KeyFile } from './key-file.js';
import { faketimeLibrary, type Need } from './needs.js';
import { Network } from './network.js';
import type { Random } from './random.js';

const FOUNDERS = 3;
const SHARDED_FOUNDERS = 6;
const ZONES = ['a', 'b', 'c'];
/** Longer than other faults keep a node away. */
const REPLACE_MS = 8000;
const SPARES = 2;
const KIB = 1024;

/** Small files and short timers, so that checkpoints, compaction, snapshots and scrubs never stop. */
export const TUNING = {
  heartbeatMs: 50,
  electionMs: 400,
  sessionMs: 2000,
  checkpointMs: 200,
  checkpointBytes: 512 * KIB,
  // Many entries to a segment, as with the default sizes.
  entryBytes: 8 * KIB,
  segmentBytes: 512 * KIB,
  trailBytes: 512 * KIB,
  reserveBytes: 8192 * KIB,
  maintainMs: 400,
  scrubBytes: 32_768 * KIB,
};

export type Role = 'leader' | 'follower' | 'any';

/** The cluster under test, with its network, disks and clocks. */
export class Rig {
  readonly network = new Network();
  readonly crashes: string[] = [];
  /** The nodes that belong to the cluster now. Between faults these are the founders. */
  members: LocalNode[] = [];
  /** As of the last `settle`. */
  leader!: LocalNode;
  cluster!: LocalCluster;
  admin!: Client;
  /** Only in a run with encryption. */
  keyFile: KeyFile | undefined;
  /** Waits until every load has had a new message confirmed. */
  flowing!: (when: string) => Promise<void>;

  private readonly disks = new Map<LocalNode, DiskImage>();
  private readonly environments = new Map<string, Record<string, string>>();
  private readonly excused = new Set<LocalNode>();
  private readonly victims = new Set<LocalNode>();

  constructor(
    readonly directory: string,
    readonly random: Random,
    private readonly needs: ReadonlySet<Need>,
    /** The deadline for any recovery. */
    readonly patienceMs: number,
    /** At the start. */
    private readonly shards: number,
  ) {}

  get isSharded(): boolean {
    return this.shards > 1;
  }

  get founders(): LocalNode[] {
    return this.cluster.nodes.slice(0, -SPARES);
  }

  get spares(): LocalNode[] {
    return this.cluster.nodes.slice(-SPARES);
  }

  async open(doors: string | undefined, encrypt = false): Promise<void> {
    if (encrypt) this.keyFile = new KeyFile(this.directory);
    const { shards, isSharded } = this;
    this.cluster = await createCluster({
      ...(isSharded ? { nodes: SHARDED_FOUNDERS, shards, zone: ZONES } : { nodes: FOUNDERS }),
      dir: this.directory,
      settings: { ...TUNING, doors, encryptionKeyFile: this.keyFile?.path, replaceMs: REPLACE_MS },
      execArgv: ['--import', new URL('reroute.js', import.meta.url).href],
      node: (name) => ({ dataDir: join(this.directory, name, 'data') }),
    });
    for (let spare = 0; spare < SPARES; spare++) await this.cluster.planNodes(1);
    for (const node of this.cluster.nodes) await this.equip(node);
    this.members = this.founders;
    await this.startFounders();
    const addresses = this.founders.map((node) => node.address);
    // Short enough that a call which is polled gets several tries.
    const timeoutMs = this.patienceMs / 3;
    this.admin = await connect(addresses, { connectTimeoutMs: this.patienceMs, timeoutMs });
    await this.settle();
  }

  /** A founder that no fault has taken since the last `settle`, in this role if there is one. */
  victim(role: Role): LocalNode {
    const free = this.founders.filter((node) => !this.victims.has(node));
    // Faults matter most on the leader, so it is taken half of the time.
    const leads = role === 'any' ? this.random.pick([true, false]) : role === 'leader';
    const inRole = free.filter((node) => (node === this.leader) === leads);
    const node = this.random.pick(inRole.length > 0 ? inRole : free);
    this.victims.add(node);
    return node;
  }

  /** The members in its zone, itself included. */
  zoneOf(node: LocalNode): LocalNode[] {
    const zone = (each: LocalNode): number => this.cluster.nodes.indexOf(each) % ZONES.length;
    return this.members.filter((each) => zone(each) === zone(node));
  }

  label(node: LocalNode): string {
    return `${node.name} (${node === this.leader ? 'leader' : 'follower'})`;
  }

  others(node: LocalNode): LocalNode[] {
    return this.members.filter((other) => other !== node);
  }

  async start(node: LocalNode, wrapper: readonly string[] = []): Promise<void> {
    if (node.running) return;
    this.excused.delete(node);
    await node.start({ env: this.environments.get(node.name)!, wrapper });
  }

  async startFounders(): Promise<void> {
    await Promise.all(this.founders.map((node) => this.start(node)));
  }

  async hold([minMs, maxMs]: readonly [number, number]): Promise<void> {
    await sleep(this.random.between(minMs, maxMs));
  }

  /** Its next exit is no crash. */
  excuse(node: LocalNode): void {
    this.excused.add(node);
  }

  async kill(node: LocalNode): Promise<void> {
    this.excuse(node);
    await node.kill();
  }

  async wipe(node: LocalNode): Promise<void> {
    await this.kill(node);
    await rm(node.dataDir, { recursive: true, force: true });
  }

  disk(node: LocalNode): DiskImage {
    return this.disks.get(node)!;
  }

  setClock(node: LocalNode, offsetSeconds: number): void {
    const file = this.clockFile(node);
    writeFileSync(`${file}.new`, `${offsetSeconds < 0 ? '' : '+'}${offsetSeconds}\n`);
    renameSync(`${file}.new`, file);
  }

  /** Starts the members that are down, and waits until all vote and can serve under one leader. */
  async settle(): Promise<void> {
    const whole = async (): Promise<LocalNode | undefined> => {
      await Promise.all(this.members.map((node) => this.start(node)));
      const views = await Promise.all(this.members.map((node) => node.readiness()));
      const unready = views.findIndex((view) => !view?.ready || view.term !== views[0]?.term);
      if (unready >= 0) {
        const why = views[unready]?.problem ?? 'no answer';
        throw new Error(`${this.members[unready]!.name}: ${why || 'in another term'}`);
      }
      const { members } = await this.admin.cluster.status();
      const voters = members.filter(({ voter }) => voter).map(({ name }) => name);
      const lacksVoters = !this.isSharded && voters.length !== members.length;
      if (members.length !== this.members.length || lacksVoters) {
        throw new Error(`of ${members.length} members, the voters are ${voters.join(', ')}`);
      }
      if (this.isSharded) await untilBalanced(this.admin, 0);
      return this.members.find((node) => node.name === views[0]!.leader);
    };
    this.leader = await until('the cluster to be whole', whole, this.patienceMs, 30);
    this.victims.clear();
  }

  async close(): Promise<void> {
    await this.admin?.close({ timeoutMs: 0 });
    for (const node of this.cluster?.nodes ?? []) this.excuse(node);
    await this.cluster?.close();
    this.network.close();
  }

  async unmount(): Promise<void> {
    for (const disk of this.disks.values()) await disk.unmount();
  }

  private async equip(node: LocalNode): Promise<void> {
    const routes: Record<number, number> = {};
    for (const { name, ports } of this.cluster.nodes) {
      if (name === node.name) continue;
      routes[ports.peer] = await this.network.link(node.name, name, ports.peer);
    }
    const environment: Record<string, string> = { CHAOS_ROUTES: JSON.stringify(routes) };
    if (this.needs.has('faketime')) {
      this.setClock(node, 0);
      Object.assign(environment, {
        LD_PRELOAD: faketimeLibrary(),
        FAKETIME_TIMESTAMP_FILE: this.clockFile(node),
        FAKETIME_NO_CACHE: '1',
        FAKETIME_DONT_FAKE_MONOTONIC: '1',
        NO_FAKE_STAT: '1',
      });
    }
    this.environments.set(node.name, environment);
    if (this.needs.has('disk-images')) {
      this.disks.set(node, await DiskImage.create(join(this.directory, node.name)));
    }
    node.on('exit', ({ code, signal }) => {
      if (this.excused.has(node)) return;
      const lastWords = node.log().trimEnd().split('\n').at(-1)!.slice(0, 600);
      this.crashes.push(`${node.name} ended by itself (${signal ?? code}): ${lastWords}`);
    });
  }

  private clockFile(node: LocalNode): string {
    return join(this.directory, `${node.name}.clock`);
  }
}
