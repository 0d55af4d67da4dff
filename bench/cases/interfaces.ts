import { inParallel } from '../../cluster/harness/wait.js';
import { type Case, entry, type Entry, type Group, type Measure } from '../case.js';
import type { Driver } from '../driver.js';
import { amqp, amqpStream } from '../drivers/amqp.js';
import { amqpSignOns, jsonApi, managementApi } from '../drivers/requests.js';
import { sdk, subscriptionName } from '../drivers/sdk.js';
import { kafkaJs, sdkStream } from '../drivers/streams.js';
import { AWAITED, BIG, LARGE, ONE, SMALL } from '../measures/sessions.js';
import { withStandby } from '../measures/standby.js';
import { throughput } from '../measures/throughput.js';
import { type SignedOn, signOn } from '../systems/sign-on.js';
import { type RunningWherry, wherry } from '../systems/wherry.js';
import type { TrafficShape } from '../traffic.js';
import { rhea } from './amqp10.js';

const SHARDS = 3;
const MOVE_WIDTH = 10;
const FEW: TrafficShape = { ...AWAITED, window: 16 };

/** An entry, and the one that has the same load without the feature. */
type Line = readonly [Entry, plain?: string];

function feature(name: string, title: string, lines: readonly Line[]): Case {
  const targets = lines.flatMap(([{ name: label }, plain]) =>
    plain
      ? [
          {
            text: `${label}: speed over ${plain}`,
            entry: label,
            figure: 'rate' as const,
            over: [plain],
            atLeast: 0.5,
            minor: true,
          },
        ]
      : [],
  );
  return { name, title, entries: lines.map(([line]) => line), targets };
}

function load(label: string, driver: Driver, shape: TrafficShape, system = wherry()): Entry {
  return entry(label, system, throughput(driver, shape));
}

function signedOn(
  label: string,
  driver: (credentials: { token: string }) => Driver,
  shape: TrafficShape,
): Entry {
  const measure: Measure<SignedOn> = (trial) =>
    throughput(driver({ token: trial.cluster.token }), shape)(trial);
  return entry(label, signOn, measure);
}

/** A topic whose subscriptions are in several shards, so that each message goes through outboxes. */
function crossing(label: string, copies: number, shape: TrafficShape): Entry {
  const driver = sdk({
    subscriptions: copies,
    prepare: (client, topic) =>
      inParallel(copies, MOVE_WIDTH, (index) =>
        client.moveSubscription(subscriptionName(topic, index), { shard: index % SHARDS }),
      ),
  });
  return load(label, driver, { ...shape, copies }, wherry({ shards: SHARDS }));
}

const throughManagement: Measure<RunningWherry> = (trial) =>
  throughput(managementApi(trial.cluster.members[0]!.managementUrl), AWAITED)(trial);

const underPolicy = sdk({
  prepare: (client) =>
    client.setPolicy('limits', {
      pattern: '.',
      subscriptions: { maxMessages: 1_000_000, maxBytes: 2 ** 30, messageTtlMs: 3_600_000 },
    }),
});

const sealed = wherry({ encrypt: true });

export const interfaces: Group = {
  name: 'interfaces',
  title: 'Features through each interface',
  cases: [
    feature('outbox', `A topic with subscriptions in ${SHARDS} shards`, [
      [crossing('10, 1 KiB', 10, LARGE), 'fan-out-10/Wherry'],
      [crossing('100, 1 KiB', 100, { ...LARGE, window: 400 }), 'fan-out-100/Wherry'],
      [crossing('3, one publisher', SHARDS, ONE)],
    ]),
    feature('stream', 'A stream, written and read', [
      [load('SDK, 100 B', sdkStream(1), SMALL), 'small/Wherry'],
      [load('SDK, 120 partitions', sdkStream(120), LARGE), 'large/Wherry'],
      [load('amqplib', amqpStream, LARGE), 'large/Wherry, amqplib'],
      [load('kafkajs, one publisher', kafkaJs(1), ONE), 'one-publisher/Wherry'],
      [load('kafkajs, 120 partitions', kafkaJs(120), LARGE)],
    ]),
    feature('amqp10-shapes', 'AMQP 1.0', [
      [load('one publisher', rhea, ONE), 'one-publisher/Wherry'],
      [load('64 KiB', rhea, BIG), 'body-64kib/Wherry'],
    ]),
    feature('http', 'A request for each publish, 64 at a time', [
      [load('JSON API', jsonApi(), AWAITED)],
      [load('JSON API, 64 KiB', jsonApi(), { ...AWAITED, size: BIG.size })],
      [entry("RabbitMQ's API", wherry(), throughManagement), 'JSON API'],
    ]),
    feature('policy', 'Limits and a TTL by policy', [
      [load('SDK', underPolicy, LARGE), 'large/Wherry'],
    ]),
    feature('sign-on', "With an issuer's token", [
      [signedOn('JSON API', jsonApi, AWAITED), 'http/JSON API'],
      [signedOn('an AMQP connection a message', amqpSignOns, FEW), 'the same with no token'],
      [load('the same with no token', amqpSignOns(), FEW)],
    ]),
    feature('encrypted', 'Encryption at rest', [
      [load('one publisher', sdk(), ONE, sealed), 'one-publisher/Wherry'],
      [load('amqplib, 64 KiB', amqp, BIG, sealed), 'body-64kib/Wherry'],
    ]),
    feature('standby', 'With a standby', [
      [entry('1 KiB', wherry(), withStandby(throughput(sdk(), LARGE))), 'large/Wherry'],
      [
        entry('one publisher', wherry(), withStandby(throughput(sdk(), ONE))),
        'one-publisher/Wherry',
      ],
    ]),
  ],
};
