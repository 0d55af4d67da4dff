import { Subscription } from '#gen/api';
import { Job, JobKind, QueueKind } from '#gen/state';
import { WherryError } from '../../model/errors.js';
import { type Slot } from '../backlog/slot.js';
import type { Queue } from '../queue/queue.js';
import type { State } from '../state.js';
import { problem } from '../problems.js';
import { forgetHome } from '../shards/homes.js';
import { passForeignIds } from '../shards/message-ids.js';

/** What a message costs a job that has to read it or follow its key. */
export const MESSAGE_COST = 8;
/** What new messages may add to one step. The rest is added to later ones. */
const FUNDING_MAX = 131_072;

/** A job that has begun or, if `started` is false, the one that must end first. */
export interface JobTicket {
  readonly queueId: number;
  readonly jobId: number;
  readonly started: boolean;
}

/** `prepare` runs only if the queue has no job yet. */
export function startJob(state: State, queue: Queue, prepare: () => Job.$Properties): JobTicket {
  if (queue.row.takeover) throw problem('moving', queue.settings.name);
  const started = !queue.row.job;
  queue.row.job ??= new Job({
    ...prepare(),
    id: state.newId(),
    lastMessageId: passForeignIds(state.meta),
    end: queue.backlog.nextPosition,
  });
  return { queueId: queue.id, jobId: queue.row.job.id, started };
}

/** A seek builds a new backlog, which would undo a change to a message that it has passed. */
export function checkNoSeek({ row, settings }: Queue): void {
  if (row.job?.kind !== JobKind.JOB_KIND_SEEK) return;
  const message = `Subscription "${settings.name}" is in a seek. Try again when that has ended.`;
  throw new WherryError('PRECONDITION', message, { resource: 'subscription' });
}

/** New messages pay for their own share of a job, so that it ends however fast they come. */
export function fundArrivals(state: State, { backlog }: Queue, job: Job): void {
  const cost = MESSAGE_COST * (1 + job.sources.length);
  const funded = Math.min(
    backlog.nextPosition - job.end,
    state.isLevel1 ? Infinity : Math.floor(FUNDING_MAX / cost),
  );
  state.meter.budget += funded * cost;
  job.end += funded;
}

/** The next slots for a job's step, paid for from the entry's budget, and whether they are the last. */
export function nextSlots(
  state: State,
  queue: Queue,
  states: number,
  from: number,
): { slots: Slot[]; last: boolean } {
  const cost = queue.settings.ordered ? MESSAGE_COST : 1;
  const limit = Math.ceil(state.meter.budget / cost);
  const slots = queue.backlog.find(states, from, limit);
  state.meter.budget -= slots.length * cost;
  return { slots, last: slots.length < limit };
}

/** Its slots are then removed in steps, which lets go of their log entries. */
export function trash(state: State, queue: Queue): void {
  const wasListed = queue.isSubscription || !!queue.snapshot || queue.row.home !== null;
  queue.row.kind = QueueKind.QUEUE_KIND_TRASH;
  queue.row.job = null;
  queue.settings = new Subscription();
  queue.snapshot = undefined;
  for (const consumer of queue.consumers.values()) queue.removeConsumer(consumer);
  queue.countIn(undefined);
  if (state.shards.count > 0 && wasListed) forgetHome(state, queue);
  state.touch(queue);
  state.fanOuts.payOut(queue);
}
