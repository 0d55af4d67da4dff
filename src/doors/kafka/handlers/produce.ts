import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Message } from '#gen/api';
import { type EncodedMessage, fieldsOf } from '../../../model/encoded-message.js';
import { hasCode } from '../../../model/errors.js';
import { LIMITS, MIB } from '../../../model/limits.js';
import { placeOf } from '../../../model/streams.js';
import type { RequestOf, ResponseOf } from '../apis/index.js';
import { KafkaError, PARTITION_ERRORS, type Translation } from '../errors.js';
import { type Batch, codecOf, readBatch } from '../records/batch.js';
import { messagesOf } from '../records/incoming.js';
import type { Call, Handlers } from '../session.js';
import { checkFew } from '../turns.js';
import { ElementBudget } from '../wire/reader.js';

const PRODUCE_ERRORS: Translation = {
  ...PARTITION_ERRORS,
  INVALID: 'INVALID_RECORD',
  TOO_LARGE: 'MESSAGE_TOO_LARGE',
  OUT_OF_SEQUENCE: 'OUT_OF_ORDER_SEQUENCE_NUMBER',
  STALE: 'INVALID_PRODUCER_EPOCH',
  'PRECONDITION transaction': 'INVALID_TXN_STATE',
};
const BATCH_V2_VERSION = 3;
const NO_ACKS = 0;
/** The records of one request, and those of their headers that have to be decoded. */
const ELEMENTS_MAX = 500_000;
/** After inflating this much, a connection gives others a turn. */
const TURN_BYTES = MIB / 4;

type Request = RequestOf<'produce'>;
type Answer = NonNullable<
  NonNullable<ResponseOf<'produce'>['topics']>[number]['partitions']
>[number];

export const produceHandlers: Handlers<'produce'> = {
  async produce(request, call) {
    const { codecs } = call.session.shared;
    const batches = request.topics.flatMap(({ partitions }) => partitions);
    checkFew(batches, 'partitions');
    const loading = batches.flatMap(
      ({ records }) => (records && codecs.load(codecOf(records))) ?? [],
    );
    if (loading.length === 0) return new Produce(request, call).run();
    const started = Promise.all(loading).then(() => ({ answer: new Produce(request, call).run() }));
    call.holdUntil(started);
    return (await started).answer;
  },
};

class Produce {
  readonly #elements = new ElementBudget(ELEMENTS_MAX);
  #inflatedBytes = 0;

  constructor(
    private readonly request: Request,
    private readonly call: Call,
  ) {}

  /** Every batch is published before the first wait, which keeps them in the order of their requests. */
  async run(): Promise<ResponseOf<'produce'> | undefined> {
    const { request, call } = this;
    const answers = request.topics.map(async ({ name, partitions }) => ({
      name,
      partitions: await Promise.all(
        partitions.map(({ partition, records }) => this.#append(name, partition, records)),
      ),
    }));
    if (this.#inflatedBytes > TURN_BYTES) call.holdUntil(nextTurn());
    const topics = await Promise.all(answers);
    if (request.acks !== NO_ACKS) return { topics };
    // Hanging up is the only way to tell a client that takes no answers.
    const failed = topics
      .flatMap(({ partitions }) => partitions)
      .find(({ errorCode }) => errorCode);
    if (failed) throw new KafkaError('INVALID_REQUEST', failed.errorMessage ?? '');
    return undefined;
  }

  async #append(name: string, partition: number, bytes: Buffer | null): Promise<Answer> {
    const { session, version } = this.call;
    let messages: (Message | EncodedMessage)[] = [];
    try {
      checkRequest(this.request, version);
      const destination = session.partitionRef(name, partition);
      const batch = readBatch(bytes);
      const {
        producerId: id,
        producerEpoch: epoch,
        baseSequence: sequence,
        isTransactional,
      } = batch;
      if (isTransactional && id < 0)
        throw new KafkaError('INVALID_RECORD', 'A transaction needs a producer id.');
      messages = messagesOf(batch, this.#inflate(batch), this.#elements);
      const producer = id < 0 ? undefined : { id, epoch, sequence, transactional: isTransactional };
      const result = await session.broker.publish({
        to: 'topic',
        destination,
        partition,
        messages,
        allOrNothing: true,
        producer,
      });
      return {
        partition,
        baseOffset: placeOf(result, 0)?.offset,
        logAppendTime: result.timestamp ?? undefined,
      };
    } catch (error) {
      const failure = session.failure(error, PRODUCE_ERRORS);
      const needsKeys = hasCode(error, 'INVALID') && error.field === 'orderingKey';
      const culprits = needsKeys
        ? messages.flatMap((message, index) => (isKeyless(message) ? { index } : []))
        : [];
      return { partition, ...failure, recordErrors: culprits };
    }
  }

  #inflate({ codec, records }: Batch): Buffer {
    if (codec === 0) return records;
    const before = this.#inflatedBytes;
    // One that fails may have taken all that it was allowed.
    this.#inflatedBytes = LIMITS.batchBytes;
    const inflated = this.call.session.shared.codecs.inflate(
      codec,
      records,
      LIMITS.batchBytes - before,
    );
    this.#inflatedBytes = before + inflated.length;
    return inflated;
  }
}

function isKeyless(message: Message | EncodedMessage): boolean {
  const { orderingKey, binaryKey } = fieldsOf(message);
  return orderingKey === '' && binaryKey === null;
}

function checkRequest({ acks }: Request, version: number): void {
  if (version < BATCH_V2_VERSION)
    throw new KafkaError(
      'UNSUPPORTED_VERSION',
      'A client must speak the protocol of Kafka 0.11 or later.',
    );
  if (acks < -1 || acks > 1) throw new KafkaError('INVALID_REQUIRED_ACKS');
}
