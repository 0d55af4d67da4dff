// The pages whose commands start nodes or work on their files. Only hosts, ports and paths are changed.
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { freePorts } from '../../cluster/ports.js';
import { connect } from '../../src/client/index.js';
import { variableOf } from '../../src/server/settings.js';
import { clientOf, newCluster } from '../shards/backup/support.js';
import type { Snippet } from './pages.js';
import { PARTS } from './parts.js';
import { runProgram, shellFor, standingIn } from './shell.js';

vi.setConfig({ testTimeout: 240_000 });
const WAIT = { timeout: 60_000, interval: 200 };

/** Free ports for a node, as the variables that leave its command line as it is written. */
async function newNode() {
  const block = await freePorts();
  onTestFinished(() => block.release());
  const { ports } = block;
  const entries = Object.entries(ports).map(([name, port]) => [variableOf(`${name}Port`), port]);
  return { ports, env: Object.fromEntries(entries), address: `localhost:${ports.grpc}` };
}

async function whenServing(address: string, options = {}) {
  const client = await connect(address, {
    connectTimeoutMs: WAIT.timeout,
    onError() {},
    ...options,
  });
  onTestFinished(() => client.close({ timeoutMs: 0 }));
  await client.listTopics();
  return client;
}

const codeOf = (part: Snippet[]) => part.map(({ code }) => code);

test('encryption', async () => {
  const node = await newNode();
  const shell = shellFor(PARTS.encryption);
  await shell.run(/^openssl/);
  shell.start(shell.take(/serve/), node.env);
  await whenServing(node.address);
  const metrics = await (await fetch(`http://localhost:${node.ports.metrics}/metrics`)).text();
  expect(metrics).toMatch(/^wherry_encryption_key_info.* 1$/m);
  expect(shell.left).toEqual([]);
});

test('scaling', async () => {
  const node = await newNode();
  const shell = shellFor(PARTS.scaling, { WHERRY_ADDRESS: node.address });
  shell.start(shell.take(/serve/), node.env);
  const client = await whenServing(node.address);
  expect(await shell.runRest()).toMatch(/^ *11 +n1/m);
  await runProgram(`import { connect } from 'wherry';
    const broker = await connect('${node.address}');
    ${codeOf(PARTS.scalingCode).join('\n')}
    await broker.close();`);
  expect((await client.describeSubscription('invoices')).shards).toEqual([4]);
});

test("security, and Pub/Sub's clients with it", async () => {
  const nodes = [await newNode(), await newNode(), await newNode()];
  const [{ address, ports }] = nodes;
  const shell = shellFor(PARTS.security);
  await shell.run(/secure/);
  const serve = standingIn(shell.take(/serve/), {
    '0.0.0.0': '127.0.0.1',
    ...Object.fromEntries(
      nodes.map((node, at) => [`${'abc'[at]}.example.com:7400`, `127.0.0.1:${node.ports.peer}`]),
    ),
  });
  for (const [at, { env }] of nodes.entries()) {
    const name = `n${at + 1}`;
    shell.start(serve.replaceAll(/n1(?!=)/g, name), { ...env, WHERRY_DATA_DIR: name });
  }
  const caFile = join(shell.cwd, 'secrets/ca.crt');
  const read = (file: string) => readFileSync(join(shell.cwd, file), 'utf8').trim();
  const [ca, token] = [read('secrets/ca.crt'), read('secrets/admin.token')];
  await whenServing(address, { tls: { ca }, token });
  const stand = {
    'a.example.com:8085': address,
    'wherry.example.com:8085': address,
    'wherry.example.com:9324': `localhost:${ports.http}`,
  };
  const certificate = read('secrets/n1.crt');
  await shell.runRest(stand);
  expect(read('secrets/n1.crt')).toBe(certificate);
  const [cert, key] = ['crt', 'key'].map((type) => read(`secrets/clients/billing.${type}`));
  await whenServing(address, { tls: { ca, cert, key } });

  const run = (values: object, ...parts: string[]) =>
    runProgram(
      `const { ${Object.keys(values).join()} } = ${JSON.stringify(values)};
      ${standingIn(parts.join('\n'), stand)}`,
      { GRPC_DEFAULT_SSL_ROOTS_FILE_PATH: caFile, NODE_EXTRA_CA_CERTS: caFile },
    );
  const home = await run(
    { ca, token: read('billing.token') },
    "import { connect } from 'wherry';",
    ...codeOf(PARTS.securityCode),
    'console.log((await broker.cluster.status()).homeNamespace); await broker.close();',
  );
  expect(home).toBe('shop\n');

  const endpoint = createServer((_, response) => response.end()).listen(0, '127.0.0.1');
  onTestFinished(() => endpoint.close().closeAllConnections());
  await once(endpoint, 'listening');
  const pushed = once(endpoint, 'request');
  const audience = 'shop';
  const pushConfig = {
    pushEndpoint: `http://127.0.0.1:${(endpoint.address() as AddressInfo).port}`,
    oidcToken: { serviceAccountEmail: 'push@example.com', audience },
  };
  const [withToken, verify, ...more] = codeOf(PARTS.securedPubsubCode);
  expect(more).toEqual([]);
  await run(
    { token, pushConfig },
    "import { PubSub } from '@google-cloud/pubsub';",
    withToken,
    `const [topic] = await pubsub.createTopic('orders');
    await topic.createSubscription('billing', { pushConfig });
    await topic.publishMessage({ data: Buffer.from('hello') });
    await pubsub.close();`,
  );
  const [request] = (await pushed) as [IncomingMessage];
  const idToken = request.headers.authorization.replace('Bearer ', '');
  await run({ idToken, audience }, "import { OAuth2Client } from 'google-auth-library';", verify);
});

