import { Agent, fetch, type RequestInit } from 'undici';
import { expect, test } from 'vitest';
import { OPERATIONS } from '../../../src/doors/native/operations/index.js';
import { uniqueName, useCluster } from '../../support/index.js';

const cluster = await useCluster({ nodes: 1, secure: true, settings: { doors: 'console,sqs' } });
const dispatcher = new Agent({ connect: cluster.clientOptions.tls });
const send = (path: string, init: RequestInit = {}) =>
  fetch(cluster.nodes[0]!.httpUrl + path, { dispatcher, ...init });

async function call(path: string, body: object | string, headers = {}) {
  const response = await send(`/api/${path}`, {
    method: 'POST',
    headers: {
      'content-type': 'application/json',
      authorization: `Bearer ${cluster.clientOptions.token}`,
      ...headers,
    },
    body: typeof body === 'string' ? body : JSON.stringify(body),
  });
  return { status: response.status, ...JSON.parse(await response.text()) };
}

test.each(['/', '/console', '/console/'])(
  '%s serves the page and all that it names',
  async (path) => {
    const page = await send(path);
    expect(page.headers.get('content-security-policy')).toMatch(
      /^default-src 'none'; script-src 'self';/,
    );
    const links = [...(await page.text()).matchAll(/(?:src|href)="(.*?)"/g)];
    const files = await Promise.all(
      links.map(([, link]) => send(new URL(link!, page.url).pathname)),
    );
    expect(files.map(({ headers }) => headers.get('content-type')?.split(';')[0])).toEqual([
      'image/svg+xml',
      'text/css',
      'text/javascript',
    ]);
    for (const file of files) await file.arrayBuffer();
  },
);

test('serves no other file, and leaves SQS its requests', async () => {
  for (const path of ['/console/..%2Fcli%2Fmain.js', '/console/__proto__', '/console/main.tsx'])
    expect((await send(path)).status).toBe(404);
  for (const path of ['/', '/000000000000/orders'])
    expect(await (await send(`${path}?Action=ListQueues`)).text()).toContain('<ErrorResponse');
});

test('serves every unary call, and none without a token', async () => {
  for (const [service, operations] of Object.entries(OPERATIONS)) {
    for (const method of Object.keys(operations)) {
      const path = `${service}/${method}`;
      expect(await call(path, {}, { authorization: '' })).toMatchObject({
        status: 401,
        code: 'UNAUTHENTICATED',
      });
      expect(await call(path, { misspelt: 1 })).toMatchObject({
        status: 400,
        message: expect.stringMatching(`${method}Request.*misspelt`),
      });
    }
  }
});

test('publishes, pulls and acks', async () => {
  const at = { namespace: uniqueName(), subscription: 's' };
  await call('AdminService/CreateSubscription', {
    subscription: { namespace: at.namespace, name: 's' },
  });
  const message = { data: 'AP8=', attributes: JSON.parse('{"__proto__":"a"}') };
  expect(await call('BrokerService/Publish', { ...at, messages: [message] })).toMatchObject({
    receipts: [{ outcome: 'PUBLISH_OUTCOME_STORED', id: expect.any(Number) }],
  });
  const [pulled] = (
    await call('BrokerService/Pull', `\uFEFF${JSON.stringify({ ...at, wait_ms: '5000' })}\r\n`)
  ).messages;
  expect(pulled.message.data).toBe('AP8=');
  expect(Object.entries(pulled.message.attributes)).toEqual([['__proto__', 'a']]);
  expect(await call('BrokerService/Ack', { ...at, ackIds: [pulled.ackId] })).toEqual({
    status: 200,
    outcomes: ['SETTLE_OUTCOME_DONE'],
  });
});

test.each([
  ['{', 400, 'JSON'],
  ['[]', 400, 'object'],
  ['{"pageSize":"many"}', 400, 'pageSize'],
  ['{"pageSize":-1}', 400, 'pageSize'],
  [' '.repeat(1024 * 1024 + 1), 413, 'over the limit'],
])('refuses bad body %#, naming the cause', async (body, status, cause) => {
  expect(await call('AdminService/ListTopics', body)).toMatchObject({
    status,
    message: expect.stringContaining(cause),
  });
});

test('refuses what a form or a link could send, and unknown calls', async () => {
  expect(await call('AdminService/ListTopics', {}, { 'content-type': 'text/plain' })).toMatchObject(
    { status: 415 },
  );
  expect((await send('/api/AdminService/ListTopics')).status).toBe(405);
  expect(await call('AdminService/constructor', {})).toMatchObject({ status: 404 });
});

test("searches and ranks within a user's rights", async () => {
  const namespace = uniqueName();
  for (const [name, backlog] of Object.entries({ 'a-EU': 1, 'a-eu-2': 3, 'a-us': 2, 'b-eu': 4 })) {
    await call('AdminService/CreateSubscription', { subscription: { namespace, name } });
    await call('BrokerService/Publish', {
      namespace,
      subscription: name,
      messages: Array.from({ length: backlog }, () => ({})),
    });
  }
  const permissions = [{ namespace, name: 'a-*', rights: ['RIGHT_CONSUME'] }];
  await call('UserService/SetUser', { user: { name: 'viewer', permissions } });
  const viewer = {
    authorization: `Bearer ${(await call('UserService/AddCredential', { user: 'viewer' })).secret}`,
  };
  const list = async (options: object, headers = {}) => {
    const { subscriptions } = await call(
      'AdminService/ListSubscriptions',
      { namespace, ...options },
      headers,
    );
    return subscriptions.map((each: { subscription: { name: string } }) => each.subscription.name);
  };
  expect(await list({ contains: 'Eu', pageSize: 2, pageToken: 'a-EU' })).toEqual([
    'a-eu-2',
    'b-eu',
  ]);
  expect(await list({ largestFirst: true, pageSize: 2 })).toEqual(['b-eu', 'a-eu-2']);
  expect(await list({ largestFirst: true, contains: 'eu' }, viewer)).toEqual(['a-eu-2', 'a-EU']);
  expect(
    await call('AdminService/DeleteSubscription', { namespace, name: 'a-us' }, viewer),
  ).toMatchObject({ status: 403 });
});
