import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { inParallel, secondsOf } from '../../cluster/harness/wait.js';
import { COMMAND_PATH } from '../../cluster/index.js';
import type { Measure } from '../case.js';
import { sdk, subscriptionName } from '../drivers/sdk.js';
import type { RunningWherry } from '../systems/wherry.js';
import { fill, memoryOf, untilStat, withClient } from './memory.js';
import { closeAll, QUEUE } from './sessions.js';

const SUBSCRIPTION = subscriptionName(QUEUE);
const PATIENT = { timeoutMs: 600_000 };
const WIDTH = 100;

/** The memory that a backlog of single publishes takes, and the time to purge it. */
export function purge(count: number): Measure<RunningWherry> {
  return async (trial) => {
    const { traffic, sessions } = await fill(trial, sdk(), trial.scaled(count), 'singly');
    const memory = await memoryOf(trial);
    await closeAll(sessions);
    const term = await trial.cluster.term();
    return withClient(trial, async (client) => {
      const seconds = await secondsOf(async () => {
        const purged = await client.purge(SUBSCRIPTION, PATIENT);
        if (purged !== traffic.sent) throw new Error(`purged ${purged} of ${traffic.sent}`);
      });
      await untilStat(client, 'backlogMessages', 0);
      return { ...memory, seconds, elections: (await trial.cluster.term()) - term };
    });
  };
}

/** Back to the beginning, after everything was acked. */
export function seek(count: number): Measure {
  const driver = sdk({ topic: { retentionMs: 86_400_000 } });
  return async (trial) => {
    const { traffic, sessions } = await fill(trial, driver, trial.scaled(count));
    await sessions[0].consume(traffic.receive);
    await traffic.finish();
    await closeAll(sessions);
    return withClient(trial, async (client) => {
      await untilStat(client, 'backlogMessages', 0);
      const seconds = await secondsOf(() => client.seek(SUBSCRIPTION, 'beginning', PATIENT));
      await untilStat(client, 'ready', traffic.sent);
      return { seconds };
    });
  };
}

/** Of messages that were all rejected and parked. */
export function redrive(count: number): Measure {
  const driver = sdk({
    handler: (receive) => (message) => {
      receive(message.data);
      return message.reject();
    },
  });
  return async (trial) => {
    const { traffic, sessions } = await fill(trial, driver, trial.scaled(count));
    await sessions[0].consume(traffic.receive);
    await traffic.finish();
    await closeAll(sessions);
    return withClient(trial, async (client) => {
      await untilStat(client, 'parked', traffic.sent);
      const seconds = await secondsOf(async () => {
        await client.redrive(SUBSCRIPTION);
        await untilStat(client, 'ready', traffic.sent);
      });
      return { seconds };
    });
  };
}

/** Each subscription matches one of the policies, if there are any. */
export function catalog(subscriptions: number, policies = 0): Measure {
  return (trial) =>
    withClient(trial, async (client) => {
      const count = trial.scaled(subscriptions);
      const forEach = (work: (name: string) => Promise<unknown>): Promise<number> =>
        secondsOf(() => inParallel(count, WIDTH, (index) => work(subscriptionName(QUEUE, index))));
      await client.createTopic(QUEUE);
      await inParallel(trial.scaled(policies), 10, (index) =>
        client.setPolicy(`policy-${index}`, {
          pattern: `^${QUEUE}-${index}.?$`,
          subscriptions: { maxMessages: 1000 },
        }),
      );
      return {
        createSeconds: await forEach((name) => client.createSubscription(name, { topic: QUEUE })),
        listSeconds: await secondsOf(async () => {
          const { length } = await client.listSubscriptions();
          if (length !== count) throw new Error(`listed ${length} of ${count}`);
        }),
        deleteSeconds: await forEach((name) => client.deleteSubscription(name)),
      };
    });
}

/** A stopped node until it is ready, and one whole run of `wherry topic list`. */
export const startUp: Measure<RunningWherry> = async ({ cluster }) => {
  const node = cluster.members[0]!;
  await node.stop();
  const list = [COMMAND_PATH, 'topic', 'list', '--address', node.address];
  return {
    seconds: await secondsOf(() => node.start().then(() => node.ready())),
    commandSeconds: await secondsOf(() => promisify(execFile)(process.execPath, list)),
  };
};
