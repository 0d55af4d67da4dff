// Messages that fail together have notes that differ only in the message id of their one death.
import { Death } from '#gen/api';
import { Note } from '#gen/state';

/** By value alone: which objects are shared depends on the cache. */
export function areAlike(note: Note, other: Note): boolean {
  return (
    isSimple(note) &&
    isSimple(other) &&
    note.moved === other.moved &&
    note.deadLetter === other.deadLetter &&
    note.routingKey === other.routingKey &&
    note.mark === other.mark &&
    note.spread === other.spread &&
    note.deferred === other.deferred &&
    note.parked === other.parked &&
    diedAlike(note.deaths[0]!, other.deaths[0]!)
  );
}

export function withMessageId(note: Note, messageId: number): Note {
  const death = new Death();
  Object.assign(death, note.deaths[0]);
  death.messageId = messageId;
  const copy = Object.assign(new Note(), note);
  copy.deaths = [death];
  return copy;
}

function isSimple({ deaths, verdict, amendment, fault, slices }: Note): boolean {
  const hasMore = verdict || amendment || fault || slices.length > 0;
  return deaths.length === 1 && deaths[0]!.messageId !== 0 && !hasMore;
}

function diedAlike(death: Death, other: Death): boolean {
  return (
    death.time === other.time &&
    death.publishTime === other.publishTime &&
    death.namespace === other.namespace &&
    death.subscription === other.subscription &&
    death.reason === other.reason &&
    death.error === other.error &&
    death.count === other.count &&
    death.attempts === other.attempts &&
    death.topic === other.topic &&
    death.routingKey === other.routingKey &&
    death.mark === other.mark &&
    death.leaseEnd === other.leaseEnd
  );
}
