import { once } from 'node:events';
import http from 'node:http';
import { json } from 'node:stream/consumers';
import { SNS } from '@aws-sdk/client-sns';
import { SQS } from '@aws-sdk/client-sqs';
import { SQS as QuerySQS } from 'sqs-query';
import { afterAll, beforeAll, expect } from 'vitest';
import { type Client, connect } from '../../../src/client/index.js';
import { uniqueName, useCluster } from '../../support/index.js';

export const ARN_PREFIX = 'arn:aws:sqs:us-east-1:000000000000:';
export const AWKWARD = ` <a href="x">&amp; 'b' ]]> {"c":"\\n"} %41+=&\r\n\r\t é 日本 👩‍👧 \u2028 `;

/** Retries would hide a 5xx. */
export function optionsFor(endpoint: string) {
  const credentials = { accessKeyId: 'key', secretAccessKey: 'secret' };
  return { endpoint, region: 'us-east-1', credentials, maxAttempts: 1 };
}

/** Three nodes, and clients of a follower. */
export async function useFollower() {
  const cluster = await useCluster({ nodes: 3 });
  const clients = {} as { endpoint: string; JSON: SQS; Query: SQS; sns: SNS; native: Client };
  beforeAll(async () => {
    const endpoint = new URL((await cluster.follower()).httpUrl).origin;
    Object.assign(clients, {
      endpoint,
      JSON: new SQS(optionsFor(endpoint)),
      Query: new QuerySQS(optionsFor(endpoint)),
      sns: new SNS(optionsFor(endpoint)),
      native: await connect(cluster.addresses),
    });
  });
  afterAll(async () => {
    for (const client of [clients.JSON, clients.Query, clients.sns]) client.destroy();
    await clients.native.close({ timeoutMs: 1000 });
  });
  return { cluster, clients };
}

/** A queue, with the calls that most tests make. */
export async function newQueue(sqs: SQS, Attributes: Record<string, string> = {}) {
  const name = uniqueName('queue') + (Attributes.FifoQueue ? '.fifo' : '');
  const QueueUrl = (await sqs.createQueue({ QueueName: name, Attributes })).QueueUrl!;
  const receive = async (options = {}) => {
    const all = { AttributeNames: ['All' as const], MessageAttributeNames: ['All'] };
    const reply = await sqs.receiveMessage({
      QueueUrl,
      MaxNumberOfMessages: 10,
      ...all,
      ...options,
    });
    return reply.Messages ?? [];
  };
  return {
    name,
    QueueUrl,
    arn: ARN_PREFIX + name,
    receive,
    send: (MessageBody: string, options = {}) =>
      sqs.sendMessage({ QueueUrl, MessageBody, ...options }),
    bodies: async (options = {}) => (await receive(options)).map(({ Body }) => Body),
    /** Waits for a message. */
    async next(options = {}) {
      const [message] = await receive({ MaxNumberOfMessages: 1, WaitTimeSeconds: 20, ...options });
      expect(message).toBeDefined();
      return message;
    },
    delete: ({ ReceiptHandle }: { ReceiptHandle?: string }) =>
      sqs.deleteMessage({ QueueUrl, ReceiptHandle }),
    hide: ({ ReceiptHandle }: { ReceiptHandle?: string }, VisibilityTimeout: number) =>
      sqs.changeMessageVisibility({ QueueUrl, ReceiptHandle, VisibilityTimeout }),
    attributes: async () =>
      (await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['All'] })).Attributes!,
    /** Visible, in flight and delayed. */
    async counts() {
      const attributes: Record<string, string> = await this.attributes();
      return ['', 'NotVisible', 'Delayed'].map((kind) =>
        Number(attributes[`ApproximateNumberOfMessages${kind}`]),
      );
    },
  };
}

/** The old SDK turns these codes into classes, and then forgets them. */
const CODE_OF_CLASS: Record<string, string> = {
  QueueNameExists: 'QueueAlreadyExists',
  QueueDoesNotExist: '*NonExistentQueue',
  EmptyBatchRequest: '*EmptyBatchRequest',
  TooManyEntriesInBatchRequest: '*TooManyEntriesInBatchRequest',
  BatchEntryIdsNotDistinct: '*BatchEntryIdsNotDistinct',
  InvalidBatchEntryId: '*InvalidBatchEntryId',
  BatchRequestTooLong: '*BatchRequestTooLong',
};

/** Resolves once the node has read the receive: it has answered a request that was sent later. */
export async function startReceive(endpoint: string, parameters: object) {
  const headers = { 'x-amz-target': 'AmazonSQS.ReceiveMessage' };
  const request = http.request(endpoint, { method: 'POST', headers, agent: false });
  const reply = once(request, 'response').then(([response]) => json(response));
  await once(request.end(JSON.stringify(parameters)), 'finish');
  await (await fetch(`${endpoint}?Action=ListQueues`)).text();
  return { reply, hangUp: () => request.destroy() };
}

/** The status and code of the error that a call fails with. */
export function refusal(call: Promise<unknown>) {
  return call.then(
    () => 'no error',
    (error) =>
      `${error.$metadata?.httpStatusCode} ${error.Code ?? CODE_OF_CLASS[error.name] ?? error.name}`.replace(
        'AWS.SimpleQueueService.',
        '*',
      ),
  );
}

export function text(StringValue: string, DataType = 'String') {
  return { DataType, StringValue };
}

/** Has the client send a trace header, as the X-Ray SDK and Lambda do. */
export function traced<Aws extends SQS | SNS>(client: Aws, header: string) {
  (client as SQS).middlewareStack.add(
    (next) => (call) => {
      (call.request as { headers: Record<string, string> }).headers['X-Amzn-Trace-Id'] = header;
      return next(call);
    },
    { step: 'build' },
  );
  return client;
}
