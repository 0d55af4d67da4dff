import type { ChangeSlots } from '#gen/operating';
import { ACKED_EARLY, UNACKED } from '../backlog/slot.js';
import { checkNoSeek } from '../jobs/job.js';
import { MOVABLE, redriveSlot } from '../jobs/redrive.js';
import { COST } from '../meter.js';
import { drop } from '../queue/transitions.js';
import type { Origin, State } from '../state.js';

export interface ChangedSlots {
  /** How many of the positions it got through. That is at least one. */
  readonly done: number;
  readonly changed: number;
}

export function changeSlots(state: State, command: ChangeSlots, origin: Origin): ChangedSlots {
  const { namespace, positions, ids, deletes, targetSubscription, scopes } = command;
  const queue = state.use(command, origin);
  checkNoSeek(queue);
  if (targetSubscription !== '')
    state.catalog.subscription({ namespace, name: targetSubscription });
  let [done, changed] = [0, 0];
  for (; done < positions.length && (done === 0 || state.meter.hasRoom); done++) {
    state.meter.charge(COST.page);
    const slot = queue.backlog.get(positions[done]!);
    if (!slot || slot.id !== ids[done] || slot.state === ACKED_EARLY) continue;
    if (!slot.isIn(deletes ? UNACKED : MOVABLE)) continue;
    if (deletes) drop(queue, slot, 'deleted', state.now);
    if (deletes || redriveSlot(state, queue, slot, targetSubscription, scopes) === 'moved')
      changed++;
  }
  return { done, changed };
}
