// How a responder's error travels back to the caller of `request`.
import { WherryError } from '../model/errors.js';
import type { MessageContent } from './types/messages.js';

/** Starts the correlation id of a request whose caller can tell an error from a reply. */
export const REQUEST_MARK = 'wherry-request-';
/** The content type of a reply whose body is the text of an error. */
export const ERROR_TYPE = 'application/vnd.wherry.error';

export function awaitsErrors({ replyTo, correlationId }: MessageContent): boolean {
  return replyTo !== '' && correlationId.startsWith(REQUEST_MARK);
}

export function errorIn({ contentType, data }: MessageContent): WherryError | undefined {
  if (contentType !== ERROR_TYPE) return undefined;
  return new WherryError('INTERNAL', data.toString(), { resource: 'responder' });
}
