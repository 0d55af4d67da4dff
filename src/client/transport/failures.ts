import { status } from '@grpc/grpc-js';
import type { StatusObject } from '@grpc/grpc-js';
import { Failure } from '#gen/api';
import { hasCode, WherryError } from '../../model/errors.js';
import { FAILURE_TRAILER } from '../../model/native.js';

/** With no Failure, the status came from gRPC or a proxy, and the broker may have had the call. */
export function errorOf({ code, details, metadata }: StatusObject, address: string): WherryError {
  const [failure] = metadata.get(FAILURE_TRAILER);
  if (failure instanceof Buffer) return WherryError.fromFailure(Failure.decode(failure));
  const text = `${address}: ${plainly(details)}`;
  if (code === status.UNAUTHENTICATED) return new WherryError('UNAUTHENTICATED', text);
  if (code === status.PERMISSION_DENIED) return new WherryError('FORBIDDEN', text);
  if (code === status.UNIMPLEMENTED) {
    return new WherryError('UNAVAILABLE', `${address} does not serve Wherry's gRPC API.`);
  }
  if (code === status.RESOURCE_EXHAUSTED && details.includes('larger than max')) {
    return new WherryError('TOO_LARGE', text);
  }
  return new WherryError('UNKNOWN', text);
}

/** grpc-js wraps the cause of a failed connection in words of its own. */
function plainly(details: string): string {
  if (details.includes('wrong version number')) return 'it does not speak TLS';
  return details.replace(
    /^No connection established\. Last error: (Error: )?| \(\d{4}-[\dT:.-]+Z\)|\.? Resolution note: *$/g,
    '',
  );
}

/** Whether another try, perhaps through another node, may fare better. */
export function isPassing(error: unknown): boolean {
  return hasCode(error, 'UNAVAILABLE', 'UNKNOWN', 'CLOSED');
}

/** Whether it may come from before the broker looks at a call, and so says nothing of an earlier try. */
export function isTurnedAway(error: unknown): boolean {
  return hasCode(error, 'REFUSED', 'UNAUTHENTICATED', 'FORBIDDEN');
}

export function closedError(): WherryError {
  return new WherryError('CLOSED', 'The client has been closed.');
}

/** The error for a call that was given up, by whether the broker may have acted on it. */
export function givenUp(reason: WherryError, mayBeDone: boolean, last?: WherryError): WherryError {
  const outcome = mayBeDone ? 'It may or may not have been done.' : 'Nothing was done.';
  const message = `${reason.message} ${outcome}${last ? ` Last error: ${last.message}` : ''}`;
  return new WherryError(mayBeDone ? 'UNKNOWN' : reason.code, message, { cause: reason.cause });
}

/** No wait before the first retry, since most follow a failover that is already over. */
export function backoffMs(retries: number): number {
  return retries === 0 ? 0 : Math.min(500, 5 * 1.5 ** retries) * (0.5 + Math.random() / 2);
}
