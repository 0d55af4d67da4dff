// Today's calls, as the commands that release 0.1 knows.
import { Action, type Subscription } from '#gen/api';
import type { Terms } from '#gen/state';
import { LIMITS } from '../../model/limits.js';
import type { AtomicBatch, Settle } from '../../model/messaging.js';
import type { Core } from '../core.js';

export function lowerTerms(terms: Terms, settings: Subscription | undefined): Terms {
  Object.assign(terms, { token: 0, probed: false, alternates: false, pool: 0, poolMessages: 0 });
  if (!terms.untimed || !settings?.consumerTimeoutMs) return terms;
  const leaseMs = Math.min(settings.consumerTimeoutMs, LIMITS.leaseMs);
  return Object.assign(terms, { untimed: false, leaseMs });
}

export function lowerSettle(core: Core, settle: Settle): Settle {
  if (settle.action !== Action.ACTION_RETURN) return settle;
  const settings = core.localSettings(settle.subscription);
  const isFree = settings?.freeReturns && !settings.retry?.minBackoffMs;
  return { ...settle, action: isFree ? Action.ACTION_RELEASE : Action.ACTION_NACK };
}

export function lowerBatch(core: Core, batch: AtomicBatch): AtomicBatch {
  const isLive = ({ subscription, deliveries }: Settle): boolean =>
    core.localSettings(subscription)?.stamp?.id === deliveries[0]?.subscriptionId;
  const settles = batch.skipDeleted ? batch.settles.filter(isLive) : batch.settles;
  return {
    publisher: batch.publisher,
    publishes: batch.publishes.map((publish) => ({ ...publish, chain: undefined })),
    settles: settles.map((settle) => lowerSettle(core, settle)),
  };
}
