import type { Subscription, Topic } from '#gen/api';
import { WherryError } from './errors.js';

/** The highest level that this release can apply. Any change to the results of apply needs a new one. */
export const FEATURE_LEVEL = 2;

/** For what cannot take effect while a member still runs release 0.1. */
export function needsUpgrade(field: string, what = `The setting ${field}`): WherryError {
  const message = `${what} can be used once every node has been upgraded.`;
  return new WherryError('PRECONDITION', message, { field });
}

/** The settings of a subscription that format 1 left to the doors. */
export const LIFTED_SUBSCRIPTION_FIELDS = [
  'maxMessageBytes',
  'consumerTimeoutMs',
  'detached',
  'rotateKeys',
  'retroactiveDelay',
  'deduplicateByContent',
  'deduplicatePerKey',
  'deduplicateRouted',
  'freeReturns',
  'pullWaitMs',
  'deadLetterSources',
  'label',
  'deduplicateByExternalId',
  'parkExpired',
] as const;

/** The settings that format 1 has no field for. */
export const NEW_SUBSCRIPTION_FIELDS = [
  ...LIFTED_SUBSCRIPTION_FIELDS,
  'placement',
  'policy',
] as const;

export const NEW_TOPIC_FIELDS = [
  'partitions',
  'retentionBytes',
  'compact',
  'compactionLagMs',
  'tombstoneRetentionMs',
  'brokerTimestamps',
  'schema',
  'deduplicateByContent',
  'deduplicateByExternalId',
  'deduplicatePerKey',
  'maxMessageBytes',
  'hashAttribute',
  'policy',
] as const;

/**
 * Format 1 has no field for some settings, and a door kept those in its extras. Both functions give
 * their argument back if they have nothing to change, and never change it.
 */
export interface ExtrasMigration<Resource> {
  /** For a resource of format 1: a copy with the fields that its extras stand for. */
  lift(resource: Resource): Resource;
  /** While the cluster is still at level 1: a copy with the extras that its fields stand for. */
  lower?(resource: Resource): Resource;
}

export interface DoorMigration {
  readonly topic?: ExtrasMigration<Topic>;
  readonly subscription?: ExtrasMigration<Subscription>;
}
