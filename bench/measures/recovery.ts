import { execFileSync } from 'node:child_process';
import { diskMegabytes, filesUnder } from '../../cluster/harness/files.js';
import { median } from '../../cluster/harness/statistics.js';
import { secondsOf, sleep, until } from '../../cluster/harness/wait.js';
import type { LocalNode } from '../../cluster/index.js';
import type { Measure, Trial } from '../case.js';
import { sdk, subscriptionName } from '../drivers/sdk.js';
import { peakResidentMiB, residentMiB } from '../meter.js';
import { pidsOf } from '../systems/system.js';
import type { RunningWherry } from '../systems/wherry.js';
import { Traffic } from '../traffic.js';
import { pace } from './latency.js';
import { fill, withClient } from './memory.js';
import { closeAll, KIB, LARGE, open, QUEUE } from './sessions.js';
import { costOf } from './throughput.js';

const FIVE_GB_OF_MESSAGES = Math.ceil(5e9 / KIB);
const PATIENCE_MS = 900_000;
const SLICES = 30;

export function largestDisk({ local }: RunningWherry): number {
  return Math.max(...local.nodes.map((node) => diskMegabytes(node.dataDir)));
}

/** The first message stays leased while 5 GB pass through its subscription, and is then read again. */
export const compaction: Measure<RunningWherry> = (trial) =>
  withClient(trial, async (client) => {
    const traffic = new Traffic(LARGE);
    const session = await open(trial, sdk(), traffic);
    const pull = { leaseMs: 86_400_000, waitMs: 10_000 };
    await client.publish(QUEUE, 'held');
    const [held] = await client.pull(subscriptionName(QUEUE), pull);
    await session.consume(traffic.receive);
    await traffic.fill([session], trial.scaled(FIVE_GB_OF_MESSAGES));
    await traffic.finish();
    await session.close();
    await sleep(1000 * trial.seconds);
    const disk = largestDisk(trial.cluster);
    await held!.release();
    const [again] = await client.pull(subscriptionName(QUEUE), pull);
    if (again?.data.toString() !== 'held') throw new Error('the held message did not come back');
    return { disk };
  });

/** Starts an empty node, and waits until it votes and serves. */
export async function addVoter(trial: Trial<RunningWherry>): Promise<LocalNode> {
  const node = await trial.cluster.local.addNode();
  await withClient(trial, async ({ cluster }) => {
    const votes = async (): Promise<boolean> =>
      (await cluster.status()).members.some(({ name, voter }) => name === node.name && voter);
    await until('the new node to vote', votes, PATIENCE_MS);
  });
  await node.ready();
  return node;
}

/**
 * One deep backlog serves two measures: the restart of a killed follower,
 * and a fourth node's copy beside 1,000 publishes a second. It is then read through that follower.
 */
export function deepBacklog(count: number): Measure<RunningWherry> {
  return async (trial) => {
    const { traffic, sessions } = await fill(trial, sdk(), trial.scaled(count));
    const follower = trial.cluster.members[1]!;
    await follower.kill();
    const restartSeconds = await secondsOf(() =>
      follower.start().then(() => follower.ready(PATIENCE_MS)),
    );

    const before = traffic.confirmed;
    const paced = pace(traffic, sessions[0], 1000);
    const copySeconds = await secondsOf(() => addVoter(trial));
    paced.stop();
    const rate = (traffic.confirmed - before) / copySeconds;
    const peakOfNewNode = peakResidentMiB([trial.cluster.local.nodes.at(-1)!.pid!]);

    const reader = await open(trial, sdk({ pinned: true }), traffic, 1);
    await reader.consume(traffic.receive);
    await traffic.finish();
    await closeAll([reader, ...sessions]);
    return { restartSeconds, copySeconds, rate, peakOfNewNode };
  };
}

/** Drains a backlog that neither the nodes nor the page cache hold, while publishes go on. */
export function coldDrain(count: number): Measure<RunningWherry> {
  return async (trial) => {
    const { local } = trial.cluster;
    const { traffic, sessions } = await fill(trial, sdk(), trial.scaled(count));
    await closeAll(sessions);
    await local.stop();
    for (const file of local.nodes.flatMap((node) => filesUnder(node.dataDir))) {
      execFileSync('dd', [`if=${file}`, 'iflag=nocache', 'count=0', 'status=none']);
    }
    await local.start();
    const session = await open(trial, sdk(), traffic);
    const backlog = traffic.sent;
    // One new message for every ten that are drained.
    traffic.onArrival = (sequence) => {
      if (sequence < backlog && sequence % 10 === 0) traffic.send(session);
    };
    const { rate, brokerCpu, clientCpu } = await costOf(trial, traffic, async () => {
      await session.consume(traffic.receive);
      await traffic.waitFor('drain', () => traffic.arrived >= backlog);
    });
    await traffic.finish();
    await session.close();
    return { rate, brokerCpu, clientCpu };
  };
}

/** The large load for a long time: elections, and whether speed, memory and disk stay level. */
export function soak(minutes: number): Measure<RunningWherry> {
  return async (trial) => {
    const { cluster } = trial;
    const traffic = new Traffic(LARGE);
    const session = await open(trial, sdk(), traffic);
    await session.consume(traffic.receive);
    const term = await cluster.term();
    traffic.start([session]);
    const slices: Record<'rate' | 'resident' | 'disk', number>[] = [];
    const { rate } = await costOf(trial, traffic, async () => {
      while (slices.length < SLICES) {
        const before = traffic.arrived;
        const seconds = await secondsOf(() => traffic.run(trial.scaled(minutes * 60) / SLICES));
        slices.push({
          rate: (traffic.arrived - before) / seconds,
          resident: residentMiB(pidsOf(cluster)),
          disk: largestDisk(cluster),
        });
      }
    });
    await traffic.finish();
    await session.close();
    const drift = (figure: 'rate' | 'resident' | 'disk'): number => {
      const values = slices.map((slice) => slice[figure]);
      return median(values.slice(-SLICES / 3)) / median(values.slice(0, SLICES / 3));
    };
    return {
      rate,
      elections: (await cluster.term()) - term,
      rateDrift: drift('rate'),
      residentDrift: drift('resident'),
      diskDrift: drift('disk'),
    };
  };
}
