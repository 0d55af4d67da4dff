import type { CancelScheduled } from '#gen/state';
import { BLOCKED, DELAYED, only, type Slot } from '../backlog/slot.js';
import { checkNoSeek } from '../jobs/job.js';
import { COST } from '../meter.js';
import { drop } from '../queue/transitions.js';
import type { Origin, State } from '../state.js';

export const SCHEDULED_STATES = only(DELAYED) | only(BLOCKED);

/** Whether it came by this topic, or with none directly, and still waits for its first delivery time. */
export function isScheduled(slot: Slot, topic: string, now: number): boolean {
  return (
    slot.isIn(SCHEDULED_STATES) &&
    slot.deliveries === 0 &&
    slot.wakeTime > now &&
    slot.topic === topic
  );
}

/** Gives the number that it dropped. */
export function cancelScheduled(state: State, command: CancelScheduled, origin: Origin): number {
  const queue = state.use(command.subscription!, origin);
  checkNoSeek(queue);
  let count = 0;
  for (const position of command.positions) {
    state.meter.charge(COST.page);
    const slot = queue.backlog.get(position);
    if (!slot || !isScheduled(slot, command.topic, state.now)) continue;
    drop(queue, slot, 'cancelled', state.now);
    count++;
    state.pager.trim();
  }
  return count;
}
