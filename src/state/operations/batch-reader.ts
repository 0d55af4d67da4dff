import { hash } from 'node:crypto';
import protobuf from 'protobufjs/minimal.js';
import { Message } from '#gen/api';
import { type Batch, Envelope } from '#gen/state';
import { leadingBody } from '../../model/encoded-message.js';
import { Extents } from '../backlog/extents.js';
import { PAGE_SLOTS } from '../backlog/page-codec.js';
import { type Arrival, SLOT_BYTES } from '../backlog/slot.js';
import { COST } from '../meter.js';
import type { Load } from '../queue/admission.js';
import type { LoadSubject } from '../routing/router.js';
import type { Origin, State } from '../state.js';
import { type Copy, copyOf } from '../waitlist/fan-outs.js';

/** Steps through the messages of a batch where they lie in their command. */
export class BatchReader {
  /** The message at hand. The object is reused. */
  readonly arrival: Arrival;
  private index = 0;
  private offset: number;
  private contentId: string | undefined;
  private decoded: Message | undefined;
  private reader: protobuf.Reader | undefined;
  private sharedEnvelope: Envelope | undefined;

  constructor(
    private readonly state: State,
    private readonly batch: Batch,
    private readonly origin: Origin,
    topic: string,
  ) {
    this.arrival = {
      id: 0,
      entry: origin.entry,
      offset: 0,
      length: 0,
      size: 0,
      time: state.now,
      topic,
      note: undefined,
      timestamp: 0,
      plain: batch.plain && !state.isLevel1,
    };
    this.offset = origin.offset + batch.offset;
  }

  /** Going back starts again from the first message. */
  moveTo(index: number): Arrival {
    const { arrival, batch } = this;
    if (index < this.index) [this.index, this.offset] = [0, this.origin.offset + batch.offset];
    while (this.index < index) this.offset += batch.lengths[this.index++]!;
    arrival.offset = this.offset;
    arrival.length = batch.lengths[index]!;
    arrival.size = batch.sizes[index]!;
    arrival.timestamp =
      index < batch.timestamps.length ? batch.baseTimestamp + batch.timestamps[index]! : 0;
    this.contentId = this.decoded = undefined;
    return arrival;
  }

  /** The messages of a plain batch from `first` on, in runs unless they have timestamps. */
  copies(first: number, firstId: number): Copy[] {
    const { lengths, sizes, timestamps } = this.batch;
    const step = timestamps.length > 0 ? 1 : PAGE_SLOTS;
    const copies: Copy[] = [];
    for (let start = first; start < lengths.length; start += step) {
      this.moveTo(start).id = firstId + start - first;
      const copy = copyOf(this.arrival, undefined);
      copies.push(copy);
      const end = Math.min(start + step, lengths.length);
      if (end - start === 1) continue;
      const extents = new Extents(copy.id, copy.offset);
      for (let index = start; index < end; index++) extents.add(lengths[index]!, sizes[index]!);
      extents.narrow(copy, copy.id, end - start);
    }
    return copies;
  }

  /** Of all its messages together. */
  load(): Load {
    const { lengths, sizes } = this.batch;
    let bytes = 0;
    let largest = 0;
    let storedBytes = 0;
    for (let index = 0; index < sizes.length; index++) {
      bytes += sizes[index]!;
      largest = Math.max(largest, sizes[index]!);
      storedBytes += lengths[index]! + SLOT_BYTES;
    }
    if (this.state.isLevel1) storedBytes = bytes;
    return { messages: sizes.length, bytes, largest, storedBytes };
  }

  envelope(): Envelope {
    const { plain, routingKey } = this.batch;
    if (plain && routingKey !== null) return (this.sharedEnvelope ??= new Envelope({ routingKey }));
    const { offset, length, size } = this.arrival;
    this.state.meter.charge(1 + Math.floor((length - size) / COST.bytesHashed));
    this.reader ??= protobuf.Reader.create(this.origin.command);
    this.reader.pos = offset - this.origin.offset;
    return Envelope.decode(this.reader, length);
  }

  message(): Message {
    return (this.decoded ??= Message.decode(this.encoded()));
  }

  externalId(): string {
    const { length, size } = this.arrival;
    if (!this.decoded) this.state.meter.charge(1 + Math.floor((length - size) / COST.bytesDecoded));
    return this.message().externalId;
  }

  bodyHash(): string {
    if (this.contentId === undefined) this.state.meter.charge(this.arrival.size / COST.bytesHashed);
    return (this.contentId ??= hash('sha256', leadingBody(this.encoded())));
  }

  readonly subject: LoadSubject = (steps) => {
    steps.take(COST.routingSteps + this.arrival.length - this.arrival.size);
    return this.message();
  };

  private encoded(): Buffer {
    const start = this.arrival.offset - this.origin.offset;
    return this.origin.command.subarray(start, start + this.arrival.length);
  }
}
