import { once } from 'node:events';
import { connect } from 'node:net';
import { onTestFinished, vi } from 'vitest';
import {
  Frame,
  FRAME,
  PROTOCOL_HEADER,
  readMethod,
  writeContent,
  writeMethod,
} from '../../../../src/doors/rabbit/amqp/codec.js';
import type { Method, MethodName } from '../../../../src/doors/rabbit/amqp/methods.js';
import { Inbox, Reader, Writer } from '../../../../src/doors/rabbit/core/bytes.js';
import { PATIENCE, type Target } from './target.js';

export const NO_PROPERTIES = Buffer.of(0, 0);

export async function dial(port: number) {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true }).on('error', () => {});
  onTestFinished(() => void socket.destroy());
  const closed = new Promise((resolve) => socket.on('close', resolve));
  await once(socket, 'connect');
  return { socket, closed };
}

export function frame(type: number, channel: number, payload: Buffer, end = 0xce) {
  const head = Buffer.alloc(7);
  head.writeUInt8(type);
  head.writeUInt16BE(channel, 1);
  head.writeUInt32BE(payload.length, 3);
  return Buffer.concat([head, payload, Buffer.of(end)]);
}

export function method(channel: number, value: Method) {
  const writer = new Writer();
  writeMethod(writer, channel, value);
  return writer.take();
}

export function publishMethod(routingKey: string, channel = 1, exchange = '', mandatory = false) {
  return method(channel, {
    name: 'basic.publish',
    ticket: 0,
    exchange,
    routingKey,
    mandatory,
    immediate: false,
  });
}

export function contentHeader(size: number, properties: Buffer = NO_PROPERTIES, channel = 1) {
  const head = Buffer.alloc(12);
  head.writeUInt16BE(60);
  head.writeBigUInt64BE(BigInt(size), 4);
  return frame(FRAME.header, channel, Buffer.concat([head, properties]));
}

export function publish(queue: string, body: string | Buffer, properties: Buffer = NO_PROPERTIES) {
  const writer = new Writer();
  writeContent(writer, 1, 131_072, properties, Buffer.from(body));
  return Buffer.concat([publishMethod(queue), writer.take()]);
}

export function consumeMethod(queue: string, noAck: boolean) {
  const flags = { noLocal: false, noAck, exclusive: false, noWait: false };
  return method(1, {
    name: 'basic.consume',
    ticket: 0,
    queue,
    consumerTag: 'raw',
    ...flags,
    arguments: new Map(),
  });
}

/** For what no client library sends: it has logged in, and reads methods on request. */
export async function rawLogin(
  target: Target,
  mechanism = 'PLAIN',
  response = Buffer.from('\0guest\0guest'),
) {
  const { socket, closed } = await dial(target.amqpPort);
  const inbox = new Inbox();
  const current = new Frame(inbox);
  const methods: Method[] = [];
  const seen = { properties: [] as Buffer[], heartbeats: 0, bodyFrames: [] as number[] };
  socket.on('data', (chunk) => {
    inbox.push(chunk);
    while (current.next(1 << 20)) {
      const { type, bytes, start, end } = current;
      if (type === FRAME.method) methods.push(readMethod(new Reader(bytes, start, end)));
      else if (type === FRAME.header) seen.properties.push(bytes.subarray(start + 12, end));
      else if (type === FRAME.body) seen.bodyFrames.push(end - start);
      else seen.heartbeats++;
    }
  });
  const next = <Name extends MethodName>(name: Name) =>
    vi.waitFor(
      () => {
        const index = methods.findIndex((each) => each.name === name);
        if (index < 0) throw new Error(`No ${name} among ${JSON.stringify(methods)}`);
        return methods.splice(index, 1)[0] as Method<Name>;
      },
      { ...PATIENCE, interval: 2 },
    );
  const write = (...parts: Buffer[]) => void socket.write(Buffer.concat(parts));
  const call = <Name extends MethodName>(request: Method, reply: Name) => {
    write(method(1, request));
    return next(reply);
  };
  write(PROTOCOL_HEADER);
  await next('connection.start');
  write(
    method(0, {
      name: 'connection.start-ok',
      properties: new Map(),
      mechanism,
      response,
      locale: 'en_US',
    }),
  );
  return { socket, closed, seen, methods, next, write, call };
}

/** As `rawLogin`, with channel 1 open. */
export async function rawOpen(target: Target, { heartbeat = 0, frameMax = 131_072 } = {}) {
  const raw = await rawLogin(target);
  await raw.next('connection.tune');
  raw.write(
    method(0, { name: 'connection.tune-ok', channelMax: 100, frameMax, heartbeat }),
    method(0, { name: 'connection.open', vhost: '/', capabilities: '', insist: false }),
  );
  await raw.next('connection.open-ok');
  await raw.call({ name: 'channel.open', outOfBand: '' }, 'channel.open-ok');
  return raw;
}
