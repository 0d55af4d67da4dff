import { Failure } from '#gen/api';

export type ErrorCode =
  /** The request is malformed, or a value is out of range. */
  | 'INVALID'
  /** A message, batch or request is over a size limit. */
  | 'TOO_LARGE'
  | 'NOT_FOUND'
  /** It exists with other settings; `field` names the first that differs. */
  | 'CONFLICT'
  /** Another connection or consumer has exclusive use of it. */
  | 'LOCKED'
  /** It is not in a state that allows this, such as not empty. */
  | 'PRECONDITION'
  /** A limit, a quota or a full disk turned it away. It may work later. */
  | 'REFUSED'
  /** The lease has ended, so the ack, nack or extension did nothing. */
  | 'STALE'
  /** An earlier numbered batch of this publisher has not arrived. Send again from that one. */
  | 'OUT_OF_SEQUENCE'
  | 'UNAUTHENTICATED'
  | 'FORBIDDEN'
  /** The cluster could not be reached in time, and nothing was done. */
  | 'UNAVAILABLE'
  /** It may or may not have been done. Every other code means that it was not. */
  | 'UNKNOWN'
  | 'CANCELLED'
  | 'CLOSED'
  | 'INTERNAL';

export interface ErrorDetails {
  /** The kind of thing that the error is about, such as `topic`. */
  resource?: string;
  /** The setting that is invalid or differs. */
  field?: string;
  cause?: unknown;
}

/** The one error class of the broker and the SDK. */
export class WherryError extends Error {
  override readonly name = 'WherryError';
  readonly code: ErrorCode;
  readonly resource: string;
  readonly field: string;

  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.code = code;
    this.resource = details.resource ?? '';
    this.field = details.field ?? '';
  }

  static fromFailure({ code, message, resource, field }: Failure): WherryError {
    return new WherryError(code as ErrorCode, message, { resource, field });
  }

  /** Anything that is not a WherryError is a fault of ours. */
  static from(error: unknown): WherryError {
    if (error instanceof WherryError) return error;
    return new WherryError('INTERNAL', messageOf(error), { cause: error });
  }

  toFailure(): Failure {
    const { code, message, resource, field } = this;
    return new Failure({ code, message, resource, field });
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is WherryError {
  return error instanceof WherryError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Gives undefined where the work fails with one of these codes. */
export async function unless<Value>(
  work: Promise<Value>,
  ...codes: ErrorCode[]
): Promise<Value | undefined> {
  try {
    return await work;
  } catch (error) {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  }
}

/** Gives undefined for input that the parser throws on. */
export function tryParse<Value>(parse: () => Value): Value | undefined {
  try {
    return parse();
  } catch {
    return undefined;
  }
}
