import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { PARTS } from '../docs/parts.js';
import { shellFor } from '../docs/shell.js';
import { runWherry, useCluster } from '../support/index.js';

const cluster = await useCluster({ nodes: 1, settings: { doors: 'grpc' } });

test('a Python worker on generated stubs acks and rejects', async () => {
  const { address } = cluster.node('n1');
  const shell = shellFor(PARTS.python, { PATH: '/usr/bin:/bin' });
  for (const dir of ['proto', 'examples']) symlinkSync(resolve(dir), join(shell.cwd, dir));
  const output = await shell.runRest({
    // As the page says to do on Debian.
    'python -m grpc_tools.protoc':
      'protoc --plugin=protoc-gen-grpc_python=/usr/bin/grpc_python_plugin',
    'python examples/worker.py': `python3 examples/worker.py ${address}`,
  });
  expect(output.trim().split('\n')).toEqual([
    'Billed order 1',
    'Rejected a message: the total is not positive',
    'Billed order 3',
  ]);
  const env = { WHERRY_ADDRESS: address, WHERRY_NAMESPACE: 'python-example' };
  const { stdout } = await runWherry(['subscription', 'peek', 'billing', '--json'], { env });
  expect(JSON.parse(stdout)).toMatchObject([{ state: 'parked', data: '{"id": 2, "total": 0}' }]);
});
