import protobuf from 'protobufjs/minimal.js';
import { PublisherSequence, PublishOutcome, PublishRequest } from '#gen/api';
import type { PublishResult, Receipt } from '#gen/api';
import { fieldBytes } from '../../model/encoded-message.js';
import { WherryError } from '../../model/errors.js';
import { isPassing } from '../../model/refusals.js';
import { BATCHES_TAG, PUBLISH_TAG, written } from '../../model/native.js';
import { hasPlaces, type Place, placeOf } from '../../model/streams.js';
import type { Course } from '../shards/place.js';
import type { Destination, PublishOptions, PublishReceipt } from '../types/messages.js';

/** For each kind, its tag in `Batch` and the tag of its `publisher` field. */
const TAGS = {
  publish: [PUBLISH_TAG, (7 << 3) | 2],
  commit: [(2 << 3) | 2, (3 << 3) | 2],
} as const;

/** What a waiting message holds beside its bytes: its promise, and what the caller hung on it. */
export const PROMISE_BYTES = 200;

/** One numbered step of a publisher. */
export abstract class Batch {
  /** Its request, encoded, but for the publisher field. */
  body: Uint8Array = new Uint8Array();
  /** What it counts for against the publisher's limits. */
  weight = 0;
  sends = 0;
  unknowns = 0;
  /** A try whose answer never came may have been carried out, or may be yet. */
  mayBeDone = false;
  /** Set in a sharded cluster. */
  course: Course | undefined;
  clearDeadline: (() => void) | undefined;
  protected abstract readonly kind: keyof typeof TAGS;

  abstract succeed(results: PublishResult[]): void;
  abstract fail(error: WherryError): void;

  /** What comes before its body in a `PublishStreamRequest`. */
  head(publisher: Parameters<typeof PublisherSequence.encode>[0]): Uint8Array {
    const [kindTag, publisherTag] = TAGS[this.kind];
    const number = written(PublisherSequence.encode(publisher));
    const length = fieldBytes(number.length) + this.body.length;
    const writer = protobuf.Writer.create().uint32(BATCHES_TAG).uint32(fieldBytes(length));
    return written(writer.uint32(kindTag).uint32(length).uint32(publisherTag).bytes(number));
  }
}

export interface Route {
  readonly namespace: string;
  readonly unroutableIfMissing: boolean;
  readonly needsConsumer?: boolean;
}

/** Neighbouring messages that share a destination and a deadline. */
export class MessageBatch extends Batch {
  protected readonly kind = 'publish';
  readonly resolvers: ((receipt: PublishReceipt | Promise<never>) => void)[] = [];
  /** An executor for a message's promise, made once for all of them. */
  readonly enlist = (resolve: this['resolvers'][number]): void => void this.resolvers.push(resolve);
  readonly timeoutMs: number | undefined;
  readonly signal: AbortSignal | undefined;
  readonly keepPartial: boolean;
  private readonly topic: string | undefined;
  private readonly subscription: string | undefined;

  constructor(
    private readonly route: Route,
    to: Destination,
    options: PublishOptions | undefined,
  ) {
    super();
    if (typeof to === 'string') this.topic = to;
    else this.subscription = to.subscription;
    this.timeoutMs = options?.timeoutMs ?? undefined;
    this.signal = options?.signal ?? undefined;
    this.keepPartial = options?.keepPartial === true;
  }

  /** Writes what its messages have in common. */
  begin(writer: protobuf.Writer): void {
    const { topic, subscription, keepPartial } = this;
    PublishRequest.encode({ topic, subscription, keepPartial, ...this.route }, writer);
  }

  takes(route: Route, to: Destination, options: PublishOptions | undefined): boolean {
    return (
      route === this.route &&
      // A topic may have a consumer for one message and none for the next, and a batch fails whole.
      !(route.needsConsumer && typeof to === 'string') &&
      (typeof to === 'string' ? to === this.topic : to.subscription === this.subscription) &&
      options?.timeoutMs === this.timeoutMs &&
      options?.signal === this.signal &&
      (options?.keepPartial === true) === this.keepPartial
    );
  }

  succeed([result]: PublishResult[]): void {
    const { firstId } = result!;
    const isPlaced = hasPlaces(result!);
    const exceptions = result!.exceptions.toSorted((a, b) => a.index - b.index);
    const { resolvers } = this;
    let next = 0;
    for (let index = 0; index < resolvers.length; index++) {
      const exception = exceptions[next]?.index === index ? exceptions[next++] : undefined;
      const place = isPlaced ? placeOf(result!, index) : undefined;
      resolvers[index]!(exception ? settle(exception, place) : stored(firstId + index, place));
    }
  }

  fail(error: WherryError): void {
    const failure = Promise.reject(error);
    failure.catch(() => undefined);
    for (const resolve of this.resolvers) resolve(failure);
  }
}

function stored(id: number, place: Place | undefined): PublishReceipt {
  if (!place) return { id: `${id}`, outcome: 'stored' };
  return { id: `${id}`, outcome: 'stored', partition: place.partition, offset: place.offset };
}

function settle(receipt: Receipt, place: Place | undefined): PublishReceipt | Promise<never> {
  if (receipt.outcome !== PublishOutcome.PUBLISH_OUTCOME_REFUSED) return receiptOf(receipt, place);
  const code = !receipt.refusal || isPassing(receipt.refusal) ? 'REFUSED' : 'TOO_LARGE';
  return Promise.reject(new WherryError(code, receipt.reason));
}

export function receiptOf({ id, outcome }: Receipt, place: Place | undefined): PublishReceipt {
  if (outcome === PublishOutcome.PUBLISH_OUTCOME_STORED) return stored(id, place);
  const isDuplicate = outcome === PublishOutcome.PUBLISH_OUTCOME_DUPLICATE;
  return { id: `${id}`, outcome: isDuplicate ? 'duplicate' : 'unroutable' };
}

export class CommitBatch extends Batch {
  protected readonly kind = 'commit';

  constructor(
    body: Uint8Array,
    readonly succeed: (results: PublishResult[]) => void,
    readonly fail: (error: WherryError) => void,
  ) {
    super();
    this.body = body;
    this.weight = body.length + PROMISE_BYTES;
  }
}
