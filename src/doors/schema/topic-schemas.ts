import { setImmediate as nextTurn } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { Message, type Topic, TopicSchema } from '#gen/api';
import type { SchemaRecord, SchemaRevision } from '#gen/pubsub';
import type { Broker, ReadOptions } from '../../model/broker.js';
import { WherryError } from '../../model/errors.js';
import type { SchemaCheck } from '../../model/schema-check.js';
import { compileSchema, mismatchOf } from './compile.js';
import type { CompiledSchema } from './compiled.js';
import { findSchema, readDefinition } from './store.js';

/** Definitions whose compiled form is kept. Even the shortest compiles to a few kilobytes. */
const CACHE_BYTES = 4 * 1024 * 1024;
const COMPILED_BYTES = 2048;
/** How much is checked before other clients get a turn. A message counts as a little more than its body. */
const TURN_BYTES = 512 * 1024;
const MESSAGE_BYTES = 512;

/** A topic's schema, with its namespace filled in. */
export function schemaOf({ schema, namespace }: Topic): TopicSchema | null {
  return schema ? new TopicSchema({ ...schema, namespace: schema.namespace || namespace }) : null;
}

/** Undefined once it has been deleted. */
export async function recordOf(
  broker: Broker,
  { namespace, name, id }: TopicSchema,
  options?: ReadOptions,
): Promise<SchemaRecord | undefined> {
  const record = await findSchema(broker, { namespace, name }, options);
  return id === '' || record?.id === id ? record : undefined;
}

/** A publisher needs no right to a topic's schema, so it is read as the system. */
export class TopicSchemas implements SchemaCheck {
  private readonly compiled = new LRUCache<string, CompiledSchema>({ maxSize: CACHE_BYTES });
  private turnBytes = 0;

  constructor(private readonly system: Broker) {}

  async enforce(topic: Topic, messages: readonly Message[]): Promise<Message[]> {
    const link = schemaOf(topic)!;
    const cached = await recordOf(this.system, link, { cached: true });
    try {
      return await this.match(topic, link, cached, messages);
    } catch (error) {
      // This node may not yet have a revision that was just committed through another.
      const current = await recordOf(this.system, link);
      if (current?.nextRevision === cached?.nextRevision) throw error;
      return this.match(topic, link, current, messages);
    }
  }

  /** Marks each message with the newest allowed revision that it matches. */
  private async match(
    topic: Topic,
    link: TopicSchema,
    record: SchemaRecord | undefined,
    messages: readonly Message[],
  ): Promise<Message[]> {
    const allowed = record?.revisions.filter(
      ({ id }) => id >= link.firstRevision && (!link.lastRevision || id <= link.lastRevision),
    );
    if (!record || !allowed?.length) {
      const problem = record ? 'has no revision that the topic allows' : 'has been deleted';
      throw new WherryError('PRECONDITION', `The schema of topic "${topic.name}" ${problem}.`);
    }
    const marked: Message[] = [];
    for (const [index, message] of messages.entries()) {
      let reason: string | undefined;
      for (const revision of allowed) {
        const schema =
          this.compiled.get(revision.document) ?? (await this.compile(link, record, revision));
        if ((this.turnBytes += message.data.length + MESSAGE_BYTES) > TURN_BYTES) {
          await nextTurn();
          this.turnBytes = 0;
        }
        const mismatch = mismatchOf(schema, link, message.data);
        reason ??= mismatch;
        if (mismatch !== undefined) continue;
        marked.push(mark(message, link, revision));
        break;
      }
      if (marked.length === index)
        throw new WherryError('INVALID', `Message ${index} failed schema validation: ${reason}`);
    }
    return marked;
  }

  private async compile(
    { namespace, name }: TopicSchema,
    { type }: SchemaRecord,
    revision: SchemaRevision,
  ): Promise<CompiledSchema> {
    const definition = await readDefinition(this.system, { namespace, name }, revision);
    const schema = await compileSchema(type, definition);
    this.compiled.set(revision.document, schema, { size: definition.length + COMPILED_BYTES });
    return schema;
  }
}

/** With the attributes by which Pub/Sub's clients choose a decoder. */
function mark(message: Message, link: TopicSchema, revision: SchemaRevision): Message {
  const attributes = {
    ...message.attributes,
    googclient_schemaname: `projects/${link.namespace}/schemas/${link.name}`,
    googclient_schemaencoding: link.binary ? 'BINARY' : 'JSON',
    googclient_schemarevisionid: revision.id,
  };
  return new Message({ ...message, attributes });
}
