import { type Case, entry, type Group, type Measure, type Target } from '../case.js';
import type { Driver } from '../driver.js';
import { amqp } from '../drivers/amqp.js';
import { sdk } from '../drivers/sdk.js';
import { failover } from '../measures/failover.js';
import { latency } from '../measures/latency.js';
import { speedOfDisk } from '../measures/machine.js';
import { waiting } from '../measures/memory.js';
import { AWAITED, BIG, HUGE, LARGE, ONE, SMALL } from '../measures/sessions.js';
import { throughput } from '../measures/throughput.js';
import { bare } from '../systems/system.js';
import { release01, wherry } from '../systems/wherry.js';
import type { TrafficShape } from '../traffic.js';
import { type Bound, NO_ELECTION, OLD, onWherry } from './common.js';
import { ALL_PEERS, everySystem, SYNCING_PEERS, timesTheBest } from './rivals.js';

const DELIVERIES_IN_FLIGHT = 40_000;

const label = (count: number): string => count.toLocaleString('en-US');

/** The same measure on every system, with bounds on Wherry's figures. */
function contest(
  name: string,
  title: string,
  compare: Case['compare'],
  measure: Parameters<typeof everySystem>[0],
  bounds: readonly Bound[] = [],
): Case {
  return { name, title, compare, entries: everySystem(measure), targets: onWherry(bounds) };
}

function withOld(within: Case, measure: Measure): Case {
  return { ...within, entries: [...within.entries, entry(OLD, release01, measure)] };
}

/** amqplib takes most of a core, so the brokers' CPU for a message is judged too. */
function speed(
  name: string,
  title: string,
  shape: TrafficShape,
  times: { sdk: number; amqplib: number },
  bounds: readonly Bound[] = [],
): Case {
  const measure = (driver: Driver): Measure => throughput(driver, shape);
  const within = contest(name, title, ['rate'], measure, [timesTheBest(times.sdk), ...bounds]);
  const overRabbit = { entry: 'Wherry, amqplib', over: ['RabbitMQ'] };
  const targets: Target[] = [
    {
      ...overRabbit,
      text: 'speed through amqplib over RabbitMQ',
      figure: 'rate',
      atLeast: times.amqplib,
    },
    { ...overRabbit, text: 'its broker CPU', figure: 'brokerCpu', atMost: 1 / times.amqplib },
  ];
  return {
    ...within,
    entries: within.entries.toSpliced(1, 0, entry(overRabbit.entry, wherry(), measure(amqp))),
    targets: [...within.targets!, ...targets],
  };
}

function latencyAt(name: string, rate: number, bounds?: readonly Bound[]): Case {
  return contest(
    name,
    `Publish to delivery at ${label(rate)} msg/s`,
    ['p50', 'p99', 'coldP99'],
    (driver) => latency(driver, rate),
    bounds,
  );
}

function connections(count: number, bounds?: readonly Bound[]): Case {
  const measure =
    (driver: Driver): Measure =>
    (trial) =>
      throughput(driver, LARGE, { connections: trial.scaled(count) })(trial);
  return contest(
    `connections-${count}`,
    `1 KiB through ${label(count)} connections`,
    ['rate'],
    measure,
    bounds,
  );
}

function fanOut(count: number, bounds: readonly Bound[] = []): Case {
  const measure =
    (_: Driver, driverFor: (copies: number) => Driver): Measure =>
    async (trial) => {
      const copies = trial.scaled(count);
      const window = Math.min(LARGE.window, Math.ceil(DELIVERIES_IN_FLIGHT / copies));
      const figures = await throughput(driverFor(copies), { ...LARGE, window, copies })(trial);
      return { ...figures, deliveries: figures.rate! * copies };
    };
  return contest(`fan-out-${count}`, `Fan-out to ${label(count)}`, ['deliveries'], measure, [
    timesTheBest(2, 'deliveries'),
    ...bounds,
  ]);
}

