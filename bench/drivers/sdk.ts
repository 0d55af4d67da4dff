import { inParallel } from '../../cluster/harness/wait.js';
import {
  type Client,
  connect,
  type ConnectOptions,
  type ConsumeOptions,
  type Handler,
  type PublishOptions,
  type SubscriptionOptions,
  type TopicSettings,
} from '../../src/client/index.js';
import type { Driver, Endpoint } from '../driver.js';

const MAX_IN_FLIGHT = 4000;
const CREATE_WIDTH = 200;

export interface SdkVariant {
  readonly topic?: TopicSettings;
  readonly subscription?: SubscriptionOptions;
  /** How many subscriptions to make and consume. Default: 1. */
  readonly subscriptions?: number;
  /** The binding key of each. */
  key?(index: number): string;
  /** Makes whatever else the case needs. */
  prepare?(client: Client, topic: string): Promise<unknown>;
  message?(sequence: number): PublishOptions;
  readonly consume?: ConsumeOptions;
  handler?(receive: (body: Buffer) => void): Handler;
  /** Stays on its node, where the SDK would seek out the leader. */
  readonly pinned?: boolean;
  readonly credentials?: Pick<ConnectOptions, 'tls' | 'token'>;
}

export function connectTo(
  { host, grpcPort, connect: own = connect }: Endpoint,
  { pinned, credentials }: SdkVariant = {},
): Promise<Client> {
  return own(`${host}:${grpcPort}`, {
    ...credentials,
    discover: !pinned,
    connectTimeoutMs: 60_000,
  });
}

export function subscriptionName(queue: string, index = 0): string {
  return `${queue}-${index}`;
}

/** A promise for each publish and a handler call for each message, as applications use it. */
export function sdk(variant: SdkVariant = {}): Driver {
  const { subscriptions = 1 } = variant;
  return async (context) => {
    const { node, queue } = context;
    const client = await connectTo(node, variant);
    if ((await client.createTopic(queue, variant.topic)).created) {
      await inParallel(subscriptions, CREATE_WIDTH, (index) =>
        client.createSubscription(subscriptionName(queue, index), {
          topic: queue,
          ...(variant.key && { key: variant.key(index) }),
          ...variant.subscription,
        }),
      );
      await variant.prepare?.(client, queue);
    }
    return {
      publish(body, sequence, confirm) {
        client.publish(queue, body, variant.message?.(sequence)).then(() => confirm(), confirm);
      },
      async consume(receive) {
        const handler = variant.handler?.(receive) ?? ((message) => receive(message.data));
        await inParallel(subscriptions, CREATE_WIDTH, (index) => {
          const consumer = client.consume(subscriptionName(queue, index), handler, {
            maxInFlight: MAX_IN_FLIGHT,
            onError: (error) => context.fail(error),
            ...variant.consume,
          });
          return consumer.ready;
        });
      },
      close: () => client.close({ timeoutMs: 5000 }),
    };
  };
}
