import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { PARTS } from '../../docs/parts.js';
import { shellFor } from '../../docs/shell.js';
import { uniqueName, useCluster } from '../../support/index.js';

/** Where .ci/steps/kafka.sh has unpacked the clients, with the libraries that they were built for. */
const root = process.env.KAFKA_CLIENTS!;
const libraries = join(
  root,
  'usr/lib',
  readdirSync(join(root, 'usr/lib')).find((name) => name.endsWith('-linux-gnu'))!,
);
const loader = join(
  libraries,
  readdirSync(libraries).find((name) => name.startsWith('ld-linux'))!,
);

const cluster = await useCluster({ secure: true, shards: 3 });
const [{ kafkaAddress }] = cluster.nodes;
const [caFile, password] = [join(cluster.secrets.dir, 'ca.crt'), cluster.secrets.adminToken];

function run(program: string, args: string[], input = '') {
  const running = promisify(execFile)(
    loader,
    ['--library-path', libraries, join(root, 'usr/bin', program), ...args],
    {
      cwd: fileURLToPath(new URL('python', import.meta.url)),
      env: {
        KAFKA_ADDRESS: kafkaAddress,
        KAFKA_CA: caFile,
        KAFKA_PASSWORD: password,
        PYTHONHOME: join(root, 'usr'),
        PYTHONPATH: join(root, 'usr/lib/python3/dist-packages'),
      },
    },
  );
  running.child.stdin.end(input);
  return running;
}

test.concurrent.for(['test_librdkafka', 'test_kafka_python'])(
  '%s passes',
  { timeout: 180_000 },
  async (name) => {
    const { stderr } = await run('python3', ['-B', '-m', 'unittest', name]);
    expect(stderr).toMatch(/Ran [1-9]\d* test.*\n\nOK\n/);
  },
);

const login = Object.entries({
  'security.protocol': 'SASL_SSL',
  'ssl.ca.location': caFile,
  'sasl.mechanism': 'PLAIN',
  'sasl.username': 'admin',
  'sasl.password': password,
}).flatMap((each) => ['-X', each.join('=')]);

test.concurrent("the manual's commands work", async () => {
  const output = await shellFor(PARTS.kcat).runRest({
    kcat: [loader, '--library-path', libraries, join(root, 'usr/bin/kcat'), ...login].join(' '),
    'localhost:9092': kafkaAddress,
    // It would otherwise wait for more.
    ' -G ': ' -e -G ',
  });
  expect(output).toBe('signed up\n');
});

test.concurrent('kcat produces, lists, and consumes in a group', async () => {
  const topic = uniqueName('topic');
  const flags = ['-b', kafkaAddress, '-q', ...login, '-X', 'auto.offset.reset=earliest'];
  const kcat = async (args: string, input?: string) =>
    (await run('kcat', [...flags, ...args.split(' ')], input)).stdout;
  await kcat(`-P -t ${topic} -K: -z zstd -H h=1`, 'a:1\nb:2\n');
  expect(await kcat(`-G ${topic} -e -f %o,%k,%s,%h; ${topic}`)).toBe('0,a,1,h=1;1,b,2,h=1;');
  await kcat(`-P -t ${topic}`, '3\n');
  expect(await kcat(`-G ${topic} -e ${topic}`)).toBe('3\n');
  expect(await kcat(`-Q -t ${topic}:0:-1`)).toBe(`${topic} [0] offset 3\n`);
  expect(JSON.parse(await kcat(`-L -J -t ${topic}`))).toMatchObject({
    brokers: { length: 3 },
    topics: [{ partitions: [{ isrs: { length: 3 } }] }],
  });
});
