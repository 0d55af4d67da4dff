import { WherryError } from '../model/errors.js';
import type { BrokerCore } from './core.js';

/** On full disks, consumers can still declare what they need to drain them, and operators change settings. */
const SMALL_BYTES = 8 * 1024;
const NEW_BYTES_MAX = 512 * 1024;
/** What a resource takes besides its settings. */
const OVERHEAD_BYTES = 256;

export function diskRefusal(what: string): WherryError {
  const message = `The cluster is short of disk space. ${what} are refused until consumers catch up or space is freed.`;
  return new WherryError('REFUSED', message, { resource: 'disk' });
}

/** Keeps settings from using up the space that is held back for acks and elections. */
export class DiskGuard {
  /** Since the disks became full. */
  private addedBytes = 0;

  constructor(private readonly core: BrokerCore) {}

  check(bytes: number, isNew: boolean): void {
    if (!this.core.replica.spaceLow) {
      this.addedBytes = 0;
      return;
    }
    if (bytes > SMALL_BYTES) throw diskRefusal('Large settings');
    if (!isNew) return;
    if (this.addedBytes > NEW_BYTES_MAX)
      throw diskRefusal('New topics, subscriptions and bindings');
    this.addedBytes += bytes + OVERHEAD_BYTES;
  }
}
