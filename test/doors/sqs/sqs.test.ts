import { once } from 'node:events';
import { connect } from 'node:net';
import { QueueDoesNotExist, type SQS } from '@aws-sdk/client-sqs';
import { Consumer } from 'sqs-consumer';
import { beforeAll, describe, expect, test } from 'vitest';
import { uniqueName } from '../../support/index.js';
import {
  ARN_PREFIX,
  AWKWARD,
  newQueue,
  refusal,
  startReceive,
  text,
  useFollower,
} from './clients.js';

const { clients } = await useFollower();
const FIFO = { FifoQueue: 'true', ContentBasedDeduplication: 'true' };
const INVALID = '400 InvalidParameterValue';
const WAIT = { timeout: 30_000 };

describe.concurrent.for(['JSON', 'Query'] as const)('over %s', (encoding) => {
  let sqs: SQS;
  beforeAll(() => void (sqs = clients[encoding]));

  test('a queue has AWS’s defaults, and is created once', async () => {
    const queue = await newQueue(sqs, { VisibilityTimeout: '45' });
    const { QueueUrl, name: QueueName } = queue;
    expect(QueueUrl).toBe(`${clients.endpoint}/000000000000/${QueueName}`);
    expect(await queue.attributes()).toMatchObject({
      QueueArn: queue.arn,
      VisibilityTimeout: '45',
      MessageRetentionPeriod: '345600',
      MaximumMessageSize: '1048576',
      DelaySeconds: '0',
      ReceiveMessageWaitTimeSeconds: '0',
      CreatedTimestamp: expect.stringMatching(/^\d{10}$/),
    });
    expect(await sqs.getQueueUrl({ QueueName })).toMatchObject({ QueueUrl });
    expect(await sqs.createQueue({ QueueName, Attributes: { DelaySeconds: '0' } })).toMatchObject({
      QueueUrl,
    });
    expect(
      await refusal(sqs.createQueue({ QueueName, Attributes: { VisibilityTimeout: '30' } })),
    ).toBe('400 QueueAlreadyExists');
    await sqs.deleteQueue({ QueueUrl });
    expect(await refusal(sqs.getQueueUrl({ QueueName }))).toBe('400 *NonExistentQueue');
    expect(await refusal(queue.send('x'))).toBe('400 *NonExistentQueue');
  });

  test('queues are listed by prefix, in pages', async () => {
    const QueueNamePrefix = uniqueName('list');
    for (const end of 'cab') await sqs.createQueue({ QueueName: QueueNamePrefix + end });
    const first = await sqs.listQueues({ QueueNamePrefix, MaxResults: 2 });
    const second = await sqs.listQueues({
      QueueNamePrefix,
      MaxResults: 2,
      NextToken: first.NextToken,
    });
    expect([first, second].map((page) => page.QueueUrls!.map((url) => url.at(-1)))).toEqual([
      ['a', 'b'],
      ['c'],
    ]);
    expect(second.NextToken).toBeUndefined();
  });

  test('attributes, tags and permissions are kept', async () => {
    const queue = await newQueue(sqs);
    const { QueueUrl } = queue;
    const Attributes = {
      MessageRetentionPeriod: '60',
      VisibilityTimeout: '0',
      KmsMasterKeyId: 'alias/a',
    };
    await sqs.setQueueAttributes({ QueueUrl, Attributes });
    await sqs.tagQueue({ QueueUrl, Tags: { team: 'a & b', stage: 'test' } });
    await sqs.untagQueue({ QueueUrl, TagKeys: ['stage'] });
    expect((await sqs.listQueueTags({ QueueUrl })).Tags).toEqual({ team: 'a & b' });
    expect(await queue.attributes()).toMatchObject(Attributes);
    const one = await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['QueueArn'] });
    expect(one.Attributes).toEqual({ QueueArn: queue.arn });

    const permission = {
      QueueUrl,
      Label: 'send',
      AWSAccountIds: ['111122223333'],
      Actions: ['SendMessage'],
    };
    await sqs.addPermission(permission);
    expect(JSON.parse((await queue.attributes()).Policy!).Statement).toMatchObject([
      {
        Sid: 'send',
        Action: 'SQS:SendMessage',
        Principal: { AWS: 'arn:aws:iam::111122223333:root' },
      },
    ]);
    expect(await refusal(sqs.addPermission(permission))).toBe(INVALID);
    await sqs.removePermission({ QueueUrl, Label: 'send' });
    expect(await queue.attributes()).not.toHaveProperty('Policy');

    const tagged = await sqs.createQueue({ QueueName: uniqueName(), tags: { a: 'b' } });
    expect((await sqs.listQueueTags({ QueueUrl: tagged.QueueUrl })).Tags).toEqual({ a: 'b' });
  });

  test('awkward text and typed attributes come back unchanged', async () => {
    const queue = await newQueue(sqs);
    const MessageAttributes = {
      awkward: text(AWKWARD),
      price: text('1.50', 'Number.euro'),
      image: { DataType: 'Binary.png', BinaryValue: new Uint8Array([0, 255, 128]) },
    };
    const MessageSystemAttributes = { AWSTraceHeader: text('Root=1-abc') };
    const sent = await queue.send(AWKWARD, {
      MessageAttributes,
      MessageSystemAttributes,
      MessageGroupId: 'tenant',
    });
    expect(sent.MessageId).toMatch(/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/);
    expect(sent.MD5OfMessageSystemAttributes).toHaveLength(32);
    const message = await queue.next();
    expect(message).toMatchObject({
      Body: AWKWARD,
      MessageId: sent.MessageId,
      MD5OfMessageAttributes: sent.MD5OfMessageAttributes,
      Attributes: {
        ApproximateReceiveCount: '1',
        AWSTraceHeader: 'Root=1-abc',
        MessageGroupId: 'tenant',
      },
    });
    expect(message.MessageAttributes).toEqual(MessageAttributes);
    await queue.delete(message);
    await queue.delete(message);
    expect(await queue.counts()).toEqual([0, 0, 0]);
    expect(await refusal(queue.hide(message, 5))).toBe(INVALID);
  });

  test('only the attributes that are asked for are given, and hashed', async () => {
    const queue = await newQueue(sqs);
    const timestamp = text('1493147359900', 'Number');
    await queue.send('x', {
      MessageAttributes: { timestamp, 'app.a': text('1'), 'app.b': text('2') },
    });
    const look = async (...MessageAttributeNames: string[]) => {
      const message = await queue.next({ MessageAttributeNames, AttributeNames: undefined });
      await queue.hide(message, 0);
      return message;
    };
    expect((await look('timestamp')).MD5OfMessageAttributes).toBe(
      '235c5c510d26fb653d073faed50ae77c',
    );
    expect(Object.keys((await look('app.*')).MessageAttributes!)).toEqual(['app.a', 'app.b']);
    expect(Object.keys(await look('other')).sort()).toEqual([
      'Body',
      'MD5OfBody',
      'MessageId',
      'ReceiptHandle',
    ]);
  });

  test('a message is hidden for its visibility timeout', async ({ expect }) => {
    const queue = await newQueue(sqs, { VisibilityTimeout: '600' });
    await queue.send('x');
    const first = await queue.next();
    expect(await queue.receive()).toEqual([]);
    expect(await queue.counts()).toEqual([0, 1, 0]);
    await queue.hide(first, 1);
    const second = await queue.next({ VisibilityTimeout: 0 });
    expect(second.Attributes).toMatchObject({
      ApproximateReceiveCount: '2',
      ApproximateFirstReceiveTimestamp: first.Attributes!.ApproximateFirstReceiveTimestamp,
    });
    expect(second.ReceiptHandle).not.toBe(first.ReceiptHandle);

    // On a standard queue, the newest handle outlasts its timeout.
    await expect.poll(() => queue.counts(), WAIT).toEqual([1, 0, 0]);
    await queue.hide(second, 600);
    expect(await queue.counts()).toEqual([0, 1, 0]);
    await queue.delete(second);
    expect(await queue.counts()).toEqual([0, 0, 0]);
  });

  test('delays hold messages back, and a purge takes all', async () => {
    const queue = await newQueue(sqs, { DelaySeconds: '900' });
    await queue.send('late');
    await queue.send('now', { DelaySeconds: 0 });
    expect(await queue.bodies()).toEqual(['now']);
    await queue.send('soon', { DelaySeconds: 1 });
    expect((await queue.next()).Body).toBe('soon');
    expect(await queue.counts()).toEqual([0, 2, 1]);
    await sqs.purgeQueue({ QueueUrl: queue.QueueUrl });
    expect(await queue.counts()).toEqual([0, 0, 0]);
  });

  test('a bad entry of a batch fails alone', async () => {
    const queue = await newQueue(sqs);
    const { QueueUrl } = queue;
    const Entries = ['a', '\0', 'c', 'd'].map((MessageBody, index) => ({
      Id: `e${index}`,
      MessageBody,
    }));
    const sent = await sqs.sendMessageBatch({ QueueUrl, Entries });
    expect(sent.Failed).toMatchObject([
      { Id: 'e1', Code: 'InvalidMessageContents', SenderFault: true },
    ]);
    const messages = await queue.receive();
    expect(messages.map(({ MessageId }) => MessageId)).toEqual(
      sent.Successful!.map(({ MessageId }) => MessageId),
    );

    const handles = [...messages, { Body: 'bad', ReceiptHandle: 'bad' }].map(
      ({ Body, ReceiptHandle }) => ({ Id: Body, ReceiptHandle }),
    );
    const changed = await sqs.changeMessageVisibilityBatch({
      QueueUrl,
      Entries: handles.map((entry) => ({
        ...entry,
        VisibilityTimeout: entry.Id === 'c' ? 0 : 600,
      })),
    });
    expect(await queue.counts()).toEqual([1, 2, 0]);
    const deleted = await sqs.deleteMessageBatch({ QueueUrl, Entries: handles });
    for (const { Successful, Failed } of [changed, deleted]) {
      expect(Successful).toEqual([{ Id: 'a' }, { Id: 'c' }, { Id: 'd' }]);
      expect(Failed).toMatchObject([{ Id: 'bad', Code: 'ReceiptHandleIsInvalid' }]);
    }
    expect(await queue.counts()).toEqual([0, 0, 0]);
  });

  test('a FIFO queue holds a group back while any of it is in flight', async () => {
    const queue = await newQueue(sqs, FIFO);
    const numbers = [];
    for (const body of ['a1', 'b1', 'a2', 'a3']) {
      numbers.push((await queue.send(body, { MessageGroupId: body[0] })).SequenceNumber);
    }
    expect([...new Set(numbers.map(String))].sort()).toEqual(numbers);
    const [a1, a2] = await queue.receive({ MaxNumberOfMessages: 2 });
    expect([a1.Body, a2.Body]).toEqual(['a1', 'a2']);
    expect(a1.Attributes).toMatchObject({ MessageGroupId: 'a', SequenceNumber: numbers[0] });
    expect(await queue.bodies()).toEqual(['b1']);

    await queue.hide(a1, 0);
    const again = await queue.receive();
    expect(again.map(({ Body }) => Body)).toEqual(['a1']);
    expect(await refusal(queue.delete(a1))).toBe(INVALID);
    await queue.delete(again[0]);
    expect(await queue.bodies()).toEqual([]);
    await queue.delete(a2);
    expect(await queue.bodies()).toEqual(['a3']);
  });

  test('a FIFO queue deduplicates by id, by content and within a group', async () => {
    const queue = await newQueue(sqs, FIFO);
    const first = await queue.send('x', { MessageGroupId: 'a' });
    await queue.delete(await queue.next());
    const { MessageId, SequenceNumber } = first;
    expect(await queue.send('x', { MessageGroupId: 'b' })).toMatchObject({
      MessageId,
      SequenceNumber,
    });
    for (const body of ['x', 'y'])
      await queue.send(body, { MessageGroupId: 'a', MessageDeduplicationId: 'one' });
    expect(await queue.bodies()).toEqual(['x']);

    const scoped = await newQueue(sqs, { FifoQueue: 'true', DeduplicationScope: 'messageGroup' });
    for (const group of 'aba')
      await scoped.send(group, { MessageGroupId: group, MessageDeduplicationId: 'one' });
    const Attributes = { MessageDeduplicationId: 'one' };
    expect(await scoped.receive()).toMatchObject([
      { Body: 'a', Attributes },
      { Body: 'b', Attributes },
    ]);
  });

  test('a repeated receive attempt gets the same messages and handles', async () => {
    const queue = await newQueue(sqs, FIFO);
    for (const body of 'xy') await queue.send(body, { MessageGroupId: 'a' });
    const first = await queue.receive({ ReceiveRequestAttemptId: 'try' });
    expect(first).toHaveLength(2);
    expect(await queue.receive({ ReceiveRequestAttemptId: 'try' })).toEqual(first);
    expect(await queue.receive({ ReceiveRequestAttemptId: 'other' })).toEqual([]);
  });

  test('a message keeps its id into the dead-letter queue, back, and in again', async ({
    expect,
  }) => {
    const dead = await newQueue(sqs);
    const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: dead.arn, maxReceiveCount: 2 });
    const queue = await newQueue(sqs, { RedrivePolicy: RedrivePolicy.replace(':2}', ': "2"}') });
    expect(await queue.attributes()).toMatchObject({ RedrivePolicy });
    expect((await sqs.listDeadLetterSourceQueues({ QueueUrl: dead.QueueUrl })).queueUrls).toEqual([
      queue.QueueUrl,
    ]);
    const { MessageId } = await queue.send('poison', { MessageAttributes: { a: text('b') } });

    for (let round = 0; round < 2; round++) {
      for (const ApproximateReceiveCount of ['1', '2']) {
        const message = await queue.next();
        expect(message).toMatchObject({ MessageId, Attributes: { ApproximateReceiveCount } });
        await queue.hide(message, 0);
      }
      const letter = await dead.next();
      expect(letter).toMatchObject({
        MessageId,
        Body: 'poison',
        MessageAttributes: { a: text('b') },
        Attributes: { DeadLetterQueueSourceArn: queue.arn, ApproximateReceiveCount: '3' },
      });
      await dead.hide(letter, 0);
      await sqs.startMessageMoveTask({ SourceArn: dead.arn });
      await expect
        .poll(async () => (await sqs.listMessageMoveTasks({ SourceArn: dead.arn })).Results, WAIT)
        .toMatchObject([
          { Status: 'COMPLETED', ApproximateNumberOfMessagesMoved: 1, SourceArn: dead.arn },
        ]);
    }
    await sqs.setQueueAttributes({ QueueUrl: queue.QueueUrl, Attributes: { RedrivePolicy: '' } });
    expect(await queue.attributes()).not.toHaveProperty('RedrivePolicy');
  });

  test('a slow move task can be cancelled, and loses nothing', async () => {
    const [dead, target] = [await newQueue(sqs), await newQueue(sqs)];
    const task = {
      SourceArn: dead.arn,
      DestinationArn: target.arn,
      MaxNumberOfMessagesPerSecond: 1,
    };
    expect(await refusal(sqs.startMessageMoveTask(task))).toBe(INVALID);
    await newQueue(sqs, {
      RedrivePolicy: JSON.stringify({ deadLetterTargetArn: dead.arn, maxReceiveCount: 1 }),
    });
    const Entries = Array.from({ length: 10 }, (_, index) => ({
      Id: `e${index}`,
      MessageBody: 'x',
    }));
    for (let batch = 0; batch < 6; batch++)
      await sqs.sendMessageBatch({ QueueUrl: dead.QueueUrl, Entries });

    const { TaskHandle } = await sqs.startMessageMoveTask(task);
    expect(await refusal(sqs.startMessageMoveTask(task))).toBe(INVALID);
    const tasks = async () => (await sqs.listMessageMoveTasks({ SourceArn: dead.arn })).Results;
    expect(await tasks()).toMatchObject([
      { ...task, TaskHandle, Status: 'RUNNING', ApproximateNumberOfMessagesToMove: 60 },
    ]);
    const moved = (await sqs.cancelMessageMoveTask({ TaskHandle }))
      .ApproximateNumberOfMessagesMoved!;
    expect(await tasks()).toMatchObject([{ Status: 'CANCELLED' }]);
    expect([(await target.counts())[0], (await dead.counts())[0]]).toEqual([moved, 60 - moved]);
    expect(await refusal(sqs.cancelMessageMoveTask({ TaskHandle }))).toBe(
      '404 ResourceNotFoundException',
    );
  });

  test('bad settings get AWS’s errors', async () => {
    const create = (Attributes: object, QueueName = uniqueName()) =>
      refusal(sqs.createQueue({ QueueName, Attributes }));
    const redrive = (deadLetterTargetArn: string, maxReceiveCount = 1) =>
      create({ RedrivePolicy: JSON.stringify({ deadLetterTargetArn, maxReceiveCount }) });
    const closed = await newQueue(sqs, { RedriveAllowPolicy: '{"redrivePermission":"denyAll"}' });
    const [open, fifo] = [await newQueue(sqs), await newQueue(sqs, FIFO)];
    for (const name of ['a b', 'a.fifo', 'x'.repeat(81)])
      expect(await create({}, name)).toBe(INVALID);
    expect(await create({ FifoQueue: 'true' })).toBe(INVALID);
    expect(await create({ Colour: 'red' })).toBe('400 InvalidAttributeName');
    expect(await create({ ContentBasedDeduplication: 'true' })).toBe('400 InvalidAttributeName');
    expect(await create({ VisibilityTimeout: '43201' })).toBe('400 InvalidAttributeValue');
    expect(await create({ Policy: '{' })).toBe('400 InvalidAttributeValue');
    for (const arn of [`${ARN_PREFIX}missing`, 'nonsense', closed.arn, fifo.arn])
      expect(await redrive(arn)).toBe(INVALID);
    expect(await redrive(open.arn, 0)).toBe(INVALID);
    expect(
      await refusal(
        sqs.setQueueAttributes({ QueueUrl: fifo.QueueUrl, Attributes: { FifoQueue: 'false' } }),
      ),
    ).toBe('400 InvalidAttributeValue');
    expect(await refusal(sqs.startMessageMoveTask({ SourceArn: `${ARN_PREFIX}missing` }))).toBe(
      '404 ResourceNotFoundException',
    );
  });

  test('bad messages get AWS’s errors, and store nothing', async () => {
    const queue = await newQueue(sqs, { MaximumMessageSize: '1024' });
    const fifo = await newQueue(sqs, { FifoQueue: 'true' });
    expect(await refusal(queue.send(''))).toBe('400 MissingParameter');
    expect(await refusal(queue.send('\u0001'))).toBe('400 InvalidMessageContents');
    expect(await refusal(queue.send('é'.repeat(513)))).toBe(INVALID);
    const eleven = Object.fromEntries(Array.from('abcdefghijk', (name) => [name, text('x')]));
    for (const MessageAttributes of [
      { 'AWS.x': text('x') },
      { 'a..b': text('x') },
      { a: text('') },
      { a: text('x', 'Number') },
      { a: text('x', 'Text') },
      eleven,
    ]) {
      expect(await refusal(queue.send('x', { MessageAttributes }))).toBe(INVALID);
    }
    expect(await refusal(queue.send('x', { DelaySeconds: 901 }))).toBe(INVALID);
    expect(await refusal(queue.send('x', { MessageDeduplicationId: 'a' }))).toBe(INVALID);
    expect(await refusal(fifo.send('x'))).toBe('400 MissingParameter');
    expect(await refusal(fifo.send('x', { MessageGroupId: 'a' }))).toBe(INVALID);
    expect(
      await refusal(
        fifo.send('x', { MessageGroupId: 'a', MessageDeduplicationId: 'a', DelaySeconds: 1 }),
      ),
    ).toBe(INVALID);
    expect(await refusal(queue.receive({ MaxNumberOfMessages: 11 }))).toBe(INVALID);
    expect(await refusal(queue.receive({ WaitTimeSeconds: 21 }))).toBe(INVALID);
    expect(await refusal(queue.delete({ ReceiptHandle: '<&>' }))).toBe(
      '404 ReceiptHandleIsInvalid',
    );
    expect([await queue.counts(), await fifo.counts()]).toEqual([
      [0, 0, 0],
      [0, 0, 0],
    ]);

    await queue.send('x');
    expect(await refusal(fifo.delete(await queue.next()))).toBe('404 ReceiptHandleIsInvalid');
  });

  test('bad batches fail whole, and the largest message passes', async () => {
    const queue = await newQueue(sqs);
    const send = (ids: Iterable<string>, MessageBody = 'x') =>
      refusal(
        sqs.sendMessageBatch({
          QueueUrl: queue.QueueUrl,
          Entries: Array.from(ids, (Id) => ({ Id, MessageBody })),
        }),
      );
    expect(await send('')).toBe('400 *EmptyBatchRequest');
    expect(await send('abcdefghijk')).toBe('400 *TooManyEntriesInBatchRequest');
    expect(await send('aa')).toBe('400 *BatchEntryIdsNotDistinct');
    expect(await send('a.')).toBe('400 *InvalidBatchEntryId');
    expect(await send('ab', 'x'.repeat(600_000))).toBe('400 *BatchRequestTooLong');
    const largest = '👍'.repeat(2 ** 18);
    await queue.send(largest);
    expect(await queue.bodies()).toEqual([largest]);
  });

  test('a subscription of another door works under any name', async () => {
    const QueueName = `${uniqueName()}: a/b %41 é`;
    await clients.native.createSubscription(QueueName, { ordered: true });
    const { QueueUrl } = await sqs.getQueueUrl({ QueueName });
    expect(await sqs.createQueue({ QueueName })).toMatchObject({ QueueUrl });
    await sqs.sendMessage({ QueueUrl, MessageBody: 'x' });
    expect((await sqs.receiveMessage({ QueueUrl })).Messages).toMatchObject([{ Body: 'x' }]);
    const { Attributes } = await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['All'] });
    expect(Attributes).toMatchObject({
      QueueArn: ARN_PREFIX + encodeURIComponent(QueueName),
      VisibilityTimeout: '30',
    });
  });
});

