// Installs the last commit as the README says, outside the checkout. It needs git and npm's registry.
import { execFile, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, lstatSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { PARTS } from '../docs/parts.js';
import { DOORS } from '../doors/clients.js';
import { tempDir } from '../support/index.js';

const PROGRAM = `
  import { connect } from 'wherry';
  import { startCluster } from 'wherry/cluster';
  const cluster = await startCluster({ nodes: 1, shards: 2, workers: 2 });
  const broker = await connect(cluster.addresses);
  console.log((await broker.createTopic('hello')).name);
  await broker.close();
  await cluster.close();`;

const COMPILER = /(^|-)(g?cc|[cg]\+\+|c89|c99|clang|g?make|cmake|python|rustc|cargo|tsc)/;

/** With no compiler, make or Python on its path. */
function bareEnvironment() {
  const PATH = tempDir();
  for (const dir of process.env.PATH.split(':').filter(
    (each) => existsSync(each) && !each.includes('node_modules'),
  )) {
    for (const name of readdirSync(dir)) {
      if (COMPILER.test(name) || lstatSync(join(PATH, name), { throwIfNoEntry: false })) continue;
      symlinkSync(join(dir, name), join(PATH, name));
    }
  }
  return { ...process.env, PATH };
}

async function expectEveryDoor(ports) {
  const node = {
    address: `127.0.0.1:${ports.grpc}`,
    httpUrl: `http://127.0.0.1:${ports.http}`,
    amqpUrl: `amqp://127.0.0.1:${ports.amqp}`,
    kafkaAddress: `127.0.0.1:${ports.kafka}`,
  };
  const admin = await connect(node.address);
  for (const [name, open] of Object.entries(DOORS)) {
    await admin.createTopic(name, { partitions: 1 });
    await admin.createSubscription(name, { topic: name });
    const door = await open(node);
    await door.publish(name, { body: Buffer.from(name), attributes: {} });
    expect((await door.receive(name)).body.toString()).toBe(name);
    await door.close();
  }
  await admin.close();
  const headers = { authorization: `Basic ${btoa('guest:guest')}` };
  const queues = await fetch(`http://127.0.0.1:${ports.management}/api/queues`, { headers });
  expect(await queues.json()).toContainEqual(expect.objectContaining({ name: 'amqp' }));
  const page = await (await fetch(`${node.httpUrl}/console/`)).text();
  const [, script] = /<script[^>]* src="(.*?)"/.exec(page);
  expect((await fetch(new URL(script, `${node.httpUrl}/console/`))).status).toBe(200);
}

async function clusterUp(command: string, cwd: string, env: NodeJS.ProcessEnv, basePort: number) {
  const up = spawn(`${command} --json --base-port ${basePort} --dir ${basePort}`, {
    cwd,
    env,
    shell: true,
    detached: true,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const closed = once(up, 'close');
  onTestFinished(async () => {
    // As Ctrl-C does.
    if (up.exitCode === null) process.kill(-up.pid!, 'SIGINT');
    await closed;
  });
  const nodes = await new Promise<{ ports: object }[] | void>((ready) =>
    createInterface(up.stdout)
      .on('line', (line) => line.startsWith('[{') && ready(JSON.parse(line)))
      .on('close', ready),
  );
  expect(nodes).toMatchObject([0, 1, 2].map((n) => ({ ports: { grpc: basePort + n } })));
  return nodes;
}

test.each(['a tarball', 'a git URL'])(
  '%s runs two clusters side by side, with every door',
  { timeout: 600_000 },
  async (way) => {
    const [root, env] = [tempDir(), bareEnvironment()];
    const run = async (cwd: string, program: string, ...args: string[]) =>
      (await promisify(execFile)(program, args, { cwd, env })).stdout;
    const [clone, project] = [join(root, 'clone'), join(root, 'project')];
    await run(root, 'git', 'clone', '--quiet', resolve('.'), clone);
    let source = `git+${pathToFileURL(clone).href}`;
    // Below the ports that other tests take.
    const basePort = 10_000 + 200 * randomInt(25);
    if (way === 'a tarball') {
      await clusterUp(`${PARTS.start[0].code} --`, clone, env, basePort);
      source = join(clone, (await run(clone, 'npm', 'pack', '--silent')).trim().split('\n').at(-1));
    }
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), '{}');
    await run(project, 'npm', 'install', source);
    expect(await run(project, 'node', '--input-type=module', '-e', PROGRAM)).toBe('hello\n');

    const up = 'npx wherry cluster up';
    if (way === 'a git URL') await clusterUp(up, project, env, basePort);
    const nodes = await clusterUp(up, project, env, basePort + 80);
    await expectEveryDoor(nodes[1].ports);
  },
);
