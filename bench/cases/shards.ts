import { type Case, entry, type Group, type Target } from '../case.js';
import type { Driver } from '../driver.js';
import { amqpWith } from '../drivers/amqp.js';
import { sdk, subscriptionName } from '../drivers/sdk.js';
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
import type { System } from '../systems/system.js';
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
  { id: 'six', name: '6 members, 6 shards', system: SIX, cpu: 0.5, disk: 0.6 },
  {
    id: 'twelve',
    name: '12 members, 12 shards',
    system: wherry({ nodes: 12, shards: 12 }),
    cpu: 0.286,
    disk: 0.35,
  },
  // The same disk, to within what the files of each group set aside.
  {
    id: 'workers',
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

/** Each with the bound on all members' CPU. */
const LOADS: Record<string, [Driver, total: number]> = {
  '12 queues': [toQueues, 1.3],
  '12 queues, amqplib': [throughAmqp(toQueues, WAYS, 1), 1.7],
  '12 partitions': [toPartitions, 1.3],
  '12 partitions, amqplib': [throughAmqp(toPartitions, 1, AMQP_PUBLISHERS), 1.7],
};

/** A dozen members take long to start and to warm, so the loads share them. */
function cpuTable(
  id: string,
  title: string,
  system: System<RunningWherry>,
  busiest?: number,
): Case {
  const loads = Object.entries(LOADS);
  const targets = loads.flatMap(([load, [, total]]): Target[] => {
    const overOne = { entry: load, over: [`shards-one/${load}`] };
    return [
      { ...overOne, text: `${load}: busiest member's CPU`, figure: 'busiestCpu', atMost: busiest },
      { ...overOne, text: 'all', figure: 'brokerCpu', atMost: total },
    ];
  });
  return {
    name: `shards-${id}`,
    title: `1 KiB on ${title}`,
    sharesCluster: true,
    entries: loads.map(([load, [driver]]) =>
      entry(load, system, throughput(driver, LARGE, { warm: warmUpEach })),
    ),
    targets: busiest ? targets : [],
  };
}

function diskTable(name: string, title: string, driver: Driver): Case {
  const layouts = [{ name: BASE, system: wherry() }, ...LAYOUTS];
  return {
    name,
    title,
    entries: layouts.map((each) => entry(each.name, each.system, fullestDisk(driver, BACKLOG))),
    targets: LAYOUTS.map((layout) => ({
      text: `${layout.name}: fullest disk`,
      entry: layout.name,
      figure: 'fullestDisk',
      over: [BASE],
      atMost: layout.disk,
      minor: true,
    })),
  };
}

export const shards: Group = {
  name: 'shards',
  title: 'Shards',
  cases: [
    cpuTable('one', BASE, wherry()),
    ...LAYOUTS.map(({ id, name, system, cpu }) => cpuTable(id, name, system, cpu)),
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

export const shardDisks: Group = {
  name: 'shard-disks',
  title: 'Disks of shards',
  cases: [
    diskTable('shards-queues-disk', '2 million messages wait in 12 queues', toQueues),
    diskTable('shards-partitions-disk', '2 million messages wait in 12 partitions', toPartitions),
  ],
};
