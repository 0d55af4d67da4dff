import { z } from 'zod';
import * as api from '#gen/api';
import { LIMITS } from '../model/limits.js';
import type { Method } from '../model/native.js';
import { checkIsName } from './admin.js';
import { peekedOf } from './consume/content.js';
import { clientInfo, consumerInfo } from './info.js';
import { toPredicate } from './settings/filter.js';
import { policyInfo, toPolicy } from './settings/policy.js';
import { CALL_OPTIONS, callOptions, only, parse, text } from './settings/schema.js';
import { MESSAGE_STATES } from './settings/words.js';
import type { Calls, Effect, Request, Response } from './transport/caller.js';
import { isUnknownCall } from './transport/format-1.js';
import type { CallOptions } from './types/messages.js';
import type { ChangedMessages, ConnectionInfo, Operator } from './types/operator.js';

const FIRST_PAGE_MESSAGES = 20;
const LIST_CONNECTIONS = only({ namespace: text, user: text, ...callOptions });
const CLOSE_CONNECTION = only({ reason: text, ...callOptions });

// An empty text would test nothing, and so choose every message.
const wanted = z.string().min(1, 'it must not be empty');
const SELECTOR = only({
  id: z.union([wanted, z.array(wanted).min(1)], 'expected an id, or a list of them').optional(),
  state: z.enum(MESSAGE_STATES.all).optional(),
  attributes: z.record(z.string(), z.string()).optional(),
  filter: z.unknown().optional(),
  source: wanted.optional(),
  text: wanted.optional(),
  error: wanted.optional(),
  routingKey: wanted.optional(),
  orderingKey: wanted.optional(),
  correlationId: wanted.optional(),
  since: z.date().optional(),
  before: z.date().optional(),
});

export function createOperator(caller: Calls, namespace: string): Operator {
  const call = <Name extends Method>(
    method: Name,
    effect: Effect,
    request: Request<Name>,
    { timeoutMs, signal }: CallOptions,
  ): Promise<Response<Name>> =>
    caller.call(['OperatorService', method, effect], request, { timeoutMs, signal });

  const change = async (
    subscription: string,
    given: unknown,
    action: Pick<Request<'ChangeMessages'>, 'change' | 'targetSubscription'>,
    options: unknown,
  ): Promise<ChangedMessages> => {
    const request = { ...searchOf(namespace, subscription, given), ...action };
    const total = { changed: 0, skipped: 0 };
    do {
      // What has been changed has left its place, so a step can be repeated.
      const step = await call('ChangeMessages', 'repeatable', request, plain(options));
      total.changed += step.changed;
      total.skipped += step.skipped;
      request.pageToken = step.nextPageToken;
    } while (request.pageToken !== '');
    return total;
  };

  return {
    async setPolicy(name, settings, options) {
      const policy = toPolicy(settings, `Policy "${name}"`);
      Object.assign(policy, { namespace, name: checkIsName(name) });
      return (await call('SetPolicy', 'repeatable', { policy }, plain(options))).created;
    },
    async listPolicies(options) {
      try {
        const { policies } = await call('ListPolicies', 'read', { namespace }, plain(options));
        return policies.map(policyInfo);
      } catch (error) {
        // A cluster has none until its last node is upgraded.
        if (isUnknownCall(error)) return [];
        throw error;
      }
    },
    async deletePolicy(name, options) {
      await call('DeletePolicy', 'once', { namespace, name: checkIsName(name) }, plain(options));
    },
    async listConnections(given) {
      const options = parse(LIST_CONNECTIONS, given, 'listConnections');
      const connections: ConnectionInfo[] = [];
      const unreachable = new Set<string>();
      let pageToken = '';
      do {
        const page = await call('ListConnections', 'read', { ...options, pageToken }, options);
        connections.push(...page.connections.map(connectionInfo));
        for (const node of page.unreachableNodes) unreachable.add(node);
        pageToken = page.nextPageToken;
      } while (pageToken !== '');
      return { connections, unreachableNodes: [...unreachable] };
    },
    async closeConnection(id, given) {
      const options = parse(CLOSE_CONNECTION, given, 'closeConnection');
      await call('CloseConnection', 'once', { id: checkIsName(id), ...options }, options);
    },
    async *findMessages(subscription, given, options) {
      const request = {
        ...searchOf(namespace, subscription, given),
        maxMessages: FIRST_PAGE_MESSAGES,
      };
      do {
        const page = await call('FindMessages', 'read', request, plain(options));
        yield* page.messages.map(peekedOf);
        request.pageToken = page.nextPageToken;
        request.maxMessages = Math.min(4 * request.maxMessages, LIMITS.pageSize);
      } while (request.pageToken !== '');
    },
    redriveMessages: (name, selector, options) =>
      change(name, selector, { change: api.MessageChange.MESSAGE_CHANGE_REDRIVE }, options),
    moveMessages: async (name, selector, target, options) =>
      change(
        name,
        selector,
        { change: api.MessageChange.MESSAGE_CHANGE_MOVE, targetSubscription: checkIsName(target) },
        options,
      ),
    deleteMessages: (name, selector, options) =>
      change(name, selector, { change: api.MessageChange.MESSAGE_CHANGE_DELETE }, options),
  };
}

function plain(options: unknown): CallOptions {
  return parse(CALL_OPTIONS, options, 'Options');
}

function searchOf(
  namespace: string,
  subscription: string,
  given: unknown,
): { namespace: string; subscription: string; selector: api.MessageSelector; pageToken: string } {
  const { id, state, attributes, filter, since, before, ...texts } = parse(
    SELECTOR,
    given,
    'Selector',
  );
  const all = [
    ...Object.entries(attributes ?? {}).map(([attribute, equals]) => ({ attribute, equals })),
    ...(filter === undefined ? [] : [filter]),
  ];
  const selector = new api.MessageSelector({
    ...texts,
    ids: [id ?? []].flat(),
    state: MESSAGE_STATES.valueFor(state),
    filter: all.length > 0 ? toPredicate(all.length > 1 ? { all } : all[0], 'Selector') : null,
    sinceTime: since && Math.max(1, since.getTime()),
    beforeTime: before && Math.max(1, before.getTime()),
  });
  return { namespace, subscription: checkIsName(subscription), selector, pageToken: '' };
}

function connectionInfo(info: api.ConnectionInfo): ConnectionInfo {
  const { client, node, namespace, connectTime, consumers, leased } = info;
  return {
    ...clientInfo(client!),
    node,
    namespace,
    connectTime: new Date(connectTime),
    consumers: consumers.map((each) => ({
      namespace: each.namespace,
      subscription: each.subscription,
      ...consumerInfo(each.consumer!),
    })),
    leased,
  };
}
