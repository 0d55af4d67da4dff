// A message for a subscription's slices goes where its partition is, so that a key stays in one slice.
import { Note } from '#gen/state';
import type { Arrival } from '../backlog/slot.js';
import type { Queue } from '../queue/queue.js';
import type { State } from '../state.js';

export function followsPartition(queue: Queue, partition: Queue): boolean {
  if ((queue.row.home?.shards.length ?? 0) <= 1) return false;
  for (const { source } of queue.incoming) if (source === partition.topic) return true;
  return false;
}

/** They are named, since the routes may have changed by the time that the message arrives. */
export function withSlices(arrival: Arrival, queues: readonly Queue[]): Arrival {
  if (queues.length === 0) return arrival;
  return { ...arrival, note: new Note({ ...arrival.note, slices: queues.map(({ id }) => id) }) };
}

/** Those that are still there. */
export function slicesOf({ queues }: State, { note }: Arrival): Queue[] {
  const named = note?.slices.map((id) => queues.get(id)) ?? [];
  return named.filter((queue): queue is Queue => queue?.isSubscription === true);
}

export function withoutSlices(note: Note | undefined): Note | undefined {
  if (!note?.slices.length) return note;
  const rest = new Note({ ...note, slices: [] });
  return Note.encode(rest).len > 0 ? rest : undefined;
}
