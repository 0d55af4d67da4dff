// All that the server takes from grpc-js beyond its public interface. That has no way to set a server's
// receive window, to ping, to reset a stream, or to count a request before it is whole and inflated.
// Node's HTTP/2 objects can do all these, so this file gets hold of them.
import type { Http2Server, IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { Server as NetServer } from 'node:net';
import { type ConnectionInjector, type Server, ServerCredentials } from '@grpc/grpc-js';

export type StreamHandler = (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => void;

/**
 * Gives grpc-js's HTTP/2 server, and the handler of its streams, which the caller now has to call.
 * Throws, and so keeps the node from starting, if a release of grpc-js has moved them.
 */
export function createInjector(server: Server): [ConnectionInjector, Http2Server, StreamHandler] {
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  const servers: unknown = Reflect.get(server, 'http2Servers');
  const [http2] = servers instanceof Map ? servers.keys() : [];
  if (!(http2 instanceof NetServer) || http2.listenerCount('stream') !== 1)
    throw new Error(
      'This release of @grpc/grpc-js hides its HTTP/2 server. Install the pinned one.',
    );
  const [serve] = http2.listeners('stream') as [StreamHandler];
  return [injector, http2.off('stream', serve) as Http2Server, serve];
}

/**
 * Reads a call's input in place of grpc-js. `onArrival` sees each chunk even while the stream is
 * paused, which no event does, and says whether to keep it. `onData` gets those that were kept.
 */
export function takeInput(
  stream: ServerHttp2Stream,
  onArrival: (chunk: Buffer) => boolean,
  onData: (chunk: Buffer) => void,
): void {
  const push = stream.push.bind(stream);
  stream.push = (chunk: Buffer | null): boolean => (chunk && !onArrival(chunk)) || push(chunk);
  stream.removeAllListeners('data').on('data', onData);
}
