import { expect, test } from 'vitest';
import * as api from '#gen/api';
import * as state from '#gen/state';
import * as settings from '../../src/broker/settings.js';
import { termsOf } from '../../src/broker/terms.js';
import { encodeSettlement } from '../../src/broker/write-encoding.js';
import {
  ANY_STATE,
  BLOCKED,
  DELAYED,
  LEASED,
  only,
  READY,
  WITH_BODY,
} from '../../src/state/backlog/slot.js';
import { encodeCommand } from '../../src/state/command.js';
import { message, seededRandom, TestMachine, writeCommand } from './harness.js';

const TOPICS = ['t1', 't2', 't3'];
const SUBSCRIPTIONS = ['s1', 's2', 's3', 's4'];
const SNAPSHOTS = ['n1', 'n2'];

/** Makes commands of every kind, sensible or not, from what one machine holds. */
class Commands {
  grants = [];
  sessions = [1, 2];
  sequence = 0;

  constructor(machine, random) {
    Object.assign(this, { machine, ...random });
  }

  maybe = (value, odds = 0.2) => (this.chance(odds) ? value : undefined);
  name = (names) => new state.Name({ namespace: 'default', name: this.pick(names) });
  queue = () => this.pick([...this.machine.world.queues.values()]);
  encode = (name, body) => encodeCommand(name, body, 1 + this.below(2));

  topic(name) {
    const { maybe, below, pick } = this;
    const given = {
      name,
      kind: 1 + below(4),
      retentionMs: maybe(5000, 0.5),
      alternateTopic: maybe(pick(TOPICS)),
    };
    return settings.completeTopic(
      new api.Topic({
        ...given,
        autoDelete: maybe(true, 0.1),
        transient: maybe(true),
        deduplicationWindowMs: pick([500, 3000]),
      }),
    );
  }

  subscription(name) {
    const { maybe, below, pick } = this;
    const target = pick([
      {},
      { topic: pick(TOPICS) },
      { subscription: pick(SUBSCRIPTIONS) },
      { byRoutingKey: true },
    ]);
    const flags = [
      'rewindKeys',
      'singleActiveConsumer',
      'autoDelete',
      'transient',
      'discardFailed',
    ].map((flag) => [flag, maybe(true)]);
    return settings.completeSubscription(
      new api.Subscription({
        name,
        ...Object.fromEntries(flags),
        ...pick([{}, {}, { retentionMs: 4000 }, { retentionMs: 4000, retainAcked: true }]),
        ackDeadlineMs: pick([100, 1000]),
        guarantee: below(4),
        overflow: below(4),
        ordered: maybe(true, 0.5),
        exclusive: maybe(true, 0.05),
        paused: maybe(true, 0.05),
        idleExpiryMs: maybe(3000, 0.1),
        delayMs: maybe(100),
        messageTtlMs: maybe(pick([0, 700])),
        maxMessages: maybe(below(100)),
        maxBytes: maybe(below(1000), 0.1),
        maxDeliveriesPerSecond: maybe(200, 0.1),
        deadLetter: maybe(
          new api.DeadLetterPolicy({
            ...target,
            maxAttempts: below(4),
            routingKey: maybe(pick(SUBSCRIPTIONS)),
          }),
          0.6,
        ),
      }),
    );
  }

  binding() {
    const { maybe, pick, chance } = this;
    const target = chance(0.8)
      ? { subscription: pick(SUBSCRIPTIONS) }
      : { targetTopic: pick(TOPICS) };
    const filter = maybe(
      new api.Predicate({ operator: api.Operator.OPERATOR_EXISTS, attribute: 'a' }),
    );
    return settings.completeBinding(
      new api.Binding({
        topic: pick(TOPICS),
        ...target,
        key: pick(['s1', '#', '']),
        filter,
        name: maybe('named'),
      }),
    );
  }

