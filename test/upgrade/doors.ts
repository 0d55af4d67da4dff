import { SNS } from '@aws-sdk/client-sns';
import { SQS } from '@aws-sdk/client-sqs';
import { v1 } from '@google-cloud/pubsub';
import { Client as StompClient } from '@stomp/stompjs';
import amqp from 'amqplib';
import { grpc } from 'google-gax';
import { WebSocket } from 'ws';
import type { LocalNode } from '../../cluster/index.js';
import type { Client } from '../../src/client/index.js';
import { optionsFor } from '../doors/sqs/clients.js';

/** `stall` lets the lease run out, and is a nack where a lease lasts as long as its connection. */
export type Verdict = 'ack' | 'nack' | 'stall' | 'reject';

export interface DoorContext {
  readonly node: LocalNode;
  readonly judge: (body: string) => Verdict;
  readonly fail: (error: unknown) => void;
  readonly onClose: (close: () => unknown) => void;
}

/** Starts a consumer, and gives a function that publishes and waits for the confirmation. */
export type Door = (context: DoorContext) => Promise<(body: string) => Promise<unknown>>;

export const TOPIC_ARN = 'arn:aws:sns:us-east-1:000000000000:';
/** Retries would hide a failure. */
export const ONCE = { retry: null, isBundling: false, timeout: 30_000 };
export const googleName = (kind: string, name: string) => `projects/default/${kind}/${name}`;

export function googleOptions(node: LocalNode) {
  return {
    servicePath: node.host,
    port: node.ports.grpc,
    sslCreds: grpc.credentials.createInsecure(),
    projectId: 'default',
    // A shared connection would still be backing off from when the node was down.
    'grpc.use_local_subchannel_pool': 1,
  };
}

/** The SDK moves between nodes by itself, so it has one client for all of them. */
export function sdkDoor(client: Client, name: string): Door {
  return async ({ judge, onClose }) => {
    const consumer = client.consume(name, async (message) => {
      const verdict = judge(message.data.toString());
      if (verdict === 'reject') await message.reject('Poison.');
      else if (verdict !== 'ack') await message.nack({ error: 'Not yet.' });
    });
    onClose(() => consumer.close({ timeoutMs: 1000 }));
    return (body) =>
      client.publish('sdk', body, { routingKey: `to.${name}`, attributes: { wanted: 'yes' } });
  };
}

const pubsub: Door = async ({ node, judge, fail, onClose }) => {
  const publisher = new v1.PublisherClient(googleOptions(node));
  const subscriber = new v1.SubscriberClient(googleOptions(node));
  await Promise.all([publisher.initialize(), subscriber.initialize()]);
  const stream = subscriber.streamingPull().on('error', fail);
  onClose(() => {
    stream.cancel();
    return Promise.all([publisher.close(), subscriber.close()]);
  });
  stream.on('data', ({ receivedMessages }) => {
    for (const { ackId, message } of receivedMessages) {
      const verdict = judge(message.data.toString());
      const modifyDeadlineSeconds = [verdict === 'stall' ? 1 : 0];
      const change = { modifyDeadlineAckIds: [ackId], modifyDeadlineSeconds };
      stream.write(verdict === 'ack' ? { ackIds: [ackId] } : change);
    }
  });
  const subscription = googleName('subscriptions', 'pubsub');
  stream.write({ subscription, streamAckDeadlineSeconds: 10 });
  const topic = googleName('topics', 'pubsub');
  return (body) => {
    const messages = [{ data: Buffer.from(body), attributes: { wanted: 'yes' } }, { data: 'eA==' }];
    return publisher.publish({ topic, messages }, ONCE);
  };
};

const amqplib: Door = async ({ node, judge, fail, onClose }) => {
  const connection = await amqp.connect(node.amqpUrl, { noDelay: true });
  connection.on('error', fail).on('close', fail);
  onClose(() => connection.close());
  const channel = (await connection.createConfirmChannel()).on('error', fail);
  await channel.prefetch(20, node.name === 'n2');
  await channel.consume('amqp', (message) => {
    if (!message) return fail(new Error('The consumer was cancelled.'));
    const verdict = judge(message.content.toString());
    try {
      if (verdict === 'ack') channel.ack(message);
      else channel.nack(message, false, verdict !== 'reject');
    } catch (error) {
      fail(error);
    }
  });
  return (body) => {
    channel.publish('amqp', '', Buffer.from(body), { persistent: true, headers: { wanted: 1 } });
    return channel.waitForConfirms();
  };
};

const stomp: Door = async ({ node, judge, fail, onClose }) => {
  const client = new StompClient({
    webSocketFactory: () => new WebSocket(`${node.httpUrl.replace('http', 'ws')}/ws`, 'v12.stomp'),
    reconnectDelay: 0,
    heartbeatIncoming: 0,
    heartbeatOutgoing: 0,
    onStompError: ({ headers, body }) => fail(new Error(`${headers.message} ${body}`)),
    onWebSocketClose: () => fail(new Error('The WebSocket closed.')),
  });
  onClose(() => client.deactivate({ force: true }));
  await new Promise((onConnect) => Object.assign(client, { onConnect }).activate());
  const destination = '/amq/queue/stomp';
  client.subscribe(
    destination,
    (message) => {
      const verdict = judge(message.body);
      if (verdict === 'ack') message.ack();
      else message.nack({ requeue: String(verdict !== 'reject') });
    },
    { ack: 'client-individual' },
  );
  return (body) =>
    new Promise((resolve) => {
      const receipt = body.replaceAll(' ', '-');
      client.watchForReceipt(receipt, resolve);
      client.publish({ destination, body, headers: { persistent: 'true', receipt } });
    });
};

function pollQueue({ node, judge, fail, onClose }: DoorContext, QueueUrl: string) {
  const sqs = new SQS(optionsFor(node.httpUrl));
  let isOpen = true;
  onClose(() => {
    isOpen = false;
    sqs.destroy();
  });
  const poll = async () => {
    const request = { QueueUrl, WaitTimeSeconds: 5, MaxNumberOfMessages: 10 };
    for (const { Body, ReceiptHandle } of (await sqs.receiveMessage(request)).Messages ?? []) {
      const verdict = judge(Body!.startsWith('{') ? JSON.parse(Body!).Message : Body);
      const handle = { QueueUrl, ReceiptHandle };
      if (verdict === 'ack') await sqs.deleteMessage(handle).catch(unlessExpired);
      else if (verdict !== 'stall')
        await sqs.changeMessageVisibility({ ...handle, VisibilityTimeout: 0 }).catch(unlessExpired);
    }
    if (isOpen) poll().catch(fail);
  };
  poll().catch(fail);
  return sqs;
}

function unlessExpired(error: Error) {
  if (!/has expired|does not exist or is not available/.test(error.message)) throw error;
}

const sqs: Door = async (context) => {
  const client = pollQueue(context, 'sqs');
  return (MessageBody) => client.sendMessage({ QueueUrl: 'sqs', MessageBody });
};

const sns: Door = async (context) => {
  pollQueue(context, 'sns.fifo');
  const client = new SNS(optionsFor(context.node.httpUrl));
  context.onClose(() => client.destroy());
  return (Message) =>
    client.publish({
      TopicArn: `${TOPIC_ARN}sns.fifo`,
      Message,
      MessageGroupId: `group-${Message.at(-1)}`,
      MessageAttributes: { wanted: { DataType: 'String', StringValue: 'yes' } },
    });
};

export const DOORS = { pubsub, amqp: amqplib, stomp, sqs, sns };
