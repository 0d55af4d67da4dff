import { AckPolicy, type ConsumerMessages, jetstreamManager } from '@nats-io/jetstream';
import { connect, createInbox, type NatsConnection } from '@nats-io/transport-node';
import { sleep, until } from '../../cluster/harness/wait.js';
import type { Confirm, Driver } from '../driver.js';

const CONSUMER = 'bench';
const PULL_MESSAGES = 4000;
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
    await connection.request(stepDownSubject, JSON.stringify({ placement: { preferred } }));
    await sleep(300);
    return false;
  });
}

async function createQueue(connection: NatsConnection, name: string): Promise<void> {
  const { streams, consumers } = await jetstreamManager(connection);
  if ((await streams.names().next()).includes(name)) return;
  await until('a stream', () => streams.add({ name, subjects: [name], num_replicas: 3 }));
  await consumers.add(name, {
    durable_name: CONSUMER,
    ack_policy: AckPolicy.Explicit,
    max_ack_pending: 20_000,
  });
  await moveLeaderHere(
    connection,
    `$JS.API.STREAM.LEADER.STEPDOWN.${name}`,
    async () => (await streams.info(name)).cluster?.leader,
  );
  await moveLeaderHere(
    connection,
    `$JS.API.CONSUMER.LEADER.STEPDOWN.${name}.${CONSUMER}`,
    async () => (await consumers.info(name, CONSUMER)).cluster?.leader,
  );
}

/** Publishes with a reply inbox and checks each PubAck: `js.publish` costs twice the client CPU. */
export const jetStreamClient: Driver = async (context) => {
  const { node, queue } = context;
  const connection = await connect({
    servers: `${node.host}:${node.natsPort}`,
    reconnect: false,
    ignoreClusterUpdates: true,
  });
  await createQueue(connection, queue);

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

  let messages: ConsumerMessages | undefined;
  return {
    publish(body, sequence, confirm) {
      unconfirmed.set(sequence, confirm);
      connection.publish(queue, body, { reply: inbox + sequence });
    },
    async consume(receive) {
      const client = (await jetstreamManager(connection)).jetstream();
      const consumer = await until('the consumer', () => client.consumers.get(queue, CONSUMER));
      messages = await consumer.consume({
        max_messages: PULL_MESSAGES,
        callback(message) {
          const { buffer, byteOffset, length } = message.data;
          message.ack();
          receive(Buffer.from(buffer, byteOffset, length));
        },
      });
    },
    async close() {
      await messages?.close();
      await connection.close();
    },
  };
};
