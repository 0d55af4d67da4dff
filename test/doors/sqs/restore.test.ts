import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { SQS } from '@aws-sdk/client-sqs';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../../src/client/index.js';
import { runWherry, tempDir, useCluster } from '../../support/index.js';
import { newQueue, optionsFor } from './clients.js';

const [node] = (await useCluster({ nodes: 1 })).nodes;

test('receipt handles and ids from before a restore name no message after it', async () => {
  // Connections do not outlive the node.
  const sqs = new SQS({ ...optionsFor(node.httpUrl), maxAttempts: 3 });
  onTestFinished(() => sqs.destroy());
  const fifo = { FifoQueue: 'true', ContentBasedDeduplication: 'true' };
  const queues = [await newQueue(sqs), await newQueue(sqs, fifo)];
  const backup = join(tempDir(), 'backup');
  const client = await connect(node.address);
  await writeFile(backup, client.cluster.backup()).finally(() => client.close());

  const sendAndReceive = async (queue: (typeof queues)[number]) => {
    for (const body of 'abcde') await queue.send(body, { MessageGroupId: body });
    const messages = await queue.receive({ VisibilityTimeout: 600 });
    expect(messages).toHaveLength(5);
    return messages;
  };
  const issued = [];
  // The same backup is restored twice, so the second must not repeat the first either.
  for (let round = 0; round < 3; round++) {
    if (round > 0) {
      await node.stop();
      const dataDir = tempDir();
      const args = ['restore', backup, '--data-dir', dataDir, '--name', node.name];
      expect(await runWherry(args)).toMatchObject({ code: 0 });
      await node.start({ settings: { dataDir } });
      await node.ready();
    }
    for (const queue of queues) {
      const messages = await sendAndReceive(queue);
      const earlier = issued.filter((each) => each.queue === queue);
      await Promise.allSettled(
        earlier.flatMap((each) => [queue.hide(each, 0), queue.delete(each)]),
      );
      expect(await queue.counts()).toEqual([0, 5, 0]);
      issued.push(...messages.map((message) => ({ ...message, queue })));
    }
  }
  expect(new Set(issued.map(({ MessageId }) => MessageId)).size).toBe(issued.length);
  await node.stop();
});
