import { connect as connectAmqp } from 'amqplib';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { dashboardFiles } from '../../deploy/dashboards/index.js';
import { connect } from '../../src/client/index.js';
import { PARTS } from '../docs/parts.js';
import { CHART, run } from './chart.js';
import { until, useContainers } from './containers.js';

vi.setConfig({ testTimeout: 180_000 });
const containers = useContainers();
const { services } = JSON.parse(
  await run('docker-compose', '-f', 'cluster/compose.yaml', 'config', '--format', 'json'),
);
const secret = (name) => readFileSync(join(containers.volume('secrets'), name), 'utf8').trim();
const nodes = new Map();

/** The test's image holds Prometheus too. */
function up(name, command?) {
  const { command: args, environment: env, volumes } = services[name];
  const mounts = volumes.map(({ type, source, target, read_only }) => ({
    from: type === 'bind' ? source : containers.volume(source),
    to: target,
    readOnly: read_only,
  }));
  if (command) mounts.push({ from: containers.volume('tmp'), to: '/tmp' });
  return containers.start({ names: [name], command, args, env, mounts });
}

async function open() {
  const options = { token: secret('admin.token'), tls: { ca: secret('ca.crt') } };
  const client = await connect(['n1:8085', 'n2:8085', 'n3:8085'], {
    ...options,
    discover: false,
    connectTimeoutMs: 60_000,
    onError() {},
  });
  onTestFinished(() => client.close({ timeoutMs: 100 }));
  return client;
}

const VARIABLES = {
  job: 'wherry',
  namespace: '.+',
  subscription: '.+',
  group: '.+',
  __rate_interval: '1m',
};

async function query(expression) {
  const body = new URLSearchParams({
    query: expression.replace(/\$(\w+)/g, (_, name) => VARIABLES[name]),
  });
  const answer = await (
    await fetch('http://prometheus:9090/api/v1/query', { method: 'POST', body })
  ).json();
  if (answer.error) throw new Error(`${expression}: ${answer.error}`);
  return answer.data.result.map(({ value }) => Number(value[1])).filter(Number.isFinite);
}

async function withoutData(expressions) {
  const results = await Promise.all(expressions.map(query));
  return expressions.filter((_, index) => results[index].length === 0);
}

const dashboards = Object.values(dashboardFiles()).map((text) => JSON.parse(text));
const panels = dashboards.flatMap((dashboard) => dashboard.panels);
const queryOf = (title) => panels.find((panel) => panel.title === title).targets[0].expr;

test("the image serves a publish, run as the Compose file's services", async () => {
  await up('secrets').succeed();
  for (const name of ['n1', 'n2', 'n3']) nodes.set(name, up(name));
  const client = await open();
  await client.createSubscription('billing');
  for (let count = 0; count < 7; count++)
    await client.publish({ subscription: 'billing' }, 'waits');
  const [message] = await client.pull('billing', { maxMessages: 1, waitMs: 5000 });
  expect(message.data.toString()).toBe('waits');
});

test('every query of the dashboards has data, and counts a backlog once', async () => {
  up('prometheus', ['prometheus']);
  const client = await open();
  await until(() => query(queryOf('Backlog'))).toEqual([7]);
  for (const { code } of PARTS.queries) expect(await query(code)).toContain(7);

  await client.createTopic('events');
  await client.createSubscription('busy', { topic: 'events' });
  await client.createSubscription('short', { topic: 'events', messageTtlMs: 100 });
  await client.createSubscription('pushed', {
    topic: 'events',
    push: { url: 'http://prometheus:9090/refuses' },
  });
  await client.createTopic('clicks', { partitions: 1 });
  await client.publish('clicks', 'click');
  await client.commitOffsets('reports', [{ topic: 'clicks', partition: 0, offset: 0 }]);
  client.consume('busy', async () => {});
  const publishing = setInterval(() => client.publish('events', 'event').catch(() => {}), 50);
  onTestFinished(() => clearInterval(publishing));
  const rabbit = await connectAmqp(
    `amqps://admin:${encodeURIComponent(secret('admin.token'))}@n2:5672`,
    { ca: [secret('ca.crt')] },
  );
  onTestFinished(() => rabbit.close());

  const charts = panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr));
  const choices = dashboards
    .flatMap(({ templating }) => templating.list)
    .flatMap(({ query }) => /^label_values\((.*), \w+\)$/.exec(query)?.[1] ?? []);
  // Only a standby has that series, and test/groups/standby reads it from one.
  const alerted = readFileSync(`${CHART}/files/alerts.yaml`, 'utf8')
    .match(/\w+\{job.*?\}/g)
    .filter((series) => !series.startsWith('wherry_standby_lag_seconds'));
  expect(charts.length).toBeGreaterThan(50);
  await until(() => withoutData([...charts, ...choices, ...new Set(alerted)])).toEqual([]);
  await until(() => query(queryOf('AMQP'))).toContain(1);
  await until(async () => Math.max(...(await query(queryOf('Push failures'))))).toBeGreaterThan(0);
});

test("KEDA's query holds its value while there is no leader", async () => {
  const [{ metadata }] = parse(readFileSync('deploy/examples/keda.yaml', 'utf8')).spec.triggers;
  const scaling = metadata.query.replace('wherry/default/wherry', 'wherry');
  expect(await query(scaling)).toEqual([7]);
  await Promise.all(['n1', 'n2'].map((name) => nodes.get(name).stop('SIGKILL')));
  await until(() => query(queryOf('Leaders'))).toEqual([0]);
  expect(await query(scaling)).toEqual([7]);
});
