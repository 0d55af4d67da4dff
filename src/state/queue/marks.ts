import { Note } from '#gen/state';
import type { ResolvedBinding } from '../catalog/topic-node.js';

/** The marks that a subscription's bindings give to arriving messages. */
export class Marks {
  /** In order of binding id, so that all replicas choose the same one of a topic's marks. */
  private readonly byTopic = new Map<string, { id: number; note: Note }[]>();

  add({ id, binding: { topic, mark } }: ResolvedBinding): void {
    const marks = this.byTopic.get(topic) ?? [];
    const at = marks.findLastIndex((other) => other.id < id) + 1;
    marks.splice(at, 0, { id, note: new Note({ mark }) });
    this.byTopic.set(topic, marks);
  }

  delete({ id, binding: { topic } }: ResolvedBinding): void {
    const marks = this.byTopic.get(topic) ?? [];
    marks.splice(
      marks.findIndex((other) => other.id === id),
      1,
    );
    if (marks.length === 0) this.byTopic.delete(topic);
  }

  /** The note of a message that arrives from a topic. One that has a mark keeps it. */
  applyTo(note: Note | undefined, topic: string): Note | undefined {
    const marked = this.byTopic.get(topic)?.[0]?.note;
    if (!marked || note?.mark) return note;
    return note ? new Note({ ...note, mark: marked.mark }) : marked;
  }
}
