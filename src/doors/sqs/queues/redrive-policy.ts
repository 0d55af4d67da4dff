import type { Subscription } from '#gen/api';
import { DeadLetterPolicy } from '#gen/api';
import { hasCode } from '../../../model/errors.js';
import { arnOf, nameInArn } from '../addresses.js';
import { invalidValue, objectIn } from '../attribute-values.js';
import type { Call } from '../call.js';
import { refTo } from '../call.js';
import { invalid, quote } from '../errors.js';
import { readExtra } from '../extras.js';
import { integerIn } from '../params.js';
import { isFifoQueue, QUEUE_EXTRA } from './queue.js';

const ALLOW = 'RedriveAllowPolicy';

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

export function checkRedriveAllowPolicy(policy: string): string {
  allowedSources(policy);
  return policy;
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
  const allowed = allowedSources(readExtra(target.extras, QUEUE_EXTRA)[ALLOW] ?? '');
  if (allowed !== 'all' && !allowed.includes(source.name)) {
    throw refuse(`has a ${ALLOW} that leaves this queue out`);
  }
}

function allowedSources(policy: string): string[] | 'all' {
  if (policy === '') return 'all';
  const { redrivePermission, sourceQueueArns: arns = [] } = objectIn(policy, ALLOW);
  if (!Array.isArray(arns) || arns.length > 10 || !arns.every((arn) => typeof arn === 'string')) {
    throw invalidValue(ALLOW, 'sourceQueueArns must be a list of up to 10 ARNs');
  }
  if (redrivePermission === 'byQueue') {
    return arns.map((arn) => nameInArn('sqs', arn, 'Each of sourceQueueArns'));
  }
  if (arns.length > 0) throw invalidValue(ALLOW, 'sourceQueueArns needs the permission byQueue');
  if (redrivePermission === 'allowAll') return 'all';
  if (redrivePermission === 'denyAll') return [];
  throw invalidValue(ALLOW, 'redrivePermission must be allowAll, denyAll or byQueue');
}
