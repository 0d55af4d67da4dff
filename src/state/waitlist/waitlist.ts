import {
  type FanOutRow,
  type PostponedRow,
  type Progress,
  NamespaceWorkRow,
  WaitlistRow,
} from '#gen/state';
import type { Rows } from '../../storage/rows/rows.js';
import type { Pager } from '../backlog/pager.js';
import { ROW } from '../row-keys.js';
import type { FanOut } from './fan-outs.js';

/** What an operation returns when it must be run again in a later turn. */
export class Unfinished {
  constructor(readonly progress: Progress | null = null) {}
}

/** What apply returns for a command that has to wait. Its result follows, in this entry or a later one. */
export class Postponed {
  outcome: { readonly result: unknown } | undefined;
  /** For the node that submitted it. */
  onDone: (() => void) | undefined;

  constructor(readonly row: PostponedRow) {}
}

type Sender = Pick<PostponedRow, 'session' | 'connection'>;

/** One connection's postponed commands, in order. They all wait with the namespace of the first. */
export interface Lane {
  readonly key: string;
  readonly tenant: NamespaceWork;
  readonly commands: Postponed[];
}

/** The work that one namespace has left over. */
export class NamespaceWork {
  /** In the order of their turns. */
  readonly lanes = new Set<Lane>();
  commandCount = 0;
  /** By id, oldest first. */
  readonly fanOuts = new Map<number, FanOut>();
  fanOutWeight = 0;

  constructor(readonly namespace: string) {}
}

/** All that earlier entries had no budget for. A postponed command stays in the log, and pins its entry. */
export class Waitlist {
  /** In the order of their turns. */
  readonly tenants = new Map<string, NamespaceWork>();
  /** The publishers that have a numbered write half done. */
  readonly writers = new Set<string>();
  private readonly lanes = new Map<string, Lane>();
  private stored = false;

  constructor(private readonly pager: Pager) {}

  tenant(namespace: string): NamespaceWork {
    let tenant = this.tenants.get(namespace);
    if (!tenant) this.tenants.set(namespace, (tenant = new NamespaceWork(namespace)));
    return tenant;
  }

  laneOf(sender: Sender): Lane | undefined {
    return this.lanes.size === 0 ? undefined : this.lanes.get(keyOf(sender));
  }

  add(namespace: string, row: PostponedRow): Postponed {
    this.pager.pin(row.entry, 1);
    return this.enlist(namespace, row);
  }

  record({ row }: Postponed, progress: Progress | null): void {
    row.progress = progress;
    if (progress?.publisher) this.writers.add(progress.publisher);
  }

  /** Ends the first command of a lane. */
  finish(lane: Lane, result: unknown): void {
    this.end(lane, lane.commands.shift()!, result);
  }

  /** What has not begun is never done. */
  dropSession(session: number, result: unknown): void {
    for (const lane of this.lanes.values()) {
      const { row } = lane.commands[0]!;
      if (row.session !== session) continue;
      for (const command of lane.commands.splice(row.progress?.admitted ? 1 : 0))
        this.end(lane, command, result);
    }
  }

  forgetIdle(): void {
    if (this.tenants.size === 0) return;
    for (const { namespace, lanes, fanOuts } of this.tenants.values())
      if (lanes.size + fanOuts.size === 0) this.tenants.delete(namespace);
  }

  /** Gives the fan-outs, which are left to the caller, in order of id. */
  load(rows: Rows): [NamespaceWork, FanOutRow][] {
    const bytes = rows.get(ROW.waitlist);
    this.stored = bytes !== undefined;
    const { tenants } = WaitlistRow.decode(bytes ?? new Uint8Array());
    return tenants
      .flatMap(({ namespace, commands, fanOuts }) => {
        const tenant = this.tenant(namespace);
        for (const row of commands) this.enlist(namespace, row);
        return fanOuts.map((row): [NamespaceWork, FanOutRow] => [tenant, row]);
      })
      .sort(([, a], [, b]) => a.id - b.id);
  }

  flush(rows: Rows): void {
    const tenants = [...this.tenants.values()].map(
      ({ namespace, lanes, fanOuts }) =>
        new NamespaceWorkRow({
          namespace,
          commands: [...lanes].flatMap(({ commands }) => commands.map(({ row }) => row)),
          fanOuts: [...fanOuts.values()].map((fanOut) => fanOut.toRow()),
        }),
    );
    if (tenants.length > 0) rows.put(ROW.waitlist, WaitlistRow.encode({ tenants }).finish());
    else if (this.stored) rows.delete(ROW.waitlist);
    this.stored = tenants.length > 0;
  }

  private enlist(namespace: string, row: PostponedRow): Postponed {
    const key = keyOf(row);
    const lane = this.lanes.get(key) ?? { key, tenant: this.tenant(namespace), commands: [] };
    const command = new Postponed(row);
    this.lanes.set(key, lane);
    lane.tenant.lanes.add(lane);
    lane.tenant.commandCount++;
    lane.commands.push(command);
    this.record(command, row.progress);
    return command;
  }

  private end(lane: Lane, command: Postponed, result: unknown): void {
    const { entry, progress } = command.row;
    if (progress) this.writers.delete(progress.publisher);
    this.pager.pin(entry, -1);
    lane.tenant.commandCount--;
    if (lane.commands.length === 0) {
      this.lanes.delete(lane.key);
      lane.tenant.lanes.delete(lane);
    }
    command.outcome = { result };
    command.onDone?.();
  }
}

function keyOf({ session, connection }: Sender): string {
  return `${session}/${connection}`;
}
