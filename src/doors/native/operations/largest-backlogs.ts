import type { Broker, ListOptions, Page, SubscriptionView } from '../../../model/broker.js';
import { LIMITS } from '../../../model/limits.js';
import { everyPage } from '../../../model/pages.js';

/** Ties go by name. */
export async function largestBacklogs(
  broker: Broker,
  namespace: string,
  { limit = LIMITS.pageSize, ...filter }: ListOptions,
): Promise<Page<SubscriptionView>> {
  let items: SubscriptionView[] = [];
  const pages = everyPage(
    (after) => broker.listSubscriptions(namespace, { ...filter, after }),
    filter.after,
  );
  for await (const page of pages) {
    items = [...items, ...page]
      .sort((a, b) => b.stats.backlogMessages - a.stats.backlogMessages)
      .slice(0, Math.min(limit, LIMITS.pageSize));
  }
  return { items, next: '' };
}
