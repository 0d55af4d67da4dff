import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { test } from 'vitest';
import { PARTS } from '../../docs/parts.js';
import { shellFor } from '../../docs/shell.js';
import { useCluster } from '../../support/index.js';

const cluster = await useCluster({ nodes: 3 });
const script = fileURLToPath(new URL('every_action.py', import.meta.url));
const env = {
  PATH: '/usr/bin',
  LC_ALL: 'C.UTF-8',
  AWS_ACCESS_KEY_ID: 'key',
  AWS_SECRET_ACCESS_KEY: 'secret',
  AWS_DEFAULT_REGION: 'eu-west-1',
  AWS_CONFIG_FILE: '/dev/null',
  AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
  AWS_EC2_METADATA_DISABLED: 'true',
};

test.concurrent.for(['boto3', 'cli'])(
  '%s runs every action',
  { timeout: 300_000 },
  async (tool, { expect }) => {
    const { httpUrl } = await cluster.follower();
    const { stdout } = await promisify(execFile)('/usr/bin/python3', [script, tool, httpUrl], {
      env,
    });
    expect(JSON.parse(stdout)).toEqual({ sqsLeftOut: [], sns: 16 });
  },
);

test("the manual's commands work", async ({ expect }) => {
  const shell = shellFor(PARTS.aws, { ...env, PATH: '/usr/bin:/bin' });
  const output = await shell.runRest({ 'http://localhost:9324': cluster.nodes[0].httpUrl });
  expect(output).toContain('"Body": "hello"');
});
