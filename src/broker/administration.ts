import {
  Binding,
  MessageState,
  Namespace,
  type Diagnosis,
  type Redrive,
  type Snapshot,
  type Subscription,
  type Topic,
} from '#gen/api';
import { CreateSubscription, Delete, Document, Name, Purge, Seek, StartRedrive } from '#gen/state';
import type {
  QueueBroker,
  Change,
  Created,
  CreateOptions,
  DocumentRef,
  ListOptions,
  Page,
  ReadOptions,
  SeekTarget,
  SubscriptionView,
} from '../model/broker.js';
import { checkEnum, checkRate, checkWhole, invalid, tooLarge } from '../model/checks.js';
import { WherryError } from '../model/errors.js';
import { LIMITS } from '../model/limits.js';
import type { PeekedMessage } from '../model/messaging.js';
import { checkName, checkNamespace, DEFAULT_NAMESPACE, type Ref } from '../model/names.js';
import { findDocument, readDocument } from '../state/catalog/documents.js';
import type { NameMap } from '../state/catalog/name-map.js';
import type { Space } from '../state/catalog/space.js';
import { identityOf, type Link } from '../state/catalog/topic-node.js';
import { checkOwner, type World } from '../state/world.js';
import type { Channel } from './channel.js';
import {
  checkMatches,
  checkUnchanged,
  completeBinding,
  completeRef,
  completeSnapshot,
  completeSubscription,
  completeTopic,
  type FIXED,
} from './settings.js';
import { diagnose, namespacesOf, peek, viewOf } from './views.js';
import { nameOf } from './write-encoding.js';

const BINDINGS_PER_CREATE = 100;

/** The options of one of the Broker's methods. */
type OptionsOf<Method extends keyof QueueBroker> = QueueBroker[Method] extends (
  first: never,
  options: infer Options,
) => unknown
  ? NonNullable<Options>
  : never;

/** The half of a connection that manages resources. */
export abstract class Administration {
  constructor(protected readonly channel: Channel) {}

  /** The connection is about to own something. */
  protected abstract becomeOwner(): void;
  protected abstract checkPush(settings: Subscription): void;

  async createTopic(
    given: Topic,
    { ifExists = 'match' }: CreateOptions = {},
  ): Promise<Created<Topic>> {
    const topic = completeTopic(given);
    const result = await this.channel.run('createTopic', topic);
    if (!result.created && ifExists === 'match')
      checkMatches('topic', given, topic, result.resource);
    return result;
  }

  async getTopic(topic: Ref, options?: ReadOptions): Promise<Topic> {
    return this.lookUp(
      options,
      ({ catalog }) => catalog.topic(completeRef('topic', topic)).settings,
    );
  }

  listTopics(namespace: string, options?: ListOptions): Promise<Page<Topic>> {
    return this.list(
      namespace,
      options,
      (space) => space.topics,
      (topic) => topic.settings,
    );
  }

  updateTopic(topic: Ref, change: Change<Topic>): Promise<Topic> {
    return this.update(
      'topic',
      () => this.getTopic(topic),
      (current) => completeTopic(change(current)),
      (next) => this.channel.run('updateTopic', next),
    );
  }

  async deleteTopic(topic: Ref, { ifUnused }: OptionsOf<'deleteTopic'> = {}): Promise<void> {
    await this.channel.run('deleteTopic', new Delete({ name: nameOf('topic', topic), ifUnused }));
  }

  async createSubscription(
    given: Subscription,
    options: OptionsOf<'createSubscription'> = {},
  ): Promise<Created<Subscription>> {
    const { ifExists = 'match', bindings = [], startTime } = options;
    const subscription = completeSubscription(given);
    const { namespace, name } = subscription;
    this.checkPush(subscription);
    checkWhole('startTime', startTime, 0, Number.MAX_SAFE_INTEGER);
    if (bindings.length > BINDINGS_PER_CREATE)
      throw tooLarge('bindings', 'The request', bindings.length, BINDINGS_PER_CREATE, 'bindings');
    const target = { subscription: name, targetTopic: '', targetNamespace: namespace };
    const bound = bindings.map((binding) =>
      completeBinding(
        new Binding({ ...binding, namespace: binding.namespace || namespace, ...target }),
      ),
    );
    if (subscription.exclusive) this.becomeOwner();
    const command = new CreateSubscription({ subscription, bindings: bound, startTime });
    const { resource, created, missingBinding, job } = await this.channel.run(
      'createSubscription',
      command,
    );
    if (job) await this.channel.core.jobEnded(job);
    if (created || ifExists === 'keep') return { resource, created };
    checkMatches('subscription', given, subscription, resource);
    if (!missingBinding) return { resource, created };
    const message = `The subscription "${name}" exists already with another topic, key or filter. Bind it to "${missingBinding.topic}", or use another name.`;
    throw new WherryError('CONFLICT', message, { resource: 'subscription', field: 'topic' });
  }

