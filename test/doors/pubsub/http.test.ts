import { createPublicKey } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { googleAuthLibrary } from 'google-gax';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { RPCS } from '#gen/google';
import { Dispatcher } from '../../../src/doors/pubsub/dispatcher.js';
import { Transcoder } from '../../../src/doors/pubsub/rest/transcoder.js';
import { WherryError } from '../../../src/model/errors.js';
import { uniqueName, useCluster } from '../../support/index.js';
import { CLIENTS, Code, expectFailure, textsOf, useFollower, WAIT } from './clients.js';

const { OAuth2Client } = googleAuthLibrary;
const cluster = await useCluster({ nodes: 3, settings: { doors: 'grpc,pubsub' } });

/** Answers with each of `statuses` in turn, and then with 204. */
async function receiver(...statuses) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ headers: request.headers, body: await buffer(request) });
    response.writeHead(statuses.shift() ?? 204).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { requests, pushEndpoint: `http://127.0.0.1:${server.address().port}/push` };
}

function tokenClient() {
  const authClient = new OAuth2Client();
  authClient.setCredentials({ access_token: 'any' });
  return authClient;
}

describe.each(CLIENTS)('client $version', ({ library }) => {
  const g = useFollower(cluster, library);

  test('pushes a wrapped message until it is acked', async () => {
    const { requests, pushEndpoint } = await receiver(500, 203);
    const { topic, subscription } = await g.pair({
      pushConfig: { pushEndpoint },
      deadLetterPolicy: { deadLetterTopic: await g.topic() },
    });
    const [id] = await g.publish(topic, {
      data: Buffer.from('hi'),
      attributes: { a: '"' },
      orderingKey: 'k',
    });
    await expect.poll(() => requests.length, WAIT).toBe(3);
    const publishTime = expect.stringMatching(/^20.*Z$/);
    expect(JSON.parse(requests[2].body)).toEqual({
      subscription,
      deliveryAttempt: 3,
      message: {
        data: 'aGk=',
        attributes: { a: '"' },
        orderingKey: 'k',
        messageId: id,
        message_id: id,
        publishTime,
        publish_time: publishTime,
      },
    });
    expect(requests[2].headers).toMatchObject({
      'content-type': 'application/json',
      'user-agent': 'CloudPubSub-Google',
    });
    expect((await g.subscriber.getSubscription({ subscription }))[0]).toMatchObject({
      pushConfig: { pushEndpoint },
      retryPolicy: null,
    });
  });

  test('pushes unwrapped, with attributes that cannot alter the request', async () => {
    const { requests, pushEndpoint } = await receiver();
    const { topic, subscription } = await g.pair({
      pushConfig: { pushEndpoint, noWrapper: { writeMetadata: true } },
    });
    const data = Buffer.from([0, 255]);
    const attributes = {
      'Content-Type': 'image/png',
      note: 'é\r\nx: y',
      'a b': '',
      'Content-Length': '1',
      Authorization: 'x',
      'X-Goog-Pubsub-Ordering-Key': 'x',
    };
    const [id] = await g.publish(topic, { data, attributes });
    await expect.poll(() => requests.length, WAIT).toBe(1);
    const [{ body, headers }] = requests;
    expect(body).toEqual(data);
    expect(headers).toMatchObject({
      'content-type': 'image/png',
      'x-goog-pubsub-message-id': id,
      'x-goog-pubsub-subscription-name': subscription,
    });
    expect(Buffer.from(headers.note, 'latin1').toString()).toBe('é%0D%0Ax: y');
    expect([headers.authorization, headers['x-goog-pubsub-ordering-key']]).toEqual([
      undefined,
      undefined,
    ]);
  });

  test('switches between pull and push', async () => {
    const { requests, pushEndpoint } = await receiver();
    const { topic, subscription } = await g.pair();
    await g.publish(topic, 'pushed');
    await g.pubsub.subscription(subscription).modifyPushConfig({ pushEndpoint, noWrapper: {} });
    await expect.poll(() => requests.map(({ body }) => String(body)), WAIT).toEqual(['pushed']);
    expect(requests[0].headers['content-type']).toBeUndefined();
    await expectFailure(g.pullNow(subscription), Code.FAILED_PRECONDITION);
    const [moved] = await g.subscriber.updateSubscription({
      subscription: { name: subscription, pushConfig: { pushEndpoint: `${pushEndpoint}/2` } },
      updateMask: { paths: ['push_config.push_endpoint'] },
    });
    expect(moved.pushConfig).toMatchObject({ pushEndpoint: `${pushEndpoint}/2`, noWrapper: {} });
    const labels = { namespace: g.projectId, subscription: subscription.split('/').at(-1) };
    await expect
      .poll(() => g.node.metric('wherry_subscription_backlog_messages', labels), WAIT)
      .toBe(0);
    await g.subscriber.modifyPushConfig({ subscription, pushConfig: {} });
    await g.publish(topic, 'pulled');
    expect(textsOf(await g.pull(subscription))).toEqual(['pulled']);
  });

  test("signs pushes with a token that Google's auth library verifies against any node", async () => {
    const { requests, pushEndpoint } = await receiver();
    const oidcToken = { serviceAccountEmail: 'push@example.com' };
    const { topic, subscription } = await g.pair({ pushConfig: { pushEndpoint, oidcToken } });
    await g.publish(topic, 'a');
    await expect.poll(() => requests.length, WAIT).toBe(1);
    const idToken = requests[0].headers.authorization.replace('Bearer ', '');
    for (const { httpUrl } of cluster.nodes) {
      const endpoints = { oauth2FederatedSignonPemCertsUrl: `${httpUrl}/oauth2/v1/certs` };
      const verifier = new OAuth2Client({ issuers: ['wherry'], endpoints });
      const ticket = await verifier.verifyIdToken({ idToken, audience: pushEndpoint });
      expect(ticket.getPayload()).toMatchObject({ email: 'push@example.com', sub: subscription });
      await expect(verifier.verifyIdToken({ idToken, audience: 'other' })).rejects.toThrow(
        'recipient',
      );

      const {
        keys: [key],
      } = await (await fetch(`${httpUrl}/oauth2/v3/certs`)).json();
      const pem = createPublicKey({ key, format: 'jwk' }).export({ type: 'spki', format: 'pem' });
      await verifier.verifySignedJwtWithCertsAsync(idToken, { [key.kid]: pem }, pushEndpoint);
      expect(key).not.toHaveProperty('d');
    }
  });

  test('works over REST', async () => {
    const options = {
      fallback: true,
      protocol: 'http',
      apiEndpoint: g.node.host,
      port: g.node.ports.http,
      authClient: tokenClient(),
    };
    const [publisher, subscriber, schemas] = ['Publisher', 'Subscriber', 'SchemaService'].map(
      (service) => new library.v1[`${service}Client`](options),
    );
    const [topic, subscription] = [g.newName('topics'), g.newName('subscriptions')];
    await publisher.createTopic({ name: topic });
    await subscriber.createSubscription({ name: subscription, topic });
    const [updated] = await subscriber.updateSubscription({
      subscription: { name: subscription, ackDeadlineSeconds: 20 },
      updateMask: { paths: ['ack_deadline_seconds'] },
    });
    expect(updated).toMatchObject({ topic, ackDeadlineSeconds: 20 });
    await publisher.publish({ topic, messages: [{ data: Buffer.from('rest') }] });
    const [{ receivedMessages }] = await subscriber.pull({ subscription, maxMessages: 1 });
    expect(textsOf(receivedMessages)).toEqual(['rest']);
    await subscriber.acknowledge({ subscription, ackIds: [receivedMessages[0].ackId] });

    const schema = { type: 'AVRO', definition: '"int"' };
    const [{ name, revisionId }] = await schemas.createSchema({
      parent: g.project,
      schemaId: uniqueName(),
      schema,
    });
    await schemas.commitSchema({ name, schema });
    await schemas.deleteSchemaRevision({ name: `${name}@${revisionId}` });
    expect((await schemas.listSchemaRevisions({ name, view: 'FULL' }))[0]).toMatchObject([schema]);
    await publisher.deleteTopic({ topic });
    await expect(publisher.getTopic({ topic })).rejects.toThrow('There is no topic');
  });
});

