import { expect, test } from 'vitest';
import { uniqueName, useCluster } from '../support/index.js';
import { numbers, open, queue, SLOW, waiting } from './support.js';

const cluster = await useCluster({ nodes: 1, settings: { doors: 'grpc' } });

test("publishes that a rate limit holds for longer than the client's timeout all arrive, in order", async () => {
  const namespace = uniqueName();
  const admin = await queue(await open(cluster.addresses, { namespace }));
  const limits = { maxMessagesPerSecond: 100 };
  await admin.setNamespace(namespace, { limits });
  expect(await admin.listNamespaces()).toMatchObject([{ limits }]);
  const broker = await open(cluster.addresses, { namespace, timeoutMs: 3000 });
  // A change of destination starts a new batch.
  const to = (index: number) => (index % 20 < 10 ? 't' : { subscription: 's' });
  await Promise.all(numbers(550).map((body, index) => broker.publish(to(index), body)));
  expect(await waiting(admin)).toEqual(numbers(550));
});

test('a client over the limit on connections is refused, and gets in once there is room', async () => {
  const namespace = uniqueName();
  const first = await queue(await open(cluster.addresses, { namespace }));
  await first.setNamespace(namespace, { limits: { maxConnections: 1 } });
  await first.consume('s', () => {}).ready;
  const second = await open(cluster.addresses, { namespace });
  await expect(second.publish('t', 'refused')).rejects.toMatchObject({ code: 'REFUSED' });
  await first.close();
  await expect.poll(() => second.publish('t', 'taken'), SLOW).toMatchObject({ outcome: 'stored' });
  expect(await waiting(second)).toEqual(['taken']);
});
