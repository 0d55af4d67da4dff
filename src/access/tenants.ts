import { LRUCache } from 'lru-cache';
import type { TenantLimits } from '#gen/api';
import type { ClientInfo } from '../model/broker.js';
import { EncodedMessage } from '../model/encoded-message.js';
import { WherryError } from '../model/errors.js';
import { LIMITS } from '../model/limits.js';
import type { Publish } from '../model/messaging.js';
import { DEFAULT_NAMESPACE } from '../model/names.js';
import { Bucket } from './bucket.js';
import { FairShare, type Path } from '../model/fair-share.js';
import type { Charge } from './pacer.js';

export type TenantKind = 'user' | 'namespace';
export type Release = () => void;

const RATES = [
  {
    field: 'maxMessagesPerSecond',
    unit: 'messages',
    costOf: ({ messages }: Publish) => messages.length,
  },
  { field: 'maxBytesPerSecond', unit: 'bytes', costOf: bytesOf },
] as const;

/** What a node's users and namespaces share, as the server provides it. */
export interface Commons {
  readonly sockets: {
    /** Counts a client's socket as in use by a party. Undefined if the node has no room for it. */
    use(client: Pick<ClientInfo, 'door' | 'address'>, party: Path): Release | undefined;
  };
  /** How many pulls may wait. */
  readonly waitingPulls: number;
  /** Bounds the input that waits. */
  readonly inbound: {
    open(refuse: (reason: WherryError) => void): { add(bytes: number): void };
  };
}

/** What each user and namespace has of this node, held to its limits and to a fair share. */
export class Tenants {
  /** By the bound that was met. */
  readonly refusals = { node_connections: 0, tenant_connections: 0, pulls: 0 };
  delayedMessages = 0;
  readonly waitingPulls: FairShare<AbortController>;
  /** For each tenant, how many requests and streams each of its sockets carries. */
  private readonly connections = new Map<string, Map<string, number>>();
  private readonly buckets = new LRUCache<string, Bucket>({
    maxSize: RATES.length * (LIMITS.users + LIMITS.namespaces),
    sizeCalculation: () => 1,
  });

  constructor(
    readonly commons: Commons,
    readonly limitsOf: (kind: TenantKind, name: string) => TenantLimits | null | undefined,
  ) {
    this.waitingPulls = new FairShare(commons.waitingPulls, (pull) => pull.abort());
  }

  useSocket(client: ClientInfo, party: Path): Release {
    const release = this.commons.sockets.use(client, party);
    if (release) return release;
    this.refusals.node_connections++;
    const message =
      'This node has no room for another connection of yours. Use another node, or close one.';
    throw new WherryError('REFUSED', message, { resource: 'connection' });
  }

  countConnection(kind: TenantKind, name: string, { address }: ClientInfo): Release {
    const key = `${kind} ${name}`;
    const sockets = this.connections.get(key) ?? new Map<string, number>();
    const uses = sockets.get(address) ?? 0;
    const max = this.limitsOf(kind, name)?.maxConnections || Infinity;
    if (uses === 0 && sockets.size >= max) {
      this.refusals.tenant_connections++;
      const message = `The ${kind} "${name}" has reached its limit of ${max} connections to this node.`;
      throw new WherryError('REFUSED', message, {
        resource: 'connection',
        field: 'maxConnections',
      });
    }
    this.connections.set(key, sockets.set(address, uses + 1));
    return () => {
      const left = sockets.get(address)! - 1;
      if (left > 0) sockets.set(address, left);
      else sockets.delete(address);
      if (sockets.size === 0) this.connections.delete(key);
    };
  }

  /** One for each rate that applies. Mostly none. */
  chargesFor(user: string, publishes: readonly Publish[]): Charge[] {
    const charges: Charge[] = [];
    for (const publish of publishes) {
      this.addCharges(charges, 'user', user, publish);
      const namespace = publish.destination.namespace || DEFAULT_NAMESPACE;
      this.addCharges(charges, 'namespace', namespace, publish);
    }
    return charges;
  }

  private addCharges(charges: Charge[], kind: TenantKind, name: string, publish: Publish): void {
    const limits = this.limitsOf(kind, name);
    if (!limits) return;
    for (const { field, unit, costOf } of RATES) {
      if (limits[field] === 0) continue;
      const key = `${field} ${kind} ${name}`;
      const bucket =
        this.buckets.get(key) ?? new Bucket(() => this.limitsOf(kind, name)?.[field] ?? 0);
      this.buckets.set(key, bucket);
      const at = charges.findIndex((charge) => charge.bucket === bucket);
      const cost = costOf(publish) + (charges[at]?.cost ?? 0);
      const refusal = (): WherryError =>
        new WherryError(
          'REFUSED',
          `The ${kind} "${name}" is over its limit of ${limits[field]} ${unit} a second. Try again shortly.`,
          { resource: 'rate', field },
        );
      charges[at < 0 ? charges.length : at] = { bucket, cost, refusal };
    }
  }
}

/** Bodies, attributes and keys. */
export function bytesOf({ messages }: Publish): number {
  let bytes = 0;
  for (const message of messages) {
    if (message instanceof EncodedMessage) {
      bytes += message.bytes.length;
      continue;
    }
    const { data, routingKey, orderingKey, deduplicationId, attributes, extras } = message;
    bytes += data.length + routingKey.length + orderingKey.length + deduplicationId.length;
    for (const key of message.extraRoutingKeys) bytes += key.length;
    for (const name in attributes) bytes += name.length + attributes[name]!.length;
    for (const name in extras) bytes += extras[name]!.length;
  }
  return bytes;
}
