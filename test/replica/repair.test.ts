import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deferred } from '../../src/model/deferred.js';
import { nodeDisk } from '../../src/storage/index.js';
import { encodeManifest, FORMAT, readManifest } from '../../src/storage/manifest.js';
import { createGroup, numbered, startGroup, until } from './harness.js';

const SHORT_LOG = { tuning: { trailBytes: 1, segmentBytes: 64 * 1024, chunkBytes: 1024 } };

/** Keeps the values, and passes filler until the start of the log has been freed. */
async function fill(node, values) {
  await node.submit(values);
  const { index } = node.replica.machine.stamp;
  const compacted = async () => {
    await node.replica.submit(Buffer.alloc(100_000));
    return node.replica.driver.storage.compacted.index;
  };
  await until(compacted).toBeGreaterThan(index);
}

/** Behind a later write and a checkpoint, so that damage to it is no torn tail. */
async function storePrecious(node) {
  await node.submit(['precious']);
  await node.submit(['later']);
  const { index } = node.replica.machine.stamp;
  await until(() => node.replica.figures().checkpointIndex).toBeGreaterThan(index);
}

function flipBit(node, text) {
  const directory = join(node.dataDir, 'data');
  const path = readdirSync(directory)
    .filter((name) => name.endsWith('.segment'))
    .map((name) => join(directory, name))
    .find((file) => readFileSync(file).includes(text));
  const bytes = readFileSync(path);
  const offset = bytes.indexOf(text);
  bytes[offset] ^= 1;
  writeFileSync(path, bytes.subarray(0, offset + 1), { flag: 'r+' });
}

/** Sends every sync of a file through `sync`. */
const syncingThrough = (sync) => (disk) => {
  const wrap = (file) => {
    const real = file.sync.bind(file);
    return Object.assign(file, { sync: () => sync(real) });
  };
  return {
    ...disk,
    open: (path) => wrap(disk.open(path)),
    create: async (path) => wrap(await disk.create(path)),
  };
};

async function startWithHangingDisks(group) {
  let hung;
  const { promise: healed, resolve: heal } = deferred();
  for (const node of group.nodes) {
    const sync = (real) => (hung === node ? healed.then(real) : real());
    await node.start({}, syncingThrough(sync));
  }
  await group.expectEverywhere([]);
  return { hang: (node) => (hung = node), heal };
}

test('a follower that is too far behind gets a snapshot', async () => {
  const group = await startGroup(3, SHORT_LOG);
  const [leader, other, behind] = await group.roles();
  const values = numbered('a value of some length ', 500);
  behind.isolate();
  await fill(leader, values);
  await fill(other, []);
  behind.isolate(false);
  await until(() => behind.replica.figures().snapshotsInstalled).toBe(1);
  expect(behind.resets).toBeGreaterThan(0);
  await group.expectEverywhere(values);
  await behind.submit(['more']);
  await behind.kill();
  await behind.start();
  await group.expectEverywhere([...values, 'more']);
  await until(() => behind.replica.figures().digestsCompared).toBeGreaterThan(0);
  expect(group.nodes.map(({ replica }) => replica.figures().digestMismatches)).toEqual([0, 0, 0]);
});

test('each node in turn is wiped, and comes back as a new member', async () => {
  const group = await startGroup(3, SHORT_LOG);
  const values = numbered('m', 50);
  await fill(group.nodes[0], values);
  for (const node of group.nodes) {
    await node.kill();
    node.wipe();
    await (await node.start()).ready();
    for (const each of group.nodes) await group.voters(each).toHaveLength(3);
  }
  await group.expectEverywhere(values);
});

test('a wiped node does not help a stale one to a majority', async () => {
  const group = await startGroup(3);
  const [holder, wiped, stale] = await group.roles();
  await stale.kill();
  await holder.submit(['confirmed']);
  await holder.kill();
  await wiped.kill();
  wiped.wipe();
  await Promise.all([wiped.start(), stale.start()]);
  await until(() => stale.replica.figures().role).toBe('candidate');
  await until(() => wiped.replica.problem).toMatch(/it is waiting for/);
  expect(stale.replica.problem).toMatch(/reaches 1 of 3 voters/);
  await holder.start();
  await group.expectEverywhere(['confirmed']);
});

test.each(['running', 'stopped'])('a bit flipped in a %s node is repaired', async (state) => {
  const group = await startGroup(3);
  const [damaged, other] = await group.roles();
  await storePrecious(damaged);
  if (state === 'stopped') await damaged.stop();
  flipBit(damaged, 'precious');
  if (state === 'stopped') await damaged.start();
  await until(() => damaged.replica.figures().entriesRepaired).toBe(1);
  await group.voters(other).toHaveLength(3);
  await group.expectEverywhere(['precious', 'later']);
  expect(damaged.replica.figures().rebuilds).toBe(0);
});

test('a damaged node that has no --peers is led back by those that dial it', async () => {
  const group = await createGroup(1);
  const [n1] = group.nodes;
  await (await n1.start({ peers: [] })).ready();
  const added = [await group.add(), await group.add()];
  await Promise.all(added.map((node) => node.start()));
  for (const node of group.nodes) await group.voters(node).toHaveLength(3);
  await storePrecious(n1);
  flipBit(n1, 'precious');
  await until(() => n1.replica.figures().entriesRepaired).toBe(1);
  n1.replica.machine.bias = 1;
  await added[0].submit(['last']);
  await until(() => n1.replica.figures().rebuilds).toBe(1);
  await group.expectEverywhere(['precious', 'later', 'last']);
  await until(() => readdirSync(n1.dataDir)).not.toContain('damaged-1');
});

