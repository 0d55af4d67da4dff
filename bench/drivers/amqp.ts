import type { Socket } from 'node:net';
import { type ChannelModel, type ConfirmChannel, connect, type ConsumeMessage } from 'amqplib';
import { inParallel } from '../../cluster/harness/wait.js';
import type { Driver, Endpoint } from '../driver.js';
import { corkEachTick } from './corking.js';

const PREFETCH = 2000;
/** Messages that one publisher sends in a row. */
const TURN = 32;
const DECLARE_WIDTH = 20;
const QUORUM = { arguments: { 'x-queue-type': 'quorum' } };
const PERSISTENT = { persistent: true };

export async function openAmqp({ host, amqpPort }: Endpoint): Promise<ChannelModel> {
  const model = await connect(`amqp://${host}:${amqpPort}`, { noDelay: true });
  corkEachTick(Reflect.get(model.connection, 'stream') as Socket);
  return model;
}

/** An exchange and its queues, which exist already. */
interface Routes {
  readonly exchange: string;
  routingKey(sequence: number): string;
  readonly queues: readonly string[];
  /** Connections, which take turns. */
  readonly publishers: number;
}

/** The same code for RabbitMQ and for Wherry: a quorum queue, confirms, and acks in bulk. */
export const amqp: Driver = amqpWith();

/** A stream queue, read from where it is when the consumer starts. */
export const amqpStream: Driver = amqpWith(undefined, { arguments: { 'x-queue-type': 'stream' } });

/** A fanout exchange with so many quorum queues. */
export function amqpFanOut(count: number): Driver {
  return async (context) => {
    const exchange = context.queue;
    const queues = Array.from({ length: count }, (_, index) => `${exchange}-${index}`);
    const model = await openAmqp(context.node);
    await (await model.createChannel()).assertExchange(exchange, 'fanout');
    await inParallel(count, DECLARE_WIDTH, async (index) => {
      const channel = await model.createChannel();
      await channel.assertQueue(queues[index]!, QUORUM);
      await channel.bindQueue(queues[index]!, exchange, '');
      await channel.close();
    });
    await model.close();
    return amqpWith({ exchange, routingKey: () => '', queues, publishers: 1 })(context);
  };
}

export function amqpWith(routes?: Routes, declaration = QUORUM): Driver {
  return async (context) => {
    const { node, queue } = context;
    const { exchange = '', queues = [queue], publishers: count = 1 } = routes ?? {};
    const models: ChannelModel[] = [];
    const open = async (): Promise<ChannelModel> => {
      const model = await openAmqp(node);
      model.on('error', (error) => context.fail(error));
      models.push(model);
      return model;
    };
    const publishers: ConfirmChannel[] = [];
    while (publishers.length < count) publishers.push(await (await open()).createConfirmChannel());
    if (!routes) await publishers[0]!.assertQueue(queue, declaration);

    let unacked: ConsumeMessage | undefined;
    return {
      publish(body, sequence, confirm) {
        const key = routes?.routingKey(sequence) ?? queue;
        publishers[Math.floor(sequence / TURN) % count]!.publish(
          exchange,
          key,
          body,
          PERSISTENT,
          confirm,
        );
      },
      async consume(receive) {
        const channel = await (await open()).createChannel();
        const ackAll = (): void => {
          if (unacked) channel.ack(unacked, true);
          unacked = undefined;
        };
        await channel.prefetch(PREFETCH);
        for (const name of queues) {
          await channel.consume(name, (message) => {
            if (!message) return context.fail(new Error('the broker cancelled the consumer'));
            if (!unacked) setImmediate(ackAll);
            unacked = message;
            receive(message.content);
          });
        }
      },
      async close() {
        unacked = undefined;
        await Promise.allSettled(models.map((model) => model.close()));
      },
    };
  };
}
