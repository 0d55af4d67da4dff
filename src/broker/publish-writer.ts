import type protobuf from 'protobufjs/minimal.js';
import { Message, PublishOutcome, PublishResult, Receipt, type Topic } from '#gen/api';
import type { Write } from '#gen/state';
import { checkAtMost, invalid, tooLarge } from '../model/checks.js';
import { EncodedMessage } from '../model/encoded-message.js';
import { WherryError } from '../model/errors.js';
import { needsUpgrade } from '../model/feature-level.js';
import { LIMITS } from '../model/limits.js';
import type { AtomicBatch, Publish } from '../model/messaging.js';
import { DEFAULT_NAMESPACE } from '../model/names.js';
import { reasonOf } from '../model/refusals.js';
import type { SchemaCheck } from '../model/schema-check.js';
import { refusalIn } from '../state/format-1/prose.js';
import type { CommandSequencer } from './command-sequencer.js';
import { ConsumerCheck } from './consumer-check.js';
import type { BrokerCore } from './core.js';
import { diskRefusal } from './disk-guard.js';
import { lowerBatch } from './format-1/commands.js';
import {
  ATOMIC_COPIES,
  checkAtomicCopies,
  copiesOf,
  partSizeOf,
  publishInParts,
} from './format-1/parts.js';
import { checkForTopic } from './streams/checks.js';
import { encodeBatches, encodeSettlement, numberedWrite, sizeOf } from './write-encoding.js';

interface Prepared {
  readonly command: Write;
  readonly payload?: protobuf.Writer;
}

/** Checks publishes and atomic batches, and turns them into commands. */
export class PublishWriter {
  private consumers: ConsumerCheck | undefined;
  private schemas: Promise<SchemaCheck> | undefined;

  constructor(
    private readonly core: BrokerCore,
    private readonly loadSchemaCheck: (() => Promise<SchemaCheck>) | undefined,
  ) {}

  async publish(sequencer: CommandSequencer, publish: Publish): Promise<PublishResult> {
    const batch = { settles: [], publishes: [publish], publisher: publish.publisher };
    const { core } = this;
    const { allOrNothing = false } = publish;
    const atomic = allOrNothing && (!core.isLevel1 || copiesOf(core, [publish]) <= ATOMIC_COPIES);
    const result = worded((await this.write(sequencer, batch, atomic))[0]!);
    const refused = allOrNothing && result.exceptions.find(({ refusal }) => refusal);
    if (refused) throw new WherryError('REFUSED', refused.reason);
    return result;
  }

  async commit(sequencer: CommandSequencer, batch: AtomicBatch): Promise<PublishResult[]> {
    if (batch.publishes.some(({ producer }) => producer))
      throw invalid('producer', 'its batches cannot be part of an atomic batch');
    return (await this.write(sequencer, batch, true)).map(worded);
  }

  private write(
    sequencer: CommandSequencer,
    batch: AtomicBatch,
    atomic: boolean,
  ): Promise<PublishResult[]> {
    const { gate, state } = this.core;
    if (!gate || state.shards.count === 0) return this.submit(sequencer, batch, atomic);
    const { ready, answer } = gate.admit(batch.publishes);
    return answer(this.submit(sequencer, batch, atomic, ready));
  }

  private async submit(
    sequencer: CommandSequencer,
    given: AtomicBatch,
    atomic: boolean,
    ready?: Promise<unknown>,
  ): Promise<PublishResult[]> {
    const { core } = this;
    const authority = sequencer.authority();
    const batch = core.isLevel1 ? lowerBatch(core, given) : given;
    const mayHaveSchema = (each: Publish): boolean =>
      each.to === 'topic' && this.topicOf(each)?.schema !== null;
    if (!core.isLevel1 && !ready && !batch.publishes.some(mayHaveSchema)) {
      const { command, payload } = this.prepare(batch, atomic);
      return sequencer.run('write', command, authority, payload);
    }
    return sequencer.hold(async (release) => {
      if (ready) await ready;
      let checked = batch;
      let prepared: Prepared | undefined;
      try {
        if (batch.publishes.some(mayHaveSchema))
          checked = { ...batch, publishes: await this.checkSchemas(batch.publishes) };
      } catch (error) {
        prepared = refuse(batch, error);
      }
      const { command, payload } = prepared ?? this.prepare(checked, atomic);
      const [publish] = checked.publishes;
      if (core.isLevel1 && !atomic && !command.refusal) {
        const size = partSizeOf(core, publish!);
        if (size < publish!.messages.length) return publishInParts(sequencer, publish!, size);
      }
      const results = core.run('write', command, sequencer.connection, payload, authority);
      release();
      return results;
    });
  }

