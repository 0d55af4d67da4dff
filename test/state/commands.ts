import * as api from '#gen/api';
import * as proto from '#gen/state';
import * as settings from '../../src/broker/settings.js';
import { configOf } from '../../src/broker/consumer-config.js';
import { encodeSettlement } from '../../src/broker/write-encoding.js';
import { encodeCommand } from '../../src/state/command.js';
import { message, writeCommand } from './harness.js';

export const TOPICS = ['t1', 't2', 't3'];
export const SUBSCRIPTIONS = ['s1', 's2', 's3', 's4'];
/** Enough, with the others, to make a fan-out wide. */
export const AUDIENCE = Array.from({ length: 12 }, (_, at) => `a${at}`);
const SNAPSHOTS = ['n1', 'n2'];

/** Makes commands of every kind, sensible or not, from what one machine holds. */
export class Commands {
  grants = [];
  sessions = [1, 2];
  sequence = 0;

  constructor(machine, random) {
    Object.assign(this, { machine, ...random });
    const ignore = () => {};
    machine.state.observer = {
      granted: (_, grant) => this.granted(grant),
      consumerEnded: ignore,
      consumerSilent: ignore,
      queueChanged: ignore,
      commandArrived: ignore,
      documentChanged: ignore,
      entryApplied: ignore,
    };
  }

  /** Moves time on, applies one entry, and gives its steps. */
  append() {
    const { machine, pick, chance, below } = this;
    const steps =
      machine.log.length === 0
        ? this.sessions.map((start) => ({ start }))
        : Array.from({ length: 1 + below(3) }, () => this.step()).flat();
    machine.time += pick([0, 0, 1, 20, 150]);
    machine.term += Number(chance(0.01));
    for (const result of machine.append(steps)) if (result?.slots) this.granted(result);
    return steps;
  }

  /** What only level 2 knows. */
  newer = (fields) => (this.machine.featureLevel > 1 ? fields : {});

  maybe = (value, odds = 0.2) => (this.chance(odds) ? value : undefined);
  name = (names) => new proto.Name({ namespace: 'default', name: this.pick(names) });
  queue = () => this.pick([...this.machine.state.queues.values()]);
  encode = (name, body) => {
    const checkedId = Math.max(0, this.machine.state.meta.lastId - this.below(5));
    const { authority } = this.newer({
      authority: this.maybe(new proto.Authority({ checkedId, subjects: ['u'] })),
    });
    return encodeCommand(name, body, 1 + this.below(2), undefined, authority);
  };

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
        ...this.newer({ deduplicateByContent: maybe(true, 0.1), deduplicatePerKey: maybe(true) }),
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
        ...this.newer({
          maxMessageBytes: maybe(15, 0.1),
          consumerTimeoutMs: maybe(300),
          detached: maybe(true, 0.03),
          rotateKeys: maybe(true),
          retroactiveDelay: maybe(true, 0.5),
          deduplicateByContent: maybe(true, 0.1),
          deduplicateRouted: maybe(true),
          freeReturns: maybe(true),
        }),
        ackDeadlineMs: pick([1, 100, 100, 1000]),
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

