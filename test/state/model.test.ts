import { expect, test } from 'vitest';
import * as api from '#gen/api';
import { CreateSubscription, Name, Purge, Take } from '#gen/state';
import { completeBinding, completeSubscription, completeTopic } from '../../src/broker/settings.js';
import { configOf } from '../../src/broker/consumer-config.js';
import { viewOf } from '../../src/broker/views.js';
import { encodeSettlement } from '../../src/broker/write-encoding.js';
import { receiptsOf } from '../../src/model/messaging.js';
import { message, ref, seededRandom, TestMachine, writeCommand } from './harness.js';
import { NaiveModel } from './naive-model.js';

const TOPICS = { fan: 'fanout', dir: 'direct', pat: 'pattern', head: 'headers' };
const WORKERS = ['s1', 's2', 's3'];
const KEYS = ['', 'a', 'b', 'a.b', 'a.b.c'];
const PATTERNS = [...KEYS, '#', '*', 'a.*', '#.c', 'a.#.#'];

class Run {
  model = new NaiveModel();
  held = [];
  sent = 0;
  delivered = 0;

  constructor(real, random) {
    Object.assign(this, { real, random });
    for (const [name, kind] of Object.entries(TOPICS)) {
      const alternate = random.chance(0.3) ? random.pick(Object.keys(TOPICS)) : '';
      this.model.topics.set(name, { kind, alternate, windowMs: 2000 });
      const settings = {
        name,
        kind: api.TopicKind[`TOPIC_KIND_${kind.toUpperCase()}`],
        alternateTopic: alternate,
        deduplicationWindowMs: 2000,
      };
      real.run('createTopic', completeTopic(new api.Topic(settings)));
    }
    // A subscription with dead letters gets no time to live: the model leaves expiry at a plain drop.
    this.deadLettering = random.chance(0.5);
    for (const name of WORKERS) this.subscribe(name, this.randomSettings());
    this.subscribe('dead', { backoffMs: 0 });
    for (let count = 0; count < 8; count++) this.bind();
  }

  randomSettings() {
    const { chance, pick } = this.random;
    return {
      ordered: chance(0.5),
      ...pick([{}, {}, { exactlyOnce: true }, { atMostOnce: true }]),
      backoffMs: pick([0, 100]),
      maxAttempts: pick([undefined, 1, 3]),
      maxMessages: pick([undefined, undefined, 60]),
      deadLetters: this.deadLettering ? 'dead' : undefined,
    };
  }

  subscribe(name, settings) {
    const { ordered, exactlyOnce, atMostOnce, backoffMs, maxAttempts, maxMessages, deadLetters } =
      settings;
    this.model.subscriptions.set(name, { ...settings, messages: [] });
    const subscription = new api.Subscription({
      name,
      ordered,
      maxMessages,
      guarantee:
        api.Guarantee[
          `GUARANTEE_${exactlyOnce ? 'EXACTLY' : atMostOnce ? 'AT_MOST' : 'AT_LEAST'}_ONCE`
        ],
      retry: new api.RetryPolicy({ minBackoffMs: backoffMs, maxBackoffMs: 400 }),
      deadLetter: new api.DeadLetterPolicy({ subscription: deadLetters, maxAttempts }),
      isolateLastAttempt: false,
    });
    this.real.run(
      'createSubscription',
      new CreateSubscription({ subscription: completeSubscription(subscription) }),
    );
  }

  bind() {
    const { chance, pick } = this.random;
    const topic = pick(Object.keys(TOPICS));
    const target = chance(0.75)
      ? { subscription: pick(WORKERS) }
      : { targetTopic: pick(Object.keys(TOPICS)) };
    const binding = {
      topic,
      ...target,
      key: pick(topic === 'pat' ? PATTERNS : KEYS),
      colour: chance(0.25) ? 'red' : undefined,
    };
    const isNew = !this.model.bindings.some(
      (other) => JSON.stringify(other) === JSON.stringify(binding),
    );
    if (isNew) this.model.bindings.push(binding);
    expect(this.real.run('bind', toBinding(binding))).toBe(isNew);
  }

  unbind() {
    const [binding] = this.model.bindings.splice(this.random.below(this.model.bindings.length), 1);
    if (binding) expect(this.real.run('unbind', toBinding(binding))).toBe(true);
  }

