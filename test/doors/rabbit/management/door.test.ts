import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'amqplib';
import rascal from 'rascal';
import { describe, expect, onTestFinished, test } from 'vitest';
import { numbers, open, SLOW } from '../../../client/support.js';
import { runWherry, tempDir, uniqueName } from '../../../support/index.js';
import { managing, useAuthenticating } from './http.js';

const { cluster, token, admin } = await useAuthenticating(3);
const [first, second, third] = cluster.nodes;
const api = managing(second.managementUrl, admin);
const STREAM = { arguments: { 'x-queue-type': 'stream' } };

async function newVhost(settings = {}) {
  const vhost = uniqueName('vhost');
  await api.put(`vhosts/${vhost}`, settings);
  return vhost;
}

async function amqp(vhost: string, login = admin) {
  const connection = await connect(`amqp://${login}@localhost:${first.ports.amqp}/${vhost}`);
  connection.on('error', () => {});
  onTestFinished(() => connection.close().catch(() => {}));
  const newChannel = async () => (await connection.createConfirmChannel()).on('error', () => {});
  return { connection, newChannel, channel: await newChannel() };
}

function hashed(password: string, algorithm: string) {
  const salt = Buffer.from('salt');
  const digest = createHash(algorithm).update(salt).update(password).digest();
  return {
    password_hash: Buffer.concat([salt, digest]).toString('base64'),
    hashing_algorithm: `rabbit_password_hashing_${algorithm}`,
  };
}

test('Rascal asserts its vhost, passes a message, and deletes it all', async () => {
  const [vhost, [user, password]] = [uniqueName(), admin.split(':')];
  const broker = await rascal.BrokerAsPromised.create(
    rascal.withDefaultConfig({
      vhosts: {
        [vhost]: {
          assert: true,
          check: true,
          connection: {
            port: first.ports.amqp,
            user,
            password,
            management: { port: first.ports.management },
          },
          exchanges: ['orders'],
          queues: ['billing'],
          bindings: ['orders[eu.*] -> billing'],
          publications: { out: { exchange: 'orders', routingKey: 'eu.paid' } },
          subscriptions: { in: { queue: 'billing' } },
        },
      },
    }),
  );
  const subscription = await broker.subscribe('in');
  const received = once(subscription, 'message');
  await broker.publish('out', { total: 5 });
  const [, content, ack] = await received;
  ack();
  expect(content).toEqual({ total: 5 });
  await broker.nuke();
  expect((await api.send('GET', `vhosts/${vhost}`)).status).toBe(404);
});

test("KEDA's scaler gets counts and a rate from any node, at its first request too", async () => {
  const vhost = await newVhost();
  const { channel } = await amqp(vhost);
  for (const name of ['work.a', 'work.b', 'other']) await channel.assertQueue(name);
  const send = (name: string) => channel.sendToQueue(name, Buffer.from('x'));
  for (const name of ['work.a', 'work.a', 'work.a', 'work.b']) send(name);
  await channel.waitForConfirms();
  await channel.get('work.a');
  const timer = setInterval(send, 10, 'work.b');
  onTestFinished(() => clearInterval(timer));
  const query = 'page=1&use_regex=true&pagination=false&name=%5Ework%5C.&page_size=100';
  const page = await managing(third.managementUrl, admin).get(`queues/${vhost}?${query}`);
  const counts = { name: 'work.a', messages: 3, messages_ready: 2, messages_unacknowledged: 1 };
  expect(page).toMatchObject({
    page_count: 1,
    total_count: 3,
    items: [counts, { name: 'work.b' }],
  });
  expect(page.items[0].message_stats.publish_details.rate).toBe(0);
  expect(page.items[1].message_stats.publish_details.rate).toBeGreaterThan(0);
  expect(await api.get(`queues/${vhost}/work.a`)).toMatchObject(counts);
  expect(await api.send('GET', `queues/${vhost}/none`)).toMatchObject({
    status: 404,
    body: { error: 'Object Not Found', reason: 'Not Found' },
  });
});

test("it shows another node's connection, and closes it", async () => {
  const vhost = await newVhost();
  const { connection, channel } = await amqp(vhost);
  await channel.assertQueue('q');
  await channel.prefetch(7);
  await channel.consume('q', () => {}, { consumerTag: 'mine' });
  const [shown] = await api.get(`vhosts/${vhost}/connections`);
  expect(shown).toMatchObject({ node: 'wherry@n1', user: 'admin', channels: 1 });
  expect(await api.get(`consumers/${vhost}`)).toMatchObject([
    { consumer_tag: 'mine', prefetch_count: 7, channel_details: { connection_name: shown.name } },
  ]);
  const closed = once(connection, 'close');
  await api.remove(`connections/${encodeURIComponent(shown.name)}`);
  expect(String(await closed)).toContain('Closed via management plugin');
  expect(await api.get('nodes')).toMatchObject(
    numbers(3).map(() => ({ running: true, mem_used: expect.any(Number) })),
  );
});

