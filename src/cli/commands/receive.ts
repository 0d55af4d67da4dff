import { randomUUID } from 'node:crypto';
import { type Command, Option } from 'commander';
import type { Client } from '../../client/types/client.js';
import type { Message } from '../../client/types/messages.js';
import type { SubscriptionOptions } from '../../client/types/settings.js';
import { WherryError } from '../../model/errors.js';
import { duration, wholeNumber } from '../../input/values.js';
import { BATCH_MAX, MessagePrinter } from '../message-printer.js';
import { messageLines } from '../messages.js';
import { option } from '../options.js';
import { count, note, write } from '../output.js';
import { clientAction, type ActionContext } from '../client-action.js';
import { interruption, whenAborted } from '../signals.js';
import { addMatchOptions, matchFrom, type MatchOptions } from './binding.js';

/** Renewed for as long as the reader takes. */
const LEASE_MS = 30_000;
const OUTPUT_HELP = `
Each message is one line: its exact bytes in a pipe or file, escaped text on a terminal, or with
--json an object. It is acked once it has been written or, in a pipe, once the reader has taken it;
the rest is handed back. To look without acking, use "wherry subscription peek".`;

/** Whoever watches must never hold up the topic's publishers, or leave a backlog behind. */
const WATCHER: SubscriptionOptions = {
  exclusive: true,
  maxMessages: 100_000,
  maxBytes: 256 * 1024 * 1024,
  overflow: 'drop-oldest',
};

interface PullOptions {
  readonly max: number;
  readonly all?: boolean;
  readonly wait: number;
}

interface TailOptions extends MatchOptions {
  readonly topic?: string;
}

export function addReceiveCommands(program: Command): void {
  program
    .command('pull <subscription>')
    .description('print waiting messages, ack them, and exit')
    .addOption(option('--max <count>', 'no more than this', wholeNumber(1)).default(10))
    .addOption(new Option('--all', 'go on until none has come for --wait').conflicts('max'))
    .addOption(
      option('--wait <duration>', 'how long to wait for one', duration).default(1000, '1s'),
    )
    .addHelpText('after', OUTPUT_HELP)
    .action(pull);
  const tailing = program
    .command('tail [subscription]')
    .description('print and ack messages as they come, until Ctrl-C')
    .option('--topic <name>', 'watch a topic instead, taking nothing from its subscriptions');
  addMatchOptions(tailing).addHelpText('after', OUTPUT_HELP).action(tail);
}

const pull = clientAction<PullOptions>(async ({ client, options }, name) => {
  const signal = interruption();
  const max = options.all ? Infinity : options.max;
  const printer = new MessagePrinter(options.json, signal);
  let pulled = 0;
  while (pulled < max && !signal.aborted) {
    const maxMessages = Math.min(printer.batchSize, max - pulled);
    const waitMs = pulled === 0 || options.all ? options.wait : 0;
    const terms = { maxMessages, maxPerKey: maxMessages, leaseMs: LEASE_MS };
    const messages = await client.pull(name, { ...terms, waitMs, signal }).catch((error) => {
      if (signal.aborted) return [];
      throw error;
    });
    if (messages.length === 0) break;
    await whileLeased(messages, printer.print(messages)).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
    pulled += messages.length;
  }
  if (signal.aborted) process.exitCode = signal.reason as number;
  else if (pulled === 0) note('No messages.');
});

async function whileLeased(messages: readonly Message[], work: Promise<void>): Promise<void> {
  const renew = (): unknown => Promise.allSettled(messages.map((message) => message.extend()));
  const timer = setInterval(renew, LEASE_MS / 3);
  await work.finally(() => clearInterval(timer));
}

const tail = clientAction<TailOptions, [string?]>(async (context, subscription) => {
  const { client, options } = context;
  const signal = interruption();
  const interrupted = whenAborted(signal);
  if ((subscription === undefined) === (options.topic === undefined)) {
    throw new WherryError('INVALID', 'Name either a subscription, or a topic with --topic.');
  }
  const create = await watcherOf(context);
  let onFailure: (error: unknown) => void;
  const failed = new Promise<never>((_, reject) => (onFailure = reject));
  const name = subscription ?? `tail-${randomUUID()}`;
  const found = subscription === undefined ? undefined : await client.getSubscription(subscription);
  const printer = new MessagePrinter(options.json, signal, found?.settings.ordered);
  const take = async (messages: Message[]): Promise<void> => {
    const { batchSize } = printer;
    await printer.print(messages, onFailure);
    if (printer.batchSize !== batchSize) consumer.setMaxInFlight(2 * printer.batchSize);
  };
  // A watcher's messages are copies of its own, so nothing is lost with those that go unread.
  const watch = (messages: Message[]): Promise<void> =>
    write(messageLines(messages, options.json)).catch(onFailure);
  const consumer = client.consumeBatches(name, create ? watch : take, {
    maxInFlight: 2 * (create ? BATCH_MAX : printer.batchSize),
    maxBatchSize: BATCH_MAX,
    maxExtensionMs: Infinity,
    create,
    onError: () => {},
  });
  try {
    await Promise.race([consumer.ready, interrupted]);
    note('Waiting for messages. Ctrl-C stops.');
    await Promise.race([consumer.closed, failed, interrupted]);
    if (create) await reportSkipped(client, name);
  } finally {
    await consumer.close({ timeoutMs: 5000 });
  }
});

async function reportSkipped(client: Client, name: string): Promise<void> {
  const found = await client.describeSubscription(name, { timeoutMs: 1000 }).catch(() => undefined);
  const skipped = Object.values(found?.stats.totals.dropped ?? {}).reduce((a, b) => a + b, 0);
  if (skipped > 0) note(`It fell behind, and skipped ${count(skipped, 'message')}.`);
}

async function watcherOf({
  client,
  options,
}: ActionContext<TailOptions>): Promise<SubscriptionOptions | undefined> {
  const { topic } = options;
  const { key, filter } = await matchFrom(options);
  if (topic === undefined) {
    if (key === undefined && !filter) return undefined;
    throw new WherryError('INVALID', '--key, --where and --filter need --topic.');
  }
  const { kind } = (await client.getTopic(topic)).settings;
  if (kind === 'direct' && key === undefined) {
    throw new WherryError('INVALID', `${topic} is a direct topic: name a routing key with --key.`);
  }
  return { ...WATCHER, topic, key: key ?? (kind === 'pattern' ? '#' : undefined), filter };
}