  async getSubscription(
    subscription: Ref,
    options?: OptionsOf<'getSubscription'>,
  ): Promise<Subscription> {
    return this.lookUp(options, ({ catalog }) => {
      const queue = catalog.subscription(completeRef('subscription', subscription));
      const { core, connection } = this.channel;
      if (options?.asUser) checkOwner(queue, { session: core.replica.session, connection });
      return queue.settings;
    });
  }

  describeSubscription(
    subscription: Ref,
  ): Promise<SubscriptionView & { readonly diagnosis: Diagnosis }> {
    const { core } = this.channel;
    return this.lookUp({}, (world) => {
      const queue = world.catalog.subscription(completeRef('subscription', subscription));
      return { ...viewOf(queue), diagnosis: diagnose(world, queue, core.replica.now()) };
    });
  }

  listSubscriptions(namespace: string, options?: ListOptions): Promise<Page<SubscriptionView>> {
    return this.list(namespace, options, (space) => space.subscriptions, viewOf);
  }

  updateSubscription(subscription: Ref, change: Change<Subscription>): Promise<Subscription> {
    const changed = (current: Subscription): Subscription => {
      const next = completeSubscription(change(current));
      this.checkPush(next);
      return next;
    };
    return this.update(
      'subscription',
      () => this.getSubscription(subscription),
      changed,
      (next) => this.channel.run('updateSubscription', next),
    );
  }

  async deleteSubscription(
    subscription: Ref,
    { ifUnused, ifEmpty }: OptionsOf<'deleteSubscription'> = {},
  ): Promise<number> {
    return this.channel.run(
      'deleteSubscription',
      new Delete({ name: nameOf('subscription', subscription), ifUnused, ifEmpty }),
    );
  }

  async bind(binding: Binding): Promise<boolean> {
    return this.channel.run('bind', completeBinding(binding));
  }

  async unbind(binding: Binding): Promise<boolean> {
    return this.channel.run('unbind', completeBinding(binding));
  }

  async changeBinding(
    binding: Binding,
    change: Change<Binding | undefined>,
  ): Promise<Binding | undefined> {
    const named = completeBinding(binding);
    const topic = { namespace: named.namespace, name: named.topic };
    const current = await this.lookUp(
      {},
      ({ catalog }) => catalog.topic(topic).links.get(identityOf(named))?.binding,
    );
    const next = change(current);
    await (next ? this.bind(next) : this.unbind(named));
    return next;
  }

  listBindings(
    of: Parameters<QueueBroker['listBindings']>[0],
    options?: ReadOptions,
  ): Promise<Binding[]> {
    return this.lookUp(options, ({ catalog }) => {
      let links: Link[];
      if ('topic' in of) links = [...catalog.topic(completeRef('topic', of.topic)).links.values()];
      else if ('subscription' in of)
        links = [...catalog.subscription(completeRef('subscription', of.subscription)).incoming];
      else
        links = [
          ...(catalog.spaces.get(of.namespace || DEFAULT_NAMESPACE)?.topics.values() ?? []),
        ].flatMap((topic) => [...topic.links.values()]);
      return links.map(({ binding }) => binding);
    });
  }

  async peek(subscription: Ref, options: OptionsOf<'peek'>): Promise<PeekedMessage[]> {
    const { maxMessages, state = MessageState.MESSAGE_STATE_UNSPECIFIED, from = 0 } = options;
    checkWhole('maxMessages', maxMessages, 1, LIMITS.pageSize);
    checkEnum('state', state, MessageState);
    return this.lookUp({}, (world) =>
      peek(
        world,
        world.catalog.subscription(completeRef('subscription', subscription)),
        maxMessages,
        state,
        from,
      ),
    );
  }

  async purge(subscription: Ref, { keepLeased }: OptionsOf<'purge'> = {}): Promise<number> {
    const command = new Purge({ subscription: nameOf('subscription', subscription), keepLeased });
    return (await this.channel.core.runJob(() => this.channel.run('purge', command))).count;
  }

  async seek(subscription: Ref, target: SeekTarget): Promise<void> {
    const command = new Seek({ subscription: nameOf('subscription', subscription) });
    if ('snapshot' in target) command.snapshot = nameOf('snapshot', target.snapshot);
    else command.time = Math.max(0, Math.ceil(target.time));
    checkWhole('time', command.time, 0, Number.MAX_SAFE_INTEGER);
    await this.channel.core.runJob(() => this.channel.run('seek', command));
  }

  async redrive(
    subscription: Ref,
    {
      targetSubscription = '',
      maxPerSecond = 0,
      scopes = [{ namespace: '*', name: '*' }],
    }: OptionsOf<'redrive'> = {},
  ): Promise<Redrive> {
    checkRate('maxPerSecond', maxPerSecond);
    if (targetSubscription !== '') checkName('subscription', targetSubscription);
    return this.channel.run(
      'startRedrive',
      new StartRedrive({
        subscription: nameOf('subscription', subscription),
        targetSubscription,
        maxPerSecond,
        scopes: scopes.map(({ namespace, name }) => new Name({ namespace, name })),
      }),
    );
  }

  async cancelRedrive(subscription: Ref): Promise<Redrive> {
    return this.channel.run('cancelRedrive', nameOf('subscription', subscription));
  }

