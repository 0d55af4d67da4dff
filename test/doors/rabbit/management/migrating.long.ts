// Runs the commands of docs/migrating.md. Needs curl, and RabbitMQ as test/doors/rabbit/rabbitmq.ci.ts does.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { connect } from 'amqplib';
import { expect, onTestFinished, test } from 'vitest';
import { PARTS } from '../../../docs/parts.js';
import { tempDir } from '../../../support/index.js';
import { useRabbitMq } from '../support/rabbitmq.js';
import { managing, useAuthenticating } from './http.js';

const rabbit = await useRabbitMq({ managed: true });
const { cluster, admin } = await useAuthenticating(3);
const PATIENCE = { timeout: 120_000, interval: 100 };
const QUEUES = ['orders', 'audit'];

async function channelAt(uri: string) {
  const connection = await connect(uri, { noDelay: true });
  onTestFinished(() => connection.close().catch(() => {}));
  return { connection, channel: await connection.createConfirmChannel() };
}

test('a move from RabbitMQ and back, under load, loses nothing', { timeout: 280_000 }, async () => {
  const real = managing(rabbit.managementUrl);
  await real.put('vhosts/shop');
  await real.put('users/app', { password: 'secret', tags: '' });
  await real.put('permissions/shop/app', { configure: '.*', write: '.*', read: '.*' });
  await real.put('policies/shop/keep', {
    pattern: '^orders$',
    definition: { 'dead-letter-exchange': 'amq.fanout' },
  });
  await real.put('exchanges/shop/events', { type: 'topic', durable: true });
  for (const [at, queue] of QUEUES.entries()) {
    const type = ['quorum', 'classic'][at];
    await real.put(`queues/shop/${queue}`, { durable: true, arguments: { 'x-queue-type': type } });
    await real.post(`bindings/shop/e/events/q/${queue}`, { routing_key: 'order.*' });
  }

  const node = await cluster.follower();
  const env = {
    PATH: process.env.PATH,
    RABBIT_API: rabbit.managementUrl.replace('//', '//guest:guest@'),
    WHERRY_API: node.managementUrl.replace('//', `//${admin}@`),
    RABBIT_URI: `amqp://app:secret@127.0.0.1:${rabbit.amqpPort}/shop`,
    WHERRY_URI: `amqp://app:secret@127.0.0.1:${node.ports.amqp}/shop`,
    VHOST: 'shop',
    QUEUES: QUEUES.join(' '),
  };
  const [copy, shovelIn, endShovels, back, ...more] = PARTS.migrating.map(
    ({ code }) =>
      () =>
        promisify(execFile)('sh', ['-ec', code], { env, cwd: tempDir() }),
  );
  expect(more).toEqual([]);

  let [sent, confirmed] = [0, 0];
  const received = QUEUES.map(() => new Set<string>());
  const consume = async (uri: string) => {
    const { connection, channel } = await channelAt(uri);
    await channel.prefetch(50);
    for (const [at, queue] of QUEUES.entries()) {
      await channel.consume(queue, (message) => {
        received[at].add(message.properties.messageId);
        channel.ack(message);
      });
    }
    return async () => {
      channel.ack = () => {};
      await connection.close();
    };
  };
  const publish = async (uri: string) => {
    const { channel } = await channelAt(uri);
    const stopped = new AbortController();
    const running = (async () => {
      while (!stopped.signal.aborted) {
        for (let count = 0; count < 20; count++)
          channel.publish('events', 'order.paid', Buffer.alloc(200), {
            messageId: `${sent++}`,
            persistent: true,
          });
        await channel.waitForConfirms();
        confirmed += 20;
      }
    })();
    return () => {
      stopped.abort();
      return running;
    };
  };
  const underLoad = async () => {
    const wanted = confirmed + 1000;
    await expect.poll(() => confirmed, PATIENCE).toBeGreaterThan(wanted);
  };
  const allArrive = async () => {
    const ids = Array.from({ length: confirmed - 20 }, (_, id) => `${id}`);
    const missing = () => received.flatMap((seen) => ids.filter((id) => !seen.has(id))).length;
    await expect.poll(missing, PATIENCE).toBe(0);
  };

  let stopPublisher = await publish(env.RABBIT_URI);
  let stopConsumer = await consume(env.RABBIT_URI);
  /** The old consumer goes first, so that a backlog is left for the shovels. */
  const moveTo = async (uri: string, meanwhile = async () => {}) => {
    await stopConsumer();
    await underLoad();
    stopConsumer = await consume(uri);
    await meanwhile();
    await underLoad();
    await stopPublisher();
    stopPublisher = await publish(uri);
    await underLoad();
    await allArrive();
  };
  await underLoad();
  await copy();
  await shovelIn();
  await moveTo(env.WHERRY_URI, async () => {
    const leader = await cluster.leader();
    await (leader === node ? await cluster.follower() : leader).kill();
  });
  await endShovels();
  expect(await real.get('parameters/shovel')).toEqual([]);
  await back();
  await moveTo(env.RABBIT_URI);
  await stopPublisher();
  await expect.poll(() => received.map(({ size }) => size), PATIENCE).toEqual([sent, sent]);
  expect(confirmed).toBe(sent);
});
