import { SQS } from '@aws-sdk/client-sqs';
import { describe, expect, test } from 'vitest';
import { uniqueName } from '../../support/index.js';
import { newQueue, optionsFor, refusal, text, traced, useFollower } from './clients.js';

const { clients } = await useFollower();
const FIFO = { FifoQueue: 'true', ContentBasedDeduplication: 'true' };
const INVALID = '400 InvalidParameterValue';
const WAIT = { timeout: 30_000 };

describe.concurrent('a queue', () => {
  test('that is FIFO fails a whole batch for a missing group or id', async () => {
    const queue = await newQueue(clients.JSON, { FifoQueue: 'true' });
    const good = { Id: 'a', MessageBody: 'x', MessageGroupId: 'g', MessageDeduplicationId: 'a' };
    for (const lack of ['MessageGroupId', 'MessageDeduplicationId']) {
      const Entries = [good, { ...good, Id: 'b', [lack]: undefined }];
      const sent = clients.JSON.sendMessageBatch({ QueueUrl: queue.QueueUrl, Entries });
      expect(await refusal(sent)).toBe(INVALID);
    }
    expect(await queue.counts()).toEqual([0, 0, 0]);
  });

  test('takes the trace header, unless the message has its own, and accented names', async () => {
    const { QueueUrl, receive } = await newQueue(clients.JSON);
    const sqs = traced(new SQS(optionsFor(clients.endpoint)), 'Root=1-request');
    const MessageAttributes = { 'attr.1øßä': text('x') };
    const MessageSystemAttributes = { AWSTraceHeader: text('Root=1-own') };
    const Entries = [
      { Id: 'a', MessageBody: 'a', MessageAttributes },
      { Id: 'b', MessageBody: 'b', MessageSystemAttributes },
    ];
    await sqs.sendMessageBatch({ QueueUrl, Entries }).finally(() => sqs.destroy());
    expect(await receive()).toMatchObject([
      { Attributes: { AWSTraceHeader: 'Root=1-request' }, MessageAttributes },
      { Attributes: { AWSTraceHeader: 'Root=1-own' } },
    ]);
  });

  test('needs a count in its redrive policy, and the same tags to be created again', async () => {
    const { arn, name: QueueName } = await newQueue(clients.JSON);
    const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: arn });
    expect(await refusal(newQueue(clients.JSON, { RedrivePolicy }))).toBe(INVALID);
    expect(await refusal(clients.JSON.createQueue({ QueueName, tags: { a: 'b' } }))).toBe(
      '400 QueueAlreadyExists',
    );
  });

  test('follows an ack deadline that another door has set', async () => {
    const queue = await newQueue(clients.JSON, { VisibilityTimeout: '0' });
    await clients.native.updateSubscription(queue.name, { ackDeadlineMs: 600_000 });
    expect(await queue.attributes()).toMatchObject({ VisibilityTimeout: '600' });
    await queue.send('x');
    await queue.next();
    expect(await queue.receive({ WaitTimeSeconds: 1 })).toEqual([]);
  });
  test('with a visibility timeout of zero hides nothing', async () => {
    const zero = await newQueue(clients.JSON, { VisibilityTimeout: '0' });
    const usual = await newQueue(clients.JSON);
    for (const [queue, options] of [
      [zero, {}],
      [usual, { VisibilityTimeout: 0 }],
    ] as const) {
      await queue.send('x');
      for (let round = 0; round < 40; round++) expect(await queue.bodies(options)).toEqual(['x']);
    }
  });

  test('holds other doors to its size limit and its deduplication', async () => {
    const Attributes = { ...FIFO, DeduplicationScope: 'messageGroup', MaximumMessageSize: '1024' };
    const queue = await newQueue(clients.JSON, Attributes);
    const publish = (body: string, orderingKey: string) =>
      clients.native.publish({ subscription: queue.name }, body, { orderingKey });
    await queue.send('x', { MessageGroupId: 'a' });
    expect(await publish('x', 'a')).toMatchObject({ outcome: 'duplicate' });
    expect(await publish('x', 'b')).toMatchObject({ outcome: 'stored' });
    await expect(publish('x'.repeat(1025), 'a')).rejects.toThrow('1024');
    expect(await queue.counts()).toEqual([2, 0, 0]);
    expect(await queue.attributes()).toMatchObject(Attributes);
  });

  test('that is FIFO serves a released group after the untouched ones', async () => {
    const queue = await newQueue(clients.JSON, FIFO);
    for (const body of ['a1', 'a2', 'b1', 'c1'])
      await queue.send(body, { MessageGroupId: body[0] });
    const served = [];
    for (let round = 0; round < 4; round++) {
      const message = await queue.next();
      served.push(message.Body);
      await queue.hide(message, 0);
    }
    expect(served).toEqual(['a1', 'b1', 'c1', 'a1']);
  });

  test('that is FIFO, and no other, gives a new delay to waiting messages', async () => {
    const DelaySeconds = '900';
    const fifo = await newQueue(clients.JSON, { ...FIFO, DelaySeconds });
    const standard = await newQueue(clients.JSON, { DelaySeconds });
    for (const { send, QueueUrl } of [standard, fifo]) {
      await send('x', { MessageGroupId: 'a' });
      await clients.JSON.setQueueAttributes({ QueueUrl, Attributes: { DelaySeconds: '0' } });
    }
    expect((await fifo.next()).Body).toBe('x');
    expect(await standard.counts()).toEqual([0, 0, 1]);
  });

  test('that is FIFO takes back its own dead letters as no duplicates', async ({ expect }) => {
    const dead = await newQueue(clients.JSON, FIFO);
    const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: dead.arn, maxReceiveCount: 1 });
    const queue = await newQueue(clients.JSON, { ...FIFO, RedrivePolicy });
    await queue.send('x', { MessageGroupId: 'a' });
    for (let round = 0; round < 2; round++) {
      await queue.hide(await queue.next(), 0);
      await expect.poll(() => dead.counts(), WAIT).toEqual([1, 0, 0]);
      await clients.JSON.startMessageMoveTask({ SourceArn: dead.arn });
    }
    expect((await queue.next()).Body).toBe('x');
  });

  test('that takes no dead letters gives a move task only its parked messages', async ({
    expect,
  }) => {
    const [queue, target] = [await newQueue(clients.JSON), await newQueue(clients.JSON)];
    for (const body of ['failed', 'healthy']) await queue.send(body);
    await (await clients.native.pull(queue.name, { maxMessages: 1 }))[0].reject();
    const SourceArn = queue.arn;
    await clients.JSON.startMessageMoveTask({ SourceArn, DestinationArn: target.arn });
    await expect
      .poll(async () => (await clients.JSON.listMessageMoveTasks({ SourceArn })).Results, WAIT)
      .toMatchObject([{ Status: 'COMPLETED' }]);
    expect([await queue.bodies(), await target.bodies()]).toEqual([['healthy'], ['failed']]);
  });

  test('holds other doors to its redrive allow policy', async () => {
    const allowed = uniqueName();
    const sourceQueueArns = [`arn:aws:sqs:eu-west-1:111122223333:${allowed}`];
    const RedriveAllowPolicy = JSON.stringify({ sourceQueueArns, redrivePermission: 'byQueue' });
    const dead = await newQueue(clients.JSON, { RedriveAllowPolicy });
    const create = (name: string) =>
      clients.native.createSubscription(name, { deadLetter: { subscription: dead.name } });
    await create(allowed);
    await expect(create(uniqueName())).rejects.toMatchObject({ code: 'INVALID' });
    expect(await dead.attributes()).toMatchObject({ RedriveAllowPolicy });
  });
});