  private prepare(batch: AtomicBatch, atomic: boolean): Prepared {
    const { publishes, settles, publisher, skipDeleted = false } = batch;
    const command = numberedWrite(publisher);
    try {
      if (this.core.replica.spaceLow && publishes.length > 0) throw diskRefusal('Publishes');
      for (const publish of publishes) this.checkMessages(publish);
      const { batches, payload } = encodeBatches(publishes);
      for (const publish of publishes)
        if (publish.needsConsumer)
          (this.consumers ??= new ConsumerCheck(this.core)).enforce(publish);
      command.batches = batches;
      if (!atomic) return { command, payload };
      if (this.core.isLevel1) checkAtomicCopies(this.core, publishes);
      const settled = settles.reduce((sum, each) => sum + Math.max(1, each.deliveries.length), 0);
      checkAtMost('deliveries', 'The batch', settled, LIMITS.settleMessages, 'deliveries');
      Object.assign(command, { atomic, skipDeleted, settlements: settles.map(encodeSettlement) });
      return { command, payload };
    } catch (error) {
      return refuse(batch, error);
    }
  }

  private checkMessages(publish: Publish): void {
    const topic = publish.to === 'topic' ? this.topicOf(publish) : undefined;
    if (publish.partition !== undefined && this.core.isLevel1) throw needsUpgrade('partitions');
    if (topic) checkForTopic(topic, publish);
    const limit = topic?.maxMessageBytes;
    const over = limit ? publish.messages.find((message) => sizeOf(message) > limit) : undefined;
    if (limit && over)
      throw tooLarge(
        'data',
        `A message for topic "${publish.destination.name}"`,
        sizeOf(over),
        limit,
      );
  }

  private async checkSchemas(publishes: readonly Publish[]): Promise<Publish[]> {
    // A topic that this node lacks may have just been made.
    if (publishes.some((each) => each.to === 'topic' && !this.topicOf(each)))
      await this.core.replica.readBarrier();
    const checked: Publish[] = [];
    for (const publish of publishes) {
      const topic = publish.to === 'topic' ? this.topicOf(publish) : undefined;
      const schemas = topic?.schema && (await (this.schemas ??= this.loadSchemaCheck?.()));
      if (!schemas) {
        checked.push(publish);
        continue;
      }
      const messages = publish.messages.map((message) =>
        message instanceof EncodedMessage ? Message.decode(message.bytes) : message,
      );
      checked.push({ ...publish, messages: await schemas.enforce(topic, messages) });
    }
    return checked;
  }

  private topicOf({ destination: { namespace, name } }: Publish): Topic | undefined {
    const { state, migration } = this.core;
    const topic = state.catalog.findTopic({ namespace: namespace || DEFAULT_NAMESPACE, name });
    return topic && migration.topic(topic.settings);
  }
}

/** A numbered batch that is turned away here is logged as a refusal, to use up its number. */
function refuse({ publisher }: AtomicBatch, cause: unknown): Prepared {
  const error = WherryError.from(cause);
  // The client sends it again under the same number.
  if (!publisher || error.code === 'UNAVAILABLE') throw error;
  return { command: Object.assign(numberedWrite(publisher), { refusal: error.toFailure() }) };
}

/** Apply gives the facts of a refusal, and at level 1 its words. A caller gets both. */
function worded(result: PublishResult): PublishResult {
  const isRefused = ({ outcome }: Receipt): boolean =>
    outcome === PublishOutcome.PUBLISH_OUTCOME_REFUSED;
  if (!result.exceptions.some(isRefused)) return result;
  const exceptions = result.exceptions.map((receipt) => {
    if (!isRefused(receipt)) return receipt;
    const refusal = receipt.refusal ?? refusalIn(receipt.reason);
    return new Receipt({ ...receipt, refusal, reason: reasonOf(refusal) });
  });
  return new PublishResult({ ...result, exceptions });
}