  async createSnapshot(
    given: Snapshot,
    { ifExists = 'match' }: CreateOptions = {},
  ): Promise<Created<Snapshot>> {
    const snapshot = completeSnapshot(given);
    const ticket = await this.channel.core.runJob(() =>
      this.channel.run('createSnapshot', snapshot),
    );
    const resource = await this.getSnapshot(snapshot);
    if (!ticket && ifExists === 'match') checkMatches('snapshot', given, snapshot, resource);
    return { resource, created: ticket !== undefined };
  }

  getSnapshot(snapshot: Ref): Promise<Snapshot> {
    return this.lookUp(
      {},
      ({ catalog }) => catalog.snapshot(completeRef('snapshot', snapshot)).snapshot!.snapshot!,
    );
  }

  listSnapshots(namespace: string, options?: ListOptions): Promise<Page<Snapshot>> {
    return this.list(
      namespace,
      options,
      (space) => space.snapshots,
      (queue) => queue.snapshot!.snapshot!,
    );
  }

  updateSnapshot(snapshot: Ref, change: Change<Snapshot>): Promise<Snapshot> {
    return this.update(
      'snapshot',
      () => this.getSnapshot(snapshot),
      (current) => completeSnapshot(change(current)),
      (next) => this.channel.run('updateSnapshot', next),
    );
  }

  async deleteSnapshot(snapshot: Ref): Promise<void> {
    await this.channel.run('deleteSnapshot', nameOf('snapshot', snapshot));
  }

  listNamespaces(): Promise<Namespace[]> {
    return this.lookUp({}, namespacesOf);
  }

  async setNamespace({ name, maxBytes }: Namespace): Promise<void> {
    checkNamespace(name || DEFAULT_NAMESPACE);
    checkWhole('maxBytes', maxBytes, 0, Number.MAX_SAFE_INTEGER);
    await this.channel.run(
      'setQuota',
      new Namespace({ name: name || DEFAULT_NAMESPACE, maxBytes }),
    );
  }

  async getDocument(document: DocumentRef, options?: ReadOptions): Promise<Uint8Array | undefined> {
    const ref = completeDocument(document);
    const cached = options?.cached ? readDocument(this.channel.core.world.catalog, ref) : undefined;
    return cached ?? this.lookUp({}, ({ catalog }) => readDocument(catalog, ref));
  }

  listDocuments(namespace: string, kind: string, options?: ListOptions): Promise<Page<string>> {
    return this.list(
      namespace,
      options,
      (space) => space.documents.get(kind),
      ({ name }) => name,
    );
  }

  async changeDocument(
    document: DocumentRef,
    change: Change<Uint8Array | undefined>,
  ): Promise<Uint8Array | undefined> {
    const ref = completeDocument(document);
    for (;;) {
      const { version, current } = await this.lookUp({}, ({ catalog }) => ({
        version: findDocument(catalog, ref)?.version,
        current: readDocument(catalog, ref),
      }));
      const data = change(current);
      if (data && data.length > LIMITS.documentBytes)
        throw tooLarge('data', `The ${ref.kind}`, data.length, LIMITS.documentBytes);
      if (
        data === current ||
        (await this.channel.run('putDocument', new Document({ ...ref, version, data })))
      )
        return data;
    }
  }

  /** Sees all that was confirmed and all that this connection has called for, unless a cached answer will do. */
  private async lookUp<Result>(
    options: ReadOptions | undefined,
    query: (world: World) => Result,
  ): Promise<Result> {
    const { channel } = this;
    if (options?.cached) {
      try {
        return query(channel.core.world);
      } catch {
        // This node may be behind.
      }
    }
    await channel.drained();
    return channel.core.read(query);
  }

  private list<Value, Item>(
    namespace: string,
    options: ListOptions | undefined,
    select: (space: Space) => NameMap<Value> | undefined,
    show: (value: Value) => Item,
  ): Promise<Page<Item>> {
    return this.lookUp({}, ({ catalog }) => {
      checkWhole('limit', options?.limit, 0, Number.MAX_SAFE_INTEGER);
      const space = catalog.spaces.get(namespace || DEFAULT_NAMESPACE);
      const { items, next } = (space && select(space))?.page(options) ?? { items: [], next: '' };
      return { items: items.map(show), next };
    });
  }

  private async update<Resource extends Topic | Subscription | Snapshot>(
    kind: keyof typeof FIXED,
    get: () => Promise<Resource>,
    change: Change<Resource>,
    put: (next: Resource) => Promise<Resource | undefined>,
  ): Promise<Resource> {
    for (;;) {
      const current = await get();
      const next = change(current);
      checkUnchanged(kind, current, next);
      next.stamp = current.stamp;
      const updated = await put(next);
      if (updated) return updated;
    }
  }
}

function completeDocument(document: DocumentRef): DocumentRef {
  if (!/^[\w.-]{1,64}$/.test(document.kind))
    throw invalid('kind', 'a kind of document is a short dotted word');
  return { ...completeRef(document.kind, document), kind: document.kind };
}
