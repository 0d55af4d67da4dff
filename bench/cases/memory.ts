import type { Group } from '../case.js';
import { sdk } from '../drivers/sdk.js';
import { delayed, stuckKeys, waiting } from '../measures/memory.js';
import { purge } from '../measures/operations.js';
import { alone, besideOld, type Bound, NO_ELECTION } from './common.js';

function bounded(resident: number, peak: number): Bound[] {
  return [
    { text: 'resident MiB', figure: 'resident', atMost: resident },
    { text: 'peak', figure: 'peakResident', atMost: peak },
  ];
}

const DEEP = 5_000_000;
const MANY = 1_000_000;
const SINGLY = 'The same, published one at a time';

export const memory: Group = {
  name: 'memory',
  title: 'Memory under deep backlogs',
  cases: [
    besideOld('waiting', '5,000,000 of 1 KiB waiting', waiting(sdk(), DEEP), bounded(150, 200)),
    alone('waiting-singly', SINGLY, waiting(sdk(), DEEP, 'singly'), bounded(150, 200)),
    alone('delayed', '1,000,000 delayed', delayed(MANY, 'batched'), bounded(256, 256)),
    alone('delayed-singly', SINGLY, delayed(MANY, 'singly'), bounded(256, 256)),
    alone(
      'stuck-keys',
      '1,000,000 keys behind stuck heads',
      stuckKeys(MANY, 'batched'),
      bounded(256, 256),
    ),
    alone('stuck-keys-singly', SINGLY, stuckKeys(MANY, 'singly'), bounded(256, 256)),
    alone('purge-deep', 'Purging 5,000,000', purge(DEEP), [NO_ELECTION]),
  ],
};
