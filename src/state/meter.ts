import type { Meta } from '#gen/state';
import { Tallies } from './tallies.js';

/** What work costs, in units of handling one slot. A change needs a new feature level. */
export const COST = {
  command: 8,
  /** A queue's upkeep, and its rows at the next checkpoint. */
  queue: 32,
  /** A page of slots, which may have to be loaded and stored again. */
  page: 32,
  binding: 8,
  /** How many of each make a unit. */
  routingSteps: 24,
  glances: 8,
  bytesDecoded: 32,
  bytesHashed: 128,
  bytesRead: 512,
} as const;

/**
 * A namespace has an account for each kind of work, so that none starves another. `turns` is that of
 * `commands`, as the commands that had to wait draw on it.
 */
export type Work = 'commands' | 'turns' | 'upkeep' | 'dispatch';

/** Counts the work of apply, the same on every replica. */
export interface Meter {
  /** What is left in the open account. */
  budget: number;
  /** Whether work that level 1 did not bound may go on. */
  readonly hasRoom: boolean;
  /** All that this entry has been charged. */
  readonly spent: number;
  beginEntry(time: number): void;
  /** Work is charged to this account until another is opened. `yields`: others wait for it. */
  open(namespace: string, work: Work, yields?: boolean): void;
  /** For work that level 1 did not count. */
  charge(units: number): void;
  /** For reading an entry of the log. */
  chargeRead(bytes: number): void;
  /** Lets a namespace's commands in this entry do more, for the bytes that they bring. */
  grant(namespace: string, commandBytes: number): void;
  /** For an entry that the leader logs only when the last such has been applied. */
  forgiveStep(): void;
  finishEntry(): void;
  flush(): void;
}

/** In steps: what an account may owe, and what all together may spend in an entry. A turn is half a step. */
const LIMIT_STEPS: Record<Work, number> = { commands: 1.5, turns: 1.5, upkeep: 1, dispatch: 2 };
const ENTRY_STEPS = 4;
/** What an entry's commands may be granted on top, beyond the least for each namespace. */
const GRANTED_STEPS = 1;
const OVERDRAWN_STEPS = ENTRY_STEPS + GRANTED_STEPS;
/** Time alone forgives a step in this long, which is a fraction of what a core can do. */
const STEP_MS = 16;
const GRANT_MIN = 64;
const BYTES_PER_GRANTED_UNIT = 32;

/** A namespace holds no slash. */
function accountsOf(namespace: string): Record<Work | 'namespace', string> {
  const commands = `commands/${namespace}`;
  return {
    namespace,
    commands,
    turns: commands,
    upkeep: `upkeep/${namespace}`,
    dispatch: `dispatch/${namespace}`,
  };
}

/**
 * Work runs up a debt, and stops at its account's limit. Debts are forgiven in equal shares as time
 * passes. So a burst of entries gains a namespace nothing, and a quiet one always has room.
 */
export class AccountMeter implements Meter {
  budget = 0;
  private readonly debts: Tallies;
  /** By namespace, for this entry only. */
  private readonly granted = new Map<string, number>();
  private grantedInAll = 0;
  private closed = 0;
  private account = '';
  private grantee: string | undefined;
  private opening = 0;
  /** Those of the namespace that was last at work. Names that are made anew must be hashed anew. */
  private accounts = accountsOf('');

  constructor(
    private readonly meta: Meta,
    private readonly step: number,
  ) {
    this.debts = new Tallies(meta.debts);
  }

  get hasRoom(): boolean {
    return this.budget > 0;
  }

  get spent(): number {
    return this.closed + Math.max(0, this.opening - this.budget);
  }

  beginEntry(time: number): void {
    // A read between entries may have run code that charges, and only on this node.
    this.closed = this.opening = this.budget = 0;
    this.forgive(Math.floor(((time - this.meta.meteredTime) * this.step) / STEP_MS));
    this.meta.meteredTime = time;
  }

  open(namespace: string, work: Work, yields = false): void {
    this.close();
    if (namespace !== this.accounts.namespace) this.accounts = accountsOf(namespace);
    this.account = this.accounts[work];
    // Any room at all lets one message through, whatever it costs.
    const isOverdrawn = this.closed >= OVERDRAWN_STEPS * this.step;
    const mayUseGrant = work === 'dispatch' || (work === 'commands' && !isOverdrawn);
    this.grantee = mayUseGrant ? this.accounts.namespace : undefined;
    const own = LIMIT_STEPS[work] * this.step - this.debts.of(this.account);
    const shared = yields ? 0 : Math.max(0, ENTRY_STEPS * this.step - this.closed);
    const granted = this.grantee === undefined ? 0 : (this.granted.get(this.grantee) ?? 0);
    this.budget = this.opening =
      Math.min(own, shared, work === 'turns' ? this.step / 2 : Infinity) + granted;
  }

  charge(units: number): void {
    this.budget -= Math.ceil(units);
  }

  chargeRead(bytes: number): void {
    this.budget -= Math.floor(bytes / COST.bytesRead);
  }

  grant(namespace: string, commandBytes: number): void {
    this.close();
    const wanted = GRANT_MIN + Math.floor(commandBytes / BYTES_PER_GRANTED_UNIT);
    const before = this.granted.get(namespace);
    const least = before === undefined ? GRANT_MIN : 0;
    const units = Math.max(least, Math.min(wanted, GRANTED_STEPS * this.step - this.grantedInAll));
    this.grantedInAll += units;
    this.granted.set(namespace, (before ?? 0) + units);
  }

  forgiveStep(): void {
    this.close();
    this.forgive(this.step);
  }

  finishEntry(): void {
    this.close();
    this.granted.clear();
    this.grantedInAll = 0;
  }

  flush(): void {
    this.meta.debts = this.debts.toRows();
  }

  private close(): void {
    const spent = this.opening - this.budget;
    this.opening = this.budget = 0;
    if (spent < 0) this.debts.add(this.account, spent);
    if (spent <= 0) return;
    this.closed += spent;
    const granted = this.grantee === undefined ? 0 : (this.granted.get(this.grantee) ?? 0);
    const covered = Math.min(spent, granted);
    if (covered > 0) this.granted.set(this.grantee!, granted - covered);
    if (spent > covered) this.debts.add(this.account, spent - covered);
  }

  private forgive(units: number): void {
    if (this.debts.size === 0) return;
    const share = Math.ceil(units / this.debts.size);
    if (share > 0) for (const account of this.debts.keys()) this.debts.add(account, -share);
  }
}
