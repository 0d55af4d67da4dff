// What every door on the gRPC port needs.
import type { Http2Stream } from 'node:http2';
import { Metadata, status } from '@grpc/grpc-js';
import type { StatusObject } from '@grpc/grpc-js';
import { Failure } from '#gen/api';
import type { ClientInfo, Credentials } from '../../model/broker.js';
import { WherryError } from '../../model/errors.js';
import type { ErrorCode } from '../../model/errors.js';
import { FAILURE_TRAILER, written } from '../../model/native.js';
import type { ClientDetails } from '../../model/connections.js';
import { certificateCredentials } from '../tls/client-certificate.js';

export type Status = Pick<StatusObject, 'code' | 'details'> & { readonly metadata?: Metadata };

const STATUS: Record<ErrorCode, status> = {
  INVALID: status.INVALID_ARGUMENT,
  TOO_LARGE: status.INVALID_ARGUMENT,
  NOT_FOUND: status.NOT_FOUND,
  CONFLICT: status.ALREADY_EXISTS,
  LOCKED: status.FAILED_PRECONDITION,
  PRECONDITION: status.FAILED_PRECONDITION,
  REFUSED: status.RESOURCE_EXHAUSTED,
  STALE: status.FAILED_PRECONDITION,
  OUT_OF_SEQUENCE: status.ABORTED,
  UNAUTHENTICATED: status.UNAUTHENTICATED,
  FORBIDDEN: status.PERMISSION_DENIED,
  UNAVAILABLE: status.UNAVAILABLE,
  UNKNOWN: status.UNKNOWN,
  CANCELLED: status.CANCELLED,
  CLOSED: status.UNAVAILABLE,
  INTERNAL: status.INTERNAL,
};

/** Many clients drop a call whose trailers pass 8 KiB, and the text is in them twice. */
const TRAILER_TEXT_BYTES = 1200;

export function grpcStatusOf(code: ErrorCode): status {
  return STATUS[code];
}

/** For a call's callback or `error` event. */
export function toServiceError(cause: unknown): StatusObject {
  const { code, message, resource, field } = WherryError.from(cause);
  const details = fitTrailer(message);
  const failure = new Failure({ code, message: details, resource, field: fitTrailer(field) });
  const metadata = new Metadata();
  metadata.set(FAILURE_TRAILER, written(Failure.encode(failure)));
  return { code: STATUS[code], details, metadata };
}

/** Passing through UTF-8 also mends half a surrogate pair, on which grpc-js would throw. */
function fitTrailer(text: string): string {
  return Buffer.from(text).toString('utf8', 0, TRAILER_TEXT_BYTES);
}

/** What the server's interceptor gives as a call's auth context. */
export interface Shown {
  readonly transportSecurityType?: string;
  readonly certificate?: Credentials;
}

export function shownOn(stream: Http2Stream): Shown {
  return { certificate: certificateCredentials(stream.session?.socket) };
}

export interface IncomingCall {
  readonly metadata: Metadata;
  getPeer(): string;
  getAuthContext(): object;
}

export function clientInfoOf(call: IncomingCall, door: string): ClientInfo {
  const bearer = credentialsOf(call.metadata.get('authorization')[0]?.toString());
  const { certificate = bearer } = bearer.kind === 'none' ? (call.getAuthContext() as Shown) : {};
  const details = (): ClientDetails => ({ name: call.metadata.get('user-agent')[0]?.toString() });
  return { door, address: call.getPeer(), credentials: certificate, details };
}

export function credentialsOf(authorization = ''): Credentials {
  const token = /^Bearer +(\S+)/i.exec(authorization)?.[1];
  return token === undefined ? { kind: 'none' } : { kind: 'token', token };
}
