import { type Death, DeathReason } from '#gen/api';

/** As RabbitMQ spells them. */
export const DEATH_REASON_WORDS: Record<DeathReason, string> = {
  [DeathReason.DEATH_REASON_UNSPECIFIED]: 'rejected',
  [DeathReason.DEATH_REASON_REJECTED]: 'rejected',
  [DeathReason.DEATH_REASON_ATTEMPTS]: 'delivery_limit',
  [DeathReason.DEATH_REASON_EXPIRED]: 'expired',
  [DeathReason.DEATH_REASON_OVERFLOW]: 'maxlen',
};

export function firstDeath(deaths: readonly Death[]): Death {
  return deaths.reduce((oldest, death) => (death.time <= oldest.time ? death : oldest));
}

/** What Pub/Sub's clients find on a dead letter. */
export function sourceAttributes(last: Death): Record<string, string> {
  return {
    CloudPubSubDeadLetterSourceDeliveryCount: String(last.attempts),
    CloudPubSubDeadLetterSourceSubscription: last.subscription,
    CloudPubSubDeadLetterSourceSubscriptionProject: last.namespace,
    CloudPubSubDeadLetterSourceTopicPublishTime: new Date(last.publishTime)
      .toISOString()
      .replace('Z', '+00:00'),
  };
}

/** A dead letter's attributes as filters see them: with all that any door would add. */
export function withDeathAttributes(
  attributes: Readonly<Record<string, string>>,
  deaths: readonly Death[],
): Record<string, string> {
  const headers = (which: string, death: Death): Record<string, string> => ({
    [`x-${which}-death-reason`]: DEATH_REASON_WORDS[death.reason],
    [`x-${which}-death-queue`]: death.subscription,
    [`x-${which}-death-exchange`]: death.topic,
  });
  // A message that was published again keeps the first death that it names.
  return {
    ...headers('first', firstDeath(deaths)),
    ...attributes,
    ...headers('last', deaths[0]!),
    ...sourceAttributes(deaths[0]!),
  };
}