describe('imported users', () => {
  async function importing(permission: object, more = {}) {
    const [vhost, user] = [await newVhost(), uniqueName('user')];
    const queues = ['orders', 'secret'].map((name) => ({ vhost, name }));
    await api.post('definitions', {
      users: [{ name: user, tags: [], ...hashed('pw', 'sha512') }],
      permissions: [{ user, vhost, configure: '', write: '', read: '', ...permission }],
      topic_permissions: Object.entries(more).map(([exchange, write]) => ({
        user,
        vhost,
        exchange,
        write,
        read: '.*',
      })),
      queues,
      exchanges: queues.map((each) => ({ ...each, type: 'topic' })),
    });
    const { newChannel } = await amqp(vhost, `${user}:pw`);
    const publish = (exchange, key) => async (channel) => {
      channel.publish(exchange, key, Buffer.from('x'));
      await channel.waitForConfirms();
    };
    const attempts = {
      publish: publish('orders', 'k'),
      publishSecret: publish('secret', 'k'),
      sendToQueue: publish('', 'orders'),
      get: (channel) => channel.get('orders'),
      getSecret: (channel) => channel.get('secret'),
      purge: (channel) => channel.purgeQueue('orders'),
      bind: (channel) => channel.bindQueue('orders', 'orders', 'k'),
      declare: (channel) => channel.assertQueue('orders.new'),
    };
    const allowed = [];
    for (const [name, attempt] of Object.entries(attempts))
      await attempt(await newChannel()).then(
        () => allowed.push(name),
        () => {},
      );
    return allowed.join(' ');
  }

  test.each([
    [{}, {}, ''],
    [{ write: '^orders$' }, {}, 'publish'],
    [{ write: '^amq\\.default$' }, {}, 'sendToQueue'],
    [{ read: '^(?!secret)' }, {}, 'get purge'],
    [{ configure: '.*', read: 'rder' }, {}, 'get purge'],
    [{ configure: '^o', write: 'rs', read: '^o' }, {}, 'publish get purge bind declare'],
    [{ write: '.*' }, { secret: '^public' }, 'publish sendToQueue'],
  ])('with %j and topic permissions %j may do "%s"', async (permission, topics, allowed) => {
    expect(await importing(permission, topics)).toBe(allowed);
  });

  test.each(['management', 'policymaker'])('tagged %s cannot change their vhost', async (tags) => {
    const [vhost, user] = [await newVhost(), uniqueName('user')];
    await api.put(`users/${user}`, { password: 'pw', tags });
    await api.put(`permissions/${vhost}/${user}`, { configure: '.*', write: '.*', read: '.*' });
    const own = managing(second.managementUrl, `${user}:pw`);
    await own.put(`queues/${vhost}/q`);
    await own.put(`vhosts/${vhost}`, {});
    for (const [method, path, body] of [
      ['PUT', '', { default_queue_type: 'stream' }],
      ['DELETE', '/deletion/protection'],
      ['DELETE', ''],
    ] as const)
      expect((await own.send(method, `vhosts/${vhost}${path}`, body)).status).toBe(401);
  });

  test('tagged monitoring get no body through any door', async () => {
    const [vhost, user] = [await newVhost(), uniqueName('user')];
    await api.put(`users/${user}`, { password: 'pw', tags: 'monitoring' });
    const { channel } = await amqp(vhost);
    await channel.assertQueue('q');
    await channel.assertQueue('s', STREAM);
    for (const name of ['q', 's']) channel.sendToQueue(name, Buffer.from('hush'));
    await channel.waitForConfirms();
    const own = managing(second.managementUrl, `${user}:pw`);
    expect(await own.get(`queues/${vhost}/q`)).toMatchObject({ messages: 1 });
    const get = { count: 1, ackmode: 'ack_requeue_true', encoding: 'auto' };
    expect((await own.send('POST', `queues/${vhost}/q/get`, get)).status).toBe(401);

    const { newChannel } = await amqp(vhost, `${user}:pw`);
    for (const name of ['q', 's']) {
      const reading = await newChannel();
      await reading.prefetch(1);
      await expect(reading.consume(name, () => {})).rejects.toThrow('ACCESS-REFUSED');
    }
    const { users } = await open(second.address, { token });
    const { secret } = await users.addCredential(user);
    const selector = { text: 'hush' };
    for (const [method, more] of Object.entries({
      'AdminService/Peek': {},
      'OperatorService/FindMessages': { selector },
      'OperatorService/ChangeMessages': { selector, change: 'MESSAGE_CHANGE_DELETE' },
      'BrokerService/Pull': { maxMessages: 1 },
    })) {
      const response = await fetch(`${second.httpUrl}/api/${method}`, {
        method: 'POST',
        headers: { 'content-type': 'application/json', authorization: `Bearer ${secret}` },
        body: JSON.stringify({ namespace: vhost, subscription: 'q', ...more }),
      });
      expect(await response.text()).toContain('has no consume right');
    }
  });

  test('come by wherry apply too, and guest gets no password', async () => {
    const [vhost, name, path] = [uniqueName(), uniqueName(), join(tempDir(), 'rabbit.json')];
    const file = {
      rabbit_version: '4.3.6',
      users: [
        { name, tags: ['monitoring'], ...hashed('pw', 'md5') },
        { name: 'guest', tags: ['administrator'], ...hashed('guest', 'sha256') },
      ],
      policies: [
        { vhost, name: 'p', pattern: '^q', definition: { 'dead-letter-exchange': 'dead' } },
      ],
      queues: [{ vhost, name: 'q' }],
    };
    writeFileSync(path, JSON.stringify(file));
    const apply = () => runWherry(['apply', path, '--address', first.address, '--token', token]);
    expect((await apply()).stderr).toContain('User "guest" has no password here');
    expect((await apply()).stdout).toContain('Nothing to change');
    const status = async (login: string, route: string) =>
      (await managing(third.managementUrl, login).send('GET', route)).status;
    expect(await status(`${name}:pw`, `queues/${vhost}/q`)).toBe(200);
    for (const login of [`${name}:pw`, `${name}:wrong`, 'guest:guest', ''])
      expect(await status(login, 'users')).toBe(401);
    const exported = await api.get('definitions');
    expect(exported.users).toEqual(
      expect.arrayContaining(file.users.map((user) => ({ ...user, limits: {} }))),
    );
    expect(await api.get(`queues/${vhost}/q`)).toMatchObject({
      arguments: { 'x-queue-type': 'classic' },
      effective_policy_definition: file.policies[0].definition,
    });
  });
});

