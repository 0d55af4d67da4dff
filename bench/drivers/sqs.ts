import { SQS, type SQSClientConfig } from '@aws-sdk/client-sqs';
import type { Confirm, Driver, DriverContext, Endpoint } from '../driver.js';

export interface SqsOptions {
  /** Messages in each send, receive and delete: 1 to 10. */
  readonly batchSize: number;
  /** Long polls that are kept open. */
  readonly polls: number;
}

interface Unsent {
  readonly MessageBody: string;
  readonly confirm: Confirm;
}

export function localAwsOptions({ host, httpPort }: Endpoint): Pick<
  SQSClientConfig,
  'region' | 'credentials' | 'maxAttempts'
> & {
  endpoint: string;
} {
  return {
    endpoint: `http://${host}:${httpPort}`,
    region: 'us-east-1',
    credentials: { accessKeyId: 'bench', secretAccessKey: 'bench' },
    maxAttempts: 1,
  };
}

/** The AWS SDK on a standard queue. */
export function sqsDriver({ batchSize, polls }: SqsOptions): Driver {
  return async (context) => {
    const sqs = new SQS({
      ...localAwsOptions(context.node),
      requestHandler: { httpAgent: { maxSockets: polls + 100 } },
    });
    const { QueueUrl } = await sqs.createQueue({ QueueName: context.queue });
    let isOpen = true;
    let unsent: Unsent[] = [];

    const flush = (): void => {
      if (unsent.length > 0) send(sqs, QueueUrl, unsent);
      unsent = [];
    };
    const poll = async (receive: (body: Buffer) => void): Promise<void> => {
      while (isOpen) await receiveOnce(sqs, QueueUrl, batchSize, receive, context);
    };
    return {
      publish(body, _sequence, confirm) {
        unsent.push({ MessageBody: body.toString('latin1'), confirm });
        if (unsent.length === batchSize) flush();
        else if (unsent.length === 1) setImmediate(flush);
      },
      async consume(receive) {
        for (let count = 0; count < polls; count++) {
          poll(receive).catch((error: unknown) => {
            if (isOpen) context.fail(error);
          });
        }
      },
      async close() {
        isOpen = false;
        sqs.destroy();
      },
    };
  };
}

function send(sqs: SQS, QueueUrl: string | undefined, batch: readonly Unsent[]): void {
  const settle = (error?: unknown): void => batch.forEach(({ confirm }) => confirm(error));
  const Entries = batch.map(({ MessageBody }, index) => ({ Id: String(index), MessageBody }));
  if (batch.length === 1) {
    sqs.sendMessage({ QueueUrl, MessageBody: batch[0]?.MessageBody }).then(() => settle(), settle);
  } else {
    sqs
      .sendMessageBatch({ QueueUrl, Entries })
      .then(({ Failed }) => settle(Failed?.[0]?.Message), settle);
  }
}

async function receiveOnce(
  sqs: SQS,
  QueueUrl: string | undefined,
  MaxNumberOfMessages: number,
  receive: (body: Buffer) => void,
  context: DriverContext,
): Promise<void> {
  const { Messages = [] } = await sqs.receiveMessage({
    QueueUrl,
    MaxNumberOfMessages,
    WaitTimeSeconds: 20,
  });
  for (const { Body = '' } of Messages) receive(Buffer.from(Body, 'latin1'));
  const Entries = Messages.map(({ ReceiptHandle }, index) => ({
    Id: String(index),
    ReceiptHandle,
  }));
  if (Entries.length === 1) {
    await sqs.deleteMessage({ QueueUrl, ReceiptHandle: Entries[0]?.ReceiptHandle });
  } else if (Entries.length > 1) {
    const { Failed: [failure] = [] } = await sqs.deleteMessageBatch({ QueueUrl, Entries });
    if (failure) context.fail(new Error(failure.Message));
  }
}