  publish() {
    const { maybe, pick, below, chance } = this;
    const plain = chance(0.4);
    const more = () => ({
      routingKey: pick(['', 's1', 's2']),
      orderingKey: maybe(`k${below(5)}`, 0.7),
      priority: maybe(below(3)),
      delayMs: maybe(300),
      ttlMs: maybe(500),
      deduplicationId: maybe(`d${below(900)}`),
    });
    const messages = Array.from({ length: below(chance(0.1) ? 400 : 10) }, () =>
      message('x'.repeat(below(20)), { attributes: maybe({ a: '\ud800' }), ...(!plain && more()) }),
    );
    const to = pick(['topic', 'subscription']);
    return {
      to,
      destination: this.name(to === 'topic' ? TOPICS : SUBSCRIPTIONS),
      messages,
      keepPartial: chance(0.3),
    };
  }

  settlement() {
    const { pick, chance, maybe, below } = this;
    const { name = 's1', deliveries = [] } = pick(this.grants.slice(-8)) ?? {};
    const action = pick([1, 1, 1, 2, 2, 3, 4, 5, 6]);
    return encodeSettlement({
      subscription: this.name([name]),
      action,
      deliveries: deliveries.filter(() => chance(0.7)),
      durationMs: maybe(below(500)),
      error: maybe('failed'),
    });
  }

  terms() {
    const { maybe, below } = this;
    const lease = this.pick([{}, { owned: true }, { owned: true, leaseMs: Infinity }]);
    return termsOf({
      maxMessages: 1 + below(40),
      maxBytes: 1 + below(3000),
      maxPerKey: 1 + below(4),
      priority: maybe(1),
      exclusive: maybe(true, 0.05),
      ...lease,
    });
  }

  consumer() {
    const queue = this.queue();
    return { queue: queue?.id, consumer: this.pick([...(queue?.consumers.keys() ?? [])]) };
  }

  updated(name, current, next, fixed) {
    if (!current) return this.encode('advance', new state.Advance());
    for (const field of ['stamp', ...fixed]) next[field] = current[field];
    return this.encode(name, next);
  }

