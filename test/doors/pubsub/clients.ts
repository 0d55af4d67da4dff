import * as five from '@google-cloud/pubsub';
import * as six from 'pubsub-6';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { uniqueName } from '../../support/index.js';

export const CLIENTS = [
  { version: 5, library: five },
  { version: 6, library: six },
];
export const WAIT = { timeout: 30_000, interval: 20 };

export const Code = {
  OK: 0,
  INVALID_ARGUMENT: 3,
  NOT_FOUND: 5,
  ALREADY_EXISTS: 6,
  RESOURCE_EXHAUSTED: 8,
  FAILED_PRECONDITION: 9,
  ABORTED: 10,
  UNAVAILABLE: 14,
};

export async function expectFailure(call, code, text = '') {
  await expect(call).rejects.toMatchObject({ code, message: expect.stringContaining(text) });
}

/** Google's client, with the generated clients under it, in a project of its own. */
export async function connectTo(node, library, projectId = uniqueName('project')) {
  const pubsub = new library.PubSub({ apiEndpoint: node.address, projectId });
  const config = await pubsub.getClientConfig();
  const publisher = new library.v1.PublisherClient(config);
  const subscriber = new library.v1.SubscriberClient(config);
  const schemas = new library.v1.SchemaServiceClient(config);
  const project = `projects/${projectId}`;
  const newName = (collection) => `${project}/${collection}/${uniqueName()}`;

  const g = {
    pubsub,
    publisher,
    subscriber,
    schemas,
    projectId,
    project,
    newName,
    async topic(settings = {}) {
      const [{ name }] = await publisher.createTopic({ name: newName('topics'), ...settings });
      return name;
    },
    async subscription(topic, settings = {}) {
      const name = newName('subscriptions');
      await subscriber.createSubscription({ name, topic, ...settings });
      return name;
    },
    /** A new topic and a subscription to it. */
    async pair(settings = {}, topicSettings = {}) {
      const topic = await g.topic(topicSettings);
      return { topic, subscription: await g.subscription(topic, settings) };
    },
    async publish(topic, ...items) {
      const messages = items.map((m) => (typeof m === 'string' ? { data: Buffer.from(m) } : m));
      return (await publisher.publish({ topic, messages }, { retry: null }))[0].messageIds;
    },
    /** Waits for `count` messages. */
    async pull(subscription, count = 1) {
      const received = [];
      while (received.length < count) {
        const maxMessages = count - received.length;
        received.push(
          ...(await subscriber.pull({ subscription, maxMessages }))[0].receivedMessages,
        );
      }
      return received;
    },
    async pullNow(subscription) {
      const request = { subscription, maxMessages: 1000, returnImmediately: true };
      return (await subscriber.pull(request))[0].receivedMessages;
    },
    ack: (subscription, received) =>
      subscriber.acknowledge({ subscription, ackIds: ackIdsOf(received) }),
    modack: (subscription, received, ackDeadlineSeconds) =>
      subscriber.modifyAckDeadline({
        subscription,
        ackIds: ackIdsOf(received),
        ackDeadlineSeconds,
      }),
    /** The high-level subscriber, until the test ends. */
    listen(name, onMessage, options = {}) {
      const subscription = pubsub.subscription(name, {
        batching: { maxMilliseconds: 10 },
        ...options,
      });
      const errors = [];
      subscription.on('message', onMessage).on('error', (error) => errors.push(error));
      onTestFinished(() => subscription.close());
      return errors;
    },
    /** A bare StreamingPull call, until the test ends. */
    stream(first) {
      const call = subscriber.streamingPull();
      const stream = { call, responses: [], received: [], code: undefined, details: '' };
      call.on('data', (response) => {
        stream.responses.push(response);
        stream.received.push(...response.receivedMessages);
      });
      call.on('error', ({ code, details }) => Object.assign(stream, { code, details }));
      call.on('status', ({ code }) => (stream.code ??= code));
      call.write({ streamAckDeadlineSeconds: 60, ...first });
      onTestFinished(() => call.cancel());
      return stream;
    },
    close: () =>
      Promise.all([pubsub, publisher, subscriber, schemas].map((client) => client.close())),
  };
  return g;
}

/** For one `describe` block: clients that are connected to a follower. */
export function useFollower(cluster, library) {
  const g = {};
  beforeAll(async () => {
    const node = await cluster.follower();
    Object.assign(g, await connectTo(node, library), { node });
  });
  afterAll(() => g.close());
  return g;
}

export const textsOf = (received) => received.map(({ message }) => message.data.toString());
export const ackIdsOf = (received) => received.map(({ ackId }) => ackId);
export const numbered = (count) => Array.from({ length: count }, (_, index) => String(index));
