import type { Client } from '../client/types/client.js';
import type { SubscriptionDescription } from '../client/types/info.js';
import type { SubscriptionSettings } from '../client/types/settings.js';
import { note } from './output.js';

export function missingTargetWarning({ name, settings }: SubscriptionDescription): string {
  const { topic, subscription, namespace, routingKey } = settings.deadLetter ?? {};
  const target = `${namespace ? `${namespace}/` : ''}${topic ?? subscription ?? routingKey}`;
  return `Warning: the dead-letter ${topic ? 'topic' : 'subscription'} "${target}" of ${name} does not exist. Until it does, failed messages are parked.`;
}

/** A target may be made later, so one that is missing is no error. */
export async function warnOfMissingTarget(
  client: Client,
  name: string,
  { deadLetter }: SubscriptionSettings,
): Promise<void> {
  if (!deadLetter) return;
  const description = await client.describeSubscription(name);
  if (description.deadLetterTargetMissing) note(missingTargetWarning(description));
}
