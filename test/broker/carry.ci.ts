import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { onSmallDisk } from '../../cluster/harness/confinement.js';
import { startCluster } from '../../cluster/index.js';
import { connect } from '../../src/client/index.js';
import { tempDir } from '../support/index.js';
import { bodiesOn, publishSparse } from './carry-load.js';

const STEP = 1000;
const PATIENCE = { timeout: 60_000, interval: 250 };

test.each([200, 3])(
  'full disks take publishes again when all but one message in %i are acked',
  { timeout: 120_000 },
  async (period) => {
    const dir = tempDir();
    const cluster = await startCluster({
      dir,
      settings: { doors: 'grpc' },
      node: (name) => ({ wrapper: onSmallDisk(join(dir, name), 64) }),
    });
    onTestFinished(() => cluster.close());
    const client = await connect(cluster.addresses);
    onTestFinished(() => client.close());
    await client.createTopic('sparse');
    await client.createSubscription('work', { topic: 'sparse' });
    const survivors = [];
    for (let from = 0, refused = false; !refused; from += STEP) {
      const step = await publishSparse(client, from, from + STEP, period);
      survivors.push(...step.survivors);
      refused = step.refused;
    }

    client.consume('work', () => {}, { maxInFlight: 4000 });
    const mostUsed = async () =>
      Math.max(
        ...(await Promise.all(cluster.nodes.map((node) => node.metric('wherry_disk_used_bytes')))),
      );
    // The reserve and the trail are each an eighth of a small disk.
    await expect.poll(mostUsed, PATIENCE).toBeLessThan(2 * survivors.length * 1024 + 16 * 2 ** 20);
    await expect
      .poll(() => client.publish('sparse', 'room again'), PATIENCE)
      .toMatchObject({ outcome: 'stored' });
    for (const node of cluster.nodes)
      await expect.poll(() => bodiesOn(node, 'work'), PATIENCE).toEqual(survivors);
  },
);
