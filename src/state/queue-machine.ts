import { loadWorld } from './load.js';
import type { EntryStamp, Machine, MachineHost } from './machine.js';
import { endSession, needsTidying, renumber, startSession, tidy } from './operations/sessions.js';
import { shareFreedCredit } from './queue/dispatch.js';
import { upkeep } from './queue/upkeep.js';
import { DEFAULT_MACHINE_TUNING, type MachineTuning } from './tuning.js';
import { applyCommand, takeTurns } from './waitlist/turns.js';
import type { World } from './state.js';

const CHANGED_ROWS_MAX = 12_000;

/**
 * Topics, subscriptions and leases as a function of the log. A refused command returns its error, and
 * one that has to wait for its turn returns a `Postponed`.
 */
export class QueueMachine implements Machine<unknown> {
  constructor(readonly world: World) {}

  get needsFlush(): boolean {
    const { pager, memos, catalog, changes } = this.world;
    return changes + pager.changes + memos.changes + catalog.changeWeight > CHANGED_ROWS_MAX;
  }

  beginEntry({ index, term, time, featureLevel }: EntryStamp): void {
    const { world } = this;
    if (featureLevel > 1 && world.isLevel1) world.enterLevel(featureLevel);
    world.index = index;
    world.term = term;
    world.now = time;
    world.paidEntry = 0;
    world.meter.beginEntry(time);
  }

  apply(command: Buffer, offset: number, session: number): unknown {
    return applyCommand(this.world, command, offset, session);
  }

  startSession(session: number, node: string, continues: boolean): void {
    startSession(this.world, session, node, continues);
  }

  endSession(session: number): void {
    endSession(this.world, session);
  }

  renumber(): void {
    renumber(this.world);
  }

  finishEntry(): void {
    const { world } = this;
    const { touched, pager, observer } = world;
    takeTurns(world);
    if (needsTidying(world)) tidy(world);
    // Upkeep can touch more queues, or the same ones again. Only work paid from the budget does.
    for (const queue of touched) {
      queue.touched = false;
      if (!world.queues.has(queue.id)) continue;
      upkeep(world, queue);
      shareFreedCredit(world);
      queue.recount();
      observer?.queueChanged(queue);
      pager.trim();
    }
    world.touched = [];
    world.fanOuts.finishEntry();
    world.waitlist.forgetIdle();
    world.meter.finishEntry();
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
  return new QueueMachine(await loadWorld(host, { ...DEFAULT_MACHINE_TUNING, ...given }));
}
