import type { Group } from '../case.js';
import { counted, delayed, stuckKeys } from '../measures/memory.js';
import { purge } from '../measures/operations.js';
import { deepBacklog } from '../measures/recovery.js';
import { alone, besideOld, type Bound, minor, NO_ELECTION } from './common.js';

function bounded(resident: number, peak: number): Bound[] {
  return [
    { text: 'resident MiB', figure: 'resident', atMost: resident },
    { text: 'peak', figure: 'peakResident', atMost: peak },
  ];
}

const DEEP = 5_000_000;
const MANY = 1_000_000;
const SINGLY = 'The same, published one at a time';

const MODEST = minor(bounded(256, 256));

export const backlogs: Group = {
  name: 'backlogs',
  title: 'A deep backlog',
  cases: [
    besideOld('waiting', '5,000,000 of 1 KiB waiting', counted(DEEP), bounded(150, 200)),
    alone(
      'catch-up',
      'With those, a node restarts, and a new one copies them beside 1,000 msg/s',
      deepBacklog(DEEP),
      minor([
        { text: 'restart, s', figure: 'restartSeconds', atMost: 5 },
        { text: "the new node's peak MiB", figure: 'peakOfNewNode', atMost: 256 },
        { text: 'msg/s meanwhile', figure: 'rate', atLeast: 900 },
      ]),
    ),
  ],
};

export const memory: Group = {
  name: 'memory',
  title: 'Memory under other backlogs',
  cases: [
    alone('delayed', '1,000,000 delayed', delayed(MANY, 'batched'), MODEST),
    alone('delayed-singly', SINGLY, delayed(MANY, 'singly'), MODEST),
    alone('stuck-keys', '1,000,000 keys behind stuck heads', stuckKeys(MANY, 'batched'), MODEST),
    alone('stuck-keys-singly', SINGLY, stuckKeys(MANY, 'singly'), MODEST),
    alone(
      'waiting-singly',
      '5,000,000 published one at a time, and purged',
      purge(DEEP),
      minor([...bounded(150, 200), NO_ELECTION]),
    ),
  ],
};