  get makers() {
    const { encode, name, pick, below, maybe, chance } = this;
    const { catalog, meta } = this.machine.world;
    const subscription = name(SUBSCRIPTIONS);
    const topic = name(TOPICS);
    const snapshot = settings.completeSnapshot(
      new api.Snapshot({
        name: pick(SNAPSHOTS),
        subscription: subscription.name,
        lifetimeMs: 8000,
      }),
    );
    const time = this.machine.time - below(5000);
    const numbered = () => ({
      publisher: 'p',
      sequence: Math.max(1, (this.sequence += pick([0, 1, 1]))),
      confirmed: Math.max(0, this.sequence - 3),
    });
    return [
      [30, () => writeCommand([this.publish()], chance(0.3) ? numbered() : {})],
      [
        3,
        () =>
          writeCommand([this.publish(), this.publish()], {
            atomic: true,
            settlements: [this.settlement()],
          }),
      ],
      [45, () => encode('settle', this.settlement())],
      [
        12,
        () =>
          encode(
            'take',
            new state.Take({ subscription, terms: this.terms(), requestId: maybe('r') }),
          ),
      ],
      [
        5,
        () =>
          encode(
            'attach',
            new state.Attach({
              subscription,
              terms: this.terms(),
              handle: 1,
              resumedConsumer: maybe(this.consumer().consumer),
              lastLease: meta.lastLease - 2 * Math.sign(meta.lastLease >> 1),
            }),
          ),
      ],
      [1, () => encode('adjust', new state.Adjust({ ...this.consumer(), terms: this.terms() }))],
      [
        3,
        () =>
          encode(
            'detach',
            new state.Detach({
              ...this.consumer(),
              lastLease: below(meta.lastLease * 2),
              failLeases: chance(0.5),
            }),
          ),
      ],
      [1, () => encode('disconnect', new state.Disconnect({ connections: [1 + below(2)] }))],
      [25, () => encode('advance', new state.Advance({ queues: this.machine.dueQueues() }))],
      [5, () => encode('createTopic', this.topic(topic.name))],
      [
        1,
        () =>
          this.updated('updateTopic', catalog.findTopic(topic)?.settings, this.topic(topic.name), [
            'kind',
          ]),
      ],
      [0.4, () => encode('deleteTopic', new state.Delete({ name: topic }))],
      [
        6,
        () =>
          encode(
            'createSubscription',
            new state.CreateSubscription({
              subscription: this.subscription(subscription.name),
              startTime: maybe(time),
            }),
          ),
      ],
      [
        2,
        () =>
          this.updated(
            'updateSubscription',
            catalog.findSubscription(subscription)?.settings,
            this.subscription(subscription.name),
            ['ordered', 'exclusive'],
          ),
      ],
      [0.6, () => encode('deleteSubscription', new state.Delete({ name: subscription }))],
      [8, () => encode('bind', this.binding())],
      [3, () => encode('unbind', this.binding())],
      [1, () => encode('purge', new state.Purge({ subscription, keepLeased: chance(0.5) }))],
      [
        2,
        () =>
          encode(
            'seek',
            new state.Seek({
              subscription,
              ...(chance(0.5) ? { time } : { snapshot: name(SNAPSHOTS) }),
            }),
          ),
      ],
      [
        2,
        () =>
          encode(
            'startRedrive',
            new state.StartRedrive({
              subscription,
              targetSubscription: maybe(pick(SUBSCRIPTIONS)),
              maxPerSecond: maybe(50),
              scopes: [name(['*', 's1'])],
            }),
          ),
      ],
      [0.5, () => encode('cancelRedrive', subscription)],
      [2, () => encode('createSnapshot', snapshot)],
      [0.5, () => encode('deleteSnapshot', name(SNAPSHOTS))],
      [
        0.5,
        () =>
          encode('setQuota', new api.Namespace({ name: 'default', maxBytes: pick([0, 0, 5000]) })),
      ],
      [
        1,
        () =>
          encode(
            'putDocument',
            new state.Document({
              namespace: 'default',
              kind: 'k',
              name: `d${below(9)}`,
              data: Buffer.from('d'),
            }),
          ),
      ],
    ];
  }

  step() {
    const { makers, sessions } = this;
    if (this.chance(0.01)) {
      sessions.push(sessions.at(-1) + 1);
      return [{ end: sessions.shift() }, { start: sessions.at(-1) }];
    }
    let left = this.below(10 * makers.reduce((sum, [weight]) => sum + weight, 0)) / 10;
    const [, make] = makers.find(([weight]) => (left -= weight) < 0) ?? makers[0];
    return [{ command: make(), session: this.pick(sessions) }];
  }

  granted({ queue, lease, slots }) {
    this.grants.push({
      name: queue.settings.name || 's1',
      deliveries: slots.map(({ position }) => ({ subscriptionId: queue.id, lease, position })),
    });
  }
}

