import { status } from '@grpc/grpc-js';
import { Action, SettleOutcome } from '#gen/api';
import * as google from '#gen/google';
import { parseAckId } from '../../model/ack-id.js';
import type { Broker } from '../../model/broker.js';
import { tryParse, type WherryError } from '../../model/errors.js';
import type { SettleResult } from '../../model/messaging.js';
import type { Ref } from '../../model/names.js';
import type { Call, Handlers } from './calls.js';
import { invalid, PubSubError, quoted } from './errors.js';
import { inRange } from './fields.js';
import { DOOR_LIMITS, GOOGLE_LIMITS } from './limits.js';
import { parseName } from './names.js';
import { isExactlyOnce } from './subscription-settings.js';

const FAILED = 'PERMANENT_FAILURE_INVALID_ACK_ID';
const REPEAT = 'TRANSIENT_FAILURE_ACK_ID';
/** What protobuf adds to one entry of a map. */
const ENTRY_BYTES = 6;

/** Acks or, given a deadline, modifies it. A deadline of zero is a nack. */
export function settle(
  broker: Broker,
  subscription: Ref,
  ackIds: readonly string[],
  seconds?: number,
  lazy = false,
): Promise<SettleResult> {
  const deliveries = ackIds.map(parseAckId);
  if (seconds === undefined) {
    return broker.settle({ subscription, deliveries, action: Action.ACTION_ACK, lazy });
  }
  if (inRange('The ack deadline', seconds, GOOGLE_LIMITS.modifiedDeadlineSeconds) === 0) {
    return broker.settle({ subscription, deliveries, action: Action.ACTION_NACK });
  }
  const durationMs = seconds * 1000;
  return broker.settle({ subscription, deliveries, action: Action.ACTION_EXTEND, durationMs });
}

export const settleHandlers: Handlers<'Acknowledge' | 'ModifyAckDeadline'> = {
  Acknowledge: (request, call) => settleUnary(call, request),
  ModifyAckDeadline: (request, call) => settleUnary(call, request, request.ackDeadlineSeconds),
};

async function settleUnary(
  { broker, userAgent }: Call,
  { subscription, ackIds }: google.AcknowledgeRequest,
  seconds?: number,
): Promise<google.Empty> {
  const ref = parseName('subscriptions', subscription);
  if (ackIds.length === 0) throw invalid('ack_ids must hold at least one ack ID.');
  const exactlyOnce = isExactlyOnce(await broker.getSubscription(ref, { cached: true }));
  // Exactly-once clients want a verdict on each ID, so there a malformed one fails only itself.
  const sent = exactlyOnce ? ackIds.filter(isAckId) : ackIds;
  const outcomes = sent.length > 0 ? await settle(broker, ref, sent, seconds) : new Map();
  if (outcomes.size === 0 && sent.length === ackIds.length) return new google.Empty();

  if (exactlyOnce) {
    const done = new Set(sent.filter((_, index) => !outcomes.has(index)));
    const failed = new Set(ackIds.filter((ackId) => !done.has(ackId)));
    if (failed.size > 0) throw exactlyOnceFailure([...failed], [...done], userAgent);
  }
  const foreign = foreignAckId(sent, outcomes);
  if (foreign) throw foreign;
  return new google.Empty();
}

export function foreignAckId(
  ackIds: readonly string[],
  outcomes: SettleResult,
): WherryError | undefined {
  for (const [index, outcome] of outcomes) {
    if (outcome !== SettleOutcome.SETTLE_OUTCOME_FOREIGN) continue;
    return invalid(`Ack ID ${quoted(ackIds[index] ?? '')} belongs to another subscription.`);
  }
  return undefined;
}

function isAckId(ackId: string): boolean {
  return tryParse(() => parseAckId(ackId)) !== undefined;
}

/**
 * Most clients give an ID that has no verdict the status of the call. So the good ones, though done,
 * are marked for a repeat, which succeeds. Where the verdicts do not all fit in a trailer, the status
 * itself is one that asks for a repeat, and failures are listed first.
 * Java's client alone takes an ID with no verdict as done, so it must be told of every failure.
 */
function exactlyOnceFailure(failed: string[], done: string[], userAgent: string): PubSubError {
  const isJava = userAgent.includes('grpc-java');
  const verdicts = [
    ...failed.map((ackId) => [ackId, FAILED] as const),
    ...(isJava ? [] : done).map((ackId) => [ackId, REPEAT] as const),
  ];
  const limit = isJava ? DOOR_LIMITS.javaVerdictBytes : DOOR_LIMITS.verdictBytes;
  let bytes = 0;
  const listed = verdicts.filter(([ackId, verdict]) => {
    bytes += Buffer.byteLength(ackId) + verdict.length + ENTRY_BYTES;
    return bytes <= limit;
  });
  const canProgress = listed.length > 0 && listed.length < verdicts.length;
  return new PubSubError(
    canProgress ? status.ABORTED : status.INVALID_ARGUMENT,
    `${failed.length} of the ack IDs are invalid or have expired.`,
    new google.ErrorInfo({
      reason: 'EXACTLY_ONCE_ACKID_FAILURE',
      domain: 'pubsub.googleapis.com',
      metadata: Object.fromEntries(listed),
    }),
  );
}
