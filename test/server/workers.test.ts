import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import amqp from 'amqplib';
import { expect, onTestFinished, test } from 'vitest';
import { createCluster } from '../../cluster/index.js';
import { freePorts } from '../../cluster/ports.js';
import { connect } from '../../src/client/index.js';
import { mergeMetrics } from '../../src/server/workers/merge-metrics.js';
import { runWherry, tempDir, useCluster } from '../support/index.js';

const PATIENT = { timeout: 40_000, interval: 100 };
const cluster = await useCluster({ nodes: 1, settings: { doors: 'grpc,amqp' } });
const node = cluster.node('n1');
const three = { settings: { workers: 3, peers: undefined } };

async function client() {
  const broker = await connect(node.address);
  onTestFinished(() => broker.close());
  return broker;
}

function isAlive(pid: number) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

test('raising --workers adds members, and the first keeps the name and the data', async () => {
  const broker = await client();
  await broker.createSubscription('jobs');
  await broker.publish({ subscription: 'jobs' }, 'from before');
  await node.stop();
  await node.start(three);
  await node.ready();
  const status = () => broker.cluster.status();
  await expect
    .poll(async () => (await status()).members.filter((m) => m.reachable), PATIENT)
    .toHaveLength(3);
  const { members } = await status();
  expect(members.map(({ name }) => name)).toEqual(['n1', 'n1/2', 'n1/3']);
  expect(new Set(members.map(({ grpcAddress }) => grpcAddress)).size).toBe(3);
  expect(existsSync(join(node.dataDir, 'workers/3/manifest'))).toBe(true);
  for (const { name, grpcAddress } of members) {
    const direct = await connect(grpcAddress, { discover: false });
    expect((await direct.cluster.status()).node).toBe(name);
    expect((await direct.peek('jobs')).map((message) => message.data.toString())).toEqual([
      'from before',
    ]);
    await direct.close();
  }
});

test('the workers share the client ports, and one page has the metrics of all', async () => {
  for (let count = 0; count < 6; count++) {
    const connection = await amqp.connect(node.amqpUrl);
    onTestFinished(() => connection.close());
  }
  for (const worker of ['1', '2', '3'])
    expect(await node.metric('wherry_clients', { worker, door: 'amqp' })).toBe(2);
  const heads = (await node.get('/metrics')).match(/^# TYPE .*/gm)!;
  expect(new Set(heads).size).toBe(heads.length);
});

test('a worker that dies is started again, and the node is not ready meanwhile', async () => {
  const before = await node.workerPids();
  process.kill(before[1]!, 'SIGSTOP');
  expect(await node.readiness()).toMatchObject({ problem: 'n1/2: it does not answer' });
  process.kill(before[1]!, 'SIGKILL');
  await expect.poll(() => node.log(), PATIENT).toContain('is started again');
  await node.ready();
  const after = await node.workerPids();
  expect(after.map((pid, at) => pid === before[at])).toEqual([true, false, true]);
});

test('SIGTERM drains every worker, and none outlives a node that is killed', async () => {
  const drained = await node.workerPids();
  await node.stop();
  expect([node.exit?.code, drained.filter(isAlive)]).toEqual([0, []]);

  await node.start(three);
  await node.ready();
  const orphans = await node.workerPids();
  process.kill(node.pid!, 'SIGKILL');
  await expect.poll(() => orphans.filter(isAlive), PATIENT).toEqual([]);
});

test("a worker that cannot start stops the node with the worker's reason", async () => {
  const args = node.args({ workers: 2, dataDir: tempDir(), apply: 'missing.yaml' });
  const { code, stderr } = await runWherry(args);
  expect([code, stderr]).toEqual([1, expect.stringContaining('missing.yaml')]);
});

test('merged pages have each family once, with every sample labelled', () => {
  const page = (n: number) =>
    `# HELP a A.\n# TYPE a gauge\na ${n}\n\n# HELP b B.\n# TYPE b counter\nb{x="\u2028y z"} ${n}\n`;
  expect([...mergeMetrics(new Map([1, 2].map((n) => [n, page(n)])))].join('')).toBe(
    '# HELP a A.\n# TYPE a gauge\na{worker="1"} 1\na{worker="2"} 2\n' +
      '# HELP b B.\n# TYPE b counter\nb{worker="1",x="\u2028y z"} 1\nb{worker="2",x="\u2028y z"} 2\n',
  );
});

test('a worker whose port is taken for a moment does not end the start of its node', async () => {
  const block = await freePorts();
  const workerPort = block.ports.grpc;
  const own = await createCluster({
    nodes: 1,
    workers: 2,
    settings: { doors: 'grpc', workerPort },
  });
  onTestFinished(() => own.close().finally(() => block.release()));
  const squatter = createServer().listen(workerPort + 2, '127.0.0.1');
  await once(squatter, 'listening');
  const starting = own.start();
  await expect.poll(() => own.nodes[0].log(), PATIENT).toContain('port was taken');
  squatter.close();
  await starting;
  expect(await own.nodes[0].workerPids()).toHaveLength(2);
});
