import { randomBytes } from 'node:crypto';
import { PublishStreamResponse } from '#gen/api';
import type { BatchOutcome, PublishResult } from '#gen/api';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { methodPath } from '../../model/native.js';
import type { Connection } from '../transport/connection.js';
import { backoffMs, givenUp, isPassing, isTurnedAway } from '../transport/failures.js';
import type { Link } from '../transport/link.js';
import type { Stream } from '../transport/stream.js';
import type { Batch } from './batch.js';

export const BATCH_BYTES = 256 * 1024;
const WINDOW_BYTES = LIMITS.unconfirmedBytes / 2;
/** Well within the half hour for which the broker remembers a publisher. */
const IDLE_MS = 300_000;
/** A node's UNKNOWN may be its own trouble. One that keeps coming is the batch's outcome. */
const MAX_UNKNOWNS = 3;
const PATH = methodPath('BrokerService', 'PublishStream');

/** Where a sender's stream goes. */
export type Outlet = Pick<Connection, 'current' | 'drop' | 'listeners'>;

/** Numbers batches and sends them until each has an outcome, through any node, in order. */
export class Sender {
  isClosed = false;
  /** In order of arrival. */
  private readonly waiting = new Set<Batch>();
  /** The first has the number `confirmed + 1`. Even one that was given up keeps its place. */
  private readonly numbered: Batch[] = [];
  private numberedBytes = 0;
  /** How many of them the present stream has had. */
  private streamed = 0;
  private id = '';
  private confirmed = 0;
  /** The last that succeeded. A failure may not have used its number, nor made us known to the broker. */
  private succeeded = 0;
  /** The number of the first batch on the present stream, which no earlier one can have been behind. */
  private firstStreamed = 0;
  private confirmedAt = 0;
  private line: { link: Link; stream: Stream } | undefined;
  private crowded = false;
  private retries = 0;
  private retry: NodeJS.Timeout | undefined;

  constructor(
    private readonly connection: Outlet,
    private readonly answer: (batch: Batch, outcome: PublishResult[] | WherryError) => void,
    /** The one that takes its batches. Default: the broker chooses. */
    private readonly shard?: number,
  ) {
    connection.listeners.add(() => {
      // With no link at all, what is under way may still end well.
      if (connection.current && this.line?.link !== connection.current) this.hangUp();
      this.send();
    });
  }

  /** Whether its node would rather have new messages together, after its answers. */
  get isCrowded(): boolean {
    return this.streamed > 0 && this.crowded;
  }

  add(batch: Batch): void {
    this.waiting.add(batch);
  }

  /** Has no effect once it has been sent. */
  withdraw(batch: Batch): boolean {
    return this.waiting.delete(batch);
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.retry);
    this.hangUp();
  }

  send(): void {
    const link = this.connection.current;
    if (link === undefined || this.retry !== undefined || this.isClosed) return;
    if (this.numbered.length === 0 && Date.now() - this.confirmedAt > IDLE_MS) this.renumber();
    for (const batch of this.waiting) {
      if (this.numbered.length === LIMITS.publisherWindow || this.numberedBytes >= WINDOW_BYTES)
        break;
      this.waiting.delete(batch);
      this.numbered.push(batch);
      this.numberedBytes += batch.body.length;
    }
    while (this.streamed < this.numbered.length) {
      const { stream } = (this.line ??= this.open(link));
      stream.expecting = true;
      stream.write(...this.nextFrame());
    }
  }

  /** The bodies are not copied. */
  private nextFrame(): Uint8Array[] {
    const { id, shard, confirmed, succeeded, numbered } = this;
    const pieces: Uint8Array[] = [];
    for (let bytes = 0; this.streamed < numbered.length && bytes < BATCH_BYTES;) {
      const batch = numbered[this.streamed]!;
      if (bytes > 0 && batch.body.length > BATCH_BYTES) break;
      const sequence = confirmed + ++this.streamed;
      const head = batch.head({ id, sequence, confirmed: succeeded, shard });
      pieces.push(head, batch.body);
      bytes += head.length + batch.body.length;
      batch.sends++;
    }
    return pieces;
  }

  private open(link: Link): { link: Link; stream: Stream } {
    this.firstStreamed = this.confirmed + 1;
    // After a failover, or a start, all of a node's clients open their streams at once.
    link.isBusy = true;
    const stream = link.stream(PATH, {
      onFrame: (frame) => {
        const { outcomes, crowded } = PublishStreamResponse.decode(frame);
        this.crowded = link.isBusy = crowded;
        for (const outcome of outcomes) {
          if (this.line?.stream === stream) this.receive(outcome);
        }
        stream.expecting = this.streamed > 0;
        this.send();
      },
      onEnd: (error) => {
        if (this.line?.stream !== stream) return;
        this.interrupt(error ?? new WherryError('UNKNOWN', `${link.address} ended the stream.`));
      },
    });
    return { link, stream };
  }

  private receive({ results, failure }: BatchOutcome): void {
    if (results !== null) return this.confirm(results.publishes);
    const error = WherryError.fromFailure(failure!);
    const batch = this.numbered[0]!;
    if (error.code === 'OUT_OF_SEQUENCE') {
      // An earlier batch failed without using its number, or was overtaken. New numbers get past
      // both, but in the second case a try that is still under way could make a duplicate.
      const isSafe = !batch.mayBeDone || this.firstStreamed === this.confirmed + 1;
      this.hangUp();
      if (isSafe) this.renumber();
      return;
    }
    if (batch.mayBeDone && isTurnedAway(error)) return this.confirm(givenUp(error, true));
    if (!isPassing(error)) return this.confirm(error);
    if (error.code !== 'UNKNOWN' || ++batch.unknowns < MAX_UNKNOWNS) return this.interrupt(error);
    this.abandon(error);
  }

  private confirm(outcome: PublishResult[] | WherryError): void {
    const batch = this.numbered.shift()!;
    this.numberedBytes -= batch.body.length;
    this.streamed--;
    this.confirmed++;
    if (!(outcome instanceof WherryError)) this.succeeded = this.confirmed;
    this.confirmedAt = Date.now();
    this.retries = 0;
    this.answer(batch, outcome);
  }

  private interrupt(error: WherryError): void {
    const { link } = this.line!;
    if (isPassing(error)) {
      this.hangUp();
      this.connection.drop(link, error);
    } else {
      // Such as a revoked token. The stream answered all that it took, but an earlier one may not have.
      const resent = this.numbered.some(({ mayBeDone }) => mayBeDone);
      this.abandon(resent ? givenUp(error, true) : error);
    }
    const waitMs = backoffMs(this.retries++);
    if (waitMs === 0) return this.send();
    this.retry = setTimeout(() => {
      this.retry = undefined;
      this.send();
    }, waitMs);
  }

  private abandon(error: WherryError): void {
    this.hangUp();
    this.renumber();
    this.numberedBytes = 0;
    for (const batch of this.numbered.splice(0)) this.answer(batch, error);
  }

  private renumber(): void {
    this.id = randomBytes(12).toString('base64url');
    this.confirmed = this.succeeded = 0;
    for (const batch of this.numbered) batch.mayBeDone = false;
    this.confirmedAt = Date.now();
  }

  private hangUp(): void {
    const { line } = this;
    this.line = undefined;
    for (const batch of this.numbered.slice(0, this.streamed)) batch.mayBeDone = true;
    this.streamed = 0;
    line?.stream.cancel(new WherryError('CANCELLED', 'The publisher has moved.'));
  }
}
