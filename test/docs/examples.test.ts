import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join, resolve } from 'node:path';
import { json } from 'node:stream/consumers';
import { promisify } from 'node:util';
import amqp from 'amqplib';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { type Client, connect } from '../../src/client/index.js';
import { DEFAULT_PORTS, PORT_NAMES } from '../../src/net/ports.js';
import { runWherry, tempDir, useCluster } from '../support/index.js';
import { PARTS } from './parts.js';
import { runProgram, shellFor } from './shell.js';

const cluster = await useCluster({ nodes: 1 });
const { address, amqpUrl, ports } = cluster.node('n1');
const exported = PARTS.pubsubVariables.map(({ code }) => atOurPorts(code).split(/[ =]/).slice(1));
const env = { WHERRY_ADDRESS: address, ...Object.fromEntries(exported) };

let broker: Client;
beforeAll(async () => void (broker = await connect(address)));
afterAll(() => broker.close());
beforeEach(async () => {
  for (const { name } of await broker.listSubscriptions()) await broker.deleteSubscription(name);
  for (const { name } of await broker.listTopics()) await broker.deleteTopic(name);
});

async function run(command: string, args: string[], cwd?: string) {
  return (await promisify(execFile)(command, args, { cwd, timeout: 55_000 })).stdout;
}

/** Points it at the test's node. A port that the pages have wrong stays wrong. */
function atOurPorts(code: string) {
  const ours = new Map(PORT_NAMES.map((name) => [`${DEFAULT_PORTS[name]}`, ports[name]]));
  ours.set(`${DEFAULT_PORTS.grpc + 1}`, ports.grpc);
  return code
    .replace("amqp://localhost'", `amqp://localhost:${DEFAULT_PORTS.amqp}'`)
    .replaceAll(
      /(?<=localhost:)\d+/g,
      (port) => `${ours.get(port) ?? expect.unreachable(`port ${port}`)}`,
    );
}

/** What a reader has made by the end of the README. */
async function ordersAndBilling() {
  await broker.createTopic('orders');
  await broker.createSubscription('billing', { topic: 'orders' });
}

const programs = PARTS.programs;
const fragments = PARTS.fragments.map((block) => ({
  ...block,
  code: `import { connect } from 'wherry';
      const broker = await connect('localhost:8085');
      ${block.code}
      await broker.close();
      console.log('closed');`,
}));

test('the pages of the SDK, the command and each door have a program', () => {
  const pages = ['sdk', 'command', 'pubsub', 'rabbitmq', 'sqs'].map((name) => `docs/${name}.md`);
  expect(programs.map(({ path }) => path)).toEqual(expect.arrayContaining(['README.md', ...pages]));
});

test.each(programs)('the program at $place prints hello', async ({ code }) => {
  await ordersAndBilling();
  expect(await runProgram(atOurPorts(code), env)).toBe('hello\n');
});

test.each(fragments)('the fragment at $place runs', async ({ code }) => {
  await ordersAndBilling();
  await broker.publish('orders', 'waiting');
  expect(await runProgram(atOurPorts(code), env)).toBe('closed\n');
});

test("the SDK's examples are strict TypeScript", async () => {
  const dir = tempDir();
  mkdirSync(join(dir, 'node_modules'));
  symlinkSync(resolve('.'), join(dir, 'node_modules/wherry'));
  symlinkSync(resolve('node_modules/@types'), join(dir, 'node_modules/@types'));
  const ours = [...programs, ...fragments].filter(({ code }) => code.includes("from 'wherry'"));
  const files = ours.map(({ place, code }) => {
    const file = `${place.replaceAll(/\W/g, '-')}.mts`;
    writeFileSync(join(dir, file), code);
    return file;
  });
  const flags = '--noEmit --strict --skipLibCheck --module nodenext --types node'.split(' ');
  const tsc = run(resolve('node_modules/.bin/tsc'), [...flags, ...files], dir);
  expect(await tsc.catch((error) => error.stdout || error)).toBe('');
});

test.each(PARTS.applyFiles)('the file at $place is applied', async ({ code }) => {
  const cwd = tempDir();
  writeFileSync(join(cwd, 'file.yaml'), code);
  const secret = (name: string) => name.padEnd(40, 'x');
  for (const [, file] of code.matchAll(/file: ([\w.]+)/g))
    writeFileSync(join(cwd, file!), secret(file!));
  const variables = [...code.matchAll(/env: (\w+)/g)].map(([, name]) => [name, secret(name!)]);
  const options = { cwd, env: { WHERRY_ADDRESS: address, ...Object.fromEntries(variables) } };
  expect(await runWherry(['apply', 'file.yaml'], options)).toMatchObject({
    stdout: expect.stringMatching(/Made \d+ change/),
    stderr: '',
  });
});

