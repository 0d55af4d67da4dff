import { Binding } from '#gen/api';
import type { Broker, ListOptions, Page, QueueBroker } from '../model/broker.js';
import type { ClusterControl } from '../model/cluster.js';
import { LIMITS } from '../model/limits.js';
import type { PublisherSequence } from '../model/messaging.js';
import type { Ref } from '../model/names.js';
import type { UserControl } from '../model/users.js';
import { CONSUME, type Guard, MANAGE, PUBLISH, SEE } from './guard.js';
import { guardCluster, guardUsers } from './guarded-controls.js';

type Args<Method extends keyof Broker> = Broker[Method] extends (...args: infer Given) => unknown
  ? Given
  : never;
type Returns<Method extends keyof Broker> = Broker[Method] extends (...args: never) => infer Result
  ? Result
  : never;

const wasCreated = ({ created }: { readonly created: boolean }): boolean => created;

/** The one place where permissions are checked: every door's every call passes through here. */
export class GuardedBroker implements Broker {
  readonly user: string;
  readonly homeNamespace: string;

  constructor(
    private readonly inner: QueueBroker,
    private readonly guard: Guard,
    private readonly allUsers: UserControl,
  ) {
    this.user = guard.user;
    this.homeNamespace = guard.account.user.homeNamespace;
  }

  get cluster(): ClusterControl {
    return guardCluster(this.guard, this.inner.cluster);
  }

  get users(): UserControl {
    return guardUsers(this.guard, this.allUsers);
  }

  get featureLevel(): number {
    return this.inner.featureLevel;
  }

  get congestion(): Promise<void> | undefined {
    return this.inner.congestion;
  }

  async publish(...[publish]: Args<'publish'>): Returns<'publish'> {
    this.guard.needToPublish(publish);
    return this.inner.publish(this.ownNumbers(publish));
  }

  async commit(...[batch]: Args<'commit'>): Returns<'commit'> {
    for (const publish of batch.publishes) this.guard.needToPublish(publish);
    for (const { subscription } of batch.settles)
      this.guard.needOnSubscription(CONSUME, subscription);
    return this.inner.commit(this.ownNumbers(batch));
  }

  async pull(...[subscription, options]: Args<'pull'>): Returns<'pull'> {
    this.guard.needOnSubscription(CONSUME, subscription);
    return this.inner.pull(subscription, options);
  }

  async consume(...[subscription, options]: Args<'consume'>): Returns<'consume'> {
    this.guard.needOnSubscription(CONSUME, subscription);
    return this.inner.consume(subscription, options);
  }

  /** An ack ID of another subscription than the one named does nothing. */
  async settle(...[settle]: Args<'settle'>): Returns<'settle'> {
    this.guard.needOnSubscription(CONSUME, settle.subscription);
    return this.inner.settle(settle);
  }

  async createTopic(...[topic, options]: Args<'createTopic'>): Returns<'createTopic'> {
    this.guard.needForTopic(topic);
    return this.guard.logged(
      'createTopic',
      topic,
      this.inner.createTopic(topic, options),
      wasCreated,
    );
  }

  async getTopic(...[topic, options]: Args<'getTopic'>): Returns<'getTopic'> {
    this.guard.need(SEE, topic);
    return this.inner.getTopic(topic, options);
  }

  listTopics(...[namespace, options]: Args<'listTopics'>): Returns<'listTopics'> {
    return this.visible(
      namespace,
      options,
      (page) => this.inner.listTopics(namespace, page),
      (topic) => topic,
    );
  }

  async updateTopic(...[topic, change]: Args<'updateTopic'>): Returns<'updateTopic'> {
    this.guard.need(MANAGE, topic);
    const updated = this.inner.updateTopic(topic, (current) => {
      const next = change(current);
      this.guard.needForTopic(next, current);
      return next;
    });
    return this.guard.logged('updateTopic', topic, updated);
  }

  async deleteTopic(...[topic, options]: Args<'deleteTopic'>): Returns<'deleteTopic'> {
    this.guard.need(MANAGE, topic);
    return this.guard.logged('deleteTopic', topic, this.inner.deleteTopic(topic, options));
  }

  async createSubscription(
    ...[subscription, options]: Args<'createSubscription'>
  ): Returns<'createSubscription'> {
    const { namespace, name } = subscription;
    this.guard.needForSubscription(subscription);
    for (const binding of options?.bindings ?? []) {
      this.guard.needForBinding(
        new Binding({
          namespace: binding.namespace || namespace,
          topic: binding.topic,
          subscription: name,
          targetNamespace: namespace || 'default',
        }),
      );
    }
    return this.guard.logged(
      'createSubscription',
      subscription,
      this.inner.createSubscription(subscription, options),
      wasCreated,
    );
  }

