import { z } from 'zod';
import type { Binding, Subscription, Topic } from '#gen/api';
import { messageOf, WherryError } from '../../../model/errors.js';
import {
  checkName,
  checkNamespace,
  DEFAULT_NAMESPACE,
  pathOf,
  type Ref,
} from '../../../model/names.js';
import { extrasFor } from './arguments.js';
import { precondition } from './errors.js';
import { bindingFor, builtInTopic, topicFor } from './exchanges.js';
import { tableFromJson } from './fields.js';
import { noteOverridden, QUEUE_ARGUMENTS } from './queue-equivalence.js';
import { subscriptionFor } from './queues.js';
import { namespaceOf } from './vhost.js';

export interface Converted {
  readonly topics: Topic[];
  readonly subscriptions: Subscription[];
  readonly bindings: Binding[];
  /** Each names something that was not carried over. */
  readonly notes: string[];
}

// Erlang writes an empty table as an empty list.
const table = z
  .union([z.record(z.string(), z.unknown()), z.tuple([]).transform(() => ({}))])
  .default({});
const named = z.object({ name: z.string(), vhost: z.string().optional() });
const declared = named.extend({
  durable: z.boolean().default(true),
  auto_delete: z.boolean().default(false),
  arguments: table,
});
const policy = named.extend({
  pattern: z.string(),
  'apply-to': z
    .enum(['all', 'exchanges', 'queues', 'classic_queues', 'quorum_queues', 'streams'])
    .default('all'),
  priority: z.number().default(0),
  definition: table,
});
const definitions = z.object({
  vhosts: z
    .array(
      named.extend({
        default_queue_type: z.string().optional(),
        limits: z.unknown().optional(),
        metadata: z.object({ default_queue_type: z.string().optional() }).optional(),
      }),
    )
    .default([]),
  queues: z.array(declared.extend({ type: z.string().optional() })).default([]),
  exchanges: z
    .array(declared.extend({ type: z.string(), internal: z.boolean().default(false) }))
    .default([]),
  bindings: z
    .array(
      z.object({
        vhost: z.string().optional(),
        source: z.string(),
        destination: z.string(),
        destination_type: z.enum(['queue', 'exchange']),
        routing_key: z.string().default(''),
        arguments: table,
      }),
    )
    .default([]),
  policies: z.array(policy).default([]),
  users: z.array(named).default([]),
  permissions: z.array(z.object({ user: z.string() })).default([]),
  topic_permissions: z.array(z.object({ user: z.string() })).default([]),
  parameters: z.array(named.extend({ component: z.string() })).default([]),
  global_parameters: z.array(named).default([]),
});

type Definitions = z.infer<typeof definitions>;
type Values = Record<string, unknown>;

/** Where a policy and an argument both set one of these, the lower counts. */
const LOWER_WINS = [
  'x-message-ttl',
  'x-expires',
  'x-max-length',
  'x-max-length-bytes',
  'x-delivery-limit',
];

export function isRabbitDefinitions(document: unknown): boolean {
  const keys = ['rabbit_version', 'rabbitmq_version', 'vhosts', 'queues', 'exchanges'];
  return typeof document === 'object' && document !== null && keys.some((key) => key in document);
}

/** Converts what `rabbitmqctl export_definitions` wrote. The export of one vhost goes to `namespace`. */
export function fromRabbitDefinitions(document: unknown, namespace = DEFAULT_NAMESPACE): Converted {
  const parsed = definitions.safeParse(document);
  if (!parsed.success) {
    throw new WherryError(
      'INVALID',
      `Invalid RabbitMQ definitions:\n${z.prettifyError(parsed.error)}`,
    );
  }
  return new Converter(parsed.data, namespace).convert();
}

class Converter {
  readonly #source: Definitions;
  readonly #namespace: string;
  readonly #topics = new Map<string, Topic>();
  readonly #subscriptions = new Map<string, Subscription>();
  readonly #bindings: Binding[] = [];
  readonly #notes: string[] = [];

  constructor(source: Definitions, namespace: string) {
    this.#source = source;
    this.#namespace = namespace;
  }

