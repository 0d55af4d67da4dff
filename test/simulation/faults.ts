import type { Cluster } from './cluster.js';
import type { Node } from './node.js';
import { scatterDamage } from './storage-faults.js';

const YEAR_MS = 365 * 86_400_000;
const NODES_MAX = 5;
const DELICATE = /^n\d.*(leads term|snapshot|learner|a voter"|is removed|damaged:|Entered|starts)/;

/** Each starts a fault, and most end it some time later. False if it does not apply just now. */
export class Faults {
  #ended = false;
  #pendingHarm = false;
  #scattered = false;
  #harmedNode: { node: Node; memberId: string | undefined } | undefined;

  constructor(readonly cluster: Cluster) {}

  kill() {
    this.#crash([this.#victim()], false);
  }

  powerCut() {
    this.#crash([this.#victim()], true);
  }

  powerCutForAll() {
    this.#crash(this.cluster.nodes, true);
  }

  /** Timed to land in the middle of a write. */
  powerCutMidWrite() {
    const node = this.#victim();
    const { process } = node;
    node.disk.onNextSync = () =>
      this.cluster.scheduler.after(0, () => this.#crash([node], true), process);
  }

  /** Strikes the next few nodes that are in the middle of something delicate. */
  ambush() {
    const { cluster } = this;
    const { random, scheduler, network, nodes } = cluster;
    let left = random.int(1, 4);
    cluster.onNote = (text) => {
      if (!DELICATE.test(text)) return;
      if (--left === 0) cluster.onNote = undefined;
      const node = nodes.find(({ name }) => text.startsWith(name))!;
      const strike = () => {
        if (this.#ended) return;
        if (random.chance(0.6)) return this.#crash([node], random.chance(0.7));
        cluster.isolate(node);
        this.#later(() => network.heal());
      };
      scheduler.after(random.next() * random.pick([1, 10, 40]), strike, node.process);
    };
    this.#ask((control) => control.transferLeader(''));
  }

  restart() {
    const node = this.#victim();
    node.stop().then(
      () => this.#later(() => node.start()),
      (error) => this.cluster.checker.fail(error),
    );
  }

  freeze() {
    const { scheduler, random } = this.cluster;
    this.#victim().process.frozenUntil = scheduler.now + random.int(50, 1500);
  }

  partition() {
    const { nodes, random, network } = this.cluster;
    this.cluster.isolate(this.#victim(), ...nodes.filter(() => random.chance(0.2)));
    this.#later(() => network.heal());
  }

  cutOneWay() {
    const { nodes, random, network } = this.cluster;
    const { name } = this.#victim();
    const outward = random.chance(0.5);
    for (const other of nodes.filter(() => random.chance(0.7))) {
      if (outward) network.cut(name, other.name);
      else network.cut(other.name, name);
    }
    this.#later(() => network.heal());
  }

  resetConnections() {
    const { network, random } = this.cluster;
    for (const end of [...network.ends].filter(() => random.chance(0.3))) network.reset(end);
  }

  slowDisk() {
    const { disk } = this.#victim();
    disk.syncMs = this.cluster.random.pick([30, 200]);
    this.#later(() => (disk.syncMs = this.cluster.syncMs));
  }

  failSync() {
    this.#victim().disk.failNextSync = true;
  }

  /** Once, and only with its reserve in place: a disk that stays full to the last byte stops a node. */
  fillDisk() {
    const { disk } = this.#victim();
    const reserve = disk.find(/reserve$/)[0]?.[1];
    if (disk.foreignBytes > 0 || reserve?.usedBytes !== this.cluster.tuning.reserveBytes)
      return false;
    disk.foreignBytes = disk.freeBytes;
    this.#later(() => (disk.foreignBytes = 0));
    return true;
  }

  /** Leaves it little more room than it needs to start, for long enough to fall behind. */
  returnToFullerDisk() {
    const node = this.#victim();
    const { disk } = node;
    if (disk.foreignBytes > 0 || !node.running) return false;
    node.kill();
    this.#later(() => {
      if (this.#ended) return;
      const spareBytes = this.cluster.tuning.reserveBytes! + disk.usedBytes / 4;
      disk.foreignBytes = Math.max(disk.foreignBytes, disk.freeBytes - Math.floor(spareBytes));
      node.start();
      this.#later(() => (disk.foreignBytes = 0));
    });
    return true;
  }

  fewDescriptors() {
    const { disk, replica } = this.#victim();
    if (!replica) return false;
    disk.outOfDescriptors = true;
    this.#later(() => (disk.outOfDescriptors = false));
    return true;
  }

  /** Every entry keeps two good copies, as long as nothing else is harmed meanwhile. */
  scatter() {
    const { healthy, members } = this.cluster;
    if (!healthy || members.length < 3 || this.#harmedNode || this.#scattered) return false;
    this.#scattered = true;
    scatterDamage(members, 2, Math.min(...members.map(({ storage }) => storage!.saved.index)));
    return true;
  }

  /** Copies a directory now, and puts the copy back later, as the leader dies. */
  oldCopy() {
    const { cluster } = this;
    return this.#harm((node) => {
      const copy = node.disk.copy(true);
      this.#pendingHarm = true;
      this.#later(() => {
        this.#pendingHarm = false;
        if (this.#ended) return;
        const { leader } = cluster;
        node.replaceDisk(copy);
        if (leader) this.#crash([leader], false);
        node.start();
      });
    });
  }

  /** Only the first node's can be ahead, and only while it is no majority. */
  jumpClock() {
    const { random, nodes } = this.cluster;
    if (nodes[0].peers.length > 1 && random.chance(0.5)) nodes[0].clockErrorMs = YEAR_MS;
    else random.pick(nodes).clockErrorMs = -random.pick([5000, YEAR_MS]);
  }

  transfer() {
    const { random, nodes } = this.cluster;
    this.#ask((cluster) => cluster.transferLeader(random.pick(nodes).name));
  }

  grow() {
    if (this.cluster.nodes.length >= NODES_MAX || !this.cluster.leader) return false;
    return !!this.cluster.addNode();
  }

  shrink() {
    const { name } = this.#victim();
    this.#ask((cluster) => cluster.removeMember(name));
  }

  wipe() {
    return this.#harm((node) => {
      node.wipe();
      this.#later(() => node.start());
    });
  }

  damage() {
    const { random } = this.cluster;
    return this.#harm((node) => {
      if (random.chance(0.5)) this.#crash([node], true);
      const [path, item] = random.pick(node.disk.find(/^\/data\/(manifest$|data\/)/));
      this.cluster.note(`${node.name} is damaged in ${path}`);
      if (!node.running && random.chance(0.2)) node.disk.erase(path);
      else item.damage(random, node.running);
    });
  }

  endAll() {
    this.#ended = true;
    const { network, nodes, syncMs } = this.cluster;
    this.cluster.onNote = undefined;
    network.heal();
    network.resetChance = network.spikeChance = 0;
    for (const node of nodes) {
      Object.assign(node.disk, {
        syncMs,
        foreignBytes: 0,
        failNextSync: false,
        outOfDescriptors: false,
        onNextSync: undefined,
      });
      node.start();
    }
  }

  /** Three copies survive the loss of one at a time. */
  #harm(harm: (node: Node) => void) {
    const { healthy, members, random } = this.cluster;
    const last = this.#harmedNode;
    const idOf = (node: Node) => node.storage?.identity?.memberId;
    if (!healthy || this.#pendingHarm || members.length < 3) return false;
    const node = last && idOf(last.node) === last.memberId ? last.node : random.pick(members);
    this.#harmedNode = { node, memberId: idOf(node) };
    node.harmed = true;
    harm(node);
    return true;
  }

  #victim() {
    const { random, leader, nodes } = this.cluster;
    const victim = leader && random.chance(0.4) ? leader : random.pick(nodes);
    this.cluster.note(`(at ${victim.name})`);
    return victim;
  }

  #crash(nodes: readonly Node[], powerLost: boolean) {
    for (const node of nodes) {
      node.kill(powerLost);
      this.#later(() => node.start());
    }
  }

  #ask(request: (control: NonNullable<Node['replica']>['cluster']) => Promise<void>) {
    const { replica } = this.cluster.random.pick(this.cluster.nodes);
    if (replica) request(replica.cluster).catch((error) => this.cluster.note(error.message));
  }

  #later(end: () => void) {
    const { scheduler, random } = this.cluster;
    scheduler.after(random.next() * random.pick([20, 400, 1500]), end);
  }
}
