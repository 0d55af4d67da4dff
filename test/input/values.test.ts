import fc from 'fast-check';
import { expect, test } from 'vitest';
import { byteSize, duration, formatDuration } from '../../src/input/values.js';

test('durations and sizes', () => {
  expect(['0', '250ms', '1.5s', '2 h', '7D'].map((text) => duration(text))).toEqual([
    0, 250, 1500, 7_200_000, 604_800_000,
  ]);
  expect(['10', '10kB', '1.5MiB'].map(byteSize)).toEqual([10, 10_000, 1_572_864]);
  for (const text of ['30', '1.000s', '-1s', '1constructor', '']) {
    expect(() => duration(text)).toThrow('expected a duration');
  }
  const times = fc.tuple(fc.nat(100_000), fc.constantFrom(1, 1000, 3_600_000));
  fc.assert(
    fc.property(times, ([count, unit]) => duration(formatDuration(count * unit)) === count * unit),
    { seed: 1 },
  );
});
