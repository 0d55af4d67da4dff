import type { Message, Topic } from '#gen/api';

/** Holds publishes, through any door, to the schemas of their topics. */
export interface SchemaCheck {
  /** Rejects unless every message matches. Gives them marked with the revision that they match. */
  enforce(topic: Topic, messages: readonly Message[]): Promise<Message[]>;
}
