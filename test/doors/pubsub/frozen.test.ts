import { once } from 'node:events';
import { type AddressInfo, connect as dial, createServer, type Socket } from 'node:net';
import { Client, credentials } from '@grpc/grpc-js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ConsumeRequest, ConsumeResponse } from '#gen/api';
import { connect } from '../../../src/client/index.js';
import { methodPath } from '../../../src/model/native.js';
import { useCluster } from '../../support/index.js';
import { CLIENTS, connectTo, textsOf, useFollower, WAIT } from './clients.js';

const cluster = await useCluster({ nodes: 3, settings: { doors: 'grpc,pubsub' } });
const { library } = CLIENTS[1];
const g = useFollower(cluster, library);

/** A way to the node. Frozen, it is to the node as a stopped process: open, and with nothing to say. */
async function freezable() {
  const sockets: Socket[] = [];
  const server = createServer((client) => {
    const node = dial(g.node.ports.grpc, '127.0.0.1');
    for (const [from, to] of [
      [client, node],
      [node, client],
    ]) {
      sockets.push(from.on('data', (chunk) => to.write(chunk)).on('error', () => {}));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    sockets.forEach((socket) => socket.destroy());
  });
  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    freeze: () => sockets.forEach((socket) => socket.pause()),
    thaw: () => sockets.forEach((socket) => socket.resume()),
  };
}

/** Each consumes and never answers. `lapse` has the lease of the latest delivery run out soon. */
const CONSUMERS = {
  async StreamingPull(address, subscription) {
    const far = await connectTo({ address }, library, g.projectId);
    onTestFinished(() => far.close());
    const { received } = far.stream({ subscription });
    return {
      count: () => received.length,
      lapse: () => g.modack(subscription, received.slice(-1), 1),
    };
  },
  async Consume(address, subscription) {
    const client = new Client(address, credentials.createInsecure());
    const call = client.makeBidiStreamRequest(
      methodPath('BrokerService', 'Consume'),
      (request: object) => Buffer.from(ConsumeRequest.encode(request).finish()),
      (bytes) => ConsumeResponse.decode(bytes),
    );
    onTestFinished(() => (call.cancel(), client.close()));
    let count = 0;
    call.on('error', () => {}).on('data', ({ runs }) => (count += runs.length));
    const name = subscription.split('/').at(-1);
    call.write({ start: { namespace: g.projectId, subscription: name, leaseMs: 1000 } });
    return { count: () => count, lapse: () => {} };
  },
};

describe.each(Object.keys(CONSUMERS))('a consumer by %s that lets a lease run out', (kind) => {
  test('gets the message again if it is alive, and nothing while it is frozen', async () => {
    const { topic, subscription } = await g.pair();
    const way = await freezable();
    const consumer = await CONSUMERS[kind](way.address, subscription);
    const native = await connect(g.node.address, { namespace: g.projectId });
    onTestFinished(() => native.close());
    const view = () => native.describeSubscription(subscription.split('/').at(-1));

    await g.publish(topic, 'first');
    await expect.poll(consumer.count, WAIT).toBeGreaterThan(0);
    await consumer.lapse();
    await expect.poll(consumer.count, WAIT).toBeGreaterThan(1);

    way.freeze();
    await consumer.lapse();
    await expect.poll(async () => (await view()).consumers, WAIT).toMatchObject([{ silent: true }]);
    await g.publish(topic, 'second');
    const spared = await g.pullNow(subscription);
    expect(textsOf(spared).sort()).toEqual(['first', 'second']);
    await g.ack(subscription, spared);

    const before = consumer.count();
    way.thaw();
    await g.publish(topic, 'third');
    await expect.poll(consumer.count, WAIT).toBeGreaterThan(before);
  });
});
