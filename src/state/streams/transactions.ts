// A transaction, as its coordinator sees it. Once its outcome is logged here, the markers only follow.
import {
  type ChangeOffsets,
  type EndTransaction,
  type ExtendTransaction,
  PendingOffsets,
  type StartProducer,
  type TendTransaction,
  TopicPartitions,
  type TransactionName,
  TransactionRow,
  TransactionStatus,
} from '#gen/streams';
import { WherryError } from '../../model/errors.js';
import { DAY_MS } from '../../model/limits.js';
import { pathOf } from '../../model/names.js';
import type { Producer } from '../../model/streams.js';
import { checkSettingsRoom } from '../catalog/room.js';
import { COST } from '../meter.js';
import type { State } from '../state.js';
import { checkCommit, checkOffsetBytes, storeOffsets } from './groups.js';
import { bytesOfOffsets, offsetsIn, withOffsets } from './offsets.js';
import { partitionIn } from './partitions.js';
import { fenced } from './producers.js';

const {
  TRANSACTION_STATUS_UNSPECIFIED: NONE,
  TRANSACTION_STATUS_OPEN: OPEN,
  TRANSACTION_STATUS_COMMITTED: COMMITTED,
  TRANSACTION_STATUS_ABORTED: ABORTED,
} = TransactionStatus;
/** Epochs end at 32,767. From this one on, a producer gets a new id as soon as it has no transaction. */
export const LATE_EPOCH = 32_000;
const IDLE_ID_MS = 7 * DAY_MS;
/** About what the row of an id takes in memory, beside its name and what its transaction holds. */
const ROW_BYTES = 256;
const DETAILS = { resource: 'transaction' };

export function startProducer(state: State, { transaction, timeoutMs }: StartProducer): Producer {
  const { namespace, name, producer, epoch } = transaction!;
  if (name === '') return { id: state.newId(), epoch: 0 };
  let row = state.streams.findTransaction(transaction!);
  if (!row) {
    checkSettingsRoom(state, namespace, ROW_BYTES + name.length);
    const { transactions } = state.catalog.space(namespace);
    transactions.set(
      name,
      (row = new TransactionRow({ namespace, name, producer: state.newId() })),
    );
  } else if (producer === 0 || (producer === row.producer && epoch === row.epoch)) {
    if (row.status === OPEN) decide(state, row, ABORTED);
    row.lastEpoch = producer === 0 ? null : epoch;
    row.epoch++;
  } else if (producer !== row.producer || epoch !== row.lastEpoch) {
    throw fenced('transaction');
  }
  if (row.status !== OPEN && row.topics.length === 0) {
    if (row.epoch >= LATE_EPOCH)
      [row.producer, row.epoch, row.lastEpoch] = [state.newId(), 0, null];
    [row.status, row.time] = [NONE, state.now];
  }
  row.timeoutMs = timeoutMs;
  save(state, row);
  return { id: row.producer, epoch: row.epoch };
}

export function extendTransaction(state: State, command: ExtendTransaction): number {
  const row = claimToExtend(state, command.transaction!);
  const topics = new Map(row.topics.map((each) => [pathOf(each), each]));
  const added = new Map<TopicPartitions, Set<number>>();
  for (const ref of command.partitions) {
    partitionIn(state.catalog.topic(ref), ref.partition);
    const { namespace, name } = ref;
    const topic = topics.get(pathOf(ref)) ?? new TopicPartitions({ namespace, name });
    topics.set(pathOf(ref), topic);
    added.set(topic, (added.get(topic) ?? new Set(topic.partitions)).add(ref.partition));
  }
  checkSettingsRoom(state, row.namespace, 4 * command.partitions.length);
  for (const [topic, partitions] of added) topic.partitions = [...partitions];
  row.topics = [...topics.values()];
  begin(state, row);
  return row.number;
}

export function commitOffsets(state: State, command: ChangeOffsets): void {
  const row = command.transaction && claimToExtend(state, command.transaction);
  const changes = checkCommit(state, command);
  if (!row) return storeOffsets(state, command, changes);
  const { name: group } = command;
  const earlier = row.groups.find((each) => each.group === group);
  const offsets = withOffsets(state.catalog, earlier?.offsets, changes);
  const bytes = bytesOfOffsets(offsets);
  checkOffsetBytes(command, bytes);
  checkSettingsRoom(state, row.namespace, bytes);
  // The group must exist, so that its readers can learn that they have to wait.
  if (!state.streams.findGroup(command)) storeOffsets(state, command, []);
  if (earlier) earlier.offsets = offsets;
  else row.groups.push(new PendingOffsets({ group, offsets }));
  begin(state, row);
}

