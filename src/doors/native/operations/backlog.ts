import * as api from '#gen/api';
import { toPeeked } from '../deliveries.js';
import { invalid, located, operation, refOf } from '../operation.js';
import type { Operations } from '../operation.js';
import { changeOf, createOptions, listArguments, subscriptionOf } from './arguments.js';

const DEFAULT_PEEK_MESSAGES = 10;

export const BACKLOG: Operations = {
  DescribeSubscription: operation(
    api.DescribeSubscriptionRequest,
    api.DescribeSubscriptionResponse,
    async (broker, { namespace, name }) => {
      const ref = refOf(broker, namespace, name);
      const { subscription, stats, diagnosis } = await broker.describeSubscription(ref);
      const bindings = await broker.listBindings({ subscription: ref });
      return { subscription, stats, diagnosis, bindings };
    },
  ),

  Peek: operation(api.PeekRequest, api.PeekResponse, async (broker, request) => {
    const messages = await broker.peek(subscriptionOf(broker, request), {
      maxMessages: request.maxMessages || DEFAULT_PEEK_MESSAGES,
      state: request.state || undefined,
      from: request.fromPosition || undefined,
    });
    return { messages: messages.map(toPeeked) };
  }),

  Purge: operation(api.PurgeRequest, api.PurgeResponse, async (broker, request) => ({
    messages: await broker.purge(subscriptionOf(broker, request), {
      keepLeased: request.keepLeased,
    }),
  })),

  Seek: operation(api.SeekRequest, api.SeekResponse, (broker, request) => {
    const { time, snapshot: name } = request;
    if ((time === null) === (name === ''))
      throw invalid('time', 'Seek to either a time or a snapshot.');
    const subscription = subscriptionOf(broker, request);
    const namespace = request.snapshotNamespace || subscription.namespace;
    return broker.seek(subscription, time === null ? { snapshot: { namespace, name } } : { time });
  }),

  StartRedrive: operation(
    api.StartRedriveRequest,
    api.StartRedriveResponse,
    async (broker, request) => {
      const { targetSubscription, everything, maxPerSecond } = request;
      if (everything && targetSubscription === '')
        throw invalid('everything', 'To move everything, name a target subscription.');
      const redrive = await broker.redrive(subscriptionOf(broker, request), {
        targetSubscription: targetSubscription || undefined,
        everything,
        maxPerSecond: maxPerSecond || undefined,
      });
      return { redrive };
    },
  ),

  CancelRedrive: operation(
    api.CancelRedriveRequest,
    api.CancelRedriveResponse,
    async (broker, request) => ({
      redrive: await broker.cancelRedrive(subscriptionOf(broker, request)),
    }),
  ),

  CreateSnapshot: operation(
    api.CreateSnapshotRequest,
    api.CreateSnapshotResponse,
    async (broker, request) => {
      const snapshot = located(request.snapshot, 'snapshot', broker.homeNamespace);
      const { resource, created } = await broker.createSnapshot(snapshot, createOptions(request));
      return { snapshot: resource, created };
    },
  ),

  GetSnapshot: operation(
    api.GetSnapshotRequest,
    api.GetSnapshotResponse,
    async (broker, { namespace, name }) => ({
      snapshot: await broker.getSnapshot(refOf(broker, namespace, name)),
    }),
  ),

  ListSnapshots: operation(
    api.ListSnapshotsRequest,
    api.ListSnapshotsResponse,
    async (broker, request) => {
      const { items, next } = await broker.listSnapshots(...listArguments(broker, request));
      return { snapshots: items, nextPageToken: next };
    },
  ),

  UpdateSnapshot: operation(
    api.UpdateSnapshotRequest,
    api.UpdateSnapshotResponse,
    async (broker, request) => {
      const patch = located(request.snapshot, 'snapshot', broker.homeNamespace);
      const change = changeOf(api.Snapshot, patch, request);
      return {
        snapshot: await broker.updateSnapshot(refOf(broker, patch.namespace, patch.name), change),
      };
    },
  ),

  DeleteSnapshot: operation(
    api.DeleteSnapshotRequest,
    api.DeleteSnapshotResponse,
    (broker, { namespace, name }) => broker.deleteSnapshot(refOf(broker, namespace, name)),
  ),
};
