import { type Channel, type ChannelModel, connect } from 'amqplib';
import { happens, secondsOf, until } from '../../cluster/harness/wait.js';
import type { LocalNode } from '../../cluster/index.js';
import { DEFAULT_STORAGE_TUNING } from '../../src/storage/options.js';
import type { Measure } from '../case.js';
import { sdk, subscriptionName } from '../drivers/sdk.js';
import type { RunningWherry } from '../systems/wherry.js';
import { Traffic } from '../traffic.js';
import { speedOfDisk } from './machine.js';
import { fill, withClient } from './memory.js';
import { addVoter, largestDisk } from './recovery.js';
import { closeAll, KIB, LARGE, open, QUEUE, UNCONSUMED } from './sessions.js';

const DAY_MS = 86_400_000;
const SETTLE_MS = 60_000;

/** One message in `period` is delayed and the rest are acked. The survivors are then read back. */
export function sparseDisk(count: number, period: number): Measure<RunningWherry> {
  const driver = sdk({
    message: (sequence) => (sequence % period === 0 ? { delayMs: DAY_MS } : {}),
  });
  return async (trial) => {
    const traffic = new Traffic(UNCONSUMED);
    const session = await open(trial, driver, traffic);
    await session.consume(traffic.receive);
    await traffic.fill([session], trial.scaled(count));
    const survivors = Math.ceil(traffic.sent / period);
    await traffic.waitFor('delivery', () => traffic.arrived === traffic.sent - survivors);
    await session.close();
    const { reserveBytes, trailBytes } = DEFAULT_STORAGE_TUNING;
    const diskBound = (2 * survivors * KIB + reserveBytes + trailBytes) / 1e6;
    const seconds = await secondsOf(() =>
      happens(() => largestDisk(trial.cluster) <= diskBound, SETTLE_MS),
    );
    const disk = largestDisk(trial.cluster);
    await withClient(trial, async (client) => {
      for (let from = 0; ;) {
        const page = await client.peek(subscriptionName(QUEUE), { maxMessages: 1000, from });
        if (page.length === 0) return;
        for (const { data } of page) traffic.receive(data);
        from = page.at(-1)!.position + 1;
      }
    });
    await traffic.finish();
    return { seconds, disk, diskBound };
  };
}

/** A new node copies a backlog. Traffic that has passed since makes it a snapshot at any scale. */
export function copySpeed(count: number): Measure<RunningWherry> {
  return async (trial) => {
    const { traffic, sessions } = await fill(trial, sdk(), trial.scaled(count));
    const passing = new Traffic(LARGE);
    const { endpoint } = trial.cluster.nodes[0]!;
    const session = await sdk()({ node: endpoint, queue: 'passing', fail: passing.fail });
    await session.consume(passing.receive);
    await passing.fill([session], (3 * DEFAULT_STORAGE_TUNING.trailBytes) / KIB);
    await passing.finish();
    await session.close();
    const bytes = traffic.sent * KIB;
    const diskSpeed = await speedOfDisk(trial.directory, bytes);
    const start = performance.now();
    const node = await addVoter(trial);
    const seconds = (performance.now() - start) / 1000;
    const snapshots = await node.metric('wherry_replica_snapshots_installed_total');
    if (!snapshots) throw new Error('the node did not copy from a snapshot');
    await sessions[0].consume(traffic.receive);
    await traffic.finish();
    await closeAll(sessions);
    return { seconds, copySpeed: bytes / 1e6 / seconds, diskSpeed };
  };
}

async function channelOf(connection: ChannelModel): Promise<Channel> {
  return (await connection.createChannel()).on('error', () => {});
}

async function connectAmqp({ amqpUrl }: LocalNode): Promise<ChannelModel> {
  return (await connect(amqpUrl, { noDelay: true })).on('error', () => {});
}

/** From SIGKILL of a node until a client of another has what a client of that one held. */
export function release(role: 'leader' | 'follower'): Measure<RunningWherry> {
  return async ({ cluster: { members } }) => {
    const victim = members[role === 'leader' ? 0 : 1]!;
    const holder = await channelOf(await connectAmqp(victim));
    await holder.assertQueue('private', { exclusive: true });
    await holder.assertQueue('work', { arguments: { 'x-single-active-consumer': true } });
    holder.sendToQueue('work', Buffer.from('held'));
    await new Promise((resolve, reject) => void holder.consume('work', resolve).catch(reject));

    const heir = await connectAmqp(members[2]!);
    let redeliveredAt = 0;
    await (await channelOf(heir)).consume('work', () => (redeliveredAt ||= performance.now()));
    const struckAt = performance.now();
    victim.signal('SIGKILL');
    const declare = async (): Promise<unknown> =>
      (await channelOf(heir)).assertQueue('private', { exclusive: true });
    await until('the exclusive queue', declare, 60_000, 5);
    const exclusiveRelease = performance.now() - struckAt;
    await until('the unacked message', () => redeliveredAt);
    await heir.close();
    return { leaseRelease: redeliveredAt - struckAt, exclusiveRelease };
  };
}
