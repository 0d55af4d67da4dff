import { type Group, GroupOffset, type PartitionStats } from '#gen/api';
import {
  ChangeGroup,
  ChangeOffsets,
  DeleteGroup,
  EndTransaction,
  ExtendTransaction,
  Mark,
  PartitionName,
  StartProducer,
  TransactionName,
  TransactionStatus,
  Truncate,
} from '#gen/streams';
import type { ListOptions, Page, ReadOptions } from '../../model/broker.js';
import { NO_BYTES } from '../../model/bytes.js';
import { checkAtMost, checkText, checkWhole, invalid } from '../../model/checks.js';
import { hasCode } from '../../model/errors.js';
import { needsUpgrade } from '../../model/feature-level.js';
import { KIB, LIMITS } from '../../model/limits.js';
import { checkNamespace, DEFAULT_NAMESPACE, pathOf, type Ref } from '../../model/names.js';
import type {
  GroupChange,
  Marker,
  OffsetCommit,
  OffsetQuery,
  PartitionRef,
  Producer,
  StreamCalls,
  TransactionRef,
} from '../../model/streams.js';
import type { BodyOf, CommandName, ResultOf } from '../../state/command.js';
import { ROW } from '../../state/row-keys.js';
import { groupOf, viewOfGroup } from '../../state/streams/groups.js';
import { servedPartition, statsOf } from '../../state/streams/partitions.js';
import { CatalogCalls } from '../calls/catalog-calls.js';
import type { OptionsOf } from '../calls/resource-calls.js';
import { LATE_EPOCH } from '../../state/streams/transactions.js';
import { completeRef } from '../settings.js';
import { checkProducer, checkUnsigned } from './checks.js';
import type { Coordinator } from './coordinator.js';
import { findRecord } from './find-record.js';

/** A page of groups ends early once it has this much of offsets. */
const PAGE_OFFSET_BYTES = 128 * KIB;

const STATUS_OF_ACTION = {
  open: TransactionStatus.TRANSACTION_STATUS_OPEN,
  commit: TransactionStatus.TRANSACTION_STATUS_COMMITTED,
  abort: TransactionStatus.TRANSACTION_STATUS_ABORTED,
};

