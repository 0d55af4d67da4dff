import { Digest } from '#gen/peer';
import { majorityOf } from '../../raft/configuration.js';

const KEPT = 256;
const REPORTED = 8;

export type Verdict = 'equal' | 'different' | 'outvoted';

/** This node's recent checkpoints, and what the others had at each. */
export class Digests {
  readonly #byIndex = new Map<number, { digest: number; others: Map<string, number> }>();
  #latest: Digest[] = [];

  get latest(): Digest[] {
    return this.#latest;
  }

  add(index: number, digest: number): void {
    this.#byIndex.set(index, { digest, others: new Map() });
    this.#latest = [...this.#latest.slice(1 - REPORTED), new Digest({ index, digest })];
    const [oldest] = this.#byIndex.keys();
    if (oldest !== undefined && this.#byIndex.size > KEPT) this.#byIndex.delete(oldest);
  }

  /** Only a majority that agrees with itself shows that this copy is the wrong one. */
  compare(from: string, { index, digest }: Digest, voters: readonly string[]): Verdict | undefined {
    const own = this.#byIndex.get(index);
    if (!own || own.others.has(from)) return undefined;
    own.others.set(from, digest);
    if (own.digest === digest) return 'equal';
    const agreeing = voters.filter((voter) => own.others.get(voter) === digest);
    return agreeing.length >= majorityOf(voters.length) ? 'outvoted' : 'different';
  }
}
