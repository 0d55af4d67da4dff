// Legal requests that ask much of apply.
import type { Client, Message } from '../../src/client/index.js';
import type { Abuse, Scene } from './scene.js';

const BURST = 8000;
const KEY_WORDS = 500;

/** Fills the subscription `work`, leases all of it, and rejects all at once. */
export async function rejectAll(
  scene: Scene,
  client: Client,
  count: number,
  body: Buffer,
): Promise<void> {
  await Promise.all(
    Array.from({ length: count }, () => client.publish({ subscription: 'work' }, body)),
  );
  const leased: Message[] = [];
  while (leased.length < count)
    leased.push(...(await client.pull('work', { maxMessages: count, waitMs: 1000 })));
  await Promise.all(leased.map((message) => scene.attempt(message.reject())));
}

export function rejectIntoWideTopic(subscriptions: number): Abuse {
  return async (scene) => {
    const client = await scene.connect();
    await scene.wideTopic(client, 'dead', subscriptions);
    await client.createSubscription('work', { deadLetter: { topic: 'dead' } });
    await rejectAll(scene, client, scene.trial.scaled(BURST), Buffer.from('work'));
  };
}

/** No address is in any range, so each is tried against all. */
export const costlyPolicy: Abuse = async (scene) => {
  // Loaded here, or every trial would wait for them.
  const { SNS } = await import('@aws-sdk/client-sns');
  const { localAwsOptions } = await import('../drivers/sqs.js');
  const sns = new SNS(localAwsOptions(scene.trial.cluster.nodes[0]!.endpoint));
  const client = (await scene.connect()).inNamespace('default');
  await client.createSubscription('filtered');
  const { TopicArn } = await sns.createTopic({ Name: 'addresses' });
  const ranges = Array.from({ length: 150 }, (_, index) => ({ cidr: `10.${index}.0.0/16` }));
  await sns.subscribe({
    TopicArn,
    Protocol: 'sqs',
    Endpoint: TopicArn!.replace(':sns:', ':sqs:').replace(/addresses$/, 'filtered'),
    Attributes: { FilterPolicyScope: 'MessageBody', FilterPolicy: JSON.stringify({ ip: ranges }) },
  });
  const ip = Array.from(
    { length: scene.trial.scaled(22_400) },
    (_, index) => `9.9.9.${index % 10}`,
  );
  const Message = JSON.stringify({ ip });
  await scene.repeat(1, () => sns.publish({ TopicArn, Message }));
};

/** Each `#` can end at each word of the key, and the last word never matches. */
export const costlyPatterns: Abuse = async (scene) => {
  const client = await scene.connect();
  await client.createTopic('words', { kind: 'pattern' });
  await client.createSubscription('matched');
  await scene.attemptEach(100, (index) =>
    client.bind({
      topic: 'words',
      subscription: 'matched',
      key: `${'#.a.'.repeat(index + 100)}#.b`,
    }),
  );
  let sent = 0;
  await scene.repeat(100, () =>
    client.publish('words', 'text', { routingKey: `${'a.'.repeat(KEY_WORDS)}${sent++}` }),
  );
};

export const wideTopicElsewhere: Abuse = async (scene) => {
  const client = await scene.connect();
  await scene.wideTopic(client.inNamespace('elsewhere'), 'wide', 2000);
  await client.createTopic('narrow');
  await client.bind({ topic: 'narrow', targetTopic: 'wide', targetNamespace: 'elsewhere' });
  await scene.attemptEach(BURST, () => client.publish('narrow', 'copy'), BURST);
};

export const expiryLoop: Abuse = async (scene) => {
  const client = await scene.connect();
  await client.createTopic('loop');
  const settings = { topic: 'loop', messageTtlMs: 1, deadLetter: { topic: 'loop' } };
  for (let index = 0; index < 12; index++)
    await client.createSubscription(`loop-${index}`, settings);
  await scene.attempt(client.publish('loop', 'seed'));
};