describe('long polls', () => {
  test('the queue’s wait applies unless the request gives its own', async () => {
    const queue = await newQueue(clients.JSON, { ReceiveMessageWaitTimeSeconds: '20' });
    expect(await queue.bodies({ WaitTimeSeconds: 0 })).toEqual([]);
    const { reply } = await startReceive(clients.endpoint, { QueueUrl: queue.QueueUrl });
    await queue.send('x', { DelaySeconds: 1 });
    expect(await reply).toMatchObject({ Messages: [{ Body: 'x' }] });
  });

  test('one that is cancelled takes no message', async () => {
    const queue = await newQueue(clients.JSON, { VisibilityTimeout: '600' });
    const { reply, hangUp } = await startReceive(clients.endpoint, {
      QueueUrl: queue.QueueUrl,
      WaitTimeSeconds: 20,
    });
    hangUp();
    await expect(reply).rejects.toThrow('socket hang up');
    await queue.send('x');
    expect(await queue.next()).toMatchObject({
      Body: 'x',
      Attributes: { ApproximateReceiveCount: '1' },
    });
  });

  test('nor does one that was pipelined behind it', async () => {
    const queue = await newQueue(clients.JSON, { VisibilityTimeout: '600' });
    const { hostname, host, port } = new URL(clients.endpoint);
    const poll = `GET /000000000000/${queue.name}?Action=ReceiveMessage&WaitTimeSeconds=20 HTTP/1.1\r\nhost: ${host}\r\n\r\n`;
    await once(
      connect(Number(port), hostname)
        .end(poll + poll)
        .resume(),
      'close',
    );
    // By this answer the node, too, has seen the connection close.
    await queue.counts();
    await queue.send('x');
    expect(await queue.next()).toMatchObject({ Attributes: { ApproximateReceiveCount: '1' } });
  });
});

