import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import {
  ConsumeRequest,
  ConsumeResponse,
  PublishStreamRequest,
  PublishStreamResponse,
} from '#gen/api';
import { Link } from '../../src/client/transport/link.js';
import { methodPath } from '../../src/model/native.js';
import { uniqueName, useCluster } from '../support/index.js';
import { AT_ONCE, numbers, open, publishAll, queue, SLOW, statsOf, untilStats } from './support.js';

const cluster = await useCluster({ nodes: 1, settings: { doors: 'grpc' } });
const address = cluster.addresses[0]!;

test('a frozen consumer is leased nothing more until it runs again', async () => {
  const namespace = uniqueName();
  const settings = { ackDeadlineMs: 200, retry: AT_ONCE, deadLetter: { maxAttempts: 3 } };
  const broker = await queue(await open(address, { namespace }), settings);
  const program = `
    const { connect } = await import('wherry');
    const broker = await connect('${address}', { namespace: '${namespace}', onError() {} });
    await broker.consume('s', () => {}, { maxInFlight: 10 }).ready;
    console.log('ready');`;
  const child = spawn(process.execPath, ['--input-type=module', '-e', program]);
  onTestFinished(() => void child.kill('SIGKILL'));
  await once(child.stdout, 'data');
  child.kill('SIGSTOP');
  await publishAll(broker, numbers(50));
  await expect
    .poll(() => broker.describeSubscription('s'), SLOW)
    .toMatchObject({ consumers: [{ silent: true, leased: 0 }], stats: { ready: 50 } });

  // Another subscription's leases run out meanwhile, as often as would have used up the attempts.
  await broker.createSubscription('clock', settings);
  await broker.publish({ subscription: 'clock' }, '');
  for (let tick = 0; tick < 3; tick++) await broker.pull('clock', { waitMs: 20_000 });
  await untilStats(broker, { parked: 1 }, 'clock');
  expect(await statsOf(broker)).toMatchObject({ ready: 50, totals: { delivered: 10 } });

  child.kill('SIGCONT');
  await untilStats(broker, { backlogMessages: 0, totals: { acked: 50 } });
});

test('an ack deadline of 1 ms does not make a consumer get its message over and over', async () => {
  const broker = await queue(await open(address), { ackDeadlineMs: 1, retry: AT_ONCE });
  await broker.createSubscription('busywork');
  await broker.publish('t', '');
  broker.consume('s', async () => {
    for (const body of numbers(30)) await broker.publish({ subscription: 'busywork' }, body);
  });
  await untilStats(broker, { backlogMessages: 0 });
  expect((await statsOf(broker)).totals).toMatchObject({ delivered: 1, acked: 1 });
});

test("a guessed id does not take an exclusive consumer's place, and its own does", async () => {
  const namespace = uniqueName();
  await queue(await open(address, { namespace }));
  const link = new Link(address, {});
  onTestFinished(() => link.destroy(new Error('The test is over.') as never));
  await link.ping(30_000);
  const attach = (resume?: { consumerId: number }) =>
    new Promise<number | string | undefined>((resolve) => {
      const start = { namespace, subscription: 's', exclusive: true, resume };
      link
        .stream(methodPath('BrokerService', 'Consume'), {
          onFrame: (frame) => resolve(ConsumeResponse.decode(frame).started?.consumerId),
          onEnd: (error) => resolve(error?.code),
        })
        .write(Buffer.from(ConsumeRequest.encode(ConsumeRequest.fromObject({ start })).finish()));
    });
  const own = Number(await attach());
  const guesses = [...numbers(200).map(Number), own - 1, own + 1];
  const outcomes = await Promise.all(guesses.map((consumerId) => attach({ consumerId })));
  expect(new Set(outcomes)).toEqual(new Set(['LOCKED']));
  expect(await attach({ consumerId: own })).toBeTypeOf('number');
});

test('a client may cancel a hundred calls and make a hundred more at once', async () => {
  const namespace = uniqueName();
  await queue(await open(address, { namespace }));
  const link = new Link(address, {});
  onTestFinished(() => link.destroy(new Error('The test is over.') as never));
  await link.ping(30_000);
  const start = ConsumeRequest.fromObject({ start: { namespace, subscription: 's' } });
  const attach = () =>
    new Promise<string | undefined>((resolve) => {
      link
        .stream(methodPath('BrokerService', 'Consume'), {
          onFrame: () => resolve('started'),
          onEnd: (error) => resolve(error?.message),
        })
        .write(ConsumeRequest.encode(start).finish());
    });
  for (let round = 0; round < 5; round++) {
    for (const call of link.calls) call.cancel(new Error('Replaced.') as never);
    const outcomes = await Promise.all(Array.from({ length: 100 }, attach));
    expect(new Set(outcomes)).toEqual(new Set(['started']));
  }
});

test('a node says that it is crowded while many streams publish, and no longer', async () => {
  const namespace = uniqueName();
  await queue(await open(address, { namespace }));
  const link = new Link(address, {});
  onTestFinished(() => link.destroy(new Error('The test is over.') as never));
  await link.ping(30_000);
  const batches = [{ publish: { namespace, topic: 't', messages: [{}] } }];
  const request = PublishStreamRequest.encode(
    PublishStreamRequest.fromObject({ batches }),
  ).finish();
  const publish = () =>
    new Promise<boolean>((resolve, reject) => {
      const stream = link.stream(methodPath('BrokerService', 'PublishStream'), {
        onFrame: (frame) => resolve(PublishStreamResponse.decode(frame).crowded),
        onEnd: reject,
      });
      stream.write(request);
      stream.end();
    });
  const crowd = () => Promise.all(Array.from({ length: 100 }, publish));
  await expect.poll(crowd, SLOW).toContain(true);
  expect(await publish()).toBe(false);
});
