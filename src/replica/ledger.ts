import { LedgerRow, Session, type Control, type Membership, type SessionStart } from '#gen/peer';
import type { Entry } from '../raft/messages.js';
import type { Machine } from '../state/machine.js';
import type { Storage } from '../storage/index.js';
import type { Rows } from '../store/rows.js';
import {
  decodeControl,
  decodeMembership,
  ENTRY_HEADER_BYTES,
  EntryKind,
  forEachCommand,
  timeOf,
} from './entries.js';

const ROW_KEY = '!replica';

/** Told of each session's doings, on every node. */
export interface SessionWatcher<Result> {
  started(session: number, nonce: string): void;
  applied(session: number, result: Result): void;
  ended(session: number): void;
}

export function readLedgerRow(rows: Rows): LedgerRow {
  const value = rows.get(ROW_KEY);
  return value ? LedgerRow.decode(value) : new LedgerRow();
}

/**
 * Applies committed entries. Around the machine, it keeps the state that the replica itself
 * replicates: members, sessions, time and the feature level. All of it is deterministic.
 */
export class Ledger<Result> {
  appliedIndex: number;
  readonly sessions: Map<number, Session>;
  readonly #row: LedgerRow;
  readonly #rows: Rows;
  readonly #machine: Machine<Result>;
  readonly #watcher: SessionWatcher<Result>;
  readonly #featureLevelMax: number;

  constructor(
    storage: Pick<Storage, 'rows' | 'saved'>,
    machine: Machine<Result>,
    watcher: SessionWatcher<Result>,
    featureLevelMax: number,
  ) {
    this.appliedIndex = storage.saved.index;
    this.#rows = storage.rows;
    this.#row = readLedgerRow(storage.rows);
    this.sessions = new Map(this.#row.sessions.map((session) => [session.id, session]));
    this.#machine = machine;
    this.#watcher = watcher;
    this.#featureLevelMax = featureLevelMax;
    this.#raiseFeatureLevel(this.featureLevel);
  }

  get membership(): Membership | null {
    return this.#row.membership;
  }

  get time(): number {
    return this.#row.time;
  }

  get featureLevel(): number {
    return Math.max(1, this.#row.featureLevel);
  }

  get renumbered(): string {
    return this.#row.renumbered;
  }

  get needsFlush(): boolean {
    return this.#machine.needsFlush;
  }

  /** After a checkpoint entry, the caller saves the rows. */
  apply({ index, term, data }: Entry): void {
    const time = Math.max(this.#row.time, timeOf(data));
    this.#row.time = time;
    if (data[0] === EntryKind.checkpoint) {
      this.#machine.flush();
      this.#row.sessions = [...this.sessions.values()];
      this.#rows.put(ROW_KEY, LedgerRow.encode(this.#row).finish());
    } else if (data[0] === EntryKind.membership) {
      this.#row.membership = decodeMembership(data);
    } else {
      const stamp = { index, term, time, featureLevel: this.featureLevel };
      this.#machine.beginEntry(stamp);
      if (data[0] === EntryKind.commands) this.#applyCommands(data);
      else this.#applyControl(decodeControl(data));
      this.#machine.finishEntry();
    }
    this.appliedIndex = index;
  }

  /** A repeat, a command after a gap and one from an ended session are all passed over. */
  #applyCommands(data: Buffer): void {
    forEachCommand(data, ENTRY_HEADER_BYTES, (id, number, start, end) => {
      const session = this.sessions.get(id);
      if (session?.applied !== number) return;
      session.applied++;
      this.#watcher.applied(id, this.#machine.apply(data.subarray(start, end), start, id));
    });
  }

  #applyControl({ startSession, endSession, featureLevel, renumber }: Control): void {
    if (startSession) this.#startSession(startSession);
    else if (endSession) this.#endSession(endSession);
    else if (featureLevel) this.#raiseFeatureLevel(featureLevel);
    else if (renumber) this.#renumber(renumber);
  }

  #renumber(clusterId: string): void {
    if (clusterId === this.#row.renumbered) return;
    this.#row.renumbered = clusterId;
    this.#machine.renumber();
  }

  #startSession(start: SessionStart): void {
    const earlier = [...this.sessions.values()].find((each) => each.start?.name === start.name);
    if (earlier?.start?.nonce === start.nonce) return;
    const id = ++this.#row.lastSession;
    this.sessions.set(id, new Session({ id, start }));
    this.#machine.startSession(id, start.name, start.continues);
    if (earlier) this.#endSession(earlier.id);
    this.#watcher.started(id, start.nonce);
  }

  #endSession(id: number): void {
    if (!this.sessions.delete(id)) return;
    this.#machine.endSession(id);
    this.#watcher.ended(id);
  }

  #raiseFeatureLevel(level: number): void {
    if (level > this.#featureLevelMax) {
      const known = `this release knows level ${this.#featureLevelMax}`;
      throw new Error(`The cluster is at feature level ${level}, and ${known}. Upgrade this node.`);
    }
    this.#row.featureLevel = Math.max(this.featureLevel, level);
  }
}
