import {
  copyFileSync,
  mkdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { writeSecretSet } from '../../src/net/tls/secret-set.js';
import { tempDir, uniqueName } from '../support/index.js';
import { encodeRequest, expectCode, useSecured, WAIT } from './support.js';

const secured = await useSecured({ nodes: 3, settings: { doors: 'grpc' } });
const { cluster } = secured;
const { dir } = cluster.secrets!;
const read = (...path: string[]) => readFileSync(join(...path), 'utf8');

/** As Kubernetes does: the name becomes a link to a new file, in one step. */
function swap(name: string, text: string) {
  const version = join(dir, uniqueName('..version'));
  mkdirSync(version);
  writeFileSync(join(version, name), text);
  symlinkSync(join(version, name), join(dir, 'link'));
  renameSync(join(dir, 'link'), join(dir, name));
}

async function logged(text: string, change: () => void, nodes = cluster.nodes) {
  const counts = () => nodes.map((node) => node.log().split(text).length);
  const before = counts();
  change();
  await expect.poll(() => counts().every((count, index) => count > before[index]), WAIT).toBe(true);
}

/** Publishes through one lasting client, and through a new one each time, until it is stopped. */
async function startLoad(options: () => object) {
  const subscription = uniqueName();
  await secured.admin.createSubscription(subscription);
  let [sent, running] = [0, true];
  onTestFinished(() => void (running = false));
  const done = (async () => {
    while (running) {
      const client = await connect(cluster.addresses[sent % 3], { ...options(), discover: false });
      await Promise.all([client, secured.admin].map((each) => each.publish({ subscription }, 'x')));
      await client.close();
      sent++;
    }
  })();
  return {
    /** Resolves when every node has had a client that began after the call. */
    async pass() {
      const target = sent + 4;
      await Promise.race([done, expect.poll(() => sent, WAIT).toBeGreaterThanOrEqual(target)]);
    },
    async stop() {
      running = false;
      await done;
      expect((await secured.admin.describeSubscription(subscription)).stats.backlogMessages).toBe(
        2 * sent,
      );
    },
  };
}

test("a user's token rotates under load, and the old one ends on every node", async () => {
  const user = await secured.user({ namespace: 'default', rights: ['publish', 'consume'] });
  const idle = uniqueName();
  await secured.admin.createSubscription(idle);
  const consumers = await Promise.all(
    cluster.addresses.map(async (address) => {
      const client = await connect(address, {
        tls: { ca: secured.ca },
        token: user.token,
        discover: false,
      });
      onTestFinished(() => client.close({ timeoutMs: 0 }));
      return client.consume(idle, () => {});
    }),
  );
  await Promise.all(consumers.map(({ ready }) => ready));
  const endings = consumers.map(({ closed }) => expectCode(closed, 'UNAUTHENTICATED'));
  let { token } = user;
  const load = await startLoad(() => ({ tls: { ca: secured.ca }, token }));
  await load.pass();
  token = (await secured.admin.users.addCredential(user.name)).secret;
  await expectCode(secured.admin.users.addCredential(user.name), 'PRECONDITION');
  await load.pass();
  await secured.admin.users.removeCredential(user.name, user.id);
  await Promise.all([load.pass(), ...endings]);
  await load.stop();
});

test('taking a right away ends a consumer that had it', async () => {
  const [user, name] = [
    await secured.user({ namespace: 'default', rights: ['consume'] }),
    uniqueName(),
  ];
  await secured.admin.createSubscription(name);
  const consumer = (await secured.connect(user.token, { onError() {} })).consume(name, () => {});
  await consumer.ready;
  const ending = expectCode(consumer.closed, 'FORBIDDEN');
  await secured.admin.users.set(user.name, {
    permissions: [{ namespace: 'default', rights: ['publish'] }],
  });
  await ending;
});

test('a second admin token works once it is in the file, and until it is taken out', async () => {
  const [first, second] = [cluster.secrets!.adminToken, 'the-second-token-of-the-admin'];
  const outcome = async (token: string) =>
    (await secured.call('ListUsers', encodeRequest('ListUsers', {}), token)).code;
  await logged('reloaded the admin tokens', () =>
    swap('admin.token', `\uFEFF${first}\r\n${second}\r\n`),
  );
  expect([await outcome(first), await outcome(second)]).toEqual(['OK', 'OK']);
  await logged('reloaded the admin tokens', () => swap('admin.token', first));
  await logged('keeping the old admin tokens', () => swap('admin.token', ''));
  expect([await outcome(first), await outcome(second)]).toEqual(['OK', 'UNAUTHENTICATED']);
  swap('admin.token', first);
});

test('a bad certificate leaves the old one in use', async () => {
  const [n1, good] = [cluster.nodes[0], read(dir, 'n1.crt')];
  await logged('keeping the old certificates', () => swap('n1.crt', read(dir, 'n2.crt')), [n1]);
  await logged('damaged certificate', () => swap('n1.crt', good.slice(0, 200)), [n1]);
  expect(await n1.metric('wherry_secret_reload_failing')).toBe(1);
  await (await connect(n1.address, { ...cluster.clientOptions, discover: false })).close();
  swap('n1.crt', good);
  await expect.poll(() => n1.metric('wherry_secret_reload_failing'), WAIT).toBe(0);
});

test('the authority rotates under load, and then the old one is nothing', async () => {
  const next = tempDir();
  await writeSecretSet(
    next,
    cluster.nodes.map(({ name }) => ({ name, hosts: [] })),
    30,
  );
  const both = secured.ca + read(next, 'ca.crt');
  const load = await startLoad(() => ({ ...cluster.clientOptions, tls: { ca: both } }));
  await logged('reloaded the certificates', () => swap('ca.crt', both));
  await logged('reloaded the certificates', () => {
    for (const { name } of cluster.nodes)
      for (const file of [`${name}.key`, `${name}.crt`])
        copyFileSync(join(next, file), join(dir, file));
  });
  await load.pass();
  await logged('reloaded the certificates', () => swap('ca.crt', read(next, 'ca.crt')));
  await load.pass();
  await load.stop();

  // Its peers never restarted, so they can take it back only with what they reloaded.
  const follower = await cluster.follower();
  await follower.stop();
  await cluster.start();
  const expiry = await follower.metric('wherry_tls_certificate_expiry_seconds', {
    certificate: 'node',
  });
  expect(Math.round((expiry! - Date.now() / 1000) / 86_400)).toBe(30);
  await expect(
    connect(cluster.addresses, { ...cluster.clientOptions, connectTimeoutMs: 1000 }),
  ).rejects.toThrow(/certificate/);
});
