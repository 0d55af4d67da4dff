// "helm upgrade" from release 0.1, whose programs are mounted over the image's.
import { chmodSync, cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { tempDir } from '../support/index.js';
import { oldRelease } from '../../cluster/harness/old-release.js';
import { VERSION } from '../../src/server/version.js';
import { CHART, objectsIn, run, set } from './chart.js';
import { useClients } from './clients.js';
import { httpsGet, until } from './containers.js';
import { useRelease } from './pods.js';

vi.setConfig({ testTimeout: 240_000 });
const old = await oldRelease();
const release = useRelease();
const { open, startLoad } = useClients(release);
const oldValues = ['-f', join(old.dir, 'deploy/examples/values.yaml')];
const rendered = async (chart: string, ...values: string[]) =>
  objectsIn(await run('helm', 'template', 'wherry', chart, ...oldValues, ...set(...values)));

/** What Kubernetes does not let an upgrade change. */
function fixedPartsOf(objects) {
  const { spec } = objects.find(({ kind }) => kind === 'StatefulSet');
  return [spec.selector, spec.serviceName, spec.podManagementPolicy, spec.volumeClaimTemplates];
}

/** Mounts that make the image release 0.1's. */
const oldFiles = ['dist', 'gen', 'package.json'].map((part) => {
  const from = join(release.volume('old'), part);
  cpSync(join(old.dir, part), from, { recursive: true });
  return { from, to: `/opt/wherry/${part}` };
});
chmodSync(join(release.volume('old'), 'dist/src/cli/main.js'), 0o755);

/** What an upgrade or a rollback does before it replaces a pod. */
async function begin(objects, mounts) {
  release.overlay.splice(0, Infinity, ...mounts);
  release.store(objects);
  if (objects.some(({ metadata }) => metadata.name === 'wherry-secrets'))
    await release.makeSecrets();
  await release.job('wherry-shrink').succeed();
}

/** The counters start again with each pod. */
async function expectUnharmed(ordinal: number) {
  const { body } = await httpsGet({
    host: release.hostOf(ordinal),
    port: 9690,
    path: '/metrics',
    ca: release.secret('wherry-tls', 'ca.crt'),
    headers: { authorization: `Bearer ${release.secret('wherry-auth', 'metrics-token')}` },
  });
  for (const mishap of ['digest_mismatches', 'rebuilds', 'snapshots_installed'])
    expect(body).toContain(`\nwherry_replica_${mishap}_total 0\n`);
  // A key would end the way back.
  expect(body).not.toMatch(/^wherry_encryption_key_info/m);
}

async function replace(ordinal: number) {
  await expectUnharmed(ordinal);
  expect(await release.pods[ordinal].stop()).toBe(0);
  release.create(ordinal);
  await release.ready(ordinal);
}

test('with its values, the pods are replaced under load, can go back at first, and lose nothing', async () => {
  const before = await rendered(join(old.dir, CHART));
  const after = await rendered(CHART);
  // With --reuse-values, the old chart's defaults take the place of this one's.
  const reusing = tempDir();
  cpSync(CHART, reusing, { recursive: true });
  cpSync(join(old.dir, CHART, 'values.yaml'), join(reusing, 'values.yaml'));
  for (const objects of [after, await rendered(reusing)])
    expect(fixedPartsOf(objects)).toEqual(fixedPartsOf(before));

  release.store(before);
  release.overlay.push(...oldFiles);
  await release.scale();
  await release.job('wherry-apply').succeed();
  const admin = await open();
  const level = async () => (await admin.cluster.status()).featureLevel;
  const versions = async () => (await admin.cluster.status()).members.map((each) => each.version);
  await until(versions).toEqual(['0.1.0', '0.1.0', '0.1.0']);
  const secrets = before.filter(({ kind }) => kind === 'Secret');
  const finish = await startLoad();

  // An upgrade that is rolled back after its first pod.
  await begin(after, []);
  await release.job('wherry-apply').succeed();
  await replace(2);
  await release.job('wherry-apply').succeed();
  await until(versions).toContain(VERSION);
  expect(await level()).toBeLessThan(2);
  await begin(before, oldFiles);
  await replace(2);
  await until(versions).not.toContain(VERSION);

  await begin(await rendered(CHART, 'users.billing.permissions[0].rights={consume,purge}'), []);
  // Unless it is told to wait, Helm runs this hook while the pods are being replaced.
  const applying = release.job('wherry-apply');
  await until(() => applying.log).toContain('once every node has been upgraded');
  for (const ordinal of [2, 1, 0]) await replace(ordinal);
  await applying.succeed();
  const billing = (await admin.users.list()).find(({ name }) => name === 'billing');
  expect(billing.permissions[0].rights).toContain('purge');
  await until(versions).toEqual([VERSION, VERSION, VERSION]);
  await until(level).toBe(2);
  await finish();

  for (const { metadata, data } of secrets) {
    const kept = release.find('Secret', metadata.name);
    expect(kept.data).toEqual(data);
    expect(kept.metadata.annotations['helm.sh/resource-policy']).toBe('keep');
  }
  for (const ordinal of [0, 1, 2]) await expectUnharmed(ordinal);
});

test('any other refusal ends the job at once', async () => {
  release.store(await rendered(CHART, 'subscriptions.billing.topic=misspelt'));
  const applying = release.job('wherry-apply');
  expect(await applying.exit).toBe(1);
  expect(applying.log).toContain('misspelt');
});