  listener() {
    const name = this.pick(AUDIENCE);
    const given = this.chance(0.2)
      ? this.subscription(name)
      : new api.Subscription({ name, retentionMs: 500 });
    const binding = new api.Binding({ topic: 't1', subscription: name });
    return new proto.CreateSubscription({
      subscription: settings.completeSubscription(given),
      bindings: [settings.completeBinding(binding)],
      ...this.newer({ creator: 'u', creatorLimit: 11 }),
    });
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
      ...this.newer({ chain: maybe(`c${below(50)}`) }),
    };
  }

  settlement() {
    const { pick, chance, maybe, below } = this;
    const { name = 's1', deliveries = [] } = pick(this.grants.slice(-8)) ?? {};
    const action = pick([1, 1, 1, 2, 2, 3, 4, 5, 6, this.newer({ action: 7 }).action ?? 2]);
    return encodeSettlement({
      subscription: this.name([name]),
      action,
      deliveries: deliveries.filter(() => chance(0.7)),
      durationMs: maybe(below(500)),
      error: maybe('failed'),
    });
  }

  config(isPull = false) {
    const { maybe, below } = this;
    const lease = this.pick([{}, { owned: true }, { owned: true, leaseMs: Infinity }]);
    const config = configOf({
      maxMessages: 1 + below(40),
      maxBytes: 1 + below(3000),
      maxPerKey: 1 + below(4),
      priority: maybe(1),
      exclusive: maybe(true, 0.05),
      ...lease,
      ...this.newer({
        alternates: maybe(true),
        shared: isPull ? undefined : maybe({ id: 1, maxMessages: below(30) }, 0.5),
      }),
    });
    return Object.assign(config, this.newer({ probed: !isPull && this.chance(0.2) }));
  }

  consumer() {
    const queue = this.queue();
    return { queue: queue?.id, consumer: this.pick([...(queue?.consumers.keys() ?? [])]) };
  }

  updated(name, current, next, fixed) {
    if (!current) return this.encode('advance', new proto.Advance());
    for (const field of ['stamp', ...fixed]) next[field] = current[field];
    return this.encode(name, next);
  }

  get makers() {
    const { encode, name, pick, below, maybe, chance } = this;
    const { catalog, meta } = this.machine.state;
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
            new proto.Take({ subscription, config: this.config(true), requestId: maybe('r') }),
          ),
      ],
      [
        5,
        () =>
          encode(
            'attach',
            new proto.Attach({
              subscription,
              config: this.config(),
              handle: 1,
              resumedConsumer: maybe(this.consumer().consumer),
              lastLease: meta.lastLease - 2 * Math.sign(meta.lastLease >> 1),
            }),
          ),
      ],
      [1, () => encode('adjust', new proto.Adjust({ ...this.consumer(), config: this.config() }))],
      [
        3,
        () =>
          encode(
            'detach',
            new proto.Detach({
              ...this.consumer(),
              lastLease: below(meta.lastLease * 2),
              failLeases: chance(0.5),
            }),
          ),
      ],
      [1, () => encode('disconnect', new proto.Disconnect({ connections: [1 + below(2)] }))],
      [25, () => encode('advance', new proto.Advance({ queues: this.machine.dueQueues() }))],
      [5, () => encode('createTopic', this.topic(topic.name))],
      [
        1,
        () =>
          this.updated('updateTopic', catalog.findTopic(topic)?.settings, this.topic(topic.name), [
            'kind',
          ]),
      ],
      [0.4, () => encode('deleteTopic', new proto.Delete({ name: topic }))],
      [
        6,
        () =>
          encode(
            'createSubscription',
            new proto.CreateSubscription({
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
      [8, () => encode('createSubscription', this.listener())],
      [0.6, () => encode('deleteSubscription', new proto.Delete({ name: subscription }))],
      [8, () => encode('bind', this.binding())],
      [3, () => encode('unbind', this.binding())],
      [1, () => encode('purge', new proto.Purge({ subscription, keepLeased: chance(0.5) }))],
      [
        2,
        () =>
          encode(
            'seek',
            new proto.Seek({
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
            new proto.StartRedrive({
              subscription,
              targetSubscription: maybe(pick(SUBSCRIPTIONS)),
              maxPerSecond: maybe(50),
              scopes: [name(['*', 's1'])],
              ...this.newer({ failedOnly: maybe(true) }),
            }),
          ),
      ],
      [0.5, () => encode('cancelRedrive', subscription)],
      [2, () => encode('createSnapshot', snapshot)],
      [0.5, () => encode('deleteSnapshot', name(SNAPSHOTS))],
      [
        0.5,
        () =>
          encode(
            'setQuota',
            new api.Namespace({ name: 'default', maxBytes: pick([0, 0, 5000, 50_000]) }),
          ),
      ],
      [
        1,
        () =>
          encode(
            'putDocument',
            new proto.Document({
              namespace: 'default',
              kind: 'k',
              name: `d${below(9)}`,
              data: Buffer.from('d'),
              ...this.newer({ revokes: maybe(['u']) }),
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
      deliveries: slots.flatMap(({ position, count }) =>
        Array.from({ length: count }, (_, at) => ({
          subscriptionId: queue.id,
          lease,
          position: position + at,
        })),
      ),
    });
  }
}
