import { describe, expect, test } from 'vitest';
import { MessageType } from '../../src/raft/messages.js';
import { Network, PACING } from './network.js';

/** Collects the messages that pass from now on. */
function record(network, loses = (_from, _to, _message) => false) {
  const seen = [];
  network.loses = (from, to, message) => {
    seen.push({ from, to, ...message });
    return loses(from, to, message);
  };
  return seen;
}

describe('elections', () => {
  test.each([1, 2, 3, 4, 5])('a silent leader is replaced in time, and steps down (%i)', (seed) => {
    const network = new Network('abc', '', seed).elect('a');
    network.isolate('a');
    network.run(1300, () => network.leaders.length === 2);
    expect(network.leaders).toHaveLength(2);
    network.run(600);
    expect(network.leaders).toHaveLength(1);
    expect(network.leaders).not.toContain('a');
  });

  test.each(['b', 'c'])('when its links close, no time passes before %s leads', (ahead) => {
    const network = new Network('abc').elect('a');
    const { term } = network.raft('a');
    network.isolate(`a${ahead}`);
    network.propose('a', 'x');
    network.isolate('a');
    for (const id of 'bc') network.raft(id).linkClosed('a');
    network.settle();
    expect(network.raft(ahead)).toMatchObject({ role: 'leader', term: term + 1 });
  });

  test.each(['b', 'c'])(
    'nor if b asks before the link of c has closed, and %s is ahead',
    (ahead) => {
      const network = new Network('abc').elect('a');
      network.isolate(`a${ahead}`);
      network.propose('a', 'x');
      network.isolate('a');
      for (const id of 'bc') {
        network.raft(id).linkClosed('a');
        network.settle();
      }
      expect(network.raft(ahead).role).toBe('leader');
    },
  );

  test('two that campaign at once do not split the vote', () => {
    const network = new Network('abc').elect('a');
    const { term } = network.raft('a');
    network.isolate('a');
    for (const id of 'bc') network.raft(id).tick(2 * PACING.electionMs);
    network.settle();
    expect(network.raft('b')).toMatchObject({ role: 'leader', term: term + 1 });
  });

  test.each([
    ['from everyone', (from, to) => from === 'c' || to === 'c'],
    ['from the leader alone', (from, to) => ['ac', 'ca'].includes(from + to)],
    ['one way', (_from, to) => to === 'c'],
  ])('a node cut off %s unseats nobody', (_name, loses) => {
    const network = new Network('abc').elect('a');
    const { term } = network.raft('a');
    network.loses = loses;
    network.raft('c').linkClosed('a');
    network.run(20_000);
    network.heal();
    network.run(500);
    expect(network.raft('c')).toMatchObject({ leader: 'a', term });
  });

  test('a leader that can send but not hear is replaced', () => {
    const network = new Network('abc').elect('a');
    network.loses = (_from, to) => to === 'a';
    network.run(3000);
    expect(network.leaders).toEqual([expect.stringMatching(/b|c/)]);
  });

  test('nothing that depends on a vote happens before it is synced', () => {
    const network = new Network('ab');
    network.slowDisks = 'ab';
    const seen = record(network);
    network.run(5000);
    const candidate = [...'ab'].find((id) => network.raft(id).role === 'candidate');
    expect(seen.map(({ type }) => type)).not.toContain(MessageType.vote);
    network.slowDisks = 'ab'.replace(candidate, '');
    network.settle();
    expect(seen.map(({ type }) => type)).toContain(MessageType.vote);
    expect(seen.map(({ type }) => type)).not.toContain(MessageType.voteReply);
    network.slowDisks = '';
    network.settle();
    expect(network.leaders).toEqual([candidate]);
  });

  test('a hand-over waits for the successor to catch up, and lapses if it cannot', () => {
    const network = new Network('abc').elect('a');
    network.isolate('c');
    network.propose('a', 'x');
    network.raft('a').leadership.transferTo('c');
    expect(network.raft('a').canPropose).toBe(false);
    network.run(PACING.electionMs);
    expect(network.raft('a').canPropose).toBe(true);
    network.heal();
    network.raft('a').leadership.transferTo('c');
    network.run(500);
    expect(network.leaders).toEqual(['c']);
    expect(network.committed('c')).toEqual(['x']);
  });
});

