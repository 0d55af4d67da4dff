import type { Group } from '../case.js';
import { catchUp, compaction, restart, soak } from '../measures/recovery.js';
import { alone, NO_ELECTION } from './common.js';

export const recovery: Group = {
  name: 'recovery',
  title: 'Compaction and restart',
  cases: [
    alone('compaction', 'One message held while 5 GB pass', compaction, [
      { text: 'MB on each disk', figure: 'disk', atMost: 300 },
    ]),
    alone('restart', 'Restart of a killed node with a 5 GB backlog', restart, [
      { text: 'seconds', figure: 'seconds', atMost: 5 },
    ]),
    alone('catch-up', 'A new node copies 5 GB beside 1,000 msg/s', catchUp, [
      { text: "the new node's peak MiB", figure: 'peakResident', atMost: 256 },
      { text: 'msg/s confirmed meanwhile', figure: 'rate', atLeast: 900 },
    ]),
  ],
};

export const endurance: Group = {
  name: 'endurance',
  title: 'Long runs',
  cases: [
    alone('thirty-minutes', 'The large load for thirty minutes', soak(30), [
      NO_ELECTION,
      { text: 'speed, last third over first', figure: 'rateDrift', atLeast: 0.85 },
      { text: 'memory, last third over first', figure: 'residentDrift', atMost: 1.15 },
      { text: 'disk, last third over first', figure: 'diskDrift', atMost: 1.25 },
    ]),
  ],
};
