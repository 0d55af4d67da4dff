import { SNS } from '@aws-sdk/client-sns';
import { describe, expect, test } from 'vitest';
import { uniqueName } from '../../support/index.js';
import { AWKWARD, newQueue, optionsFor, refusal, text, traced, useFollower } from './clients.js';

const { clients } = await useFollower();
const RAW = { RawMessageDelivery: 'true' };
const INVALID = '400 InvalidParameter';

async function newTopic(Attributes: Record<string, string> = {}) {
  const Name = uniqueName('topic') + (Attributes.FifoTopic ? '.fifo' : '');
  return (await clients.sns.createTopic({ Name, Attributes })).TopicArn!;
}

async function subscriber(TopicArn: string, Attributes = {}, queueAttributes = {}) {
  const queue = await newQueue(clients.JSON, queueAttributes);
  const { SubscriptionArn } = await clients.sns.subscribe({
    TopicArn,
    Protocol: 'sqs',
    Endpoint: queue.arn,
    Attributes,
  });
  return { ...queue, SubscriptionArn };
}

describe.concurrent('SNS', () => {
  test('topics are created once, and keep attributes and tags', async () => {
    const { sns } = clients;
    const Name = uniqueName();
    const { TopicArn } = await sns.createTopic({ Name, Tags: [{ Key: 'a', Value: '1' }] });
    expect(TopicArn).toBe(`arn:aws:sns:us-east-1:000000000000:${Name}`);
    expect(await sns.createTopic({ Name })).toMatchObject({ TopicArn });
    expect(await refusal(sns.createTopic({ Name, Attributes: { DisplayName: 'x' } }))).toBe(
      INVALID,
    );
    await sns.setTopicAttributes({
      TopicArn,
      AttributeName: 'DisplayName',
      AttributeValue: '<Orders>',
    });
    await subscriber(TopicArn!);
    expect((await sns.getTopicAttributes({ TopicArn })).Attributes).toMatchObject({
      TopicArn,
      DisplayName: '<Orders>',
      SubscriptionsConfirmed: '1',
    });
    await sns.tagResource({
      ResourceArn: TopicArn,
      Tags: [
        { Key: 'b', Value: '2' },
        { Key: 'c', Value: '3' },
      ],
    });
    await sns.untagResource({ ResourceArn: TopicArn, TagKeys: ['b'] });
    expect((await sns.listTagsForResource({ ResourceArn: TopicArn })).Tags).toEqual([
      { Key: 'a', Value: '1' },
      { Key: 'c', Value: '3' },
    ]);
    expect((await sns.listTopics({})).Topics).toContainEqual({ TopicArn });
    await sns.deleteTopic({ TopicArn });
    await sns.deleteTopic({ TopicArn });
    expect(await refusal(sns.publish({ TopicArn, Message: 'x' }))).toBe('404 NotFound');
    expect(await refusal(sns.listTagsForResource({ ResourceArn: TopicArn }))).toBe(
      '404 ResourceNotFound',
    );
  });

  test('a queue subscribes once, and is listed until it unsubscribes', async () => {
    const { sns } = clients;
    const TopicArn = await newTopic();
    const queue = await subscriber(TopicArn, RAW);
    const { SubscriptionArn } = queue;
    const request = { TopicArn, Protocol: 'sqs', Endpoint: queue.arn };
    expect(await sns.subscribe(request)).toMatchObject({ SubscriptionArn });
    expect(
      await refusal(sns.subscribe({ ...request, Attributes: { RawMessageDelivery: 'false' } })),
    ).toBe(INVALID);
    const listed = { ...request, SubscriptionArn, Owner: '000000000000' };
    expect((await sns.listSubscriptionsByTopic({ TopicArn })).Subscriptions).toEqual([listed]);
    expect((await sns.listSubscriptions({})).Subscriptions).toContainEqual(listed);
    expect((await sns.getSubscriptionAttributes({ SubscriptionArn })).Attributes).toMatchObject({
      ...listed,
      ...RAW,
    });
    await sns.unsubscribe({ SubscriptionArn });
    expect((await sns.publish({ TopicArn, Message: 'x' })).MessageId).toHaveLength(36);
    expect(await queue.bodies()).toEqual([]);
    expect(await refusal(sns.getSubscriptionAttributes({ SubscriptionArn }))).toBe('404 NotFound');
  });

  test('each queue gets the envelope or the raw message', async () => {
    const TopicArn = await newTopic();
    const [wrapped, raw] = [await subscriber(TopicArn), await subscriber(TopicArn, RAW)];
    const MessageAttributes = {
      a: text(AWKWARD),
      n: text('7', 'Number'),
      b: { DataType: 'Binary', BinaryValue: new Uint8Array([255]) },
    };
    const { MessageId } = await clients.sns.publish({
      TopicArn,
      Message: AWKWARD,
      Subject: 'Hi',
      MessageAttributes,
    });
    const [letter, plain] = [await wrapped.next(), await raw.next()];
    expect(JSON.parse(letter.Body!)).toMatchObject({
      Type: 'Notification',
      MessageId,
      TopicArn,
      Subject: 'Hi',
      Message: AWKWARD,
      Timestamp: expect.stringMatching(/^\d{4}-.*\.\d{3}Z$/),
      MessageAttributes: {
        a: { Type: 'String', Value: AWKWARD },
        n: { Type: 'Number', Value: '7' },
        b: { Type: 'Binary', Value: '/w==' },
      },
    });
    expect(letter.MessageAttributes).toBeUndefined();
    expect(plain).toMatchObject({ Body: AWKWARD, MessageAttributes });
    expect(new Set([MessageId, letter.MessageId, plain.MessageId]).size).toBe(3);
  });

  test('an envelope carries characters that a queue could not', async () => {
    const TopicArn = await newTopic();
    const queue = await subscriber(TopicArn);
    const Message = '\u001b[31mred\uffff';
    await clients.sns.publish({ TopicArn, Message });
    const envelope = JSON.parse((await queue.next()).Body!);
    expect([envelope.Message, envelope.MessageAttributes]).toEqual([Message, undefined]);
  });

  test('waiting messages keep their form when the subscription changes or ends', async () => {
    const { sns } = clients;
    const TopicArn = await newTopic();
    const queue = await subscriber(TopicArn);
    const setRaw = (AttributeValue: string) =>
      sns.setSubscriptionAttributes({
        SubscriptionArn: queue.SubscriptionArn,
        AttributeName: 'RawMessageDelivery',
        AttributeValue,
      });
    await sns.publish({ TopicArn, Message: 'one' });
    await setRaw('true');
    await sns.publish({ TopicArn, Message: 'two' });
    await setRaw('false');
    await sns.publish({ TopicArn, Message: 'three' });
    await queue.send('direct');
    await sns.deleteTopic({ TopicArn });
    expect(await queue.bodies()).toEqual([
      expect.stringContaining('"Message":"one"'),
      'two',
      expect.stringContaining('"Message":"three"'),
      'direct',
    ]);
  });

  test('waiting messages keep their envelope when another door deletes the topic', async () => {
    const TopicArn = await newTopic();
    const queue = await subscriber(TopicArn);
    await clients.sns.publish({ TopicArn, Message: 'x' });
    await clients.native.deleteTopic(TopicArn.split(':').at(-1)!);
    expect(await queue.bodies()).toEqual([expect.stringContaining('"Message":"x"')]);
  });

  test('a dead letter keeps its envelope, and outlives its queue with it', async () => {
    const TopicArn = await newTopic();
    const dead = await newQueue(clients.JSON);
    const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: dead.arn, maxReceiveCount: 1 });
    const queue = await subscriber(TopicArn, {}, { RedrivePolicy });
    await clients.sns.publish({ TopicArn, Message: 'x' });
    const { Body, MessageId } = await queue.next({ VisibilityTimeout: 0 });
    expect(JSON.parse(Body!).Message).toBe('x');
    expect(await dead.next({ VisibilityTimeout: 0 })).toMatchObject({ Body, MessageId });
    await clients.JSON.deleteQueue({ QueueUrl: queue.QueueUrl });
    expect(await dead.next()).toMatchObject({ Body, MessageId });
  });

  test('a filter policy sees what dead-lettering adds', async () => {
    const TopicArn = await newTopic();
    const taking = (reason: unknown) =>
      subscriber(TopicArn, {
        ...RAW,
        FilterPolicy: JSON.stringify({ 'x-first-death-reason': [reason] }),
      });
    const [failed, healthy] = [await taking('delivery_limit'), await taking({ exists: false })];
    const source = await newQueue(clients.JSON);
    const deadLetter = { topic: TopicArn.split(':').at(-1), maxAttempts: 1 };
    await clients.native.updateSubscription(source.name, { deadLetter });
    await clients.sns.publish({ TopicArn, Message: 'fresh' });
    await source.send('dead');
    await source.next({ VisibilityTimeout: 0 });
    expect((await failed.next()).Body).toBe('dead');
    expect([await failed.bodies(), await healthy.bodies()]).toEqual([[], ['fresh']]);
  });

  test('filter policies choose by attributes or by body, and can change', async () => {
    const { sns } = clients;
    const TopicArn = await newTopic();
    const byAttribute = await subscriber(TopicArn, {
      ...RAW,
      FilterPolicy: '{"tags":["b"],"n":[{"numeric":[">",1]}]}',
    });
    const byBody = await subscriber(TopicArn, {
      ...RAW,
      FilterPolicyScope: 'MessageBody',
      FilterPolicy: '{"a":{"n":[1]}}',
    });
    const PublishBatchRequestEntries = [1, 2].map((n) => ({
      Id: `e${n}`,
      Message: `{"a":{"n":${n}}}`,
      MessageAttributes: { n: text(`${n}`, 'Number'), tags: text('["a","b"]', 'String.Array') },
    }));
    const sent = await sns.publishBatch({ TopicArn, PublishBatchRequestEntries });
    expect(sent).toMatchObject({ Successful: [{ Id: 'e1' }, { Id: 'e2' }], Failed: [] });
    expect([await byAttribute.bodies(), await byBody.bodies()]).toEqual([
      ['{"a":{"n":2}}'],
      ['{"a":{"n":1}}'],
    ]);

    await sns.setSubscriptionAttributes({
      SubscriptionArn: byBody.SubscriptionArn,
      AttributeName: 'FilterPolicy',
      AttributeValue: '{}',
    });
    await sns.publish({
      TopicArn,
      MessageStructure: 'json',
      Message: '{"default":"any","sqs":"queue"}',
    });
    expect([await byAttribute.bodies(), await byBody.bodies()]).toEqual([[], ['queue']]);
  });

  test('a FIFO topic deduplicates, and passes groups on in order', async () => {
    const TopicArn = await newTopic({ FifoTopic: 'true', ContentBasedDeduplication: 'true' });
    const queue = await subscriber(TopicArn, {}, { FifoQueue: 'true' });
    const sent = [];
    for (const Message of 'aba')
      sent.push(await clients.sns.publish({ TopicArn, Message, MessageGroupId: 'g' }));
    expect(sent[2].MessageId).toBe(sent[0].MessageId);
    const messages = await queue.receive();
    expect(messages.map(({ Body }) => JSON.parse(Body!))).toMatchObject([
      { Message: 'a', SequenceNumber: sent[0].SequenceNumber },
      { Message: 'b', SequenceNumber: sent[1].SequenceNumber },
    ]);
    expect(messages[0].Body).not.toContain('Signature');
    expect(messages[0].Attributes).toMatchObject({
      MessageGroupId: 'g',
      MessageDeduplicationId: expect.stringMatching(/^ca978112/),
    });
    expect(await refusal(clients.sns.publish({ TopicArn, Message: 'x' }))).toBe(INVALID);
  });

  test('a topic of another door routes by Subject, and its own bindings get no envelope', async () => {
    const name = `${uniqueName()}.events`;
    await clients.native.createTopic(name, { kind: 'pattern' });
    const { TopicArn } = await clients.sns.createTopic({ Name: name });
    const [all, some] = [await subscriber(TopicArn!), await newQueue(clients.JSON)];
    await clients.native.bind({ topic: name, subscription: some.name, key: 'eu.*' });
    await clients.sns.publish({ TopicArn, Message: 'paris', Subject: 'eu.fr' });
    await clients.native.publish(name, Buffer.of(0xff), { routingKey: 'us.ny' });
    expect(await some.bodies()).toEqual(['paris']);
    expect((await all.bodies()).map((body) => JSON.parse(body!))).toMatchObject([
      { Message: 'paris' },
      { Message: '/w==', MessageAttributes: { 'wherry.encoding': { Value: 'base64' } } },
    ]);
  });

  test('bad requests get SNS’s errors', async () => {
    const { sns } = clients;
    const TopicArn = await newTopic();
    const fifo = await newQueue(clients.JSON, { FifoQueue: 'true' });
    await expect(
      sns.subscribe({ TopicArn, Protocol: 'email', Endpoint: 'a@example.com' }),
    ).rejects.toThrow('"email"');
    await expect(sns.publish({ PhoneNumber: '+15550100', Message: 'x' })).rejects.toThrow('"sms"');
    expect(await refusal(sns.subscribe({ TopicArn, Protocol: 'sqs', Endpoint: fifo.arn }))).toBe(
      INVALID,
    );
    expect(await refusal(subscriber(TopicArn, { FilterPolicy: '{"a":"b"}' }))).toBe(INVALID);
    expect(await refusal(sns.createTopic({ Name: 'a b' }))).toBe(INVALID);
    expect(await refusal(sns.publish({ TopicArn: 'nonsense', Message: 'x' }))).toBe(INVALID);
    expect(await refusal(sns.publish({ TopicArn, Message: 'x'.repeat(262_145) }))).toBe(INVALID);
    expect(await refusal(sns.publish({ TopicArn, Message: '{}', MessageStructure: 'json' }))).toBe(
      INVALID,
    );
    expect(
      await refusal(sns.publish({ TopicArn, Message: 'x', MessageAttributes: { a: text('') } })),
    ).toBe('400 ParameterValueInvalid');
    expect(await refusal(sns.publishBatch({ TopicArn, PublishBatchRequestEntries: [] }))).toBe(
      '400 EmptyBatchRequest',
    );
    expect(await refusal(sns.listPlatformApplications({}))).toBe('400 InvalidAction');
  });
});

