// Needs RabbitMQ 4.3, found as in test/doors/rabbit/rabbitmq.ci.ts, and rabbitmqadmin 2 on the path.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { connect } from 'amqplib';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { PARTS } from '../../../docs/parts.js';
import { shellFor } from '../../../docs/shell.js';
import { tempDir } from '../../../support/index.js';
import { useRabbitMq } from '../support/rabbitmq.js';
import { managing, useAuthenticating } from './http.js';
import { CHANGES, READS, type Request } from './requests.js';

const rabbit = await useRabbitMq({ managed: true });
const { cluster, admin, token } = await useAuthenticating(3);
const node = cluster.nodes[1];
const SIDES = [
  { url: rabbit.managementUrl, login: 'guest:guest', amqp: rabbit.amqpPort },
  { url: node.managementUrl, login: admin, amqp: node.ports.amqp },
];
const [real, ours] = SIDES.map(({ url, login }) => managing(url, login));

/** Fields whose values tell of the machine, the product or the moment. Their types must agree. */
const OWN_VALUES =
  /^(node|leader|members|online|cluster_(name|state)|product_.*|erlang_.*|exchange_types|listeners|ports|protocols|object_totals|message_stats|.*_details|peer_port|port|host|connected_at|password_hash|user|connection_name|activity_status|consumer_timeout|message_bytes)$/;
/** Fields about Erlang and about RabbitMQ's storage, and counts that Wherry does not keep. */
const LEFT_OUT =
  /^(garbage_collection|reductions.*|memory|idle_since|storage_version|(send|recv)_.*|ssl_.*|peer_cert_.*|user_who_performed_action|consumer_(capacity|utilisation)|message_bytes_.*|messages_(ram|persistent|dlx|.*_ram|by_priority|active_priorities|ready_returned)|deliveries|incoming|head_message_timestamp|first_timestamp|open_files|readers|segments|publishers|delayed_retry|delivery_limit|cached_segments|pending_raft_commands|message_stats|sample_retention_policies|crypto_lib_version|is_op_policy_updating_enabled|enable_queue_totals|require_definition_json_extension|churn_rates|contexts)$/;

/** What RabbitMQ said, and what Wherry said of the same fields. */
function aligned(theirs, mine): [unknown, unknown] {
  if (Array.isArray(theirs) && Array.isArray(mine)) {
    const kept = theirs.filter((each) => !each?.name?.startsWith('amq.rabbitmq.'));
    const key = (each) =>
      each.destination
        ? `${each.source} ${each.destination} ${each.routing_key}`
        : (each.pattern ?? '');
    const [a, b] = [kept, mine].map((list) =>
      list.toSorted((x, y) => key(x).localeCompare(key(y))),
    );
    const pairs = Array.from({ length: Math.max(a.length, b.length) }, (_, at) =>
      aligned(a[at], b[at]),
    );
    return [pairs.map(([each]) => each), pairs.map(([, each]) => each)];
  }
  if (typeof theirs === 'string' && typeof mine === 'string')
    return [theirs, mine].map((text) => text.replace(/.* -> \S+|(?<=~)[\w-]+$/, '')) as [
      string,
      string,
    ];
  if (!(theirs instanceof Object && mine instanceof Object)) return [theirs, mine];
  const pairs = Object.keys(theirs)
    .filter((name) => theirs[name] !== null && (name in mine || !LEFT_OUT.test(name)))
    .map((name) => {
      const isOwn = OWN_VALUES.test(name) && name !== 'consumer_details';
      return [
        name,
        isOwn ? [typeof theirs[name], typeof mine[name]] : aligned(theirs[name], mine[name]),
      ];
    });
  return [0, 1].map((side) =>
    Object.fromEntries(pairs.map(([name, pair]) => [name, pair[side]])),
  ) as never;
}

/** An export is in no order. */
function inOrder(file) {
  const text = (each) =>
    JSON.stringify([
      each.vhost,
      each.name,
      each.user,
      each.source,
      each.destination,
      each.routing_key,
    ]);
  const sorted = Object.entries(file).map(([name, part]) => [
    name,
    Array.isArray(part) ? part.toSorted((a, b) => text(a).localeCompare(text(b))) : part,
  ]);
  return Object.fromEntries(sorted);
}