test("one user's permissions can be set in many vhosts at once", async () => {
  const [user, vhosts] = [uniqueName(), await Promise.all(numbers(6).map(() => newVhost()))];
  await api.put(`users/${user}`, { password: 'pw', tags: '' });
  const permission = { configure: '', write: '', read: '^a' };
  await Promise.all(
    vhosts.map((vhost, at) =>
      managing(cluster.nodes[at % 3].managementUrl, admin).put(
        `permissions/${vhost}/${user}`,
        permission,
      ),
    ),
  );
  await api.remove(`vhosts/${vhosts.pop()}`);
  const held = await api.get(`users/${user}/permissions`);
  expect(new Set(held.map(({ vhost }) => vhost))).toEqual(new Set(vhosts));
});

test('a topic permission that would narrow nothing is refused', async () => {
  const [vhost, user] = [await newVhost(), uniqueName('user')];
  const { users } = await open(first.address, { token });
  await users.set(user, { permissions: [{ namespace: vhost, rights: ['publish'] }] });
  const narrow = { exchange: 'amq.topic', write: '^public', read: '' };
  const path = `topic-permissions/${vhost}/${user}`;
  await expect(api.put(path, narrow)).rejects.toThrow('cannot narrow');
  await api.put(`permissions/${vhost}/${user}`, { configure: '', write: '.*', read: '' });
  await api.put(path, narrow);
});

test("a policy's alternate exchange serves a built-in one that has no binding", async () => {
  const vhost = await newVhost();
  await api.put(`queues/${vhost}/rest`);
  await api.post(`bindings/${vhost}/e/amq.fanout/q/rest`);
  await api.put(`policies/${vhost}/p`, {
    pattern: 'topic',
    definition: { 'alternate-exchange': 'amq.fanout' },
  });
  const message = { properties: {}, routing_key: 'k', payload: 'x', payload_encoding: 'string' };
  expect(await api.post(`exchanges/${vhost}/amq.topic/publish`, message)).toEqual({ routed: true });
  const get = { count: 2, ackmode: 'ack_requeue_false', encoding: 'auto' };
  expect(await api.post(`queues/${vhost}/rest/get`, get)).toMatchObject([
    { payload: 'x', exchange: 'amq.topic' },
  ]);
});

