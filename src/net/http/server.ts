import { createServer, IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Door, DoorContext } from '../door.js';
import { CHUNK_BYTES } from '../limits/inbound-budget.js';
import { LIMITS } from '../../model/limits.js';
import type { OriginPolicy } from './origins.js';

export type HttpHandler = Pick<Door, 'handleHttp' | 'handleUpgrade'>;

type Context = Pick<DoorContext, 'inbound' | 'outbound' | 'logger'>;

// Longer than clients and load balancers keep an idle connection, so that they close it first.
const KEEP_ALIVE_MS = 120_000;

/** Node would take any offer of an upgrade, such as the h2c that Java's client adds to each request. */
class Request extends IncomingMessage {
  get upgrade(): boolean {
    return this.method === 'CONNECT' || this.headers.upgrade?.toLowerCase() === 'websocket';
  }

  set upgrade(_offered: boolean) {}
}

/** Offers each HTTP/1 request to the handlers in turn. It listens on no port of its own. */
export class HttpServer {
  readonly #server: Server;
  readonly #handlers: readonly HttpHandler[];
  readonly #origins: OriginPolicy;
  readonly #context: Context;
  readonly #responses = new Set<ServerResponse>();
  /** Responses that wait behind another on their connection. */
  readonly #queued = new WeakMap<Socket, Set<ServerResponse>>();
  #draining = false;

  constructor(handlers: readonly HttpHandler[], origins: OriginPolicy, context: Context) {
    this.#context = context;
    this.#origins = origins;
    this.#handlers = handlers;
    this.#server = createServer(
      {
        IncomingMessage: Request,
        keepAliveTimeout: KEEP_ALIVE_MS,
        headersTimeout: LIMITS.handshakeMs,
        connectionsCheckingInterval: LIMITS.handshakeMs / 4,
      },
      (request, response) => this.#serve(request, response),
    );
    if (handlers.some((handler) => handler.handleUpgrade !== undefined)) {
      this.#server.on('upgrade', (request, socket, head) => this.#upgrade(request, socket, head));
    }
    // Node enforces its timeouts only from this event on.
    this.#server.emit('listening');
  }

  accept(socket: Socket): void {
    this.#server.emit('connection', socket);
  }

  /** Resolves when the requests under way have been answered. Their clients are told to reconnect. */
  async drain(): Promise<void> {
    this.#draining = true;
    for (const response of this.#responses) response.shouldKeepAlive = false;
    this.#server.close();
    for (const response of this.#responses) {
      await new Promise((resolve) => response.once('close', resolve));
    }
  }

  #serve(request: IncomingMessage, response: ServerResponse): void {
    if (this.#draining) response.shouldKeepAlive = false;
    this.#responses.add(response);
    response.once('close', () => this.#responses.delete(response));
    if (!response.socket) this.#watchQueued(request.socket, response);
    meter(request, response, this.#context);
    try {
      const refusal = this.#origins.refusalOf(request);
      if (refusal) return respond(response, 403, `${refusal}\n`);
      if (this.#origins.share(request, response)) return;
      if (this.#handlers.some((handler) => handler.handleHttp?.(request, response))) return;
      respond(response, 404, 'Wherry serves nothing at this path.\n');
    } catch (err) {
      this.#context.logger.error({ err }, 'an HTTP request failed');
      if (response.headersSent) response.destroy();
      else respond(response, 500, "Internal error: see the node's log.\n");
    }
  }

  /** When a connection closes, Node tells only the response whose turn it is. */
  #watchQueued(socket: Socket, response: ServerResponse): void {
    const queued = this.#queued.get(socket) ?? new Set();
    if (!this.#queued.has(socket)) {
      this.#queued.set(socket, queued);
      socket.once('close', () => queued.forEach((each) => each.emit('close')));
    }
    queued.add(response);
    response.once('socket', () => queued.delete(response));
  }

  #upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    try {
      const refusal = this.#origins.refusalOf(request);
      if (!refusal && this.#handlers.some((each) => each.handleUpgrade?.(request, socket, head)))
        return;
      const status = refusal ? '403 Forbidden' : '404 Not Found';
      socket.end(`HTTP/1.1 ${status}\r\nconnection: close\r\n\r\n${refusal ?? ''}`, () =>
        socket.destroy(),
      );
    } catch (err) {
      this.#context.logger.error({ err }, 'an HTTP upgrade failed');
      socket.destroy();
    }
  }
}

/** Counts both bodies, whichever way a door reads and writes them, until the exchange is over. */
function meter(request: IncomingMessage, response: ServerResponse, context: Context): void {
  const { socket } = request;
  const cut = (): unknown => socket.destroy();
  const [input, output] = [context.inbound.open(cut), context.outbound.open(cut)];
  const push = request.push.bind(request);
  request.push = (chunk: Buffer | null): boolean => {
    if (chunk) input.add(chunk.length + CHUNK_BYTES);
    return push(chunk);
  };
  const end = response.end.bind(response) as (...args: unknown[]) => ServerResponse;
  response.end = (...args: unknown[]): ServerResponse => {
    end(...args);
    output.set(response.writableLength);
    return response;
  };
  response.once('close', () => {
    input.close();
    output.close();
  });
}

export function respond(
  response: ServerResponse,
  status: number,
  body: string,
  type = 'text/plain; charset=utf-8',
): void {
  response.writeHead(status, { 'content-type': type }).end(body);
}
