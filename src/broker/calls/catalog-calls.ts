import { Binding, type Diagnosis, Subscription, Topic, TopicKind } from '#gen/api';
import { CreateSubscription, Delete, Rebind, Take, ConsumerConfig } from '#gen/state';
import type {
  QueueBroker,
  Change,
  Created,
  CreateOptions,
  ListOptions,
  Page,
  ReadOptions,
  SubscriptionView,
} from '../../model/broker.js';
import { checkAtMost, checkWhole, invalid } from '../../model/checks.js';
import { unless, WherryError } from '../../model/errors.js';
import { needsUpgrade } from '../../model/feature-level.js';
import { DEFAULT_NAMESPACE, type Ref } from '../../model/names.js';
import { identityOf, type ResolvedBinding } from '../../state/catalog/topic-node.js';
import type { Queue } from '../../state/queue/queue.js';
import { checkOwner } from '../../state/state.js';
import { checkLevel1Filter } from '../format-1/commands.js';
import {
  checkMatches,
  completeBinding,
  completeRef,
  completeSubscription,
  completeTopic,
} from '../settings.js';
import { diagnose } from '../diagnosis/index.js';
import { viewOf } from '../views.js';
import { nameOf } from '../write-encoding.js';

import { BacklogCalls } from './backlog-calls.js';
import type { OptionsOf } from './resource-calls.js';
import { ownSettings } from '../../model/policies.js';

const BINDINGS_PER_CREATE = 100;

/** A connection's calls on topics, subscriptions and bindings. */
export abstract class CatalogCalls extends BacklogCalls {
  /** The connection is about to own something. */
  protected abstract becomeOwner(): void;
  protected abstract checkPush(settings: Subscription): void;

  async createTopic(
    given: Topic,
    { ifExists = 'match' }: CreateOptions = {},
  ): Promise<Created<Topic>> {
    const topic = completeTopic(given);
    const { resource, created } = await this.sequencer.run('createTopic', this.storedTopic(topic));
    const current = this.sequencer.core.migration.topic(resource);
    if (!created && ifExists === 'match') checkMatches('topic', given, topic, ownSettings(current));
    return { resource: current, created };
  }

  async getTopic(topic: Ref, options?: ReadOptions): Promise<Topic> {
    return this.lookUp(options, ({ catalog }) =>
      this.sequencer.core.migration.topic(catalog.topic(completeRef('topic', topic)).settings),
    );
  }

  listTopics(namespace: string, options?: ListOptions): Promise<Page<Topic>> {
    return this.list(
      namespace,
      options,
      (space) => space.topics,
      (topic) => this.sequencer.core.migration.topic(topic.settings),
    );
  }

  updateTopic(topic: Ref, change: Change<Topic>): Promise<Topic> {
    return this.update(
      'topic',
      () => this.getTopic(topic).then(ownSettings),
      (current) => completeTopic(change(current)),
      async (next, authority) => {
        const stored = await this.sequencer.run('updateTopic', this.storedTopic(next), authority);
        return stored && this.sequencer.core.migration.topic(stored);
      },
    );
  }

  async deleteTopic(topic: Ref, { ifUnused }: OptionsOf<'deleteTopic'> = {}): Promise<void> {
    await this.sequencer.run('deleteTopic', new Delete({ name: nameOf('topic', topic), ifUnused }));
  }

