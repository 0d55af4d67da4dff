// Translates between Google's subscription and the model's. The model's settings are the truth, so
// an update changes only what its mask names, and what another door set stays as it is.
import { DeadLetterPolicy, Guarantee, PushPolicy, RetryPolicy, Subscription } from '#gen/api';
import * as google from '#gen/google';
import type { Ref } from '../../model/names.js';
import { sameMessage } from '../../model/same-message.js';
import { invalid, precondition } from './errors.js';
import { Extra } from './extras.js';
import {
  checkedLabels,
  durationInRange,
  inRange,
  refuseCloudField,
  toDuration,
  toMs,
} from './fields.js';
import { DAY_MS, GOOGLE_LIMITS } from './limits.js';
import type { Setters } from './masks.js';
import { formatName, parseName } from './names.js';
import { checkedPushConfig, PUSH_FORMAT } from './push/config.js';

/**
 * Holds labels, the options of this door's push format, and how the filter, the retry policy and a
 * detached subscription's topic were spelt. A spelling shows only while the model agrees with it.
 */
export const SUBSCRIPTION_EXTRA = new Extra<google.Subscription>('pubsub', google.Subscription);

const DEFAULT_RETENTION_MS = 7 * DAY_MS;
const DEFAULT_ATTEMPTS = 5;
const DEFAULT_BACKOFF = { minBackoffMs: 10_000, maxBackoffMs: 600_000 };
/** Google slows a failing push down whatever the retry policy says. */
const PUSH_BACKOFF = { minBackoffMs: 100, maxBackoffMs: 60_000 };

export interface Draft {
  readonly model: Subscription;
  readonly extra: google.Subscription;
}

export function isExactlyOnce({ guarantee }: Subscription): boolean {
  return guarantee === Guarantee.GUARANTEE_EXACTLY_ONCE;
}

export function checkAttached(subscription: Subscription): void {
  if (!subscription.detached) return;
  throw precondition(`Subscription "${subscription.name}" is detached from its topic.`);
}

function backoffOf(policy: google.RetryPolicy | null, pushes: boolean): RetryPolicy {
  if (!policy) return new RetryPolicy(pushes ? PUSH_BACKOFF : {});
  const floor = pushes ? PUSH_BACKOFF.minBackoffMs : 0;
  const atLeastFloor = (duration: google.Duration | null): number =>
    Math.max(floor, duration ? toMs(duration) : 0);
  return new RetryPolicy({
    minBackoffMs: atLeastFloor(policy.minimumBackoff),
    maxBackoffMs: atLeastFloor(policy.maximumBackoff),
  });
}

function toRetryPolicy({ minBackoffMs, maxBackoffMs }: typeof DEFAULT_BACKOFF): google.RetryPolicy {
  return new google.RetryPolicy({
    minimumBackoff: toDuration(minBackoffMs),
    maximumBackoff: toDuration(maxBackoffMs),
  });
}

/** The model's back-off, as it was spelt here if that comes to the same. */
function retryPolicyOf({ model, extra }: Draft): google.RetryPolicy | null {
  const retry = model.retry ?? new RetryPolicy();
  const spelling = [extra.retryPolicy, null].find((policy) =>
    sameMessage(RetryPolicy, retry, backoffOf(policy, Boolean(model.push))),
  );
  return spelling === undefined ? toRetryPolicy(retry) : spelling;
}

function checkedRetryPolicy(policy: google.RetryPolicy): google.RetryPolicy {
  const read = (field: string, duration: google.Duration | null, fallback: number): number =>
    duration ? durationInRange(field, duration, GOOGLE_LIMITS.backoffMs) : fallback;
  const maxBackoffMs = read('maximum_backoff', policy.maximumBackoff, DEFAULT_BACKOFF.maxBackoffMs);
  const defaultMin = Math.min(DEFAULT_BACKOFF.minBackoffMs, maxBackoffMs);
  const minBackoffMs = read('minimum_backoff', policy.minimumBackoff, defaultMin);
  if (minBackoffMs > maxBackoffMs) throw invalid('minimum_backoff is above maximum_backoff.');
  return toRetryPolicy({ minBackoffMs, maxBackoffMs });
}

function pushConfigOf({ model, extra }: Draft): google.PushConfig {
  const details = model.push?.format === PUSH_FORMAT ? extra.pushConfig : null;
  return new google.PushConfig({ ...details, pushEndpoint: model.push?.url });
}

function setPush(wanted: google.PushConfig | null, draft: Draft): void {
  const { model, extra } = draft;
  const config = checkedPushConfig(wanted, extra.pushConfig);
  extra.retryPolicy = retryPolicyOf(draft);
  extra.pushConfig = config && new google.PushConfig({ ...config, pushEndpoint: '' });
  model.push =
    config && new PushPolicy({ ...model.push, url: config.pushEndpoint, format: PUSH_FORMAT });
  model.retry = backoffOf(extra.retryPolicy, config !== null);
}

export function deadLetterTopicOf({ deadLetterPolicy }: google.Subscription): Ref | undefined {
  const topic = deadLetterPolicy?.deadLetterTopic;
  return topic ? parseName('topics', topic) : undefined;
}

function setDeadLetterTopic(wanted: google.Subscription, { model }: Draft): void {
  const topic = deadLetterTopicOf(wanted);
  const maxAttempts = model.deadLetter?.maxAttempts || DEFAULT_ATTEMPTS;
  model.deadLetter = topic
    ? new DeadLetterPolicy({ namespace: topic.namespace, topic: topic.name, maxAttempts })
    : null;
}

