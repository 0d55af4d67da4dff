import { Action, Message, Subscription } from '#gen/api';
import { Advance, CreateSubscription, Name, Take, Write } from '#gen/state';
import { completeSubscription } from '../../src/broker/settings.js';
import { configOf } from '../../src/broker/consumer-config.js';
import { encodeBatches, encodeSettlement } from '../../src/broker/write-encoding.js';
import { hasCode } from '../../src/model/errors.js';
import { encodeCommand } from '../../src/state/command.js';
import type { Cluster } from './cluster.js';
import type { Node } from './node.js';
import type { Received } from './watched-machine.js';

/** Consumed all along, and only at the end: so the log has both dead and sparse segments. */
export const BUSY = 'busy';
export const IDLE = 'idle';
const LEASE_MS = 300;

/** A command that may or may not have been applied, and one that never will be. */
export const UNKNOWN = Symbol('unknown');
export const REFUSED = Symbol('refused');

const nameOf = (name: string) => new Name({ namespace: 'default', name });

/** Clients, and their books. */
export class Workload {
  /** Confirmed, and nobody has tried to ack them. */
  readonly owed = new Set<string>();
  readonly #attempted = new Set<string>();
  readonly #ackTried = new Set<string>();
  /** The last command submitted before the ack was confirmed. */
  readonly #ackedAt = new Map<string, number>();
  readonly #places = new Map<string, string>();
  readonly #created = new Set<string>();
  #lastTag = 0;
  #active = false;

  constructor(readonly cluster: Cluster) {}

  async submit(node: Node, encode: (tag: number) => Buffer): Promise<unknown> {
    const { checker } = this.cluster;
    if (!node.replica) return REFUSED;
    const tag = ++this.#lastTag;
    checker.submitted(tag, node.process);
    try {
      const result = await node.replica.submit(encode(tag));
      checker.confirmed(tag);
      return result;
    } catch (error) {
      if (hasCode(error, 'UNKNOWN')) return UNKNOWN;
      if (!hasCode(error, 'UNAVAILABLE', 'REFUSED')) checker.fail(error);
      checker.refused(tag);
      return REFUSED;
    }
  }

  async create(node: Node, name: string, settings = {}) {
    const subscription = completeSubscription(new Subscription({ name, ...settings }));
    const command = new CreateSubscription({ subscription });
    const result = await this.submit(node, (tag) =>
      encodeCommand('createSubscription', command, tag),
    );
    if (typeof result !== 'symbol') this.#created.add(name);
  }

  newMessages(count: number) {
    const { random } = this.cluster;
    return Array.from({ length: count }, () => {
      const body = `m${this.#attempted.size}.`.padEnd(random.pick([5, 20, 60, 200]), '-');
      this.#attempted.add(body);
      const deduplicationId = random.chance(0.1) ? body.slice(0, 8) : '';
      return new Message({ data: Buffer.from(body), deduplicationId });
    });
  }

