// Today's calls, as the commands that release 0.1 knows.
import { Action, Operator, type Predicate, type Subscription } from '#gen/api';
import type { ConsumerConfig } from '#gen/state';
import { LIMITS } from '../../model/limits.js';
import type { AtomicBatch, Settle } from '../../model/messaging.js';
import { needsUpgrade } from '../../model/feature-level.js';
import type { BrokerCore } from '../core.js';

export function lowerConfig(
  config: ConsumerConfig,
  settings: Subscription | undefined,
): ConsumerConfig {
  if (config.maxTotal !== null) throw needsUpgrade('maxTotal');
  if (config.holdKey !== null) throw needsUpgrade('holdKey');
  if (config.parked) throw needsUpgrade('parked');
  Object.assign(config, { token: 0, probed: false, alternates: false, pool: 0, poolMessages: 0 });
  config.client = null;
  if (!config.untimed || !settings?.consumerTimeoutMs) return config;
  const leaseMs = Math.min(settings.consumerTimeoutMs, LIMITS.leaseMs);
  return Object.assign(config, { untimed: false, leaseMs });
}

export function lowerSettle(core: BrokerCore, settle: Settle): Settle {
  if (settle.action === Action.ACTION_DEFER) throw needsUpgrade('defer');
  if (settle.strict) throw needsUpgrade('strict');
  if (settle.amendment) throw needsUpgrade('amendment');
  if (settle.action !== Action.ACTION_RETURN) return settle;
  const settings = core.localSettings(settle.subscription);
  const isFree = settings?.freeReturns && !settings.retry?.minBackoffMs;
  return { ...settle, action: isFree ? Action.ACTION_RELEASE : Action.ACTION_NACK };
}

export function lowerBatch(core: BrokerCore, batch: AtomicBatch): AtomicBatch {
  const isLive = ({ subscription, deliveries }: Settle): boolean =>
    core.localSettings(subscription)?.stamp?.id === deliveries[0]?.subscriptionId;
  const settles = batch.skipDeleted ? batch.settles.filter(isLive) : batch.settles;
  return {
    publisher: batch.publisher,
    publishes: batch.publishes.map((publish) => ({ ...publish, chain: undefined })),
    settles: settles.map((settle) => lowerSettle(core, settle)),
  };
}

export function checkLevel1Filter({ field, operator, operands }: Predicate): void {
  if (field !== '') throw needsUpgrade('filter.field');
  if (operator === Operator.OPERATOR_LIKE) throw needsUpgrade('filter.like');
  operands.forEach(checkLevel1Filter);
}
