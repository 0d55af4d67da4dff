import { once } from 'node:events';
import http2 from 'node:http2';
import { type AddressInfo, createServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { Server, status } from '@grpc/grpc-js';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { InboundBudget } from '../../src/net/limits/inbound-budget.js';
import { OutboundBudget } from '../../src/net/limits/outbound-budget.js';
import { deferred } from '../../src/model/deferred.js';
import { GrpcFrames } from '../../src/model/grpc-frames.js';
import { MAX_FRAME_BYTES } from '../../src/model/native.js';
import { createInjector } from '../../src/net/grpc/internals.js';
import { GrpcServer } from '../../src/net/grpc/server.js';
import { AdmissionQueue } from '../../src/net/limits/admission-queue.js';
import { framed, MIB } from './pressure.js';
import { WAIT } from '../access/support.js';

test('frames come out whole however they are cut, and an announced length reserves little', () => {
  const bodies = fc.array(fc.uint8Array({ maxLength: 300, size: 'max' }));
  const cuts = fc.array(fc.integer({ min: 1, max: 400 }), { minLength: 1 });
  const property = fc.property(bodies, cuts, (all, sizes) => {
    const sent = all.map((body) => framed(Buffer.from(body)));
    const wire = Buffer.concat(sent);
    const frames = new GrpcFrames(MAX_FRAME_BYTES);
    const received: Buffer[] = [];
    for (let at = 0, turn = 0; at < wire.length; turn++)
      received.push(...frames.write(wire.subarray(at, (at += sizes[turn % sizes.length]))));
    expect(Buffer.concat(received).equals(wire)).toBe(true);
    expect(received.map(({ length }) => length)).toEqual(sent.map(({ length }) => length));
    expect(frames.bytes).toBe(0);
    frames.write(framed(Buffer.alloc(10), 16 * MIB));
    expect(frames.bytes).toBeLessThan(100);
  });
  fc.assert(property, { seed: 1 });
});

test('requests that waited go in a few at a time, and stop when the node is congested again', async () => {
  const relief = deferred();
  const node = { congestion: relief.promise as Promise<void> | undefined };
  const admissionQueue = new AdmissionQueue(node);
  const entered: number[] = [];
  const holders = Array.from({ length: 10 }, () => ({}));
  for (const [index, holder] of holders.entries())
    admissionQueue.pass(holder, 2 * MIB, () => entered.push(index));
  admissionQueue.leave(holders[1]);
  const again = deferred();
  relief.resolve();
  node.congestion = again.promise;
  await expect.poll(() => entered).toEqual([0, 2]);
  node.congestion = undefined;
  again.resolve();
  await expect.poll(() => entered).toEqual([0, 2, 3, 4, 5, 6, 7, 8, 9]);
});

test('a release of grpc-js that has moved its HTTP/2 server is noticed at start', () => {
  const moved = Object.assign(new Server(), { createConnectionInjector: () => ({}) });
  expect(() => createInjector(moved)).toThrow(/grpc-js/);
});

describe('the gRPC server', () => {
  async function serve(headers = {}, callsMax?: number) {
    const [inbound, outbound] = [new InboundBudget(), new OutboundBudget()];
    const system = { congestion: undefined as Promise<void> | undefined };
    const received: Buffer[] = [];
    const calls = [];
    const handler = (call) => {
      calls.push(call);
      call.start({
        onRequest: (bytes) => call.emit('request', received.push(bytes)),
        onEnd: () => call.emit('end'),
        onRoom() {},
      });
    };
    const door = { grpcStreams: { '/test/Stream': handler } };
    const grpc = new GrpcServer([door as never], { inbound, outbound, system } as never, callsMax);
    const server = createServer((socket) => grpc.accept(socket, () => {}));
    onTestFinished(() => void server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const dial = () => {
      const session = http2.connect(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
      onTestFinished(() => session.destroy());
      return session;
    };
    const open = (on, more = {}) => {
      const stream = on.request({
        ':method': 'POST',
        ':path': '/test/Stream',
        'content-type': 'application/grpc',
        'grpc-encoding': 'gzip',
        ...more,
      });
      stream.on('response', (fields) => (stream.answer = fields));
      return stream.on('error', () => {});
    };
    const session = dial();
    const stream = open(session, headers);
    await expect.poll(() => calls.length, WAIT).toBe(1);
    return { inbound, outbound, system, received, calls, dial, open, session, stream };
  }

  test('half a request counts until it is taken, and our decoder reads it', async () => {
    const { inbound, received, stream } = await serve();
    const frame = framed(Buffer.alloc(MIB, 'x'));
    stream.write(frame.subarray(0, MIB / 2));
    await expect.poll(() => inbound.bytes, WAIT).toBeGreaterThan(MIB / 2);
    stream.write(frame.subarray(MIB / 2));
    await expect.poll(() => received.map(({ length }) => length), WAIT).toEqual([MIB]);
    await expect.poll(() => inbound.bytes, WAIT).toBe(0);
  });

  test('a request that waits counts as inflated, with what is behind it, until the call ends', async () => {
    const { inbound, system, received, stream } = await serve();
    system.congestion = deferred().promise;
    const zipped = gzipSync(Buffer.alloc(MIB));
    stream.write(framed(zipped, zipped.length, 1));
    await expect.poll(() => inbound.bytes, WAIT).toBeGreaterThan(MIB);
    const before = inbound.bytes;
    stream.write(framed(Buffer.alloc(10_000)));
    await expect.poll(() => inbound.bytes, WAIT).toBeGreaterThan(before + 10_000);
    stream.close(http2.constants.NGHTTP2_CANCEL);
    await expect.poll(() => inbound.bytes, WAIT).toBe(0);
    expect(received).toEqual([]);
  });

  test('a call that is held is not read ahead, and all that it has sent counts', async () => {
    const { inbound, received, calls, stream } = await serve();
    calls[0].once('request', () => calls[0].hold(true));
    const bodies = Array.from({ length: 20 }, (_, index) => Buffer.alloc(50_000, index));
    stream.end(Buffer.concat(bodies.map((body) => framed(body))));
    await expect.poll(() => inbound.bytes, WAIT).toBeGreaterThan(20 * 50_000);
    expect(received).toHaveLength(1);
    calls[0].hold(false);
    await once(calls[0], 'end');
    expect(Buffer.concat(received).equals(Buffer.concat(bodies))).toBe(true);
    expect(inbound.bytes).toBe(0);
  });

  test('a held call that is reset with no error is over', async () => {
    const { inbound, calls, stream } = await serve();
    calls[0].hold(true);
    stream.write(framed(Buffer.alloc(100_000)));
    await expect.poll(() => inbound.bytes, WAIT).toBeGreaterThan(100_000);
    stream.close(http2.constants.NGHTTP2_NO_ERROR);
    await expect.poll(() => [calls[0].cancelled, inbound.bytes], WAIT).toEqual([true, 0]);
  });

  test('a request in an unknown encoding gets UNIMPLEMENTED, and the known ones', async () => {
    const { stream } = await serve({ 'grpc-encoding': 'snappy' });
    stream.write(framed(Buffer.from('abc'), 3, 1));
    await expect
      .poll(() => stream.answer, WAIT)
      .toMatchObject({
        'grpc-status': String(status.UNIMPLEMENTED),
        'grpc-accept-encoding': 'identity,gzip,deflate',
      });
  });

  test('thousands of requests in one piece are each taken, in order', async () => {
    const { received, stream } = await serve();
    const bodies = Array.from({ length: 20_000 }, (_, index) => Buffer.of(index));
    stream.write(Buffer.concat(bodies.map((body) => framed(body))));
    await expect.poll(() => received.length, WAIT).toBe(bodies.length);
    expect(Buffer.concat(received).equals(Buffer.concat(bodies))).toBe(true);
  });

  test('a status follows the responses, and ends the call', async () => {
    const { calls, stream } = await serve();
    const bodies = [Buffer.alloc(10, 'a'), Buffer.alloc(MIB, 'b')];
    for (const body of bodies) calls[0].write(body);
    calls[0].sendStatus({ code: status.ABORTED, details: '100% über' });
    const [[trailers], wire] = await Promise.all([once(stream, 'trailers'), buffer(stream)]);
    expect(wire.equals(Buffer.concat(bodies.map((body) => framed(body))))).toBe(true);
    expect(trailers).toMatchObject({ 'grpc-status': '10', 'grpc-message': '100%25%20%C3%BCber' });
    expect(calls[0].cancelled).toBe(true);
  });

  test.each([
    ['20m', status.DEADLINE_EXCEEDED],
    ['soon', status.INTERNAL],
  ])('a grpc-timeout of %s ends the call', async (timeout, code) => {
    const { inbound, open, session, stream } = await serve();
    const timed = open(session, { 'grpc-timeout': timeout });
    await expect.poll(() => timed.answer?.['grpc-status'], WAIT).toBe(String(code));
    stream.close();
    await expect.poll(() => inbound.bytes, WAIT).toBe(0);
  });

  test('unread responses count, and their client is not taken for alive until it reads', async () => {
    const { outbound, calls, session, stream } = await serve();
    let alive = false;
    calls[0].write(Buffer.alloc(MIB));
    calls[0].write(Buffer.alloc(MIB));
    calls[0].whenAlive(() => (alive = true));
    await expect.poll(() => stream.answer, WAIT).toBeDefined();
    for (const _ of [1, 2]) await new Promise((resolve) => session.ping(resolve));
    expect([outbound.bytes, alive]).toEqual([2 * MIB, false]);
    stream.resume();
    await expect.poll(() => [outbound.bytes, alive], WAIT).toEqual([0, true]);
  });

  test('more calls of a connection than Node allows pings can ask for a sign of life', async () => {
    const { calls, open, session } = await serve();
    for (let count = 1; count < 30; count++) open(session);
    await expect.poll(() => calls.length, WAIT).toBe(30);
    let pings = 0;
    session.on('ping', () => pings++);
    await Promise.all(calls.map((call) => new Promise((done) => call.whenAlive(done))));
    expect(pings).toBe(1);
  });

  test.each([
    ['connection', {}, 1],
    ['user', { authorization: 'Bearer greedy' }, 8],
  ])('a %s that has every call gives half to another', async (_, headers, connections) => {
    const { calls, dial, open, session, stream } = await serve(headers, 8);
    const greedy = [stream];
    for (let count = 1; count < 8; count++)
      greedy.push(open(connections > 1 ? dial() : session, headers));
    await expect.poll(() => calls.length, WAIT).toBe(8);
    const other = dial();
    const modest = Array.from({ length: 6 }, () => open(other));
    const refused = (streams) =>
      streams.filter(({ answer }) => answer?.['grpc-status'] === String(status.UNAVAILABLE)).length;
    await expect.poll(() => [refused(greedy), refused(modest)], WAIT).toEqual([4, 2]);
  });
});
