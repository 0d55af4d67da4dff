import '../../cluster/harness/offline.js';
import { type Message, PubSub } from '@google-cloud/pubsub';
import type { Driver } from '../driver.js';

/** The client keeps one request per key in flight, so few keys make for full batches. */
const ORDERING_KEYS = Array.from({ length: 10 }, (_, index) => `key-${index}`);

/** Google's Node client, with its default batching and flow control. */
export function pubsubDriver({ ordered }: { readonly ordered: boolean }): Driver {
  return async (context) => {
    const { node, queue } = context;
    const client = new PubSub({
      apiEndpoint: `${node.host}:${node.grpcPort}`,
      projectId: 'default',
    });
    const topic = client.topic(queue, { messageOrdering: ordered });
    await topic.create();
    const [subscription] = await topic.createSubscription(queue, {
      enableMessageOrdering: ordered,
    });
    return {
      publish(data, sequence, confirm) {
        const orderingKey = ordered ? ORDERING_KEYS[sequence % ORDERING_KEYS.length] : undefined;
        topic.publishMessage({ data, orderingKey }, confirm);
      },
      async consume(receive) {
        subscription
          .on('error', (error) => context.fail(error))
          .on('message', (message: Message) => {
            receive(message.data);
            message.ack();
          });
      },
      async close() {
        await subscription.close();
        await client.close();
      },
    };
  };
}
