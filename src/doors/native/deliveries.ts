import type protobuf from 'protobufjs/minimal.js';
import { DeliveryRun, MessageState, ReceivedMessage } from '#gen/api';
import { formatAckId } from '../../model/ack-id.js';
import { fieldBytes } from '../../model/encoded-message.js';
import type { Delivery } from '../../model/messaging.js';
import { written } from '../../model/native.js';

/** Of `ConsumeResponse.runs` and `DeliveryRun.messages`. */
const RUNS_TAG = (2 << 3) | 2;
const RUN_MESSAGES_TAG = (11 << 3) | 2;
/** Room for the rest of a usual response. */
const SPARE_BYTES = 64;

interface Run {
  readonly first: Delivery;
  /** All but its messages, encoded. */
  readonly head: Uint8Array;
  count: number;
  bytes: number;
}

export function toLeased(stored: Delivery): ReceivedMessage {
  return new ReceivedMessage({
    ackId: formatAckId(stored),
    id: stored.id,
    message: stored.message,
    topic: stored.topic,
    publishTime: stored.publishTime,
    attempt: stored.attempt,
    deliveries: stored.deliveries,
    firstDeliveryTime: stored.firstDeliveryTime,
    deaths: [...stored.deaths],
    state: MessageState.MESSAGE_STATE_LEASED,
    position: stored.position,
  });
}

/**
 * Begins a `ConsumeResponse` with its runs. The generated encoder learns a run's length afterwards,
 * and so moves its bodies to make room for it.
 */
export function writeRuns(
  deliveries: readonly Delivery[],
  writerFor: (bytes: number) => protobuf.Writer,
): protobuf.Writer {
  const runs: Run[] = [];
  let run: Run | undefined;
  for (const delivery of deliveries) {
    if (run === undefined || !continues(run, delivery)) {
      const head = written(DeliveryRun.encode(startRun(delivery)));
      runs.push((run = { first: delivery, head, count: 0, bytes: head.length }));
    }
    run.count++;
    run.bytes += fieldBytes(delivery.encoded.length);
  }
  const writer = writerFor(runs.reduce((sum, { bytes }) => sum + fieldBytes(bytes), SPARE_BYTES));
  let next = 0;
  for (const { head, count, bytes } of runs) {
    writer.uint32(RUNS_TAG).uint32(bytes).raw(head);
    for (const end = next + count; next < end; next++)
      writer.uint32(RUN_MESSAGES_TAG).bytes(deliveries[next]!.encoded);
  }
  return writer;
}

function startRun(delivery: Delivery): DeliveryRun {
  return new DeliveryRun({
    subscriptionId: delivery.subscriptionId,
    lease: delivery.lease,
    firstPosition: delivery.position,
    firstId: delivery.id,
    topic: delivery.topic,
    publishTime: delivery.publishTime,
    attempt: delivery.attempt,
    deliveries: delivery.deliveries,
    firstDeliveryTime: delivery.firstDeliveryTime,
    deaths: [...delivery.deaths],
  });
}

function continues({ first: run, count }: Run, next: Delivery): boolean {
  return (
    next.lease === run.lease &&
    next.position === run.position + count &&
    next.id === run.id + count &&
    next.topic === run.topic &&
    next.publishTime === run.publishTime &&
    next.attempt === run.attempt &&
    next.deliveries === run.deliveries &&
    next.firstDeliveryTime === run.firstDeliveryTime &&
    next.deaths.length + run.deaths.length === 0
  );
}
