// A transaction, as each of its partitions sees it.
import { type Mark, type ProducerRow, TransactionStatus } from '#gen/streams';
import { WherryError } from '../../model/errors.js';
import { PAGE_SLOTS } from '../backlog/page-codec.js';
import { only, READY, type Slot, storedTimestamp } from '../backlog/slot.js';
import type { TopicNode } from '../catalog/topic-node.js';
import { COST } from '../meter.js';
import { subjectOf } from '../queue/dead-letters.js';
import type { Queue } from '../queue/queue.js';
import { isRepeat } from '../shards/repeats.js';
import { NO_KEYS } from '../routing/router.js';
import type { State } from '../state.js';
import { Unfinished } from '../waitlist/waitlist.js';
import { ABORTED, findPartition, servedPartition, PENDING } from './partitions.js';
import { partitionFor } from './placement.js';
import { fenced, raiseEpoch, useProducer } from './producers.js';

const { TRANSACTION_STATUS_OPEN: OPEN, TRANSACTION_STATUS_COMMITTED: COMMITTED } =
  TransactionStatus;

/** A marker that comes again goes on from where it was cut short, and a late one does nothing. */
export function mark(state: State, command: Mark): Unfinished | void {
  const { transaction, epoch, status } = command;
  if (status === OPEN) return open(state, command);
  const queue = findPartition(state.catalog, command.partition!);
  if (!queue) return;
  servedPartition(queue.topic!, command.partition!.partition);
  const producer = useProducer(state, queue, command.producer);
  if (transaction < producer.transaction) return;
  producer.transaction = transaction;
  producer.open = false;
  raiseEpoch(producer, epoch);
  if (!resolve(state, queue, producer, status === COMMITTED)) return new Unfinished();
}

function open(state: State, { partition: ref, producer: id, epoch, transaction }: Mark): void {
  const producer = useProducer(
    state,
    servedPartition(state.catalog.topic(ref!), ref!.partition),
    id,
  );
  const details = { resource: 'transaction' };
  if (epoch < producer.epoch) throw fenced('transaction');
  if (transaction === producer.transaction && producer.open) return;
  if (transaction <= producer.transaction)
    throw new WherryError('PRECONDITION', 'The transaction has ended.', details);
  if (producer.pending > 0)
    throw new WherryError('LOCKED', 'The last transaction is still being ended.', details);
  producer.transaction = transaction;
  producer.open = true;
  // A client that takes back the numbers of a batch that it gave up on must not have the next taken for a repeat.
  producer.batches = [];
  raiseEpoch(producer, epoch);
}

/** False if the budget ran out first. */
function resolve(state: State, queue: Queue, producer: ProducerRow, commits: boolean): boolean {
  const { backlog, topic } = queue;
  const releases = commits && leadsOn(state, topic!);
  while (producer.pending > 0) {
    const slots = backlog.find(only(PENDING), producer.pendingOffset, PAGE_SLOTS);
    if (slots.length === 0) producer.pending = 0;
    for (const slot of slots) {
      if (releases && state.fanOuts.areFull) return false;
      producer.pendingOffset = slot.position + 1;
      state.meter.charge(1);
      if (slot.holder === producer.id) {
        producer.pending--;
        slot.holder = 0;
        backlog.move(slot, commits ? READY : ABORTED);
        if (releases) release(state, topic!, slot);
      }
      if (producer.pending === 0) return true;
      if (!state.meter.hasRoom) return false;
    }
    state.meter.charge(COST.page);
    state.pager.trim();
  }
  return true;
}

/** Whether any message of the topic can reach more than its own partitions. */
function leadsOn(state: State, topic: TopicNode): boolean {
  const { targets, usedKeys } = state.route(topic, NO_KEYS);
  return usedKeys || targets?.length !== 1;
}

/** Queues get the message as if it were published now. Their limits were checked when it was. */
function release(state: State, topic: TopicNode, slot: Slot): void {
  const message = state.readMessage(slot);
  const { targets = [] } = state.route(topic, message, subjectOf(state, slot, message));
  const { entry, offset, length, size, topic: name } = slot;
  const id = (slot.lease = state.newMessageId());
  const timestamp = storedTimestamp(message.timestamp);
  const time = state.now;
  const arrival = {
    id,
    entry,
    offset,
    length,
    size,
    time,
    timestamp,
    topic: name,
    note: undefined,
  };
  const isNewTo = (queue: Queue): boolean =>
    !queue.settings.deduplicateRouted ||
    !isRepeat(state, queue, topic, arrival, message, state.readEncoded(slot));
  state.fanOuts.copy(targets.filter(isNewTo), arrival, message, (reached) =>
    reached === topic ? undefined : partitionFor(reached, message, name),
  );
  for (const target of targets) target.countAgainstQuota();
}