/** A connection's calls on partitions, groups and transactions. */
export abstract class PartitionCalls
  extends CatalogCalls
  implements Omit<StreamCalls, 'readPartition'>
{
  protected abstract get coordinator(): Coordinator;

  async describePartition(partition: PartitionRef, options?: ReadOptions): Promise<PartitionStats> {
    const ref = partitionNameOf(partition);
    return this.lookUp(options, ({ catalog }) =>
      statsOf(servedPartition(catalog.topic(ref), ref.partition), ref.partition),
    );
  }

  async findOffset(
    partition: PartitionRef,
    query: OffsetQuery,
  ): ReturnType<StreamCalls['findOffset']> {
    const ref = partitionNameOf(partition);
    return this.lookUp({}, ({ catalog }) => {
      const queue = servedPartition(catalog.topic(ref), ref.partition);
      return findRecord(queue, statsOf(queue, ref.partition), query);
    });
  }

  async truncatePartition(partition: PartitionRef, offset?: number): Promise<PartitionStats> {
    checkWhole('offset', offset, 0, Number.MAX_SAFE_INTEGER);
    return this.change('truncate', new Truncate({ partition: partitionNameOf(partition), offset }));
  }

  async markPartition(partition: PartitionRef, marker: Marker): Promise<void> {
    const { id: producer, epoch, transaction, action } = checkProducer(marker);
    const fields = { producer, epoch, transaction, status: STATUS_OF_ACTION[action] };
    await this.change('mark', new Mark({ partition: partitionNameOf(partition), ...fields }));
  }

  async getGroup(group: Ref, options?: ReadOptions): Promise<Group> {
    const ref = completeRef('group', group);
    return this.lookUp(options, (state) =>
      Object.assign(viewOfGroup(state, groupOf(state, ref)), {
        membership: state.catalog.read(ROW.groupMembership + pathOf(ref)) ?? NO_BYTES,
      }),
    );
  }

  async listGroups(namespace: string, options?: ListOptions): Promise<Page<Group>> {
    const { items: rows, next } = await this.list(
      namespace,
      options,
      (space) => space.groups,
      (row) => row,
    );
    const items: Group[] = [];
    let bytes = 0;
    for (const row of rows) {
      if (bytes > PAGE_OFFSET_BYTES) return { items, next: items.at(-1)!.name };
      items.push(viewOfGroup(this.sequencer.core.state, row));
      bytes += row.offsetBytes;
    }
    return { items, next };
  }

  async changeGroup(group: Ref, change: GroupChange): Promise<void> {
    const { ifGeneration, generation, members, protocol, membership = NO_BYTES } = change;
    const ref = completeRef('group', group);
    checkUnsigned({ ifGeneration, generation, members });
    checkText('protocol', protocol, LIMITS.nameBytes);
    checkAtMost('membership', 'The group', membership.length, LIMITS.groupBytes);
    const fields = { ifGeneration, generation, members, protocol, membership };
    await this.change('changeGroup', new ChangeGroup({ ...ref, ...fields }));
  }

  async commitOffsets(group: Ref, commit: OffsetCommit): Promise<void> {
    const { offsets, generation, transaction } = commit;
    const command = changeOf(group, offsets);
    checkUnsigned({ generation });
    command.generation = generation ?? null;
    command.transaction = transaction ? transactionNameOf(transaction) : null;
    if (transaction && command.transaction!.namespace !== command.namespace)
      throw invalid('transaction', "it must be in the group's namespace");
    await this.change('commitOffsets', command);
  }

  async deleteOffsets(group: Ref, offsets: OptionsOf<'deleteOffsets'>): Promise<void> {
    const named = offsets.map(({ topic, partition }) => new GroupOffset({ topic, partition }));
    await this.change('deleteOffsets', changeOf(group, named));
  }

  async deleteGroup(group: Ref): Promise<void> {
    await this.change('deleteGroup', new DeleteGroup(completeRef('group', group)));
  }

  async startProducer(
    given: string,
    transactional?: OptionsOf<'startProducer'>,
  ): Promise<Producer> {
    const namespace = given || DEFAULT_NAMESPACE;
    checkNamespace(namespace);
    const command = new StartProducer({ transaction: new TransactionName({ namespace }) });
    if (transactional) {
      const { name, timeoutMs, current: producer = { id: 0, epoch: 0 } } = transactional;
      checkWhole('timeoutMs', timeoutMs, 1, LIMITS.transactionMs);
      command.transaction = transactionNameOf({ namespace, name, producer });
      command.timeoutMs = timeoutMs;
    }
    const producer = await this.change('startProducer', command);
    await this.coordinator.markersPlaced(command.transaction!);
    if (producer.epoch < LATE_EPOCH) return producer;
    // Its last transaction was in the way of a new id.
    return this.startProducer(namespace, { ...transactional!, current: producer });
  }

  async extendTransaction(
    ref: TransactionRef,
    partitions: readonly PartitionRef[],
  ): Promise<number> {
    checkAtMost('partitions', 'The request', partitions.length, LIMITS.partitions, 'partitions');
    const transaction = transactionNameOf(ref);
    const command = new ExtendTransaction({
      transaction,
      partitions: partitions.map(partitionNameOf),
    });
    return this.change('extendTransaction', command);
  }

  async endTransaction(
    ref: TransactionRef,
    outcome: 'commit' | 'abort',
    number = 0,
  ): Promise<void> {
    const transaction = transactionNameOf(ref);
    const commits = outcome === 'commit';
    const command = new EndTransaction({ transaction, commits, number });
    try {
      await this.change('endTransaction', command);
    } catch (error) {
      // Not every client tries a commit again.
      if (!hasCode(error, 'LOCKED') || !(await this.coordinator.holdEnded())) throw error;
      await this.change('endTransaction', command);
    }
    await this.coordinator.markersPlaced(transaction);
  }

  private change<Name extends CommandName>(
    name: Name,
    body: BodyOf<Name>,
  ): Promise<ResultOf<Name>> {
    if (this.sequencer.core.isLevel1) throw needsUpgrade('partitions');
    return this.sequencer.run(name, body);
  }
}

export function partitionNameOf(ref: PartitionRef): PartitionName {
  const { partition } = ref;
  checkUnsigned({ partition });
  return new PartitionName({ ...completeRef('topic', ref), partition });
}

function transactionNameOf({ namespace, name, producer }: TransactionRef): TransactionName {
  const { id, epoch } = checkProducer(producer);
  if (name === '') throw invalid('transaction', 'its id is empty');
  checkText('transaction', name, LIMITS.keyBytes);
  return new TransactionName({
    namespace: namespace || DEFAULT_NAMESPACE,
    name,
    producer: id,
    epoch,
  });
}

function changeOf(group: Ref, offsets: readonly GroupOffset[]): ChangeOffsets {
  checkAtMost('offsets', 'The request', offsets.length, LIMITS.partitions, 'offsets');
  for (const { partition, offset, metadata, leaderEpoch } of offsets) {
    checkUnsigned({ partition, leaderEpoch: leaderEpoch ?? undefined });
    checkWhole('offset', offset, -1, Number.MAX_SAFE_INTEGER);
    checkText('metadata', metadata, LIMITS.offsetMetadataBytes);
  }
  return new ChangeOffsets({ ...completeRef('group', group), offsets: [...offsets] });
}
