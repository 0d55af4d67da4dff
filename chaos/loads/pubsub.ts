import '../../cluster/harness/offline.js';
import { type Message, PubSub } from '@google-cloud/pubsub';
import type { Endpoint } from '../../cluster/harness/endpoint.js';
import type { Load, LoadClient, LoadContext } from '../load.js';

interface Variant {
  readonly ordered?: boolean;
  readonly exactlyOnce?: boolean;
}

function clientOf({ host, grpcPort }: Endpoint): PubSub {
  // gRPC's own wait between attempts grows to two minutes, which would outlast the drain.
  const channel = { 'grpc.max_reconnect_backoff_ms': 1000 };
  return new PubSub({ apiEndpoint: `${host}:${grpcPort}`, projectId: 'default', ...channel });
}

function consume(client: PubSub, context: LoadContext, variant: Variant): () => Promise<void> {
  // Opened once and never again: the library's own retries must be enough.
  const subscription = client.subscription(context.name);
  subscription.on('error', (error) => context.violated(`the subscriber stopped: ${error.message}`));
  subscription.on('message', (message: Message) => {
    const sequence = context.received(message.data);
    if (!variant.exactlyOnce) return message.ack();
    // A refused ack promises nothing, and the message comes again.
    message.ackWithResponse().then(
      () => context.acked(sequence),
      () => {},
    );
  });
  return () =>
    subscription
      .removeAllListeners('error')
      .on('error', () => {})
      .close();
}

/** Google's client knows one address, so there is one client for each node. */
async function open(context: LoadContext, variant: Variant): Promise<LoadClient> {
  const { name, nodes } = context;
  const clients = nodes.map(clientOf);
  // A repeated publish is a new message, which would look like a redelivery. And an ordered key
  // would spend the run waiting for a node that is down.
  const gaxOpts = variant.exactlyOnce || variant.ordered ? { retry: { retryCodes: [] } } : {};
  const topics = clients.map((client) =>
    client.topic(name, { messageOrdering: variant.ordered, gaxOpts }),
  );
  await topics[0]?.create();
  await topics[0]?.createSubscription(name, {
    enableMessageOrdering: variant.ordered,
    enableExactlyOnceDelivery: variant.exactlyOnce,
  });
  const closers = clients.map((client) => consume(client, context, variant));
  return {
    async publish({ sequence, key, body }) {
      const topic = topics[sequence % topics.length];
      try {
        await topic?.publishMessage({ data: body, orderingKey: variant.ordered ? key : '' });
        return 'confirmed';
      } catch {
        if (variant.ordered) topic?.resumePublishing(key);
        return 'unknown';
      }
    },
    async close() {
      await Promise.all(closers.map((close) => close()));
      await Promise.all(clients.map((client) => client.close()));
    },
  };
}

export const pubsubLoad: Load = {
  name: 'pubsub',
  rate: 200,
  window: 1000,
  open: (context) => open(context, {}),
};

export const pubsubOrderedLoad: Load = {
  name: 'pubsub-ordered',
  rate: 50,
  window: 100,
  order: 'awaited',
  open: (context) => open(context, { ordered: true }),
};

export const pubsubExactlyOnceLoad: Load = {
  name: 'pubsub-exactly-once',
  rate: 100,
  window: 500,
  exactlyOnce: true,
  open: (context) => open(context, { exactlyOnce: true }),
};
