import type { Socket } from 'node:net';
import { createServer } from 'node:tls';
import { LIMITS } from '../../model/limits.js';
import type { PortName } from '../ports.js';
import type { TlsFiles } from './certificates.js';

type Accept = (socket: Socket) => void;

const PROTOCOLS: Partial<Record<PortName, string[]>> = {
  grpc: ['h2', 'http/1.1'],
  http: ['http/1.1'],
  metrics: ['http/1.1'],
};

/** Passes a connection on once it has shaken hands, with the certificate of that moment. */
export function withTls(port: PortName, files: () => TlsFiles, accept: Accept): Accept {
  const server = createServer(
    { ALPNProtocols: PROTOCOLS[port], handshakeTimeout: LIMITS.handshakeMs },
    (socket) => {
      socket.disableRenegotiation();
      accept(socket.on('error', () => socket.destroy()));
    },
  ).on('tlsClientError', (_error, socket) => socket.destroy());
  let current: TlsFiles | undefined;
  return (socket) => {
    if (current !== files()) {
      current = files();
      server.setSecureContext({ cert: current.cert, key: current.key });
    }
    server.emit('connection', socket);
  };
}
