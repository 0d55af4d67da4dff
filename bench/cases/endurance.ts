import type { Group } from '../case.js';
import { soak } from '../measures/recovery.js';
import { alone, NO_ELECTION } from './common.js';

const MINUTES = 30;

export const endurance: Group = {
  name: 'endurance',
  title: 'Long runs',
  cases: [
    {
      minutes: MINUTES,
      ...alone('thirty-minutes', 'The large load for thirty minutes', soak(MINUTES), [
        NO_ELECTION,
        { text: 'speed, last third over first', figure: 'rateDrift', atLeast: 0.85 },
        { text: 'memory, last third over first', figure: 'residentDrift', atMost: 1.15 },
        { text: 'disk, last third over first', figure: 'diskDrift', atMost: 1.25 },
      ]),
    },
  ],
};
