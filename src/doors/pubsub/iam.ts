// IAM policies grant nothing and deny nothing, so a cluster that has users takes only an empty one.
// Each lives inside its resource, and so goes when the resource does, through whichever door.
import { randomBytes } from 'node:crypto';
import { status } from '@grpc/grpc-js';
import { Right, Snapshot, Subscription, Topic } from '#gen/api';
import * as google from '#gen/google';
import { SchemaRecord } from '#gen/pubsub';
import type { Broker, Change } from '../../model/broker.js';
import { changeSchema, readSchema } from '../schema/store.js';
import type { Handlers } from './calls.js';
import { ifVisible, invalid, PubSubError, quoted } from './errors.js';
import { Extra, type HasExtras } from './extras.js';
import { required } from './fields.js';
import { GOOGLE_LIMITS } from './limits.js';
import { Mask, type Setters } from './masks.js';
import { type Collection, collectionOf, parseName } from './names.js';

const POLICY_EXTRA = new Extra<google.Policy>('pubsub.policy', google.Policy);
const UNTOUCHED_ETAG = Buffer.from('ACAB', 'base64');
const DEFAULT_MASK = new google.FieldMask({ paths: ['bindings'] });
/** By the last word of a permission. One that only reads needs any right, and the rest that to manage. */
const RIGHTS = new Map([
  ['publish', Right.RIGHT_PUBLISH],
  ['consume', Right.RIGHT_CONSUME],
  ['attachSubscription', Right.RIGHT_CONSUME],
]);
const READING_VERB = /^(?:get.*|list.*|attach|validate|seek)$/;

const SETTERS: Setters<google.Policy, google.Policy> = {
  bindings: (wanted, draft) => void (draft.bindings = wanted.bindings),
  audit_configs: (wanted, draft) => void (draft.auditConfigs = wanted.auditConfigs),
  // These two follow from the rest, but masks may name them.
  etag: () => {},
  version: () => {},
};

interface PolicyHolder {
  read(): Promise<google.Policy>;
  change(change: Change<google.Policy>): Promise<google.Policy>;
}

function inExtras<Resource extends HasExtras>(
  Class: new (fields: Resource) => Resource,
  get: () => Promise<Resource>,
  update: (change: Change<Resource>) => Promise<Resource>,
): PolicyHolder {
  return {
    read: async () => POLICY_EXTRA.read(await get()),
    async change(change) {
      const updated = await update((current) => {
        const extras = POLICY_EXTRA.write(current, change(POLICY_EXTRA.read(current)));
        return new Class({ ...current, extras });
      });
      return POLICY_EXTRA.read(updated);
    },
  };
}

function holderOf(broker: Broker, resource: string): PolicyHolder {
  const collection = collectionOf(resource);
  switch (collection) {
    case 'topics': {
      const ref = parseName(collection, resource);
      return inExtras<Topic>(
        Topic,
        () => broker.getTopic(ref),
        (change) => broker.updateTopic(ref, change),
      );
    }
    case 'subscriptions': {
      const ref = parseName(collection, resource);
      return inExtras<Subscription>(
        Subscription,
        () => broker.getSubscription(ref),
        (change) => broker.updateSubscription(ref, change),
      );
    }
    case 'snapshots': {
      const ref = parseName(collection, resource);
      return inExtras<Snapshot>(
        Snapshot,
        () => broker.getSnapshot(ref),
        (change) => broker.updateSnapshot(ref, change),
      );
    }
    case 'schemas': {
      const ref = parseName(collection, resource);
      return inExtras<SchemaRecord>(
        SchemaRecord,
        () => readSchema(broker, ref),
        (change) => changeSchema(broker, ref, change),
      );
    }
    default:
      throw invalid(`${quoted(resource)} is not a topic, subscription, snapshot or schema.`);
  }
}

function etagOf({ etag }: google.Policy): Uint8Array {
  return etag.length > 0 ? etag : UNTOUCHED_ETAG;
}

/** For a caller who can see the resource. Rights on a snapshot or schema go by its name, as a topic's do. */
function holds(broker: Broker, resource: string, permission: string): boolean {
  const verb = permission.slice(permission.lastIndexOf('.') + 1);
  if (READING_VERB.test(verb)) return true;
  const collection = collectionOf(resource) as Collection;
  const kind = collection === 'subscriptions' ? 'subscription' : 'topic';
  return broker.may(RIGHTS.get(verb) ?? Right.RIGHT_MANAGE, kind, parseName(collection, resource));
}

function refuseProtection({ bindings, auditConfigs }: google.Policy): void {
  if (bindings.length + auditConfigs.length === 0) return;
  throw invalid(
    "This cluster enforces its users' rights, and would not enforce the policy's bindings or audit_configs. Grant rights with `wherry user` instead.",
  );
}

export const iamHandlers: Handlers<'GetIamPolicy' | 'SetIamPolicy' | 'TestIamPermissions'> = {
  async GetIamPolicy({ resource }, { broker }) {
    const policy = await holderOf(broker, resource).read();
    return new google.Policy({ ...policy, etag: etagOf(policy) });
  },

  SetIamPolicy({ resource, policy, updateMask }, { broker }) {
    const wanted = required('policy', policy);
    const mask = new Mask(SETTERS, updateMask?.paths.length ? updateMask : DEFAULT_MASK);
    return holderOf(broker, resource).change((draft) => {
      if (wanted.etag.length > 0 && Buffer.compare(wanted.etag, etagOf(draft)) !== 0) {
        throw new PubSubError(
          status.ABORTED,
          'The policy has changed since it was read. Read it again.',
        );
      }
      mask.apply(wanted, draft);
      if (broker.user !== '') refuseProtection(mask.merge(wanted, new google.Policy()));
      draft.version = draft.bindings.some((binding) => binding.condition) ? 3 : 1;
      draft.etag = randomBytes(8);
      if (google.Policy.encode(draft).finish().length > GOOGLE_LIMITS.policyBytes) {
        throw invalid(`The policy is over the limit of ${GOOGLE_LIMITS.policyBytes} bytes.`);
      }
      return draft;
    });
  },

  async TestIamPermissions({ resource, permissions }, { broker }) {
    const visible = await ifVisible(holderOf(broker, resource).read());
    const held = visible ? permissions.filter((each) => holds(broker, resource, each)) : [];
    return new google.TestIamPermissionsResponse({ permissions: held });
  },
};