test('definitions that cannot all be honoured change nothing, and say why', async () => {
  const vhost = uniqueName();
  const { status, body } = await api.send('POST', 'definitions', {
    vhosts: [{ name: vhost }],
    exchanges: [{ vhost, name: 'lucky', type: 'x-random' }],
    parameters: [{ vhost, name: 'far', component: 'federation-upstream', value: {} }],
  });
  expect([status, body.reason]).toEqual([400, expect.stringMatching(/"lucky".*\n.*"far"/)]);
  expect((await api.send('GET', `vhosts/${vhost}`)).status).toBe(404);
});

test.each(['', '{"error":"not_authorised"}'])('a failed export, %j, is no import', async (file) => {
  await expect(api.post('definitions', file)).rejects.toThrow(/400.*no vhosts, queues/);
});

test('definitions that were saved as UTF-16 are refused as that', async () => {
  const response = await fetch(`${second.managementUrl}/api/definitions`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', authorization: `Basic ${btoa(admin)}` },
    body: Buffer.from('\uFEFF{"queues": []}', 'utf16le'),
  });
  expect([response.status, await response.text()]).toEqual([400, expect.stringContaining('UTF-8')]);
});

test("a queue takes its vhost's default type, and an older one stays as it is", async () => {
  const vhost = await newVhost();
  const { channel } = await amqp(vhost);
  await channel.assertQueue('a');
  await api.put(`vhosts/${vhost}`, { default_queue_type: 'quorum' });
  for (const name of ['a', 'b', 'b']) await channel.assertQueue(name);
  expect(await api.get(`queues/${vhost}?columns=type`)).toEqual([
    { type: 'classic' },
    { type: 'quorum' },
  ]);
});

test('a consistent-hash exchange goes by a header', async () => {
  const vhost = await newVhost();
  const { channel } = await amqp(vhost);
  await channel.assertExchange('h', 'x-consistent-hash', { arguments: { 'hash-header': 'user' } });
  for (const name of ['a', 'b'])
    await channel.bindQueue((await channel.assertQueue(name)).queue, 'h', '1');
  for (const each of numbers(200))
    channel.publish('h', each, Buffer.from(`${+each % 20}`), { headers: { user: +each % 20 } });
  await channel.waitForConfirms();
  const client = await open(first.address, { token, namespace: vhost });
  const [a, b] = await Promise.all(
    ['a', 'b'].map((name) => client.peek(name, { maxMessages: 200 })),
  );
  const [inA, inB] = [a, b].map(
    (messages) => new Set(messages.map(({ data }) => data.toString())).size,
  );
  expect([a.length + b.length, inA + inB, inA * inB > 0]).toEqual([200, 20, true]);
});

