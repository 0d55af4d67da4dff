import type { PublishResult } from '#gen/api';
import type { ClientInfo } from '../model/broker.js';
import { WherryError } from '../model/errors.js';
import type { AtomicBatch, Delivery, Publish, PullOptions } from '../model/messaging.js';
import { DEFAULT_NAMESPACE, type Ref } from '../model/names.js';
import { hostOf } from './address.js';
import { type Charge, joinSlices, Pacer, slicesOf } from './pacer.js';
import { bytesOf, type Release, type Tenants } from './tenants.js';

/** What one connection takes of its user's, its namespaces' and the node's limits. */
export class Allowance {
  readonly pacer = new Pacer();
  private readonly releases: Release[] = [];
  private readonly namespaces = new Set<string>();
  private reservation: { add(bytes: number): void } | undefined;
  private hasNumbered = false;
  private closed = false;

  constructor(
    private readonly tenants: Tenants,
    /** Empty on an open cluster, where clients are told apart by address and namespace. */
    private readonly user: string,
    private readonly client: ClientInfo,
  ) {}

  /** Throws REFUSED if its user has no room for it. */
  admit(): void {
    if (this.user === '') return;
    this.releases.push(this.tenants.countConnection('user', this.user, this.client));
    this.releases.push(this.tenants.useSocket(this.client, [this.user]));
  }

  enter(given: string): void {
    const namespace = given || DEFAULT_NAMESPACE;
    const { tenants, namespaces, client } = this;
    if (namespaces.has(namespace) || this.closed) return;
    // A client can name any number of namespaces, but only so many have limits.
    const isFirst = namespaces.size === 0;
    if (!isFirst && !tenants.limitsOf('namespace', namespace)?.maxConnections) return;
    const release = tenants.countConnection('namespace', namespace, client);
    try {
      if (isFirst && this.user === '')
        this.releases.push(tenants.useSocket(client, [hostOf(client.address), namespace]));
    } catch (error) {
      release();
      throw error;
    }
    this.releases.push(release);
    namespaces.add(namespace);
  }

  publish(
    publish: Publish,
    send: (part: Publish) => Promise<PublishResult>,
  ): Promise<PublishResult> {
    const charges = this.chargesFor([publish]);
    if (this.payAtOnce(charges, publish)) return send(publish);
    const slices = charges.length > 0 ? slicesOf(publish, charges) : [publish];
    const results = slices.map((slice) => this.hold([slice], publish, () => send(slice)));
    return joinSlices(slices, results);
  }

  commit(batch: AtomicBatch, send: () => Promise<PublishResult[]>): Promise<PublishResult[]> {
    const charges = this.chargesFor(batch.publishes);
    return this.payAtOnce(charges, batch) ? send() : this.hold(batch.publishes, batch, send);
  }

  /** A pull over its share still gets what is ready. One that gives way to another ends early. */
  async pull(
    { namespace, name }: Ref,
    options: PullOptions,
    pull: (options: PullOptions) => Promise<Delivery[]>,
  ): Promise<Delivery[]> {
    this.enter(namespace);
    const { waitMs, signal } = options;
    if (!waitMs || signal?.aborted) return pull(options);
    const { waitingPulls } = this.tenants;
    const wait = new AbortController();
    const party = [this.user || hostOf(this.client.address), namespace || DEFAULT_NAMESPACE, name];
    if (!waitingPulls.add(party, wait)) return this.pullWithoutWaiting(options, pull);
    const abort = (): void => wait.abort();
    signal?.addEventListener('abort', abort);
    try {
      return await pull(Object.assign({}, options, { signal: wait.signal }));
    } finally {
      signal?.removeEventListener('abort', abort);
      waitingPulls.delete(wait);
    }
  }

  /** Numbered batches that are held fail, as their client sends them again. Others go in their turn. */
  close(): Promise<void> | undefined {
    this.closed = true;
    for (const release of this.releases.splice(0)) release();
    if (this.hasNumbered)
      this.pacer.end(new WherryError('UNAVAILABLE', 'The connection is closed. Connect again.'));
    return this.pacer.held;
  }

  private async pullWithoutWaiting(
    options: PullOptions,
    pull: (options: PullOptions) => Promise<Delivery[]>,
  ): Promise<Delivery[]> {
    const deliveries = await pull({ ...options, waitMs: 0 });
    if (deliveries.length > 0) return deliveries;
    this.tenants.refusals.pulls++;
    const message = `This node has ${this.tenants.commons.waitingPulls} pulls waiting, and you have your share of them. Try again shortly.`;
    throw new WherryError('REFUSED', message, { resource: 'pull' });
  }

  private chargesFor(publishes: readonly Publish[]): Charge[] {
    for (const { destination } of publishes) this.enter(destination.namespace);
    return this.tenants.chargesFor(this.user, publishes);
  }

  /**
   * False if the batch has to wait. A request is refused instead. That would not do for a numbered
   * batch, whose successors rely on it, nor for a protocol that is pushed back by not being read.
   */
  private payAtOnce(charges: readonly Charge[], { publisher }: Publish | AtomicBatch): boolean {
    if (this.pacer.held) return false;
    if (charges.length === 0) return true;
    if (publisher || this.client.onBlocked) {
      if (!charges.every(({ bucket, cost }) => bucket.has(cost))) return false;
    } else {
      // One that no bucket could hold leaves a debt, or it would never pass.
      const short = charges.find(
        ({ bucket, cost }) => !bucket.has(Math.min(cost, bucket.capacity)),
      );
      if (short) throw short.refusal();
    }
    for (const { bucket, cost } of charges) bucket.spend(cost);
    return true;
  }

  private hold<Result>(
    publishes: readonly Publish[],
    { publisher }: Publish | AtomicBatch,
    send: () => Promise<Result>,
  ): Promise<Result> {
    const { tenants } = this;
    // The gRPC server counts a numbered batch already, until its stream reads on.
    const bytes = publisher ? 0 : publishes.reduce((sum, each) => sum + bytesOf(each), 0);
    this.hasNumbered ||= publisher !== undefined;
    for (const { messages } of publishes) tenants.delayedMessages += messages.length;
    const reservation = (this.reservation ??= tenants.commons.inbound.open((reason) => {
      this.pacer.end(reason);
      queueMicrotask(() => this.client.onDropped?.(reason));
    }));
    reservation.add(bytes);
    const result = this.pacer.inTurn(send, tenants.chargesFor(this.user, publishes));
    void this.pacer.held?.then(() => reservation.add(-bytes));
    return result;
  }
}
