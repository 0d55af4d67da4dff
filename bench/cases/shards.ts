import { type Case, entry, type Group, type Measure, type Target } from '../case.js';
import type { Driver } from '../driver.js';
import { amqpWith } from '../drivers/amqp.js';
import { sdk, subscriptionName } from '../drivers/sdk.js';
import type { FigureName } from '../figures.js';
import { LARGE } from '../measures/sessions.js';
import {
  declareAndDelete,
  fullestDisk,
  idleShards,
  pauseAtKill,
  warmUpEach,
  whileAddingNode,
} from '../measures/shards.js';
import { throughput } from '../measures/throughput.js';
import { type RunningWherry, wherry } from '../systems/wherry.js';
import { alone } from './common.js';

const WAYS = 12;
const KEYS = 1200;
/** AMQP has no ordering key, so each connection keeps to one partition. */
const AMQP_PUBLISHERS = 96;
const BACKLOG = 2_000_000;
const IDLE_SHARDS = 24;

const BASE = '3 members, 1 shard';
const SIX = wherry({ nodes: 6, shards: 6 });
/** Each with its bounds, over the first. */
const LAYOUTS = [
  { name: '6 members, 6 shards', system: SIX, cpu: 0.5, disk: 0.6 },
  {
    name: '12 members, 12 shards',
    system: wherry({ nodes: 12, shards: 12 }),
    cpu: 0.286,
    disk: 0.35,
  },
  // The same disk, to within what the files of each group set aside.
  {
    name: '3 nodes of 4 workers',
    system: wherry({ workers: 4, shards: 12 }),
    cpu: 0.286,
    disk: 1.1,
  },
];

const keyOf = (index: number): string => `key-${index % WAYS}`;
const toQueues = sdk({
  topic: { kind: 'direct' },
  subscriptions: WAYS,
  key: keyOf,
  message: (sequence) => ({ routingKey: keyOf(sequence) }),
});
const toPartitions = sdk({
  topic: { partitions: WAYS, retentionMs: 10_000 },
  message: (sequence) => ({ orderingKey: `key-${sequence % KEYS}` }),
});

/** The SDK makes the topic and its subscriptions, and amqplib carries the load, on one address. */
function throughAmqp(made: Driver, queues: number, publishers: number): Driver {
  return async (context) => {
    await (await made(context)).close();
    const names = Array.from({ length: queues }, (_, at) => subscriptionName(context.queue, at));
    return amqpWith({ exchange: context.queue, routingKey: keyOf, queues: names, publishers })(
      context,
    );
  };
}

function table(
  name: string,
  title: string,
  measure: Measure<RunningWherry>,
  bounds: (layout: (typeof LAYOUTS)[number]) => [string, FigureName, number][],
): Case {
  const targets = LAYOUTS.flatMap((layout) =>
    bounds(layout).map(([text, figure, atMost]): Target => ({
      text: `${layout.name}: ${text}`,
      entry: layout.name,
      figure,
      over: [BASE],
      atMost,
    })),
  );
  const entries = [{ name: BASE, system: wherry() }, ...LAYOUTS];
  return {
    name,
    title,
    entries: entries.map((each) => entry(each.name, each.system, measure)),
    targets,
  };
}

function cpuTable(name: string, title: string, driver: Driver, total: number): Case {
  const measure = throughput(driver, LARGE, { warm: warmUpEach });
  return table(name, title, measure, ({ cpu }) => [
    ["the busiest member's CPU a message", 'busiestCpu', cpu],
    ["all members' CPU a message", 'brokerCpu', total],
  ]);
}

function diskTable(name: string, title: string, driver: Driver): Case {
  const measure = fullestDisk(driver, BACKLOG);
  return table(name, title, measure, ({ disk }) => [['the fullest disk', 'fullestDisk', disk]]);
}

export const shards: Group = {
  name: 'shards',
  title: 'Shards',
  cases: [
    cpuTable('shards-queues', '1 KiB through a direct topic to 12 queues', toQueues, 1.3),
    cpuTable('shards-partitions', '1 KiB through a topic of 12 partitions', toPartitions, 1.3),
    cpuTable(
      'shards-queues-amqp',
      'The 12 queues, through amqplib on one address',
      throughAmqp(toQueues, WAYS, 1),
      1.7,
    ),
    cpuTable(
      'shards-partitions-amqp',
      'The 12 partitions, through amqplib on one address',
      throughAmqp(toPartitions, 1, AMQP_PUBLISHERS),
      1.7,
    ),
    diskTable('shards-queues-disk', '2 million messages wait in 12 queues', toQueues),
    diskTable('shards-partitions-disk', '2 million messages wait in 12 partitions', toPartitions),
    alone(
      'shards-idle',
      `${IDLE_SHARDS} idle shards on 3 members`,
      idleShards(IDLE_SHARDS),
      [{ text: 'an idle shard, % of a core', figure: 'idleShardCpu', atMost: 0.5 }],
      wherry({ shards: IDLE_SHARDS }),
    ),
    alone(
      'shards-kill',
      'SIGKILL to one of 6 members',
      pauseAtKill(toQueues, WAYS),
      [{ text: 'pause of the shards that it led, ms', figure: 'failover', atMost: 150 }],
      SIX,
    ),
    alone(
      'shards-add-node',
      'A seventh member joins, under half of full load',
      whileAddingNode(toQueues),
      [
        {
          text: 'p99 over that before',
          figure: 'p99',
          over: ['Wherry'],
          overFigure: 'p99Before',
          atMost: 2,
        },
      ],
      SIX,
    ),
    {
      name: 'shards-reply-queues',
      title: 'Declaring and deleting 2,000 reply queues',
      entries: [
        entry(BASE, wherry(), declareAndDelete(2000)),
        entry(LAYOUTS[0]!.name, SIX, declareAndDelete(2000)),
      ],
      targets: [
        {
          text: 'time over one shard',
          entry: LAYOUTS[0]!.name,
          figure: 'seconds',
          over: [BASE],
          atMost: 1,
        },
      ],
    },
    {
      name: 'shards-named-queues',
      title: 'Declaring and deleting 100 queues, which every shard must hear of',
      entries: [
        entry(BASE, wherry(), declareAndDelete(100, 'named')),
        entry(LAYOUTS[0]!.name, SIX, declareAndDelete(100, 'named')),
      ],
    },
  ],
};
