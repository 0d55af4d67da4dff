// What people wrote for release 0.1, tried on this one. Release 0.1 itself says what there was.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Command } from 'commander';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { Subscription, Topic } from '#gen/api';
import { COMMAND_PATH, createCluster } from '../../cluster/index.js';
import { createProgram } from '../../src/cli/program.js';
import { NEW_SUBSCRIPTION_FIELDS, NEW_TOPIC_FIELDS } from '../../src/model/feature-level.js';
import { loadSettings } from '../../src/server/load-settings.js';
import { runWherry, tempDir } from '../support/index.js';
import { oldRelease } from '../../cluster/harness/old-release.js';

const old = await oldRelease();
const ofOld = (path: string) => join(old.dir, path);
const cluster = await createCluster({ settings: { checkpointMs: 100 } });
const [n1] = cluster.nodes;
const env = { WHERRY_ADDRESS: cluster.addresses.join() };

const node = (...args: string[]) =>
  promisify(execFile)(process.execPath, args, { env: { ...process.env, ...env } });
const oldWherry = async (...args: string[]) => (await node(old.program, ...args)).stdout;

/** Each series of every node, with the names of its labels. */
async function series() {
  const pages = await Promise.all(cluster.nodes.map((each) => each.get('/metrics')));
  const lines = pages.join('\n').match(/^\w+(\{.*\})?/gm);
  return new Set(lines.map((line) => line.replaceAll(/="[^"]*"/g, '')));
}

/** Both releases get the same arguments, which name none of the new ports. */
async function startAll(program: string) {
  await Promise.all(cluster.nodes.map((each) => each.start({ program })));
  await cluster.ready();
}

let before: { exported: string; exportedByNew: string; series: Set<string> };
beforeAll(async () => {
  await startAll(old.program);
  await oldWherry('apply', ofOld('cluster/queues.yaml'));
  before = {
    exported: await oldWherry('export', '--all-namespaces'),
    exportedByNew: (await node(COMMAND_PATH, 'export', '--all-namespaces')).stdout,
    series: await series(),
  };
  await cluster.stop();
  await startAll(COMMAND_PATH);
  await vi.waitUntil(async () => (await n1.metric('wherry_feature_level')) === 2, 30_000);
});
afterAll(() => cluster.close());

test('three nodes on one machine start, though only one can have the new ports', () => {
  const shut = cluster.nodes.filter((each) => each.log().includes('the kafka door stays shut'));
  expect(shut.length).toBeGreaterThanOrEqual(2);
});

test('every metric keeps its name and its labels', async () => {
  expect(before.series.size).toBeGreaterThan(50);
  const now = await series();
  expect([...before.series].filter((each) => !now.has(each))).toEqual([]);
});

function formsOf(command: Command, path = ''): string[] {
  return [command.name(), ...command.aliases()].flatMap((name) => {
    const here = `${path} ${name}`;
    const required = command.registeredArguments.filter((each) => each.required).length;
    return [
      `${here} needs ${required} arguments and ${command.options.filter((each) => each.mandatory).length} options`,
      ...command.options.map(({ short, long, required }) => `${here} ${short} ${long} ${required}`),
      ...command.commands.flatMap((each) => formsOf(each, here)),
    ];
  });
}

test('every command and option is still there', async () => {
  const had = formsOf((await import(ofOld('dist/src/cli/program.js'))).createProgram());
  const has = formsOf(createProgram());
  expect(had.length).toBeGreaterThan(300);
  expect(had.filter((form) => !has.includes(form))).toEqual([]);
});

test('each setting that its nodes would drop is listed, and so refused while they run', async () => {
  const oldApi = await import(ofOld('gen/api.js'));
  const added = (type, earlier) =>
    Object.keys(type.prototype).filter((field) => !(field in earlier.prototype));
  expect(new Set(added(Topic, oldApi.Topic))).toEqual(new Set(NEW_TOPIC_FIELDS));
  expect(new Set(added(Subscription, oldApi.Subscription))).toEqual(
    new Set(NEW_SUBSCRIPTION_FIELDS),
  );
});

test("this release's command exports from its nodes too", () => {
  expect(before.exportedByNew).toBe(before.exported);
});

test('its config file and its defaults mean what they did', async () => {
  const { loadSettings: loadOld } = await import(ofOld('dist/src/server/load-settings.js'));
  for (const flags of [{ config: ofOld('cluster/node.yaml') }, { doors: 'grpc' }]) {
    const sources = { flags, env: {}, otherVariables: [] };
    // The one default that differs has its step in the changelog.
    const expected = { ...(await loadOld(sources)), electionMs: 450 };
    expect(await loadSettings(sources)).toMatchObject(expected);
  }
});

test('its apply file and its export change nothing', async () => {
  const exported = join(tempDir(), 'exported.yaml');
  writeFileSync(exported, before.exported);
  for (const file of [ofOld('cluster/queues.yaml'), exported]) {
    const { stdout } = await runWherry(['apply', file, '--prune'], { env });
    expect(stdout).toBe('Nothing to change.\n');
  }
});

test('its command and its examples work on the upgraded cluster', async () => {
  await oldWherry('publish', 'orders', 'hello', '--routing-key', 'eu.paid');
  expect(await oldWherry('pull', 'billing')).toBe('hello\n');
  expect(await oldWherry('cluster', 'status')).toContain('leader');
  for (const name of ['routing', 'invoices', 'request-reply', 'slow-consumer']) {
    const { stdout, stderr } = await node(ofOld(`examples/${name}.js`), n1.address);
    expect({ name, printed: stdout !== '', stderr }).toEqual({ name, printed: true, stderr: '' });
  }
});

function digestOf(dir: string) {
  const files = readdirSync(dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((path) => path.includes('/data/') || path.endsWith('/manifest'));
  return files.map((path) => [path, createHash('sha256').update(readFileSync(path)).digest('hex')]);
}

test('release 0.1 now refuses the files and a backup, and harms nothing', async () => {
  const refusal = /has format 2, .* Use a newer release/;
  const dir = tempDir();
  await oldWherry('backup', join(dir, 'backup'));
  await expect(
    oldWherry('restore', join(dir, 'backup'), '--data-dir', join(dir, 'n1')),
  ).rejects.toThrow(refusal);

  await n1.stop();
  const files = digestOf(n1.dataDir);
  await expect(n1.start({ program: old.program })).rejects.toThrow(refusal);
  expect(digestOf(n1.dataDir)).toEqual(files);
  await cluster.start();
});
