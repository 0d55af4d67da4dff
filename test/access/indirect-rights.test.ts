import { expect, onTestFinished, test } from 'vitest';
import type { Right } from '../../src/client/index.js';
import { openAmqp, openAws } from './door-clients.js';
import { expectCode, useSecured, WAIT } from './support.js';

const secured = await useSecured();
const ARN = 'us-east-1:000000000000';

/** A user of a namespace with topic t and subscriptions q and other, whose rights can be changed. */
async function tenant() {
  const login = await secured.tenant();
  const { namespace, name: user } = login;
  const admin = secured.admin.inNamespace(namespace);
  await Promise.all([admin.createTopic('t'), admin.createSubscription('other')]);
  const grant = (rightsOn: Record<string, Right[]>) =>
    secured.admin.users.set(user, {
      homeNamespace: namespace,
      permissions: Object.entries(rightsOn).map(([name, rights]) => ({ namespace, name, rights })),
    });
  return { login, admin, grant };
}

test('making or changing an SNS subscription takes the rights of a binding', async () => {
  const { login, admin, grant } = await tenant();
  const { sns } = openAws(login);
  onTestFinished(() => sns.destroy());
  const subscribe = (queue: string) =>
    sns.subscribe({
      TopicArn: `arn:aws:sns:${ARN}:t`,
      Protocol: 'sqs',
      Endpoint: `arn:aws:sqs:${ARN}:${queue}`,
    });
  const { SubscriptionArn } = await subscribe('q');
  const filter = { SubscriptionArn, AttributeName: 'FilterPolicy', AttributeValue: '{"a":["b"]}' };
  const before = await admin.listBindings();
  const lacking: Record<string, Right[]>[] = [
    { t: ['publish', 'manage'], q: ['admin'], other: ['admin'] },
    { t: ['admin'], q: ['publish', 'consume'], other: ['publish', 'consume'] },
  ];
  const denied = { $metadata: { httpStatusCode: 403 } };
  for (const rights of lacking) {
    await grant(rights);
    await expect(subscribe('other')).rejects.toMatchObject(denied);
    await expect(sns.setSubscriptionAttributes(filter)).rejects.toMatchObject(denied);
  }
  expect(await admin.listBindings()).toEqual(before);
  await grant({ t: ['consume'], q: ['manage'] });
  await sns.setSubscriptionAttributes(filter);
  expect(await admin.listBindings()).toMatchObject([{ filter: expect.anything() }]);
});

test('a passive declare, which renews a queue, takes some right on it', async () => {
  const { login, admin, grant } = await tenant();
  await admin.updateSubscription('q', { idleExpiryMs: 600_000 });
  await grant({ other: ['publish'] });
  await expect((await openAmqp(login)).channel.checkQueue('q')).rejects.toMatchObject({
    code: 403,
  });
  await grant({ q: ['publish'] });
  expect(await (await openAmqp(login)).channel.checkQueue('q')).toMatchObject({ queue: 'q' });
});

test('a redrive of everything takes consume on its source and publish on its target', async () => {
  const { login, admin, grant } = await tenant();
  await admin.publish({ subscription: 'q' }, 'healthy');
  const redriveWith = async (q: Right[], other: Right[]) => {
    await grant({ q, other });
    const user = await secured.connect(login.token);
    return user.redrive('q', { targetSubscription: 'other', everything: true });
  };
  await expectCode(redriveWith(['publish', 'manage'], ['admin']), 'FORBIDDEN');
  await expectCode(redriveWith(['admin'], ['consume', 'manage']), 'FORBIDDEN');
  expect(await admin.peek('other')).toEqual([]);
  await redriveWith(['consume'], ['publish']);
  await expect.poll(() => admin.peek('other'), WAIT).toHaveLength(1);
});
