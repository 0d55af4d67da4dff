import { PushConfig } from '#gen/google';
import { invalid, quoted } from '../errors.js';

export const PUSH_FORMAT = 'pubsub';

/** The two versions share one format. */
const VERSIONS = new Set(['v1', 'v1beta2']);

/** Null for pull. Attributes that are left out keep their earlier value. */
export function checkedPushConfig(
  wanted: PushConfig | null,
  earlier: PushConfig | null,
): PushConfig | null {
  if (!wanted?.pushEndpoint) return null;
  if (!/^https?:\/\//i.test(wanted.pushEndpoint) || !URL.canParse(wanted.pushEndpoint)) {
    throw invalid('push_endpoint must be an http or https URL.');
  }
  const attributes = Object.entries(wanted.attributes);
  for (const [key, value] of attributes) {
    if (key === 'x-goog-version' && VERSIONS.has(value)) continue;
    throw invalid(
      `Push attribute ${quoted(key)} cannot be ${quoted(value)}: only x-goog-version, v1 or v1beta2, is supported.`,
    );
  }
  if (wanted.oidcToken?.serviceAccountEmail === '') {
    throw invalid('oidc_token needs a service_account_email.');
  }
  // A mask may add one wrapper beside the other, which it then replaces.
  const both = wanted.pubsubWrapper && wanted.noWrapper;
  return new PushConfig({
    ...wanted,
    ...(both && (earlier?.noWrapper ? { noWrapper: null } : { pubsubWrapper: null })),
    attributes: attributes.length > 0 ? wanted.attributes : earlier?.attributes,
  });
}
