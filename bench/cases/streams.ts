import { type Case, entry, type Group, type Target } from '../case.js';
import { LARGE, SMALL } from '../measures/sessions.js';
import { lacksKcat, manyPartitions, rebalance, replay, throughKcat } from '../measures/streams.js';
import { wherry } from '../systems/wherry.js';
import type { TrafficShape } from '../traffic.js';
import { alone } from './common.js';

const withKcat = { ...wherry(), lacks: lacksKcat };

function likeSdk(load: 'large' | 'small', title: string, shape: TrafficShape): Case {
  const over = [`${load}/Wherry`];
  const targets: Target[] = [
    { text: "speed over the SDK's", entry: 'uncompressed', figure: 'rate', over, atLeast: 1 },
    {
      text: "broker CPU over the SDK's",
      entry: 'uncompressed',
      figure: 'brokerCpu',
      over,
      atMost: 1,
    },
    { text: "speed with lz4 over the SDK's", entry: 'lz4', figure: 'rate', over, atLeast: 0.7 },
  ];
  const entries = [
    entry('uncompressed', withKcat, throughKcat(shape, 'none')),
    entry('lz4', withKcat, throughKcat(shape, 'lz4')),
  ];
  return { name: `kafka-${load}`, title, entries, targets };
}

export const streams: Group = {
  name: 'streams',
  title: 'Streams and Kafka clients',
  cases: [
    likeSdk('large', 'librdkafka, 1 KiB', LARGE),
    likeSdk('small', 'librdkafka, 100 B', SMALL),
    alone(
      'replay',
      'Reading 5 GB from the start, beside a live publisher',
      replay(5000),
      [
        { text: 'MB/s', figure: 'readSpeed', atLeast: 300 },
        {
          text: 'p99 over the usual',
          figure: 'p99',
          over: ['Wherry'],
          overFigure: 'usualP99',
          atMost: 2,
        },
      ],
      withKcat,
    ),
    alone('partitions', '10,000 partitions and 1,000 groups', manyPartitions(10_000, 1000), [
      { text: 'peak MiB', figure: 'peakResident', atMost: 300 },
    ]),
    alone('rebalance', 'A twentieth member joins a group', rebalance(20), [
      { text: 'seconds', figure: 'seconds', atMost: 1 },
    ]),
  ],
};
