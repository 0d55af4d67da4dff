import type { Group, GroupOffset, PartitionStats, PublishResult, Topic } from '#gen/api';
import type { ListOptions, Page, ReadOptions } from './broker.js';
import { WherryError } from './errors.js';
import type { Ref } from './names.js';

/** One partition of the topic that it names. */
export interface PartitionRef extends Ref {
  readonly partition: number;
}

/** A topic that only has a retention is one partition. One that keeps nothing has none. */
export function partitionCountOf({ partitions, retentionMs }: Topic): number {
  return partitions || (retentionMs > 0 ? 1 : 0);
}

/** Only partitions can be compacted or held to a size. */
export function withStreamDefaults(topic: Topic): Topic {
  if (topic.compact || topic.retentionBytes > 0) topic.partitions ||= 1;
  return topic;
}

export function noPartition(topic: string, partition: number, count: number): WherryError {
  const message =
    count === 0
      ? `Topic "${topic}" keeps no messages. Give it partitions or a retention first.`
      : `Topic "${topic}" has no partition ${partition}: it has ${count}, from 0.`;
  return new WherryError('NOT_FOUND', message, { resource: 'partition' });
}

export interface Place {
  readonly partition: number;
  readonly offset: number;
}

export function hasPlaces({ firstOffset, offsets }: PublishResult): boolean {
  return firstOffset !== null || offsets.length > 0;
}

/** Where a published message is kept. Undefined if its topic did not keep it. */
export function placeOf(result: PublishResult, index: number): Place | undefined {
  const { partition, firstOffset, partitions, offsets } = result;
  if (firstOffset !== null) return { partition, offset: firstOffset + index };
  const offset = offsets[index] ?? -1;
  return offset < 0 ? undefined : { partition: partitions[index]!, offset };
}

export interface StreamReadOptions {
  /** One before the start reads from the start. One past the end gets nothing, at once. */
  readonly offset: number;
  /** Default and maximum: `LIMITS.pullMessages`. */
  readonly maxMessages?: number;
  /** Counts whole encoded messages. The first is given whatever its size. Default: 1 MiB. */
  readonly maxBytes?: number;
  /** How long to wait at the end for more. Default: not at all. */
  readonly waitMs?: number;
  /** Also gives what transactions have aborted or left open. By default it stops at the stable offset. */
  readonly uncommitted?: boolean;
  /** Ends the wait, and the read resolves with nothing. */
  readonly signal?: AbortSignal;
}

export interface StreamRecord {
  readonly offset: number;
  readonly id: number;
  /** The one that it was published to, which a binding may have led from. */
  readonly topic: string;
  readonly publishTime: number;
  /** The message's own timestamp, unless it has none or the topic has `brokerTimestamps`. */
  readonly timestamp: number;
  /** A `Message`, with its body first. It is a view of the log: copy what is kept for long. */
  readonly encoded: Uint8Array;
}

export interface StreamRead {
  /** In order. Compaction and aborted transactions leave gaps between their offsets. */
  readonly records: StreamRecord[];
  /** Where to read on. It is past any gap that follows the last record, also when there is none. */
  readonly nextOffset: number;
  readonly stats: PartitionStats;
  /** Each record's timestamp is its publish time, as the topic has `brokerTimestamps`. */
  readonly hasBrokerTimestamps?: boolean;
}

export type OffsetQuery =
  /** The first message whose timestamp is at least this. */
  | { readonly timestamp: number }
  /** The first that was stored at or after this time. */
  | { readonly publishTime: number }
  /** The first that has the highest timestamp. */
  | { readonly newest: true };

export interface Producer {
  readonly id: number;
  /** Up to 32,767. A partition or a transaction that has seen a higher one refuses it. */
  readonly epoch: number;
}

/**
 * Numbers a batch within its producer, epoch and partition. A repeat of one of the last five gets its
 * first offset again, and a refusal uses up no number. Beside the failures of any publish:
 * OUT_OF_SEQUENCE for a gap, STALE for an old epoch, and PRECONDITION, of a "transaction", if
 * `transactional` does not say whether the producer has one open in the partition.
 */
export interface ProducerSequence extends Producer {
  /** That of its first message. They count from 0, and wrap after 2^31 - 1. */
  readonly sequence: number;
  readonly transactional?: boolean;
}

