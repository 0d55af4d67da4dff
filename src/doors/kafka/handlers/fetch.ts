import type { PartitionStats } from '#gen/api';
import { NO_BYTES } from '../../../model/bytes.js';
import { LIMITS, MIB } from '../../../model/limits.js';
import type { StreamRead } from '../../../model/streams.js';
import type { RequestOf, ResponseOf } from '../apis/index.js';
import { ERROR_CODES, KafkaError, PARTITION_ERRORS } from '../errors.js';
import { encodeRead } from '../records/outgoing.js';
import type { Handlers, Session } from '../session.js';
import { keyOf, type Position } from '../watches.js';

/** Of one response, whatever the client would take. */
const RESPONSE_BYTES_MAX = 8 * MIB;
const CONCURRENT_READS = 256;
const READ_UNCOMMITTED = 0;
/** Clients that stop at version 4 may be older than control records. */
const MARKERS_VERSION = 5;

/** One partition of a fetch. */
interface Part extends Position {
  offset: number;
  roomBytes: number;
  readonly batches: Buffer[];
  stats?: PartitionStats;
  errorCode?: number;
  /** It is not to be watched again in this fetch. */
  isUnwatchable?: boolean;
}

export const fetchHandlers: Handlers<'fetch'> = {
  async fetch(request, { session, version }) {
    // A session id of 0 in each answer declines them, so every request names all its partitions.
    if (request.sessionId !== 0) return { errorCode: ERROR_CODES.FETCH_SESSION_ID_NOT_FOUND };
    return new Fetch(session, request, version >= MARKERS_VERSION).run();
  },
};

class Fetch {
  readonly #parts = new Map<string, Part>();
  /** Those that may have something to give. */
  #due: Part[] = [];
  #roomBytes: number;
  #bytes = 0;
  /** A partition has failed or has given all that it may, so waiting would only hold it up. */
  #isUrgent = false;
  #isLate = false;
  #wake: (() => void) | undefined;

