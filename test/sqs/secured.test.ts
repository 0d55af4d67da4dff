import { expect, onTestFinished, test } from 'vitest';
import { type Login, openAws } from '../security/door-clients.js';
import { useSecured } from '../security/support.js';
import { uniqueName } from '../support/index.js';
import { newQueue, refusal } from './clients.js';

const secured = await useSecured();
const policy = (Statement: unknown) => JSON.stringify({ Version: '2012-10-17', Statement });
const ALLOW = { Effect: 'Allow', Principal: '*', Action: 'sqs:SendMessage' };
const DENY = { ...ALLOW, Effect: 'Deny' };
const FALSE_PROMISES = [
  ['Policy', policy([ALLOW, DENY])],
  ['Policy', policy(DENY)],
  ['KmsMasterKeyId', 'alias/orders'],
];

async function signIn() {
  const namespace = uniqueName();
  const { name } = await secured.user({ namespace, rights: ['publish', 'consume', 'manage'] });
  const { id, secret } = await secured.admin.users.addCredential(name, { kind: 'access-key' });
  const [node] = secured.cluster.nodes;
  const aws = openAws({ node, ca: secured.ca, accessKeyId: id, secretAccessKey: secret } as Login);
  onTestFinished(() => Object.values(aws).forEach((client) => client.destroy()));
  return { ...aws, namespace, admin: secured.admin.inNamespace(namespace) };
}

test('a queue takes no promise of protection that is not kept', async () => {
  const { sqs } = await signIn();
  const kept = { Policy: policy([ALLOW]), SqsManagedSseEnabled: 'false' };
  const { QueueUrl, attributes } = await newQueue(sqs, kept);
  for (const [name, value] of [...FALSE_PROMISES, ['SqsManagedSseEnabled', 'True']]) {
    const Attributes = { [name]: value };
    expect(await refusal(newQueue(sqs, Attributes))).toBe('400 InvalidAttributeValue');
    await expect(sqs.setQueueAttributes({ QueueUrl, Attributes })).rejects.toThrow(name);
  }
  expect(await attributes()).toMatchObject(kept);
});

test('nor does a topic', async () => {
  const { sns } = await signIn();
  const { TopicArn } = await sns.createTopic({ Name: 'open' });
  for (const [AttributeName, AttributeValue] of FALSE_PROMISES) {
    const Attributes = { [AttributeName]: AttributeValue };
    expect(await refusal(sns.createTopic({ Name: 'a', Attributes }))).toBe('400 InvalidParameter');
    await expect(
      sns.setTopicAttributes({ TopicArn, AttributeName, AttributeValue }),
    ).rejects.toThrow(AttributeName);
  }
});

test('promises that were stored earlier are not repeated', async () => {
  const { sqs, admin } = await signIn();
  const queue = await newQueue(sqs);
  const stored = { Policy: policy(DENY), KmsMasterKeyId: 'key', SqsManagedSseEnabled: 'true' };
  const extras = {
    sqs: Buffer.from(JSON.stringify({ ...stored, KmsDataKeyReusePeriodSeconds: '60' })).toString(
      'base64',
    ),
  };
  await admin.updateSubscription(queue.name, { extras });
  const attributes = await queue.attributes();
  expect(attributes).toMatchObject({
    SqsManagedSseEnabled: 'false',
    KmsDataKeyReusePeriodSeconds: '60',
  });
  expect([attributes.Policy, attributes.KmsMasterKeyId]).toEqual([undefined, undefined]);
});
