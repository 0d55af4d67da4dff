import {
  Binding,
  MessageState,
  Namespace,
  type Diagnosis,
  type Redrive,
  Snapshot,
  Subscription,
  Topic,
} from '#gen/api';
import {
  type Authority,
  CancelRedrive,
  CreateSubscription,
  Delete,
  Document,
  Name,
  Purge,
  Rebind,
  Scopes,
  Seek,
  StartRedrive,
  Take,
  Terms,
} from '#gen/state';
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
import {
  checkEnum,
  checkLimits,
  checkRate,
  checkWhole,
  invalid,
  tooLarge,
} from '../model/checks.js';
import { hasCode, WherryError } from '../model/errors.js';
import { LIMITS } from '../model/limits.js';
import type { PeekedMessage } from '../model/messaging.js';
import { checkName, checkNamespace, DEFAULT_NAMESPACE, type Ref } from '../model/names.js';
import { findDocument, readDocument } from '../state/catalog/documents.js';
import type { NameMap } from '../state/catalog/name-map.js';
import type { Space } from '../state/catalog/space.js';
import { identityOf, type Link } from '../state/catalog/topic-node.js';
import { checkReplay, upstreamOf } from '../state/jobs/seek.js';
import type { Queue } from '../state/queue/queue.js';
import { checkOwner, type World } from '../state/world.js';
import type { Channel } from './channel.js';
import type { DiskGuard } from './disk-guard.js';
import { needsUpgrade } from './format-1/settings-migration.js';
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
  constructor(
    protected readonly channel: Channel,
    private readonly disk: DiskGuard,
  ) {}

  /** The connection is about to own something. */
  protected abstract becomeOwner(): void;
  protected abstract checkPush(settings: Subscription): void;

  async createTopic(
    given: Topic,
    { ifExists = 'match' }: CreateOptions = {},
  ): Promise<Created<Topic>> {
    const topic = completeTopic(given);
    const { resource, created } = await this.channel.run('createTopic', this.storedTopic(topic));
    const current = this.channel.core.migration.topic(resource);
    if (!created && ifExists === 'match') checkMatches('topic', given, topic, current);
    return { resource: current, created };
  }

  async getTopic(topic: Ref, options?: ReadOptions): Promise<Topic> {
    return this.lookUp(options, ({ catalog }) =>
      this.channel.core.migration.topic(catalog.topic(completeRef('topic', topic)).settings),
    );
  }

  listTopics(namespace: string, options?: ListOptions): Promise<Page<Topic>> {
    return this.list(
      namespace,
      options,
      (space) => space.topics,
      (topic) => this.channel.core.migration.topic(topic.settings),
    );
  }

  updateTopic(topic: Ref, change: Change<Topic>): Promise<Topic> {
    return this.update(
      'topic',
      () => this.getTopic(topic),
      (current) => completeTopic(change(current)),
      async (next, authority) => {
        const stored = await this.channel.run('updateTopic', this.storedTopic(next), authority);
        return stored && this.channel.core.migration.topic(stored);
      },
    );
  }

  async deleteTopic(topic: Ref, { ifUnused }: OptionsOf<'deleteTopic'> = {}): Promise<void> {
    await this.channel.run('deleteTopic', new Delete({ name: nameOf('topic', topic), ifUnused }));
  }

  async createSubscription(
    given: Subscription,
    options: OptionsOf<'createSubscription'> = {},
  ): Promise<Created<Subscription>> {
    const { ifExists = 'match', bindings = [], startTime, scopes, creator } = options;
    const { core } = this.channel;
    const subscription = completeSubscription(given);
    const { namespace, name } = subscription;
    this.checkPush(subscription);
    this.checkDeadLetterSource(subscription, core.localSettings(subscription));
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
    for (const binding of bound) this.checkDisk(binding);
    const stored = this.storedSubscription(subscription);
    const command = new CreateSubscription({ subscription: stored, bindings: bound, startTime });
    if (startTime !== undefined) {
      const topics = bound.map(({ namespace, topic }) => ({ namespace, name: topic }));
      command.scopes = this.replayScopes(topics, scopes);
    }
    if (creator && !core.isLevel1)
      Object.assign(command, { creator: creator.name, creatorLimit: creator.maxSubscriptions });
    const declared = await this.channel.run('createSubscription', command);
    const { created, missingBinding, job } = declared;
    const resource = core.migration.subscription(declared.resource);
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
    const { core, connection } = this.channel;
    const authority = options?.renew ? this.channel.authority() : null;
    const settings = await this.lookUp(options, ({ catalog }) => {
      const queue = catalog.subscription(completeRef('subscription', subscription));
      if (options?.asUser) checkOwner(queue, { session: core.replica.session, connection });
      return core.migration.subscription(queue.settings);
    });
    if (!options?.renew || settings.idleExpiryMs === 0) return settings;
    // A pull of nothing is a use. One that is turned away shows that the subscription has a consumer.
    const take = new Take({ subscription: nameOf('subscription', settings), terms: new Terms() });
    await this.channel.run('take', take, authority).catch((error: unknown) => {
      if (!hasCode(error, 'LOCKED', 'PRECONDITION')) throw error;
    });
    return settings;
  }

  describeSubscription(
    subscription: Ref,
  ): Promise<SubscriptionView & { readonly diagnosis: Diagnosis }> {
    const { core } = this.channel;
    return this.lookUp({}, (world) => {
      const queue = world.catalog.subscription(completeRef('subscription', subscription));
      return { ...this.viewOf(queue), diagnosis: diagnose(world, queue, core.replica.now()) };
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
    const changed = (current: Subscription): Subscription => {
      const next = completeSubscription(change(current));
      this.checkPush(next);
      this.checkDeadLetterSource(next, current);
      // Whoever sets a limit on attempts expects it to end a loop of returns too.
      const limitOf = ({ deadLetter }: Subscription): number => deadLetter?.maxAttempts ?? 0;
      if (current.freeReturns && limitOf(next) !== limitOf(current)) next.freeReturns = false;
      return next;
    };
    return this.update(
      'subscription',
      () => this.getSubscription(subscription),
      changed,
      async (next, authority) => {
        const command = this.storedSubscription(next);
        const stored = await this.channel.run('updateSubscription', command, authority);
        return stored && this.channel.core.migration.subscription(stored);
      },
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
    return this.channel.run('bind', this.checkDisk(completeBinding(binding)));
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
    const identity = identityOf(named);
    const { channel } = this;
    const authority = channel.authority();
    for (;;) {
      const link = await this.lookUp({}, ({ catalog }) => catalog.topic(topic).links.get(identity));
      const changed = change(link?.binding);
      if (changed === link?.binding) return changed;
      const next = changed && this.checkDisk(completeBinding(changed));
      if (next && identityOf(next) !== identity)
        throw invalid('binding', 'its ends and name are fixed');
      if (channel.core.isLevel1) await channel.run(next ? 'bind' : 'unbind', next ?? named);
      else {
        const command = new Rebind({ binding: next ?? named, id: link?.id, removes: !next });
        if (!(await channel.run('rebind', command, authority))) continue;
      }
      return next;
    }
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
    const authority = this.channel.authority();
    return (await this.channel.core.runJob(() => this.channel.run('purge', command, authority)))
      .count;
  }

  async seek(
    subscription: Ref,
    target: SeekTarget,
    { scopes }: Parameters<QueueBroker['seek']>[2] = {},
  ): Promise<void> {
    const authority = this.channel.authority();
    const command = new Seek({ subscription: nameOf('subscription', subscription) });
    if ('snapshot' in target) command.snapshot = nameOf('snapshot', target.snapshot);
    else command.time = Math.max(0, Math.ceil(target.time));
    checkWhole('time', command.time, 0, Number.MAX_SAFE_INTEGER);
    if (!command.snapshot) {
      if (this.channel.core.isLevel1) await this.lookUp({}, () => {});
      const links = this.channel.core.world.catalog.findSubscription(
        command.subscription!,
      )?.incoming;
      command.scopes = this.replayScopes(
        [...(links ?? [])].map(({ source }) => source.settings),
        scopes,
      );
    }
    await this.channel.core.runJob(() => this.channel.run('seek', command, authority));
  }

  async redrive(
    subscription: Ref,
    {
      targetSubscription = '',
      everything = false,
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
        scopes: scopes.map(patternOf),
        failedOnly: targetSubscription !== '' && !everything && !this.channel.core.isLevel1,
      }),
    );
  }

  async cancelRedrive(
    subscription: Ref,
    { id }: OptionsOf<'cancelRedrive'> = {},
  ): Promise<Redrive> {
    const command = new CancelRedrive(completeRef('subscription', subscription));
    if (!this.channel.core.isLevel1) command.id = id ?? 0;
    return this.channel.run('cancelRedrive', command);
  }

  async createSnapshot(
    given: Snapshot,
    { ifExists = 'match' }: CreateOptions = {},
  ): Promise<Created<Snapshot>> {
    const snapshot = completeSnapshot(given);
    const authority = this.channel.authority();
    snapshot.stamp = null;
    this.disk.check(Snapshot.encode(snapshot).len, true);
    const ticket = await this.channel.core.runJob(() =>
      this.channel.run('createSnapshot', snapshot, authority),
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
      (next, authority) => {
        this.disk.check(Snapshot.encode(next).len, false);
        return this.channel.run('updateSnapshot', next, authority);
      },
    );
  }

  async deleteSnapshot(snapshot: Ref): Promise<void> {
    await this.channel.run('deleteSnapshot', nameOf('snapshot', snapshot));
  }

  listNamespaces(): Promise<Namespace[]> {
    return this.lookUp({}, namespacesOf);
  }

  async setNamespace({ name: given, maxBytes, keepMaxBytes, limits }: Namespace): Promise<void> {
    const name = given || DEFAULT_NAMESPACE;
    const { core } = this.channel;
    checkNamespace(name);
    checkWhole('maxBytes', maxBytes, 0, Number.MAX_SAFE_INTEGER);
    if (limits) checkLimits(limits);
    if (!core.isLevel1)
      return this.channel.run('setQuota', new Namespace({ name, maxBytes, keepMaxBytes, limits }));
    if (Object.values(limits ?? {}).some(Boolean)) throw needsUpgrade('limits');
    if (!keepMaxBytes) await this.channel.run('setQuota', new Namespace({ name, maxBytes }));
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
    { revokes }: Parameters<QueueBroker['changeDocument']>[2] = {},
  ): Promise<Uint8Array | undefined> {
    const ref = completeDocument(document);
    const authority = this.channel.authority();
    for (;;) {
      const { version, current } = await this.lookUp({}, ({ catalog }) => ({
        version: findDocument(catalog, ref)?.version,
        current: readDocument(catalog, ref),
      }));
      const data = change(current);
      if (data && data.length > LIMITS.documentBytes)
        throw tooLarge('data', `The ${ref.kind}`, data.length, LIMITS.documentBytes);
      if (data === current) return data;
      if (data && data.length > (current?.length ?? 0)) this.disk.check(data.length, !current);
      const command = new Document({ ...ref, version, data });
      if (revokes && !this.channel.core.isLevel1) command.revokes = [...revokes()];
      if (await this.channel.run('putDocument', command, authority)) return data;
    }
  }

  private viewOf(queue: Queue): SubscriptionView {
    return viewOf(queue, this.channel.core.migration.subscription(queue.settings));
  }

  private storedTopic(topic: Topic): Topic {
    const { migration, isLevel1, world } = this.channel.core;
    this.disk.check(Topic.encode(topic).len, !world.catalog.findTopic(topic));
    return migration.topicToStore(topic, isLevel1);
  }

  private storedSubscription(settings: Subscription): Subscription {
    const { migration, isLevel1, world } = this.channel.core;
    this.disk.check(Subscription.encode(settings).len, !world.catalog.findSubscription(settings));
    return migration.subscriptionToStore(settings, isLevel1);
  }

  private checkDisk(binding: Binding): Binding {
    const topic = { namespace: binding.namespace, name: binding.topic };
    const links = this.channel.core.world.catalog.findTopic(topic)?.links;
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
    const sources = this.channel.core.localSettings({ namespace, name })?.deadLetterSources;
    if (sources && !(namespace === next.namespace && sources.subscriptions.includes(next.name)))
      throw invalid(
        'deadLetter',
        `subscription "${name}" does not take dead letters from "${next.name}"`,
      );
  }

  /** Apply checks what a seek replays. Level 1 cannot, so this node's copy of the bindings must do. */
  private replayScopes(
    topics: readonly Ref[],
    patterns: readonly Ref[] | undefined,
  ): Scopes | null {
    const { isLevel1, world } = this.channel.core;
    const scopes = patterns ? new Scopes({ patterns: patterns.map(patternOf) }) : null;
    if (!isLevel1) return scopes;
    checkReplay(
      upstreamOf(
        world,
        topics.flatMap((each) => world.catalog.findTopic(each) ?? []),
      ),
      scopes,
    );
    return null;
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
    put: (next: Resource, authority: Authority | null) => Promise<Resource | undefined>,
  ): Promise<Resource> {
    const authority = this.channel.authority();
    for (;;) {
      const current = await get();
      const next = change(current);
      checkUnchanged(kind, current, next);
      next.stamp = current.stamp;
      const updated = await put(next, authority);
      if (updated) return updated;
    }
  }
}

function patternOf({ namespace, name }: Ref): Name {
  return new Name({ namespace, name });
}

function completeDocument(document: DocumentRef): DocumentRef {
  if (!/^[\w.-]{1,64}$/.test(document.kind))
    throw invalid('kind', 'a kind of document is a short dotted word');
  return { ...completeRef(document.kind, document), kind: document.kind };
}
