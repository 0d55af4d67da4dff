// A message for a subscription's slices goes where its partition is, so that a key stays in one slice.
import { Note } from '#gen/state';
import type { Arrival } from '../backlog/slot.js';
import type { TopicNode } from '../catalog/topic-node.js';
import type { Queue } from '../queue/queue.js';
import type { State } from '../state.js';

/** Whether it has slices beside that topic's partitions. */
export function follows(queue: Queue, topic: TopicNode): boolean {
  if ((queue.row.home?.shards.length ?? 0) <= 1 || topic.partitions.length <= 1) return false;
  for (const { source } of queue.incoming) if (source === topic) return true;
  return false;
}

export function isOrderedSlice({ row, settings }: Queue): boolean {
  return row.slice && settings.ordered;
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