describe('a stream queue', () => {
  test('is read again and again, from where each consumer asks', async () => {
    const { channel, connection } = await amqp(await newVhost());
    await channel.assertQueue('s', STREAM);
    await channel.bindQueue('s', 'amq.topic', '#');
    for (const each of numbers(4)) channel.sendToQueue('s', Buffer.from(each));
    await channel.waitForConfirms();
    expect((await channel.assertQueue('s', STREAM)).messageCount).toBe(4);
    await channel.prefetch(2);
    const starts = ['first', 'last', 'next', 2, 99, '1h', { '!': 'timestamp', value: 1 }];
    const seen = starts.map(() => []);
    for (const [at, start] of starts.entries()) {
      const onMessage = (message) => {
        seen[at].push(`${message.properties.headers['x-stream-offset']}:${message.content}`);
        channel.ack(message);
      };
      await channel.consume('s', onMessage, { arguments: { 'x-stream-offset': start } });
    }
    channel.publish('amq.topic', 'k', Buffer.from('4'));
    await channel.waitForConfirms();
    const transactional = await connection.createChannel();
    await transactional.rpc(5898250, {}, 5898251, () => {});
    transactional.sendToQueue('s', Buffer.from('5'));
    await transactional.rpc(5898260, {}, 5898261, () => {});
    const from = (offset: number) =>
      numbers(6)
        .slice(offset)
        .map((each) => `${each}:${each}`);
    await expect.poll(() => seen, SLOW).toEqual([0, 3, 4, 2, 4, 0, 0].map(from));
  });

  test('refuses a user who may not write to it, where a confirm would lose the message', async () => {
    const [vhost, user] = [await newVhost(), uniqueName('user')];
    await (await amqp(vhost)).channel.assertQueue('s', STREAM);
    await api.put(`users/${user}`, { password: 'pw', tags: '' });
    const write = '^amq\\.default$';
    await api.put(`permissions/${vhost}/${user}`, { configure: '', write, read: '' });
    const { channel } = await amqp(vhost, `${user}:pw`);
    channel.sendToQueue('missing', Buffer.from('x'));
    await channel.waitForConfirms();
    const closed = once(channel, 'error');
    channel.sendToQueue('s', Buffer.from('x'));
    await expect(channel.waitForConfirms()).rejects.toThrow();
    expect(await closed).toMatchObject([{ code: 403 }]);
  });

  test('forgets the acks of a transaction at its commit', async () => {
    const { channel: publishing, connection } = await amqp(await newVhost());
    await publishing.assertQueue('s', STREAM);
    publishing.sendToQueue('s', Buffer.from('x'));
    const channel = await connection.createChannel();
    const tx = (method: number) => channel.rpc(method, {}, method + 1, () => {});
    const [SELECT, COMMIT, ROLLBACK] = [5898250, 5898260, 5898270];
    await tx(SELECT);
    await channel.prefetch(1);
    const message = await new Promise((resolve) => {
      void channel.consume('s', resolve, { arguments: { 'x-stream-offset': 'first' } });
    });
    const closed = once(channel, 'error');
    channel.ack(message);
    for (const method of [COMMIT, ROLLBACK]) await tx(method);
    channel.ack(message);
    await expect(channel.checkQueue('s')).rejects.toThrow();
    expect(await closed).toMatchObject([{ code: 406 }]);
  });

  test('gives a consumer only what passes its filter', async () => {
    const { channel } = await amqp(await newVhost());
    await channel.assertQueue('s', STREAM);
    for (const value of ['eu', 'us', undefined, 'asia', 'eu']) {
      const headers = { 'x-stream-filter-value': value };
      channel.sendToQueue('s', Buffer.from(value ?? 'none'), { headers });
    }
    await channel.waitForConfirms();
    await channel.prefetch(5);
    const seen = [[], []];
    const read = (into: string[], filter: object) =>
      channel.consume('s', (message) => into.push(String(message.content)), {
        arguments: { 'x-stream-offset': 'first', ...filter },
      });
    await read(seen[0], { 'x-stream-filter': 'eu' });
    await read(seen[1], { 'x-stream-filter': ['eu', 'us'], 'x-stream-match-unfiltered': true });
    await expect
      .poll(() => seen.map((each) => each.join(' ')), SLOW)
      .toEqual(['eu eu', 'eu us none eu']);
    await expect(read([], { 'x-stream-filter': 5 })).rejects.toThrow("arg 'x-stream-filter'");
  });

  test('holds a consumer to its prefetch, and tells it of its deletion', async () => {
    const { channel } = await amqp(await newVhost());
    await channel.assertQueue('s', STREAM);
    for (const each of numbers(5)) channel.sendToQueue('s', Buffer.from(each));
    await channel.waitForConfirms();
    await channel.prefetch(2);
    const seen = [];
    await channel.consume('s', (message) => seen.push(message), {
      arguments: { 'x-stream-offset': 0 },
    });
    await expect.poll(() => seen.length, SLOW).toBe(2);
    channel.nack(seen[0]);
    await expect.poll(() => seen.length, SLOW).toBe(3);
    expect((await channel.deleteQueue('s')).messageCount).toBe(5);
    channel.ackAll();
    await expect.poll(() => seen.at(-1), SLOW).toBeNull();
  });

  test.each([
    ['prefetch count is not set', (channel) => channel.consume('s', () => {})],
    ["inequivalent arg 'x-queue-type'", (channel) => channel.assertQueue('s')],
    ["inequivalent arg 'x-queue-type'", (channel) => channel.assertQueue('q', STREAM)],
    ['a stream has its name', (channel) => channel.assertExchange('s', 'fanout')],
    [
      "invalid arg 'x-max-age'",
      (channel) =>
        channel.assertQueue('t', { arguments: { ...STREAM.arguments, 'x-max-age': '1' } }),
    ],
  ])('refuses with "%s"', async (reason, attempt) => {
    const { channel } = await amqp(await newVhost());
    await channel.assertQueue('s', STREAM);
    await channel.assertQueue('q');
    await expect(attempt(channel)).rejects.toThrow(reason);
  });
});
