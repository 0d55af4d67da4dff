import { sleep, until } from '../../cluster/harness/wait.js';
import type { Client, SubscriptionStats } from '../../src/client/index.js';
import type { Measure, Trial } from '../case.js';
import type { Driver, Session } from '../driver.js';
import { connectTo, sdk, subscriptionName } from '../drivers/sdk.js';
import type { Figures } from '../figures.js';
import { peakResidentMiB, residentMiB } from '../meter.js';
import { pidsOf } from '../systems/system.js';
import { Traffic } from '../traffic.js';
import { closeAll, open, openMany, QUEUE, UNCONSUMED } from './sessions.js';

const SETTLE_MS = 5000;
const DAY_MS = 86_400_000;
const SINGLE_PUBLISHERS = 64;
const STATS_WAIT_MS = 600_000;

/** `singly`: 64 connections that each await one message, so that nothing shares a batch. */
export type Manner = 'batched' | 'singly';

export async function fill(
  trial: Trial,
  driver: Driver,
  count: number,
  manner: Manner = 'batched',
): Promise<{ traffic: Traffic; sessions: [Session, ...Session[]] }> {
  const singly = manner === 'singly';
  const traffic = new Traffic(singly ? { ...UNCONSUMED, window: SINGLE_PUBLISHERS } : UNCONSUMED);
  const connections = singly ? SINGLE_PUBLISHERS : 1;
  const sessions = await openMany(connections, () => open(trial, driver, traffic));
  await traffic.fill(sessions, count);
  return { traffic, sessions };
}

export async function withClient<Value>(
  trial: Trial,
  work: (client: Client) => Promise<Value>,
): Promise<Value> {
  const client = await connectTo(trial.cluster.nodes[0]!.endpoint);
  const value = await work(client);
  await client.close();
  return value;
}

export async function untilStat(
  client: Client,
  stat: keyof SubscriptionStats,
  count: number,
): Promise<void> {
  const probe = async (): Promise<boolean> =>
    (await client.describeSubscription(subscriptionName(QUEUE))).stats[stat] === count;
  await until(`${stat} to be ${count}`, probe, STATS_WAIT_MS);
}

export async function memoryOf(trial: Trial): Promise<Figures> {
  await sleep(SETTLE_MS);
  const pids = pidsOf(trial.cluster);
  return { resident: residentMiB(pids), peakResident: peakResidentMiB(pids) };
}

export function waiting(driver: Driver, count: number): Measure {
  return async (trial) => {
    const { traffic, sessions } = await fill(trial, driver, trial.scaled(count));
    const figures = await memoryOf(trial);
    await sessions[0].consume(traffic.receive);
    await traffic.finish();
    await closeAll(sessions);
    return figures;
  };
}

/** As `waiting`, for a backlog that is too deep to read back in every case. The broker counts it. */
export function counted(count: number): Measure {
  return async (trial) => {
    const { traffic, sessions } = await fill(trial, sdk(), trial.scaled(count));
    const figures = await memoryOf(trial);
    await withClient(trial, (client) => untilStat(client, 'ready', traffic.sent));
    await closeAll(sessions);
    return figures;
  };
}

/** Each has a delivery time of its own, a day or more away, so they are counted and not consumed. */
export function delayed(count: number, manner: Manner): Measure {
  const driver = sdk({
    message: (sequence) => ({ delayMs: DAY_MS + ((sequence * 7919) % DAY_MS) }),
  });
  return async (trial) => {
    const { traffic, sessions } = await fill(trial, driver, trial.scaled(count), manner);
    const figures = await memoryOf(trial);
    await withClient(trial, (client) => untilStat(client, 'delayed', traffic.sent));
    await closeAll(sessions);
    return figures;
  };
}

/** Each key has a first message that failed and backs off for a day, and a second behind it. */
export function stuckKeys(count: number, manner: Manner): Measure {
  return async (trial) => {
    const keys = trial.scaled(count);
    const driver = sdk({
      subscription: { ordered: true },
      message: (sequence) => ({ orderingKey: `key-${sequence % keys}` }),
      handler: (receive) => (message) => {
        receive(message.data);
        return message.nack({ delayMs: DAY_MS });
      },
    });
    const { traffic, sessions } = await fill(trial, driver, 2 * keys, manner);
    await sessions[0].consume(traffic.receive);
    await traffic.waitFor('first message of each key', () => traffic.arrived === keys);
    await withClient(trial, async (client) => {
      await untilStat(client, 'delayed', keys);
      await untilStat(client, 'blocked', keys);
    });
    await closeAll(sessions);
    return memoryOf(trial);
  };
}
