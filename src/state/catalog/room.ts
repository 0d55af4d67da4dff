import { Refusal, RefusalCause } from '#gen/api';
import { WherryError } from '../../model/errors.js';
import { LIMITS } from '../../model/limits.js';
import { refusalError } from '../../model/refusals.js';
import { COST } from '../meter.js';
import type { State } from '../state.js';

/** A namespace at its quota can still make the few queues and bindings that its consumers need. */
const QUOTA_GRACE_BYTES = 64 * 1024;

/** Pays for storing a resource, and throws unless its namespace has room for what it adds. */
export function checkSettingsRoom(
  state: State,
  namespace: string,
  bytes: number,
  replacedBytes = 0,
): void {
  checkDocumentRoom(state, namespace, bytes, replacedBytes);
  const held = state.catalog.namespaces.get(namespace)?.settingsBytes ?? 0;
  const growth = bytes - replacedBytes;
  if (state.isLevel1 || growth <= 0 || held + growth <= LIMITS.settingsBytes) return;
  const message = `The topics, subscriptions and bindings of namespace "${namespace}" have reached their limit of ${LIMITS.settingsBytes} bytes. Remove some first.`;
  throw new WherryError('REFUSED', message, { resource: 'namespace' });
}

/** As `checkSettingsRoom`, for what is not held in memory. */
export function checkDocumentRoom(
  state: State,
  namespace: string,
  bytes: number,
  replacedBytes: number,
): void {
  const space = state.catalog.namespaces.get(namespace);
  const growth = bytes - replacedBytes;
  state.meter.charge(COST.queue + (bytes + replacedBytes) / COST.bytesDecoded);
  if (state.isLevel1 || growth <= 0 || !space?.maxBytes) return;
  if (state.usedBytes(space) + growth <= space.maxBytes + QUOTA_GRACE_BYTES) return;
  const cause = RefusalCause.REFUSAL_CAUSE_QUOTA;
  throw refusalError(new Refusal({ cause, namespace, name: namespace, limit: space.maxBytes }));
}