export function endTransaction(state: State, command: EndTransaction): void {
  const { transaction, commits, number } = command;
  const row = claim(state, transaction!);
  if (number !== 0 && number !== row.number)
    throw new WherryError('OUT_OF_SEQUENCE', 'A later transaction has begun.', DETAILS);
  const outcome = commits ? COMMITTED : ABORTED;
  if (row.status === outcome) return;
  if (row.status !== OPEN)
    throw new WherryError('PRECONDITION', 'The producer has no open transaction.', DETAILS);
  // Its last batches may be missing from the shards' snapshots.
  if (commits) checkNotHeld(state);
  decide(state, row, outcome);
  save(state, row);
}

export function tendTransaction(state: State, command: TendTransaction): void {
  const row = state.streams.findTransaction(command);
  if (!row) return;
  if (row.topics.length > 0 && row.status !== OPEN) {
    if (command.marked !== row.number) return;
    // Its markers may be missing from the shards' snapshots, so a restored root must send them again.
    checkNotHeld(state);
    row.topics = [];
  } else if (state.now < endTimeOf(row)) {
    return;
  } else if (row.status === OPEN) {
    decide(state, row, ABORTED);
    row.lastEpoch = row.epoch++;
  } else {
    state.catalog.space(row.namespace).transactions.delete(row.name);
  }
  save(state, row);
  state.catalog.forgetIfEmpty(row.namespace);
}

/**
 * After a restore, any producer may be in a transaction of which a part is lost, and in an epoch that is
 * lost too. None is ever given a late epoch, so that fences them all.
 */
export function fenceTransactions(state: State): void {
  const rows = [...state.catalog.namespaces.values()].flatMap(({ transactions }) => [
    ...transactions.values(),
  ]);
  state.open('', 'upkeep');
  // The order of the maps depends on restarts.
  for (const row of rows.toSorted((a, b) => a.producer - b.producer)) {
    if (row.epoch >= LATE_EPOCH) continue;
    if (row.status === OPEN) decide(state, row, ABORTED);
    [row.lastEpoch, row.epoch] = [row.epoch, LATE_EPOCH];
    save(state, row);
  }
}

/** When its open transaction times out, or else when the id is forgotten. */
export function endTimeOf({ status, time, timeoutMs }: TransactionRow): number {
  return time + (status === OPEN ? timeoutMs : IDLE_ID_MS);
}

export function awaitsMarkers({ status, topics }: TransactionRow): boolean {
  return status !== OPEN && topics.length > 0;
}

function checkNotHeld({ now, meta }: State): void {
  if (now < meta.holdTime) throw new WherryError('LOCKED', 'A backup is beginning.', DETAILS);
}

function claim(state: State, name: TransactionName): TransactionRow {
  const row = state.streams.findTransaction(name);
  if (row?.producer !== name.producer)
    throw new WherryError(
      'NOT_FOUND',
      'The producer does not have this transactional id.',
      DETAILS,
    );
  if (row.epoch !== name.epoch) throw fenced('transaction');
  return row;
}

function claimToExtend(state: State, name: TransactionName): TransactionRow {
  const row = claim(state, name);
  if (!awaitsMarkers(row)) return row;
  throw new WherryError('LOCKED', 'The last transaction is still being ended.', DETAILS);
}

function begin(state: State, row: TransactionRow): void {
  if (row.status !== OPEN) [row.status, row.number, row.time] = [OPEN, state.newId(), state.now];
  row.lastEpoch = null;
  save(state, row);
}

function decide(state: State, row: TransactionRow, outcome: TransactionStatus): void {
  const { namespace } = row;
  for (const { group: name, offsets } of outcome === COMMITTED ? row.groups : [])
    storeOffsets(state, { namespace, name }, offsetsIn(offsets), true);
  [row.status, row.groups, row.time] = [outcome, [], state.now];
}

function save(state: State, row: TransactionRow): void {
  const { streams, catalog, meter, observer } = state;
  const bytes = streams.findTransaction(row) ? bytesOf(row) : 0;
  catalog.space(row.namespace).settingsBytes += bytes - row.bytes;
  row.bytes = bytes;
  meter.charge(COST.queue + bytes / COST.bytesDecoded);
  streams.saveTransaction(row);
  observer?.transactionChanged?.(row);
}

function bytesOf({ name, topics, groups }: TransactionRow): number {
  let bytes = ROW_BYTES + name.length;
  for (const topic of topics) bytes += topic.name.length + 4 * topic.partitions.length;
  for (const { group, offsets } of groups) bytes += group.length + bytesOfOffsets(offsets!);
  return bytes;
}
