import { spawn } from 'node:child_process';
import { generateKeyPairSync, randomUUID, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { oldRelease } from '../../cluster/harness/old-release.js';
import { CHART, decode, EXAMPLE, render, run, set } from './chart.js';
import { httpsGet } from './containers.js';

vi.setConfig({ testTimeout: 180_000, hookTimeout: 300_000 });
const dir = mkdtempSync(join(tmpdir(), 'wherry-kubernetes-'));
const servers = [];

function file(name, content) {
  writeFileSync(join(dir, name), typeof content === 'string' ? content : JSON.stringify(content));
  return join(dir, name);
}

function serve(program, flags) {
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${String(value)}`);
  const env = { ...process.env, ETCD_UNSUPPORTED_ARCH: process.arch, GOGC: '400' };
  const child = spawn(program, args, { stdio: 'ignore', env });
  servers.push({ child, closed: once(child, 'close') });
}

/** The operators' own definitions are not at hand, so these take any fields. */
const definition = ([kind, group]) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.${group}` },
  spec: {
    group,
    scope: 'Namespaced',
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: {
          openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
        },
      },
    ],
  },
});
/** The server refuses unknown fields itself. The client would fetch the whole OpenAPI document. */
const apply = (items, ...flags) =>
  run(
    'kubectl',
    'apply',
    '--server-side',
    '--validate=false',
    ...flags,
    '-f',
    file('list.json', { apiVersion: 'v1', kind: 'List', items }),
  );

beforeAll(async () => {
  const token = randomUUID();
  const key = file(
    'key.pem',
    generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({
      type: 'pkcs1',
      format: 'pem',
    }),
  );
  serve('etcd', { 'data-dir': join(dir, 'etcd') });
  serve('kube-apiserver', {
    'etcd-servers': 'http://127.0.0.1:2379',
    'bind-address': '127.0.0.1',
    'advertise-address': '127.0.0.1',
    'endpoint-reconciler-type': 'none',
    'cert-dir': dir,
    'watch-cache': false,
    'enable-priority-and-fairness': false,
    'token-auth-file': file('tokens.csv', `${token},admin,1,system:masters`),
    'authorization-mode': 'RBAC',
    'runtime-config': 'resource.k8s.io/v1=false',
    'service-account-key-file': key,
    'service-account-signing-key-file': key,
    'service-account-issuer': 'https://localhost',
    'service-cluster-ip-range': '10.0.0.0/24',
  });
  process.env.KUBECACHEDIR = dir;
  process.env.KUBECONFIG = file('config', {
    'current-context': 'test',
    clusters: [
      {
        name: 'test',
        cluster: {
          server: 'https://127.0.0.1:6443',
          'certificate-authority': join(dir, 'apiserver.crt'),
        },
      },
    ],
    users: [{ name: 'test', user: { token } }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', namespace: 'queues' } }],
  });
  const readyz = {
    host: '127.0.0.1',
    port: 6443,
    path: '/readyz',
    headers: { authorization: `Bearer ${token}` },
    rejectUnauthorized: false,
  };
  await vi.waitFor(async () => expect((await httpsGet(readyz)).status).toBe(200), {
    timeout: 240_000,
    interval: 500,
  });
  const kinds = [
    ['ServiceMonitor', 'monitoring.coreos.com'],
    ['PrometheusRule', 'monitoring.coreos.com'],
    ['Certificate', 'cert-manager.io'],
  ];
  const namespace = {
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name: 'queues', labels: { 'pod-security.kubernetes.io/warn': 'restricted' } },
  };
  await apply([namespace, ...kinds.map(definition)]);
});

afterAll(async () => {
  for (const { child } of servers) child.kill('SIGKILL');
  await Promise.all(servers.map(({ closed }) => closed));
  rmSync(dir, { recursive: true });
});

