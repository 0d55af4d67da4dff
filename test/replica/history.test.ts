import fc from 'fast-check';
import { expect, test } from 'vitest';
import { encodeEntry, EntryKind } from '../../src/raft/entries.js';
import { extended, forkOf } from '../../src/replica/repair/history.js';

/** For each entry, whether it starts a term. */
const steps = fc.array(fc.boolean(), { maxLength: 30 });

function grow(history, starts: boolean[], time: number) {
  let { termStarts, appliedIndex } = history;
  for (const startsTerm of starts) {
    const entry = { index: ++appliedIndex, term: (termStarts.at(-1)?.term ?? 0) + 1 };
    const data = encodeEntry(EntryKind.membership, time, []);
    if (startsTerm) termStarts = extended(termStarts, { ...entry, data });
  }
  return { termStarts, appliedIndex };
}

test('two histories part where the first term of only one starts, and a prefix never does', () => {
  const property = fc.property(steps, steps, steps, (shared, mine, theirs) => {
    const common = grow({ termStarts: [], appliedIndex: 0 }, [true, ...shared], 1);
    const [one, other] = [grow(common, mine, 2), grow(common, [true, ...theirs], 3)];
    const fork = mine.length > 0 ? common.appliedIndex + 1 : undefined;
    expect([forkOf(one, other), forkOf(other, one)]).toEqual([fork, fork]);
    expect(forkOf(common, one)).toBeUndefined();
  });
  fc.assert(property, { seed: 7401, numRuns: 500 });
});

test('a node that has missed more terms than are remembered is not taken for a fork', () => {
  const old = grow({ termStarts: [], appliedIndex: 0 }, Array(80).fill(true), 1);
  for (const missed of [10, 63, 64, 200]) {
    expect(forkOf(old, grow(old, Array(missed).fill(true), 2))).toBeUndefined();
  }
});