test('the SDK raises its own error classes', async () => {
  await expect(clients.JSON.getQueueUrl({ QueueName: 'missing' })).rejects.toBeInstanceOf(
    QueueDoesNotExist,
  );
});

test('sqs-consumer handles every message, and gets a failed one again', async () => {
  const queue = await newQueue(clients.JSON);
  const bodies = Array.from({ length: 25 }, (_, index) => `m${index}`);
  await Promise.all(bodies.map((body) => queue.send(body)));
  const seen: string[] = [];
  const errors: unknown[] = [];
  const consumer = Consumer.create({
    sqs: clients.JSON,
    queueUrl: queue.QueueUrl,
    batchSize: 10,
    terminateVisibilityTimeout: true,
    async handleMessage(message) {
      const isFirst = !seen.includes(message.Body!);
      seen.push(message.Body!);
      if (isFirst && message.Body === 'm7') throw new Error('Not yet.');
      return message;
    },
  });
  consumer.on('error', (error) => errors.push(error));
  consumer.start();
  await expect.poll(() => queue.counts(), WAIT).toEqual([0, 0, 0]);
  const stopped = once(consumer, 'stopped');
  consumer.stop({ abort: true });
  await stopped;
  expect(seen.sort()).toEqual([...bodies, 'm7'].sort());
  expect(errors).toEqual([]);
});

