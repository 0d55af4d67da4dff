import type { Broker, ListOptions, Page, SubscriptionView } from '../../../model/broker.js';
import { LIMITS } from '../../../model/limits.js';

/** Reads a page at a time, so that a large namespace holds up no other work. Ties go by name. */
export async function largestBacklogs(
  broker: Broker,
  namespace: string,
  { limit = LIMITS.pageSize, ...filter }: ListOptions,
): Promise<Page<SubscriptionView>> {
  let items: SubscriptionView[] = [];
  let { after } = filter;
  do {
    const page = await broker.listSubscriptions(namespace, { ...filter, after });
    items = [...items, ...page.items]
      .sort((a, b) => b.stats.backlogMessages - a.stats.backlogMessages)
      .slice(0, Math.min(limit, LIMITS.pageSize));
    after = page.next;
  } while (after !== '');
  return { items, next: '' };
}
