import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type Client, connect } from '../../src/client/index.js';
import { uniqueName } from '../support/index.js';
import { type Login, openAmqp, openAws } from './door-clients.js';
import { encodeRequest, useSecured, WAIT } from './support.js';

const secured = await useSecured({ nodes: 3, settings: { sessionMs: 60_000 } });
const { cluster } = secured;
const [follower, leader] = cluster.nodes;
let admin: Client;
beforeAll(async () => {
  await secured.admin.cluster.transferLeader(leader.name);
  admin = await connect(leader.address, cluster.clientOptions);
});
afterAll(() => admin?.close({ timeoutMs: 0 }));

const call = async (method: string, request: object, token: string) =>
  (await secured.call(method, encodeRequest(method, request), token)).code;

/** The follower finds the requests waiting beside the entries that revoke, and has applied none of those. */
async function behind<Result>(revoke: () => Promise<unknown>, act: () => Promise<Result>) {
  follower.signal('SIGSTOP');
  try {
    await revoke();
    const result = act();
    result.catch(() => {});
    await sleep(50);
    return result;
  } finally {
    follower.signal('SIGCONT');
  }
}

const WAYS: Record<string, [revoke: (login: Login) => Promise<unknown>, code: string]> = {
  'deleting a user': [({ name }) => admin.users.delete(name), 'UNAUTHENTICATED'],
  'removing a credential': [
    async ({ name }) => {
      const user = (await admin.users.list()).find((each) => each.name === name)!;
      for (const { id } of user.credentials) await admin.users.removeCredential(name, id);
    },
    'UNAUTHENTICATED',
  ],
  'narrowing rights': [
    ({ name, namespace }) =>
      admin.users.set(name, {
        homeNamespace: namespace,
        permissions: [{ namespace, name: 'unrelated', rights: ['publish'] }],
      }),
    'FORBIDDEN',
  ],
};

describe.each(Object.entries(WAYS))('after %s, a follower that is behind', (_, [revoke, code]) => {
  test('changes nothing and shows nothing', async () => {
    const login = await secured.tenant();
    const own = admin.inNamespace(login.namespace);
    await own.publish({ subscription: 'q' }, 'secret');
    const { sqs } = openAws(login);
    const { QueueUrl } = await sqs.getQueueUrl({ QueueName: 'q' });
    const { channel } = await openAmqp(login);
    channel.sendToQueue('q', Buffer.from('allowed'));
    await channel.waitForConfirms();
    expect(await call('GetSubscription', { name: 'q' }, login.token)).toBe('OK');
    const q = { subscription: 'q' };
    const requests = Object.entries({
      Publish: { ...q, messages: [{ data: 'eA==' }] },
      Pull: q,
      Peek: q,
      Purge: q,
      DescribeSubscription: { name: 'q' },
      UpdateSubscription: { subscription: { name: 'q', paused: true }, fields: ['paused'] },
      DeleteSubscription: { name: 'q' },
      CreateTopic: { topic: { name: 'new' } },
    });
    const [codes, sent] = await behind(
      () => revoke(login),
      () => {
        channel.sendToQueue('q', Buffer.from('x'));
        return Promise.all([
          Promise.all(requests.map(([method, request]) => call(method, request, login.token))),
          Promise.allSettled([
            sqs.sendMessage({ QueueUrl, MessageBody: 'x' }),
            channel.waitForConfirms(),
          ]),
        ]);
      },
    );
    expect(codes).toEqual(requests.map(() => code));
    expect(sent).toMatchObject([
      { reason: { $metadata: { httpStatusCode: 403 } } },
      { status: 'rejected' },
    ]);
    expect((await own.pull('q', { maxMessages: 9 })).map(({ data }) => String(data))).toEqual([
      'secret',
      'allowed',
    ]);
    expect(await own.listTopics()).toEqual([]);
  });

  test('delivers nothing that is published afterwards', async () => {
    const login = await secured.tenant();
    const own = admin.inNamespace(login.namespace);
    await own.createSubscription('polled');
    const { connection, channel } = await openAmqp(login);
    const got: unknown[] = [];
    await channel.consume('q', (message) => message && got.push(message));
    const closed = new Promise((resolve) => connection.on('close', resolve));
    const polled = call('Pull', { subscription: 'polled', waitMs: 25_000 }, login.token);
    await expect.poll(() => follower.metric('wherry_waiting_pulls'), WAIT).toBe(1);
    const revokeAndPublish = async () => {
      await revoke(login);
      for (const subscription of ['q', 'polled']) await own.publish({ subscription }, 'secret');
    };
    await behind(revokeAndPublish, () => closed);
    expect([await polled, got]).toEqual([code, []]);
    for (const name of ['q', 'polled'])
      expect(await own.pull(name, { waitMs: 20_000 })).toMatchObject([{ attempt: 1 }]);
  });
});

test('a deleted administrator cannot make itself a user through a follower', async () => {
  const { name, token } = await secured.user({ namespace: '*', name: '*', rights: ['admin'] });
  const heir = uniqueName('heir');
  expect(await call('ListUsers', {}, token)).toBe('OK');
  const codes = await behind(
    () => admin.users.delete(name),
    () =>
      Promise.all([call('SetUser', { user: { name: heir } }, token), call('ListUsers', {}, token)]),
  );
  expect(codes).toEqual(['UNAUTHENTICATED', 'UNAUTHENTICATED']);
  expect((await admin.users.list()).map((user) => user.name)).not.toContain(heir);
});

test("removing one credential fails no call that is made with the user's other", async () => {
  const { name, token } = await secured.tenant();
  const { id } = await admin.users.addCredential(name);
  const publish = () => call('Publish', { subscription: 'q', messages: [{ data: 'eA==' }] }, token);
  expect(await publish()).toBe('OK');
  expect(await behind(() => admin.users.removeCredential(name, id), publish)).toBe('OK');
});