/** With no kubelet a hook would never end. The first is run here, as its own account, and release.ci.ts runs the others. */
async function deploy(...values) {
  const objects = await render('-n', 'queues', ...EXAMPLE, ...set(...values));
  const hooks = objects.filter(({ metadata }) => metadata.name === 'wherry-secrets');
  await apply(
    hooks.filter(({ kind }) => kind !== 'Job'),
    '--force-conflicts',
  );
  const {
    containers: [{ command, args }],
    serviceAccountName,
  } = hooks.find(({ kind }) => kind === 'Job').spec.template.spec;
  file('token', await run('kubectl', 'create', 'token', serviceAccountName));
  file('ca.crt', readFileSync(join(dir, 'apiserver.crt'), 'utf8'));
  Object.assign(process.env, {
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: '6443',
  });
  await run(command[0], command[1].replace('/opt/wherry/', ''), dir, ...args.slice(1));
  await install(CHART, ...values);
  return stored();
}

const install = (chart, ...values) =>
  run(
    'helm',
    'upgrade',
    '--install',
    'wherry',
    chart,
    '--no-hooks',
    '--disable-openapi-validation',
    ...EXAMPLE,
    ...set(...values),
  );

async function stored() {
  const { items } = JSON.parse(
    await run(
      'kubectl',
      'get',
      'secrets,statefulsets',
      '-l',
      'app.kubernetes.io/name=wherry',
      '-o',
      'json',
    ),
  );
  return Object.fromEntries(items.map(({ metadata, data, spec }) => [metadata.name, data ?? spec]));
}

test('lints, and refuses values that are wrong', async () => {
  expect(await run('helm', 'lint', '--strict', CHART)).toContain('0 chart(s) failed');
  await expect(render(...set('replicas=2', 'replica=3'))).rejects.toThrow(/replicas/);
  await expect(render(...set('settings.peer-port=1'))).rejects.toThrow(/set by the chart/);
});

const oldChart = async () => join((await oldRelease()).dir, CHART);

test.each([
  ['an upgrade', async () => install(await oldChart())],
  ['a rollback', () => run('helm', 'rollback', 'wherry', '--no-hooks')],
])(
  "takes over from release 0.1's chart with its Secrets, and goes back by %s",
  async (_, goBack) => {
    await install(await oldChart());
    const before = await stored();
    const { wherry: upgraded, 'wherry-encryption': key, ...secrets } = await deploy();
    expect(upgraded).not.toEqual(before.wherry);
    expect(key).toBeUndefined();
    expect({ wherry: before.wherry, ...secrets }).toEqual(before);
    await goBack();
    expect(await stored()).toEqual(before);

    await run('helm', 'uninstall', 'wherry', '--no-hooks');
    await run('kubectl', 'delete', 'secrets', '--all');
  },
);

test('installs and upgrades, keeping credentials, and reissuing the certificate only for a new name', async () => {
  const first = await deploy();
  expect(Object.keys(first)).toHaveLength(7);
  expect(await deploy('replicas=5')).toEqual({
    ...first,
    wherry: { ...first.wherry, replicas: 5 },
  });

  const named = await deploy('external.enabled=true', 'tls.extraNames={queues.example.com}');
  expect({ ...named, 'wherry-tls': first['wherry-tls'] }).toEqual(first);
  const certificate = new X509Certificate(decode(named['wherry-tls']['tls.crt']));
  expect(certificate.checkHost('queues.example.com')).toBeDefined();
  expect(
    certificate.verify(new X509Certificate(decode(first['wherry-tls']['ca.crt'])).publicKey),
  ).toBe(true);
});

test('renders the same each time, as Argo CD needs, and no Secret', async () => {
  const [first, second] = await Promise.all([render(...EXAMPLE), render(...EXAMPLE)]);
  expect(second).toEqual(first);
  expect(first.filter(({ kind }) => kind === 'Secret')).toEqual([]);
});

test('with cert-manager and existing Secrets, all is valid and restricted', async () => {
  const objects = await render(
    ...EXAMPLE,
    ...set(
      'fullnameOverride=other',
      'tls.certManager.issuerRef.name=ca',
      'auth.existingSecret=a',
      'users.shop.existingSecret=b',
      'users.billing.existingSecret=c',
      'antiAffinity=preferred',
      'external.enabled=true',
      'networkPolicy.clients[0].podSelector.matchLabels.app=shop',
    ),
  );
  const created = await apply(objects, '--dry-run=server', '--warnings-as-errors');
  expect(created).toContain('job.batch/other-shrink');
  const misspelt = { ...objects.find(({ kind }) => kind === 'Service'), spek: {} };
  await expect(apply([misspelt], '--dry-run=server')).rejects.toThrow(/spek/);
});
