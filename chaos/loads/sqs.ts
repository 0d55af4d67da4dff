import { setTimeout as sleep } from 'node:timers/promises';
import { SQS } from '@aws-sdk/client-sqs';
import type { Endpoint } from '../../cluster/harness/endpoint.js';
import type { Load, LoadContext } from '../load.js';

const RETRY_MS = 200;
/** Well inside the five minutes for which a deduplication id is remembered. */
const PERSISTENCE_MS = 45_000;
const CONSUMERS = 2;
const HIDDEN_SECONDS = 3600;

/** Makes a call through one node after another until it works, or the time is up. */
type Persist = <Result>(call: (sqs: SQS) => Promise<Result>) => Promise<Result>;

/**
 * A FIFO queue through the AWS SDK. Beside it, a message that was received at the start must stay
 * hidden for its hour, whatever happens to the leader.
 */
export const sqsFifo: Load = {
  name: 'sqs-fifo',
  rate: 40,
  window: 16,
  order: 'awaited',
  exactlyOnce: true,

  async open(context) {
    const clients = context.nodes.map(clientOf);
    const stop = new AbortController();
    const persist = persistence(clients, stop.signal);
    const { QueueUrl } = await persist((sqs) =>
      sqs.createQueue({
        QueueName: `${context.name}.fifo`,
        Attributes: { FifoQueue: 'true', VisibilityTimeout: '5' },
      }),
    );
    const checkHidden = await hideOne(context, persist);
    const consumers = Array.from({ length: CONSUMERS }, async () => {
      while (!stop.signal.aborted) await consume(context, persist, QueueUrl).catch(() => {});
    });

    return {
      async publish({ sequence, key, body }) {
        const MessageBody = body.toString();
        const ids = { MessageGroupId: key, MessageDeduplicationId: String(sequence) };
        await persist((sqs) => sqs.sendMessage({ QueueUrl, MessageBody, ...ids }));
        return 'confirmed';
      },
      drain: checkHidden,
      async close() {
        stop.abort();
        await Promise.all(consumers);
        for (const client of clients) client.destroy();
      },
    };
  },
};

async function consume(context: LoadContext, persist: Persist, QueueUrl?: string): Promise<void> {
  const { Messages = [] } = await persist((sqs) =>
    sqs.receiveMessage({ QueueUrl, MaxNumberOfMessages: 10, WaitTimeSeconds: 1 }),
  );
  if (Messages.length === 0) return;
  const Entries = Messages.map(({ Body = '', ReceiptHandle }, index) => ({
    Id: `${context.received(Buffer.from(Body))}-${index}`,
    ReceiptHandle,
  }));
  const { Successful = [] } = await persist((sqs) => sqs.deleteMessageBatch({ QueueUrl, Entries }));
  for (const { Id = '' } of Successful) context.acked(parseInt(Id));
}

/** Gives the check to make at the end. */
async function hideOne(context: LoadContext, persist: Persist): Promise<() => Promise<void>> {
  const { QueueUrl } = await persist((sqs) =>
    sqs.createQueue({ QueueName: `${context.name}-hidden` }),
  );
  await persist((sqs) => sqs.sendMessage({ QueueUrl, MessageBody: 'hidden' }));
  const start = performance.now();
  const { Messages: [hidden] = [] } = await persist((sqs) =>
    sqs.receiveMessage({ QueueUrl, VisibilityTimeout: HIDDEN_SECONDS }),
  );
  return async () => {
    const { Messages = [] } = await persist((sqs) => sqs.receiveMessage({ QueueUrl }));
    const isDue = performance.now() - start > (HIDDEN_SECONDS - 60) * 1000;
    if (Messages.length > 0 && !isDue)
      context.violated('a one-hour visibility timeout ended early');
    const { ReceiptHandle } = Messages[0] ?? hidden ?? {};
    await persist((sqs) =>
      sqs.changeMessageVisibility({ QueueUrl, ReceiptHandle, VisibilityTimeout: 0 }),
    ).catch((error: unknown) =>
      context.violated(`the hidden message cannot be released: ${String(error)}`),
    );
    await persist((sqs) => sqs.deleteMessage({ QueueUrl, ReceiptHandle }));
  };
}

function persistence(clients: readonly SQS[], stopped: AbortSignal): Persist {
  let turn = 0;
  return async (call) => {
    const deadline = performance.now() + PERSISTENCE_MS;
    for (;;) {
      try {
        return await call(clients[turn % clients.length]!);
      } catch (error) {
        if (stopped.aborted || performance.now() > deadline) throw error;
        await sleep(RETRY_MS);
        turn = Math.floor(Math.random() * clients.length);
      }
    }
  };
}

function clientOf({ host, httpPort }: Endpoint): SQS {
  return new SQS({
    endpoint: `http://${host}:${httpPort}`,
    region: 'us-east-1',
    credentials: { accessKeyId: 'chaos', secretAccessKey: 'chaos' },
    useQueueUrlAsEndpoint: false,
    maxAttempts: 1,
    requestHandler: { connectionTimeout: 2000, requestTimeout: 5000, throwOnRequestTimeout: true },
  });
}
