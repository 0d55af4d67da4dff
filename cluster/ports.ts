import { randomInt } from 'node:crypto';
import { createServer, type Server } from 'node:net';
import { PORT_NAMES, type PortName, type Ports } from '../src/net/ports.js';

export interface PortBlock {
  readonly ports: Ports;
  release(): void;
}

// Below the ports that systems give to outgoing connections, which could take a stopped node's.
const FIRST_PORT = 20_000;
const BLOCK_SIZE = 8;
const BLOCKS = 1500;
const MAX_TRIES = 200;

/** The other nodes would join whatever node has this one's peer port, so that must be free. */
export async function fixedPorts(first: Ports, offset: number): Promise<PortBlock> {
  const ports = portsBy((name) => first[name] + offset);
  if (await isFree(ports.peer)) return { ports, release() {} };
  throw new Error(
    `Cannot use ${ports.peer}: the port is in use, perhaps by a node that runs already.`,
  );
}

/**
 * Finds ports for one node. Listening on the block's first port claims the whole block against
 * other launchers, even while the node is down, and the claim ends with this process.
 */
export async function freePorts(): Promise<PortBlock> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const base = FIRST_PORT + BLOCK_SIZE * randomInt(BLOCKS);
    const claim = await tryListen(base);
    if (!claim) continue;
    const ports = portsBy((_, index) => base + 1 + index);
    const free = await Promise.all(Object.values(ports).map(isFree));
    if (free.every(Boolean)) return { ports, release: () => void claim.close() };
    claim.close();
  }
  throw new Error(`Found no free ports from ${FIRST_PORT} up.`);
}

function portsBy(portOf: (name: PortName, index: number) => number): Ports {
  return Object.fromEntries(PORT_NAMES.map((name, index) => [name, portOf(name, index)])) as Ports;
}

async function isFree(port: number): Promise<boolean> {
  const server = await tryListen(port);
  if (server) await new Promise((resolve) => server.close(resolve));
  return server !== undefined;
}

function tryListen(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy()).unref();
    server.once('error', () => resolve(undefined));
    server.listen(port, '127.0.0.1', () => resolve(server));
  });
}
