import { DEFAULTS } from '../../src/model/defaults.js';
import { entry, type Group, type Measure } from '../case.js';
import { push } from '../drivers/push.js';
import { sdk } from '../drivers/sdk.js';
import { consolePages, lacksChromium } from '../measures/console.js';
import { barePosts } from '../measures/machine.js';
import { catalog, redrive, seek, startUp } from '../measures/operations.js';
import { coldDrain } from '../measures/recovery.js';
import { LARGE } from '../measures/sessions.js';
import { throughput } from '../measures/throughput.js';
import { bare } from '../systems/system.js';
import { type RunningWherry, wherry } from '../systems/wherry.js';
import {
  alone,
  besideOld,
  type Bound,
  HALF_OF_LARGE,
  largeWith,
  NO_ELECTION,
  OLD,
} from './common.js';
import { listQueues, search } from '../measures/management.js';

const A_FIFTH: Bound = { text: "time over 0.1's", figure: 'seconds', over: [OLD], atMost: 0.2 };
const SYNCS = 'fsync,fdatasync';
const SLOW_DISK = `strace -f -qq --seccomp-bpf -o /dev/null -e trace=${SYNCS} -e inject=${SYNCS}:delay_enter=5ms`;

const plain = throughput(sdk(), LARGE);

const attributes = Object.fromEntries(
  Array.from({ length: 20 }, (_, index) => [`attribute-${index}`, `value-${index}`]),
);
const attributed = sdk({ message: () => ({ attributes }) });
const TINY = { ...LARGE, size: 10 };

const nodeDown: Measure<RunningWherry> = async (trial) => {
  await trial.cluster.members[2]!.kill();
  return plain(trial);
};

/** One follower is frozen for nine tenths of the time. */
const nodeSlow: Measure<RunningWherry> = async (trial) => {
  const node = trial.cluster.members[2]!;
  let ticks = 0;
  const timer = setInterval(() => node.signal(ticks++ % 10 === 0 ? 'SIGCONT' : 'SIGSTOP'), 20);
  return plain(trial).finally(() => clearInterval(timer));
};

/** Handlers wait in a pool, and are let go in random order every few milliseconds. */
const randomAcks = largeWith(() => ({
  handler(receive) {
    const held: (() => void)[] = [];
    const releaseHalf = (): void => {
      for (let count = Math.ceil(held.length / 2); count > 0; count--) {
        const at = Math.floor(Math.random() * held.length);
        held[at]!();
        held[at] = held.at(-1)!;
        held.pop();
      }
    };
    setInterval(releaseHalf, 2).unref();
    return (message) => {
      receive(message.data);
      return new Promise<void>((resolve) => held.push(resolve));
    };
  },
}));

const nacks = largeWith(() => ({
  subscription: { retry: { minBackoffMs: 0, maxBackoffMs: 0 } },
  handler: (receive) => (message) => (Math.random() < 0.1 ? message.nack() : receive(message.data)),
}));

export const wide: Group = {
  name: 'wide',
  title: 'Other shapes of load',
  cases: [
    alone('body-10b', 'Bodies of 10 B', throughput(sdk(), TINY)),
    alone('attributes-10b', '10 B with 20 attributes', throughput(attributed, TINY)),
    alone('attributes', '1 KiB with 20 attributes', throughput(attributed, LARGE)),
    alone('follower', 'Through a follower', throughput(sdk({ pinned: true }), LARGE, { node: 1 })),
    alone('node-down', 'With one node down', nodeDown),
    alone('node-slow', 'With one node frozen nine tenths of the time', nodeSlow),
    alone('five-nodes', 'Five nodes', plain, [], wherry({ nodes: 5 })),
    alone(
      'slow-disk',
      'Disks that take 5 ms to sync (needs strace)',
      plain,
      [HALF_OF_LARGE, NO_ELECTION],
      wherry({ wrapper: SLOW_DISK.split(' ') }),
    ),
    alone('cold-drain', 'Draining 1,000,000 from disk beside publishes', coldDrain(1_000_000)),
    alone('random-acks', 'Acks in random order', randomAcks),
    alone('nacks', '10% nacks', nacks),
    {
      name: 'push-fast',
      title: 'Push to an endpoint that answers at once',
      entries: [
        entry('Wherry', wherry(), throughput(push(0), LARGE)),
        entry('A bare client', bare, barePosts(DEFAULTS.pushConcurrency)),
      ],
      targets: [
        {
          text: "speed over a bare client's",
          entry: 'Wherry',
          figure: 'rate',
          over: ['A bare client'],
          atLeast: 0.7,
        },
      ],
    },
    alone(
      'push-slow',
      'Push to an endpoint that takes 100 ms',
      throughput(push(100), { ...LARGE, window: 400 }),
    ),
  ],
};

export const operations: Group = {
  name: 'operations',
  title: 'Operations',
  cases: [
    alone('catalog', 'Creating, listing and deleting 10,000 subscriptions', catalog(10_000)),
    alone('catalog-policies', 'The same under 1,000 policies', catalog(10_000, 1000)),
    besideOld('seek', 'Seek over 1,000,000 messages', seek(1_000_000), [A_FIFTH]),
    besideOld('redrive', 'Redrive of 1,000,000 messages', redrive(1_000_000), [A_FIFTH]),
    alone(
      'list-queues',
      "10,000 queues by RabbitMQ's HTTP API: listed, given a policy, exported",
      listQueues(10_000),
      [{ text: 'seconds', figure: 'seconds', atMost: 1, minor: true }],
    ),
    alone(
      'search',
      'Search of 1,000,000 messages of 1 KiB by attribute and by text, and moving a tenth',
      search(1_000_000),
      [{ text: 'seconds', figure: 'seconds', atMost: 10, minor: true }],
    ),
    alone(
      'console',
      'Opening each page of the console, with 10,000 subscriptions (needs chromium)',
      consolePages(10_000),
      [{ text: 'slowest page, ms', figure: 'slowestPage', atMost: 1000, minor: true }],
      { ...wherry(), lacks: lacksChromium },
    ),
    alone('start-up', 'Start of a node, and of the command', startUp, [], wherry({ nodes: 1 })),
  ],
};
