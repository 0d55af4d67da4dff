import { inParallel } from '../../cluster/harness/wait.js';
import type { Case, Group, Measure } from '../case.js';
import { sdk, subscriptionName } from '../drivers/sdk.js';
import { LARGE } from '../measures/sessions.js';
import { throughput } from '../measures/throughput.js';
import { wherry } from '../systems/wherry.js';
import { alone, HALF_OF_LARGE, largeWith, orderingKeys } from './common.js';

function feature(name: string, title: string, measure: Measure): Case {
  return alone(name, title, measure, [HALF_OF_LARGE]);
}

/** Each message has a routing key of its own, which matches one of the patterns. */
const patterns = largeWith((trial) => {
  const count = trial.scaled(10_000);
  const patternOf = (index: number): string =>
    [`orders.${index}.*`, `*.${index}.#`, `orders.${index}.#`][index % 3]!;
  return {
    topic: { kind: 'pattern' },
    key: () => patternOf(0),
    message: (sequence) => ({ routingKey: `orders.${sequence % count}.${sequence}` }),
    prepare: (client, topic) =>
      inParallel(count, 200, (index) =>
        client.bind({ topic, subscription: subscriptionName(topic), key: patternOf(index) }),
      ),
  };
});

export const features: Group = {
  name: 'features',
  title: 'The large load with each feature',
  cases: [
    feature('ordering-keys', '100,000 ordering keys', orderingKeys(100_000)),
    feature(
      'priorities',
      '10 priorities',
      largeWith(() => ({ message: (sequence) => ({ priority: sequence % 10 }) })),
    ),
    feature(
      'deduplication',
      'A deduplication id on every message',
      largeWith(() => ({ message: (sequence) => ({ deduplicationId: `id-${sequence}` }) })),
    ),
    feature(
      'exactly-once',
      'Exactly-once',
      largeWith(() => ({ subscription: { exactlyOnce: true } })),
    ),
    feature('patterns', 'Pattern routing among 10,000 bindings', patterns),
    alone(
      'tls',
      'TLS on every link, and a token',
      (trial) => throughput(sdk({ credentials: trial.cluster.local.clientOptions }), LARGE)(trial),
      [{ ...HALF_OF_LARGE, atLeast: 0.7 }],
      wherry({ secure: true }),
    ),
    alone(
      'encryption',
      'Encryption at rest',
      throughput(sdk(), LARGE),
      [{ ...HALF_OF_LARGE, atLeast: 0.85 }],
      wherry({ encrypt: true }),
    ),
  ],
};
