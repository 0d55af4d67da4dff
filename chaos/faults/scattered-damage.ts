import { readFileSync } from 'node:fs';
import { filesUnder } from '../../cluster/harness/files.js';
import { happens } from '../../cluster/harness/wait.js';
import type { LocalNode } from '../../cluster/index.js';
import { decodeRecord, recordBytes } from '../../src/log/record.js';
import { type Fault, NO_HOLD } from '../fault.js';
import type { Rig } from '../rig.js';
import { flipBitAt, rebuildsOf, repairsOf } from './damage.js';

const FLIPS_PER_NODE = 3;
/** The newest records are those least likely to be freed before anything reads them. */
const NEWEST_RECORDS = 100;
const NOTICE_MS = 3000;

interface Stored {
  readonly index: number;
  readonly file: string;
  readonly offset: number;
  readonly bytes: number;
}

/** Up to the first that is not intact. Each starts with its file's salt. */
function* recordsIn(file: string): Generator<Stored> {
  const data = readFileSync(file);
  for (let offset = 0; data.length >= 4;) {
    const entry = decodeRecord(data, offset, data.readUInt32LE(0));
    if (!entry?.index) return;
    yield { index: entry.index, file, offset, bytes: recordBytes(entry) };
    offset += recordBytes(entry);
  }
}

/** Each node has its own residue of the indexes, so no entry is ever damaged on two. */
function damageRecords(rig: Rig, node: LocalNode, lastIndex: number): number[] {
  const { founders, random } = rig;
  const records = filesUnder(node.dataDir)
    .filter((file) => file.endsWith('.segment'))
    .flatMap((file) => [...recordsIn(file)])
    .filter(({ index }) => index <= lastIndex && founders[index % founders.length] === node)
    .sort((a, b) => a.index - b.index)
    .slice(-NEWEST_RECORDS);
  const chosen = random.shuffled(records).slice(0, FLIPS_PER_NODE);
  for (const { file, offset, bytes } of chosen)
    flipBitAt(file, offset + random.between(0, bytes - 1), random);
  return chosen.map(({ index }) => index);
}

/** Every node has bad records at once. Each must mend its own from the others, and keep its files. */
function scatteredDamage(name: string, when: 'stopped' | 'running'): Fault {
  return {
    name,
    holdMs: NO_HOLD,
    async inject(rig) {
      const nodes = rig.founders;
      const views = await Promise.all(nodes.map((node) => node.readiness()));
      // An entry that is in every node's checkpoint has three copies.
      const lastIndex = Math.min(...views.map((view) => view?.checkpoint?.index ?? 0));
      const countsOf = (count: typeof rebuildsOf): Promise<number[]> =>
        Promise.all(nodes.map(count));
      const [rebuilds, repairs] =
        when === 'running' ? [await countsOf(rebuildsOf), await countsOf(repairsOf)] : [[], []];
      if (when === 'stopped') await Promise.all(nodes.map((node) => rig.kill(node)));
      for (const node of nodes) node.signal('SIGSTOP');
      const entries = nodes.map(
        (node) => `${node.name}: ${damageRecords(rig, node, lastIndex).join(', ')}`,
      );
      for (const node of nodes) node.signal('SIGCONT');
      await rig.settle();
      const mendedOn = async (): Promise<number> =>
        (await countsOf(repairsOf)).filter((count, at) => count > (repairs[at] ?? 0)).length;
      await happens(async () => (await mendedOn()) === nodes.length, NOTICE_MS);
      const rebuilt = (await countsOf(rebuildsOf)).findIndex(
        (count, at) => count > (rebuilds[at] ?? 0),
      );
      if (rebuilt >= 0)
        throw new Error(
          `${nodes[rebuilt]!.name} was rebuilt for a few bad records (${entries.join('; ')})`,
        );
      const mended = await mendedOn();
      return { detail: `${entries.join('; ')}; mended on ${mended}`, heal: async () => mended > 0 };
    },
  };
}

export const scatteredFlips = scatteredDamage('scattered-damage', 'stopped');
export const liveScatteredFlips = scatteredDamage('scattered-damage-live', 'running');
