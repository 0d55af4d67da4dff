import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { expect, onTestFinished } from 'vitest';
import { freePorts } from '../../cluster/ports.js';
import { realEnvironment } from '../../src/replica/environment.js';
import { openReplica } from '../../src/replica/index.js';

/** A list of commands. Each is read back from the log, where it stays pinned, unless it is filler. */
export class ListMachine {
  items = [];
  sessions = {};
  renumberings = [];
  lastSession = 0;
  needsFlush = false;
  /** Set on one node to make it differ from the others. */
  bias = 0;
  stamp;
  /** Whether the latest session came with no restart. */
  continued;
  firstSessionLevel;

  constructor(host) {
    this.host = host;
    const saved = host.rows.get('list');
    if (saved) Object.assign(this, JSON.parse(saved.toString()));
  }

  get values() {
    return this.items.map(([index, offset, length]) =>
      this.host.readEntry(index).toString('utf8', offset, offset + length),
    );
  }

  beginEntry(stamp) {
    this.stamp = stamp;
  }

  apply(command, offset) {
    if (command[0] === 0) return command.length;
    this.host.rows.pin(this.stamp.index, 1);
    return this.items.push([this.stamp.index, offset, command.length]);
  }

  startSession(session, node, continues) {
    this.continued = continues;
    this.lastSession = session;
    this.firstSessionLevel ??= this.stamp.featureLevel;
    this.sessions[session] = node;
  }

  endSession(session) {
    delete this.sessions[session];
  }

  renumber() {
    this.renumberings.push({ level: this.stamp.featureLevel, lastSession: this.lastSession });
  }

  finishEntry() {}

  flush() {
    const { items, sessions, renumberings, lastSession, bias } = this;
    this.host.rows.put(
      'list',
      Buffer.from(JSON.stringify({ items, sessions, renumberings, lastSession })),
    );
    this.host.rows.put('bias', Buffer.of(bias));
  }
}

export const until = (read) => expect.poll(read, { timeout: 40_000, interval: 20 });
export const numbered = (prefix, count) => Array.from({ length: count }, (_, n) => `${prefix}${n}`);

/** A replica in this process, on real sockets and files. */
class Node {
  replica;
  fatal;
  resets = 0;
  wallOffsetMs = 0;
  #connections = new Set();
  #isolated = false;

  constructor(group, name, port) {
    Object.assign(this, { group, name, port });
    this.address = `127.0.0.1:${port}`;
    this.dataDir = join(group.directory, name);
  }

  get values() {
    return this.replica.machine.values;
  }

  async start(overrides = {}, disk = (real) => real) {
    this.#isolated = false;
    this.fatal = undefined;
    const options = {
      name: this.name,
      dataDir: this.dataDir,
      peers: this.group.nodes.map(({ name, address }) => ({ name, address })),
      host: '127.0.0.1',
      port: this.port,
      grpcAddress: `${this.name}:8085`,
      version: '1.2.3',
      logger: pino({ level: process.env.REPLICA_LOG ?? 'silent', base: { node: this.name } }),
      loadMachine: async (host) => new ListMachine(host),
      onFatal: (error) => (this.fatal = error),
      ...this.group.options,
      ...overrides,
      tuning: {
        checkpointMs: 50,
        maintainMs: 50,
        segmentBytes: 256 * 1024,
        reserveBytes: 64 * 1024,
        ...this.group.options.tuning,
        ...overrides.tuning,
      },
    };
    const real = realEnvironment(options);
    this.replica = await openReplica(options, {
      ...real,
      disk: disk(real.disk),
      clock: { ...real.clock, wall: () => Date.now() + this.wallOffsetMs },
      network: {
        listen: (accept) => real.network.listen((connection) => accept(this.#track(connection))),
        dial: (address) => this.#track(real.network.dial(address)),
      },
    });
    this.replica.on('reset', () => this.resets++);
    return this;
  }

  submit(values) {
    return Promise.all(values.map((value) => this.replica.submit(Buffer.from(value))));
  }

  ready() {
    return until(() => this.fatal?.stack ?? this.replica.problem).toBe('');
  }

  /** Breaks every connection. New ones may be made. */
  dropLinks() {
    for (const connection of this.#connections) this.#drop(connection);
  }

  isolate(isolated = true) {
    this.#isolated = isolated;
    if (isolated) this.dropLinks();
  }

  /** To the others this is a crash: no hand-over, and no end of its session. */
  async kill() {
    this.isolate();
    await this.stop();
  }

  async stop() {
    const { replica } = this;
    this.replica = undefined;
    await replica?.close();
  }

  wipe() {
    rmSync(this.dataDir, { recursive: true });
  }

  #track(connection) {
    this.#connections.add(connection);
    if (this.#isolated) queueMicrotask(() => this.#drop(connection));
    return connection;
  }

  #drop(connection) {
    if (!this.#connections.delete(connection)) return;
    connection.send = () => {};
    connection.close();
    connection.onClose('cut by the test');
  }
}

class Group {
  nodes = [];
  directory = mkdtempSync(join(tmpdir(), 'wherry-replica-'));

  constructor(options) {
    this.options = options;
  }

  get running() {
    return this.nodes.filter((node) => node.replica && !node.fatal);
  }

  async add(name = `n${this.nodes.length + 1}`) {
    const block = await freePorts();
    onTestFinished(() => block.release());
    const node = new Node(this, name, block.ports.peer);
    this.nodes.push(node);
    return node;
  }

  async start() {
    await Promise.all(this.nodes.map((node) => node.start()));
    await Promise.all(this.nodes.map((node) => node.ready()));
    return this;
  }

  /** The leader, then the other running nodes. */
  async roles() {
    let leaders;
    await until(
      () => (leaders = this.running.filter((node) => node.replica.isLeader)),
    ).toHaveLength(1);
    return [leaders[0], ...this.running.filter((node) => node !== leaders[0])];
  }

  async expectEverywhere(values) {
    for (const node of this.running) {
      await node.ready();
      await node.replica.readBarrier();
      expect(node.values).toEqual(values);
    }
  }

  voters(node = this.running[0]) {
    return until(async () => {
      const { members } = await node.replica.cluster.status();
      return members.filter(({ voter, reachable }) => voter && reachable).map(({ name }) => name);
    });
  }
}

export async function createGroup(size, options = {}) {
  const group = new Group(options);
  onTestFinished(async () => {
    await Promise.all(group.nodes.map((node) => node.kill()));
    rmSync(group.directory, { recursive: true });
  });
  for (let count = 0; count < size; count++) await group.add();
  return group;
}

export const startGroup = async (size, options) => (await createGroup(size, options)).start();
