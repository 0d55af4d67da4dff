export interface Configuration {
  readonly members: readonly { readonly id: string; readonly voter: boolean }[];
}

/**
 * A configuration counts from the moment that it is in the log, committed or not, so those that a
 * truncation could bring back are kept.
 */
export class ConfigurationHistory<C extends Configuration> {
  #committed: C;
  #pending: { index: number; configuration: C }[] = [];
  #voters: readonly string[] = [];

  constructor(committed: C) {
    this.#committed = committed;
    this.#countVoters();
  }

  get latest(): C {
    return this.#pending.at(-1)?.configuration ?? this.#committed;
  }

  get changing(): boolean {
    return this.#pending.length > 0;
  }

  get voters(): readonly string[] {
    return this.#voters;
  }

  /** It has lost its vote in a change that is not yet committed. */
  isBeingDemoted(id: string): boolean {
    if (!this.changing || this.#voters.includes(id)) return false;
    const earlier = [this.#committed, ...this.#pending.map((change) => change.configuration)];
    return earlier.some((configuration) => votersOf(configuration).includes(id));
  }

  add(index: number, configuration: C): void {
    this.#pending.push({ index, configuration });
    this.#countVoters();
  }

  truncateAfter(index: number): void {
    this.#pending = this.#pending.filter((change) => change.index <= index);
    this.#countVoters();
  }

  commit(index: number): void {
    for (let next = this.#pending[0]; next && next.index <= index; next = this.#pending[0]) {
      this.#committed = next.configuration;
      this.#pending.shift();
    }
  }

  #countVoters(): void {
    this.#voters = votersOf(this.latest);
  }
}

export function votersOf({ members }: Configuration): string[] {
  return members.filter((member) => member.voter).map((member) => member.id);
}

export function majorityOf(voters: number): number {
  return (voters >> 1) + 1;
}

/** The highest value that a majority has reached. For so few, counting is far quicker than `sort`. */
export function reachedByMajority(values: readonly number[]): number {
  let highest = 0;
  for (const value of values) {
    let reached = 0;
    for (const other of values) if (other >= value) reached++;
    if (value > highest && reached >= majorityOf(values.length)) highest = value;
  }
  return highest;
}
