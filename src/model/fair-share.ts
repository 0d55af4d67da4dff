/** Whose a member is, from the widest party to the narrowest: a user and a namespace, say. */
export type Path = readonly string[];

class Party<Member> {
  size = 0;
  readonly within = new Map<string, Party<Member>>();
  /** Oldest first. */
  readonly members = new Set<Member>();

  largest(): Party<Member> | undefined {
    let largest: Party<Member> | undefined;
    for (const party of this.within.values())
      if (party.size > (largest?.size ?? 0)) largest = party;
    return largest;
  }

  /** The members of its largest party's largest party, and so on. */
  mostCrowded(): Set<Member> {
    return this.largest()?.mostCrowded() ?? this.members;
  }
}

/**
 * A bounded set. One party may fill it, but then gives way to each of the others, down to an even
 * share. The same holds for the parties within a party.
 */
export class FairShare<Member> {
  private readonly all = new Party<Member>();
  private readonly paths = new Map<Member, Path>();

  constructor(
    private readonly sizeMax: number,
    /** Ends a member that has lost its place. */
    private readonly evict: (member: Member) => void,
  ) {}

  get size(): number {
    return this.all.size;
  }

  /** False if there is no room for it. The newest of the party that has most makes room. */
  add(path: Path, member: Member): boolean {
    if (this.size >= this.sizeMax) {
      const rival = this.rivalOf(path);
      if (!rival) return false;
      this.expel([...rival.mostCrowded()].at(-1)!);
    }
    let party = this.all;
    party.size++;
    for (const key of path) {
      let next = party.within.get(key);
      if (!next) party.within.set(key, (next = new Party()));
      party = next;
      party.size++;
    }
    party.members.add(member);
    this.paths.set(member, path);
    return true;
  }

  delete(member: Member): boolean {
    const path = this.paths.get(member);
    if (!path) return false;
    this.paths.delete(member);
    let party = this.all;
    party.size--;
    for (const key of path) {
      const next = party.within.get(key)!;
      if (--next.size === 0) party.within.delete(key);
      party = next;
    }
    return party.members.delete(member);
  }

  /** Ends the oldest member of the party that has most. */
  evictOldest(): void {
    const [oldest] = this.all.mostCrowded();
    if (oldest !== undefined) this.expel(oldest);
  }

  private expel(member: Member): void {
    this.delete(member);
    this.evict(member);
  }

  /** The widest party that would still have as much as the newcomer's after giving up one place. */
  private rivalOf(path: Path): Party<Member> | undefined {
    let party: Party<Member> | undefined = this.all;
    for (const key of path) {
      const largest: Party<Member> | undefined = party?.largest();
      party = party?.within.get(key);
      if (largest && largest.size > (party?.size ?? 0) + 1) return largest;
    }
    return undefined;
  }
}
