import { once } from 'node:events';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect as connectTcp, createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import amqp from 'amqplib';
import { importJWK, SignJWT, UnsecuredJWT } from 'jose';
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import rhea from 'rhea';
import { Agent, request } from 'undici';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { claimsOf } from '../../src/access/oidc/claims.js';
import { connect, type Right } from '../../src/client/index.js';
import { makeAuthority, makeCertificate } from '../../src/net/tls/issue.js';
import { runWherry, tempDir, uniqueName } from '../support/index.js';
import { type Login, openAmqp, openAws, openPubSub, openRest, openStomp } from './door-clients.js';
import { AUDIENCE, useIssuer } from './issuer.js';
import { expectCode, useSecured, WAIT } from './support.js';

// gRPC reads this once, when it is loaded.
const rootsFile = await vi.hoisted(async () => {
  const { tmpdir } = await import('node:os');
  return (process.env.GRPC_DEFAULT_SSL_ROOTS_FILE_PATH = `${tmpdir()}/wherry-sign-on-${process.pid}.crt`);
});
const [issuer, second, stranger] = [await useIssuer(), await useIssuer(), await useIssuer()];
const BALANCER = '127.0.0.9';
const secured = await useSecured({
  settings: {
    oidcIssuer: `${issuer.url},${second.url}`,
    oidcAudience: AUDIENCE,
    allowPlaintext: true,
    proxyFrom: BALANCER,
  },
});
writeFileSync(rootsFile, secured.ca);
afterAll(() => rmSync(rootsFile));
const { ca } = secured;
const [node] = secured.cluster.nodes;
const authority = {
  cert: ca,
  key: readFileSync(join(secured.cluster.secrets!.dir, 'ca.key'), 'utf8'),
};

async function grant(
  kind: 'oidc' | 'certificate',
  id: string,
  rights: Right[] = ['admin'],
  name = uniqueName('user'),
) {
  await secured.admin.users.set(name, {
    homeNamespace: 'shop',
    permissions: [{ namespace: 'shop', rights }],
  });
  await secured.admin.users.addCredential(name, { kind, id });
  return name;
}

const NOBODY: Login = {
  node,
  ca,
  namespace: 'shop',
  name: 'any',
  token: '',
  password: '',
  accessKeyId: 'tls',
  secretAccessKey: 'any',
};
const withToken = (token: string): Login => ({
  ...NOBODY,
  token,
  password: token,
  accessKeyId: 'any',
  sessionToken: token,
});
const statusWith = async (token: string) => (await secured.connect(token)).cluster.status();

async function post({ token, pair }: Login, url: string, json: object, headers = {}) {
  const dispatcher = new Agent({ connect: { ca, ...pair } });
  onTestFinished(() => dispatcher.destroy());
  const { statusCode, body } = await request(url, {
    dispatcher,
    method: 'POST',
    headers: {
      'content-type': 'application/json',
      ...(token && { authorization: `Bearer ${token}` }),
      ...headers,
    },
    body: JSON.stringify(json),
  });
  const text = await body.text();
  if (statusCode !== 200) throw new Error(text);
}

const callJson = (login: Login, headers = {}) =>
  post(
    login,
    `${node.httpUrl}/api/BrokerService/Publish`,
    { namespace: 'shop', topic: 'orders', messages: [{ data: 'eA==' }] },
    headers,
  );

function openKafka(token?: () => string | Promise<string>, pair?: Login['pair']) {
  return new Kafka({
    brokers: [`localhost:${node.ports.kafka}`],
    ssl: { ca, ...pair },
    sasl: token && {
      mechanism: 'oauthbearer',
      oauthBearerProvider: async () => ({ value: await token() }),
    },
    reauthenticationThreshold: 3000,
    retry: { retries: 0 },
    connectionTimeout: 30_000,
    logLevel: logLevel.NOTHING,
  });
}

