import type { status } from '@grpc/grpc-js';
import type { Logger } from 'pino';
import type { ErrorInfo } from '#gen/google';
import { unless, WherryError } from '../../model/errors.js';
import { grpcStatusOf } from '../../net/grpc/calls.js';

/** Some clients drop a call whose trailers pass 8 KiB, and the text is in them twice. */
const MESSAGE_BYTES = 1000;

/** A failure as Google has it. */
export class PubSubError extends Error {
  constructor(
    readonly code: status,
    message: string,
    readonly info?: ErrorInfo,
  ) {
    // Passing through UTF-8 also mends half a surrogate pair, on which grpc-js would throw.
    super(Buffer.from(message).toString('utf8', 0, MESSAGE_BYTES));
  }
}

/** What may work on another try becomes UNAVAILABLE: the one code that every client retries. */
export function asRetryable(cause: unknown, logger: Logger): WherryError {
  const error = WherryError.from(cause);
  if (error.code === 'INTERNAL') logger.error({ err: cause }, 'A Pub/Sub call failed');
  const passing = error.code === 'UNKNOWN' || error.code === 'CANCELLED';
  return passing ? new WherryError('UNAVAILABLE', error.message) : error;
}

export function toPubSubError(cause: unknown, logger: Logger): PubSubError {
  if (cause instanceof PubSubError) return cause;
  const { code, message } = asRetryable(cause, logger);
  return new PubSubError(grpcStatusOf(code), message);
}

export function invalid(message: string): WherryError {
  return new WherryError('INVALID', message);
}

export function precondition(message: string): WherryError {
  return new WherryError('PRECONDITION', message);
}

export function alreadyExists(name: string): WherryError {
  return new WherryError('CONFLICT', `Resource already exists: ${name}.`);
}

export function stopping(): WherryError {
  return new WherryError('UNAVAILABLE', 'This node is stopping. Try again.');
}

/** A client's text, cut to a length that suits an error message. */
export function quoted(text: string): string {
  return JSON.stringify(text.slice(0, 120));
}

/** For a resource that an answer only mentions, and that may be gone or hidden from the caller. */
export function ifVisible<Value>(read: Promise<Value>): Promise<Value | undefined> {
  return unless(read, 'NOT_FOUND', 'FORBIDDEN');
}