/** The copies of all three nodes go to one disk. */
function bodies(name: string, title: string, shape: TrafficShape): Case {
  const measure =
    (driver: Driver): Measure =>
    async (trial) => {
      const figures = await throughput(driver, shape)(trial);
      const bodySpeed = (figures.rate! * shape.size) / 1e6;
      return { ...figures, bodySpeed, storedSpeed: bodySpeed * trial.cluster.nodes.length };
    };
  const or: Target = {
    text: "over the disk's",
    entry: 'Wherry',
    figure: 'storedSpeed',
    over: ['disk/One file'],
    overFigure: 'diskSpeed',
    atLeast: 0.8,
  };
  return contest(name, title, ['bodySpeed'], measure, [{ ...timesTheBest(2), or }, NO_ELECTION]);
}

const NO_FALL: Bound = {
  text: 'deliveries over those to 10',
  figure: 'deliveries',
  over: ['fan-out-10/Wherry'],
  atLeast: 1,
};

const headline: Case[] = [
  withOld(
    speed('large', '1 KiB, 4,000 in flight', LARGE, { sdk: 3, amqplib: 4 }, [
      { text: 'bytes written a byte', figure: 'written', atMost: 1.1 },
      NO_ELECTION,
    ]),
    throughput(sdk(), LARGE),
  ),
  speed('small', '100 B, 4,000 in flight', SMALL, { sdk: 6, amqplib: 6 }),
  speed('awaited', '64 publishers that each await 1 KiB', AWAITED, { sdk: 2, amqplib: 4 }),
  latencyAt('latency', 1000, [
    { text: 'p50 over the best syncing peer', figure: 'p50', over: SYNCING_PEERS, atMost: 0.5 },
    { text: 'p99', figure: 'p99', over: SYNCING_PEERS, atMost: 0.5 },
  ]),
  contest(
    'failover',
    'SIGKILL of the leader to the next confirm',
    ['failover'],
    (driver) => failover(driver, 'SIGKILL'),
    [{ text: 'time over the best peer', figure: 'failover', over: ALL_PEERS, atMost: 0.15 }],
  ),
];

/** These make few commits a second, and a p99 needs many samples. */
const SECONDS: Record<string, number> = { awaited: 10, latency: 10, 'one-publisher': 10 };

export const peers: Group = {
  name: 'peers',
  title: 'Beside RabbitMQ and JetStream',
  cases: headline.map((within) => ({ ...within, runs: 3, seconds: SECONDS[within.name] ?? 5 })),
};

export const loads: Group = {
  name: 'loads',
  title: 'More loads beside them',
  cases: [
    contest(
      'one-publisher',
      'One publisher that awaits 1 KiB',
      ['rate'],
      (driver) => throughput(driver, ONE),
      [
        {
          text: 'speed over the best syncing peer',
          figure: 'rate',
          over: SYNCING_PEERS,
          atLeast: 2,
        },
      ],
    ),
    latencyAt('latency-100', 100),
    latencyAt('latency-10000', 10_000),
    connections(100),
    connections(1000, [
      timesTheBest(2),
      { text: 'broker CPU', figure: 'brokerCpu', over: ALL_PEERS, atMost: 0.5 },
      {
        text: 'over that with 100',
        figure: 'brokerCpu',
        over: ['connections-100/Wherry'],
        atMost: 2,
      },
      NO_ELECTION,
    ]),
    fanOut(10),
    fanOut(100, [NO_FALL]),
    fanOut(1000, [NO_FALL, NO_ELECTION]),
    {
      name: 'disk',
      title: '2 GB written in order and synced',
      entries: [
        entry('One file', bare, async (trial) => ({
          diskSpeed: await speedOfDisk(trial.directory, trial.scaled(2e9)),
        })),
      ],
    },
    bodies('body-64kib', 'Bodies of 64 KiB', BIG),
    bodies('body-8mib', 'Bodies of 8 MiB', HUGE),
    withOld(
      contest(
        'silent-failover',
        'SIGSTOP of the leader to the next confirm',
        ['failover'],
        (driver) => failover(driver, 'SIGSTOP'),
        [{ text: 'ms', figure: 'failover', atMost: 600 }],
      ),
      failover(sdk(), 'SIGSTOP'),
    ),
    contest(
      'backlog',
      '500,000 of 1 KiB waiting',
      ['resident'],
      (driver) => waiting(driver, 500_000),
      [{ text: 'resident MiB', figure: 'resident', atMost: 150 }],
    ),
  ].map((within) => ({ ...within, seconds: SECONDS[within.name] })),
};