async function compare([route, body, login]: Request) {
  const [method, path] = route.split(' ');
  const replies = await Promise.all(
    SIDES.map((side) => managing(side.url, login ?? side.login).send(method, path, body)),
  );
  if (path.startsWith('definitions/'))
    for (const reply of replies) reply.body = inOrder(reply.body);
  const [theirs, mine] = aligned(...replies);
  expect(mine).toEqual(theirs);
}

test.each(CHANGES)('%s %j', (...request) => compare(request));

describe('with a consumer', () => {
  const connections = [];
  beforeAll(async () => {
    for (const { login, amqp } of SIDES) {
      const options = { clientProperties: { connection_name: 'me' } };
      const connection = await connect(`amqp://${login}@localhost:${amqp}/v`, options);
      const channel = await connection.createConfirmChannel();
      connections.push(connection);
      await channel.prefetch(1);
      await channel.consume('q', () => {}, { consumerTag: 't' });
    }
  });
  afterAll(() => Promise.all(connections.map((each) => each.close())));

  // RabbitMQ's counts lag.
  test.each(READS)('%s', (route) =>
    vi.waitFor(() => compare([route]), { timeout: 10_000, interval: 500 }),
  );

  test.each(
    `show overview, show endpoint, list nodes, list vhosts, list queues, list exchanges, list bindings,
    list connections, list channels, list consumers, list users, list permissions, list policies,
    list parameters, list vhost_limits, list user_limits, list feature_flags, list operator_policies,
    queues show --name q, streams list, global_parameters list, health_check local_alarms,
    health_check cluster_wide_alarms, health_check node_is_quorum_critical,
    health_check protocol_listener --protocol amqp, declare vhost --name tool,
    declare queue --name t --type quorum --durable true, streams declare --name ts --expiration 1D,
    declare exchange --name t --type topic, declare user --name t --password t --tags monitoring,
    declare binding --source t --destination-type queue --destination t --routing-key a.*,
    declare permissions --user t --configure .* --read .* --write .*,
    declare policy --name t --pattern ^t$ --apply-to queues --definition {"max-length":9},
    publish message --exchange t --routing-key a.b --payload hi, get messages --queue t,
    purge queue --name t, delete binding --source t --destination-type queue --destination t --routing-key a.*,
    delete policy --name t, delete queue --name t, delete stream --name ts, delete exchange --name t,
    delete user --name t, delete vhost --name tool, definitions export, definitions import`.split(
      /,\s+/,
    ),
  )('rabbitmqadmin %s', async (line) => {
    const [username, password] = admin.split(':');
    const file = join(tempDir(), 'definitions.json');
    writeFileSync(file, JSON.stringify(await ours.get('definitions')));
    const args = Object.entries({
      host: 'localhost',
      port: node.ports.management,
      username,
      password,
      vhost: 'v',
    });
    const words = [...line.split(' '), ...(line.startsWith('definitions') ? ['--file', file] : [])];
    const run = promisify(execFile)('rabbitmqadmin', [
      ...args.map(([name, value]) => `--${name}=${value}`),
      ...words,
    ]);
    await expect(run).resolves.toMatchObject({ stderr: '' });
  });

  test("the manual's rabbitmqadmin", async () => {
    const shell = shellFor(PARTS.rabbitmqadmin, { WHERRY_TOKEN: token });
    const here = `rabbitmqadmin --port ${node.ports.management} --vhost v`;
    expect(await shell.runRest({ rabbitmqadmin: here })).toContain('Qq');
  });
});

test('definitions go from RabbitMQ to Wherry and back with nothing changed', async () => {
  const clear = async (side) => {
    for (const path of [
      'vhosts/v',
      'vhosts/eu%2Fwest',
      'users/u',
      'users/n',
      'global-parameters/g',
    ])
      await side.remove(path);
  };
  const before = await real.get('definitions');
  await clear(ours);
  await ours.post('definitions', before);
  const between = await ours.get('definitions');
  const exchanges = before.exchanges.filter(({ name }) => !name.startsWith('amq.'));
  for (const [name, part] of Object.entries(inOrder({ ...before, exchanges })))
    if (Array.isArray(part)) expect(inOrder(between)[name], name).toEqual(part);
  await clear(real);
  await real.post('definitions', between);
  expect(inOrder(await real.get('definitions'))).toEqual(inOrder(before));
  expect(await managing(SIDES[1].url, 'u:p').get('whoami')).toMatchObject({ name: 'u' });
  expect((await managing(SIDES[1].url).send('GET', 'whoami')).status).toBe(401);
});
