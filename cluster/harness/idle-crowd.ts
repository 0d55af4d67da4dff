import { connect, type Socket } from 'node:net';

/** A loopback address of its own, so that a node can tell the crowd from other clients. */
export const CROWD_ADDRESS = '127.0.0.2';
const REDIAL_MS = 500;

/** Connections to a port on loopback that say nothing, and dial again when they are hung up on. */
export class IdleCrowd {
  opened = 0;
  /** Those that the other end closed or refused. */
  ended = 0;
  private readonly sockets = new Set<Socket>();
  private readonly timer: NodeJS.Timeout;

  constructor(port: number, size: number) {
    const refill = (): void => {
      while (this.sockets.size < size) this.dial(port);
    };
    refill();
    this.timer = setInterval(refill, REDIAL_MS);
  }

  disperse(): void {
    clearInterval(this.timer);
    const sockets = [...this.sockets];
    this.sockets.clear();
    for (const socket of sockets) socket.destroy();
  }

  private dial(port: number): void {
    const socket = connect({ host: '127.0.0.1', port, localAddress: CROWD_ADDRESS });
    this.sockets.add(socket);
    socket
      .on('connect', () => this.opened++)
      .on('error', () => {})
      .resume();
    socket.on('close', () => {
      if (this.sockets.delete(socket)) this.ended++;
    });
  }
}
