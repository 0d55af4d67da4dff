import { hasCode, WherryError, type ErrorCode } from '../../../model/errors.js';

export const REPLY_CODES = {
  NO_ROUTE: 312,
  CONNECTION_FORCED: 320,
  ACCESS_REFUSED: 403,
  NOT_FOUND: 404,
  RESOURCE_LOCKED: 405,
  PRECONDITION_FAILED: 406,
  FRAME_ERROR: 501,
  SYNTAX_ERROR: 502,
  COMMAND_INVALID: 503,
  CHANNEL_ERROR: 504,
  UNEXPECTED_FRAME: 505,
  RESOURCE_ERROR: 506,
  NOT_ALLOWED: 530,
  NOT_IMPLEMENTED: 540,
  INTERNAL_ERROR: 541,
} as const;

export type Reply = keyof typeof REPLY_CODES;

const REPLY_OF: Record<ErrorCode, Reply> = {
  INVALID: 'PRECONDITION_FAILED',
  TOO_LARGE: 'PRECONDITION_FAILED',
  CONFLICT: 'PRECONDITION_FAILED',
  PRECONDITION: 'PRECONDITION_FAILED',
  REFUSED: 'PRECONDITION_FAILED',
  STALE: 'PRECONDITION_FAILED',
  NOT_FOUND: 'NOT_FOUND',
  LOCKED: 'RESOURCE_LOCKED',
  UNAUTHENTICATED: 'ACCESS_REFUSED',
  FORBIDDEN: 'ACCESS_REFUSED',
  CANCELLED: 'CONNECTION_FORCED',
  CLOSED: 'CONNECTION_FORCED',
  OUT_OF_SEQUENCE: 'INTERNAL_ERROR',
  UNAVAILABLE: 'INTERNAL_ERROR',
  UNKNOWN: 'INTERNAL_ERROR',
  INTERNAL: 'INTERNAL_ERROR',
};

/** A failure as RabbitMQ would report it. */
export class RabbitError extends Error {
  override readonly name = 'RabbitError';
  readonly reply: Reply;

  constructor(reply: Reply, message: string, options?: ErrorOptions) {
    super(message, options);
    this.reply = reply;
  }

  static from(error: unknown): RabbitError {
    if (error instanceof RabbitError) return error;
    const cause = WherryError.from(error);
    const isOverLimit = cause.code === 'REFUSED' && cause.resource === 'connection';
    return new RabbitError(isOverLimit ? 'NOT_ALLOWED' : REPLY_OF[cause.code], cause.message, {
      cause,
    });
  }

  get code(): number {
    return REPLY_CODES[this.reply];
  }

  /** Whether it ends only an AMQP channel, and not its connection. */
  get isSoft(): boolean {
    return this.code >= 400 && this.code < 500;
  }

  /** Clients match on the constant that starts the text. */
  get text(): string {
    return `${this.reply} - ${this.message}`;
  }
}

/** The namespace has too many requests waiting for their turn, and this one was not done. */
export function isBusy(error: unknown): error is WherryError {
  return hasCode(error, 'UNAVAILABLE') && error.resource === 'namespace';
}

export function precondition(message: string): RabbitError {
  return new RabbitError('PRECONDITION_FAILED', message);
}

export function accessRefused(message: string): RabbitError {
  return new RabbitError('ACCESS_REFUSED', message);
}