  convert(): Converted {
    const source = this.#source;
    source.policies = source.policies
      .filter(({ name, pattern }) => this.#attempt(`Policy "${name}"`, () => new RegExp(pattern)))
      .sort((a, b) => b.priority - a.priority);
    // The default exchange is no topic, and RabbitMQ's log and trace exchanges are its own affair.
    for (const exchange of source.exchanges.filter(
      ({ name }) => !/^$|^amq\.rabbitmq\./.test(name),
    )) {
      this.#attempt(`Exchange "${exchange.name}"`, () => this.#addExchange(exchange));
    }
    for (const queue of source.queues)
      this.#attempt(`Queue "${queue.name}"`, () => this.#addQueue(queue));
    for (const binding of source.bindings.filter((each) => each.source !== '')) {
      this.#attempt(`The binding from "${binding.source}" to "${binding.destination}"`, () =>
        this.#addBinding(binding),
      );
    }
    return {
      topics: [...this.#topics.values()],
      subscriptions: [...this.#subscriptions.values()],
      bindings: this.#bindings,
      notes: [...this.#notes, ...leftBehind(source)],
    };
  }

  #attempt(what: string, work: () => unknown): boolean {
    try {
      work();
      return true;
    } catch (error) {
      this.#notes.push(`${what} was left out: ${messageOf(error)}.`);
      return false;
    }
  }

  #ref(vhost: string | undefined, name: string): Ref {
    const ref = { namespace: vhost === undefined ? this.#namespace : namespaceOf(vhost), name };
    checkNamespace(ref.namespace);
    checkName('queue or exchange', name);
    return ref;
  }

  #policyFor(vhost: string | undefined, name: string, kinds: string[]): Values {
    const applies = (each: z.infer<typeof policy>): boolean =>
      each.vhost === vhost &&
      ['all', ...kinds].includes(each['apply-to']) &&
      new RegExp(each.pattern).test(name);
    return this.#source.policies.find(applies)?.definition ?? {};
  }

  #addExchange(exchange: Definitions['exchanges'][number]): void {
    const { vhost, name, auto_delete: autoDelete } = exchange;
    const ref = this.#ref(vhost, name);
    const topic = topicFor(
      ref,
      { ...exchange, autoDelete, arguments: tableFromJson(exchange.arguments) },
      'it',
    );
    const alternate = this.#policyFor(vhost, name, ['exchanges'])['alternate-exchange'];
    if (typeof alternate === 'string') topic.alternateTopic ||= alternate;
    this.#topics.set(pathOf(ref), topic);
  }

  #addQueue(queue: Definitions['queues'][number]): void {
    const { vhost, name, durable, auto_delete: autoDelete } = queue;
    const ref = this.#ref(vhost, name);
    const own: Values = { ...(queue.type && { 'x-queue-type': queue.type }), ...queue.arguments };
    const kind = own['x-queue-type'] === 'quorum' ? 'quorum_queues' : 'classic_queues';
    const merged = { ...own };
    for (const [key, value] of Object.entries(this.#policyFor(vhost, name, ['queues', kind]))) {
      const argument = `x-${key}`;
      const isLower = LOWER_WINS.includes(argument) && Number(value) < Number(own[argument]);
      if (argument in QUEUE_ARGUMENTS && (!(argument in own) || isLower)) merged[argument] = value;
    }
    const subscription = subscriptionFor(
      ref,
      { durable, autoDelete, exclusive: false, arguments: tableFromJson(merged) },
      'it',
    );
    // Clients declare it with its own arguments, and know nothing of the policy.
    subscription.extras = extrasFor(tableFromJson(own));
    subscription.extras = noteOverridden(subscription);
    this.#subscriptions.set(pathOf(ref), subscription);
  }

  #addBinding(binding: Definitions['bindings'][number]): void {
    const { vhost, destination, routing_key: key } = binding;
    const source = this.#topic(this.#ref(vhost, binding.source));
    const toQueue = binding.destination_type === 'queue';
    const ref = this.#ref(vhost, destination);
    if (!toQueue) this.#topic(ref);
    else if (!this.#subscriptions.has(pathOf(ref)))
      throw precondition(`there is no queue "${destination}"`);
    const target = toQueue ? { subscription: destination } : { targetTopic: destination };
    this.#bindings.push(bindingFor(source, target, key, tableFromJson(binding.arguments)));
  }

  /** An export leaves the built-in exchanges out. */
  #topic(ref: Ref): Topic {
    const topic = this.#topics.get(pathOf(ref)) ?? builtInTopic(ref);
    if (!topic) throw precondition(`there is no exchange "${ref.name}"`);
    this.#topics.set(pathOf(ref), topic);
    return topic;
  }
}

function leftBehind(source: Definitions): string[] {
  const holders = new Set(
    [...source.permissions, ...source.topic_permissions].map(({ user }) => user),
  );
  return [
    ...source.policies.flatMap(({ name, definition }) => [
      `Policy "${name}" was applied to the queues and exchanges in this file, and will not apply to later ones.`,
      ...Object.keys(definition)
        .filter((key) => key !== 'alternate-exchange' && !(`x-${key}` in QUEUE_ARGUMENTS))
        .map((key) => `Policy "${name}": "${key}" was left out.`),
    ]),
    ...source.vhosts
      .filter((vhost) =>
        ['quorum', 'stream'].includes(
          vhost.metadata?.default_queue_type ?? vhost.default_queue_type ?? '',
        ),
      )
      .map(({ name }) => `The default queue type of vhost "${name}" was left out.`),
    ...source.vhosts
      .filter(({ limits }) => Object.keys(limits ?? {}).length > 0)
      .map(({ name }) => `The limits of vhost "${name}" were left out.`),
    ...source.users.map(({ name }) => `User "${name}" was left out: add it with "wherry user".`),
    ...[...holders].map((user) => `The permissions of user "${user}" were left out.`),
    ...source.parameters.map(
      ({ component, name }) => `The ${component} parameter "${name}" was left out.`,
    ),
    ...source.global_parameters
      .filter(({ name }) => !['cluster_name', 'internal_cluster_id', 'cluster_tags'].includes(name))
      .map(({ name }) => `The global parameter "${name}" was left out.`),
  ];
}
