// "helm upgrade" from release 0.1, whose programs are mounted over the image's.
import { chmodSync, cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { shellLines } from '../docs/pages.js';
import { tempDir } from '../support/index.js';
import { oldRelease } from '../../cluster/harness/old-release.js';
import { CHART, objectsIn, run } from './chart.js';
import { useClients } from './clients.js';
import { httpsGet, until } from './containers.js';
import { useRelease } from './pods.js';

vi.setConfig({ testTimeout: 240_000 });
const old = await oldRelease();
const release = useRelease();
const { open, startLoad } = useClients(release);
const oldValues = ['-f', join(old.dir, 'deploy/examples/values.yaml')];
const rendered = async (chart: string) =>
  objectsIn(await run('helm', 'template', 'wherry', chart, ...oldValues));

/** What Kubernetes does not let an upgrade change. */
function fixedPartsOf(objects) {
  const { spec } = objects.find(({ kind }) => kind === 'StatefulSet');
  return [spec.selector, spec.serviceName, spec.podManagementPolicy, spec.volumeClaimTemplates];
}

test("the manual's commands render", async () => {
  const lines = shellLines(/^helm /);
  expect(lines).not.toHaveLength(0);
  for (const { line } of lines) {
    const args = line.split(' ').filter((word) => word !== '--reuse-values');
    expect(await run('helm', 'template', ...args.slice(2))).toContain('kind: StatefulSet');
  }
});

test('with its values, the pods are replaced under load and lose nothing', async () => {
  const before = await rendered(join(old.dir, CHART));
  const after = await rendered(CHART);
  // With --reuse-values, the old chart's defaults take the place of this one's.
  const reusing = tempDir();
  cpSync(CHART, reusing, { recursive: true });
  cpSync(join(old.dir, CHART, 'values.yaml'), join(reusing, 'values.yaml'));
  for (const objects of [after, await rendered(reusing)])
    expect(fixedPartsOf(objects)).toEqual(fixedPartsOf(before));

  release.store(before);
  chmodSync(old.program, 0o755);
  for (const part of ['dist', 'gen']) {
    cpSync(join(old.dir, part), release.volume(part), { recursive: true });
    release.overlay.push({ from: release.volume(part), to: `/opt/wherry/${part}` });
  }
  await release.scale();
  await release.job('wherry-apply').succeed();
  const admin = await open();
  const level = async () => (await admin.cluster.status()).featureLevel;
  expect(await level()).toBeLessThan(2);
  const secrets = before.filter(({ kind }) => kind === 'Secret');
  const finish = await startLoad();

  release.overlay.length = 0;
  release.store(after);
  await release.makeSecrets();
  await release.job('wherry-shrink').succeed();
  // Unless it is told to wait, Helm runs this hook while the pods are being replaced.
  for (const ordinal of [2, 1, 0]) {
    await release.job('wherry-apply').succeed();
    expect(await release.pods[ordinal].stop()).toBe(0);
    release.create(ordinal);
    await release.ready(ordinal);
  }
  await until(level).toBe(2);
  await release.job('wherry-apply').succeed();
  await finish();

  for (const { metadata, data } of secrets) {
    const kept = release.find('Secret', metadata.name);
    expect(kept.data).toEqual(data);
    expect(kept.metadata.annotations['helm.sh/resource-policy']).toBe('keep');
  }
  for (const ordinal of [0, 1, 2]) {
    const { body } = await httpsGet({
      host: release.hostOf(ordinal),
      port: 9690,
      path: '/metrics',
      ca: release.secret('wherry-tls', 'ca.crt'),
      headers: { authorization: `Bearer ${release.secret('wherry-auth', 'metrics-token')}` },
    });
    for (const mishap of ['digest_mismatches', 'rebuilds', 'snapshots_installed'])
      expect(body).toContain(`\nwherry_replica_${mishap}_total 0\n`);
    expect(body).not.toMatch(/^wherry_encryption_key_info/m);
  }
});
