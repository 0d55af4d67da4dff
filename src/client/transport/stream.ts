import {
  type ClientHttp2Session,
  type ClientHttp2Stream,
  constants,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
} from 'node:http2';
import { Metadata, status } from '@grpc/grpc-js';
import { messageOf, tryParse, type WherryError } from '../../model/errors.js';
import { GrpcFrames, PREFIX_BYTES, writeFrame } from '../../model/grpc-frames.js';
import { MAX_TIMER_MS } from '../../model/timing.js';
import { errorOf } from './failures.js';

/** What gRPC makes of a proxy's answer. */
const STATUS_OF_HTTP: Partial<Record<number, status>> = {
  401: status.UNAUTHENTICATED,
  403: status.PERMISSION_DENIED,
  404: status.UNIMPLEMENTED,
};

export interface StreamListener {
  onFrame(frame: Buffer): void;
  /** Called once, after the last frame. */
  onEnd(error: WherryError | undefined): void;
}

/** A long-lived call, made straight on HTTP/2: grpc-js's layers would cost more than a small message does. */
export class Stream {
  /** Whether a prompt answer is due, so that silence is a bad sign. */
  expecting = false;
  private readonly flow: ClientHttp2Stream | undefined;
  private readonly frames = new GrpcFrames();
  /** grpc-js lets the process end when it has no call of its own. */
  private readonly keepAlive = setInterval(() => {}, MAX_TIMER_MS);
  private trailers: IncomingHttpHeaders = {};
  private trouble = 'Connection dropped';
  private isOver = false;

  constructor(
    private readonly address: string,
    session: ClientHttp2Session | undefined,
    headers: OutgoingHttpHeaders,
    private readonly listener: StreamListener,
  ) {
    try {
      this.flow = session?.request(headers);
    } catch (error) {
      this.trouble = messageOf(error);
    }
    if (this.flow === undefined) setImmediate(() => this.conclude(false));
    this.flow
      ?.on('response', (fields) => this.begin(fields))
      .on('data', (chunk: Buffer) => this.receive(chunk))
      .on('trailers', (fields) => (this.trailers = fields))
      .on('error', (error) => (this.trouble = error.message))
      .on('end', () => this.conclude(!this.frames.isMidFrame))
      .on('close', () => this.conclude(false));
  }

  /** Sends one message. Its pieces must not change afterwards. */
  write(...pieces: Uint8Array[]): void {
    if (this.flow?.writable) writeFrame(this.flow, pieces);
  }

  end(): void {
    this.flow?.end();
  }

  pause(): void {
    this.flow?.pause();
  }

  resume(): void {
    this.flow?.resume();
  }

  cancel(reason: WherryError | undefined): void {
    if (this.isOver) return;
    this.isOver = true;
    clearInterval(this.keepAlive);
    this.flow?.resume().close(constants.NGHTTP2_CANCEL);
    this.listener.onEnd(reason);
  }

  private begin(fields: IncomingHttpHeaders): void {
    const http = Number(fields[':status']);
    // A call that fails at once has its status here.
    if (fields['grpc-status'] !== undefined) this.trailers = fields;
    else if (http !== 200)
      this.fail(STATUS_OF_HTTP[http] ?? status.UNKNOWN, `Received HTTP status code ${http}`);
  }

  private receive(chunk: Buffer): void {
    if (this.isOver) return;
    for (const frame of this.frames.write(chunk))
      if (!this.isOver) this.listener.onFrame(frame.subarray(PREFIX_BYTES));
  }

  /** `isWhole`: all that the node sent has been read. */
  private conclude(isWhole: boolean): void {
    if (this.isOver) return;
    const { 'grpc-status': code = '', 'grpc-message': text = '' } = this.trailers;
    if (code === '0' && isWhole) this.cancel(undefined);
    else if (code === '0' || code === '') this.fail(status.UNKNOWN, this.trouble);
    else this.fail(Number(code), tryParse(() => decodeURIComponent(String(text))) ?? String(text));
  }

  private fail(code: status, details: string): void {
    const metadata = Metadata.fromHttp2Headers(this.trailers);
    this.cancel(errorOf({ code, details, metadata }, this.address));
  }
}
