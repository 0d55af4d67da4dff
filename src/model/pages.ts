import type { Page } from './broker.js';

/** Reads a list a page at a time, so that a long one holds up no other work. */
export async function* everyPage<Item>(
  list: (after: string) => Promise<Page<Item>>,
  after = '',
): AsyncGenerator<Item[]> {
  do {
    const page = await list(after);
    yield page.items;
    after = page.next;
  } while (after !== '');
}

/** A page of a list that is held whole. */
export function pageOf<Item>(
  items: Iterable<Item>,
  keyOf: (item: Item) => string,
  after: string,
  limit: number,
): Page<Item> {
  const rest = Array.from(items, (item) => ({ item, key: keyOf(item) }))
    .filter(({ key }) => key > after)
    .sort((a, b) => (a.key < b.key ? -1 : 1));
  const next = rest.length > limit ? rest[limit - 1]!.key : '';
  return { items: rest.slice(0, limit).map(({ item }) => item), next };
}