  async createSubscription(
    given: Subscription,
    options: OptionsOf<'createSubscription'> = {},
  ): Promise<Created<Subscription>> {
    const { ifExists = 'match', bindings = [], startTime, scopes, creator } = options;
    const { core } = this.sequencer;
    const subscription = completeSubscription(given);
    const { namespace, name } = subscription;
    this.checkPush(subscription);
    this.checkDeadLetterSource(subscription, core.localSettings(subscription));
    checkWhole('startTime', startTime, 0, Number.MAX_SAFE_INTEGER);
    checkAtMost('bindings', 'The request', bindings.length, BINDINGS_PER_CREATE, 'bindings');
    const target = { subscription: name, targetTopic: '', targetNamespace: namespace };
    const bound = bindings.map((binding) =>
      completeBinding(
        new Binding({ ...binding, namespace: binding.namespace || namespace, ...target }),
      ),
    );
    if (subscription.exclusive) this.becomeOwner();
    for (const binding of bound) this.checkBinding(binding);
    const stored = this.storedSubscription(subscription);
    const command = new CreateSubscription({ subscription: stored, bindings: bound, startTime });
    if (startTime !== undefined) {
      const topics = bound.map(({ namespace, topic }) => ({ namespace, name: topic }));
      command.scopes = this.replayScopes(topics, scopes);
    }
    if (creator && !core.isLevel1)
      Object.assign(command, { creator: creator.name, creatorLimit: creator.maxSubscriptions });
    const declared = await this.sequencer.run('createSubscription', command);
    const { created, missingBinding, job } = declared;
    const resource = core.migration.subscription(declared.resource);
    if (job) await this.sequencer.core.jobEnded(job);
    if (created || ifExists === 'keep') return { resource, created };
    checkMatches('subscription', given, subscription, ownSettings(resource));
    if (!missingBinding) return { resource, created };
    const message = `The subscription "${name}" exists already with another topic, key or filter. Bind it to "${missingBinding.topic}", or use another name.`;
    throw new WherryError('CONFLICT', message, { resource: 'subscription', field: 'topic' });
  }

  async getSubscription(
    subscription: Ref,
    options?: OptionsOf<'getSubscription'>,
  ): Promise<Subscription> {
    const { core, connection } = this.sequencer;
    const authority = options?.renew ? this.sequencer.authority() : null;
    const settings = await this.lookUp(options, ({ catalog }) => {
      const queue = catalog.subscription(completeRef('subscription', subscription));
      if (options?.asUser) checkOwner(queue, { session: core.replica.session, connection });
      return core.migration.subscription(queue.settings);
    });
    if (!options?.renew || settings.idleExpiryMs === 0) return settings;
    // A pull of nothing is a use. One that is turned away shows that the subscription has a consumer.
    const take = new Take({
      subscription: nameOf('subscription', settings),
      config: new ConsumerConfig(),
    });
    await unless(this.sequencer.run('take', take, authority), 'LOCKED', 'PRECONDITION');
    return settings;
  }

  describeSubscription(
    subscription: Ref,
  ): Promise<SubscriptionView & { readonly diagnosis: Diagnosis }> {
    const { core } = this.sequencer;
    return this.lookUp({}, (state) => {
      const queue = state.catalog.served(completeRef('subscription', subscription));
      const view = this.viewOf(queue);
      return { ...view, diagnosis: diagnose(core, queue, view) };
    });
  }

  listSubscriptions(namespace: string, options?: ListOptions): Promise<Page<SubscriptionView>> {
    return this.list(
      namespace,
      options,
      (space) => space.subscriptions,
      (queue) => this.viewOf(queue),
    );
  }

  updateSubscription(subscription: Ref, change: Change<Subscription>): Promise<Subscription> {
    return this.update(
      'subscription',
      () => this.getSubscription(subscription).then(ownSettings),
      (current) => this.changedSubscription(current, change),
      async (next, authority) => {
        const command = this.storedSubscription(next);
        const stored = await this.sequencer.run('updateSubscription', command, authority);
        return stored && this.sequencer.core.migration.subscription(stored);
      },
    );
  }

  async deleteSubscription(
    subscription: Ref,
    { ifUnused, ifEmpty }: OptionsOf<'deleteSubscription'> = {},
  ): Promise<number> {
    return this.sequencer.run(
      'deleteSubscription',
      new Delete({ name: nameOf('subscription', subscription), ifUnused, ifEmpty }),
    );
  }

  async bind(binding: Binding): Promise<boolean> {
    return this.sequencer.run('bind', this.checkBinding(completeBinding(binding)));
  }

  async unbind(binding: Binding): Promise<boolean> {
    return this.sequencer.run('unbind', completeBinding(binding));
  }

