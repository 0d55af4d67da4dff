import { once } from 'node:events';
import { connect as connectTls } from 'node:tls';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { TenantLimits } from '../../src/client/index.js';
import { type Login, openAmqp, openAws, openRest, openStomp } from './door-clients.js';
import { encodeRequest, expectCode, useSecured, WAIT } from './support.js';

const WAITING_PULLS_MAX = 100;
const secured = await useSecured({ settings: { waitingPulls: WAITING_PULLS_MAX } });
const [node] = secured.cluster.nodes;
const metric = async (name: string, labels = {}) => (await node.metric(`wherry_${name}`, labels))!;
const adminOf = ({ namespace }: Login) => secured.admin.inNamespace(namespace);
const bodiesOf = async (login: Login) =>
  (await adminOf(login).peek('q', { maxMessages: 1000 })).map(({ data }) => String(data));
const numbers = (count: number) => Array.from({ length: count }, (_, index) => `${index}`);
/** So slow that a test earns nothing beyond the first message. */
const TRICKLE = { maxMessagesPerSecond: 0.001 };

const SETTERS = {
  user: ({ name, namespace }: Login, limits: TenantLimits) =>
    secured.admin.users.set(name, {
      homeNamespace: namespace,
      permissions: [{ namespace, name: '*', rights: ['admin'] }],
      limits,
    }),
  namespace: ({ namespace }: Login, limits: TenantLimits) =>
    secured.admin.setNamespace(namespace, { limits }),
};

describe.each(Object.entries(SETTERS))('the limit of a %s', (kind, setLimits) => {
  async function limited(limits: TenantLimits) {
    const login = await secured.tenant();
    await setLimits(login, limits);
    return login;
  }

  test('on connections holds over all doors, until one closes', async () => {
    const login = await limited({ maxConnections: 2 });
    const amqp = await openAmqp(login);
    await amqp.channel.consume('q', () => {});
    await (await openStomp(login)).subscribe('/amq/queue/q');
    const { sqs } = openAws(login);
    const send = () =>
      sqs.sendMessage({ QueueUrl: `${node.httpUrl}/000000000000/q`, MessageBody: 'x' });
    await expect(send()).rejects.toMatchObject({
      name: 'RequestThrottled',
      message: expect.stringMatching(`${kind} .* limit of 2 connections`),
    });
    await expect(openAmqp(login)).rejects.toThrow(/Handshake terminated|ConnectionClose/);
    await amqp.connection.close();
    await expect.poll(send, WAIT).toHaveProperty('MessageId');
  });

  test('on subscriptions holds until one is deleted', async () => {
    const login = await limited({ maxSubscriptions: kind === 'user' ? 1 : 2 });
    const client = await secured.connect(login.token);
    await client.createSubscription('a');
    await client.createSubscription('a');
    await expectCode(client.createSubscription('b'), 'REFUSED');
    await expect((await openAmqp(login)).channel.assertQueue('b')).rejects.toThrow(/406/);
    await client.deleteSubscription('a');
    await client.createSubscription('b');
  });

  test.each([
    ['messages', TRICKLE],
    ['bytes', { maxBytesPerSecond: 1 }],
  ])('on %s a second refuses requests, and stores none of those', async (unit, limits) => {
    const login = await limited(limits);
    await adminOf(login).createTopic('topic');
    await adminOf(login).bind({ topic: 'topic', subscription: 'q' });
    const { sqs } = openAws(login);
    const MessageBody = 'x'.repeat(1000);
    const send = () => sqs.sendMessage({ QueueUrl: `${node.httpUrl}/000000000000/q`, MessageBody });
    const before = await metric('publish_refused_total', { cause: 'rate' });
    await send();
    await expect(send()).rejects.toMatchObject({
      name: 'RequestThrottled',
      message: expect.stringContaining(`${unit} a second`),
    });
    const topic = `projects/${login.namespace}/topics/topic`;
    await expect(
      openRest(login).publisher.publish(
        { topic, messages: [{ data: Buffer.from('x') }] },
        { retry: null },
      ),
    ).rejects.toThrow(/a second/);
    expect(await bodiesOf(login)).toHaveLength(1);
    expect(await metric('publish_refused_total', { cause: 'rate' })).toBe(before + 2);
  });

  test('on messages a second holds back AMQP, loses nothing, and lets consumers work', async () => {
    const login = await limited(TRICKLE);
    const [{ channel }, { channel: reader }] = [await openAmqp(login), await openAmqp(login)];
    for (const body of numbers(200)) channel.sendToQueue('q', Buffer.from(body));
    await expect.poll(() => bodiesOf(login), WAIT).toEqual(['0']);
    await reader.checkQueue('q');
    expect(await bodiesOf(login)).toEqual(['0']);
    await setLimits(login, { maxMessagesPerSecond: 1000 });
    await channel.waitForConfirms();
    expect(await bodiesOf(login)).toEqual(numbers(200));
  });

  test("on messages a second holds back the SDK's numbered batches, in order", async () => {
    const login = await limited(TRICKLE);
    const client = await secured.connect(login.token);
    const publish = (body: string) => client.publish({ subscription: 'q' }, body);
    const before = await metric('publish_delayed_total');
    await publish('0');
    const held = [publish('1')];
    await expect.poll(() => metric('publish_delayed_total'), WAIT).toBe(before + 1);
    held.push(...numbers(100).slice(2).map(publish));
    expect(await bodiesOf(login)).toEqual(['0']);
    await setLimits(login, {});
    await Promise.all(held);
    expect(await bodiesOf(login)).toEqual(numbers(100));
  });
});

