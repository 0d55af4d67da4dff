import { expect, onTestFinished, test } from 'vitest';
import { diskMegabytes } from '../../cluster/harness/files.js';
import { connect } from '../../src/client/index.js';
import { useCluster } from '../support/index.js';
import { bodiesOn, publishSparse } from './carry-load.js';

const MIB = 1024 * 1024;
const SIZES = { segmentBytes: MIB, trailBytes: 4 * MIB, reserveBytes: 2 * MIB };
const SUBSCRIPTIONS = ['first', 'second'];
const PATIENCE = { timeout: 45_000, interval: 200 };

const cluster = await useCluster({
  settings: { ...SIZES, doors: 'grpc', checkpointMs: 200, maintainMs: 200 },
});

test('disks shrink to their live bytes when one message in 200 stays, and the survivors are intact', async () => {
  const client = await connect(cluster.addresses);
  onTestFinished(() => client.close());
  await client.createTopic('sparse');
  for (const name of SUBSCRIPTIONS) await client.createSubscription(name, { topic: 'sparse' });
  const { survivors } = await publishSparse(client, 0, 30_000, 200);
  expect(survivors).toHaveLength(150);
  const largestDisk = () =>
    1e6 * Math.max(...cluster.nodes.map(({ dataDir }) => diskMegabytes(dataDir)));
  expect(largestDisk()).toBeGreaterThan(30e6);

  const consumers = SUBSCRIPTIONS.map((name) =>
    client.consume(name, () => {}, { maxInFlight: 4000 }),
  );
  const bound = 2 * survivors.length * 1024 + SIZES.trailBytes + SIZES.reserveBytes;
  await expect.poll(largestDisk, PATIENCE).toBeLessThan(bound);
  await Promise.all(consumers.map((consumer) => consumer.close()));

  await cluster.kill();
  await cluster.start();
  for (const node of cluster.nodes) {
    for (const name of SUBSCRIPTIONS) expect(await bodiesOn(node, name)).toEqual(survivors);
    expect(await node.metric('wherry_replica_rebuilds_total')).toBe(0);
  }
});
