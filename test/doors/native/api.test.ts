// The API as a stub generated from the protos sees it, with none of the SDK.
import { execFile } from 'node:child_process';
import { on, once } from 'node:events';
import { connect } from 'node:http2';
import { promisify } from 'node:util';
import { Client, credentials, status } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import type { MethodDefinition, ServiceDefinition } from '@grpc/proto-loader';
import { service as health } from 'grpc-health-check';
import { afterAll, expect, test } from 'vitest';
import { Failure } from '#gen/api';
import { uniqueName, useCluster } from '../../support/index.js';

const cluster = await useCluster({ nodes: 1 });
const address = cluster.addresses[0]!;
const protos = loadSync(['wherry/v1/admin.proto', 'wherry/v1/cluster.proto'], {
  includeDirs: ['proto'],
  enums: String,
  longs: Number,
  defaults: true,
});
const methods: Record<string, MethodDefinition<object, object>> = Object.assign(
  {},
  ...['Broker', 'Admin', 'Cluster'].map(
    (name) => protos[`wherry.v1.${name}Service`] as ServiceDefinition,
  ),
  health,
);
const client = new Client(address, credentials.createInsecure());
afterAll(() => client.close());

function call(name: string, request: object) {
  const { path, requestSerialize, responseDeserialize } = methods[name]!;
  const serialize = Buffer.isBuffer(request) ? () => request : requestSerialize;
  return new Promise<Record<string, never>>((resolve, reject) => {
    client.makeUnaryRequest(path, serialize, responseDeserialize, request, (error, response) => {
      if (!error) return resolve(response as never);
      const [failure] = error.metadata.get('wherry-failure-bin');
      reject({ status: error.code, ...(failure ? Failure.decode(failure as Buffer) : {}) });
    });
  });
}

function stream(name: string) {
  const { path, requestSerialize, responseDeserialize } = methods[name]!;
  const duplex = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize);
  const responses = on(duplex, 'data');
  return { duplex, next: async () => (await responses.next()).value[0] };
}

async function createQueue() {
  const namespace = uniqueName();
  await call('CreateTopic', { topic: { namespace, name: 't' } });
  await call('CreateSubscription', {
    subscription: { namespace, name: 's' },
    bindings: [{ topic: 't' }],
  });
  const publish = { namespace, topic: 't', messages: [{ data: Buffer.from('hello') }] };
  return { namespace, publish, source: { namespace, subscription: 's' } };
}

test('Publish, Pull and Ack need only the obvious fields', async () => {
  const { publish, source } = await createQueue();
  expect(await call('Publish', publish)).toMatchObject({
    receipts: [{ outcome: 'PUBLISH_OUTCOME_STORED' }],
  });
  const { messages } = await call('Pull', source);
  expect(messages).toMatchObject([{ attempt: 1, message: { data: Buffer.from('hello') } }]);
  const [{ ackId }] = messages! as [{ ackId: string }];
  expect(await call('Settle', { ...source, action: 'ACTION_EXTEND', ackIds: [ackId] })).toEqual({
    done: 1,
    exceptions: [],
  });
  expect(await call('Ack', { ...source, ackIds: [ackId, 'zzz-1-1'] })).toEqual({
    outcomes: ['SETTLE_OUTCOME_DONE', 'SETTLE_OUTCOME_FOREIGN'],
  });
  expect(await call('Peek', source)).toEqual({ messages: [] });
});

test('a numbered batch is stored once, by a call or a stream, and a gap is refused', async () => {
  const { publish, source } = await createQueue();
  const numbered = (sequence: number) => ({
    ...publish,
    publisher: { id: source.namespace, sequence },
  });
  const { publishes } = await call('Commit', {
    publishes: [publish],
    publisher: numbered(1).publisher,
  });
  const { duplex, next } = stream('PublishStream');
  const [{ receipts }] = publishes! as [{ receipts: [{ id: number }] }];
  const forged = { publish: { ...publish, messages: [{ extras: { amqp: Buffer.of(1) } }] } };
  duplex.end({ batches: [{ publish: numbered(1) }, { publish: numbered(3) }, {}, forged] });
  const outcomes = [];
  while (outcomes.length < 4) outcomes.push(...(await next()).outcomes);
  expect(outcomes).toMatchObject([
    { results: { publishes: [{ firstId: receipts[0].id }] } },
    { failure: { code: 'OUT_OF_SEQUENCE' } },
    { failure: { code: 'INVALID' } },
    { failure: { code: 'INVALID', field: 'extras' } },
  ]);
  expect((await call('Peek', source)).messages).toHaveLength(1);
});

