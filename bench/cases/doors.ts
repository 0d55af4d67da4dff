import { type Case, entry, type Group, type Measure } from '../case.js';
import type { Driver } from '../driver.js';
import { cpuMicros } from '../meter.js';
import { AWAITED, LARGE, open, SMALL } from '../measures/sessions.js';
import { throughput, warmUp } from '../measures/throughput.js';
import { pidsOf } from '../systems/system.js';
import { wherry } from '../systems/wherry.js';
import { Traffic, type TrafficShape } from '../traffic.js';
import { alone } from './common.js';

// These libraries are large, so only the trials that use them load them.
const pubsub =
  (ordered: boolean): Driver =>
  async (context) =>
    (await import('../drivers/pubsub.js')).pubsubDriver({ ordered })(context);
const sqs =
  (batchSize: number, polls: number): Driver =>
  async (context) =>
    (await import('../drivers/sqs.js')).sqsDriver({ batchSize, polls })(context);
const stomp: Driver = async (context) => (await import('../drivers/stomp.js')).stompDriver(context);

function cheaperThanClient(
  name: string,
  title: string,
  variants: Record<string, [Driver, TrafficShape, atMost: number]>,
): Case {
  return {
    name,
    title,
    entries: Object.entries(variants).map(([label, [driver, shape]]) =>
      entry(label, wherry(), throughput(driver, shape)),
    ),
    targets: Object.entries(variants).map(([label, [, , atMost]]) => ({
      text: `${label}: CPU of all nodes over the client's`,
      entry: label,
      figure: 'brokerCpu',
      over: [label],
      overFigure: 'clientCpu',
      atMost,
    })),
  };
}

const idlePolls: Measure = async (trial) => {
  const traffic = new Traffic(LARGE);
  const session = await open(trial, sqs(1, trial.scaled(1000)), traffic);
  await session.consume(traffic.receive);
  await warmUp(trial, traffic);
  await warmUp(trial, traffic);
  const pids = pidsOf(trial.cluster);
  const before = cpuMicros(pids);
  await traffic.run(trial.seconds);
  const idleCpu = (100 * (cpuMicros(pids) - before)) / (trial.seconds * 1e6);
  await traffic.fill([session], 1);
  await traffic.finish();
  await session.close();
  return { idleCpu };
};

export const doors: Group = {
  name: 'doors',
  title: 'Through the other protocols',
  cases: [
    cheaperThanClient('pubsub', "Google's Pub/Sub client", {
      '100 B': [pubsub(false), SMALL, 1],
      '1 KiB': [pubsub(false), LARGE, 0.6],
      '100 B, ordered': [pubsub(true), SMALL, 1],
      '1 KiB, ordered': [pubsub(true), LARGE, 1],
    }),
    cheaperThanClient('sqs', 'The AWS SDK, 1 KiB', {
      single: [sqs(1, 32), { ...LARGE, window: 64 }, 0.5],
      'batches of ten': [sqs(10, 16), { ...LARGE, window: 640 }, 0.5],
    }),
    alone('sqs-idle', '1,000 idle long polls', idlePolls, [
      { text: 'CPU of all nodes, % of a core', figure: 'idleCpu', atMost: 5 },
    ]),
    {
      name: 'stomp',
      title: 'STOMP through @stomp/stompjs',
      entries: Object.entries({ large: LARGE, small: SMALL, awaited: AWAITED }).map(
        ([label, shape]) => entry(label, wherry(), throughput(stomp, shape)),
      ),
    },
  ],
};
