import type { Confirm, Driver } from '../driver.js';
import { connectTo, sdk } from './sdk.js';

/** The SDK publishes to a topic of partitions, and reads it by offset. */
export function sdkStream(partitions: number): Driver {
  const publisher = sdk({
    topic: { partitions },
    subscriptions: 0,
    ...(partitions > 1 && {
      message: (sequence) => ({ orderingKey: `key-${sequence % (100 * partitions)}` }),
    }),
  });
  return async (context) => {
    const session = await publisher(context);
    const client = await connectTo(context.node);
    const read = async (receive: (body: Buffer) => void): Promise<void> => {
      for await (const { data } of client.read(context.queue)) receive(data);
    };
    return {
      ...session,
      consume: async (receive) => void read(receive).catch((error) => context.fail(error)),
      async close() {
        await Promise.all([session.close(), client.close()]);
      },
    };
  };
}

/** kafkajs, which has one request in flight. What is published meanwhile makes up the next. */
export function kafkaJs(partitions: number): Driver {
  return async (context) => {
    const { node, queue: topic } = context;
    const { Kafka, logLevel, Partitioners } = (await import('kafkajs')).default;
    await (await sdk({ topic: { partitions }, subscriptions: 0 })(context)).close();
    const kafka = new Kafka({
      brokers: [`${node.host}:${node.kafkaPort}`],
      logLevel: logLevel.NOTHING,
    });
    const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
    const consumer = kafka.consumer({ groupId: topic, maxWaitTimeInMs: 100 });
    await producer.connect();
    let unsent: { value: Buffer; confirm: Confirm }[] = [];
    let isSending = false;
    const send = async (): Promise<void> => {
      while (unsent.length > 0) {
        const messages = unsent;
        unsent = [];
        await producer.send({ topic, messages });
        for (const { confirm } of messages) confirm();
      }
      isSending = false;
    };
    return {
      publish(value, _sequence, confirm) {
        unsent.push({ value, confirm });
        if (!isSending) queueMicrotask(() => void send().catch((error) => context.fail(error)));
        isSending = true;
      },
      async consume(receive) {
        await consumer.subscribe({ topic, fromBeginning: true });
        await consumer.run({
          // It would wait for a commit after each partition's batch. No other reader here commits.
          autoCommit: false,
          eachBatch: async ({ batch }) => batch.messages.forEach(({ value }) => receive(value!)),
        });
      },
      async close() {
        await Promise.all([producer.disconnect(), consumer.disconnect()]);
      },
    };
  };
}
