// A node of release 0.1 passes over the fields that it does not know, and reports success.
import { Action, CredentialKind, Operator, Right, TopicKind } from '#gen/api';
import { hasCode, type WherryError } from '../../model/errors.js';
import {
  needsUpgrade,
  NEW_SUBSCRIPTION_FIELDS,
  NEW_TOPIC_FIELDS,
} from '../../model/feature-level.js';
import { wireName } from '../settings/changes.js';

type IsNew = (value: unknown) => boolean;

const isSet: IsNew = (value) =>
  value instanceof Object ? Object.values(value).some(Boolean) : Boolean(value);

function oneOf(...values: unknown[]): IsNew {
  return (value) => [value].flat().some((each) => values.includes(each));
}

function anyOf(fields: readonly string[]): Record<string, IsNew> {
  return Object.fromEntries(fields.map((field) => [field, isSet]));
}

const FILTER = { field: isSet, operator: oneOf(Operator.OPERATOR_LIKE) };

/** By the field of a request that holds them. */
const NEW_FIELDS: Record<string, Partial<Record<string, IsNew>>> = {
  request: {
    ...anyOf(['deferred', 'amendment', 'parked', 'hashAlgorithm', 'ifVersion']),
    // An empty one asks for any key.
    holdKey: (value) => typeof value === 'string',
    action: oneOf(Action.ACTION_DEFER),
    kind: oneOf(CredentialKind.CREDENTIAL_KIND_OIDC, CredentialKind.CREDENTIAL_KIND_CERTIFICATE),
  },
  topic: { ...anyOf(NEW_TOPIC_FIELDS), kind: oneOf(TopicKind.TOPIC_KIND_HASH) },
  subscription: anyOf(NEW_SUBSCRIPTION_FIELDS),
  create: anyOf(NEW_SUBSCRIPTION_FIELDS),
  namespace: anyOf(['limits', 'keepMaxBytes']),
  user: anyOf(['limits']),
  permissions: {
    ...anyOf(['pattern', 'kind']),
    rights: oneOf(Right.RIGHT_WATCH, Right.RIGHT_PURGE, Right.RIGHT_SEEK),
  },
  binding: {},
  bindings: {},
  filter: FILTER,
  operands: FILTER,
};

const NEW_NAMES = new Set([...NEW_TOPIC_FIELDS, ...NEW_SUBSCRIPTION_FIELDS].map(wireName));

/** Refuses a request that such a node would carry out only in part, or take for a mistake. */
export function checkForFormat1(value: unknown, holder = 'request'): void {
  if (Array.isArray(value)) return value.forEach((each) => checkForFormat1(each, holder));
  if (!(value instanceof Object)) return;
  for (const [field, each] of Object.entries(value)) {
    if (NEW_FIELDS[holder]![field]?.(each)) throw needsUpgrade(field);
    if (Object.hasOwn(NEW_FIELDS, field)) checkForFormat1(each, field);
  }
}

/** An update that replaces all settings names the new ones too, if only to leave them unset. */
export function inFormat1<Request extends object>(request: Request): Request {
  checkForFormat1(request);
  const { fields } = request as { fields?: string[] };
  return fields ? { ...request, fields: fields.filter((name) => !NEW_NAMES.has(name)) } : request;
}

export function unknownCall(path: string): WherryError {
  return needsUpgrade('call', `The call ${path.split('/').at(-1)}`);
}

export function isUnknownCall(error: unknown): boolean {
  return hasCode(error, 'PRECONDITION') && error.field === 'call';
}