  async getSubscription(
    ...[subscription, options]: Args<'getSubscription'>
  ): Returns<'getSubscription'> {
    this.guard.needOnSubscription(SEE, subscription);
    return this.inner.getSubscription(subscription, options);
  }

  /** Errors and stuck keys tell of the messages, so a mere publisher gets the counts alone. */
  async describeSubscription(
    ...[subscription]: Args<'describeSubscription'>
  ): Returns<'describeSubscription'> {
    this.guard.needOnSubscription(SEE, subscription);
    const description = await this.inner.describeSubscription(subscription);
    if (
      !this.guard.mayOnSubscription(CONSUME, subscription) &&
      !this.guard.may(MANAGE, subscription)
    ) {
      Object.assign(description.diagnosis, { consumers: [], stuckKeys: [], errors: [] });
    }
    return description;
  }

  listSubscriptions(
    ...[namespace, options]: Args<'listSubscriptions'>
  ): Returns<'listSubscriptions'> {
    return this.visible(
      namespace,
      options,
      (page) => this.inner.listSubscriptions(namespace, page),
      (view) => view.subscription,
    );
  }

  async updateSubscription(
    ...[subscription, change]: Args<'updateSubscription'>
  ): Returns<'updateSubscription'> {
    this.guard.needOnSubscription(MANAGE, subscription);
    const updated = this.inner.updateSubscription(subscription, (current) => {
      const next = change(current);
      this.guard.needForSubscription(next, current);
      return next;
    });
    return this.guard.logged('updateSubscription', subscription, updated);
  }

  async deleteSubscription(
    ...[subscription, options]: Args<'deleteSubscription'>
  ): Returns<'deleteSubscription'> {
    this.guard.needOnSubscription(MANAGE, subscription);
    return this.guard.logged(
      'deleteSubscription',
      subscription,
      this.inner.deleteSubscription(subscription, options),
    );
  }

  async bind(binding: Binding): Returns<'bind'> {
    this.guard.needForBinding(binding);
    return this.guard.logged('bind', describe(binding), this.inner.bind(binding), Boolean);
  }

  async unbind(binding: Binding): Returns<'unbind'> {
    this.guard.needForBinding(binding);
    return this.guard.logged('unbind', describe(binding), this.inner.unbind(binding), Boolean);
  }

  async changeBinding(...[binding, change]: Args<'changeBinding'>): Returns<'changeBinding'> {
    this.guard.needForBinding(binding);
    const changed = this.inner.changeBinding(binding, change);
    return this.guard.logged('changeBinding', describe(binding), changed);
  }

  /** A binding shows to whoever may see its target. */
  async listBindings(...[of, options]: Args<'listBindings'>): Returns<'listBindings'> {
    if ('namespace' in of) this.guard.needIn(SEE, of.namespace);
    else if ('topic' in of) this.guard.need(SEE, of.topic);
    else this.guard.needOnSubscription(SEE, of.subscription);
    const bindings = await this.inner.listBindings(of, options);
    return bindings.filter((each) =>
      this.maySee({
        namespace: each.targetNamespace,
        name: each.subscription || each.targetTopic,
      }),
    );
  }

  async peek(...[subscription, options]: Args<'peek'>): Returns<'peek'> {
    this.guard.needOnSubscription(CONSUME, subscription);
    return this.inner.peek(subscription, options);
  }

  async purge(...[subscription, options]: Args<'purge'>): Returns<'purge'> {
    this.guard.needOnSubscription(CONSUME, subscription);
    return this.guard.logged('purge', subscription, this.inner.purge(subscription, options));
  }

  /** A seek can bring in what a topic or snapshot kept from before the subscription was bound. */
  async seek(...[subscription, target]: Args<'seek'>): Returns<'seek'> {
    this.guard.needOnSubscription(CONSUME, subscription);
    if ('snapshot' in target) this.guard.need(CONSUME, target.snapshot);
    for (const { namespace, topic: name } of await this.inner.listBindings({ subscription })) {
      const topic = await this.inner.getTopic({ namespace, name }, { cached: true });
      if (topic.retentionMs > 0) this.guard.need(CONSUME, topic);
    }
    return this.guard.logged('seek', subscription, this.inner.seek(subscription, target));
  }

  async redrive(...[subscription, options = {}]: Args<'redrive'>): Returns<'redrive'> {
    this.guard.needOnSubscription(CONSUME, subscription);
    if (options.targetSubscription)
      this.guard.need(PUBLISH, {
        namespace: subscription.namespace,
        name: options.targetSubscription,
      });
    const scopes = this.guard.account.scopesOf(PUBLISH);
    return this.guard.logged(
      'redrive',
      subscription,
      this.inner.redrive(subscription, { ...options, scopes }),
    );
  }

