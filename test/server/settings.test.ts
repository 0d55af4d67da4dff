import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadSettings } from '../../src/server/load-settings.js';
import { declaredSettings } from '../../src/server/settings.js';
import { tempDir } from '../support/index.js';

function load(flags = {}, env = {}) {
  return loadSettings({ flags, env, otherVariables: ['WHERRY_ADDRESS'] });
}

function configOf(content: string | Uint8Array) {
  const config = join(tempDir(), 'node.yaml');
  writeFileSync(config, content);
  return { config };
}

test('the defaults are those of the manual, and every setting has help', async () => {
  expect(await load()).toMatchObject({
    dataDir: './wherry-data',
    name: 'n1',
    peers: [],
    host: 'localhost',
    grpcPort: 8085,
    httpPort: 9324,
    amqpPort: 5672,
    stompPort: 61613,
    peerPort: 7400,
    metricsPort: 9690,
    doors: ['grpc', 'pubsub', 'amqp', 'stomp', 'console', 'sqs', 'kafka', 'management'],
  });
  expect(declaredSettings().filter(([, { help }]) => help === '')).toEqual([]);
});

test('a flag beats a variable, which beats the file', async () => {
  const { config } = configOf('grpc-port: 1\nhttpPort: 1\namqp_port: 1\n');
  const env = { WHERRY_CONFIG: config, WHERRY_GRPC_PORT: '2', WHERRY_HTTP_PORT: '2' };
  const settings = await load({ grpcPort: '3' }, env);
  expect(settings).toMatchObject({ grpcPort: 3, httpPort: 2, amqpPort: 1 });
});

test('the sample file loads, with its paths relative to itself', async () => {
  const settings = await load({ config: 'cluster/node.yaml' });
  expect(settings.apply).toBe(resolve('cluster/queues.yaml'));
  expect(settings.peers[2]).toEqual({ name: 'n3', address: '127.0.0.1:7402' });
});

test.each([
  ['a string', 'name: 007\npeers: 007=a:1, b=[::1]:2\n'],
  ['a list', 'name: "007"\npeers:\n  - 007=a:1\n  - b=[::1]:2\n'],
  ['a map, with a BOM and CRLF', '\ufeffname: 007\r\npeers:\r\n  007: a:1\r\n  b: "[::1]:2"\r\n'],
])('peers can be %s', async (_, content) => {
  expect((await load(configOf(content))).peers).toEqual([
    { name: '007', address: 'a:1' },
    { name: 'b', address: '[::1]:2' },
  ]);
});

test('what Kubernetes injects, and what other commands read, is not taken for a setting', async () => {
  const env = {
    WHERRY_ADDRESS: 'a:1',
    WHERRY_SERVICE_HOST: '10.0.0.1',
    WHERRY_SERVICE_PORT_GRPC: '8085',
    WHERRY_PORT: 'tcp://10.0.0.1:8085',
    WHERRY_PORT_8085_TCP_ADDR: '10.0.0.1',
    // From a service named wherry-metrics.
    WHERRY_METRICS_PORT: 'tcp://10.0.0.2:9690',
    WHERRY_METRICS_SERVICE_HOST: '10.0.0.2',
  };
  expect(await load({}, env)).toEqual(await load());
});

test.each([
  [{ heartbeatMs: '20' }, 450],
  [{ heartbeatMs: '500' }, 2250],
  [{ heartbeatMs: '500', electionMs: '1000' }, 1000],
])('with %j the election timeout is %i', async (flags, electionMs) => {
  expect(await load(flags)).toMatchObject({ electionMs });
});

describe('a mistake is refused with its place', () => {
  test.each([
    [{ grpcPort: '70000' }, {}, '--grpc-port: expected a whole number from 1 to 65535'],
    [{ doors: 'grpc,mqtt' }, {}, '--doors: expected one of grpc, pubsub'],
    [{ host: 'localhost:8085' }, {}, '--host: expected a host name or IP address, with no port'],
    [{ peers: 'n1=a' }, {}, '--peers: expected host:port'],
    [{ peers: 'n1=a:1,n1=a:2' }, {}, 'lists the name n1 twice'],
    [{ peers: 'a=a:1' }, {}, 'named "n1", but --peers lists only a'],
    [{ electionMs: '100' }, {}, 'at least twice --heartbeat-ms'],
    [{}, { WHERRY_DATADIR: 'x' }, 'WHERRY_DATADIR is not a setting'],
    [{}, { WHERRY_PORT: '8085' }, 'WHERRY_PORT is not a setting'],
    [{ config: 'missing.yaml' }, {}, 'Cannot read missing.yaml'],
  ])('%j %j', (flags, env, message) => expect(load(flags, env)).rejects.toThrow(message));

  test.each([
    ['name: a\ngrcp-port: 1\n', 'line 2: grcp-port: unknown setting'],
    ['data-dir: a\ndataDir: b\n', 'line 2: dataDir: it is given twice'],
    ['\ngrpc-port: 8,085\n', 'line 2: grpc-port: expected a whole number'],
    ['peers:\n\tn1: a:1\n', 'line 2: Tabs are not allowed'],
    ['name: a\ndata-dir:\u00a0b\n', 'line 2: replace the no-break space'],
    ['\n', 'is empty'],
    ['__proto__: 1\n', '__proto__: unknown setting'],
    [Buffer.from('\ufeffname: a\n', 'utf16le'), 'is not UTF-8'],
  ])('%j', (content, message) => expect(load(configOf(content))).rejects.toThrow(message));
});
