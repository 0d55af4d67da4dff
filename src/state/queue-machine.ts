import { WherryError } from '../model/errors.js';
import { runCommand } from './command.js';
import { loadWorld } from './load.js';
import type { EntryStamp, Machine, MachineHost } from './machine.js';
import { endSession, startSession } from './operations/sessions.js';
import { upkeep } from './queue/upkeep.js';
import { DEFAULT_MACHINE_TUNING, type MachineTuning } from './tuning.js';
import type { World } from './world.js';

const CHANGED_ROWS_MAX = 12_000;

/** Topics, subscriptions and leases as a function of the log. A refused command returns its error. */
export class QueueMachine implements Machine<unknown> {
  constructor(
    readonly world: World,
    private readonly stepBudget: number,
  ) {}

  get needsFlush(): boolean {
    const { pager, memos, catalog } = this.world;
    return pager.changes + memos.changes + catalog.changeWeight > CHANGED_ROWS_MAX;
  }

  beginEntry({ index, term, time }: EntryStamp): void {
    const { world } = this;
    world.index = index;
    world.term = term;
    world.now = time;
    world.budget = this.stepBudget;
    world.paidEntry = 0;
  }

  apply(command: Buffer, offset: number, session: number): unknown {
    try {
      return runCommand(this.world, command, offset, session);
    } catch (error) {
      if (error instanceof WherryError) return error;
      throw error;
    } finally {
      this.world.pager.trim();
    }
  }

  startSession(session: number, node: string, continues: boolean): void {
    startSession(this.world, session, node, continues);
  }

  endSession(session: number): void {
    endSession(this.world, session);
  }

  renumber(): void {}

  finishEntry(): void {
    const { world } = this;
    const { touched, pager, observer } = world;
    // Upkeep can touch more queues, or the same ones again. Only work paid from the budget does.
    for (const queue of touched) {
      queue.touched = false;
      if (!world.queues.has(queue.id)) continue;
      upkeep(world, queue);
      queue.recount();
      observer?.queueChanged(queue);
      pager.trim();
    }
    world.touched = [];
    pager.settlePins();
    observer?.entryApplied();
  }

  flush(): void {
    this.world.flush();
  }
}

export async function loadQueueMachine(
  host: MachineHost,
  given: Partial<MachineTuning> = {},
): Promise<QueueMachine> {
  const tuning = { ...DEFAULT_MACHINE_TUNING, ...given };
  return new QueueMachine(await loadWorld(host, tuning), tuning.stepBudget);
}
