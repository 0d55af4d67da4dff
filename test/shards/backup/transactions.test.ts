import { expect, test, vi } from 'vitest';
import { GroupOffset, Message } from '#gen/api';
import { EndTransaction, TendTransaction, TransactionName } from '#gen/streams';
import { joinTransaction } from '../../../src/model/streams.js';
import { textsOf } from '../../broker/memory-broker.js';
import { message, ref, TestMachine } from '../../state/harness.js';
import { memoryShards, SOON } from '../memory-shards.js';

const ROOT = -1;
const PARTITIONS = [0, 1].map((partition) => ({ ...ref('t'), partition }));
const ID = { name: 'x', timeoutMs: 600_000 };

/** A transaction that has sent "a" to a partition in each shard, and holds an offset. */
async function scene() {
  const made = await memoryShards(2);
  const { broker, group } = made;
  await made.topic('t', { partitions: 2 });
  await made.subscribe('s', {}, { topic: 't' });
  const transaction = { ...ref('x'), producer: await broker.startProducer('', ID) };
  await send(broker, transaction, 'a', 0);
  const offsets = [new GroupOffset({ topic: 't', offset: 7 })];
  await broker.commitOffsets(ref('g'), { offsets, transaction });
  return { ...made, transaction, snapshot: (shard) => [...group(shard).own.log] };
}

async function send(broker, transaction, text, sequence) {
  await joinTransaction(broker, transaction, PARTITIONS);
  for (const { partition } of PARTITIONS)
    await broker.publish({
      to: 'topic',
      destination: ref('t'),
      partition,
      allOrNothing: true,
      messages: [message(text)],
      producer: { ...transaction.producer, sequence, transactional: true },
    });
}

/** The root's log, and then each shard's. */
async function restore(...logs) {
  const machines = [];
  // Each group has a twin.
  for (const log of logs.flatMap((each) => [each, each])) {
    const machine = await TestMachine.start();
    machine.log = [...log];
    machine.time = log.at(-1).time;
    await machine.restart();
    if (machines.length % 2 === 1) {
      machine.checkpoint();
      await machine.restart();
    }
    machine.append([{ renumber: true }, { end: 1 }]);
    machines.push(machine);
  }
  const start = vi.spyOn(TestMachine, 'start').mockImplementation(async () => machines.shift());
  return memoryShards(2).finally(() => start.mockRestore());
}

async function contentOf(broker) {
  const reads = await Promise.all(
    PARTITIONS.map((each) => broker.readPartition(each, { offset: 0 })),
  );
  return {
    isStable: reads.every(({ stats }) => stats.stableOffset === stats.endOffset),
    texts: reads.map(({ records }) =>
      textsOf(records.map(({ encoded }) => ({ message: Message.decode(encoded) }))).join(''),
    ),
    offsets: (await broker.getGroup(ref('g'))).offsets.map(({ offset }) => offset),
  };
}

const shows = (broker, text, offsets) =>
  expect
    .poll(() => contentOf(broker), SOON)
    .toEqual({ isStable: true, texts: [text, text], offsets });

test('a commit that comes during a backup waits for it, and is wholly absent from it', async () => {
  const { broker, sharded, group, transaction, snapshot } = await scene();
  const hold = await sharded.holdCrossings();
  const first = snapshot(0);
  await send(broker, transaction, 'b', 1);
  const submit = vi.spyOn(group(ROOT), 'submit');
  const committing = broker.endTransaction(transaction, 'commit');
  await expect.poll(() => submit.mock.settledResults[0]?.type, SOON).toBe('fulfilled');
  const second = snapshot(1);
  const root = snapshot(ROOT);
  await hold.release();
  await committing;
  await shows(broker, 'ab', [7]);

  const restored = await restore(root, first, second);
  await shows(restored.broker, '', []);
  await expect(restored.broker.endTransaction(transaction, 'commit')).rejects.toMatchObject({
    code: 'STALE',
  });
  const producer = await restored.broker.startProducer('', {
    ...ID,
    current: transaction.producer,
  });
  await send(restored.broker, { ...transaction, producer }, 'c', 0);
  await restored.broker.endTransaction({ ...transaction, producer }, 'commit');
  await shows(restored.broker, 'c', []);
});

test.each([
  ['commit', 'a', [7]],
  ['abort', '', []],
])('%s markers that land during a backup are sent again', async (outcome, text, offsets) => {
  const { sharded, group, state, transaction, snapshot } = await scene();
  const { own, twin } = group(ROOT);
  const run = (name, body) => [own, twin].map((each) => each.run(name, body));
  const { id: producer, epoch } = transaction.producer;
  const name = new TransactionName({ ...ref('x'), producer, epoch });
  const first = snapshot(0);
  const holding = sharded.holdCrossings();
  run('endTransaction', new EndTransaction({ transaction: name, commits: outcome === 'commit' }));
  const hold = await holding;
  await shows(sharded.system, text, offsets);
  const marked = state(ROOT).streams.findTransaction(name).number;
  run('tendTransaction', new TendTransaction({ ...ref('x'), marked }));
  const second = snapshot(1);
  const root = snapshot(ROOT);
  await hold.release();
  await expect.poll(() => state(ROOT).streams.unfinished.size, SOON).toBe(0);

  const restored = await restore(root, first, second);
  await shows(restored.broker, text, offsets);
  await expect.poll(async () => (await restored.stats('s')).ready, SOON).toBe(2 * text.length);
});

test.each([false, true])(
  'a transaction that began after a backup cannot go on in its restore (new epoch: %s)',
  async (restarts) => {
    const { broker, transaction, snapshot } = await scene();
    await broker.endTransaction(transaction, 'commit');
    const logs = [ROOT, 0, 1].map(snapshot);
    if (restarts) transaction.producer = await broker.startProducer('', ID);
    await send(broker, transaction, 'b', restarts ? 0 : 1);

    const restored = (await restore(...logs)).broker;
    const stale = { code: 'STALE' };
    await expect(restored.endTransaction(transaction, 'commit')).rejects.toMatchObject(stale);
    await expect(restored.extendTransaction(transaction, PARTITIONS)).rejects.toMatchObject(stale);
    expect((await restored.startProducer('', ID)).id).toBeGreaterThan(transaction.producer.id);
    await shows(restored, 'a', [7]);
  },
);
