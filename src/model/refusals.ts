import { type Refusal, RefusalCause } from '#gen/api';
import { WherryError } from './errors.js';

/** What a refusal says to people. Rows hold only its facts, so this may be reworded. */
export function reasonOf({ cause, name, limit }: Refusal): string {
  switch (cause) {
    case RefusalCause.REFUSAL_CAUSE_QUOTA:
      return `Namespace "${name}" has used its quota of ${limit} bytes. Let it drain, or raise the quota.`;
    case RefusalCause.REFUSAL_CAUSE_MESSAGE_SIZE:
      return `Subscription "${name}" takes bodies of at most ${limit} bytes.`;
    case RefusalCause.REFUSAL_CAUSE_ROUTING_WORK:
      return `Testing the message against the bindings of topic "${name}" takes more than ${limit} steps. Make the message, or their filters and patterns, smaller.`;
    default:
      return `Subscription "${name}" is full. Let it drain, or raise its limit.`;
  }
}

/** Whether the same message may be taken later. */
export function isPassing({ cause }: Refusal): boolean {
  return cause === RefusalCause.REFUSAL_CAUSE_FULL || cause === RefusalCause.REFUSAL_CAUSE_QUOTA;
}

/** For a call that a refusal fails whole. */
export function refusalError(refusal: Refusal): WherryError {
  const message = `Nothing was done. ${reasonOf(refusal)}`;
  if (!isPassing(refusal)) return new WherryError('TOO_LARGE', message, { field: 'data' });
  const isQuota = refusal.cause === RefusalCause.REFUSAL_CAUSE_QUOTA;
  return new WherryError('REFUSED', message, { resource: isQuota ? 'namespace' : 'subscription' });
}
