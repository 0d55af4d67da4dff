import { randomUUID } from 'node:crypto';
import { Binding, Predicate, Subscription, TopicKind } from '#gen/api';
import * as google from '#gen/google';
import type { Broker } from '../../model/broker.js';
import type { Ref } from '../../model/names.js';
import { sameMessage } from '../../model/same-message.js';
import type { Handlers } from './calls.js';
import { alreadyExists, ifVisible, invalid } from './errors.js';
import { refuseCloudField, required, toDuration } from './fields.js';
import { compileFilter } from './filter.js';
import { Mask } from './masks.js';
import { DELETED_TOPIC, formatName, parseName, parseNewName, parseProject } from './names.js';
import { pageOptions, tokenOf } from './paging.js';
import {
  deadLetterTopicOf,
  revised,
  SETTERS,
  toGoogleSubscription,
  UPDATE_SETTERS,
} from './subscription-settings.js';

export const subscriptionHandlers = {
  async CreateSubscription(wanted, { broker }) {
    return describe(broker, await create(broker, wanted));
  },

  async GetSubscription({ subscription }, { broker }) {
    return describe(broker, await broker.getSubscription(parseName('subscriptions', subscription)));
  },

  async UpdateSubscription({ subscription, updateMask }, { broker }) {
    const wanted = required('subscription', subscription);
    const ref = parseName('subscriptions', wanted.name);
    const mask = new Mask(UPDATE_SETTERS, updateMask);
    if (mask.touches('dead_letter_policy'))
      await checkDeadLetterTopic(broker, mask.merge(wanted, new google.Subscription()));
    const updated = await broker.updateSubscription(ref, (current) =>
      revised(current, (draft) => mask.apply(wanted, draft, toGoogleSubscription(current))),
    );
    return describe(broker, updated);
  },

  async ModifyPushConfig({ subscription, pushConfig }, { broker }) {
    const wanted = new google.Subscription({ pushConfig });
    await broker.updateSubscription(parseName('subscriptions', subscription), (current) =>
      revised(current, (draft) => SETTERS.push_config(wanted, draft)),
    );
    return new google.Empty();
  },

  async ListSubscriptions(request, { broker }) {
    const page = await broker.listSubscriptions(
      parseProject(request.project),
      pageOptions(request),
    );
    return new google.ListSubscriptionsResponse({
      subscriptions: await Promise.all(
        page.items.map((view) => describe(broker, view.subscription)),
      ),
      nextPageToken: tokenOf(page.next),
    });
  },

  async DeleteSubscription({ subscription }, { broker }) {
    await broker.deleteSubscription(parseName('subscriptions', subscription));
    return new google.Empty();
  },

  // Each step can be repeated, so a retry finishes a detach that was cut short.
  async DetachSubscription(request, { broker }) {
    const subscription = parseName('subscriptions', request.subscription);
    const [first] = await broker.listBindings({ subscription }, { asSettings: true });
    await broker.updateSubscription(subscription, (current) =>
      revised(current, (draft) => {
        SETTERS.push_config(new google.Subscription(), draft);
        draft.model.detached = true;
        draft.model.retainAcked = false;
        if (first) draft.extra.topic = formatName('topics', sourceOf(first));
      }),
    );
    const bindings = await broker.listBindings({ subscription }, { asSettings: true });
    // One that has taken its name meanwhile must keep its bindings and its messages.
    if ((await broker.getSubscription(subscription)).detached) {
      const unbinding = bindings.map((binding) => broker.unbind(binding));
      await Promise.all([...unbinding, broker.purge(subscription)]);
    }
    return new google.DetachSubscriptionResponse();
  },
} satisfies Partial<Handlers>;

function sourceOf({ namespace, topic }: Binding): Ref {
  return { namespace, name: topic };
}

/** As of the last read through this node. */
async function firstBinding(broker: Broker, subscription: Ref): Promise<Binding | undefined> {
  return (
    await ifVisible(broker.listBindings({ subscription }, { cached: true, asSettings: true }))
  )?.[0];
}

export async function topicOf(broker: Broker, subscription: Ref): Promise<Ref | undefined> {
  const binding = await firstBinding(broker, subscription);
  return binding && sourceOf(binding);
}

async function checkDeadLetterTopic(broker: Broker, wanted: google.Subscription): Promise<void> {
  const topic = deadLetterTopicOf(wanted);
  if (topic) await broker.getTopic(topic);
}

async function create(broker: Broker, wanted: google.Subscription): Promise<Subscription> {
  const source = parseName('topics', wanted.topic);
  const ref = wanted.name
    ? parseNewName('subscriptions', wanted.name)
    : { namespace: source.namespace, name: `subscription-${randomUUID()}` };
  refuseCloudField('tags', Object.keys(wanted.tags).length);
  if (wanted.detached) throw invalid('detached cannot be set: call DetachSubscription.');
  const filter = compileFilter(wanted.filter);
  const { enableMessageOrdering: ordered } = wanted;
  const fixed = new Subscription({
    ...ref,
    ordered,
    rewindKeys: ordered,
    isolateLastAttempt: false,
  });
  const subscription = revised(fixed, (draft) => {
    draft.extra.filter = wanted.filter;
    for (const set of Object.values(SETTERS)) set(wanted, draft);
  });

  const [{ kind }] = await Promise.all([
    broker.getTopic(source),
    checkDeadLetterTopic(broker, wanted),
  ]);
  const key = kind === TopicKind.TOPIC_KIND_PATTERN ? '#' : '';
  const binding = new Binding({ namespace: source.namespace, topic: source.name, key, filter });
  const { resource, created } = await broker.createSubscription(subscription, {
    ifExists: 'keep',
    bindings: [binding],
  });
  if (!created) throw alreadyExists(wanted.name);
  return resource;
}

async function describe(broker: Broker, model: Subscription): Promise<google.Subscription> {
  const described = toGoogleSubscription(model);
  const binding = await firstBinding(broker, model);
  const spelt = compileFilter(described.filter);
  if (spelt && !sameMessage(Predicate, spelt, binding?.filter)) described.filter = '';
  if (!binding) {
    described.topic = (model.detached && described.topic) || DELETED_TOPIC;
    return described;
  }
  const source = sourceOf(binding);
  described.topic = formatName('topics', source);
  const topic = await ifVisible(broker.getTopic(source, { cached: true }));
  if (topic?.retentionMs) described.topicMessageRetentionDuration = toDuration(topic.retentionMs);
  return described;
}
