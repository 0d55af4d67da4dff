// What the SDK's streams make of answers that no node gives, but a proxy or a broken connection may.
import { once } from 'node:events';
import { connect, createServer, type ServerHttp2Stream } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Stream } from '../../src/client/transport/stream.js';
import { framed } from '../net/pressure.js';

const FRAME = framed(Buffer.from('one'));

function answer(stream: ServerHttp2Stream, bytes: Buffer, code: number) {
  stream.respond({ ':status': 200 }, { waitForTrailers: true });
  stream.once('wantTrailers', () => stream.sendTrailers({ 'grpc-status': code })).end(bytes);
}

function page(stream: ServerHttp2Stream, status: number) {
  stream.respond({ ':status': status });
  stream.end('<html>No.</html>');
}

test.each<[string, (stream: ServerHttp2Stream) => void, (string | undefined)[]]>([
  ['a good end', (stream) => answer(stream, FRAME, 0), ['one', undefined]],
  ['a status after a frame', (stream) => answer(stream, FRAME, 7), ['one', 'FORBIDDEN']],
  ['half a frame', (stream) => answer(stream, FRAME.subarray(0, 6), 0), ['UNKNOWN']],
  ['half a prefix', (stream) => answer(stream, FRAME.subarray(0, 2), 0), ['UNKNOWN']],
  ['no status', (stream) => stream.end(FRAME), ['one', 'UNKNOWN']],
  ['a page with 401', (stream) => page(stream, 401), ['UNAUTHENTICATED']],
  ['a page with 502', (stream) => page(stream, 502), ['UNKNOWN']],
  ['a lost connection', (stream) => stream.session!.destroy(), ['UNKNOWN']],
])('%s', async (_, serve, expected) => {
  const server = createServer().on('stream', (stream) => serve(stream.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const session = connect(`http://${address}`).on('error', () => {});
  onTestFinished(() => {
    session.destroy();
    server.close();
  });
  const heard: (string | undefined)[] = [];
  await new Promise((done) => {
    const stream = new Stream(
      address,
      session,
      { ':method': 'POST' },
      {
        onFrame: (frame) => heard.push(String(frame)),
        onEnd: (error) => done(heard.push(error?.code)),
      },
    );
    stream.write(Buffer.from('hello'));
  });
  expect(heard).toEqual(expected);
});
