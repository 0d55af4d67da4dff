// A node of release 0.1 passes over the fields that it does not know, and reports success.
import { Right } from '#gen/api';
import {
  needsUpgrade,
  NEW_SUBSCRIPTION_FIELDS,
  NEW_TOPIC_FIELDS,
} from '../../model/feature-level.js';

/** By the field of a request that holds them. */
const NEW_FIELDS: Partial<Record<string, readonly string[]>> = {
  request: ['deferred', 'amendment', 'holdKey', 'parked', 'hashAlgorithm'],
  topic: NEW_TOPIC_FIELDS,
  subscription: NEW_SUBSCRIPTION_FIELDS,
  create: NEW_SUBSCRIPTION_FIELDS,
  namespace: ['limits'],
  user: ['limits'],
  permissions: ['pattern', 'kind'],
  binding: [],
  bindings: [],
  filter: ['field'],
  operands: ['field'],
};

/** Refuses a request that such a node would carry out only in part, or take for a mistake. */
export function checkForFormat1(value: unknown, holder = 'request'): void {
  if (Array.isArray(value)) return value.forEach((each) => checkForFormat1(each, holder));
  if (!(value instanceof Object)) return;
  for (const [field, each] of Object.entries(value)) {
    if (NEW_FIELDS[holder]!.includes(field) && isSet(field, each)) throw needsUpgrade(field);
    // It would set the quota to none.
    if (field === 'keepMaxBytes' && each) throw needsUpgrade('limits');
    if (field === 'rights' && each.some((right: Right) => right > Right.RIGHT_ADMIN))
      throw needsUpgrade(field, 'The rights watch, purge and seek');
    if (Object.hasOwn(NEW_FIELDS, field)) checkForFormat1(each, field);
  }
}

/** An empty `holdKey` asks for any key. */
function isSet(field: string, value: unknown): boolean {
  if (field === 'holdKey') return typeof value === 'string';
  return value instanceof Object ? Object.values(value).some(Boolean) : Boolean(value);
}
