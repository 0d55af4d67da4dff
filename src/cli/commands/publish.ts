import { createReadStream, statSync } from 'node:fs';
import { addAbortSignal, type Readable } from 'node:stream';
import { type Command, Option } from 'commander';
import type { Body, MessageOptions, PublishReceipt } from '../../client/types/messages.js';
import { messageOf, WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { duration, wholeNumber } from '../../input/values.js';
import { type Line, readLines } from '../lines.js';
import { nameAndValue, option, repeated, time } from '../options.js';
import { count, note, Progress } from '../output.js';
import { clientAction, type ActionContext } from '../client-action.js';
import { interruption } from '../signals.js';

interface PublishOptions extends Omit<MessageOptions, 'attributes' | 'delayMs' | 'ttlMs'> {
  readonly subscription?: boolean;
  readonly file?: string;
  readonly whole?: boolean;
  readonly encoding?: string;
  readonly attribute?: [string, string][];
  readonly delay?: number;
  readonly ttl?: number;
}

type Publishing = ActionContext<PublishOptions>;

const EXAMPLES = `
Examples:
  wherry publish orders '{"id": 7}' --attribute region=eu
  wherry publish orders --file orders.jsonl     one message for each line that is not blank
  tail -f app.log | wherry publish logs`;

export function addPublishCommand(program: Command): void {
  program
    .command('publish')
    .description('publish one message, or each line of a file or of standard input')
    .argument('<topic>')
    .argument('[message]', 'its body; without one, or with -, the input is read')
    .option('--subscription', 'the first argument names a subscription, to publish straight to')
    .option('-f, --file <file>', 'read this in place of standard input')
    .option('--whole', 'publish all of the input, byte for byte, as one message')
    .addOption(new Option('--encoding <name>', 'of the lines (default: utf-8)').conflicts('whole'))
    .addOption(repeated('--attribute <name=value>', 'an attribute', nameAndValue))
    .option('--routing-key <key>', 'what direct and pattern topics match')
    .option('--ordering-key <key>', 'an ordered subscription keeps the order within a key')
    .addOption(option('--priority <0-255>', 'higher goes first', wholeNumber(0, LIMITS.priority)))
    .addOption(option('--delay <duration>', 'hold it back this long', duration))
    .addOption(option('--deliver-at <time>', 'hold it back until then', time).conflicts('delay'))
    .addOption(option('--ttl <duration>', 'it expires if it waits this long', duration))
    .option('--deduplication-id <id>', 'a repeat is not stored; each line gets <id>:<line number>')
    .option('--content-type <type>', 'such as application/json')
    .option('--correlation-id <id>', 'ties a reply to its request')
    .option('--reply-to <subscription>', 'where a reply should go')
    .addHelpText('after', EXAMPLES)
    .action(clientAction(publish));
}

async function publish(context: Publishing, name: string, given?: string): Promise<void> {
  const { client, options, show } = context;
  const message = given === '-' ? undefined : given;
  if (message !== undefined && options.file !== undefined) {
    throw new WherryError('INVALID', 'Give a message or --file, not both.');
  }
  if (message !== undefined && options.encoding !== undefined) {
    throw new WherryError('INVALID', '--encoding is for a file or standard input.');
  }
  if (message === undefined && options.file === undefined && process.stdin.isTTY) {
    note('Reading from the terminal. Ctrl-D ends the input.');
  }
  if (message === undefined && !options.whole) return publishLines(context, name);
  const to = options.subscription ? { subscription: name } : name;
  const data = message ?? (await readWhole(options));
  const receipt = await client.publish(to, data, messageOptions(options));
  const outcomes = {
    stored: `Published message ${receipt.id}.`,
    duplicate: `Not stored: it repeats message ${receipt.id}.`,
    unroutable: `Not stored: it matched no subscription of ${name}.`,
  };
  await show(receipt, outcomes[receipt.outcome]);
}

async function publishLines({ client, options, show }: Publishing, name: string): Promise<void> {
  const to = options.subscription ? { subscription: name } : name;
  const common = messageOptions(options);
  const source = options.file ?? 'The input';
  await checkFile(options);
  const interrupted = interruption();
  const tally = new Tally();
  const stop = AbortSignal.any([interrupted, tally.failed.signal]);
  let lastLine = 0;
  try {
    const input = addAbortSignal(stop, openInput(options));
    for await (const lines of readLines(input, source, options.encoding)) {
      await client.ready();
      if (stop.aborted) break;
      for (const { number, text } of lines) {
        const deduplicationId = common.deduplicationId && `${common.deduplicationId}:${number}`;
        const each = deduplicationId ? { ...common, deduplicationId } : common;
        client.publish(to, text, each).then(tally.confirm, (error) => tally.fail(number, error));
        lastLine = number;
      }
    }
  } catch (error) {
    if (!stop.aborted) tally.fail(undefined, error);
  }
  await client.flush();
  tally.progress.clear();
  if (lastLine === 0) tally.failed.signal.throwIfAborted();
  await show({ ...tally.counts, lastLine }, tally.describe());
  tally.failed.signal.throwIfAborted();
  if (interrupted.aborted) {
    process.exitCode = interrupted.reason as number;
    note(`Interrupted after line ${lastLine}.`);
  }
}

/** What has become of the lines so far. */
class Tally {
  readonly counts = { stored: 0, duplicate: 0, unroutable: 0, failed: 0 };
  /** Aborts with the first failure. */
  readonly failed = new AbortController();
  readonly progress = new Progress();

  readonly confirm = ({ outcome }: PublishReceipt): void => {
    this.counts[outcome]++;
    this.progress.update(() => `So far: ${this.describe()}`);
  };

  readonly describe = (): string => {
    const { stored, duplicate, unroutable, failed } = this.counts;
    return [
      `Published ${count(stored, 'message')}.`,
      duplicate > 0 && `${count(duplicate, 'repeat')} not stored.`,
      unroutable > 0 && `${count(unroutable, 'message')} not stored: no subscription matched.`,
      failed > 0 && `${count(failed, 'message')} not confirmed.`,
    ]
      .filter(Boolean)
      .join(' ');
  };

  fail(line: number | undefined, error: unknown): void {
    if (line !== undefined) this.counts.failed++;
    if (this.failed.signal.aborted) return;
    this.failed.abort(line === undefined ? error : new Error(`Line ${line}: ${messageOf(error)}`));
  }
}

function messageOptions(options: PublishOptions): MessageOptions {
  const { routingKey, orderingKey, priority, deliverAt, deduplicationId } = options;
  const { contentType, correlationId, replyTo, attribute, delay, ttl } = options;
  return {
    attributes: attribute && Object.fromEntries(attribute),
    routingKey,
    orderingKey,
    priority,
    delayMs: delay,
    deliverAt,
    ttlMs: ttl,
    deduplicationId,
    contentType,
    correlationId,
    replyTo,
  };
}

function openInput({ file = '-' }: PublishOptions): Readable {
  return file === '-' ? process.stdin : createReadStream(file);
}

/** A file can be read twice, so one that would fail halfway fails before anything is published. */
async function checkFile(options: PublishOptions): Promise<void> {
  const { file = '-', encoding } = options;
  if (file === '-' || !statSync(file).isFile()) return;
  const holdsJson = /\.(json|jsonl|ndjson)$/i.test(file);
  for await (const lines of readLines(openInput(options), file, encoding)) {
    if (holdsJson) for (const line of lines) checkIsJson(file, line);
  }
}

/** JSON that is spread over lines would be published as scraps. */
function checkIsJson(file: string, { number, text }: Line): void {
  try {
    JSON.parse(text);
  } catch {
    const advice =
      'Put each message on one line, as "jq -c" does, or send the file as one message with --whole.';
    throw new WherryError(
      'INVALID',
      `${file}, line ${number}: this is not a whole JSON value. ${advice}`,
    );
  }
}

async function readWhole(options: PublishOptions): Promise<Body> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of openInput(options) as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > LIMITS.messageBytes) {
      const message = `A message must not be over ${LIMITS.messageBytes} bytes. Split the input.`;
      throw new WherryError('TOO_LARGE', message);
    }
  }
  return Buffer.concat(chunks);
}
