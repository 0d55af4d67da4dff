import type { Broker } from '../../model/broker.js';
import { ReplyQueue } from '../../model/reply-queue.js';
import { afterPromises } from '../../model/timing.js';
import { toServiceError } from './calls.js';
import type { DuplexCall } from './duplex-call.js';

/** Requests that may wait for their answers before the stream is no longer read. */
const MAX_UNANSWERED = 1024;

/** A two-way stream that answers requests in order, and reads no faster than it can answer. */
export abstract class AnsweringStream<Answer> {
  private readonly owed = new ReplyQueue<Answer>();
  private holds = 0;
  private flushing = false;
  private ending: { error: unknown } | undefined;
  private finish: (() => void) | undefined;

  constructor(
    protected readonly call: DuplexCall,
    protected readonly broker: Broker,
  ) {}

  /** Takes a request. Throwing ends the stream. */
  protected abstract receive(frame: Buffer): void;

  /** Gives the next response, if there is anything to say. */
  protected abstract respond(answers: Answer[]): Buffer | undefined;

  protected get isEnding(): boolean {
    return this.ending !== undefined;
  }

  /** Resolves when the stream is over. The signal ends it, with its reason. */
  serve(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      this.finish = () => {
        this.ending ??= { error: undefined };
        this.finish = undefined;
        resolve();
      };
      if (this.call.cancelled) return this.finish();
      this.call.on('cancelled', () => this.finish?.());
      this.call.start({
        onRequest: (frame) => this.read(frame),
        onEnd: () => this.end(undefined),
        onRoom: () => this.flushSoon(),
      });
      signal.addEventListener('abort', () => this.end(signal.reason));
      if (signal.aborted) this.end(signal.reason);
    });
  }

  /** Reads no more, sends what is owed, and then ends with the error, if any. */
  protected end(error: unknown): void {
    this.ending ??= { error };
    this.flushSoon();
  }

  /** The answer must not reject. */
  protected owe(answer: Promise<Answer>, bytes: number): void {
    const owed = this.owed.add(bytes);
    void answer.then((value) => {
      owed.reply = value;
      this.flushSoon();
    });
  }

  /** Neither reads nor ends until the work is done. Its failure ends the stream. */
  protected hold(work: Promise<unknown>): void {
    this.holds++;
    void work
      .catch((error: unknown) => this.end(error))
      .then(() => {
        this.holds--;
        this.flushSoon();
      });
  }

  /** Waits for the promises now settling, so that one response carries all their answers. */
  protected flushSoon(): void {
    if (this.flushing) return;
    this.flushing = true;
    afterPromises(this.flush);
  }

  private read(frame: Buffer): void {
    if (this.isEnding) return;
    try {
      this.receive(frame);
    } catch (error) {
      this.end(error);
    }
    this.throttle();
  }

  private readonly flush = (): void => {
    this.flushing = false;
    if (this.finish === undefined) return;
    try {
      while (this.call.hasRoom && this.writeNext());
    } catch (error) {
      this.end(error);
    }
    this.throttle();
    if (this.ending === undefined || !this.call.hasRoom || this.owed.length + this.holds > 0)
      return;
    const { error } = this.ending;
    this.call.sendStatus(error === undefined ? undefined : toServiceError(error));
    this.finish();
  };

  private writeNext(): boolean {
    const answers: Answer[] = [];
    for (let answer; (answer = this.owed.shift()) !== undefined;) answers.push(answer);
    const response = this.respond(answers);
    if (response !== undefined) this.call.write(response);
    return response !== undefined;
  }

  /** An ending stream is read on, into nothing: unread data would keep its connection open. */
  private throttle(): void {
    const full = this.owed.length >= MAX_UNANSWERED || this.owed.isFull;
    this.call.hold(!this.isEnding && (full || this.holds > 0));
  }
}
