import { expect } from 'vitest';
import type { Client } from '../../src/client/index.js';
import { refusal } from '../doors/sqs/clients.js';
import { uniqueName } from '../support/index.js';
import { googleName, ONCE, TOPIC_ARN } from './doors.js';
import { type Clients, FIFO } from './resources.js';

// The settings that release 0.1 kept in its doors' extras, on resources that are named after `name`.

const QUEUE = { ...FIFO, DeduplicationScope: 'messageGroup', MaximumMessageSize: '1024' };
const INSTANT = { VisibilityTimeout: '0', ReceiveMessageWaitTimeSeconds: '1' };
const TOPIC = {
  FifoTopic: 'true',
  ContentBasedDeduplication: 'true',
  FifoThroughputScope: 'MessageGroup',
  MaximumMessageSize: '2048',
};
const QUORUM = { 'x-queue-type': 'quorum', 'x-consumer-timeout': 600_000, 'x-message-ttl': 60_000 };
const ROW = { type: 'record', name: 'Row', fields: [{ name: 'id', type: 'int' }] };

export async function createDoorSettings(clients: Clients, name: string) {
  const { sqs, sns, publisher, subscriber, schemas, channel } = clients;
  await sqs.createQueue({ QueueName: `${name}.fifo`, Attributes: QUEUE });
  await sqs.createQueue({ QueueName: `${name}-instant`, Attributes: INSTANT });
  await sqs.sendMessage({ QueueUrl: `${name}-instant`, MessageBody: 'x' });
  const { TopicArn } = await sns.createTopic({ Name: `${name}.fifo`, Attributes: TOPIC });
  const { Attributes } = await sqs.getQueueAttributes({
    QueueUrl: `${name}.fifo`,
    AttributeNames: ['QueueArn'],
  });
  await sns.subscribe({ TopicArn, Protocol: 'sqs', Endpoint: Attributes!.QueueArn });

  const [{ name: schema }] = await schemas.createSchema({
    parent: 'projects/default',
    schemaId: name,
    schema: { type: 'AVRO', definition: JSON.stringify(ROW) },
  });
  const topic = googleName('topics', name);
  await publisher.createTopic({ name: topic, schemaSettings: { schema, encoding: 'JSON' } });
  const subscription = googleName('subscriptions', `${name}-detached`);
  await subscriber.createSubscription({ name: subscription, topic });
  await publisher.detachSubscription({ subscription });

  await channel.assertQueue(`${name}-quorum`, { arguments: QUORUM });
}

/** They hold through their own doors, whichever release wrote them and whichever reads them. */
export async function expectDoorSettings(clients: Clients, name: string) {
  const { sqs, sns, publisher, subscriber, channel } = clients;
  const [QueueUrl, TopicArn] = [`${name}.fifo`, `${TOPIC_ARN}${name}.fifo`];
  // An update has this release write the resource again.
  await sqs.tagQueue({ QueueUrl, Tags: { visitor: uniqueName() } });
  const attributesOf = async (QueueUrl: string) =>
    (await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['All'] })).Attributes;
  expect(await attributesOf(QueueUrl)).toMatchObject(QUEUE);
  expect(await attributesOf(`${name}-instant`)).toMatchObject(INSTANT);
  expect((await sns.getTopicAttributes({ TopicArn })).Attributes).toMatchObject(TOPIC);
  const instant = await sqs.receiveMessage({ QueueUrl: `${name}-instant`, WaitTimeSeconds: 10 });
  expect(instant.Messages).toMatchObject([{ Body: 'x' }]);

  const send = (MessageGroupId: string, MessageBody = 'same') =>
    sqs.sendMessage({ QueueUrl, MessageBody, MessageGroupId });
  const publish = (MessageGroupId: string) =>
    sns.publish({ TopicArn, Message: 'published', MessageGroupId });
  await Promise.all(['a', 'b'].flatMap((group) => [send(group), publish(group)]));
  expect(await refusal(send('a', 'x'.repeat(1025)))).toBe('400 InvalidParameterValue');
  // Every visit sends the same four.
  expect(await attributesOf(QueueUrl)).toMatchObject({ ApproximateNumberOfMessages: '4' });

  const publishRow = (row: object) => {
    const messages = [{ data: Buffer.from(JSON.stringify(row)) }];
    return publisher.publish({ topic: googleName('topics', name), messages }, ONCE);
  };
  await publishRow({ id: 1 });
  await expect(publishRow({ id: 'one' })).rejects.toThrow('INVALID_ARGUMENT');
  const subscription = googleName('subscriptions', `${name}-detached`);
  const pulled = subscriber.pull({ subscription, maxMessages: 1, returnImmediately: true }, ONCE);
  await expect(pulled).rejects.toThrow('FAILED_PRECONDITION');

  await channel.assertQueue(`${name}-quorum`, { arguments: QUORUM });
}

/** From feature level 2 they are fields of the model, which bind every door. */
export async function expectFields(client: Client, name: string) {
  const settingsOf = async (end: string) => (await client.getSubscription(name + end)).settings;
  expect(await settingsOf('.fifo')).toMatchObject({
    maxMessageBytes: 1024,
    deduplicateByContent: true,
    deduplicatePerKey: true,
    deduplicateRouted: true,
    rotateKeys: true,
    retroactiveDelay: true,
  });
  expect(await settingsOf('-instant')).toMatchObject({ ackDeadlineMs: 1 });
  expect(await settingsOf('-detached')).toMatchObject({ detached: true });
  expect(await settingsOf('-quorum')).toMatchObject({ consumerTimeoutMs: 600_000 });

  const queue = { subscription: `${name}.fifo` };
  const duplicate = { outcome: 'duplicate' };
  const inGroup = { orderingKey: 'a' };
  expect(await client.publish(queue, 'same', inGroup)).toMatchObject(duplicate);
  expect(await client.publish(`${name}.fifo`, 'published', inGroup)).toMatchObject(duplicate);
  await expect(client.publish(queue, 'x'.repeat(1025))).rejects.toThrow('1024');
  await expect(client.publish(name, '{"id":"one"}')).rejects.toMatchObject({ code: 'INVALID' });
}
