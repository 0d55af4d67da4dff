// What the two ends of the native API agree on, beyond its protos.
import protobuf from 'protobufjs/minimal.js';
import type * as api from '#gen/api';
import { LIMITS } from './limits.js';

/** The trailer in which a failed call carries its encoded `Failure`. */
export const FAILURE_TRAILER = 'wherry-failure-bin';

/** A little over a batch, so that one just past its limit still gets an error that says so. */
export const MAX_FRAME_BYTES = LIMITS.batchBytes + 1024 * 1024;

/** HTTP/2's own 64 KiB would make a round trip of every quarter of a batch. */
export const WINDOW_BYTES = 4 * 1024 * 1024;

/** Of `PublishStreamRequest.batches`, `Batch.publish` and `PublishRequest.messages`. */
export const BATCHES_TAG = (1 << 3) | 2;
export const PUBLISH_TAG = (1 << 3) | 2;
export const MESSAGES_TAG = (4 << 3) | 2;

export type ServiceName =
  | 'BrokerService'
  | 'AdminService'
  | 'ClusterService'
  | 'UserService'
  | 'StreamService'
  | 'OperatorService';

export type Api = typeof api;
type MethodOf<Name> = Name extends `${infer Method}Request` ? Method : never;
export type Method = MethodOf<keyof Api>;

export function methodPath(service: ServiceName, method: string): string {
  return `/wherry.v1.${service}/${method}`;
}

/** A generated message class. */
export interface Codec<Value> {
  encode(value: Value, writer?: protobuf.Writer): protobuf.Writer;
  decode(bytes: Uint8Array | protobuf.Reader): Value;
}

/** For grpc-js, where the caller encodes and decodes. */
export function asIs(bytes: Buffer): Buffer {
  return bytes;
}

/** A writer that need not grow, and so copy, before it holds this much. */
export function presizedWriter(bytes: number): protobuf.Writer {
  return writerOn(Buffer.allocUnsafe(bytes));
}

export function writerOn(buf: Buffer): protobuf.Writer {
  return Object.assign(protobuf.Writer.create(), { buf });
}

/** What has been written, uncopied. */
export function written(writer: protobuf.Writer): Buffer {
  return writer.finish(true) as Buffer;
}