const data = Buffer.from('x');
/** Each publishes one message. */
const DOORS: Record<string, (login: Login) => Promise<unknown>> = {
  SDK: async ({ token, pair }) =>
    (await secured.connect(token, { tls: { ca, ...pair } })).publish('orders', 'x'),
  JSON: callJson,
  'Pub/Sub': (login) => openPubSub(login).topic('orders').publishMessage({ data }),
  'Pub/Sub REST': (login) =>
    openRest(login).publisher.publish({
      topic: 'projects/shop/topics/orders',
      messages: [{ data }],
    }),
  async AMQP(login) {
    const { channel } = await openAmqp(login);
    channel.sendToQueue('billing', data);
    await channel.waitForConfirms();
  },
  'AMQP 1.0': ({ password, pair }) =>
    new Promise((resolve, reject) => {
      const container = rhea.create_container();
      const external = container.sasl.client_mechanisms();
      external.enable_external();
      const login = pair ? { ...pair, sasl_mechanisms: external } : { username: 'any', password };
      const address = { host: 'localhost', port: node.ports.amqp, hostname: 'vhost:shop' };
      const connection = container.connect({
        ...address,
        ...login,
        transport: 'tls',
        ca,
        reconnect: false,
      });
      onTestFinished(() => connection.close());
      const fail = ({ error }) => reject(new Error(`SASL: ${error?.message}`));
      connection.on('connection_error', fail).on('disconnected', fail).on('accepted', resolve);
      connection
        .open_sender('/queues/billing')
        .once('sendable', ({ sender }) => sender.send({ body: 'x' }));
    }),
  async Kafka({ token, pair }) {
    const producer = openKafka(pair ? undefined : () => token, pair).producer({
      createPartitioner: Partitioners.DefaultPartitioner,
    });
    onTestFinished(() => producer.disconnect());
    await producer.connect();
    await producer.send({ topic: 'orders', messages: [{ value: 'x' }] });
  },
  "RabbitMQ's HTTP API": (login) =>
    post(login, `${node.managementUrl}/api/exchanges/shop/amq.default/publish`, {
      routing_key: 'billing',
      payload: 'x',
      payload_encoding: 'string',
      properties: {},
    }),
  STOMP: async (login) => (await openStomp(login)).send('/amq/queue/billing'),
  SQS: (login) =>
    openAws(login).sqs.sendMessage({
      QueueUrl: `${node.httpUrl}/000000000000/billing`,
      MessageBody: 'x',
    }),
  SNS: (login) =>
    openAws(login).sns.publish({
      TopicArn: 'arn:aws:sns:us-east-1:000000000000:orders',
      Message: 'x',
    }),
};

const shop = () => secured.admin.inNamespace('shop');
beforeAll(async () => {
  await shop().createTopic('orders', { partitions: 1, retentionMs: 600_000 });
  await shop().createSubscription('billing', { topic: 'orders' });
  await grant('oidc', 'sub=alice', ['admin'], 'alice');
  await grant('certificate', 'CN=billing', ['admin'], 'billing');
});

async function badTokens() {
  const claims = {
    iss: issuer.url,
    aud: AUDIENCE,
    sub: 'alice',
    exp: Math.floor(Date.now() / 1000) + 600,
  };
  const { kid } = issuer.keys[0];
  return {
    expired: await issuer.token({ sub: 'alice', exp: Math.floor(Date.now() / 1000) - 1 }),
    'not signed with a public key': new UnsecuredJWT(claims).encode(),
    'issuer is not': await stranger.token({ sub: 'alice' }),
    'audience is not': await issuer.token({ sub: 'alice', aud: 'payroll' }),
    'signature verification': await new SignJWT(claims)
      .setProtectedHeader({ alg: 'ES256', kid })
      .sign(await importJWK(stranger.keys[0])),
    'No user has a credential': await issuer.token({ sub: 'mallory' }),
  };
}

describe.each(Object.entries(DOORS))('%s', (_door, publish) => {
  const expectStored = async (login: Login) => {
    await shop().purge('billing');
    await publish(login);
    expect(await shop().peek('billing')).toHaveLength(1);
  };

  test("takes an issuer's token, and no expired, unsigned or foreign one", async () => {
    await expectStored(withToken(await issuer.token({ sub: 'alice', filler: 'x'.repeat(5000) })));
    for (const [reason, token] of Object.entries(await badTokens()))
      await expect(publish(withToken(token))).rejects.toThrow(
        new RegExp(`${reason}|Handshake terminated.*403|not_authorized|Failed to authenticate: 1`),
      );
  });

  test('takes a certificate of its authority that a user names, and no other', async () => {
    await expectStored({ ...NOBODY, pair: await makeCertificate(authority, 'billing', [], 1) });
    for (const pair of [
      await makeCertificate(await makeAuthority(), 'billing', [], 1),
      await makeCertificate(authority, 'billing', [], -0.5),
      await makeCertificate(authority, 'unknown', [], 1),
    ])
      await expect(publish({ ...NOBODY, pair })).rejects.toThrow(
        /needs credentials|needs an Authorization|No user has|403|not_authorized|EXTERNAL is not|Failed to authenticate: 1|No suitable mechanism|Closed connection/,
      );
  });
});

