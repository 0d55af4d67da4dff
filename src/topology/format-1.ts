// An export of release 0.1 holds some settings only in the extras of their doors.
import { Stamp, type Subscription, type Topic } from '#gen/api';
import { KEPT_UNLESS_NAMED } from '../client/settings/changes.js';
import { subscriptionSettingsOf, toSubscription } from '../client/settings/subscription.js';
import { topicSettingsOf, toTopic } from '../client/settings/topic.js';
import type { SubscriptionSettings, TopicSettings } from '../client/types/settings.js';
import { DOOR_MIGRATIONS } from '../doors/format-1/index.js';
import type { Ref } from '../model/names.js';

/** Whatever differs from its declaration may have been edited. */
const stamp = new Stamp({ version: 2 });

/** It has extras, and names none of the settings that have since left them. */
export function looksLikeFormat1(settings: object): boolean {
  return KEPT_UNLESS_NAMED.filter((key) => key in settings).join() === 'extras';
}

export function liftTopic(ref: Ref, settings: TopicSettings): TopicSettings {
  if (!looksLikeFormat1(settings)) return settings;
  let topic: Topic = Object.assign(toTopic(settings, ref.name), ref, { stamp });
  for (const migration of DOOR_MIGRATIONS) topic = migration.topic?.lift(topic) ?? topic;
  const lifted = topicSettingsOf(topic);
  // The file may be for another cluster, where the same schema has another id.
  delete lifted.schema?.id;
  return lifted;
}

export function liftSubscription(ref: Ref, settings: SubscriptionSettings): SubscriptionSettings {
  if (!looksLikeFormat1(settings)) return settings;
  let queue: Subscription = Object.assign(toSubscription(settings, ref.name), ref, { stamp });
  for (const migration of DOOR_MIGRATIONS) queue = migration.subscription?.lift(queue) ?? queue;
  return {
    ...subscriptionSettingsOf(queue),
    ...('paused' in settings && { paused: settings.paused }),
  };
}
