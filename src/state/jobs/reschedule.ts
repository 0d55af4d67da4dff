import { WAITING } from '../backlog/slot.js';
import type { Queue } from '../queue/queue.js';
import { deliverTimeOf, expireTimeOf, requeue } from '../queue/transitions.js';
import type { State } from '../state.js';
import { MESSAGE_COST } from './job.js';

/** Gives the subscription's new delay to the messages that have never been delivered. */
export function stepReschedule(state: State, queue: Queue): void {
  const { row, backlog } = queue;
  while (row.rescheduleFrom !== 0 && state.meter.hasRoom) {
    const slots = backlog.find(WAITING, row.rescheduleFrom - 1, 64);
    if (slots.length === 0) row.rescheduleFrom = 0;
    for (const slot of slots) {
      if (!state.meter.hasRoom) return;
      state.meter.charge(MESSAGE_COST);
      row.rescheduleFrom = slot.position + 2;
      if (slot.deliveries > 0 || slot.note?.moved) continue;
      const message = state.readMessage(slot);
      const deliverTime = deliverTimeOf(queue, slot, message);
      requeue(queue, slot, deliverTime, state.now);
      if (slot.expireTime !== 0)
        slot.expireTime = Math.max(slot.expireTime, expireTimeOf(queue, deliverTime, message));
    }
    state.pager.trim();
  }
}
