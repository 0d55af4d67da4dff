import { Renew } from '#gen/state';
import type { BrokerCore } from '../broker/core.js';
import { EncodedMessage, fieldsOf } from '../model/encoded-message.js';
import { Message } from '#gen/api';
import type { Publish } from '../model/messaging.js';
import { DEFAULT_NAMESPACE } from '../model/names.js';
import { SLOT_BYTES } from '../state/backlog/slot.js';
import type { NamespaceState } from '../state/catalog/namespace-state.js';
import { findAllowance, heldBytes } from '../state/shards/allowances.js';
import type { Directory } from './catalog/directory.js';
import { LIMITS } from '../model/limits.js';
import { copiesByQuota } from '../state/queue/admission.js';

/** What a write may add, by namespace. */
export type Needs = ReadonlyMap<NamespaceState, number>;

/** What a shard keeps in hand for the copies that dead letters make, as a part of what it holds. */
const SPARE_SHARE = 1 / 64;
/** What all shards keep of the quota's room, for writes that cross a return on their way to the log. */
const IN_HAND_SHARE = 1 / 16;

/** A shard's part of each quota, as one of its members renews it. */
export class Allowances {
  /** What this member's writes under way may add. */
  private readonly promised = new Map<string, number>();
  /** What each namespace held at the last review. */
  private held = new Map<string, number>();

  constructor(
    private readonly shard: number,
    private readonly core: BrokerCore,
    private readonly directory: Directory,
  ) {}

  /** Undefined if no quota applies. Every filter is taken to pass. */
  needsOf(publishes: readonly Publish[]): Needs | undefined {
    const { catalog } = this.core.state;
    if (catalog.quotas === 0) return undefined;
    const needs = new Map<NamespaceState, number>();
    for (const { to, destination, messages } of publishes) {
      const ref = { namespace: destination.namespace || DEFAULT_NAMESPACE, name: destination.name };
      const topic = to === 'topic' ? catalog.findTopic(ref) : undefined;
      const direct = to === 'topic' ? undefined : catalog.findSubscription(ref);
      let [key, steps] = [undefined as string | undefined, 0];
      let copies = direct && copiesByQuota([direct]);
      for (const message of messages) {
        const isNewKey = message.routingKey !== key || message.extraRoutingKeys.length > 0;
        // This work is outside the budget of apply. Past a bound, the rest is taken to go as the last did.
        if (topic && isNewKey && steps < LIMITS.routingSteps) {
          const route = catalog.router.route(topic, message);
          [key, copies] = [message.routingKey, copiesByQuota(route.targets ?? [])];
          steps += route.steps;
        }
        for (const [space, count] of copies ?? [])
          needs.set(space, (needs.get(space) ?? 0) + count * bytesOf(message));
      }
    }
    return needs.size > 0 ? needs : undefined;
  }

  /** Call `release` when the write has ended. Undefined if there is room already, or none to be had. */
  promise(needs: Needs): Promise<unknown> | undefined {
    const renewals: Promise<void>[] = [];
    for (const [space, bytes] of needs) {
      const promised = (this.promised.get(space.name) ?? 0) + bytes;
      this.promised.set(space.name, promised);
      const wanted = heldBytes(this.core.state, space) + promised;
      // Apply refuses what has no room, so a failure here needs no word of its own.
      if (wanted > space.allowedBytes) renewals.push(this.ask(space, wanted).catch(() => {}));
    }
    return renewals.length > 0 ? Promise.all(renewals) : undefined;
  }

  release(needs: Needs): void {
    for (const [{ name }, bytes] of needs) {
      const left = this.promised.get(name)! - bytes;
      if (left === 0) this.promised.delete(name);
      else this.promised.set(name, left);
    }
  }

  /** Returns what a namespace that is not growing has to spare, and owns up to the rest. */
  async review(): Promise<void> {
    const { state } = this.core;
    if (state.catalog.quotas === 0) return;
    const before = this.held;
    this.held = new Map();
    for (const space of state.catalog.namespaces.values()) {
      if (space.maxBytes === 0) continue;
      const held = heldBytes(state, space);
      const room = Math.floor(Math.max(held * SPARE_SHARE, this.roomOf(space) * IN_HAND_SHARE));
      const isGrowing = held > (before.get(space.name) ?? -1) || this.promised.has(space.name);
      this.held.set(space.name, held);
      if (!isGrowing && space.allowedBytes > held + 2 * room) {
        const allowance = findAllowance(state, space.name, this.shard);
        await this.core.run('renew', new Renew({ allowance, room }));
      }
      await this.ask(space, 0);
    }
  }

  /** A shard's even share of what the quota would have left if this one returned all its spare. */
  private roomOf(space: NamespaceState): number {
    const { state, count } = this.directory;
    const inRoot = state.catalog.namespaces.get(space.name);
    if (!inRoot) return 0;
    const spare = space.allowedBytes - heldBytes(this.core.state, space);
    return (space.maxBytes - state.usedBytes(inRoot) + spare) / Math.max(1, count);
  }

  private async ask(space: NamespaceState, wanted: number): Promise<void> {
    const { directory, core, shard } = this;
    const own = findAllowance(core.state, space.name, shard);
    const used = heldBytes(core.state, space);
    let allowance = findAllowance(directory.state, space.name, shard);
    const inRoot = directory.state.catalog.namespaces.get(space.name);
    const has = allowance.granted - own.returned;
    const isFree = inRoot !== undefined && directory.state.usedBytes(inRoot) < inRoot.maxBytes;
    const isUntold = own.returned > allowance.returned || own.granted > allowance.granted;
    if (isUntold || used > has || (wanted > has && isFree))
      allowance = await directory.core.run('renew', new Renew({ allowance: own, used, wanted }));
    if (allowance.granted > own.granted) await core.run('renew', new Renew({ allowance }));
  }
}

function bytesOf(message: Message | EncodedMessage): number {
  const { deduplicationId } = fieldsOf(message);
  const length =
    message instanceof EncodedMessage ? message.bytes.length : Message.encode(message).len;
  return length + SLOT_BYTES + 2 * deduplicationId.length;
}