/**
 * `name` is the transactional id. A call with it fails with NOT_FOUND if the producer's id is not that
 * name's, STALE if it has been fenced or timed out, LOCKED while its last transaction is being
 * ended, and PRECONDITION if there is none to end. The resource is always "transaction".
 */
export interface TransactionRef extends Ref {
  readonly producer: Producer;
}

/** Opens or ends a transaction in one partition. It takes no offset. */
export interface Marker extends Producer {
  /** Rises with each transaction, so that a late marker cannot touch the next. */
  readonly transaction: number;
  readonly action: 'open' | 'commit' | 'abort';
}

export interface GroupChange extends Pick<Group, 'generation' | 'members' | 'protocol'> {
  /** The change fails with STALE unless the group has this generation. A missing group has 0. */
  readonly ifGeneration: number;
  readonly membership?: Uint8Array;
}

export interface OffsetCommit {
  readonly offsets: readonly GroupOffset[];
  /**
   * Fails with STALE, of a "group", unless it is the group's. Without one or a transaction, the commit
   * fails with PRECONDITION while the group has members.
   */
  readonly generation?: number;
  /** They stay pending until it commits. It begins if it has not. */
  readonly transaction?: TransactionRef;
}

/** Those that take a `PartitionRef` fail with NOT_FOUND, of a "topic" or a "partition". */
export interface StreamCalls {
  /** Takes and logs nothing. It answers from this node's copy, unless that lacks the offset. */
  readPartition(partition: PartitionRef, options: StreamReadOptions): Promise<StreamRead>;
  describePartition(partition: PartitionRef, options?: ReadOptions): Promise<PartitionStats>;
  findOffset(
    partition: PartitionRef,
    query: OffsetQuery,
  ): Promise<Omit<StreamRecord, 'encoded'> | undefined>;
  /** Raises the start offset. Default: to the end. Past that it is INVALID, with `field` "offset". */
  truncatePartition(partition: PartitionRef, offset?: number): Promise<PartitionStats>;
  /** For `joinTransaction` and the coordinator. No door may offer it to its clients. */
  markPartition(partition: PartitionRef, marker: Marker): Promise<void>;

  getGroup(group: Ref, options?: ReadOptions): Promise<Group>;
  /** They come without their membership. */
  listGroups(namespace: string, options?: ListOptions): Promise<Page<Group>>;
  /** This and a commit create the group if need be. */
  changeGroup(group: Ref, change: GroupChange): Promise<void>;
  /** All or none: a missing topic or partition fails it with NOT_FOUND. */
  commitOffsets(group: Ref, commit: OffsetCommit): Promise<void>;
  deleteOffsets(
    group: Ref,
    offsets: readonly Pick<GroupOffset, 'topic' | 'partition'>[],
  ): Promise<void>;
  /** Fails with PRECONDITION while it has members. */
  deleteGroup(group: Ref): Promise<void>;

  /**
   * Gives a new id. With a transactional id it gives that name's next epoch, once any open transaction
   * has been aborted. `current` is what the caller had, and must not have been fenced.
   */
  startProducer(
    namespace: string,
    transactional?: {
      readonly name: string;
      readonly timeoutMs: number;
      readonly current?: Producer;
    },
  ): Promise<Producer>;
  /** Begins a transaction if none is open, and gives its number. Doors use `joinTransaction`. */
  extendTransaction(
    transaction: TransactionRef,
    partitions: readonly PartitionRef[],
  ): Promise<number>;
  /**
   * Resolves when every partition has its marker. A repeat succeeds. With the transaction's `number`,
   * it fails with OUT_OF_SEQUENCE once a later one has begun. A commit waits while a backup begins, and
   * fails with LOCKED if that takes long.
   */
  endTransaction(
    transaction: TransactionRef,
    outcome: 'commit' | 'abort',
    number?: number,
  ): Promise<void>;
}

/** Lets a producer publish to these partitions in its transaction, and gives its number. It is safe to repeat. */
export async function joinTransaction(
  broker: StreamCalls,
  transaction: TransactionRef,
  partitions: readonly PartitionRef[],
): Promise<number> {
  // The coordinator first, so that no partition has a transaction that nobody will end.
  const number = await broker.extendTransaction(transaction, partitions);
  const marker: Marker = { ...transaction.producer, transaction: number, action: 'open' };
  await Promise.all(partitions.map((partition) => broker.markPartition(partition, marker)));
  return number;
}
