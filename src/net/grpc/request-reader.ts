import type { ServerHttp2Stream } from 'node:http2';
import { promisify } from 'node:util';
import { gunzip, inflate } from 'node:zlib';
import { Metadata, status, type StatusObject } from '@grpc/grpc-js';
import { CHUNK_BYTES, type Reservation } from '../limits/inbound-budget.js';
import { messageOf, WherryError } from '../../model/errors.js';
import { MAX_FRAME_BYTES } from '../../model/native.js';
import { GrpcFrames, PREFIX_BYTES } from '../../model/grpc-frames.js';
import { takeInput } from './internals.js';
import type { AdmissionQueue } from '../limits/admission-queue.js';

/** A call that has not yet made its first request may be a stranger's, and counts as this much. */
const CALL_BYTES = 16 * 1024;
/** Health and reflection need no credentials, and each of their requests counts as this much for good. */
const PUBLIC_REQUEST_BYTES = 32 * 1024;
/** A smaller request, such as an ack, does not wait for a congested node. */
const SMALL_BYTES = 4096;
const INFLATERS = new Map([
  ['gzip', promisify(gunzip)],
  ['deflate', promisify(inflate)],
]);
export const ACCEPTED_ENCODINGS = ['identity', ...INFLATERS.keys()].join();

/** One at a time: a few kilobytes can become a whole frame, and the log's syncs share these threads. */
let inflating: Promise<unknown> = Promise.resolve();

export interface RequestSink {
  readonly path: string;
  readonly requestStream: boolean;
  readonly encoding: string;
  /** It reads once, and then takes each request as it comes. */
  readonly isEager: boolean;
  /** Undefined follows the last request. */
  deliver(request: Buffer | undefined): void;
  fail(reason: StatusObject): void;
}

/** Reads one call's requests, and counts each against the node's inbound budget from its first byte until a door has it. */
export class RequestReader {
  readonly #frames = new GrpcFrames(MAX_FRAME_BYTES);
  readonly #whole: Buffer[] = [];
  readonly #isPublic: boolean;
  readonly #requestBytes: number;
  #callBytes = CALL_BYTES;
  /** What the next read gives back: a door asks for a request only once it has taken the last. */
  #takenBytes = 0;
  #wanted = false;
  #held = false;
  #advancing = false;

  constructor(
    private readonly stream: ServerHttp2Stream,
    private readonly reservation: Reservation,
    private readonly admissionQueue: AdmissionQueue,
    private readonly sink: RequestSink,
  ) {
    this.#isPublic = sink.path.startsWith('/grpc.');
    this.#requestBytes = this.#isPublic ? PUBLIC_REQUEST_BYTES : CHUNK_BYTES;
    const count = (chunk: Buffer): boolean => {
      reservation.add(chunk.length + CHUNK_BYTES);
      return !reservation.closed;
    };
    takeInput(stream, count, (chunk) => this.#cut(chunk));
    stream.once('end', this.#advance);
  }

  open(): void {
    this.reservation.add(this.#callBytes);
  }

  /** Delivers one request, and never before it returns: grpc-js would then read sixteen ahead. */
  read(): void {
    this.#wanted = true;
    process.nextTick(this.#advance);
  }

  hold(held: boolean): void {
    if (this.#held && !held) process.nextTick(this.#advance);
    this.#held = held;
  }

  close(): void {
    this.reservation.close();
    this.#frames.drop();
    this.#whole.length = 0;
    this.admissionQueue.leave(this);
  }

  #cut(chunk: Buffer): void {
    if (this.reservation.closed) return;
    let bytes = -(this.#frames.bytes + chunk.length + CHUNK_BYTES);
    try {
      for (const frame of this.#frames.write(chunk)) {
        this.#whole.push(frame);
        bytes += frame.length - PREFIX_BYTES + this.#requestBytes;
      }
    } catch (error) {
      return this.#fail(status.RESOURCE_EXHAUSTED, messageOf(error));
    }
    this.reservation.add(bytes + this.#frames.bytes);
    if (!this.#wanted || this.#held) this.stream.pause();
    this.#advance();
  }

  readonly #advance = (): void => {
    this.#advancing = true;
    while (this.#step());
    this.#advancing = false;
  };

  /** Says whether to go on. */
  #step(): boolean {
    const { stream, reservation, sink } = this;
    // Unread data would keep a stream that is over from closing.
    if (reservation.closed || stream.closed) return this.#awaitInput();
    if (!this.#wanted || this.#held) return false;
    reservation.add(-this.#takenBytes);
    this.#takenBytes = 0;
    const frame = this.#whole.shift();
    if (!frame && !stream.readableEnded) return this.#awaitInput();
    this.#wanted = false;
    if (!frame) sink.deliver(undefined);
    else if (frame[0] === 1 && sink.encoding !== 'identity') this.#inflate(frame);
    else this.#admit(frame.subarray(PREFIX_BYTES));
    return sink.isEager;
  }

  #awaitInput(): false {
    if (this.stream.isPaused()) this.stream.resume();
    return false;
  }

  #admit(request: Buffer): void {
    const isSmall = request.length <= SMALL_BYTES;
    const enter = (): void => {
      // A large unary request stays in memory until it is answered.
      if (!this.#isPublic && (isSmall || this.sink.requestStream))
        this.#takenBytes = request.length + this.#requestBytes + this.#callBytes;
      this.#callBytes = 0;
      this.sink.deliver(request);
      if (!this.sink.isEager) return;
      this.#wanted = true;
      // One that has waited for the queue or the inflater comes from outside the loop.
      if (!this.#advancing) this.read();
    };
    if (isSmall) enter();
    else this.admissionQueue.pass(this, request.length, enter);
  }

  #inflate(frame: Buffer): void {
    const { reservation } = this;
    const inflater = INFLATERS.get(this.sink.encoding);
    if (!inflater)
      return this.#fail(status.UNIMPLEMENTED, 'The grpc-encoding must be gzip or deflate.');
    const body = frame.subarray(PREFIX_BYTES);
    inflating = inflating.then(async () => {
      if (reservation.closed) return;
      const request = await inflater(body, { maxOutputLength: MAX_FRAME_BYTES }).catch(() => {
        const problem = `The request is not gzip or deflate, or inflates past ${MAX_FRAME_BYTES} bytes.`;
        reservation.refuse(new WherryError('INVALID', problem));
      });
      if (request) reservation.add(request.length - body.length);
      if (request && !reservation.closed) this.#admit(request);
    });
  }

  #fail(code: status, details: string): void {
    const metadata = new Metadata();
    metadata.set('grpc-accept-encoding', ACCEPTED_ENCODINGS);
    this.sink.fail({ code, details, metadata });
  }
}
