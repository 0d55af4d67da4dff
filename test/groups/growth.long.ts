import { expect, onTestFailed, onTestFinished, test } from 'vitest';
import { createCluster } from '../../cluster/index.js';
import { connect } from '../../src/client/index.js';
import { DOORS, sdkDoor } from '../upgrade/doors.js';
import { Load } from '../upgrade/load.js';
import { oldRelease } from '../../cluster/harness/old-release.js';
import { createLoadResources, DEAD_LETTER_QUEUES, withClients } from '../upgrade/resources.js';

const WAIT = { timeout: 120_000, interval: 500 };
const BACKLOG = 5000;

test(
  'a cluster of release 0.1 is upgraded, grown to six nodes and rebalanced under load',
  { timeout: 600_000 },
  async () => {
    const old = await oldRelease();
    const cluster = await createCluster();
    const load = new Load();
    let logs = '';
    onTestFailed(() => console.error(logs, load.failures.slice(0, 20)));
    onTestFinished(async () => {
      logs = cluster.nodes.map((node) => `${node.name}:\n${node.log().slice(-2000)}`).join('\n');
      await load.close();
      await cluster.close();
    });
    await Promise.all(cluster.nodes.map((node) => node.start({ program: old.program })));
    await cluster.ready();
    const oldClient = await old.sdk.connect(cluster.addresses, { onError() {} });
    const client = await connect(cluster.addresses, { onError() {} });
    onTestFinished(async () => {
      await Promise.all([oldClient, client].map((each) => each.close({ timeoutMs: 0 })));
    });
    await withClients(cluster.nodes[0], (doors) => createLoadResources(oldClient, doors));
    await oldClient.createSubscription('backlog');
    const numbers = Array.from({ length: BACKLOG }, (_, n) => `${n}`);
    await Promise.all(numbers.map((body) => oldClient.publish({ subscription: 'backlog' }, body)));
    load.add('old-sdk', sdkDoor(oldClient, 'old-sdk'), cluster.nodes[0], true);
    load.add('new-sdk', sdkDoor(client, 'new-sdk'), cluster.nodes[0], true);
    for (const [at, [name, door]] of Object.entries(DOORS).entries())
      load.add(name, door, cluster.nodes[at % 3]);

    const status = () => client.cluster.status();
    for (const node of cluster.nodes) {
      await load.without([node], async () => {
        await node.stop();
        await node.start();
        await node.ready();
      });
    }
    await expect.poll(status, WAIT).toMatchObject({ featureLevel: 2 });
    await client.cluster.setShards(6);
    for (let added = 0; added < 3; added++) await cluster.addNode();
    const spread = async () => {
      const { balanced, shards, members } = await status();
      const copies = members.map(
        ({ name }) => shards.filter(({ replicas }) => replicas.includes(name)).length,
      );
      return { balanced, copies, leaders: new Set(shards.map(({ leader }) => leader)).size };
    };
    await expect
      .poll(spread, WAIT)
      .toEqual({ balanced: true, copies: [3, 3, 3, 3, 3, 3], leaders: 6 });

    const before = new Map(load.counts);
    await expect
      .poll(() => [...load.counts].filter(([flow, count]) => count < before.get(flow)! + 5), WAIT)
      .toEqual([]);
    load.drain();
    const outstanding = async () => {
      for (const name of DEAD_LETTER_QUEUES) {
        const { redrives } = await client.describeSubscription(name);
        if (redrives[0]?.state !== 'running') await client.redrive(name);
      }
      return load.outstanding;
    };
    await expect.poll(outstanding, WAIT).toEqual([]);
    expect(load.failures).toEqual([]);
    const waiting: string[] = [];
    for (let more = true; more;) {
      const messages = await client.pull('backlog', { maxMessages: 1000, waitMs: 0 });
      waiting.push(...messages.map(({ data }) => data.toString()));
      await Promise.all(messages.map((message) => message.ack()));
      more = messages.length > 0;
    }
    expect(waiting).toEqual(numbers);
  },
);
