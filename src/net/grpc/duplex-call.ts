import { EventEmitter } from 'node:events';
import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { Metadata, status } from '@grpc/grpc-js';
import type protobuf from 'protobufjs/minimal.js';
import { writeFrame } from '../../model/grpc-frames.js';
import { writerOn } from '../../model/native.js';
import { MAX_TIMER_MS } from '../../model/timing.js';
import { CallBounds, type CallContext, type ServedCall } from './call-bounds.js';
import { type IncomingCall, type Shown, shownOn, type Status } from './calls.js';
import { ACCEPTED_ENCODINGS } from './request-reader.js';

const HEADERS = {
  ':status': 200,
  'content-type': 'application/grpc+proto',
  'grpc-accept-encoding': ACCEPTED_ENCODINGS,
};
const OK: Status = { code: status.OK, details: 'OK' };
const UNIT_MS: Record<string, number> = {
  H: 3_600_000,
  M: 60_000,
  S: 1000,
  m: 1,
  u: 1e-3,
  n: 1e-6,
};

export interface DuplexListener {
  onRequest(request: Buffer): void;
  /** The client has sent its last request. */
  onEnd(): void;
  /** The call was full, and takes responses again. */
  onRoom(): void;
}

/**
 * A long-lived two-way call, served straight on its HTTP/2 stream: grpc-js's layers would cost more
 * than a small request does, and copy each response. It emits `cancelled` once it is over.
 */
export class DuplexCall extends EventEmitter implements IncomingCall, ServedCall {
  readonly requestStream = true;
  readonly isEager = true;
  readonly bounds: CallBounds;
  readonly metadata: Metadata;
  cancelled = false;
  readonly #peer: string;
  #listener: DuplexListener | undefined;
  #deadline: NodeJS.Timeout | undefined;
  #onDrained: (() => void) | undefined;

  constructor(
    private readonly stream: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    private readonly context: CallContext,
  ) {
    super();
    const socket = stream.session?.socket;
    this.#peer = `${socket?.remoteAddress}:${socket?.remotePort}`;
    this.metadata = Metadata.fromHttp2Headers(headers);
    const cancel = (): void => this.#cancel();
    // After a reset that names no error, 'close' waits for a held call's input to be read.
    stream.on('error', cancel).once('aborted', cancel).once('close', cancel);
    this.bounds = new CallBounds(stream.pause(), headers, context, this);
    this.bounds.input.open();
    const timeout = headers['grpc-timeout'];
    if (timeout !== undefined && !this.cancelled) this.#expireAfter(String(timeout));
  }

  getPeer(): string {
    return this.#peer;
  }

  getAuthContext(): Shown {
    return shownOn(this.stream);
  }

  /** No request is read before this. */
  start(listener: DuplexListener): void {
    this.#listener = listener;
    this.bounds.input.read();
  }

  /** While held, no request is read. */
  hold(held: boolean): void {
    this.bounds.input.hold(held);
  }

  /** Whether a response written now would be sent, and soon. */
  get hasRoom(): boolean {
    return this.#isOpen && !this.bounds.isFull;
  }

  /** For a response of about this size. */
  readonly writerFor = (bytes: number): protobuf.Writer =>
    writerOn(this.context.buffers.take(bytes));

  /** The response's buffer is the call's from here on. */
  write(response: Buffer): void {
    const { stream, bounds } = this;
    const bytes = response.length;
    if (!this.#isOpen) return;
    if (!stream.headersSent) stream.respond(HEADERS, { waitForTrailers: true });
    bounds.sending(bytes);
    writeFrame(stream, [response], () => {
      const [wasFull, onDrained] = [bounds.isFull, this.#onDrained];
      this.#onDrained = undefined;
      bounds.sent(bytes);
      // The socket may still be reading what a stream that was cut has left behind.
      if (this.#isOpen) this.context.buffers.give(response);
      onDrained?.();
      if (wasFull) this.#listener?.onRoom();
    });
  }

  /** Calls back once the client has taken all that it was sent, and has answered a ping. */
  whenAlive(callback: () => void): void {
    const { session } = this.stream;
    // A client that answers pings may still have stopped reading this call.
    if (this.bounds.unsent > 0) this.#onDrained = () => this.whenAlive(callback);
    else if (session && !session.destroyed)
      void this.context.connections.ping(session).then(() => session.destroyed || callback());
  }

  /** The status follows what has been written. Only the first counts. */
  sendStatus({ code, details, metadata }: Status = OK): void {
    const { stream } = this;
    if (this.#isOpen) {
      const trailers: OutgoingHttpHeaders = {
        'grpc-status': code,
        'grpc-message': encodeURI(details),
        ...metadata?.toHttp2Headers(),
      };
      if (!stream.headersSent) stream.respond({ ...HEADERS, ...trailers }, { endStream: true });
      else stream.once('wantTrailers', () => stream.sendTrailers(trailers)).end();
    }
    this.#cancel();
  }

  deliver(request: Buffer | undefined): void {
    if (request) this.#listener!.onRequest(request);
    else this.#listener!.onEnd();
  }

  get #isOpen(): boolean {
    return !this.cancelled && !this.stream.closed && !this.stream.destroyed;
  }

  #expireAfter(timeout: string): void {
    const [, count, unit] = /^(\d{1,8})\s*([HMSmun])$/.exec(timeout) ?? [];
    if (unit === undefined)
      return this.sendStatus({ code: status.INTERNAL, details: 'The grpc-timeout is not valid.' });
    const expired = { code: status.DEADLINE_EXCEEDED, details: 'Deadline exceeded' };
    const ms = Number(count) * UNIT_MS[unit]!;
    if (ms <= MAX_TIMER_MS) this.#deadline = setTimeout(() => this.sendStatus(expired), ms);
  }

  #cancel(): void {
    if (this.cancelled) return;
    this.cancelled = true;
    clearTimeout(this.#deadline);
    this.bounds.input.close();
    // Unread data would keep the stream from closing.
    this.stream.resume();
    // Later, as a budget can end one call in the middle of another's work.
    process.nextTick(() => this.emit('cancelled'));
  }
}
