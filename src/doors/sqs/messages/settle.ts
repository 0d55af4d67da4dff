import { Action, Guarantee, SettleOutcome } from '#gen/api';
import type { DeliveryRef } from '../../../model/ack-id.js';
import { hasCode } from '../../../model/errors.js';
import type { Call, Result } from '../call.js';
import { AwsError, invalid, missing } from '../errors.js';
import { AWS_LIMITS } from '../limits.js';
import type { Params } from '../params.js';
import { queueOf } from '../queues/queue.js';
import type { Outcome } from './batch.js';
import { batchEntries, batchResult, isGood, readEach, singleResult } from './batch.js';
import { parseHandle } from './receipt-handle.js';

interface Settlement {
  readonly delivery: DeliveryRef;
  /** The new visibility timeout. Without one, the message is deleted. */
  readonly timeoutMs?: number;
}

export async function deleteMessage(call: Call): Promise<void> {
  singleResult(await settle(call, readEach([call.params], readDeletion)));
}

export async function deleteMessageBatch(call: Call): Promise<Result> {
  const entries = batchEntries(call, 'Entries');
  return batchResult(call, entries, await settle(call, readEach(entries, readDeletion)));
}

export async function changeMessageVisibility(call: Call): Promise<void> {
  singleResult(await settle(call, readEach([call.params], readChange)));
}

export async function changeMessageVisibilityBatch(call: Call): Promise<Result> {
  const entries = batchEntries(call, 'Entries');
  return batchResult(call, entries, await settle(call, readEach(entries, readChange)));
}

function readDeletion(entry: Params): Settlement {
  return { delivery: parseHandle(entry.required('ReceiptHandle')).delivery };
}

function readChange(entry: Params): Settlement {
  const { delivery, receiveTime } = parseHandle(entry.required('ReceiptHandle'));
  const timeout = entry.integer('VisibilityTimeout', 0, AWS_LIMITS.visibilitySeconds);
  if (timeout === undefined) throw missing('VisibilityTimeout');
  const hidden = receiveTime === undefined ? 0 : Math.floor((Date.now() - receiveTime) / 1000);
  if (timeout > 0 && hidden + timeout > AWS_LIMITS.visibilitySeconds) {
    throw invalid('VisibilityTimeout must not reach past 12 hours after the message was received.');
  }
  return { delivery, timeoutMs: timeout * 1000 };
}

/** One command for each different timeout. */
async function settle(call: Call, entries: readonly Outcome<Settlement>[]): Promise<Outcome[]> {
  const { namespace, name, guarantee } = (await queueOf(call)).subscription;
  const isStrict = guarantee === Guarantee.GUARANTEE_EXACTLY_ONCE;
  const good = entries.filter(isGood);
  const outcomes = new Map<Settlement, AwsError | undefined>();
  const timeouts = new Set(good.map(({ timeoutMs }) => timeoutMs));
  await Promise.all(
    Array.from(timeouts, async (durationMs) => {
      const group = good.filter(({ timeoutMs }) => timeoutMs === durationMs);
      try {
        const exceptions = await call.broker.settle({
          subscription: { namespace, name },
          action: actionFor(durationMs, isStrict),
          deliveries: group.map(({ delivery }) => delivery),
          durationMs,
        });
        group.forEach((each, at) =>
          outcomes.set(each, failureOf(each, exceptions.get(at), isStrict)),
        );
      } catch (error) {
        // Another command may have worked, and then the whole call has not failed.
        if (timeouts.size === 1 || !hasCode(error, 'UNAVAILABLE', 'UNKNOWN', 'REFUSED'))
          throw error;
        for (const each of group) outcomes.set(each, AwsError.from(error));
      }
    }),
  );
  return entries.map((entry) => (isGood(entry) ? (outcomes.get(entry) ?? {}) : entry));
}

function actionFor(timeoutMs: number | undefined, isStrict: boolean): Action {
  if (timeoutMs === undefined) return Action.ACTION_ACK;
  if (timeoutMs === 0) return Action.ACTION_NACK;
  return isStrict ? Action.ACTION_EXTEND : Action.ACTION_RENEW;
}

function failureOf(
  { timeoutMs }: Settlement,
  outcome: SettleOutcome | undefined,
  isStrict: boolean,
): AwsError | undefined {
  switch (outcome) {
    case SettleOutcome.SETTLE_OUTCOME_FOREIGN:
      return new AwsError('ReceiptHandleIsInvalid', 'The receipt handle is from another queue.');
    case SettleOutcome.SETTLE_OUTCOME_GONE:
      // Only an exactly-once queue reports this of a delete, and SQS has no error for it.
      if (timeoutMs === undefined) return undefined;
      return invalid('Message does not exist or is not available for visibility timeout change.');
    case SettleOutcome.SETTLE_OUTCOME_STALE:
      if (isStrict) return invalid('The receipt handle has expired.');
      if (!timeoutMs) return undefined;
      return new AwsError('MessageNotInflight', 'The message has been received again since.');
    default:
      return undefined;
  }
}
