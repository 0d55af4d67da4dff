import type { Carry, Landing } from '#gen/carry';
import type { State } from '../../state/state.js';
import { Cargo } from './cargo.js';
import { Census, type Reference, type Window } from './census.js';

/** What a carry command spends on naming one message and its slot, at worst. */
export const MESSAGE_OVERHEAD_BYTES = 14;
/** An entry is sparse if its survivors would take less than this share of its size. */
const SPARSE_SHARE = 0.8;

/** So that the next payload is gathered while earlier ones are being committed. */
const SHIPMENTS_MAX = 4;

export const DEFAULT_ROUND_TUNING = {
  /** References in memory, at about 100 bytes each. */
  windowSlots: 65_536,
  /** A command is closed once its work has reached this, in the meter's units. */
  commandUnits: 12_000,
  /** A window that would free less is left alone, so that rounds come to an end. */
  minGainBytes: 64 * 1024,
};

export type RoundTuning = typeof DEFAULT_ROUND_TUNING;

/** What a round needs of its node. A throw or a rejection ends the round. */
export interface RoundHost {
  readonly state: State;
  /** Gives the size on disk of an entry that is pinned, or 0. Good until the next wait. */
  sizes(): (entry: number) => number;
  /** Whether the disk can take this many bytes now, to be rid of an entry of that size later. */
  hasRoom(bytes: number, entryBytes: number): boolean;
  submit(
    command: Carry,
    payload: readonly Uint8Array[],
    units: number,
  ): Promise<Landing | undefined>;
  /** Called after each small piece of work. */
  breathe(): Promise<void>;
}

interface Sparse {
  readonly entry: number;
  readonly references: readonly Reference[];
  readonly size: number;
  readonly neededBytes: number;
}

/** One look at all pinned entries up to a given one, which carries the survivors of the sparse ones. */
export class Round {
  /** What the messages in those entries would take if they lay close together. */
  neededBytes = 0;
  carriedBytes = 0;
  private cargo = new Cargo();
  private readonly shipments: Promise<void>[] = [];

  constructor(
    private readonly host: RoundHost,
    private readonly tuning: RoundTuning = DEFAULT_ROUND_TUNING,
  ) {}

  async run(lastEntry: number): Promise<void> {
    const { host, tuning } = this;
    const census = new Census(host.state, lastEntry, tuning.windowSlots, () => host.breathe());
    for await (const window of census.windows()) {
      const sparse = await this.weigh(window);
      const gain = sparse.reduce((sum, { size, neededBytes }) => sum + size - neededBytes, 0);
      if (gain < tuning.minGainBytes) continue;
      for (const each of sparse) await this.load(each);
    }
    await this.ship();
    await Promise.all(this.shipments);
  }

  private async weigh(window: Window): Promise<Sparse[]> {
    const sparse: Sparse[] = [];
    const entries = Float64Array.from(window.keys()).sort();
    for (let at = 0; at < entries.length; await this.host.breathe()) {
      const sizeOf = this.host.sizes();
      for (let weighed = 0; weighed < 256 && at < entries.length;) {
        const entry = entries[at++]!;
        const references = window.get(entry)!.sort(comparePlaces);
        const size = sizeOf(entry);
        // The rows of more slots than can be listed outweigh what is dead in their entry.
        const neededBytes = references.length === 0 ? size : bytesFor(references);
        this.neededBytes += Math.min(neededBytes, size);
        if (neededBytes < SPARSE_SHARE * size)
          sparse.push({ entry, references, size, neededBytes });
        weighed += 1 + references.length;
      }
    }
    return sparse;
  }

  private async load({ entry, references, size, neededBytes }: Sparse): Promise<void> {
    const { host } = this;
    if (host.hasRoom(neededBytes, size) && host.sizes()(entry) > 0) {
      const data = host.state.readEntry(entry);
      for (const ofMessage of byMessage(references)) {
        this.cargo.add(entry, data, ofMessage);
        if (this.cargo.isFull) await this.ship();
      }
    }
    await host.breathe();
  }

  private async ship(): Promise<void> {
    const { cargo } = this;
    this.cargo = new Cargo();
    this.carriedBytes += cargo.bytes;
    const shipment = this.submit(cargo);
    // Its failure is met when its turn comes, unless the round has ended by then.
    shipment.catch(() => {});
    if (this.shipments.push(shipment) >= SHIPMENTS_MAX) await this.shipments.shift();
  }

  private async submit(cargo: Cargo): Promise<void> {
    let landing: Landing | undefined;
    for (const { command, units } of cargo.commands(this.tuning.commandUnits)) {
      command.landing = landing ?? null;
      landing = await this.host.submit(command, landing ? [] : cargo.encodings, units);
      // Nothing holds the copies, so the remaining slots wait for the next round.
      if (!landing) return;
    }
  }
}

function bytesFor(references: readonly Reference[]): number {
  let bytes = 0;
  for (const [first] of byMessage(references)) bytes += first!.length + MESSAGE_OVERHEAD_BYTES;
  return bytes;
}

/** `references` are in order of place. */
function* byMessage(references: readonly Reference[]): Generator<Reference[]> {
  for (let start = 0, end = 0; start < references.length; start = end) {
    while (end < references.length && comparePlaces(references[start]!, references[end]!) === 0)
      end++;
    yield references.slice(start, end);
  }
}

/** An empty message shares its offset with the next. */
function comparePlaces(a: Reference, b: Reference): number {
  return a.offset - b.offset || a.length - b.length;
}
