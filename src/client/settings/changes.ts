import { isDeepStrictEqual } from 'node:util';
import { LIFTED_SUBSCRIPTION_FIELDS } from '../../model/feature-level.js';

/** Other protocols set these by themselves, so a whole set of settings that is silent on one leaves it be. */
export const KEPT_UNLESS_NAMED = ['extras', 'schema', ...LIFTED_SUBSCRIPTION_FIELDS];

/** Splits an update into the settings to parse and the API's names of the fields to change. */
export function splitChanges(
  changes: object,
  known: readonly string[],
  replace = false,
): { settings: object; fields: string[] } {
  const given = Object.entries(changes ?? {}).filter(([, value]) => value !== undefined);
  const names = [
    ...given.map(([name]) => name),
    ...(replace ? known.filter((name) => !KEPT_UNLESS_NAMED.includes(name)) : []),
  ];
  const fields = names.map((name) => (name === 'exactlyOnce' ? 'guarantee' : wireName(name)));
  // An unknown name stays, so that it is refused even when it is null.
  const settings = given.filter(([name, value]) => value !== null || !known.includes(name));
  return { settings: Object.fromEntries(settings), fields: [...new Set(fields)] };
}

export function wireName(field: string): string {
  return field.replaceAll(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
}

export function withoutDefaults<Settings extends object>(
  settings: Settings,
  defaults: Settings,
): Settings {
  const entries = Object.entries(settings) as [keyof Settings, unknown][];
  return Object.fromEntries(
    entries.filter(([name, value]) => !isDeepStrictEqual(value, defaults[name])),
  ) as Settings;
}