test("a browser's certificate does nothing for a page of another origin", async () => {
  const login = { ...NOBODY, pair: await makeCertificate(authority, 'billing', [], 1) };
  await callJson(login, { origin: node.httpUrl });
  await expect(callJson(login, { origin: 'https://shop.example' })).rejects.toThrow(
    'needs credentials',
  );
});

test('a token has the rights of all its groups, until one of them is taken away', async () => {
  await grant('oidc', 'groups=readers', ['consume'], 'readers');
  await grant('oidc', 'realm.roles=writers', ['publish'], 'writers');
  const both = await secured.connect(
    await issuer.token({ sub: 'bob', groups: ['x', 'readers'], realm: { roles: ['writers'] } }),
  );
  await both.publish('orders', 'x');
  await both.peek('billing');
  // The tests before this one may have used up the second's share of logged refusals.
  const logAfterRefusal = () =>
    expectCode(both.purge('billing'), 'FORBIDDEN').then(() => node.log());
  await expect.poll(logAfterRefusal, WAIT).toMatch(/"user":"readers","holder":"sub=bob"/);
  await shop().createSubscription('outlasting');
  const heard: string[] = [];
  const consumer = both.consume('outlasting', ({ data }) => void heard.push(String(data)));
  await consumer.ready;
  await secured.admin.users.removeCredential('writers', 'realm.roles=writers');
  await shop().publish({ subscription: 'outlasting' }, 'after');
  await expect.poll(() => heard, WAIT).toEqual(['after']);
  await consumer.close();
  // Only now, as a publish that crossed the end of its stream would have an unknown outcome.
  await expectCode(both.publish('orders', 'x'), 'FORBIDDEN');
  await expectCode(
    secured.admin.users.addCredential('writers', { kind: 'oidc', id: 'groups=readers' }),
    'CONFLICT',
  );
  await expectCode(
    secured.admin.users.addCredential('writers', { kind: 'oidc', id: 'alice' }),
    'INVALID',
  );
});

test("one issuer's claims are not another's", async () => {
  const token = await second.token({ sub: 'alice' });
  await expectCode(statusWith(token), 'UNAUTHENTICATED');
  await grant('oidc', `${second.url}#sub=alice`);
  await statusWith(token);
  expect(
    claimsOf({ 'b#sub': 'x', 'a=b': 'c', email: 'a@b', email_verified: false, sub: 's' }),
  ).toEqual(['sub=s', 'email_verified=false']);
});