describe('requests made by hand', () => {
  const post = (body: string | Buffer, headers = {}, url = clients.endpoint) =>
    fetch(url, { method: 'POST', body, headers });
  const codeOf = async (reply: Response) =>
    `${reply.status} ${reply.headers.get('x-amzn-query-error') ?? /<Code>(.*)<\/Code>/.exec(await reply.text())?.[1]}`;
  const SEND = { 'x-amz-target': 'AmazonSQS.SendMessage' };

  test('the queue’s path stands in for QueueUrl, in a POST or a GET', async () => {
    const queue = await newQueue(clients.JSON);
    const attribute =
      'MessageAttribute.1.Name=__proto__&MessageAttribute.1.Value.DataType=Number&MessageAttribute.1.Value.StringValue=7';
    await post(`Action=SendMessage&MessageBody=a+b%2B%0D&${attribute}`, {}, queue.QueueUrl);
    const xml = await (
      await fetch(`${queue.QueueUrl}?Action=ReceiveMessage&MessageAttributeName=All`)
    ).text();
    expect(xml).toContain('<Body>a b+&#xD;</Body>');
    expect(xml).toContain(
      '<Name>__proto__</Name><Value><StringValue>7</StringValue><DataType>Number</DataType>',
    );
  });

  test('what cannot be read is refused by name', async () => {
    const { QueueUrl } = await newQueue(clients.JSON);
    const json = (fields: object) => post(JSON.stringify({ QueueUrl, ...fields }), SEND);
    const replies = [
      [post(''), '400 MissingAction'],
      [post('Action=constructor'), '400 InvalidAction'],
      [post('Action=SendMessage&MessageBody=%FF'), '400 MalformedQueryString'],
      [post('Action=SendMessage&MessageBody=x'), '400 MissingParameter'],
      [post('{', SEND), '400 SerializationException;Sender'],
      [
        post(Buffer.from('{"MessageBody":"\xff"}', 'latin1'), SEND),
        '400 SerializationException;Sender',
      ],
      [json({ MessageBody: 7 }), '400 InvalidParameterValue;Sender'],
      [json({ MessageBody: '\ud800' }), '400 InvalidMessageContents;Sender'],
      [json({ MessageBody: 'x', MessageAttributes: [1] }), '400 InvalidParameterValue;Sender'],
      [json({ MessageBody: 'x'.repeat(8 * 2 ** 20) }), '413 RequestEntityTooLarge;Sender'],
    ] as const;
    for (const [reply, code] of replies) expect(await codeOf(await reply)).toBe(code);
  });
});
