import fc from 'fast-check';

/** FUZZ_RUNS and FUZZ_SEED give a longer or another search. */
export const RUNS = {
  numRuns: Number(process.env.FUZZ_RUNS ?? 300),
  seed: Number(process.env.FUZZ_SEED ?? 1),
};

const edit = fc.record({
  at: fc.nat(),
  drop: fc.nat(2),
  insert: fc.array(fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 10, 13, 58, 92, 0xce, 255)), {
    maxLength: 2,
  }),
  keepsLength: fc.boolean(),
});

/** Valid bytes with a few of them changed, added or taken away. */
export function mutations(valid: fc.Arbitrary<Buffer>) {
  return fc.tuple(valid, fc.array(edit, { minLength: 1, maxLength: 3 })).map(([bytes, edits]) => {
    const result = [...bytes];
    for (const { at, drop, insert, keepsLength } of edits) {
      result.splice(at % (result.length + 1), keepsLength ? insert.length : drop, ...insert);
    }
    return Buffer.from(result);
  });
}
