import { randomUUID } from 'node:crypto';
import { Snapshot } from '#gen/api';
import * as google from '#gen/google';
import type { Broker, SeekTarget } from '../../model/broker.js';
import { hasCode } from '../../model/errors.js';
import type { Ref } from '../../model/names.js';
import { everyPage } from '../../model/pages.js';
import type { Handlers } from './calls.js';
import { alreadyExists, invalid, precondition } from './errors.js';
import { Extra } from './extras.js';
import { checkedLabels, refuseCloudField, required, toMs, toTimestamp } from './fields.js';
import { DAY_MS } from './limits.js';
import { Mask, type Setters } from './masks.js';
import { DELETED_TOPIC, formatName, parseName, parseNewName, parseProject } from './names.js';
import { pageOfNames, pageOptions, tokenOf } from './paging.js';
import { checkAttached } from './subscription-settings.js';
import { topicOf } from './subscriptions.js';

/** Holds the labels, and the topic's name, as a snapshot outlives its subscription. */
const SNAPSHOT_EXTRA = new Extra<google.Snapshot>('pubsub', google.Snapshot);
const LIFETIME_MS = 7 * DAY_MS;
const SHORTEST_LIFE_MS = 3_600_000;

const SETTERS: Setters<google.Snapshot, Snapshot> = {
  labels(wanted, draft) {
    const { topic } = SNAPSHOT_EXTRA.read(draft);
    const labels = checkedLabels(wanted.labels);
    draft.extras = SNAPSHOT_EXTRA.write(draft, new google.Snapshot({ topic, labels }));
  },
  expire_time(wanted, draft) {
    const expireTime = toMs(required('expire_time', wanted.expireTime));
    if (expireTime <= Date.now()) throw invalid('expire_time must be in the future.');
    draft.lifetimeMs += expireTime - draft.expireTime;
  },
};

export const snapshotHandlers = {
  async CreateSnapshot(request, { broker }) {
    return describe(broker, await create(broker, request));
  },

  async GetSnapshot({ snapshot }, { broker }) {
    return describe(broker, await broker.getSnapshot(parseName('snapshots', snapshot)));
  },

  async UpdateSnapshot({ snapshot, updateMask }, { broker }) {
    const wanted = required('snapshot', snapshot);
    const mask = new Mask(SETTERS, updateMask);
    const updated = await broker.updateSnapshot(parseName('snapshots', wanted.name), (current) => {
      const draft = new Snapshot({ ...current });
      mask.apply(wanted, draft);
      return draft;
    });
    return describe(broker, updated);
  },

  async ListSnapshots(request, { broker }) {
    const page = await broker.listSnapshots(parseProject(request.project), pageOptions(request));
    const snapshots = await Promise.all(page.items.map((snapshot) => describe(broker, snapshot)));
    return new google.ListSnapshotsResponse({ snapshots, nextPageToken: tokenOf(page.next) });
  },

  async ListTopicSnapshots(request, { broker }) {
    await broker.getTopic(parseName('topics', request.topic));
    const names: string[] = [];
    for await (const snapshot of everySnapshot(broker)) {
      const { name, topic } = await describe(broker, snapshot);
      if (topic === request.topic) names.push(name);
    }
    const { items: snapshots, next } = pageOfNames(names, request);
    return new google.ListTopicSnapshotsResponse({ snapshots, nextPageToken: tokenOf(next) });
  },

  async DeleteSnapshot({ snapshot }, { broker }) {
    await broker.deleteSnapshot(parseName('snapshots', snapshot));
    return new google.Empty();
  },

  async Seek(request, { broker }) {
    const subscription = parseName('subscriptions', request.subscription);
    checkAttached(await broker.getSubscription(subscription));
    await broker.seek(subscription, await targetOf(broker, subscription, request));
    return new google.SeekResponse();
  },
} satisfies Partial<Handlers>;

/** A snapshot may be in any project, whatever its topic's. */
async function* everySnapshot(broker: Broker): AsyncGenerator<Snapshot> {
  for (const { name } of await broker.listNamespaces()) {
    for await (const page of everyPage((after) => broker.listSnapshots(name, { after })))
      yield* page;
  }
}

async function create(broker: Broker, request: google.CreateSnapshotRequest): Promise<Snapshot> {
  const source = parseName('subscriptions', request.subscription);
  const ref = request.name
    ? parseNewName('snapshots', request.name)
    : { namespace: source.namespace, name: `snapshot-${randomUUID()}` };
  const labels = checkedLabels(request.labels);
  refuseCloudField('tags', Object.keys(request.tags).length);

  const { subscription, stats } = await broker.describeSubscription(source);
  checkAttached(subscription);
  const topic = await topicOf(broker, source);
  if (!topic)
    throw precondition(`Subscription "${source.name}" has no topic to take a snapshot of.`);
  if (stats.oldestTime > 0 && stats.oldestTime + LIFETIME_MS < Date.now() + SHORTEST_LIFE_MS) {
    throw precondition(
      'The oldest unacked message is so old that the snapshot would last under an hour.',
    );
  }

  const snapshot = new Snapshot({
    ...ref,
    subscription: source.name,
    subscriptionNamespace: source.namespace,
    lifetimeMs: LIFETIME_MS,
  });
  const extra = new google.Snapshot({ labels, topic: formatName('topics', topic) });
  snapshot.extras = SNAPSHOT_EXTRA.write(snapshot, extra);
  const { resource, created } = await broker.createSnapshot(snapshot, { ifExists: 'keep' });
  if (!created) throw alreadyExists(request.name);
  return resource;
}

async function targetOf(
  broker: Broker,
  subscription: Ref,
  request: google.SeekRequest,
): Promise<SeekTarget> {
  if (request.time) return { time: Math.max(0, toMs(request.time)) };
  if (!request.snapshot) throw invalid('Seek needs a time or a snapshot.');
  const snapshot = parseName('snapshots', request.snapshot);
  const { topic } = await describe(broker, await broker.getSnapshot(snapshot));
  const own = await topicOf(broker, subscription);
  if (topic !== (own ? formatName('topics', own) : DELETED_TOPIC)) {
    throw precondition(`Snapshot "${snapshot.name}" is of another topic than the subscription's.`);
  }
  return { snapshot };
}

async function describe(broker: Broker, snapshot: Snapshot): Promise<google.Snapshot> {
  const { labels, topic } = SNAPSHOT_EXTRA.read(snapshot);
  const namespace = snapshot.subscriptionNamespace || snapshot.namespace;
  const ref = topic
    ? parseName('topics', topic)
    : await topicOf(broker, { namespace, name: snapshot.subscription });
  return new google.Snapshot({
    name: formatName('snapshots', snapshot),
    topic:
      ref && !(await wasDeleted(broker, ref, snapshot)) ? formatName('topics', ref) : DELETED_TOPIC,
    expireTime: toTimestamp(snapshot.expireTime),
    labels,
  });
}

/** A topic that is younger than the snapshot only has the same name. */
async function wasDeleted(broker: Broker, ref: Ref, snapshot: Snapshot): Promise<boolean> {
  try {
    const { stamp } = await broker.getTopic(ref, { cached: true });
    return (stamp?.createTime ?? 0) > (snapshot.stamp?.createTime ?? 0);
  } catch (error) {
    if (hasCode(error, 'NOT_FOUND', 'FORBIDDEN')) return error.code === 'NOT_FOUND';
    throw error;
  }
}