  publish() {
    const { chance, pick, below } = this.random;
    const topic = pick(Object.keys(TOPICS));
    const plain = chance(0.3) && { routingKey: pick(KEYS) };
    const messages = Array.from({ length: 1 + below(chance(0.1) ? 150 : 6) }, () => ({
      text: `m${this.sent++}`,
      colour: pick(['red', 'blue']),
      ...(plain || {
        routingKey: pick(KEYS),
        orderingKey: pick(['', 'k1', 'k2', 'k3']),
        priority: pick([0, 0, 1, 9]),
        delayMs: pick([undefined, undefined, 300]),
        ttlMs: this.deadLettering ? undefined : pick([undefined, undefined, 900]),
        deduplicationId: chance(0.2) ? `d${below(6)}` : undefined,
      }),
    }));
    const encoded = messages.map(({ text, colour, ...rest }) =>
      message(text, { ...rest, attributes: { colour } }),
    );
    const command = writeCommand([{ to: 'topic', destination: ref(topic), messages: encoded }]);
    const [[result]] = this.real.append([{ command, session: 1 }]);
    const outcomes = receiptsOf(result, messages.length).map(({ outcome }) =>
      api.PublishOutcome[outcome].slice(16).toLowerCase(),
    );
    const refusedKeys = new Set();
    expect(outcomes).toEqual(messages.map((each) => this.model.publish(topic, each, refusedKeys)));
  }

  pull() {
    const { pick, below } = this.random;
    const [name, maxMessages, leaseMs] = [
      pick([...WORKERS, 'dead']),
      1 + below(12),
      pick([200, 1000]),
    ];
    const config = configOf({ maxMessages, leaseMs, maxBytes: 1e6 });
    const grant = this.real.run('take', new Take({ subscription: new Name(ref(name)), config }));
    const expected = this.model.pull(name, maxMessages, leaseMs);
    const got = (grant?.slots ?? []).map((slot) => [
      this.real.state.readMessage(slot).data.toString(),
      slot.attempts,
    ]);
    expect(got).toEqual(expected.map((each) => [each.message.text, each.attempt]));
    this.delivered += got.length;
    for (const [index, modelled] of expected.entries()) {
      this.held.push({
        name,
        modelled,
        subscriptionId: grant.queue.id,
        lease: grant.lease,
        position: grant.slots[index].position,
      });
    }
    this.held = this.held.slice(-30);
  }

  settle() {
    const { pick } = this.random;
    const delivery = pick(this.held);
    if (!delivery) return;
    const verb = pick(['ack', 'ack', 'ack', 'nack', 'nack', 'release', 'reject', 'extend']);
    const durationMs = verb === 'extend' ? pick([50, 3000]) : undefined;
    const action = api.Action[`ACTION_${verb.toUpperCase()}`];
    this.real.run(
      'settle',
      encodeSettlement({
        subscription: ref(delivery.name),
        action,
        deliveries: [delivery],
        durationMs,
      }),
    );
    this.model.settle(delivery.name, verb, delivery.modelled, durationMs);
  }

  tick() {
    const ms = this.random.pick([1, 50, 100, 250]);
    this.real.tick(ms);
    this.model.tick(ms);
  }

  purge() {
    const name = this.random.pick(WORKERS);
    const { count } = this.real.run('purge', new Purge({ subscription: new Name(ref(name)) }));
    this.real.tick(0);
    expect(count).toBe(this.model.subscriptions.get(name).messages.splice(0).length);
  }

  compareCounts() {
    for (const [name, subscription] of this.model.subscriptions) {
      const { backlogMessages, ready, leased, parked } = viewOf(
        this.real.state.catalog.subscription(ref(name)),
      ).stats;
      const { messages } = subscription;
      expect([name, backlogMessages, ready, leased, parked]).toEqual([
        name,
        messages.length,
        this.model.ready(subscription).length,
        messages.filter((each) => each.lease).length,
        messages.filter((each) => each.parked).length,
      ]);
    }
  }
}

function toBinding({ colour, ...rest }) {
  const filter =
    colour &&
    new api.Predicate({
      operator: api.Operator.OPERATOR_EQUALS,
      attribute: 'colour',
      value: colour,
    });
  return completeBinding(new api.Binding({ ...rest, filter }));
}

const STEPS = Object.entries({
  publish: 20,
  pull: 25,
  settle: 60,
  tick: 15,
  bind: 2,
  unbind: 1,
  purge: 1,
}).flatMap(([step, weight]) => Array.from({ length: weight }, () => step));

test.each(Array.from({ length: Number(process.env.MODEL_SEEDS ?? 25) }, (_, seed) => seed))(
  'seed %i delivers as the naive model does, through restarts',
  async (seed) => {
    const random = seededRandom(seed);
    const run = new Run(
      await TestMachine.start({
        cacheSlots: random.pick([50, 100_000]),
        indexedIds: random.pick([5, 100_000]),
      }),
      random,
    );
    for (let step = 0; step < 500; step++) {
      run[random.pick(STEPS)]();
      if (step % 5 === 0) run.compareCounts();
      if (random.chance(0.05)) run.real.checkpoint();
      if (random.chance(0.02)) await run.real.restart();
    }
    expect(run.delivered).toBeGreaterThan(0);
  },
);