/** The target may be one that only another door can name. */
function setMaxAttempts({ deadLetterPolicy }: google.Subscription, { model }: Draft): void {
  const attempts = deadLetterPolicy?.maxDeliveryAttempts ?? 0;
  if (model.deadLetter) {
    const { deliveryAttempts: range } = GOOGLE_LIMITS;
    const maxAttempts = inRange('max_delivery_attempts', attempts || DEFAULT_ATTEMPTS, range);
    model.deadLetter = new DeadLetterPolicy({ ...model.deadLetter, maxAttempts });
  } else if (attempts !== 0) {
    throw invalid('dead_letter_policy needs a dead_letter_topic.');
  }
}

/** In the order in which a new subscription needs them. */
export const SETTERS = {
  labels(wanted, { extra }) {
    extra.labels = checkedLabels(wanted.labels);
  },
  enable_exactly_once_delivery(wanted, { model }) {
    model.guarantee = wanted.enableExactlyOnceDelivery
      ? Guarantee.GUARANTEE_EXACTLY_ONCE
      : Guarantee.GUARANTEE_AT_LEAST_ONCE;
  },
  ack_deadline_seconds(wanted, { model }) {
    const seconds = wanted.ackDeadlineSeconds || (isExactlyOnce(model) ? 60 : 10);
    model.ackDeadlineMs =
      1000 * inRange('ack_deadline_seconds', seconds, GOOGLE_LIMITS.ackDeadlineSeconds);
  },
  retain_acked_messages(wanted, { model }) {
    model.retainAcked = wanted.retainAckedMessages;
  },
  message_retention_duration({ messageRetentionDuration: duration }, { model }) {
    model.retentionMs = duration
      ? durationInRange('message_retention_duration', duration, GOOGLE_LIMITS.retentionMs)
      : DEFAULT_RETENTION_MS;
    model.retainWithTopics = true;
  },
  expiration_policy({ expirationPolicy: policy }, { model }) {
    model.idleExpiryMs = policy?.ttl
      ? durationInRange('expiration_policy.ttl', policy.ttl, GOOGLE_LIMITS.expiryMs)
      : 0;
  },
  dead_letter_policy(wanted, draft) {
    setDeadLetterTopic(wanted, draft);
    setMaxAttempts(wanted, draft);
  },
  retry_policy({ retryPolicy }, { model, extra }) {
    extra.retryPolicy = retryPolicy && checkedRetryPolicy(retryPolicy);
    model.retry = backoffOf(extra.retryPolicy, Boolean(model.push));
  },
  push_config: (wanted, draft) => setPush(wanted.pushConfig, draft),
  bigquery_config: (wanted) => refuseCloudField('bigquery_config', wanted.bigqueryConfig),
  bigtable_config: (wanted) => refuseCloudField('bigtable_config', wanted.bigtableConfig),
  cloud_storage_config: (wanted) =>
    refuseCloudField('cloud_storage_config', wanted.cloudStorageConfig),
  message_transforms: (wanted) =>
    refuseCloudField('message_transforms', wanted.messageTransforms.length),
} satisfies Setters<google.Subscription, Draft>;

export const UPDATE_SETTERS: Setters<google.Subscription, Draft> = {
  ...SETTERS,
  'dead_letter_policy.dead_letter_topic': setDeadLetterTopic,
  'dead_letter_policy.max_delivery_attempts': setMaxAttempts,
};

/** A copy of `current`, changed by `change`. */
export function revised(current: Subscription, change: (draft: Draft) => void): Subscription {
  const model = new Subscription({ ...current });
  const extra = SUBSCRIPTION_EXTRA.read(current);
  change({ model, extra });
  if (model.push && isExactlyOnce(model)) {
    throw invalid(
      'Exactly-once delivery is for pull subscriptions, and cannot go with push_config.',
    );
  }
  if (model.push) checkAttached(current);
  const lifeChanged =
    model.idleExpiryMs !== current.idleExpiryMs || model.retentionMs !== current.retentionMs;
  if (lifeChanged && model.idleExpiryMs > 0 && model.idleExpiryMs < model.retentionMs) {
    throw invalid('expiration_policy.ttl is below message_retention_duration (7 days by default).');
  }
  model.extras = SUBSCRIPTION_EXTRA.write(current, extra);
  return model;
}

/** All but what depends on its topic. */
export function toGoogleSubscription(model: Subscription): google.Subscription {
  const extra = SUBSCRIPTION_EXTRA.read(model);
  const { deadLetter, idleExpiryMs, retentionMs } = model;
  return new google.Subscription({
    ...extra,
    name: formatName('subscriptions', model),
    detached: model.detached,
    state: google.Subscription.State.ACTIVE,
    pushConfig: pushConfigOf({ model, extra }),
    retryPolicy: retryPolicyOf({ model, extra }),
    ackDeadlineSeconds: Math.ceil(model.ackDeadlineMs / 1000),
    retainAckedMessages: model.retainAcked,
    messageRetentionDuration: retentionMs > 0 ? toDuration(retentionMs) : null,
    enableMessageOrdering: model.ordered,
    enableExactlyOnceDelivery: isExactlyOnce(model),
    expirationPolicy: new google.ExpirationPolicy({
      ttl: idleExpiryMs > 0 ? toDuration(idleExpiryMs) : null,
    }),
    deadLetterPolicy: deadLetter?.topic
      ? new google.DeadLetterPolicy({
          deadLetterTopic: formatName('topics', {
            namespace: deadLetter.namespace || model.namespace,
            name: deadLetter.topic,
          }),
          maxDeliveryAttempts: deadLetter.maxAttempts,
        })
      : null,
  });
}
