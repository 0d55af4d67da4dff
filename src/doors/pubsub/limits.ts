import { KIB, LIMITS, MIB } from '../../model/limits.js';

const MINUTE_MS = 60_000;
export const DAY_MS = 86_400_000;

export interface Range {
  readonly min: number;
  readonly max: number;
}

/** Google's limits, which are lower than the model's. */
export const GOOGLE_LIMITS = {
  publishMessages: 1000,
  publishBytes: 10_000_000,
  attributes: 100,
  attributeKeyBytes: 256,
  attributeValueBytes: 1024,
  orderingKeyBytes: 1024,
  labels: 64,
  filterBytes: 256,
  pullMessages: 1000,
  pullWaitMs: 20_000,
  schemaRevisions: 20,
  policyBytes: 64 * KIB,
  pageSize: { min: 0, max: 1000 },
  ackDeadlineSeconds: { min: 10, max: 600 },
  modifiedDeadlineSeconds: { min: 0, max: 600 },
  deliveryAttempts: { min: 5, max: 100 },
  retentionMs: { min: 10 * MINUTE_MS, max: 31 * DAY_MS },
  backoffMs: { min: 0, max: 10 * MINUTE_MS },
  expiryMs: { min: DAY_MS, max: LIMITS.durationMs },
} as const;

export const DOOR_LIMITS = {
  /** Some clients take no response over 4 MiB. One larger message still goes out, alone. */
  responseBytes: 3 * MIB,
  /** Unary calls cannot be left unread, so past this a node refuses publishes and clients back off. */
  unconfirmedBytes: 4 * LIMITS.unconfirmedBytes,
  /** The largest publish in base64, with room for its JSON. */
  restBodyBytes: 16 * MIB,
  /** Some clients drop a call whose trailers pass 8 KiB. */
  verdictBytes: 5 * KIB,
  /** Enough for the 1,000 ack IDs that Java's client sends at once. */
  javaVerdictBytes: 60 * KIB,
} as const;