describe('replication', () => {
  test.each([
    ['a', 'a', []],
    ['abc', 'ab', []],
    ['abc', 'bc', []],
    ['abc', 'a', ['x']],
    ['abc', 'c', ['x']],
  ])('of %s, with %s unsynced, %j is committed', (voters, slow, committed) => {
    const network = new Network(voters).elect('a');
    network.slowDisks = slow;
    network.propose('a', 'x');
    network.run(500);
    expect(network.committed('a')).toEqual(committed);
  });

  test('a commit costs two frames a follower, and a third only for one that waits', () => {
    const network = new Network('abc').elect('a');
    network.raft('c').eager = false;
    const seen = record(network);
    network.propose('a', 'x');
    const frames = (id) => seen.filter(({ from, to }) => from === id || to === id).length;
    expect([frames('b'), frames('c')]).toEqual([3, 2]);
    expect([network.committed('b'), network.committed('c')]).toEqual([['x'], []]);
    network.run(PACING.heartbeatMs);
    expect(network.committed('c')).toEqual(['x']);
  });

  test('appends are pipelined up to the window, and a stuck follower holds nobody up', () => {
    const network = new Network('abc').elect('a');
    network.slowDisks = 'c';
    const before = network.nodes.c.log.lastIndex;
    for (let count = 0; count < 100; count++) network.propose('a', 'x'.repeat(36));
    expect(network.committed('a')).toHaveLength(100);
    expect(network.nodes.c.log.lastIndex - before).toBe(10);
    network.slowDisks = '';
    network.settle();
    expect(network.committed('c')).toHaveLength(100);
  });

  test("a heartbeat does not commit a follower's stale entries", () => {
    const network = new Network('abc').elect('a');
    network.isolate('a');
    network.propose('a', 'stale', 'stale', 'stale');
    network.run(3000);
    network.propose(network.leaders[0], 'x');
    network.loses = (_from, to, { type }) => to === 'a' && type === MessageType.append;
    network.run(1000);
    expect(network.committed('a')).toEqual([]);
    network.heal();
    network.run(500);
    expect(network.committed('a')).toEqual(['x']);
  });

  test("an earlier term's entry is not committed by counting its copies", () => {
    const network = new Network('abc').elect('a');
    const { term } = network.raft('a');
    network.isolate('a');
    network.propose('a', 'x'.repeat(PACING.appendBytes + 1));
    network.restart('a');
    for (const id of 'bc') network.raft(id).retiring = true;
    network.loses = (_from, _to, { entries }) => entries.some((entry) => entry.term > term);
    network.run(
      3000,
      () => network.nodes.b.log.lastIndex >= network.raft('a').leadership?.start - 1,
    );
    expect(network.nodes.b.log.all.at(-1).data).toHaveLength(PACING.appendBytes + 1);
    expect(network.committed('a')).toEqual([]);
  });

  test('a follower behind the compacted index needs a snapshot, and one at it does not', () => {
    const network = new Network('abcde').elect('a');
    network.isolate('e');
    network.propose('a', 'x');
    network.nodes.a.log.compacted = { index: network.raft('a').commitIndex };
    network.isolate('de');
    network.propose('a', 'y');
    network.heal();
    network.run(500);
    const { followers } = network.raft('a').leadership;
    expect([followers.get('d').state, followers.get('e').state]).toEqual(['stream', 'snapshot']);
  });
});

describe('reads', () => {
  test('a follower learns what to wait for', () => {
    const network = new Network('abc').elect('a');
    network.raft('b').eager = false;
    network.propose('a', 'x');
    network.raft('b').read(7);
    network.settle();
    expect(network.nodes.b.reads).toEqual([{ id: 7, index: network.raft('a').commitIndex }]);
    expect(network.committed('b')).toEqual(['x']);
  });

  test('a paused leader serves none, even on replies that were waiting for it', () => {
    const network = new Network('abc').elect('a');
    const waiting = [];
    network.loses = (from, to, message) => to === 'a' && waiting.push({ from, to, message }) > 0;
    network.run(PACING.heartbeatMs);
    network.isolate('a');
    for (const id of 'bc') network.raft(id).linkClosed('a');
    network.settle();
    network.raft('a').read(1);
    network.turn('a');
    for (const { from, message } of waiting) network.raft('a').step(from, message);
    network.settle();
    expect(waiting).toHaveLength(2);
    expect(network.leaders).toEqual(['a', 'b']);
    expect(network.nodes.a.reads).toEqual([]);
  });
});

describe('a trimmed log', () => {
  test('does not help to elect a node that lacks what it lost', () => {
    const network = new Network('abc').elect('a');
    network.isolate('c');
    network.propose('a', 'confirmed');
    network.restart('b', 1);
    network.isolate('a');
    network.run(10_000);
    expect(network.leaders).toEqual([]);
    network.heal();
    network.run(1000);
    expect(network.committed('c')).toEqual(['confirmed']);
  });

  test('is refilled by the same leader, and then votes again', () => {
    const network = new Network('abc').elect('a');
    network.propose('a', 'x');
    network.restart('b', 1);
    network.run(200);
    network.isolate('a');
    network.run(3000);
    expect(network.committed('b')).toEqual(['x']);
    expect(network.leaders).toHaveLength(1);
  });

  test('on every node at once still gives a leader: the one that has most', () => {
    const network = new Network('abc').elect('a');
    network.propose('a', 'x', 'y');
    network.restart('a', 2);
    network.restart('b', 2);
    network.restart('c', 1);
    network.run(2000);
    expect(network.leaders).toEqual(['c']);
    expect(network.committed('a')).toEqual(['x']);
  });
});

