import type { ConsumeStart, Subscription } from '#gen/api';
import type { Broker } from '../../model/broker.js';
import { DEFAULTS } from '../../model/defaults.js';
import type { Ref } from '../../model/names.js';
import { checkedBindings, checkEffective } from './effective-settings.js';
import { invalid, located } from './operation.js';

/** A shorter lease would end before it could be renewed, and its message would come again without end. */
const LEASE_MS_MIN = 100;

/** The subscription that a consumer names, which it may have asked to create. */
export async function subscriptionFor(
  broker: Broker,
  ref: Ref,
  { create, bindings, resume }: ConsumeStart,
): Promise<Subscription> {
  if (create === null) {
    if (bindings.length > 0) throw invalid('bindings', 'Bindings are made only with "create".');
    return broker.getSubscription(ref);
  }
  if (resume === null) {
    checkEffective(create);
    await checkedBindings(broker, bindings, ref.namespace);
  }
  const { resource } = await broker.createSubscription(Object.assign(create, ref), {
    // Its settings may have been changed since the consumer first came.
    ifExists: resume === null ? 'match' : 'keep',
    bindings: bindings.map((binding) => located(binding, 'binding', ref.namespace)),
  });
  return resource;
}

/** An ack deadline of 1 hides a pulled message for no time, which has no meaning on a stream. */
export function streamLeaseMs({ leaseMs }: ConsumeStart, { ackDeadlineMs }: Subscription): number {
  const fallback = ackDeadlineMs === 1 ? DEFAULTS.ackDeadlineMs : ackDeadlineMs;
  return Math.max(LEASE_MS_MIN, leaseMs || fallback);
}