describe.concurrent('as on AWS', () => {
  const FIFO = { FifoQueue: 'true' };
  const ON_BODY = { ...RAW, FilterPolicyScope: 'MessageBody' };

  test('an invalid entry fails a whole batch', async () => {
    const TopicArn = await newTopic({ FifoTopic: 'true' });
    const queue = await subscriber(TopicArn, RAW, FIFO);
    const good = { Id: 'a', Message: 'x', MessageGroupId: 'g', MessageDeduplicationId: 'a' };
    const publish = (fault: object) => {
      const bad = { ...good, Id: 'b', MessageDeduplicationId: 'b', ...fault };
      return refusal(
        clients.sns.publishBatch({ TopicArn, PublishBatchRequestEntries: [good, bad] }),
      );
    };
    for (const fault of [
      { MessageGroupId: undefined },
      { MessageDeduplicationId: undefined },
      { Message: '' },
      { MessageStructure: 'json' },
    ])
      expect(await publish(fault)).toBe(INVALID);
    expect(await publish({ MessageAttributes: { a: text('') } })).toBe('400 ParameterValueInvalid');
    expect(await publish({ Message: 'x'.repeat(262_145) })).toBe('400 BatchRequestTooLong');
    expect(await queue.counts()).toEqual([0, 0, 0]);
  });

  test('tags that differ or repeat, and a data protection policy, are refused', async () => {
    const { sns } = clients;
    const tag = (Key: string, Value = '1') => ({ Key, Value });
    const Name = uniqueName();
    const { TopicArn: ResourceArn } = await sns.createTopic({ Name, Tags: [tag('a')] });
    await sns.createTopic({ Name, Tags: [tag('a')] });
    for (const call of [
      () => sns.createTopic({ Name, Tags: [tag('a', '2')] }),
      () => sns.createTopic({ Name, Tags: [tag('a'), tag('b')] }),
      () => sns.createTopic({ Name: uniqueName(), Tags: [tag('a'), tag('a', '2')] }),
      () => sns.tagResource({ ResourceArn, Tags: [tag('b'), tag('b')] }),
      () => sns.createTopic({ Name: uniqueName(), DataProtectionPolicy: '{"Name":"mask"}' }),
    ])
      expect(await refusal(call())).toBe(INVALID);
    expect((await sns.listTagsForResource({ ResourceArn })).Tags).toEqual([tag('a')]);
  });

  test('the trace header and accented attributes reach the queue', async () => {
    const TopicArn = await newTopic();
    const queue = await subscriber(TopicArn, RAW);
    const sns = traced(new SNS(optionsFor(clients.endpoint)), 'Root=1-abc');
    const MessageAttributes = { größe: text('1') };
    await sns.publish({ TopicArn, Message: 'x', MessageAttributes }).finally(() => sns.destroy());
    expect(await queue.next()).toMatchObject({
      MessageAttributes,
      Attributes: { AWSTraceHeader: 'Root=1-abc' },
    });
  });

  test('a filter that another door has set outlasts other changes', async () => {
    const TopicArn = await newTopic();
    const { SubscriptionArn, ...queue } = await subscriber(TopicArn, {
      FilterPolicy: '{"a":["1"]}',
    });
    const [binding] = await clients.native.listBindings({ subscription: queue.name });
    await clients.native.bind({ ...binding, filter: { attribute: 'a', equals: '2' } });
    const change = { AttributeName: 'RawMessageDelivery', AttributeValue: 'true' };
    await clients.sns.setSubscriptionAttributes({ SubscriptionArn, ...change });
    const { Attributes } = await clients.sns.getSubscriptionAttributes({ SubscriptionArn });
    expect(Attributes).not.toHaveProperty('FilterPolicy');
    for (const Message of '12')
      await clients.sns.publish({ TopicArn, Message, MessageAttributes: { a: text(Message) } });
    expect(await queue.bodies()).toEqual(['2']);
  });
  test.for(['{"order.state":["paid"]}', '{"order":{"state":["paid"]}}'])(
    'in %s, a dot and a nested object are one thing',
    async (FilterPolicy) => {
      const TopicArn = await newTopic();
      const queue = await subscriber(TopicArn, { ...ON_BODY, FilterPolicy });
      const passing = ['{"order":{"state":"paid"}}', '{"order.state":"paid"}'];
      for (const Message of [...passing, '{"order":{"state":"new"}}', '{"state":"paid"}'])
        await clients.sns.publish({ TopicArn, Message });
      expect(await queue.bodies()).toEqual(passing);
    },
  );

  test('a filter policy may have 256 KB', async () => {
    const TopicArn = await newTopic();
    const values = (count: number, length: number) =>
      Array.from({ length: count }, (_, index) => String(index).padStart(length, 'v'));
    const [long, many] = [values(150, 1740), values(20_000, 10)];
    const subscribe = (id: unknown[]) =>
      subscriber(TopicArn, { ...RAW, FilterPolicy: JSON.stringify({ id }) });
    const [listed, others] = [await subscribe(long), await subscribe([{ 'anything-but': many }])];
    for (const [Message, id] of Object.entries({ long: long[149], many: many[19_999] }))
      await clients.sns.publish({ TopicArn, Message, MessageAttributes: { id: text(id) } });
    expect([await listed.bodies(), await others.bodies()]).toEqual([['long'], ['long']]);
    expect(await refusal(subscribe(values(150, 1750)))).toBe(INVALID);
  });

  test('changes of a subscription that race are all kept, and bring none back', async () => {
    const { sns } = clients;
    const TopicArn = await newTopic();
    for (let round = 0; round < 5; round++) {
      const { SubscriptionArn } = await subscriber(TopicArn);
      const set = ([AttributeName, AttributeValue]: string[]) =>
        sns.setSubscriptionAttributes({ SubscriptionArn, AttributeName, AttributeValue });
      const changes = { ...RAW, FilterPolicy: '{"a":["b"]}', DeliveryPolicy: '{}' };
      await Promise.all(Object.entries(changes).map(set));
      const read = () => sns.getSubscriptionAttributes({ SubscriptionArn });
      expect((await read()).Attributes).toMatchObject(changes);
      await Promise.all([
        sns.unsubscribe({ SubscriptionArn }),
        refusal(set(['RawMessageDelivery', 'false'])),
      ]);
      expect(await refusal(read())).toBe('404 NotFound');
    }
  });

  test('of two different subscribes that race, one is refused', async () => {
    const TopicArn = await newTopic();
    const request = { TopicArn, Protocol: 'sqs', Endpoint: (await newQueue(clients.JSON)).arn };
    const outcomes = ['true', 'false'].map((RawMessageDelivery) =>
      refusal(clients.sns.subscribe({ ...request, Attributes: { RawMessageDelivery } })),
    );
    expect((await Promise.all(outcomes)).sort()).toEqual([INVALID, 'no error']);
  });

  test('a FIFO queue deduplicates what topics deliver', async () => {
    const topics = [await newTopic({ FifoTopic: 'true' }), await newTopic({ FifoTopic: 'true' })];
    const queue = await subscriber(topics[0], RAW, FIFO);
    await clients.sns.subscribe({ TopicArn: topics[1], Protocol: 'sqs', Endpoint: queue.arn });
    const ids = { MessageGroupId: 'g', MessageDeduplicationId: 'one' };
    for (const TopicArn of topics) await clients.sns.publish({ TopicArn, Message: 'x', ...ids });
    await queue.send('direct', ids);
    expect(await queue.bodies()).toEqual(['x']);
  });

  test('a FIFO topic’s deduplication holds through other doors', async () => {
    const TopicArn = await newTopic({
      FifoTopic: 'true',
      ContentBasedDeduplication: 'true',
      FifoThroughputScope: 'MessageGroup',
    });
    const queue = await subscriber(TopicArn, RAW);
    await clients.sns.publish({ TopicArn, Message: 'x', MessageGroupId: 'a' });
    for (const orderingKey of 'ab')
      await clients.native.publish(TopicArn.split(':').at(-1)!, 'x', { orderingKey });
    const groups = (await queue.receive()).map(({ Attributes }) => Attributes!.MessageGroupId);
    expect(groups).toEqual(['a', 'b']);
  });

  test('a message that is too long for a queue is invalid, and not throttled', async () => {
    const TopicArn = await newTopic();
    await subscriber(TopicArn, RAW, { MaximumMessageSize: '1024' });
    expect(await refusal(clients.sns.publish({ TopicArn, Message: 'x'.repeat(1025) }))).toBe(
      INVALID,
    );
  });

  test('a topic’s size limit holds through other doors', async () => {
    const name = (await newTopic({ MaximumMessageSize: '1024' })).split(':').at(-1)!;
    await clients.native.publish(name, 'x'.repeat(1024));
    await expect(clients.native.publish(name, 'x'.repeat(1025))).rejects.toThrow('1024');
  });
});
