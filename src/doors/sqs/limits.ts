import { KIB, MIB } from '../../model/limits.js';

/** AWS's limits, and this door's own bounds on requests. */
export const AWS_LIMITS = {
  messageBytes: MIB,
  defaultTopicMessageBytes: 256 * KIB,
  batchEntries: 10,
  messageAttributes: 10,
  visibilitySeconds: 43_200,
  delaySeconds: 900,
  waitSeconds: 20,
  deduplicationMs: 300_000,
  tags: 50,
  policyChars: 32 * KIB,
  filterPolicyBytes: 256 * KIB,
  traceHeaderChars: 4096,
  /** How long a send waits for a congested node before it is throttled. */
  congestionMs: 5000,
  filterKeys: 5,
  filterCombinations: 150,
  /** JSON can spend six bytes on each byte of a message. */
  requestBytes: 7 * MIB,
  queryParameters: 5000,
  clockSkewMs: 15 * 60_000,
} as const;
