import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http2 from 'node:http2';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectTls, createSecureContext } from 'node:tls';
import { expect, onTestFinished } from 'vitest';
import { startCluster } from '../../cluster/index.js';
import { connect } from '../../src/client/index.js';
import { METHODS } from '../access/support.js';

export const MIB = 1024 * 1024;
const MEMORY_CAP_MIB = 512;

/** A secured cluster with a well-behaved client, which must carry on while no node outgrows the cap. */
export async function underPressure(nodes: number, press: (target: Target) => Promise<unknown>) {
  const cluster = await startCluster({ nodes, secure: true });
  onTestFinished(() => cluster.close());
  const client = await connect(cluster.addresses, cluster.clientOptions);
  onTestFinished(() => client.close({ timeoutMs: 0 }));
  await client.createSubscription('calm');
  await client.createSubscription('flood', { maxMessages: 1000, overflow: 'drop-oldest' });
  let pressing = true;
  const calm = async () => {
    for (let round = 0; pressing; round++) {
      await client.publish({ subscription: 'calm' }, `${round}`);
      const [message] = await client.pull('calm', { waitMs: 5000 });
      expect(message.data.toString()).toBe(`${round}`);
      await message.ack();
      await sleep(20);
    }
  };
  const target = targetOf(await cluster.leader(), cluster, client);
  await Promise.all([calm(), press(target).finally(() => (pressing = false))]);
  const peaks = cluster.nodes.map(({ pid }) =>
    Math.round(
      Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]) / 1024,
    ),
  );
  console.log(`Peak resident memory: ${peaks.join(', ')} MiB`);
  expect(Math.max(...peaks)).toBeLessThan(MEMORY_CAP_MIB);
}

export type Target = ReturnType<typeof targetOf>;

function targetOf(node, cluster, client) {
  const { ca, adminToken: token } = cluster.secrets;
  const secureContext = createSecureContext({ ca });
  // Resuming spares this process most of its part of each handshake.
  const tickets = new Map<string, Buffer>();
  const open = new Set<{ destroy(): unknown }>();
  onTestFinished(() => open.forEach((each) => each.destroy()));
  const dial = async (port: string, options = {}) => {
    const socket = connectTls({
      host: '127.0.0.1',
      port: node.ports[port],
      secureContext,
      session: tickets.get(port),
      ...options,
    });
    socket.once('session', (ticket) => tickets.set(port, ticket));
    open.add(socket.on('error', () => {}));
    await once(socket, 'secureConnect');
    return socket;
  };
  const session = async () => {
    const socket = await dial('grpc', { ALPNProtocols: ['h2'] });
    return http2
      .connect('https://localhost', { createConnection: () => socket, maxSessionMemory: 10_000 })
      .on('error', () => {});
  };
  /** `ended` gives the gRPC status, or nothing if the stream was cut. */
  const call = (on: http2.ClientHttp2Session, method: string, headers = {}) => {
    const stream = on.request({
      ':method': 'POST',
      ':path': METHODS[method].path,
      'content-type': 'application/grpc',
      authorization: `Bearer ${token}`,
      ...headers,
    });
    const ended = new Promise<string | undefined>((resolve) => {
      const take = (fields) => 'grpc-status' in fields && resolve(fields['grpc-status']);
      stream
        .on('response', take)
        .on('trailers', take)
        .on('close', () => resolve(undefined));
    });
    return { stream: stream.on('error', () => {}).resume(), ended };
  };
  return { node, cluster, client, ca, token, dial, session, call };
}

export function framed(body: Buffer, length = body.length, compressed = 0) {
  const prefix = Buffer.from([compressed, 0, 0, 0, 0]);
  prefix.writeUInt32BE(length, 1);
  return Buffer.concat([prefix, body]);
}

/** Resolves when all is written, or the other end has hung up. */
export async function pour(stream: Duplex, chunk: Buffer, count: number) {
  const closed = new Promise((resolve) => stream.once('close', resolve));
  for (let sent = 0; sent < count && stream.writable; sent++)
    await Promise.race([closed, new Promise((resolve) => stream.write(chunk, resolve))]);
}

export async function times(
  count: number,
  width: number,
  work: (index: number) => Promise<unknown>,
) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: width }, worker));
}
