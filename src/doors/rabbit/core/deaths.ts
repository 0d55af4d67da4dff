import type { Death } from '#gen/api';
import { DEATH_REASON_WORDS, firstDeath } from '../../../model/death-attributes.js';
import { LIMITS } from '../../../model/limits.js';
import { integerField, integerOf, textField, textOf } from './fields.js';
import type { Field, Table } from './table.js';

/**
 * Writes `x-death` and its companions. Counts go on from those in a header that the publisher
 * sent, because retry libraries publish a dead letter again and expect that.
 */
export function addDeaths(
  headers: Map<string, Field>,
  deaths: readonly Death[],
  expiration: Buffer | undefined,
): void {
  const [last] = deaths;
  if (!last) return;
  const first = firstDeath(deaths);
  const copies = headers.get('CC');
  const sent = headers.get('x-death');
  const earlier = new Set(sent?.type === 'A' ? sent.items : []);
  const items = deaths.map((death): Field => {
    const previous = takeEntry(earlier, death);
    const count = death.count + (integerOf(previous?.get('count')) ?? 0);
    const keys = [textField(death.routingKey)];
    if (death === first && copies?.type === 'A')
      keys.push(...copies.items.slice(0, LIMITS.extraRoutingKeys));
    const table = new Map<string, Field>([
      ['count', integerField(Math.max(1, Math.min(count, Number.MAX_SAFE_INTEGER)))],
      ...whereAndWhy(death),
      ['time', previous?.get('time') ?? integerField(Math.floor(death.time / 1000), 'T')],
      ['routing-keys', { type: 'A', items: keys }],
    ]);
    if (expiration && death === first) {
      table.set('original-expiration', { type: 'S', bytes: expiration });
    }
    return { type: 'F', table };
  });
  headers.set('x-death', { type: 'A', items: [...items, ...earlier] });
  for (const [name, field] of whereAndWhy(first)) {
    if (!headers.has(`x-first-death-${name}`)) headers.set(`x-first-death-${name}`, field);
  }
  for (const [name, field] of whereAndWhy(last)) headers.set(`x-last-death-${name}`, field);
}

function whereAndWhy({ subscription, reason, topic }: Death): [string, Field][] {
  return [
    ['reason', textField(DEATH_REASON_WORDS[reason])],
    ['queue', textField(subscription)],
    ['exchange', textField(topic)],
  ];
}

function takeEntry(entries: Set<Field>, { subscription, reason }: Death): Table | undefined {
  for (const entry of entries) {
    if (entry.type !== 'F' || textOf(entry.table.get('queue')) !== subscription) continue;
    if (textOf(entry.table.get('reason')) !== DEATH_REASON_WORDS[reason]) continue;
    entries.delete(entry);
    return entry.table;
  }
  return undefined;
}
