import {
  connect,
  type Channel,
  type ConfirmChannel,
  type ConsumeMessage,
  type Options,
} from 'amqplib';
import { expect, onTestFinished, vi } from 'vitest';
import { uniqueName } from '../../../support/index.js';
import { PATIENCE, type Target } from './target.js';

/** A connection and a confirm channel that close with the test. */
export async function open(target: Target, path = '') {
  const connection = await connect(`amqp://127.0.0.1:${target.amqpPort}${path}`, { noDelay: true });
  const errors: Error[] = [];
  connection.on('error', (error) => errors.push(error));
  onTestFinished(() => connection.close().catch(() => {}));
  const newChannel = async () => (await connection.createConfirmChannel()).on('error', () => {});
  return { connection, errors, newChannel, channel: await newChannel() };
}

export async function declare(
  channel: Channel,
  args: object = {},
  options: Options.AssertQueue = {},
) {
  return (await channel.assertQueue(uniqueName('queue'), { arguments: args, ...options })).queue;
}

export async function declareExchange(
  channel: Channel,
  type: string,
  options?: Options.AssertExchange,
) {
  return (await channel.assertExchange(uniqueName('exchange'), type, options)).exchange;
}

export async function send(
  channel: ConfirmChannel,
  queue: string,
  bodies: string[],
  options?: Options.Publish,
) {
  for (const body of bodies) channel.sendToQueue(queue, Buffer.from(body), options);
  await channel.waitForConfirms();
}

/** amqplib encodes the methods of transactions, and has no calls for them. */
export function transact(channel: Channel, method: 'select' | 'commit') {
  const id = (90 << 16) | (method === 'select' ? 10 : 20);
  const caller = channel as Channel & { rpc(...args: unknown[]): Promise<unknown> };
  return caller.rpc(id, {}, id + 1);
}

export const numbered = (count: number) => Array.from({ length: count }, (_, index) => `${index}`);

export const bodiesOf = (messages: { content: Buffer }[]) =>
  messages.map(({ content }) => String(content));

/** Takes all that the queue holds. */
export async function drain(channel: Channel, queue: string) {
  const messages = [];
  for (let message; (message = await channel.get(queue, { noAck: true }));) messages.push(message);
  return bodiesOf(messages);
}

export function nextMessage(channel: Channel, queue: string, noAck = false) {
  return vi.waitFor(async () => {
    const message = await channel.get(queue, { noAck });
    if (!message) throw new Error(`${queue} is empty`);
    return message;
  }, PATIENCE);
}

export async function collect(channel: Channel, queue: string, options?: Options.Consume) {
  const messages: ConsumeMessage[] = [];
  const state = { cancelled: false };
  const { consumerTag } = await channel.consume(
    queue,
    (message) => (message ? messages.push(message) : (state.cancelled = true)),
    options,
  );
  const reach = async (count: number) => {
    await expect.poll(() => messages.length, PATIENCE).toBeGreaterThanOrEqual(count);
    return messages;
  };
  return { messages, state, consumerTag, reach };
}

export function expectReady(channel: Channel, queue: string, count: number) {
  return expect
    .poll(async () => (await channel.checkQueue(queue)).messageCount, PATIENCE)
    .toBe(count);
}

/** The error with which the broker closes a channel or connection. */
export function closure(emitter: {
  once(event: 'error', listener: (error: Error) => void): unknown;
}) {
  return new Promise<Error & { code: number }>((resolve) =>
    emitter.once('error', resolve as () => void),
  );
}
