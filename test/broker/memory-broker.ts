import { EventEmitter } from 'node:events';
import { pino } from 'pino';
import { onTestFinished } from 'vitest';
import { Binding, Subscription, Topic } from '#gen/api';
import { OutboundBudget } from '../../src/net/limits/outbound-budget.js';
import { BrokerNode } from '../../src/broker/index.js';
import { FEATURE_LEVEL } from '../../src/model/feature-level.js';
import { TestMachine } from '../state/harness.js';

/** Applies each command a moment later, on a clock that the test moves. */
class MemoryReplica extends EventEmitter {
  session = 1;
  isLeader = true;
  spaceLow = false;
  congested = false;

  constructor(harness) {
    super();
    this.harness = harness;
  }

  get featureLevel() {
    return this.harness.featureLevel;
  }

  get machine() {
    return this.harness.machine;
  }

  async submit(command) {
    await new Promise(setImmediate);
    return this.harness.append([{ command, session: this.session }])[0];
  }

  async readBarrier() {}

  now() {
    return this.harness.time;
  }
}

/** The real broker and state machine with no consensus or disk, for what depends on exact times. */
export async function memoryBroker({
  featureLevel = FEATURE_LEVEL,
  migrations = [],
  tuning = {},
} = {}) {
  const machine = await TestMachine.start(tuning);
  machine.featureLevel = featureLevel;
  machine.append([{ start: 1 }]);
  const replica = new MemoryReplica(machine);
  const node = new BrokerNode({
    replica,
    logger: pino({ level: 'silent' }),
    pushFormat: () => undefined,
    refusesLoopback: false,
    pace: new OutboundBudget(),
    migrations,
  });
  const connect = (more) =>
    node.connect({ door: 'test', address: '', credentials: { kind: 'none' }, ...more });
  const broker = await connect();
  onTestFinished(() => node.close());
  await broker.createTopic(new Topic({ name: 't' }));
  const subscribe = async (name, settings = {}) =>
    (
      await broker.createSubscription(new Subscription({ name, ...settings }), {
        bindings: [new Binding({ topic: 't' })],
      })
    ).resource;
  const publish = (messages, more) =>
    broker.publish({
      to: 'topic',
      destination: { namespace: 'default', name: 't' },
      messages,
      ...more,
    });
  return { machine, replica, broker, connect, subscribe, publish };
}

export const textsOf = (deliveries) =>
  deliveries.map(({ message }) => Buffer.from(message.data).toString());
