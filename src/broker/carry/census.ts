import { QueueKind } from '#gen/state';
import { type Slot, WITH_BODY } from '../../state/backlog/slot.js';
import type { Queue } from '../../state/queue/queue.js';
import type { State } from '../../state/state.js';

/** Read at one go. Each may lie in a page of its own. */
const STEP_SLOTS = 64;
/** A larger backlog gets longer stretches, not more of them. */
const STRETCHES = 32_768;

/** Neighbouring slots of one backlog. */
interface Stretch {
  readonly queue: Queue;
  readonly from: number;
  end: number;
  /** The lowest entry that it refers to, of those that no window has covered yet. */
  nextEntry: number;
}

/** One slot's hold on the log. */
export interface Reference {
  readonly stretch: Stretch;
  readonly position: number;
  readonly offset: number;
  readonly length: number;
}

/** All the references to each entry of a range. An entry with too many to list has none here. */
export type Window = Map<number, Reference[]>;

/**
 * Finds which slots refer to which entries, a window of entries at a time. Backlogs lie mostly in
 * the order of the log, so each window reads only a few stretches. They may change meanwhile.
 */
export class Census {
  private stretches: Stretch[] = [];
  private window: Window = new Map();
  private listed = 0;
  /** The window has the entries from `low` on, and below `high`. */
  private low = 0;
  private high = 0;

  constructor(
    private readonly state: State,
    private readonly lastEntry: number,
    private readonly windowSlots: number,
    private readonly breathe: () => Promise<void>,
  ) {}

  async *windows(): AsyncGenerator<Window> {
    await this.chart();
    for (;;) {
      this.stretches = this.stretches
        .filter(({ nextEntry }) => nextEntry <= this.lastEntry)
        .sort((a, b) => a.nextEntry - b.nextEntry);
      if (this.stretches.length === 0) return;
      [this.low, this.high] = [this.high, this.lastEntry + 1];
      [this.window, this.listed] = [new Map(), 0];
      for (const stretch of this.stretches) {
        if (stretch.nextEntry >= this.high) break;
        stretch.nextEntry = Infinity;
        await this.walk(stretch.queue, stretch.from, stretch.end, (slot) =>
          this.list(stretch, slot),
        );
      }
      yield this.window;
    }
  }

  private async chart(): Promise<void> {
    const queues = [...this.state.queues.values()].filter(holdsMessages);
    const slots = queues.reduce((sum, { backlog }) => sum + backlog.count(WITH_BODY), 0);
    const stretchSlots = Math.max(STEP_SLOTS, Math.ceil(slots / STRETCHES));
    for (const queue of queues) {
      let seen = 0;
      await this.walk(queue, 0, queue.backlog.nextPosition, ({ position, entry }) => {
        if (seen++ % stretchSlots === 0)
          this.stretches.push({ queue, from: position, end: 0, nextEntry: entry });
        const stretch = this.stretches.at(-1)!;
        stretch.end = position + 1;
        stretch.nextEntry = Math.min(stretch.nextEntry, entry);
      });
    }
  }

  private async walk(
    queue: Queue,
    from: number,
    end: number,
    visit: (slot: Slot) => void,
  ): Promise<void> {
    const { state } = this;
    while (from < end && state.queues.has(queue.id) && holdsMessages(queue)) {
      const slots = queue.backlog.find(WITH_BODY, from, STEP_SLOTS);
      for (const slot of slots) if (slot.position < end) visit(slot);
      from = slots.length < STEP_SLOTS ? end : slots.at(-1)!.position + 1;
      state.pager.trim();
      await this.breathe();
    }
  }

  private list(stretch: Stretch, { entry, position, offset, length }: Slot): void {
    if (entry < this.low) return;
    if (entry >= this.high) return putOff(stretch, entry);
    const reference = { stretch, position, offset, length };
    const references = this.window.get(entry);
    if (references?.length === 0) return;
    if (references) references.push(reference);
    else this.window.set(entry, [reference]);
    if (++this.listed > this.windowSlots) this.narrow();
  }

  /** Leaves the last entries to the next window. */
  private narrow(): void {
    const entries = Float64Array.from(this.window.keys()).sort();
    for (const entry of entries.subarray(1).reverse()) {
      if (this.listed <= this.windowSlots * 0.75) return;
      const references = this.window.get(entry)!;
      for (const { stretch } of references) putOff(stretch, entry);
      this.window.delete(entry);
      this.listed -= references.length;
      this.high = entry;
    }
    if (this.listed <= this.windowSlots) return;
    this.window.set(entries[0]!, []);
    this.listed = 0;
  }
}

function putOff(stretch: Stretch, entry: number): void {
  stretch.nextEntry = Math.min(stretch.nextEntry, entry);
}

function holdsMessages({ row, backlog }: Queue): boolean {
  return row.kind !== QueueKind.QUEUE_KIND_TRASH && backlog.count(WITH_BODY) > 0;
}