  async cancelRedrive(subscription: Ref): Returns<'cancelRedrive'> {
    this.guard.needOnSubscription(CONSUME, subscription);
    return this.guard.logged('cancelRedrive', subscription, this.inner.cancelRedrive(subscription));
  }

  async createSnapshot(...[snapshot, options]: Args<'createSnapshot'>): Returns<'createSnapshot'> {
    this.guard.need(MANAGE, snapshot);
    this.guard.needOnSubscription(CONSUME, {
      namespace: snapshot.subscriptionNamespace || snapshot.namespace,
      name: snapshot.subscription,
    });
    return this.guard.logged(
      'createSnapshot',
      snapshot,
      this.inner.createSnapshot(snapshot, options),
      wasCreated,
    );
  }

  async getSnapshot(snapshot: Ref): Returns<'getSnapshot'> {
    this.guard.need(SEE, snapshot);
    return this.inner.getSnapshot(snapshot);
  }

  listSnapshots(...[namespace, options]: Args<'listSnapshots'>): Returns<'listSnapshots'> {
    return this.visible(
      namespace,
      options,
      (page) => this.inner.listSnapshots(namespace, page),
      (snapshot) => snapshot,
    );
  }

  async updateSnapshot(...[snapshot, change]: Args<'updateSnapshot'>): Returns<'updateSnapshot'> {
    this.guard.need(MANAGE, snapshot);
    return this.guard.logged(
      'updateSnapshot',
      snapshot,
      this.inner.updateSnapshot(snapshot, change),
    );
  }

  async deleteSnapshot(snapshot: Ref): Returns<'deleteSnapshot'> {
    this.guard.need(MANAGE, snapshot);
    return this.guard.logged('deleteSnapshot', snapshot, this.inner.deleteSnapshot(snapshot));
  }

  async listNamespaces(): Returns<'listNamespaces'> {
    return (await this.inner.listNamespaces()).filter(({ name }) => this.guard.mayIn(SEE, name));
  }

  async setNamespace(...[namespace]: Args<'setNamespace'>): Returns<'setNamespace'> {
    this.guard.needAdmin();
    this.guard.needIn(MANAGE, namespace.name);
    return this.guard.logged('setNamespace', namespace.name, this.inner.setNamespace(namespace));
  }

  async getDocument(...[document, options]: Args<'getDocument'>): Returns<'getDocument'> {
    this.guard.need(SEE, ownerOf(document));
    return this.inner.getDocument(document, options);
  }

  listDocuments(...[namespace, kind, options]: Args<'listDocuments'>): Returns<'listDocuments'> {
    return this.visible(
      namespace,
      options,
      (page) => this.inner.listDocuments(namespace, kind, page),
      (name) => ({ namespace, name }),
    );
  }

  async changeDocument(...[document, change]: Args<'changeDocument'>): Returns<'changeDocument'> {
    this.guard.need(MANAGE, ownerOf(document));
    return this.guard.logged(
      `change ${document.kind}`,
      document,
      this.inner.changeDocument(document, change),
    );
  }

  close(): Promise<void> {
    return this.inner.close();
  }

  /** A listing must not give away the name of another user's private subscription. */
  private maySee(ref: Ref): boolean {
    return this.guard.mayOnSubscription(SEE, ref);
  }

  /** One user cannot use up, or read the outcomes of, another's batch numbers. */
  private ownNumbers<Batch extends { readonly publisher?: PublisherSequence }>(
    batch: Batch,
  ): Batch {
    const { publisher } = batch;
    if (!publisher?.id || this.user === '') return batch;
    return { ...batch, publisher: { ...publisher, id: `${this.user}\n${publisher.id}` } };
  }

  /** A page of what the user may see. Even the name to go on after is one of those. */
  private async visible<Item>(
    namespace: string,
    options: ListOptions = {},
    list: (options: ListOptions) => Promise<Page<Item>>,
    refOf: (item: Item) => Ref,
  ): Promise<Page<Item>> {
    this.guard.needIn(SEE, namespace);
    if (this.guard.may(MANAGE, { namespace, name: '*' })) return list(options);
    const limit = Math.min(options.limit || Infinity, LIMITS.pageSize);
    const items: Item[] = [];
    let { after } = options;
    do {
      const page = await list({ ...options, after, limit: undefined });
      items.push(...page.items.filter((item) => this.maySee(refOf(item))));
      after = page.next;
    } while (after !== '' && items.length <= limit);
    return {
      items: items.slice(0, limit),
      next: items.length > limit ? refOf(items[limit - 1]!).name : '',
    };
  }
}

/** A document named `a@b` is a part of `a`, and has its permissions. */
function ownerOf({ namespace, name }: Ref): Ref {
  return { namespace, name: name.split('@', 1)[0]! };
}

function describe({ namespace, topic, subscription, targetTopic }: Binding): Ref {
  return { namespace, name: `${topic} -> ${subscription || targetTopic}` };
}
