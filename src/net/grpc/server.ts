import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import {
  type ConnectionInjector,
  Server,
  type ServerInterceptor,
  type ServerOptions,
} from '@grpc/grpc-js';
import { BufferPool } from '../../model/buffer-pool.js';
import { FairShare } from '../../model/fair-share.js';
import type { Door, DoorContext } from '../door.js';
import { withFirstBytes } from '../first-bytes.js';
import { credentialsOf } from './calls.js';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { BoundedCall } from './bounded-call.js';
import type { CallBounds, CallContext } from './call-bounds.js';
import { DuplexCall } from './duplex-call.js';
import { GrpcConnections } from './connections.js';
import { createInjector } from './internals.js';
import { AdmissionQueue } from '../limits/admission-queue.js';

const HTTP2_PREFACE_START = 'PRI';
/** Of responses that have been sent, and whose buffers are kept for the next. */
const SPARE_BYTES = 24 * 1024 * 1024;
const OPTIONS: ServerOptions = {
  'grpc.enable_channelz': 0,
  // Far above real use: Node 24 counts calls that were only just cancelled, and refuses new ones for them.
  'grpc.max_concurrent_streams': LIMITS.callsPerConnection,
  // A client that vanishes would otherwise keep its consumers and exclusive subscriptions.
  'grpc.keepalive_time_ms': 10_000,
  'grpc.keepalive_timeout_ms': 50_000,
};

/** The doors' gRPC services. It listens on no port of its own. */
export class GrpcServer {
  readonly #server: Server;
  readonly #injector: ConnectionInjector;
  readonly #context: CallContext;
  readonly #calls: FairShare<CallBounds>;
  readonly #crowded: WherryError;
  /** The stream for which grpc-js is about to call the interceptor. */
  #opening: [ServerHttp2Stream, IncomingHttpHeaders] | undefined;

  constructor(doors: readonly Door[], context: DoorContext, callsMax: number = LIMITS.calls) {
    const connections = new GrpcConnections();
    this.#context = {
      ...context,
      connections,
      admissionQueue: new AdmissionQueue(context.system),
      buffers: new BufferPool(SPARE_BYTES),
    };
    const problem = `This node has ${callsMax} calls under way, and this client its share. Try again.`;
    this.#crowded = new WherryError('UNAVAILABLE', problem);
    this.#calls = new FairShare(callsMax, (call) => call.refuse(this.#crowded));
    this.#server = new Server({ ...OPTIONS, interceptors: [this.#intercept] });
    for (const door of doors) door.registerGrpc?.(this.#server);
    const [injector, http2, serveOrdinary] = createInjector(this.#server);
    this.#injector = injector;
    http2.on('session', (session) => connections.add(session));
    const streams = new Map(doors.flatMap(({ grpcStreams = {} }) => Object.entries(grpcStreams)));
    http2.on('stream', (stream, headers) => {
      const serve = streams.get(String(headers[':path']));
      if (serve && headers['content-type']?.startsWith('application/grpc')) {
        const call = new DuplexCall(stream, headers, this.#context);
        this.#count(call.bounds, stream, headers);
        if (!call.cancelled) serve(call);
        return;
      }
      this.#opening = [stream, headers];
      serveOrdinary(stream, headers);
      this.#opening = undefined;
    });
  }

  readonly #intercept: ServerInterceptor = (method, next) => {
    const [stream, headers] = this.#opening!;
    const call = new BoundedCall(next, method, stream, headers, this.#context);
    this.#count(call.bounds, stream, headers);
    return call;
  };

  #count(call: CallBounds, stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void {
    // A call with a made-up token ends at its first request, and counts against the inbound budget till then.
    const credentials = credentialsOf(headers.authorization);
    const { remoteAddress = '', remotePort } = stream.session?.socket ?? {};
    const party = credentials.kind === 'token' ? credentials.token : '';
    if (this.#calls.add([party, remoteAddress, String(remotePort)], call))
      stream.once('close', () => this.#calls.delete(call));
    else call.refuse(this.#crowded);
  }

  /**
   * Serves a connection that opens as HTTP/2, and passes any other on. Only the first bytes are
   * looked at: after that, Node's HTTP/2 code reads the socket directly.
   */
  accept(socket: Socket, acceptHttp1: (socket: Socket) => void): void {
    if (socket instanceof TLSSocket) {
      if (socket.alpnProtocol === 'h2') this.#injector.injectConnection(socket);
      else acceptHttp1(socket);
      return;
    }
    withFirstBytes(socket, HTTP2_PREFACE_START.length, (start) => {
      if (start.toString('latin1') === HTTP2_PREFACE_START) this.#injector.injectConnection(socket);
      else acceptHttp1(socket);
    });
  }

  /** Tells clients to go elsewhere, and resolves when their calls have ended. */
  drain(): Promise<void> {
    return new Promise((resolve) => this.#server.tryShutdown(() => resolve()));
  }
}