test.each(PARTS.pushBody)('a push has the body at $place', async ({ code }) => {
  const endpoint = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => endpoint.close().closeAllConnections());
  await once(endpoint, 'listening');
  const url = `http://127.0.0.1:${(endpoint.address() as AddressInfo).port}`;
  await ordersAndBilling();
  const { id } = await broker.publish('orders', 'hello');
  const pushed = once(endpoint, 'request');
  await broker.updateSubscription('billing', { push: { url } });
  const shown = JSON.parse(code);
  Object.assign(shown.message, { id, publishTime: expect.stringMatching(/^[\d-]+T[\d:.]+Z$/) });
  expect(await json((await pushed)[0])).toEqual(shown);
});

const bodiesIn = async (name: string) =>
  (await broker.peek(name)).map(({ data }) => data.toString());

test("the README's commands and those for publishing work", async () => {
  expect(await shellFor(PARTS.firstSteps, env).runRest()).toContain('\nhello\n');
  const shell = shellFor(PARTS.publishing, env);
  writeFileSync(join(shell.cwd, 'orders.jsonl'), '{"id": 8}\n');
  writeFileSync(join(shell.cwd, 'invoice.pdf'), '%PDF');
  await shell.runRest();
  expect(await bodiesIn('billing')).toEqual(['{"id": 7}', '{"id": 8}', '%PDF']);
});

test("those for streams work, after their page's program", async () => {
  await runProgram(atOurPorts(programs.find(({ path }) => path === 'docs/streams.md').code));
  const shell = shellFor(PARTS.streams, env);
  const output = await shell.runRest();
  expect(output).toContain('reports');
  expect((await broker.describeGroup('reports')).offsets).toHaveLength(6);
});

test('those for management work', async () => {
  for (const name of ['orders.eu', 'billing', 'quarantine', 'dead'])
    await broker.createSubscription(name);
  const billing = { subscription: 'billing' };
  await broker.publish(billing, 'theirs', { attributes: { customer: '42' } });
  await broker.publish(billing, '{"total": -1}');
  const connection = (await amqp.connect(amqpUrl)).on('error', () => {});
  const closed = new Promise((resolve) => connection.on('close', resolve));
  const { connections } = await broker.listConnections();
  const { id } = connections.find(({ door }) => door === 'amqp');
  await shellFor(PARTS.management, env).runRest({ 'n2-3fa85f64c1d0': id });
  await closed;
  expect([await bodiesIn('billing'), await bodiesIn('quarantine')]).toEqual([[], ['theirs']]);
  for (const { name } of await broker.listPolicies()) await broker.deletePolicy(name);
});

test("that for Azure's emulators works", async () => {
  const shell = shellFor(PARTS.emulators, env);
  const UserConfig = { Namespaces: [{ Name: 'emulator', Queues: [{ Name: 'jobs' }] }] };
  writeFileSync(join(shell.cwd, 'Config.json'), JSON.stringify({ UserConfig }));
  expect(await shell.runRest()).toContain('create subscription jobs');
});

test('the calls of the gRPC API work, by reflection', async () => {
  await ordersAndBilling();
  const shell = shellFor(PARTS.reflection);
  expect(await shell.runRest({ 'localhost:8085': address })).toContain('"data": "aGVsbG8="');
});

// They are sent by fetch, since curl would be a system package.
test('the requests that the pages make with curl succeed', async () => {
  await ordersAndBilling();
  for (const { code: line } of PARTS.requests) {
    const [url] = /localhost:\S+/.exec(atOurPorts(line))!;
    const body = /-d '(.*?)'/.exec(line)?.[1];
    const type = /Content-Type: ([\w/]+)/.exec(line)?.[1] ?? 'application/x-www-form-urlencoded';
    const method = /-X (\w+)/.exec(line)?.[1] ?? (body ? 'POST' : 'GET');
    const response = await fetch(`http://${url}`, {
      method,
      body,
      headers: { 'content-type': type },
    });
    expect(response.status, `${line}\n${await response.text()}`).toBe(200);
  }
});
