import { isDeepStrictEqual } from 'node:util';
import type { Subscription } from '#gen/api';
import { DeadLetterSources } from '#gen/api';
import { arnOf, nameInArn } from '../addresses.js';
import { invalidValue, objectIn } from '../attribute-values.js';
import { AwsError } from '../errors.js';
import { readExtra } from '../extras.js';
import { QUEUE_EXTRA } from './queue.js';

const NAME = 'RedriveAllowPolicy';

/** Gives null for a policy that allows all. */
export function deadLetterSourcesOf(policy: string): DeadLetterSources | null {
  if (policy === '') return null;
  const { redrivePermission, sourceQueueArns: arns = [] } = objectIn(policy, NAME);
  if (!Array.isArray(arns) || arns.length > 10 || !arns.every((arn) => typeof arn === 'string')) {
    throw invalidValue(NAME, 'sourceQueueArns must be a list of up to 10 ARNs');
  }
  if (arns.length > 0 && redrivePermission !== 'byQueue') {
    throw invalidValue(NAME, 'sourceQueueArns needs the permission byQueue');
  }
  if (redrivePermission === 'allowAll') return null;
  if (redrivePermission !== 'byQueue' && redrivePermission !== 'denyAll') {
    throw invalidValue(NAME, 'redrivePermission must be allowAll, denyAll or byQueue');
  }
  const subscriptions = arns.map((arn) => nameInArn('sqs', arn, 'Each of sourceQueueArns'));
  return new DeadLetterSources({ subscriptions });
}

/** For a policy from the extras, where a native client can write anything. */
export function storedSourcesOf(policy = ''): DeadLetterSources | null {
  try {
    return deadLetterSourcesOf(policy);
  } catch (error) {
    if (error instanceof AwsError) return null;
    throw error;
  }
}

/** As the client spelled it, unless another door has changed the setting since. Empty for none. */
export function redriveAllowPolicyOf(queue: Subscription, region: string): string {
  const names = queue.deadLetterSources?.subscriptions;
  const spelled = readExtra(queue.extras, QUEUE_EXTRA)[NAME] ?? '';
  if (isDeepStrictEqual(storedSourcesOf(spelled)?.subscriptions, names)) return spelled;
  if (!names) return '';
  if (names.length === 0) return JSON.stringify({ redrivePermission: 'denyAll' });
  const sourceQueueArns = names.map((name) => arnOf('sqs', region, name));
  return JSON.stringify({ redrivePermission: 'byQueue', sourceQueueArns });
}
