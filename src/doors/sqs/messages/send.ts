import { hash } from 'node:crypto';
import { Message } from '#gen/api';
import type { Call, Result } from '../call.js';
import { AwsError, invalid } from '../errors.js';
import { AWS_LIMITS } from '../limits.js';
import type { Params } from '../params.js';
import { maxMessageBytesOf, queueOf } from '../queues/queue.js';
import { isAllowedText } from '../text.js';
import { digestOf, readAttributes, sizeOf } from './attributes.js';
import { batchEntries, batchResult, readEach, singleResult } from './batch.js';
import { addDetails, setAttributes } from './conversion.js';
import type { Destination, Outgoing } from './outgoing.js';
import {
  checkBatchSize,
  missingFifoParameter,
  setGroupAndDeduplication,
  store,
} from './outgoing.js';

export async function sendMessage(call: Call): Promise<Result | undefined> {
  const queue = await destinationOf(call);
  return singleResult(await store(call, queue, [readMessage(call.params, queue)]));
}

export async function sendMessageBatch(call: Call): Promise<Result> {
  const entries = batchEntries(call, 'Entries');
  const queue = await destinationOf(call);
  for (const entry of entries) {
    // Any other fault fails its entry alone.
    const lack = missingFifoParameter(entry, queue);
    if (lack) throw invalid(lack.message);
  }
  const outgoing = readEach(entries, (entry) => readMessage(entry, queue));
  checkBatchSize(outgoing, AWS_LIMITS.messageBytes);
  return batchResult(call, entries, await store(call, queue, outgoing));
}

async function destinationOf(call: Call): Promise<Destination> {
  const { subscription, isFifo } = await queueOf(call);
  return {
    ref: { namespace: subscription.namespace, name: subscription.name },
    isFifo,
    settings: subscription,
    maxMessageBytes: maxMessageBytesOf(subscription),
  };
}

function readMessage(entry: Params, destination: Destination): Outgoing {
  const body = entry.required('MessageBody');
  if (!isAllowedText(body)) {
    throw new AwsError(
      'InvalidMessageContents',
      'The body may only hold #x9, #xA, #xD, #x20 to #xD7FF, #xE000 to #xFFFD and #x10000 to #x10FFFF.',
    );
  }
  const message = new Message({ data: Buffer.from(body) });
  const attributes = readAttributes(entry, 'MessageAttributes', AWS_LIMITS.messageAttributes);
  const size = message.data.length + sizeOf(attributes);
  setAttributes(message, attributes);
  setGroupAndDeduplication(message, entry, destination);

  const delay = entry.integer('DelaySeconds', 0, AWS_LIMITS.delaySeconds);
  if (destination.isFifo && delay) throw invalid('A FIFO queue takes no DelaySeconds per message.');
  if (!destination.isFifo && delay !== undefined) message.delayMs = delay * 1000;

  const system = readAttributes(entry, 'MessageSystemAttributes', 1);
  for (const { name, type, value } of system) {
    if (
      name !== 'AWSTraceHeader' ||
      type !== 'String' ||
      value.length > AWS_LIMITS.traceHeaderChars
    ) {
      throw invalid(
        `The only system attribute is AWSTraceHeader, a String of up to ${AWS_LIMITS.traceHeaderChars} characters.`,
      );
    }
    addDetails(message, { traceHeader: value });
  }
  const reply = {
    MD5OfMessageBody: hash('md5', message.data),
    MD5OfMessageAttributes: digestOf(attributes),
    MD5OfMessageSystemAttributes: digestOf(system),
  };
  return { message, size, reply };
}
