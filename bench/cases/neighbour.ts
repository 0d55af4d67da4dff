import { withDescriptors } from '../../cluster/harness/confinement.js';
import type { Case, Group } from '../case.js';
import { beside } from '../neighbour/measure.js';
import type { Abuse } from '../neighbour/scene.js';
import * as share from '../neighbour/share.js';
import * as work from '../neighbour/work.js';
import { wherry } from '../systems/wherry.js';
import { alone, type Bound, minor } from './common.js';
import { searching } from '../measures/management.js';

const UNDISTURBED: readonly Bound[] = [
  { text: "the tenant's errors", figure: 'errors', atMost: 0 },
  { text: 'its slowest publish, ms', figure: 'slowest', atMost: 250 },
  { text: 'elections', figure: 'elections', atMost: 0 },
  { text: 'nodes that exit', figure: 'exits', atMost: 0 },
  { text: 'peak MiB a node', figure: 'peakResident', atMost: 300 },
];

function abuse(
  name: string,
  title: string,
  act: Abuse,
  system = wherry(),
  expectsRefusals = false,
): Case {
  const measure = beside(act, { expectsRefusals });
  return { ...alone(name, title, measure, minor(UNDISTURBED), system), seconds: 10 };
}

export const neighbour: Group = {
  name: 'neighbour',
  title: 'A tenant at 1,000 msg/s beside an abusive neighbour',
  cases: [
    abuse(
      'reject-wide',
      '8,000 rejects into a topic of 2,000 subscriptions',
      work.rejectIntoWideTopic(2000),
    ),
    abuse('reject-wider', '8,000 rejects into a topic of 5,000', work.rejectIntoWideTopic(5000)),
    abuse('costly-policy', 'An SNS policy of 150 ranges, and bodies of 224 KB', work.costlyPolicy),
    abuse('costly-patterns', 'Long patterns against long keys', work.costlyPatterns),
    abuse(
      'wide-elsewhere',
      'A topic bound to a wide one in another namespace',
      work.wideTopicElsewhere,
    ),
    abuse('expiry-loop', 'Twelve subscriptions that expire into their own topic', work.expiryLoop),
    abuse(
      'large-attributes',
      '100 MB of attributes against a quota of 10 MB',
      share.largeAttributes,
    ),
    abuse(
      'dead-letter-quota',
      'Dead letters and redrives of 50 times the quota',
      share.deadLettersPastQuota,
    ),
    abuse('searches', 'Four searches at a time of 1,000,000 messages', searching(1_000_000)),
    abuse('long-bindings', '4,000 pattern bindings of 1 KB', share.longBindings),
    abuse('long-polls', "One user's 20,000 long polls", share.longPolls, wherry({ secure: true })),
    abuse('flood', 'Publishes of 16 KiB, as fast as they are taken', share.flood),
    abuse(
      'wrong-passwords',
      "Guesses at the tenant's password",
      share.wrongPasswords,
      wherry({ secure: true }),
    ),
    abuse(
      'few-descriptors',
      '300 idle connections to each node, with 256 descriptors',
      share.idleConnections,
      wherry({ wrapper: withDescriptors(256) }),
    ),
    abuse(
      'full-disks',
      'Large topics on full disks, where a refused publish is no error',
      share.settingsOnFullDisks,
      wherry({ diskMebibytes: 128 }),
      true,
    ),
  ],
};
