import type { Metadata, ServerDuplexStream } from '@grpc/grpc-js';
import type { Broker } from '../../model/broker.js';
import { ReplyQueue } from '../../model/reply-queue.js';
import { toServiceError } from './calls.js';

export type DuplexCall = ServerDuplexStream<Buffer, Buffer>;

/** Requests that may wait for their answers before the stream is no longer read. */
const MAX_UNANSWERED = 1024;

/** What the server can do for a two-way call, and grpc-js cannot. */
export interface CallControl {
  /** While held, no request is read. A paused call would read sixteen ahead, whatever their size. */
  hold(held: boolean): void;
  /** Calls back once the client has taken all that it was sent, and has answered a ping. */
  whenAlive(callback: () => void): void;
}

/** By a call's metadata, which an interceptor and a handler both see. */
export const CALL_CONTROLS = new WeakMap<Metadata, CallControl>();

/** A two-way stream that answers requests in order, and reads no faster than it can answer. */
export abstract class AnsweringStream<Answer> {
  protected readonly control: CallControl;
  private readonly owed = new ReplyQueue<Answer>();
  private writing = false;
  private holds = 0;
  private flushing = false;
  private ending: { error: unknown } | undefined;
  private finish: (() => void) | undefined;

  constructor(
    private readonly call: DuplexCall,
    protected readonly broker: Broker,
  ) {
    this.control = CALL_CONTROLS.get(call.metadata)!;
  }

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
      this.call.on('end', () => this.end(undefined));
      this.call.on('data', (frame: Buffer) => this.read(frame));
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
    queueMicrotask(() => process.nextTick(() => this.flush()));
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

  private flush(): void {
    this.flushing = false;
    if (this.finish === undefined) return;
    try {
      if (!this.writing) this.writeNext();
    } catch (error) {
      this.end(error);
    }
    this.throttle();
    if (this.ending === undefined || this.writing || this.owed.length + this.holds > 0) return;
    if (this.ending.error === undefined) this.call.end();
    else this.call.emit('error', toServiceError(this.ending.error));
    this.finish();
  }

  private writeNext(): void {
    const answers: Answer[] = [];
    for (let answer; (answer = this.owed.shift()) !== undefined;) answers.push(answer);
    const response = this.respond(answers);
    if (response === undefined) return;
    this.writing = true;
    this.call.write(response, () => {
      this.writing = false;
      this.flushSoon();
    });
  }

  /** An ending stream is read on, into nothing: unread data would keep its connection open. */
  private throttle(): void {
    const full = this.owed.length >= MAX_UNANSWERED || this.owed.isFull;
    this.control.hold(!this.isEnding && (full || this.holds > 0));
  }
}
