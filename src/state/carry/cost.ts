import { PAGE_SLOTS } from '../backlog/page-codec.js';
import { COST } from '../meter.js';

/** In the meter's units. A survivor's page is mostly cold, and may be full. */
const SLOT_COST = 2;
const PAGE_COST = PAGE_SLOTS;
const MESSAGES_PER_UNIT = 4;

/** Adds up the work of one carry command: for the leader that sizes it, and for apply. */
export class CarryCost {
  units: number;
  private queue = 0;
  private page = -1;

  constructor(messages: number) {
    this.units = Math.ceil(messages / MESSAGES_PER_UNIT);
  }

  add(queue: number, position: number): void {
    const page = Math.floor(position / PAGE_SLOTS);
    this.units += SLOT_COST;
    if (queue !== this.queue) this.units += COST.queue + PAGE_COST;
    else if (page !== this.page) this.units += PAGE_COST;
    this.queue = queue;
    this.page = page;
  }
}
