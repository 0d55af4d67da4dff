import { hasCode } from '../model/errors.js';
import type { Effect } from './transport/caller.js';
import type { Changes, Update } from './types/settings.js';

export type Versioned<Settings> = [settings: Settings, version: number];

/** Changes that depend on the current settings are worked out again if another update comes between. */
export async function update<Settings, Result>(
  changes: Update<Settings>,
  read: () => Promise<Versioned<Settings>>,
  write: (changes: Changes<Settings>, effect: Effect, ifVersion?: number) => Promise<Result>,
): Promise<Result> {
  if (typeof changes !== 'function') return write(changes, 'repeatable');
  for (;;) {
    const [settings, version] = await read();
    try {
      return await write(changes(settings), 'once', version);
    } catch (error) {
      if (!hasCode(error, 'CONFLICT') || error.field !== 'version') throw error;
    }
  }
}
