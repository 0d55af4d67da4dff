import type { Page } from '../../model/broker.js';
import { pageOf } from '../../model/pages.js';
import { invalid } from './errors.js';
import { inRange } from './fields.js';
import { GOOGLE_LIMITS } from './limits.js';

const DEFAULT_PAGE_SIZE = 100;

interface PageRequest {
  readonly pageSize: number;
  readonly pageToken: string;
}

export function pageOptions({ pageSize, pageToken }: PageRequest): {
  after: string;
  limit: number;
} {
  const after = Buffer.from(pageToken, 'base64url').toString();
  if (tokenOf(after) !== pageToken) {
    throw invalid('Invalid page_token: pass the next_page_token of the page before.');
  }
  const limit = inRange('page_size', pageSize, GOOGLE_LIMITS.pageSize) || DEFAULT_PAGE_SIZE;
  return { after, limit };
}

export function tokenOf(after: string): string {
  return Buffer.from(after).toString('base64url');
}

export function pageOfNames(names: Iterable<string>, request: PageRequest): Page<string> {
  const { after, limit } = pageOptions(request);
  return pageOf(new Set(names), (name) => name, after, limit);
}