/** What is wrong with a machine's books, checked against its slots. */
function discrepancies({ world, pins }) {
  const problems = [];
  const references = new Map();
  for (const queue of world.queues.values()) {
    const { backlog } = queue;
    const slots = backlog.find(ANY_STATE, 0, Infinity);
    const lastOfKey = new Map();
    for (let each = 1; each <= 8; each++) {
      if (slots.filter((slot) => slot.state === each).length !== backlog.count(only(each)))
        problems.push(`count of state ${each}`);
    }
    for (const slot of slots) {
      if (slot.isIn(WITH_BODY)) references.set(slot.entry, (references.get(slot.entry) ?? 0) + 1);
      const before = slot.key === '' ? undefined : lastOfKey.get(slot.key);
      if (slot.previous !== (before ? slot.position - before.position : 0))
        problems.push('key chain');
      if (
        queue.isSubscription &&
        (before ? slot.state === READY || slot.state === DELAYED : slot.state === BLOCKED)
      )
        problems.push('key head');
      if (slot.attempts < 0) problems.push('attempts');
      lastOfKey.set(slot.key, slot);
    }
    for (const { id, messages } of queue.consumers.values()) {
      if (slots.filter((slot) => slot.state === LEASED && slot.holder === id).length !== messages)
        problems.push('credit');
    }
  }
  for (const { lanes, fanOuts } of world.waitlist.tenants.values()) {
    const commands = [...lanes].flatMap((lane) => lane.commands.map(({ row }) => row));
    for (const { entry } of [...commands, ...[...fanOuts.values()].flatMap(({ copies }) => copies)])
      references.set(entry, (references.get(entry) ?? 0) + 1);
  }
  if (
    references.size !== pins.size ||
    [...pins].some(([entry, count]) => references.get(entry) !== count)
  )
    problems.push('pins');
  return problems;
}

const contentOf = ({ rows, pins }) => ({
  rows: Object.fromEntries([...rows].map(([key, bytes]) => [key, bytes.toString('hex')])),
  pins: Object.fromEntries(pins),
});

test.each(Array.from({ length: Number(process.env.MODEL_SEEDS ?? 20) }, (_, seed) => seed))(
  'seed %i: restarts and a tiny cache end in the same rows as one straight run, and deleting all leaves nothing',
  async (seed) => {
    const random = seededRandom(seed);
    const stepBudget = random.pick([40, 16_384]);
    const shared = { stepBudget, indexedIds: random.pick([20, 300, 100_000]) };
    const straight = await TestMachine.start(shared);
    const restarted = await TestMachine.start({ ...shared, cacheSlots: random.pick([1, 300]) });
    const commands = new Commands(straight, random);
    const ignore = () => {};
    straight.world.observer = {
      granted: (_, grant) => commands.granted(grant),
      consumerEnded: ignore,
      consumerSilent: ignore,
      queueChanged: ignore,
      documentChanged: ignore,
      entryApplied: ignore,
    };
    for (const machine of [straight, restarted]) machine.append([{ start: 1 }, { start: 2 }]);
    for (let entry = 0; entry < 500; entry++) {
      const steps = Array.from({ length: 1 + random.below(3) }, () => commands.step()).flat();
      restarted.time = straight.time += random.pick([0, 0, 1, 20, 150]);
      restarted.term = straight.term += Number(random.chance(0.01));
      for (const result of straight.append(steps)) if (result?.slots) commands.granted(result);
      restarted.append(steps);
      if (random.chance(0.1)) restarted.checkpoint();
      if (random.chance(0.03)) await restarted.restart();
      if (entry % 20 === 0) expect(discrepancies(straight)).toEqual([]);
    }
    for (const machine of [straight, restarted]) machine.checkpoint();
    expect(contentOf(restarted)).toEqual(contentOf(straight));
    expect(straight.world.meta.lastLease).toBeGreaterThan(0);

    restarted.append(commands.sessions.map((end) => ({ end })));
    restarted.tick(0);
    for (const [command, names] of [
      ['deleteSubscription', SUBSCRIPTIONS],
      ['deleteTopic', TOPICS],
    ]) {
      for (const name of names)
        restarted.run(command, new state.Delete({ name: commands.name([name]) }));
    }
    restarted.tick(86_400_000);
    restarted.checkpoint();
    expect([...restarted.rows.keys()].filter((key) => !/^q\/[mgde]/.test(key))).toEqual([]);
    expect(restarted.pins.size).toBe(0);
    expect(restarted.world.catalog.spaces.get('default')?.messageBytes ?? 0).toBe(0);
    expect(restarted.world.catalog.spaces.get('default')?.settingsBytes ?? 0).toBe(0);
  },
);
