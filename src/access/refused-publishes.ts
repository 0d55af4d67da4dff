import type { Logger } from 'pino';
import { PublishOutcome, PublishResult, Receipt, Refusal, RefusalCause } from '#gen/api';
import { hasCode, WherryError } from '../model/errors.js';
import type { Publish } from '../model/messaging.js';
import { DEFAULT_NAMESPACE, pathOf } from '../model/names.js';
import { type Guard, SEE } from './guard.js';

const LOG_INTERVAL_MS = 10_000;

const CAUSES = ['quota', 'full', 'disk', 'rate', 'message_size', 'routing_work', 'other'] as const;
type Cause = (typeof CAUSES)[number];

const CAUSE_OF_RECEIPT: Partial<Record<RefusalCause, Cause>> = {
  [RefusalCause.REFUSAL_CAUSE_FULL]: 'full',
  [RefusalCause.REFUSAL_CAUSE_QUOTA]: 'quota',
  [RefusalCause.REFUSAL_CAUSE_MESSAGE_SIZE]: 'message_size',
  [RefusalCause.REFUSAL_CAUSE_ROUTING_WORK]: 'routing_work',
};
const CAUSE_OF_RESOURCE: Partial<Record<string, Cause>> = {
  subscription: 'full',
  namespace: 'quota',
  disk: 'disk',
  rate: 'rate',
};

/** For a publisher who may not know the name of what refused. */
const NAMELESS: Partial<Record<Cause, string>> = {
  full: 'A subscription that the message would reach is full.',
  quota: 'A namespace that the message would reach is at its quota.',
  message_size: 'The message is too large for a subscription that it would reach.',
  routing_work: 'Routing the message takes more work than one message may.',
};

/** Counts and logs the messages that this node's clients have had turned away. */
export class RefusedPublishes {
  readonly counts = new Map<Cause, number>(CAUSES.map((cause) => [cause, 0]));
  private readonly logTimes = new Map<Cause, number>();

  constructor(private readonly logger: Logger) {}

  /** Gives the result as the guard's user may see it. */
  ofResult(guard: Guard, publish: Publish, result: PublishResult): PublishResult {
    if (result.exceptions.length === 0) return result;
    const exceptions = result.exceptions.map((receipt) => {
      if (receipt.outcome !== PublishOutcome.PUBLISH_OUTCOME_REFUSED) return receipt;
      const { refusal } = receipt;
      const cause = (refusal && CAUSE_OF_RECEIPT[refusal.cause]) ?? 'other';
      this.count(guard, publish, cause, 1, receipt.reason);
      if (!refusal || publish.to === 'subscription' || maySee(guard, cause, refusal))
        return receipt;
      const nameless = new Refusal({ cause: refusal.cause, limit: refusal.limit });
      return new Receipt({ ...receipt, reason: NAMELESS[cause], refusal: nameless });
    });
    return new PublishResult({ ...result, exceptions });
  }

  /** Gives the error as the guard's user may see it. */
  ofError(guard: Guard, publishes: readonly Publish[], error: unknown): unknown {
    if (!hasCode(error, 'REFUSED', 'TOO_LARGE')) return error;
    const { code, resource, field, message } = error;
    const tooLarge = resource === 'subscription' ? 'message_size' : undefined;
    const cause = code === 'REFUSED' ? CAUSE_OF_RESOURCE[resource] : tooLarge;
    if (!cause) return error;
    for (const publish of publishes)
      this.count(guard, publish, cause, publish.messages.length, message);
    const nameless = publishes.some(({ to }) => to === 'topic') && NAMELESS[cause];
    // An error does not say in a form that can be checked whose limit it was.
    if (!nameless || (!guard.isRevoked && guard.account.isAdmin)) return error;
    return new WherryError(code, nameless, { resource, field });
  }

  private count(
    guard: Guard,
    publish: Publish,
    cause: Cause,
    messages: number,
    reason: string,
  ): void {
    this.counts.set(cause, this.counts.get(cause)! + messages);
    const now = performance.now();
    if (now - (this.logTimes.get(cause) ?? -Infinity) < LOG_INTERVAL_MS) return;
    this.logTimes.set(cause, now);
    const { namespace, name } = publish.destination;
    const destination = pathOf({ namespace: namespace || DEFAULT_NAMESPACE, name });
    const user = guard.user || undefined;
    this.logger.warn({ cause, destination, user, reason }, 'publishes are being refused');
  }
}

function maySee(guard: Guard, cause: Cause, refusal: Refusal): boolean {
  if (guard.isRevoked) return false;
  if (cause === 'quota') return guard.mayIn(SEE, refusal.name);
  return cause === 'routing_work' ? guard.may(SEE, refusal) : guard.mayOnSubscription(SEE, refusal);
}