test('a damaged node with nobody to rebuild from keeps its files, and never starts afresh', async () => {
  const group = await startGroup(1);
  const [node] = group.nodes;
  await node.stop();
  writeFileSync(join(node.dataDir, 'manifest'), 'garbage');
  await expect(node.start()).rejects.toThrow(/are damaged.*wherry restore/);
  expect(readFileSync(join(node.dataDir, 'manifest'), 'utf8')).toBe('garbage');
  const empty = await group.add();
  await Promise.all([node.start(), empty.start()]);
  await until(() => empty.replica.problem).toMatch(/waiting for the cluster of n1/);
  expect(node.replica.problem).toMatch(/keeps them while it is waiting for a leader/);
});

test('a sole voter that finds a damaged message stops, and keeps its files', async () => {
  const [node] = (await startGroup(1)).nodes;
  await storePrecious(node);
  flipBit(node, 'precious');
  await until(() => node.fatal?.message).toMatch(/no intact copy.*wherry restore/);
  expect(readdirSync(node.dataDir)).not.toContain('damaged-1');
});

test('only the replica whose digest is outvoted rebuilds', async () => {
  const group = await startGroup(3);
  const [wrong, ...others] = await group.roles();
  wrong.replica.machine.bias = 1;
  await others[0].submit(['a']);
  await until(() => wrong.replica.figures().rebuilds).toBe(1);
  await group.expectEverywhere(['a']);
  expect(others.map(({ replica }) => replica.figures().rebuilds)).toEqual([0, 0]);
});

test('when all digests differ, none rebuilds', async () => {
  const group = await startGroup(3);
  group.nodes.forEach((node, position) => (node.replica.machine.bias = position));
  await group.nodes[0].submit(['a']);
  for (const { replica } of group.nodes) {
    await until(() => replica.figures().digestMismatches).toBeGreaterThanOrEqual(2);
    expect(replica.figures().rebuilds).toBe(0);
  }
});

test('a failed sync stops the node, which confirms nothing', async () => {
  const [node] = (await createGroup(1)).nodes;
  let failing = false;
  const sync = (real) => (failing ? Promise.reject(new Error('EIO: i/o error')) : real());
  await (await node.start({}, syncingThrough(sync))).ready();
  failing = true;
  await expect(node.submit(['a'])).rejects.toMatchObject({ code: 'UNKNOWN' });
  expect(node.fatal.message).toMatch(/EIO/);
  await expect(node.submit(['b'])).rejects.toMatchObject({ code: 'UNAVAILABLE' });
});

test('a leader whose disk hangs holds nothing up, and hands over', async () => {
  const group = await createGroup(3, { tuning: { electionMs: 400 } });
  const { hang, heal } = await startWithHangingDisks(group);
  const [leader, follower] = await group.roles();
  hang(leader);
  try {
    expect(await follower.submit(['a'])).toEqual([1]);
    await until(() => leader.replica.isLeader).toBe(false);
  } finally {
    heal();
  }
  await group.expectEverywhere(['a']);
});

test('a follower whose disk hangs gives up its session, though it has submitted nothing', async () => {
  const group = await createGroup(3, { tuning: { leaderWaitMs: 1000 } });
  const { hang, heal } = await startWithHangingDisks(group);
  const [leader, stuck] = await group.roles();
  const { session } = stuck.replica;
  hang(stuck);
  try {
    await leader.submit(['a']);
    await until(() => leader.replica.machine.sessions[session]).toBeUndefined();
    await until(() => stuck.replica.problem).not.toBe('');
  } finally {
    heal();
  }
  await stuck.submit(['b']);
  await group.expectEverywhere(['a', 'b']);
});

test('a transfer to a voter that lags waits for it, and holds nothing up', async () => {
  const group = await createGroup(3);
  const { hang, heal } = await startWithHangingDisks(group);
  const [leader, slow] = await group.roles();
  hang(slow);
  await leader.submit(['a']);
  const since = leader.replica.now();
  await until(() => leader.replica.now()).toBeGreaterThan(since + 1000);
  const transfer = leader.replica.cluster.transferLeader(slow.name);
  try {
    await leader.replica.readBarrier();
    await leader.submit(['b']);
    expect(leader.replica.driver.raft.canPropose).toBe(true);
  } finally {
    heal();
  }
  await transfer;
  await until(() => slow.replica.isLeader).toBe(true);
});

test('a backup holds all that was confirmed before it', async () => {
  const group = await startGroup(3);
  const [leader, follower] = await group.roles();
  await leader.submit(['just confirmed']);
  const chunks = [];
  for await (const chunk of follower.replica.cluster.backup()) chunks.push(chunk);
  expect(Buffer.concat(chunks).includes('just confirmed')).toBe(true);
});

test('a data directory of a newer format is refused, and not taken for damage', async () => {
  const group = await startGroup(3);
  const [node] = group.nodes;
  await node.stop();
  const manifest = await readManifest(nodeDisk, node.dataDir);
  manifest.format = FORMAT + 1;
  writeFileSync(join(node.dataDir, 'manifest'), encodeManifest(manifest));
  await expect(node.start()).rejects.toThrow(/newer release/);
  expect(readdirSync(node.dataDir)).not.toContain('damaged-1');
});
