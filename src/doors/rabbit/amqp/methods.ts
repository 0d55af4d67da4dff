import type { Table } from '../core/table.js';

export interface ArgumentTypes {
  bit: boolean;
  u8: number;
  u16: number;
  u32: number;
  u64: number;
  text: string;
  bytes: Buffer;
  table: Table;
}

const TUNE = { channelMax: 'u16', frameMax: 'u32', heartbeat: 'u16' } as const;
const CLOSE = { replyCode: 'u16', replyText: 'text', classId: 'u16', methodId: 'u16' } as const;
const QUEUE = { ticket: 'u16', queue: 'text' } as const;
const EXCHANGE = { ticket: 'u16', exchange: 'text' } as const;
const ROUTE = { exchange: 'text', routingKey: 'text' } as const;
const TAIL = { noWait: 'bit', arguments: 'table' } as const;
const EXCHANGE_BIND = {
  ticket: 'u16',
  destination: 'text',
  source: 'text',
  routingKey: 'text',
  ...TAIL,
} as const;

/** Every method: its class id, its method id, and its arguments in wire order. */
export const METHODS = {
  'connection.start': [
    10,
    10,
    { major: 'u8', minor: 'u8', properties: 'table', mechanisms: 'bytes', locales: 'bytes' },
  ],
  'connection.start-ok': [
    10,
    11,
    { properties: 'table', mechanism: 'text', response: 'bytes', locale: 'text' },
  ],
  'connection.secure': [10, 20, { challenge: 'bytes' }],
  'connection.secure-ok': [10, 21, { response: 'bytes' }],
  'connection.tune': [10, 30, TUNE],
  'connection.tune-ok': [10, 31, TUNE],
  'connection.open': [10, 40, { vhost: 'text', capabilities: 'text', insist: 'bit' }],
  'connection.open-ok': [10, 41, { knownHosts: 'text' }],
  'connection.close': [10, 50, CLOSE],
  'connection.close-ok': [10, 51, {}],
  'connection.blocked': [10, 60, { reason: 'text' }],
  'connection.unblocked': [10, 61, {}],
  'connection.update-secret': [10, 70, { secret: 'bytes', reason: 'text' }],
  'connection.update-secret-ok': [10, 71, {}],
  'channel.open': [20, 10, { outOfBand: 'text' }],
  'channel.open-ok': [20, 11, { channelId: 'bytes' }],
  'channel.flow': [20, 20, { active: 'bit' }],
  'channel.flow-ok': [20, 21, { active: 'bit' }],
  'channel.close': [20, 40, CLOSE],
  'channel.close-ok': [20, 41, {}],
  'access.request': [
    30,
    10,
    { realm: 'text', exclusive: 'bit', passive: 'bit', active: 'bit', write: 'bit', read: 'bit' },
  ],
  'access.request-ok': [30, 11, { ticket: 'u16' }],
  'exchange.declare': [
    40,
    10,
    {
      ...EXCHANGE,
      type: 'text',
      passive: 'bit',
      durable: 'bit',
      autoDelete: 'bit',
      internal: 'bit',
      ...TAIL,
    },
  ],
  'exchange.declare-ok': [40, 11, {}],
  'exchange.delete': [40, 20, { ...EXCHANGE, ifUnused: 'bit', noWait: 'bit' }],
  'exchange.delete-ok': [40, 21, {}],
  'exchange.bind': [40, 30, EXCHANGE_BIND],
  'exchange.bind-ok': [40, 31, {}],
  'exchange.unbind': [40, 40, EXCHANGE_BIND],
  'exchange.unbind-ok': [40, 51, {}],
  'queue.declare': [
    50,
    10,
    { ...QUEUE, passive: 'bit', durable: 'bit', exclusive: 'bit', autoDelete: 'bit', ...TAIL },
  ],
  'queue.declare-ok': [50, 11, { queue: 'text', messageCount: 'u32', consumerCount: 'u32' }],
  'queue.bind': [50, 20, { ...QUEUE, ...ROUTE, ...TAIL }],
  'queue.bind-ok': [50, 21, {}],
  'queue.purge': [50, 30, { ...QUEUE, noWait: 'bit' }],
  'queue.purge-ok': [50, 31, { messageCount: 'u32' }],
  'queue.delete': [50, 40, { ...QUEUE, ifUnused: 'bit', ifEmpty: 'bit', noWait: 'bit' }],
  'queue.delete-ok': [50, 41, { messageCount: 'u32' }],
  'queue.unbind': [50, 50, { ...QUEUE, ...ROUTE, arguments: 'table' }],
  'queue.unbind-ok': [50, 51, {}],
  'basic.qos': [60, 10, { prefetchSize: 'u32', prefetchCount: 'u16', global: 'bit' }],
  'basic.qos-ok': [60, 11, {}],
  'basic.consume': [
    60,
    20,
    { ...QUEUE, consumerTag: 'text', noLocal: 'bit', noAck: 'bit', exclusive: 'bit', ...TAIL },
  ],
  'basic.consume-ok': [60, 21, { consumerTag: 'text' }],
  'basic.cancel': [60, 30, { consumerTag: 'text', noWait: 'bit' }],
  'basic.cancel-ok': [60, 31, { consumerTag: 'text' }],
  'basic.publish': [60, 40, { ticket: 'u16', ...ROUTE, mandatory: 'bit', immediate: 'bit' }],
  'basic.return': [60, 50, { replyCode: 'u16', replyText: 'text', ...ROUTE }],
  'basic.deliver': [
    60,
    60,
    { consumerTag: 'text', deliveryTag: 'u64', redelivered: 'bit', ...ROUTE },
  ],
  'basic.get': [60, 70, { ...QUEUE, noAck: 'bit' }],
  'basic.get-ok': [
    60,
    71,
    { deliveryTag: 'u64', redelivered: 'bit', ...ROUTE, messageCount: 'u32' },
  ],
  'basic.get-empty': [60, 72, { clusterId: 'text' }],
  'basic.ack': [60, 80, { deliveryTag: 'u64', multiple: 'bit' }],
  'basic.reject': [60, 90, { deliveryTag: 'u64', requeue: 'bit' }],
  'basic.recover-async': [60, 100, { requeue: 'bit' }],
  'basic.recover': [60, 110, { requeue: 'bit' }],
  'basic.recover-ok': [60, 111, {}],
  'basic.nack': [60, 120, { deliveryTag: 'u64', multiple: 'bit', requeue: 'bit' }],
  'confirm.select': [85, 10, { noWait: 'bit' }],
  'confirm.select-ok': [85, 11, {}],
  'tx.select': [90, 10, {}],
  'tx.select-ok': [90, 11, {}],
  'tx.commit': [90, 20, {}],
  'tx.commit-ok': [90, 21, {}],
  'tx.rollback': [90, 30, {}],
  'tx.rollback-ok': [90, 31, {}],
} as const satisfies Record<string, readonly [number, number, Record<string, keyof ArgumentTypes>]>;

export type MethodName = keyof typeof METHODS;

type Values<Spec> = {
  readonly [Key in keyof Spec]: ArgumentTypes[Spec[Key] & keyof ArgumentTypes];
};

export type Method<Name extends MethodName = MethodName> = {
  [Each in Name]: { readonly name: Each } & Values<(typeof METHODS)[Each][2]>;
}[Name];
