import assert from 'node:assert';
import { expect, test } from 'vitest';
import { configurationOf, Network } from './network.js';

const IDS = [...'abcde'];

/** Loses, repeats and reorders messages, crashes nodes and changes voters, checking at every step. */
function shake(seed) {
  const network = new Network('abc', 'de', seed * 7919);
  const pick = (choices) => choices[Math.floor(network.random() * choices.length)];
  const leaderByTerm = new Map();
  const committed = [];
  const checked = new WeakMap();
  const readMinimums = [];

  const changeVoters = (raft) => {
    const other = pick(IDS.filter((id) => id !== raft.id));
    const voters = IDS.filter((id) => raft.voters.includes(id) !== (id === other));
    const learners = IDS.filter((id) => !voters.includes(id) && id !== other);
    raft.propose([Buffer.from(JSON.stringify(configurationOf(voters, learners)))]);
  };
  const deliver = () => {
    const position = network.random() < 0.9 ? 0 : network.random() * network.inFlight.length;
    const [sent] = network.inFlight.splice(position, 1);
    if (!sent) return;
    if (network.random() < 0.05) network.inFlight.push(sent);
    network.deliver(sent);
  };
  const actions = [
    [500, deliver],
    [150, (raft) => network.sync(raft.id)],
    [100, (raft) => raft.tick(60)],
    [60, (raft) => raft.canPropose && raft.propose([Buffer.from(`${network.random()}`)])],
    [20, (raft) => raft.canReconfigure && changeVoters(raft)],
    [15, (raft) => raft.read(readMinimums.push(committed.length) - 1)],
    [10, () => network.inFlight.shift()],
    [8, (raft) => raft.linkClosed(raft.leader)],
    [3, (raft) => raft.leadership?.transferTo(pick(IDS))],
    [3, (raft) => network.restart(raft.id)],
    [2, () => network.isolate([pick(IDS), pick(IDS)])],
    [3, () => network.heal()],
  ].flatMap(([weight, action]) => Array(weight).fill(action));

  const check = (id) => {
    const { raft, log, reads } = network.nodes[id];
    if (raft.leadership) assert.equal(leaderByTerm.get(raft.term) ?? id, id, 'two leaders');
    if (raft.leadership) leaderByTerm.set(raft.term, id);
    for (let at = checked.get(raft) ?? 0; at < raft.commitIndex; at++) {
      assert.equal((committed[at] ??= log.all[at]), log.all[at], 'a committed entry changed');
    }
    checked.set(raft, raft.commitIndex);
    for (const read of reads.splice(0)) assert(read.index >= readMinimums[read.id], 'a stale read');
  };

  for (let step = 0; step < 4000; step++) {
    pick(actions)(network.raft(pick(IDS)));
    for (const id of IDS) network.turn(id);
    IDS.forEach(check);
  }
  network.heal();
  network.run(6000);
  IDS.forEach(check);
  expect(network.leaders).toHaveLength(1);
  const leader = network.raft(network.leaders[0]);
  for (const id of leader.voters) expect(network.raft(id).commitIndex).toBe(leader.log.lastIndex);
  return { terms: leaderByTerm.size, entries: committed.length };
}

test('no schedule elects two leaders, changes a commit or serves a stale read', () => {
  const runs = Array.from({ length: 100 }, (_, seed) => shake(seed + 1));
  const total = (key) => runs.reduce((sum, run) => sum + run[key], 0);
  expect(total('terms')).toBeGreaterThan(250);
  expect(total('entries')).toBeGreaterThan(2000);
});
