import { SNS } from '@aws-sdk/client-sns';
import { SQS } from '@aws-sdk/client-sqs';
import { v1 } from '@google-cloud/pubsub';
import amqp, { type ConfirmChannel } from 'amqplib';
import type { LocalNode } from '../../cluster/index.js';
import type { Client } from '../../src/client/index.js';
import { ARN_PREFIX, optionsFor } from '../doors/sqs/clients.js';
import { googleName, googleOptions } from './doors.js';

export interface Clients {
  sqs: SQS;
  sns: SNS;
  publisher: v1.PublisherClient;
  subscriber: v1.SubscriberClient;
  schemas: v1.SchemaServiceClient;
  channel: ConfirmChannel;
}

/** The queues that take the load's dead letters. */
export const DEAD_LETTER_QUEUES = ['dead', 'dead.fifo'];
export const FIFO = { FifoQueue: 'true', ContentBasedDeduplication: 'true' };

export async function withClients(node: LocalNode, use: (clients: Clients) => Promise<void>) {
  const connection = await amqp.connect(node.amqpUrl, { noDelay: true });
  const clients = {
    sqs: new SQS(optionsFor(node.httpUrl)),
    sns: new SNS(optionsFor(node.httpUrl)),
    publisher: new v1.PublisherClient(googleOptions(node)),
    subscriber: new v1.SubscriberClient(googleOptions(node)),
    schemas: new v1.SchemaServiceClient(googleOptions(node)),
    channel: (await connection.createConfirmChannel()).on('error', () => {}),
  };
  try {
    await use(clients);
  } finally {
    const { sqs, sns, publisher, subscriber, schemas } = clients;
    for (const client of [sqs, sns]) client.destroy();
    await Promise.all([connection, publisher, subscriber, schemas].map((each) => each.close()));
  }
}

/** What the load runs through, each made by its own door. */
export async function createLoadResources(client: Client, clients: Clients) {
  const { sqs, sns, publisher, subscriber, channel } = clients;
  await client.createTopic('dead');
  await client.createSubscription('dead', { topic: 'dead' });
  await client.createTopic('sdk', { kind: 'pattern' });
  for (const name of ['old-sdk', 'new-sdk']) {
    await client.createSubscription(name, {
      topic: 'sdk',
      key: `*.${name}`,
      filter: { attribute: 'wanted', equals: 'yes' },
      ackDeadlineMs: 3000,
      deadLetter: { topic: 'dead', maxAttempts: 5 },
    });
  }

  const topic = googleName('topics', 'pubsub');
  await publisher.createTopic({ name: topic });
  await subscriber.createSubscription({
    name: googleName('subscriptions', 'pubsub'),
    topic,
    filter: 'attributes.wanted = "yes"',
    deadLetterPolicy: { deadLetterTopic: googleName('topics', 'dead'), maxDeliveryAttempts: 5 },
  });

  await channel.assertExchange('amqp', 'headers');
  const quorum = { 'x-queue-type': 'quorum', 'x-delivery-limit': 5 };
  await channel.assertQueue('amqp', { deadLetterExchange: 'dead', arguments: quorum });
  await channel.bindQueue('amqp', 'amqp', '', { wanted: 1 });
  await channel.assertQueue('stomp', { deadLetterExchange: 'dead' });

  const failingInto = (name: string) => ({
    VisibilityTimeout: '2',
    RedrivePolicy: JSON.stringify({ deadLetterTargetArn: ARN_PREFIX + name, maxReceiveCount: 3 }),
  });
  await sqs.createQueue({ QueueName: 'sqs', Attributes: failingInto('dead') });
  await sqs.createQueue({ QueueName: 'dead.fifo', Attributes: FIFO });
  const Attributes = { ...FIFO, ...failingInto('dead.fifo') };
  await sqs.createQueue({ QueueName: 'sns.fifo', Attributes });
  const { TopicArn } = await sns.createTopic({
    Name: 'sns.fifo',
    Attributes: { FifoTopic: 'true', ContentBasedDeduplication: 'true' },
  });
  await sns.subscribe({
    TopicArn,
    Protocol: 'sqs',
    Endpoint: `${ARN_PREFIX}sns.fifo`,
    Attributes: { FilterPolicy: '{"wanted":[{"prefix":"y"}]}' },
  });
}
