import { inParallel, secondsOf } from '../../cluster/harness/wait.js';
import type { Client } from '../../src/client/index.js';
import type { Measure } from '../case.js';
import type { Abuse } from '../neighbour/scene.js';
import type { RunningWherry } from '../systems/wherry.js';
import { withClient } from './memory.js';

const BACKLOG = 'backlog';
const BODY = Buffer.alloc(1024, 'x');
const WIDTH = 4000;

/** Through RabbitMQ's HTTP API, on a follower, with every count. */
export function listQueues(queues: number): Measure<RunningWherry> {
  return (trial) =>
    withClient(trial, async (client) => {
      const count = trial.scaled(queues);
      await inParallel(count, 200, async (index) => {
        await client.createSubscription(`queue-${index}`);
        await client.publish({ subscription: `queue-${index}` }, 'x');
      });
      const url = `${trial.cluster.members.at(-1)!.managementUrl}/api`;
      const seconds = await secondsOf(async () => {
        const { length } = (await (await fetch(`${url}/queues`)).json()) as unknown[];
        if (length !== count) throw new Error(`listed ${length} of ${count}`);
      });
      const policySeconds = await secondsOf(async () => {
        const body = JSON.stringify({ pattern: '^queue-', definition: { 'max-length': 1000 } });
        const answer = await fetch(`${url}/policies/%2F/cap`, { method: 'PUT', body });
        if (!answer.ok) throw new Error(await answer.text());
      });
      const exportSeconds = await secondsOf(async () => {
        const all = (await (await fetch(`${url}/definitions`)).json()) as { queues: unknown[] };
        if (all.queues.length !== count)
          throw new Error(`exported ${all.queues.length} of ${count}`);
      });
      return { seconds, policySeconds, exportSeconds };
    });
}

export function search(messages: number): Measure {
  return (trial) =>
    withClient(trial, async (client) => {
      const count = trial.scaled(messages);
      await fillBacklog(client, count);
      await client.createSubscription('aside');
      return {
        seconds: await secondsOf(() => findLast(client, count)),
        textSeconds: await secondsOf(async () => {
          for await (const { id } of client.findMessages(BACKLOG, { text: 'absent' }))
            throw new Error(`message ${id} does not have that text`);
        }),
        moveSeconds: await secondsOf(async () => {
          const filter = { attribute: 'order', suffix: '0' };
          const { changed } = await client.moveMessages(BACKLOG, { filter }, 'aside');
          if (changed !== Math.ceil(count / 10)) throw new Error(`moved ${changed} of ${count}`);
        }),
      };
    });
}

/** Four searches at a time. Their backlog is made before the tenant starts. */
export function searching(messages: number): Abuse {
  return Object.assign(
    async (scene: Parameters<Abuse>[0]): Promise<void> => {
      const client = await scene.connect();
      await scene.repeat(4, () => findLast(client, scene.trial.scaled(messages)));
    },
    {
      prepare: (client: Client, scaled: (count: number) => number) =>
        fillBacklog(client, scaled(messages)),
    },
  );
}

async function fillBacklog(client: Client, count: number): Promise<void> {
  await client.createSubscription(BACKLOG);
  await inParallel(count, WIDTH, (index) =>
    client.publish({ subscription: BACKLOG }, BODY, { attributes: { order: String(index) } }),
  );
}

async function findLast(client: Client, count: number): Promise<void> {
  const found = [];
  const selector = { attributes: { order: String(count - 1) } };
  for await (const message of client.findMessages(BACKLOG, selector)) found.push(message);
  if (found.length !== 1) throw new Error(`found ${found.length} messages, and not 1`);
}
