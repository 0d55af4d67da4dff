import { type Case, type Entry, type Group, keyOf } from './case.js';

export interface Planned {
  readonly key: string;
  readonly entry: Entry;
  readonly within: Case;
}

export function allEntries(groups: readonly Group[]): Planned[] {
  return groups
    .flatMap((group) => group.cases)
    .flatMap((within) =>
      within.entries.map((entry) => ({ key: keyOf(within, entry.name), entry, within })),
    );
}

/**
 * The entries that the names select, with those that their targets compare them to. A name is a
 * group, a case or `case/entry`. No names select everything.
 */
export function plan(groups: readonly Group[], names: readonly string[]): Planned[] {
  const all = allEntries(groups);
  if (names.length === 0) return all;
  const keys = new Set<string>();
  for (const name of names) {
    const cases = groups.find((group) => group.name === name)?.cases ?? [];
    const whole = all.filter(({ within }) => within.name === name || cases.includes(within));
    if (whole.length === 0 && !all.some(({ key }) => key === name)) {
      throw new Error(`There is no case or group "${name}". --list shows them.`);
    }
    keys.add(name);
    for (const { key, within } of whole) {
      keys.add(key);
      const rivals = (within.targets ?? []).flatMap(({ over = [], or }) => [
        ...over,
        ...(or?.over ?? []),
      ]);
      for (const rival of rivals) keys.add(keyOf(within, rival));
    }
  }
  return all.filter(({ key }) => keys.has(key));
}
