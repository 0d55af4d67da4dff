import type { Subscription } from '#gen/api';
import { DeadLetterPolicy } from '#gen/api';
import { hasCode } from '../../../model/errors.js';
import { arnOf, nameInArn } from '../addresses.js';
import { objectIn } from '../attribute-values.js';
import type { Call } from '../call.js';
import { refTo } from '../call.js';
import { invalid, quote } from '../errors.js';
import { integerIn } from '../params.js';
import { isFifoQueue } from './queue.js';

export function deadLetterPolicyOf(redrivePolicy: string): DeadLetterPolicy | null {
  const policy = redrivePolicy === '' ? {} : objectIn(redrivePolicy, 'RedrivePolicy');
  if (Object.keys(policy).length === 0) return null;
  const { deadLetterTargetArn, maxReceiveCount } = policy;
  if (typeof deadLetterTargetArn !== 'string') {
    throw invalid('RedrivePolicy must contain deadLetterTargetArn.');
  }
  const maxAttempts = integerIn(maxReceiveCount, 1, 1000);
  if (!maxAttempts) throw invalid('RedrivePolicy must contain a maxReceiveCount from 1 to 1000.');
  const subscription = nameInArn('sqs', deadLetterTargetArn, 'deadLetterTargetArn');
  return new DeadLetterPolicy({ subscription, maxAttempts });
}

/** The queue of the same namespace that takes this one's dead letters. */
export function deadLetterQueueOf({ deadLetter, namespace }: Subscription): string | undefined {
  if (!deadLetter?.subscription) return undefined;
  return (deadLetter.namespace || namespace) === namespace ? deadLetter.subscription : undefined;
}

export function redrivePolicyOf(queue: Subscription, region: string): string | undefined {
  const target = deadLetterQueueOf(queue);
  if (target === undefined) return undefined;
  return JSON.stringify({
    deadLetterTargetArn: arnOf('sqs', region, target),
    maxReceiveCount: queue.deadLetter?.maxAttempts,
  });
}

/** Checks that the queue which `redrivePolicy` names can take the dead letters of `source`. */
export async function checkDeadLetterQueue(
  call: Call,
  source: Subscription,
  redrivePolicy = '',
): Promise<void> {
  const name = deadLetterPolicyOf(redrivePolicy)?.subscription;
  if (name === undefined) return;
  const refuse = (reason: string): Error =>
    invalid(`The dead-letter target ${quote(name)} of RedrivePolicy ${reason}.`);
  if (name === source.name) throw refuse('is the queue itself');
  const target = await call.broker.getSubscription(refTo(call, name)).catch((error: unknown) => {
    throw hasCode(error, 'NOT_FOUND') ? refuse('does not exist') : error;
  });
  if (isFifoQueue(target) !== isFifoQueue(source)) {
    throw refuse('must be of the same kind as its source, FIFO or standard');
  }
}
