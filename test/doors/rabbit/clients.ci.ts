import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { useCluster } from '../../support/index.js';

const cluster = await useCluster();

test.each(['test_pika', 'test_stomp', 'test_celery'])(
  '%s passes against a follower',
  async (name) => {
    const { ports } = await cluster.follower();
    // Debian's packages are for Debian's Python, which may not be the first on the path.
    const { stderr } = await promisify(execFile)(
      '/usr/bin/python3',
      ['-B', '-m', 'unittest', name],
      {
        cwd: fileURLToPath(new URL('python', import.meta.url)),
        env: {
          ...process.env,
          AMQP_PORT: `${ports.amqp}`,
          STOMP_PORT: `${ports.stomp}`,
          PYTHONDONTWRITEBYTECODE: '1',
        },
      },
    );
    expect(stderr).toMatch(/Ran [1-9]\d* tests.*\n\nOK\n/);
  },
  120_000,
);
