import { Raft } from '../../src/raft/raft.js';

export const PACING = { heartbeatMs: 100, electionMs: 1000, appendBytes: 100, windowBytes: 1000 };
const TICK_MS = 25;

class MemoryLog {
  all = [];
  compacted = { index: 0 };
  syncedIndex = 0;

  get lastIndex() {
    return this.all.length;
  }

  termAt(index) {
    if (index < this.compacted.index) return undefined;
    return index === 0 ? 0 : this.all[index - 1]?.term;
  }

  entries(first, last, maxBytes) {
    if (first <= this.compacted.index) throw new Error(`entry ${first} is gone`);
    let bytes = 0;
    const fits = ({ data }, position) => (bytes += data.length) <= maxBytes || position === 0;
    return this.all.slice(first - 1, last).filter(fits);
  }

  intactEntries(first, last, maxBytes) {
    return this.entries(first, last, maxBytes);
  }

  append(entries) {
    if (entries[0].index !== this.lastIndex + 1) throw new Error('a gap in the log');
    this.all.push(...entries);
  }

  truncateAfter(index) {
    this.all.length = index;
    this.syncedIndex = Math.min(this.syncedIndex, index);
  }
}

export const configurationOf = (voters, learners = '') => ({
  members: [...voters, ...learners].map((id) => ({ id, voter: voters.includes(id) })),
});

/** Raft cores named by single letters, on a network that the test controls. */
export class Network {
  nodes = {};
  inFlight = [];
  /** Messages for which this is true are lost. */
  loses = (_from, _to, _message) => false;
  /** The names of the nodes whose writes stay unsynced. */
  slowDisks = '';
  elapsedMs = 0;
  #founders;
  #seed;

  constructor(voters, others = '', seed = 1) {
    this.#seed = seed;
    this.#founders = configurationOf(voters);
    for (const id of voters + others) {
      this.nodes[id] = {
        log: new MemoryLog(),
        vote: { term: 0, votedFor: '' },
        logTruncated: false,
      };
      this.restart(id);
    }
  }

  random = () => (this.#seed = (this.#seed * 48_271) % 0x7fff_ffff) / 0x7fff_ffff;

  get leaders() {
    return Object.keys(this.nodes).filter((id) => this.raft(id).role === 'leader');
  }

  raft(id) {
    return this.nodes[id].raft;
  }

  committed(id) {
    const { log, raft } = this.nodes[id];
    const texts = log.all.slice(0, raft.commitIndex).map(({ data }) => data.toString());
    return texts.filter((text) => text !== '' && !text.startsWith('{'));
  }

  /** Unsynced writes are lost, and with `trim`, that many synced entries too. */
  restart(id, trim = 0) {
    const node = this.nodes[id];
    node.log.truncateAfter(Math.max(0, node.log.syncedIndex - trim));
    node.logTruncated ||= trim > 0;
    node.saving = undefined;
    node.reads = [];
    node.raft = new Raft({
      ...node,
      id,
      commitIndex: node.log.compacted.index,
      configuration: this.#founders,
      configurationIn: ({ data }) => (data[0] === 0x7b ? JSON.parse(data.toString()) : undefined),
      pacing: PACING,
      random: this.random,
    });
    this.inFlight = this.inFlight.filter(({ to }) => to !== id);
    for (const other of Object.values(this.nodes)) other.raft?.leadership?.linkReset(id);
  }

  isolate(ids) {
    this.loses = (from, to) => ids.includes(from) !== ids.includes(to);
  }

  heal() {
    this.loses = () => false;
  }

  /** What a driver does after each event. */
  turn(id) {
    const node = this.nodes[id];
    const { raft, log } = node;
    if (raft.leadership && log.lastIndex < raft.leadership.start) raft.propose([Buffer.alloc(0)]);
    const { vote, messages, reads } = raft.ready();
    node.saving ??= vote;
    node.logTruncated &&= raft.logTruncated;
    node.reads.push(...reads);
    this.inFlight.push(...messages.map(({ to, message }) => ({ from: id, to, message })));
  }

  sync(id) {
    const node = this.nodes[id];
    const { saving, log } = node;
    if (!saving && log.syncedIndex === log.lastIndex) return false;
    log.syncedIndex = log.lastIndex;
    node.saving = undefined;
    if (saving) node.raft.voteSaved((node.vote = saving));
    return true;
  }

  deliver({ from, to, message }) {
    if (!this.loses(from, to, message)) this.raft(to).step(from, message);
  }

  /** Runs until nothing more happens without time passing. */
  settle() {
    for (let busy = true; busy;) {
      const ids = Object.keys(this.nodes);
      for (const id of ids) this.turn(id);
      const synced = ids.filter((id) => !this.slowDisks.includes(id) && this.sync(id));
      busy = synced.length > 0 || this.inFlight.length > 0;
      for (const each of this.inFlight.splice(0)) this.deliver(each);
    }
  }

  run(durationMs, done = () => false) {
    this.settle();
    for (const end = this.elapsedMs + durationMs; this.elapsedMs < end && !done();) {
      this.elapsedMs += TICK_MS;
      for (const { raft } of Object.values(this.nodes)) raft.tick(TICK_MS);
      this.settle();
    }
  }

  elect(id) {
    this.run(5000, () => this.leaders.length > 0);
    if (this.leaders[0] !== id) this.raft(this.leaders[0]).leadership.transferTo(id);
    this.settle();
    return this;
  }

  propose(id, ...texts) {
    this.raft(id).propose(texts.map((text) => Buffer.from(text)));
    this.settle();
  }

  reconfigure(id, voters, learners?) {
    this.propose(id, JSON.stringify(configurationOf(voters, learners)));
  }
}