  constructor(
    private readonly session: Session,
    private readonly request: RequestOf<'fetch'>,
    private readonly takesMarkers: boolean,
  ) {
    this.#roomBytes = Math.min(request.maxBytes, RESPONSE_BYTES_MAX);
    const { namespace, watches } = session;
    const uncommitted = request.isolationLevel === READ_UNCOMMITTED;
    for (const { name, partitions } of request.topics) {
      for (const { partition, offset, maxBytes } of partitions) {
        const ref = { namespace, name, partition };
        const part: Part = { ref, offset, uncommitted, roomBytes: maxBytes, batches: [] };
        const key = keyOf(ref);
        if (this.#parts.has(key)) continue;
        this.#parts.set(key, part);
        part.stats = watches.idleAt(part);
        if (!part.stats) this.#due.push(part);
      }
    }
    // Not every client takes turns with its partitions, and the last would starve when answers are full.
    const first = watches.turns++ % Math.max(1, this.#due.length);
    this.#due = [...this.#due.slice(first), ...this.#due.slice(0, first)];
  }

  async run(): Promise<ResponseOf<'fetch'>> {
    const { watches, ending } = this.session;
    const giveUp = (): void => {
      this.#isLate = true;
      this.#wake?.();
    };
    const waitMs = Math.min(this.request.maxWaitMs, LIMITS.pullWaitMs);
    const timer = setTimeout(giveUp, Math.max(0, waitMs));
    this.#isLate = waitMs <= 0 || ending.aborted;
    ending.addEventListener('abort', giveUp);
    watches.onEnded = (ref, isBroken): void => {
      const part = this.#parts.get(keyOf(ref));
      if (!part) return;
      part.isUnwatchable = isBroken;
      if (!this.#due.includes(part)) this.#due.push(part);
      this.#wake?.();
    };
    try {
      await this.#gather();
    } finally {
      watches.onEnded = undefined;
      ending.removeEventListener('abort', giveUp);
      clearTimeout(timer);
    }
    return this.#response();
  }

  async #gather(): Promise<void> {
    const { outbound } = this.session.shared.context;
    for (;;) {
      if (outbound.room > 0) await this.#readDue();
      else outbound.whenRoom(() => this.#wake?.());
      if (this.#isLate || this.#isUrgent || this.#bytes >= this.request.minBytes) return;
      if (this.#due.length === 0 || outbound.room === 0)
        await new Promise<void>((resolve) => (this.#wake = resolve));
    }
  }

  /** Reads side by side as many as the room would hold, were each as large as it may be. */
  async #readDue(): Promise<void> {
    const { outbound } = this.session.shared.context;
    const due = this.#due;
    this.#due = [];
    for (let at = 0; at < due.length;) {
      const room = Math.min(this.#roomBytes, outbound.room - this.#bytes);
      if (room <= 0 && this.#bytes > 0) return void (this.#isUrgent = true);
      const [parts, reads]: [Part[], Promise<StreamRead>[]] = [[], []];
      for (let claimed = 0; at < due.length && reads.length < CONCURRENT_READS;) {
        const part = due[at++]!;
        const maxBytes = Math.max(1, Math.min(part.roomBytes, room));
        parts.push(part);
        reads.push(this.#read(part, maxBytes));
        if ((claimed += maxBytes) >= room) break;
      }
      // In their turn, as only the first may exceed its limit, and a large record is slow to come.
      for (const [index, read] of (await Promise.allSettled(reads)).entries())
        this.#settle(parts[index]!, read);
    }
  }

  async #read({ ref, offset, uncommitted }: Part, maxBytes: number): Promise<StreamRead> {
    const { session } = this;
    return session.broker.readPartition(session.partitionRef(ref.name, ref.partition), {
      offset: Math.min(Math.max(0, offset), Number.MAX_SAFE_INTEGER),
      uncommitted,
      maxBytes,
    });
  }

  #settle(part: Part, read: PromiseSettledResult<StreamRead>): void {
    try {
      if (read.status === 'rejected') throw read.reason;
      this.#take(part, read.value);
    } catch (error) {
      // What it has given already is good, and the next fetch meets the error again.
      if (part.batches.length === 0)
        part.errorCode = this.session.failure(error, PARTITION_ERRORS).errorCode;
      this.#isUrgent = true;
    }
  }

  #take(part: Part, read: StreamRead): void {
    const { stats } = read;
    part.stats = stats;
    if (part.offset < stats.startOffset || part.offset > stats.endOffset)
      throw new KafkaError('OFFSET_OUT_OF_RANGE');
    if (read.nextOffset > part.offset) {
      const { batches, nextOffset } = encodeRead(read, {
        offset: part.offset,
        maxBytes: Math.min(part.roomBytes, this.#roomBytes),
        mayExceed: this.#bytes === 0,
        takesMarkers: this.takesMarkers,
      });
      this.session.shared.context.outbound.admit(batches.length);
      if (batches.length > 0) part.batches.push(batches);
      part.offset = nextOffset;
      part.roomBytes -= batches.length;
      this.#roomBytes -= batches.length;
      this.#bytes += batches.length;
    }
    const end = part.uncommitted ? stats.endOffset : stats.stableOffset;
    if (part.offset < end) this.#isUrgent = true;
    else if (!part.isUnwatchable) this.session.watches.start(part, stats);
  }

  #response(): ResponseOf<'fetch'> {
    const { namespace } = this.session;
    const topics = this.request.topics.map(({ name, partitions }) => ({
      name,
      partitions: partitions.flatMap(({ partition }) => {
        const key = keyOf({ namespace, name, partition });
        const { stats, errorCode, batches = [] } = this.#parts.get(key) ?? {};
        this.#parts.delete(key);
        // Nothing is said of one that there was no room to look at.
        if (!stats && !errorCode) return [];
        return {
          partition,
          errorCode,
          highWatermark: stats?.endOffset,
          lastStableOffset: stats?.stableOffset,
          logStartOffset: stats?.startOffset,
          records: batches.length > 1 ? Buffer.concat(batches) : (batches[0] ?? NO_BYTES),
        };
      }),
    }));
    return { topics };
  }
}