test('a consumer settles by ranges, and a stop releases what was not sent', async () => {
  const { publish, source } = await createQueue();
  await call('Publish', { ...publish, messages: [{}, {}, {}] });
  const { duplex, next } = stream('Consume');
  duplex.write({ start: { ...source, maxMessages: 2 } });
  let runs = [];
  while (runs.length === 0) ({ runs } = await next());
  expect(runs[0].messages).toHaveLength(2);
  duplex.end({
    stop: true,
    settles: [{ action: 'ACTION_ACK', ranges: [{ ...runs[0], count: 2 }] }],
  });
  expect(await once(duplex, 'status')).toMatchObject([{ code: status.OK }]);
  expect(await call('Pull', { ...source, maxMessages: 3 })).toMatchObject({
    messages: [{ attempt: 1 }],
  });
});

test.each<[string, object, status, object]>([
  [
    'Publish',
    { topic: 'nowhere', messages: [{}] },
    status.NOT_FOUND,
    { code: 'NOT_FOUND', resource: 'topic' },
  ],
  [
    'Publish',
    { topic: 't', messages: [{ extras: { amqp: Buffer.of(1) } }] },
    status.INVALID_ARGUMENT,
    { field: 'extras' },
  ],
  ['Publish', {}, status.INVALID_ARGUMENT, { field: 'topic' }],
  ['Publish', Buffer.of(0x22, 0xff), status.INVALID_ARGUMENT, { code: 'INVALID' }],
  ['Ack', { subscription: 's', ackIds: ['?'] }, status.INVALID_ARGUMENT, { field: 'ackId' }],
  ['Settle', { subscription: 's' }, status.INVALID_ARGUMENT, { field: 'action' }],
  [
    'Settle',
    { action: 'ACTION_ACK', ranges: [{ count: 2 ** 32 - 1 }] },
    status.INVALID_ARGUMENT,
    { code: 'TOO_LARGE' },
  ],
  [
    'UpdateTopic',
    { topic: { name: 't' }, fields: ['constructor'] },
    status.INVALID_ARGUMENT,
    { field: 'constructor' },
  ],
  [
    'UpdateTopic',
    { topic: { name: 't' }, fields: ['é'.repeat(9000)] },
    status.INVALID_ARGUMENT,
    { code: 'INVALID' },
  ],
])('%s refuses bad request %#', async (name, request, code, failure) => {
  await expect(call(name, request)).rejects.toMatchObject({ status: code, ...failure });
});

test('every unary method is served, and takes an empty request without a fault', async () => {
  for (const [name, { responseStream, path }] of Object.entries(methods)) {
    if (responseStream || !path.startsWith('/wherry')) continue;
    const code = await call(name, {}).then(
      () => status.OK,
      (error) => error.status,
    );
    expect([status.UNIMPLEMENTED, status.INTERNAL, status.UNKNOWN], name).not.toContain(code);
  }
});

test('health and reflection answer', async () => {
  expect(await call('Check', { service: '' })).toEqual({ status: 'SERVING' });
  await expect(call('Check', { service: 'other' })).rejects.toMatchObject({
    status: status.NOT_FOUND,
  });
  const url = `http://${address}/wherry.v1.AdminService/CreateTopic`;
  const data = JSON.stringify({ topic: { name: uniqueName(), extras: { door: 'AQ==' } } });
  const { stdout } = await promisify(execFile)('node_modules/.bin/buf', [
    'curl',
    '--protocol=grpc',
    '--http2-prior-knowledge',
    '-d',
    data,
    url,
  ]);
  expect(JSON.parse(stdout)).toMatchObject({ created: true, topic: { extras: { door: 'AQ==' } } });
});

test('the port offers a window that a whole batch fits in', async () => {
  const session = connect(`http://${address}`);
  await expect
    .poll(() => session.remoteSettings?.initialWindowSize, { timeout: 30_000 })
    .toBeGreaterThan(1 << 20);
  session.close();
});

test('a stopping node ends its streams and long polls with UNAVAILABLE', async () => {
  const { source } = await createQueue();
  const polling = expect(call('Pull', { ...source, waitMs: 200_000 })).rejects.toMatchObject({
    status: status.UNAVAILABLE,
  });
  const { duplex, next } = stream('Consume');
  duplex.write({ start: source });
  await next();
  const ending = expect(next()).rejects.toMatchObject({ code: status.UNAVAILABLE });
  await Promise.all([cluster.stop(), polling, ending]);
});