describe('a node on a copy', () => {
  function restartOnCopy(network, id) {
    Object.assign(network.nodes[id], { copied: true, logTruncated: true });
    network.restart(id);
  }

  test('does not keep a leader that needs it from stepping down, whenever it asks', () => {
    const network = new Network('abc').elect('a');
    restartOnCopy(network, 'b');
    restartOnCopy(network, 'c');
    network.isolate('c');
    network.run(PACING.electionMs);
    network.heal();
    restartOnCopy(network, 'c');
    const { term } = network.raft('a');
    network.run(PACING.electionMs, () => network.raft('a').role !== 'leader');
    expect(network.raft('a').role).not.toBe('leader');
    network.run(5000, () => network.leaders.length > 0);
    network.propose(network.leaders[0], 'x');
    expect(network.committed(network.leaders[0])).toEqual(['x']);
    expect(network.raft('a').term).toBeGreaterThan(term);
  });

  test('asks ever more rarely, so that a leader of release 0.1 steps down too', () => {
    const network = new Network('abc').elect('a');
    restartOnCopy(network, 'b');
    const askedAt = [];
    network.loses = (_from, _to, { type }) =>
      type === MessageType.read && askedAt.push(network.elapsedMs) > 0;
    network.run(200 * PACING.electionMs);
    const pauses = askedAt.slice(1).map((time, at) => (time - askedAt[at]) / PACING.electionMs);
    expect(pauses.map(Math.round)).toEqual([2, 4, 8, 16, 32, 64, 64]);
  });
});

describe('membership', () => {
  test('a learner gets the log, but neither counts nor campaigns', () => {
    const network = new Network('ab', 'c').elect('a');
    network.reconfigure('a', 'ab', 'c');
    network.isolate('b');
    network.propose('a', 'x');
    network.run(5000);
    expect(network.nodes.c.log.all.at(-1).data.toString()).toBe('x');
    expect(network.committed('a')).toEqual([]);
    expect(network.raft('c').role).toBe('follower');
  });

  test('voters change one at a time, and only after a commit in the term', () => {
    const network = new Network('abc', 'de').elect('b');
    expect(() => network.reconfigure('b', 'abcde')).toThrow(/one at a time/);
    network.loses = (_from, _to, { type }) => type === MessageType.append;
    network.elect('a');
    expect(() => network.reconfigure('a', 'abcd')).toThrow(/one at a time/);
    network.heal();
    network.run(500);
    network.isolate('a');
    network.reconfigure('a', 'abcd');
    expect(() => network.reconfigure('a', 'abcde')).toThrow(/one at a time/);
  });

  test('a voter hears of its demotion only once that is committed', () => {
    const network = new Network('abc').elect('a');
    const { lastIndex } = network.raft('c').log;
    network.isolate('b');
    network.reconfigure('a', 'ab', 'c');
    network.run(300);
    expect(network.raft('c').log.lastIndex).toBe(lastIndex);
    network.heal();
    network.run(500);
    expect(network.raft('c').voters).toEqual(['a', 'b']);
  });

  test('a cut-off leader cannot shrink its way to a majority, and the change is undone', () => {
    const network = new Network('abc').elect('a');
    network.isolate('a');
    network.reconfigure('a', 'ab');
    expect(network.raft('a').canReconfigure).toBe(false);
    network.run(3000);
    network.heal();
    network.run(500);
    expect(network.raft('a').voters).toEqual(['a', 'b', 'c']);
  });
});

describe('thrifty replication', () => {
  function thrifty(eager: string) {
    const network = new Network('abc').elect('a');
    for (const id of 'bc') network.raft(id).eager = eager.includes(id);
    network.propose('a', 'first');
    network.raft('a').leadership.thriftyReplication = true;
    return network;
  }
  const holders = (network) =>
    [...'bc'].filter((id) => network.raft(id).log.lastIndex === network.raft('a').log.lastIndex);

  test.each([
    ['', ['b']],
    ['c', ['c']],
    ['bc', ['b', 'c']],
  ])('feeds a majority, and all that have clients ("%s")', (eager, fed) => {
    const network = thrifty(eager);
    network.propose('a', 'x');
    expect(holders(network)).toEqual(fed);
    expect(network.committed('a')).toEqual(['first', 'x']);
  });

  test('does not count on a follower with clients that has fallen behind', () => {
    const network = thrifty('c');
    const { leadership } = network.raft('a');
    network.isolate('c');
    leadership.thriftyReplication = false;
    network.propose('a', 'x');
    leadership.thriftyReplication = true;
    network.propose('a', 'y');
    expect(network.committed('a')).toEqual(['first', 'x', 'y']);
  });
});
