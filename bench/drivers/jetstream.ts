import { AckPolicy, type ConsumerMessages, jetstreamManager } from '@nats-io/jetstream';
import { connect, createInbox, type NatsConnection } from '@nats-io/transport-node';
import { happens, inParallel, until } from '../../cluster/harness/wait.js';
import type { Confirm, Driver, DriverContext, Session } from '../driver.js';

const CREATE_WIDTH = 50;
const PULL_MESSAGES = 4000;
/** A request that meets a change of leader is never answered, so it is soon made again. */
const IMPATIENT = { timeout: 500 };
const LETTER_S = 115;

/** JetStream is fastest with the client, the stream's leader and the consumer's on one server. */
async function moveLeaderHere(
  connection: NatsConnection,
  stepDownSubject: string,
  leader: () => Promise<string | undefined>,
): Promise<void> {
  const preferred = connection.info!.server_name;
  await until("JetStream's leader to move", async () => {
    if ((await leader()) === preferred) return true;
    await connection.request(
      stepDownSubject,
      JSON.stringify({ placement: { preferred } }),
      IMPATIENT,
    );
    return happens(async () => (await leader()) === preferred, 300);
  });
}

async function createQueue(
  connection: NatsConnection,
  name: string,
  copies: number,
): Promise<void> {
  const { streams, consumers } = await jetstreamManager(connection, {
    ...IMPATIENT,
    checkAPI: false,
  });
  if ((await until('the streams', () => streams.names().next())).includes(name)) return;
  await until('a stream', () => streams.add({ name, subjects: [name], num_replicas: 3 }));
  await moveLeaderHere(
    connection,
    `$JS.API.STREAM.LEADER.STEPDOWN.${name}`,
    async () => (await streams.info(name)).cluster?.leader,
  );
  await inParallel(copies, CREATE_WIDTH, async (index) => {
    const durable_name = consumerName(index);
    const settings = { durable_name, ack_policy: AckPolicy.Explicit, max_ack_pending: 20_000 };
    await until('a consumer', () => consumers.add(name, settings));
    await moveLeaderHere(
      connection,
      `$JS.API.CONSUMER.LEADER.STEPDOWN.${name}.${durable_name}`,
      async () => (await consumers.info(name, durable_name)).cluster?.leader,
    );
  });
}

function consumerName(index: number): string {
  return `bench-${index}`;
}

/** One stream, with so many durable consumers. */
export function jetStreamClient(copies = 1): Driver {
  return (context) => openSession(context, copies);
}

/** Publishes with a reply inbox and checks each PubAck: `js.publish` costs twice the client CPU. */
async function openSession(context: DriverContext, copies: number): Promise<Session> {
  const { node, queue } = context;
  const connection = await connect({
    servers: `${node.host}:${node.natsPort}`,
    reconnect: false,
    ignoreClusterUpdates: true,
  });
  await createQueue(connection, queue, copies);

  const inbox = `${createInbox()}.`;
  const unconfirmed = new Map<number, Confirm>();
  connection.subscribe(`${inbox}*`, {
    callback(error, reply) {
      if (error) return context.fail(error);
      const sequence = Number(reply.subject.slice(inbox.length));
      const confirm = unconfirmed.get(sequence);
      unconfirmed.delete(sequence);
      // A success reads {"stream":..., a failure {"error":..., and "no responders" is empty.
      confirm?.(reply.data[2] === LETTER_S ? undefined : new Error(`refused: ${reply.string()}`));
    },
  });

  const pulls: ConsumerMessages[] = [];
  return {
    publish(body, sequence, confirm) {
      unconfirmed.set(sequence, confirm);
      connection.publish(queue, body, { reply: inbox + sequence });
    },
    async consume(receive) {
      const client = (await jetstreamManager(connection)).jetstream();
      await inParallel(copies, CREATE_WIDTH, async (index) => {
        const consumer = await until('the consumer', () =>
          client.consumers.get(queue, consumerName(index)),
        );
        pulls[index] = await consumer.consume({
          max_messages: PULL_MESSAGES,
          callback(message) {
            const { buffer, byteOffset, length } = message.data;
            message.ack();
            receive(Buffer.from(buffer, byteOffset, length));
          },
        });
      });
    },
    async close() {
      await Promise.all(pulls.map((pull) => pull.close()));
      await connection.close();
    },
  };
}