test('a publish that is held fails when its user is deleted', async () => {
  const login = await secured.tenant(TRICKLE);
  const { channel } = await openAmqp(login);
  for (const body of numbers(5)) channel.sendToQueue('q', Buffer.from(body));
  const confirmed = channel.waitForConfirms().catch(() => 'failed');
  await expect.poll(() => bodiesOf(login), WAIT).toEqual(['0']);
  await secured.admin.users.delete(login.name);
  expect([await confirmed, await bodiesOf(login)]).toEqual(['failed', ['0']]);
});

test("an update that leaves a user's limits out keeps them, and bad ones are refused", async () => {
  const { name } = await secured.tenant({ maxConnections: 3 });
  expect((await secured.admin.users.set(name, { permissions: [] })).limits).toMatchObject({
    maxConnections: 3,
  });
  const request = encodeRequest('SetUser', { user: { name, limits: { maxBytesPerSecond: -1 } } });
  expect((await secured.call('SetUser', request, secured.cluster.secrets!.adminToken)).code).toBe(
    'INVALID',
  );
});

test('publishes that a quota or a full queue refuses are counted and logged', async () => {
  const login = await secured.tenant();
  const admin = adminOf(login);
  const counts = () =>
    Promise.all(['full', 'quota'].map((cause) => metric('publish_refused_total', { cause })));
  await admin.createSubscription('small', { maxMessages: 1 });
  await admin.publish({ subscription: 'small' }, 'x');
  await expectCode(admin.publish({ subscription: 'small' }, 'x'), 'REFUSED');
  expect(await counts()).toEqual([1, 0]);
  await admin.setNamespace(login.namespace, { maxBytes: 1 });
  await expectCode(admin.publish({ subscription: 'q' }, 'x'), 'REFUSED');
  expect(await counts()).toEqual([1, 1]);
  await expect
    .poll(() => node.log(), WAIT)
    .toContain(`"cause":"quota","destination":"${login.namespace}/q"`);
});

test('wrong passwords from one address do not lock the user out from another', async () => {
  const { name } = await secured.tenant();
  const { secret } = await secured.admin.users.addCredential(name, { kind: 'password' });
  const dial = async (localAddress: string) => {
    const options = { host: '127.0.0.1', port: node.ports.stomp, ca: secured.ca, localAddress };
    const socket = connectTls(options).on('error', () => {});
    onTestFinished(() => void socket.destroy());
    await once(socket, 'secureConnect');
    return async (password: string) => {
      socket.write(`CONNECT\naccept-version:1.2\nlogin:${name}\npasscode:${password}\n\n\0`);
      return String(await once(socket, 'data'));
    };
  };
  const [logIn, ...guessers] = await Promise.all(
    ['127.0.0.1', ...Array(24).fill('127.0.0.2')].map(dial),
  );
  const guesses = guessers.map((guess, index) => guess(`wrong${index}`));
  await Promise.any(guesses.map(async (answer) => expect(await answer).toContain('Too many')));
  expect(await logIn(secret)).toMatch(/^CONNECTED/);
});

test("a user who holds all of a node's long polls gives way to another", async () => {
  const [greedy, other] = [await secured.tenant(), await secured.tenant()];
  const request = JSON.stringify({ subscription: 'q', waitMs: 120_000 });
  const poll = `POST /api/BrokerService/Pull HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer ${greedy.token}\r\ncontent-type: application/json\r\ncontent-length: ${request.length}\r\n\r\n${request}`;
  const socket = connectTls({ host: '127.0.0.1', port: node.ports.http, ca: secured.ca });
  onTestFinished(() => void socket.destroy());
  socket.on('error', () => {}).write(poll.repeat(WAITING_PULLS_MAX));
  await expect.poll(() => metric('waiting_pulls'), WAIT).toBe(WAITING_PULLS_MAX);
  const [first, second] = [await secured.connect(greedy.token), await secured.connect(other.token)];
  await expectCode(first.pull('q', { waitMs: 20_000 }), 'REFUSED');
  const pulled = second.pull('q', { waitMs: 20_000 });
  await second.publish({ subscription: 'q' }, 'x');
  expect(await pulled).toHaveLength(1);
  socket.destroy();
  await expect.poll(() => metric('waiting_pulls'), WAIT).toBe(0);
});
