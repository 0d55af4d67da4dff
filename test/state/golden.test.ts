// A replica whose rows differ from its peers' is rebuilt. So apply must give the same rows for a
// released feature level for good. The log of level 1 was recorded with release 0.1.
import { readFileSync, writeFileSync } from 'node:fs';
import { brotliCompressSync, brotliDecompressSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { FEATURE_LEVEL } from '../../src/model/feature-level.js';
import { LIMITS } from '../../src/model/limits.js';
import { DEFAULT_MACHINE_TUNING } from '../../src/state/tuning.js';
import { Commands } from './commands.js';
import { seededRandom, TestMachine } from './harness.js';

const fileOf = (level) => new URL(`golden/level-${level}.json.br`, import.meta.url);

/** For a level that has not been released: RECORD_GOLDEN=1 npx vitest run test/state/golden */
async function record(level) {
  const runs = [];
  for (const [seed, stepBudget] of [40, 400, 16_384].entries()) {
    const tuning = { stepBudget, indexedIds: 300 };
    const machine = await TestMachine.start(tuning);
    const commands = new Commands(machine, seededRandom(seed));
    const entries = Array.from({ length: 500 }, (_, at) => {
      const steps = commands
        .append()
        .map((step) => ({ ...step, command: step.command?.toString('hex') }));
      if (at % 20 === 19) machine.checkpoint();
      const { time, term } = machine;
      return { time, term, steps, digest: at % 20 === 19 ? machine.digest : undefined };
    });
    runs.push({ tuning, entries });
  }
  writeFileSync(fileOf(level), brotliCompressSync(JSON.stringify(runs)));
}

test.each(Array.from({ length: FEATURE_LEVEL }, (_, at) => at + 1))(
  'the golden log of level %i gives its recorded digests',
  async (featureLevel) => {
    if (process.env.RECORD_GOLDEN && featureLevel === FEATURE_LEVEL) await record(featureLevel);
    const runs = JSON.parse(brotliDecompressSync(readFileSync(fileOf(featureLevel))).toString());
    expect(runs.length).toBeGreaterThan(2);
    for (const { tuning, entries } of runs) {
      const machine = await TestMachine.start(tuning);
      for (const [at, { time, term, steps, digest }] of entries.entries()) {
        Object.assign(machine, { time, term, featureLevel }).append(
          steps.map((step) => ({
            ...step,
            command: step.command && Buffer.from(step.command, 'hex'),
          })),
        );
        if (!digest) continue;
        machine.checkpoint();
        expect(machine.digest, `entry ${at}`).toBe(digest);
      }
    }
  },
);

test('the limits that apply reads, which no short log reaches, are those of their level', () => {
  expect({ ...LIMITS, ...DEFAULT_MACHINE_TUNING }).toMatchObject({
    stepBudget: 16_384,
    indexedIds: 3_000_000,
    nesting: 32,
    namespaces: 10_000,
    topicsPerNamespace: 50_000,
    subscriptionsPerNamespace: 50_000,
    bindingsPerNamespace: 200_000,
    snapshotsPerNamespace: 5000,
    documentsPerNamespace: 250_000,
    consumersPerSubscription: 10_000,
    publisherWindow: 256,
    // From level 2.
    settingsBytes: 67_108_864,
    routingSteps: 3_000_000,
    deadLetterSpread: 100,
    seekTopics: 1000,
    postponedCommands: 50_000,
  });
});