  async publish(node: Node, to: string, messages = this.newMessages(1), numbering = {}) {
    const { batches, payload } = encodeBatches([
      { to: 'subscription', destination: nameOf(to), messages },
    ]);
    const write = new Write({ batches, ...numbering });
    const result = await this.submit(node, (tag) => encodeCommand('write', write, tag, payload));
    if (!Array.isArray(result)) return result;
    this.cluster.count('confirmed', messages.length);
    for (const { data } of messages) {
      if (!this.#ackTried.has(String(data))) this.owed.add(String(data));
    }
    return result;
  }

  async take(node: Node, from: string, maxMessages: number) {
    const { checker } = this.cluster;
    const config = configOf({ maxMessages, maxBytes: 1e6, leaseMs: LEASE_MS });
    const command = new Take({ subscription: nameOf(from), config });
    const ownTag = this.#lastTag + 1;
    const result = await this.submit(node, (tag) => encodeCommand('take', command, tag));
    const received: Received[] = Array.isArray(result) ? result : [];
    for (const { body, subscriptionId, position } of received) {
      const place = `${subscriptionId}@${position}`;
      checker.require(this.#attempted.has(body), () => `${body} was never published`);
      checker.require(
        (this.#places.get(body) ?? place) === place,
        () => `${body} was stored twice`,
      );
      checker.require(
        !(this.#ackedAt.get(body)! < ownTag),
        () => `${body} came back after its ack`,
      );
      this.#places.set(body, place);
    }
    return received;
  }

  async settle(node: Node, from: string, deliveries: Received[], action = Action.ACTION_ACK) {
    if (deliveries.length === 0) return undefined;
    const acked = action === Action.ACTION_ACK ? deliveries.map(({ body }) => body) : [];
    for (const body of acked) {
      this.#ackTried.add(body);
      this.owed.delete(body);
    }
    const settlement = encodeSettlement({ subscription: nameOf(from), action, deliveries });
    const result = await this.submit(node, (tag) => encodeCommand('settle', settlement, tag));
    if (result instanceof Map && result.size === 0) {
      for (const body of acked) this.#ackedAt.set(body, this.#lastTag);
    }
    return result;
  }

  /** After a seek, messages come again at new positions. */
  forgetPlaces() {
    this.#places.clear();
  }

  async read(node: Node) {
    const { checker } = this.cluster;
    const { replica } = node;
    const confirmed = checker.confirmedIndex;
    try {
      await replica!.readBarrier();
    } catch {
      return;
    }
    this.cluster.count('reads');
    checker.require(replica!.machine.index >= confirmed, () => `${node.name} gave a stale read`);
  }

  /** Ends the leases that have run out, as the leader's timer would. */
  advance(node: Node) {
    const queues = [...(node.replica?.machine.queues.state.queues.keys() ?? [])];
    return this.submit(node, (tag) => encodeCommand('advance', new Advance({ queues }), tag));
  }

  /** Random requests, through random nodes, about `gapMs` apart. */
  start(gapMs: number) {
    const { scheduler, random } = this.cluster;
    const next = () => {
      if (!this.#active) return;
      const node = this.#anyNode();
      if (node) this.#request(node).catch((error) => this.cluster.checker.fail(error));
      // Bursts share entries and syncs.
      scheduler.after(random.chance(0.5) ? 0 : random.next() * 4 * gapMs, next);
    };
    this.#active = true;
    next();
  }

  stop() {
    this.#active = false;
  }

  /** Every message that was confirmed, and not acked, must still be there. */
  async drain() {
    const { cluster } = this;
    const deadline = cluster.scheduler.now + 10_000;
    const round = async (node: Node, name: string) => {
      if (!this.#created.has(name)) await this.create(node, name);
      await this.settle(node, name, await this.take(node, name, 1000));
    };
    do {
      if (cluster.scheduler.now > deadline) throw new Error(`Lost: ${[...this.owed].join(' ')}`);
      await cluster.untilHealthy();
      const node = cluster.random.pick(cluster.members);
      await cluster.scheduler.finish(
        Promise.all([this.advance(node), round(node, BUSY), round(node, IDLE)]),
      );
      if (this.owed.size > 0) await cluster.run(LEASE_MS);
    } while (this.owed.size > 0);
  }

  #anyNode() {
    const { random, nodes, scheduler } = this.cluster;
    const node = random.pick(nodes);
    return node.replica && node.process.frozenUntil <= scheduler.now ? node : undefined;
  }

  async #request(node: Node) {
    const { random } = this.cluster;
    const missing = [BUSY, IDLE].find((name) => !this.#created.has(name));
    if (missing) return this.create(node, missing);
    const choice = random.next();
    if (choice < 0.15) return this.read(node);
    if (choice < 0.18) return this.advance(node);
    if (choice < 0.4) {
      const received = await this.take(node, BUSY, random.int(1, 12));
      const action = random.chance(0.9) ? Action.ACTION_ACK : Action.ACTION_NACK;
      return this.settle(this.#anyNode() ?? node, BUSY, received, action);
    }
    if (node.replica!.spaceLow) return this.cluster.count('refusedForSpace');
    return this.publish(node, choice < 0.48 ? IDLE : BUSY, this.newMessages(random.int(1, 3)));
  }
}