  async changeBinding(
    binding: Binding,
    change: Change<Binding | undefined>,
  ): Promise<Binding | undefined> {
    const named = completeBinding(binding);
    const topic = { namespace: named.namespace, name: named.topic };
    const identity = identityOf(named);
    const { sequencer } = this;
    const authority = sequencer.authority();
    for (;;) {
      const link = await this.lookUp({}, ({ catalog }) => catalog.topic(topic).links.get(identity));
      const changed = change(link?.binding);
      if (changed === link?.binding) return changed;
      const next = changed && this.checkBinding(completeBinding(changed));
      if (next && identityOf(next) !== identity)
        throw invalid('binding', 'its ends and name are fixed');
      if (sequencer.core.isLevel1) await sequencer.run(next ? 'bind' : 'unbind', next ?? named);
      else {
        const command = new Rebind({ binding: next ?? named, id: link?.id, removes: !next });
        if (!(await sequencer.run('rebind', command, authority))) continue;
      }
      return next;
    }
  }

  listBindings(
    of: Parameters<QueueBroker['listBindings']>[0],
    options?: ReadOptions,
  ): Promise<Binding[]> {
    return this.lookUp(options, ({ catalog }) => {
      let links: ResolvedBinding[];
      if ('topic' in of) links = [...catalog.topic(completeRef('topic', of.topic)).links.values()];
      else if ('subscription' in of)
        links = [...catalog.subscription(completeRef('subscription', of.subscription)).incoming];
      else
        links = [
          ...(catalog.namespaces.get(of.namespace || DEFAULT_NAMESPACE)?.topics.values() ?? []),
        ].flatMap((topic) => [...topic.links.values()]);
      return links.map(({ binding }) => binding);
    });
  }

  protected changedSubscription(current: Subscription, change: Change<Subscription>): Subscription {
    const next = completeSubscription(change(current));
    this.checkPush(next);
    this.checkDeadLetterSource(next, current);
    // Whoever sets a limit on attempts expects it to end a loop of returns too.
    const limitOf = ({ deadLetter }: Subscription): number => deadLetter?.maxAttempts ?? 0;
    if (current.freeReturns && limitOf(next) !== limitOf(current)) next.freeReturns = false;
    return next;
  }

  private viewOf(queue: Queue): SubscriptionView {
    return viewOf(queue, this.sequencer.core.migration.subscription(queue.settings));
  }

  private storedTopic(topic: Topic): Topic {
    const { migration, isLevel1, state } = this.sequencer.core;
    if (isLevel1 && topic.kind === TopicKind.TOPIC_KIND_HASH) throw needsUpgrade('kind');
    this.disk.check(Topic.encode(topic).len, !state.catalog.findTopic(topic));
    return migration.topicToStore(topic, isLevel1);
  }

  private storedSubscription(settings: Subscription): Subscription {
    const { migration, isLevel1, state } = this.sequencer.core;
    this.disk.check(Subscription.encode(settings).len, !state.catalog.findSubscription(settings));
    return migration.subscriptionToStore(settings, isLevel1);
  }

  private checkBinding(binding: Binding): Binding {
    if (binding.filter && this.sequencer.core.isLevel1) checkLevel1Filter(binding.filter);
    const topic = { namespace: binding.namespace, name: binding.topic };
    const links = this.sequencer.core.state.catalog.findTopic(topic)?.links;
    this.disk.check(Binding.encode(binding).len, !links?.has(identityOf(binding)));
    return binding;
  }

  private checkDeadLetterSource(next: Subscription, current: Subscription | undefined): void {
    const { namespace = '', subscription: name = '' } = next.deadLetter ?? {};
    if (
      name === '' ||
      (current?.deadLetter?.subscription === name && current.deadLetter.namespace === namespace)
    )
      return;
    const sources = this.sequencer.core.localSettings({ namespace, name })?.deadLetterSources;
    if (sources && !(namespace === next.namespace && sources.subscriptions.includes(next.name)))
      throw invalid(
        'deadLetter',
        `subscription "${name}" does not take dead letters from "${next.name}"`,
      );
  }
}
