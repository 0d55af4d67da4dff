import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import type { DoorContext } from '../door.js';
import { type Status, toServiceError } from './calls.js';
import type { Reservation } from '../limits/inbound-budget.js';
import type { BufferPool } from '../../model/buffer-pool.js';
import { WherryError } from '../../model/errors.js';
import type { GrpcConnections } from './connections.js';
import { RequestReader, type RequestSink } from './request-reader.js';
import type { AdmissionQueue } from '../limits/admission-queue.js';

/** Time for a status to get out before its stream is cut. */
const REFUSAL_MS = 20;
const LINGER_MS = 1000;

export interface CallContext extends Pick<DoorContext, 'inbound' | 'outbound'> {
  readonly admissionQueue: AdmissionQueue;
  readonly connections: GrpcConnections;
  readonly buffers: BufferPool;
}

export interface ServedCall extends Pick<RequestSink, 'requestStream' | 'isEager' | 'deliver'> {
  sendStatus(status: Status): void;
}

/** Counts a call's input against the node's inbound budget, and its output against the outbound. */
export class CallBounds {
  readonly input: RequestReader;
  /** Responses that are on their way to the socket. */
  unsent = 0;
  readonly #output: Reservation;
  #delivered = false;

  constructor(
    private readonly stream: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    context: CallContext,
    private readonly call: ServedCall,
  ) {
    const reservation = context.inbound.open((reason) => this.refuse(reason));
    this.input = new RequestReader(stream, reservation, context.admissionQueue, {
      path: String(headers[':path']),
      requestStream: call.requestStream,
      isEager: call.isEager,
      encoding: String(headers['grpc-encoding'] ?? 'identity'),
      deliver: (request) => {
        this.#delivered ||= request !== undefined;
        call.deliver(request);
      },
      fail: (reason) => this.fail(reason),
    });
    // A status would wait behind the responses that are not being read.
    this.#output = context.outbound.open(() => stream.destroy(new Error('stalled')));
    // A status alone leaves the client free to keep its half of the stream for ever.
    stream.once('finish', () => {
      if (!stream.readableEnded) setTimeout(() => stream.close(), LINGER_MS).unref();
    });
    stream.once('close', () => {
      this.input.close();
      this.#output.close();
    });
  }

  /** One response on the wire and one behind it keep a socket busy. Only then does the writer wait. */
  get isFull(): boolean {
    return this.unsent > 1;
  }

  refuse(reason: WherryError): void {
    const unsure = this.#delivered && reason.code === 'UNAVAILABLE';
    this.fail(toServiceError(unsure ? new WherryError('UNKNOWN', reason.message) : reason));
    setTimeout(() => this.stream.destroy(), REFUSAL_MS);
  }

  fail(reason: Status): void {
    this.input.close();
    this.call.sendStatus(reason);
  }

  sending(bytes: number): void {
    this.unsent++;
    this.#output.add(bytes);
  }

  sent(bytes: number): void {
    const left = this.#output.bytes - bytes;
    // By way of zero, which tells that the client is reading.
    this.#output.set(0);
    this.#output.set(left);
    this.unsent--;
  }
}
