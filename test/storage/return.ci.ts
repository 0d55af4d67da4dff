import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { createCluster } from '../../cluster/index.js';
import { connect } from '../../src/client/index.js';

/** The mounts are private to .ci/steps/storage.sh. */
const DISK_MIB = Number(process.env.DISK_MIB ?? 200);
const body = randomBytes(100_000);
const BATCH = 50;
const batchesIn = (shareOfDisk: number) => (shareOfDisk * DISK_MIB * 2 ** 20) / body.length / BATCH;

test.each(['backlog', 'other'])(
  'a follower returns to a disk that is over half full, after traffic through the %s queue',
  { timeout: 300_000 },
  async (queue) => {
    const cluster = await createCluster({ nodes: 3, settings: { doors: 'grpc' } });
    for (const { dataDir } of cluster.nodes) {
      mkdirSync(dataDir, { recursive: true });
      execFileSync('mount', ['-t', 'tmpfs', '-o', `size=${DISK_MIB}m`, 'tmpfs', dataDir]);
    }
    onTestFinished(async () => {
      await cluster.kill();
      for (const { dataDir } of cluster.nodes) execFileSync('umount', [dataDir]);
      await cluster.close();
    });
    await cluster.start();
    const client = await connect(cluster.addresses);
    onTestFinished(() => client.close());
    for (const name of ['backlog', 'other']) {
      await client.createTopic(name);
      await client.createSubscription(name, { topic: name });
    }
    const publish = (topic: string, count = BATCH) =>
      Promise.all(Array.from({ length: count }, () => client.publish(topic, body)));
    const pass = async (count = BATCH) => {
      await publish(queue, count);
      for (let left = count; left > 0;) {
        const pulled = await client.pull(queue, { maxMessages: left, waitMs: 1000 });
        await Promise.all(pulled.map((message) => message.ack()));
        left -= pulled.length;
      }
    };
    for (let n = 0; n < batchesIn(0.51); n++) await publish('backlog');
    const follower = await cluster.follower();
    await follower.stop();
    for (let n = 0; n < batchesIn(0.36); n++) await pass();

    await follower.start();
    while (!(await follower.readiness())?.ready) await pass(2);
    expect(follower.log()).not.toContain('was not received');
    await (await cluster.leader()).kill();
    await pass();
  },
);