test('a connection ends with its token unless it renews it, and the SDK goes on with a new one', async () => {
  await shop().createSubscription('lasting');
  await grant('oidc', 'sub=carol');
  const lasting = await issuer.token({ sub: 'alice' });
  let token = await issuer.token({ sub: 'alice' }, 4);
  const [ending, renewed, other, stomp, client] = await Promise.all([
    openAmqp(withToken(token)),
    openAmqp(withToken(token)),
    openAmqp(withToken(lasting)),
    openStomp(withToken(token)),
    secured.connect(undefined, { token: () => token, onError() {} }),
  ]);
  await shop().createSubscription('polled');
  const QueueUrl = `${node.httpUrl}/000000000000/polled`;
  const polling = openAws(withToken(token))
    .sqs.receiveMessage({ QueueUrl, WaitTimeSeconds: 20 })
    .then(({ Messages = [] }) => Messages, String);
  const kafka = openKafka(() => token).admin();
  onTestFinished(() => kafka.disconnect());
  await kafka.connect();
  const received: string[] = [];
  client.consume('lasting', (message) => void received.push(String(message.data)));
  await client.publish({ subscription: 'lasting' }, 'before');
  await expect.poll(() => received, WAIT).toEqual(['before']);
  const ended = new Promise((resolve) => ending.connection.on('close', resolve));
  token = lasting;
  await renewed.connection.updateSecret(Buffer.from(token), 'renewal');
  const refused = once(other.connection, 'error');
  other.connection
    .updateSecret(Buffer.from(await issuer.token({ sub: 'carol' })), 'another user')
    .catch(() => {});
  expect(String(await refused)).toMatch(/530.*another user's/);

  // With no retries, only a connection that renews can go on.
  await expect
    .poll(async () => (await kafka.listTopics()) && Promise.race([ended, Promise.resolve()]), WAIT)
    .toBeDefined();
  expect(await kafka.listTopics()).toContain('orders');
  expect(String(await ended)).toMatch('has expired');
  await expect(stomp.failure).rejects.toThrow('has expired');
  await client.publish({ subscription: 'polled' }, 'too late');
  expect(JSON.stringify(await polling)).not.toContain('too late');
  await renewed.channel.checkQueue('lasting');
  await client.publish({ subscription: 'lasting' }, 'after');
  await expect.poll(() => received, WAIT).toContain('after');
});

test('clients with and without TLS share each port, and a named balancer says who they are', async () => {
  const token = await issuer.token({ sub: 'alice' });
  async function balancer(port: number, header: string | Buffer, localAddress = BALANCER) {
    const server = createServer((client) => {
      const upstream = connectTcp({ host: '127.0.0.1', port, localAddress });
      upstream.write(header);
      for (const [from, to] of [
        [client, upstream],
        [upstream, client],
      ])
        from
          .on('error', () => {})
          .on('close', () => to.destroy())
          .pipe(to);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    return (server.address() as AddressInfo).port;
  }
  async function declareBy(door: string, port: number, tls: boolean) {
    const name = uniqueName();
    if (door === 'grpc') {
      const client = await connect(`127.0.0.1:${port}`, {
        token,
        tls: tls && { ca },
        discover: false,
      });
      await client.createSubscription(name).finally(() => client.close());
    } else {
      const connection = await amqp.connect(
        `amqp${tls ? 's' : ''}://any:${token}@127.0.0.1:${port}/shop`,
        { ca },
      );
      await (await connection.createChannel()).assertQueue(name);
      await connection.close();
    }
    const line = await vi.waitUntil(
      () =>
        node
          .log()
          .split('\n')
          .find((each) => each.includes(name)),
      WAIT,
    );
    return JSON.parse(line).address;
  }
  const text = 'PROXY TCP4 192.0.2.7 192.0.2.1 4711 5672\r\n';
  const binary = Buffer.from('0d0a0d0a000d0a515549540a2111000cc0000208c000020112681f95', 'hex');
  for (const door of ['grpc', 'amqp'] as const) {
    const port = node.ports[door];
    for (const tls of [false, true]) {
      expect(await declareBy(door, port, tls)).toMatch(/^127.0.0.1:/);
      expect(await declareBy(door, await balancer(port, text), tls)).toBe('192.0.2.7:4711');
      expect(await declareBy(door, await balancer(port, binary), tls)).toBe('192.0.2.8:4712');
    }
  }
  await expect(declareBy('amqp', await balancer(node.ports.amqp, ''), false)).rejects.toThrow(
    /closed/,
  );
  await expect(
    declareBy('amqp', await balancer(node.ports.amqp, text, '127.0.0.1'), false),
  ).rejects.toThrow(/closed|frame/i);
  const plain = await fetch(`http://127.0.0.1:${node.ports.http}/v1/projects/shop/topics`);
  expect(plain.status).toBe(401);
});

test('the command makes a client certificate and its user, and a file declares claims', async () => {
  const [dir, name] = [secured.cluster.secrets!.dir, uniqueName('app')];
  const file = join(tempDir(), 'users.yaml');
  writeFileSync(
    file,
    `users: { ${name}-2: { oidc: [groups=${name}], certificates: [DNS=${name}.example] } }`,
  );
  const run = (...args: string[]) =>
    runWherry([...args, '-a', node.address, '--ca-file', join(dir, 'ca.crt')]);
  const asAdmin = ['--token-file', join(dir, 'admin.token')];
  const made = await Promise.all([
    runWherry(['secure', dir, 'n9', '--client', name]),
    run(
      'user',
      'create',
      name,
      '--allow',
      'watch:shop',
      '--kind',
      'certificate',
      '--claim',
      `CN=${name}`,
      ...asAdmin,
    ),
    run('apply', file, ...asAdmin),
  ]);
  expect(made).toMatchObject([{ code: 0 }, { code: 0 }, { code: 0 }]);
  const pair = [
    '--client-cert',
    join(dir, `clients/${name}.crt`),
    '--client-key',
    join(dir, `clients/${name}.key`),
  ];
  expect((await run('subscription', 'list', '-n', 'shop', ...pair)).stdout).toContain('billing');
  await statusWith(await issuer.token({ groups: [name] }));
});

test('keys rotate, and an issuer that is down ends no login, not even across a restart', async () => {
  const old = await issuer.token({ sub: 'alice' });
  await statusWith(old);
  issuer.keys = [issuer.newKey()];
  issuer.restart();
  const tokens = await Promise.all([1, 2, 3].map(() => issuer.token({ sub: 'alice' })));
  await statusWith(tokens[0]);
  await expect(statusWith(old)).rejects.toThrow('no such key');
  issuer.isDown = true;
  await statusWith(tokens[1]);
  await node.stop();
  await node.start();
  await statusWith(tokens[2]);
});