describe('plain REST', () => {
  const g = useFollower(cluster, CLIENTS[0].library);
  async function rest(method, path, body, { base = g.node.httpUrl, headers } = {}) {
    const raw = typeof body === 'object' && !Buffer.isBuffer(body) ? JSON.stringify(body) : body;
    const response = await fetch(`${base}/v1/${path}`, { method, body: raw, headers });
    return { status: response.status, json: await response.json() };
  }

  test('every RPC but StreamingPull has a route', async () => {
    const routed = Object.values(RPCS).filter(({ http }) => http);
    expect([Object.keys(RPCS).length, routed.length]).toEqual([38, 37]);
    for (const { http } of routed) {
      const path = http.template
        .replace(/^\/v1\/\{[^=]+=(.*)\}/, '$1')
        .replace('**', 'projects/*/topics/*')
        .replaceAll('*', uniqueName());
      const { status, json } = await rest(http.verb, path);
      expect([200, 400, 404], path).toContain(status);
      expect(json.error?.message ?? '', path).not.toContain('has no method');
    }
  });

  test('is served on the gRPC port, as the emulator does', async () => {
    const name = g.newName('topics');
    const base = `http://${g.node.address}`;
    expect(await rest('PUT', name, undefined, { base })).toEqual({ status: 200, json: { name } });
    expect(await rest('PUT', name, {}, { base })).toEqual({
      status: 409,
      json: {
        error: { code: 409, status: 'ALREADY_EXISTS', message: expect.stringContaining(name) },
      },
    });
  });

  test('takes a mask in the query, a method override, gzip and a byte-order mark', async () => {
    const name = await g.topic();
    const topic = { labels: { a: 'b' }, message_retention_duration: '600.5s' };
    const body = gzipSync(`\ufeff${JSON.stringify({ topic })}\r\n`);
    const headers = { 'x-http-method-override': 'PATCH', 'content-encoding': 'gzip' };
    const { json } = await rest(
      'POST',
      `${name}?alt=json&updateMask=labels,messageRetentionDuration`,
      body,
      { headers },
    );
    expect(json).toEqual({ name, labels: { a: 'b' }, messageRetentionDuration: '600.500s' });
    expect(
      (await rest('GET', `${name}:getIamPolicy?options.requestedPolicyVersion=3`)).json,
    ).toEqual({ etag: 'ACAB' });
  });

  test('keeps any attribute key, and gives exactly-once details', async () => {
    const { topic, subscription } = await g.pair({ enableExactlyOnceDelivery: true });
    await rest('POST', `${topic}:publish`, '{"messages":[{"attributes":{"__proto__":"x"}}]}');
    const { json } = await rest('POST', `${subscription}:pull`, { maxMessages: 1 });
    expect(Object.entries(json.receivedMessages[0].message.attributes)).toEqual([
      ['__proto__', 'x'],
    ]);
    const failed = await rest('POST', `${subscription}:acknowledge`, { ackIds: ['x'] });
    expect(failed.json.error.details).toMatchObject([
      {
        '@type': 'type.googleapis.com/google.rpc.ErrorInfo',
        metadata: { x: 'PERMANENT_FAILURE_INVALID_ACK_ID' },
      },
    ]);
  });

  test('passes 9 MB', async () => {
    const { topic, subscription } = await g.pair();
    const data = Buffer.alloc(9_000_000, 'wherry').toString('base64');
    await rest('POST', `${topic}:publish`, { messages: [{ data }] });
    const { json } = await rest('POST', `${subscription}:pull`, { maxMessages: 1 });
    expect(json.receivedMessages[0].message.data === data).toBe(true);
  });

  test.each([
    ['broken JSON', ':publish', '{"messages":', 'JSON'],
    ['an unknown field', ':publish', { mesages: [] }, 'mesages'],
    ['an unknown parameter', ':publish?nope=1', {}, 'nope'],
    ['a bad escape', '%ff:publish', {}, 'URI'],
    ['too large a body', ':publish', Buffer.alloc(17 << 20, ' '), 'over the limit'],
  ])('names the cause for %s', async (_, suffix, body, reason) => {
    const { json } = await rest('POST', g.newName('topics') + suffix, body);
    expect(json.error).toEqual({
      code: 400,
      status: 'INVALID_ARGUMENT',
      message: expect.stringContaining(reason),
    });
  });
});

test("a stranger's body is neither inflated nor parsed", async () => {
  const refuse = () => Promise.reject(new WherryError('UNAUTHENTICATED', 'Who are you?'));
  const transcoder = new Transcoder(new Dispatcher({ gateway: { connect: refuse } }, {}));
  const url = new URL('http://host/v1/projects/p/topics/t:publish');
  const body = vi.fn();
  await expect(transcoder.call('POST', url, body, {})).rejects.toThrow('Who are you?');
  expect(body).not.toHaveBeenCalled();
});