test('disasters', async () => {
  const shell = shellFor(PARTS.disasters);
  const cluster = await newCluster({ nodes: 3, shards: 5 });
  const [n1, n2, n3] = cluster.nodes;
  const stand = {
    '/var/lib/wherry': n1.dataDir,
    '/mnt/n4': n2.dataDir,
    '/mnt/n5': n3.dataDir,
    'broker-1:8085': n1.address,
  };
  const bodiesAt = async (address: string) =>
    (await (await whenServing(address)).peek('billing')).map(({ data }) => data.toString());
  const startAfresh = async () => {
    for (const { dataDir } of [n2, n3]) rmSync(dataDir, { recursive: true });
    await cluster.start();
    expect(await bodiesAt(n1.address)).toEqual(['kept']);
  };
  await cluster.start();
  const client = await clientOf(cluster);
  await client.createSubscription('billing');
  await client.moveSubscription('billing', { shard: 4 });
  await client.publish({ subscription: 'billing' }, 'kept');
  await client.close();
  await shell.run(/backup/, stand);
  expect(await shell.run(/salvage/, stand)).toContain('holds no salvage');

  await cluster.stop();
  await shell.run(/verify/, stand);
  expect(await shell.run(/skip/, stand)).toContain('The leader will tell it what to skip');
  await expect(shell.run(/recover/, stand)).rejects.toMatchObject({
    stdout: expect.stringContaining('Nothing was changed'),
  });
  await shell.run(/recover --shard/, stand);
  await cluster.start();
  expect(await bodiesAt(n1.address)).toEqual(['kept']);
  await cluster.stop();
  await shell.run(/recover .*--from/, stand);
  await startAfresh();
  await cluster.stop();
  rmSync(n1.dataDir, { recursive: true });
  await shell.run(/restore/, stand);
  await startAfresh();

  const site = [await newNode(), await newNode(), await newNode()];
  const peers = [...cluster.nodes, ...site].map(({ ports }, at) => [
    `${at < 3 ? 'a' : 'b'}${(at % 3) + 1}:7400`,
    `127.0.0.1:${ports.peer}`,
  ]);
  const afar = { ...stand, ...Object.fromEntries(peers), 'b1:8085': site[0].address };
  shell.start(standingIn(shell.take(/serve --standby/), afar), site[0].env);
  const admin = await clientOf(cluster);
  const isFollowed = async () => {
    const { balanced, shards } = await admin.cluster.status();
    return balanced && shards.every(({ standbys }) => standbys.length === 1);
  };
  await expect.poll(isFollowed, WAIT).toBe(true);
  await cluster.stop();
  await shell.run(/promote/, afar);
  await shell.run(/salvage/, afar);
  expect(await bodiesAt(site[0].address)).toEqual(['kept']);
  expect(shell.left).toEqual([]);
});
