import type { Params } from './params.js';

/** A token is the last name of the page before. */
export function afterOf(params: Params): string {
  return Buffer.from(params.text('NextToken') ?? '', 'base64url').toString();
}

export function tokenOf(after: string | undefined): string | undefined {
  return after ? Buffer.from(after).toString('base64url') : undefined;
}
