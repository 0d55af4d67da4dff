import { afterEach, expect, test, vi } from 'vitest';
import { SegmentWriter } from '../../src/storage/log/segment-writer.js';
import { Raft } from '../../src/raft/raft.js';
import { NodeStorage } from '../../src/storage/node-storage.js';
import { Reclaimer } from '../../src/storage/reclaimer.js';
import { ReadIndexQueue } from '../../src/replica/session/read-index-queue.js';
import { ROW } from '../../src/state/row-keys.js';
import { RowStore } from '../../src/storage/rows/row-store.js';
import { simulate } from './simulate.js';

afterEach(() => vi.restoreAllMocks());

const method = (type, name) => type.prototype[name];

const BUGS = {
  'the log is not synced': () => {
    vi.spyOn(SegmentWriter.prototype, 'saveInline').mockReturnValue(false);
    vi.spyOn(SegmentWriter.prototype, 'sync').mockResolvedValue();
  },
  'a vote is not saved': () => vi.spyOn(NodeStorage.prototype, 'saveVote').mockResolvedValue(),
  'a live segment is deleted': () => vi.spyOn(Reclaimer.prototype, 'account').mockReturnValue(),
  'a read does not ask the leader': () =>
    vi.spyOn(ReadIndexQueue.prototype, 'barrier').mockResolvedValue(),
  'the leader confirms before a majority has the entry': () => {
    const ready = method(Raft, 'ready');
    vi.spyOn(Raft.prototype, 'ready').mockImplementation(function () {
      if (this.leadership) this.commitTo(this.log.syncedIndex);
      return ready.call(this);
    });
  },
  'ack state is left out of checkpoints, and so of snapshots': () => {
    const put = method(RowStore, 'put');
    vi.spyOn(RowStore.prototype, 'put').mockImplementation(function (key, value, isNew) {
      if (!key.startsWith(ROW.page) || !this.get(key)) put.call(this, key, value, isNew);
    });
  },
};

test.each(Object.keys(BUGS))('the simulation fails when %s', async (bug) => {
  BUGS[bug]();
  const seeds = async () => {
    for (let seed = 1; seed <= 100; seed++) await simulate(seed);
  };
  await expect(seeds()).rejects.toThrow(/^Seed \d+/);
});
