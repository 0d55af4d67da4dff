import { type Case, entry, type Group, type Measure } from '../case.js';
import { copySpeed, release, sparseDisk } from '../measures/healing.js';
import { compaction } from '../measures/recovery.js';
import { type RunningWherry, wherry } from '../systems/wherry.js';
import { alone, type Bound, minor } from './common.js';

/** Each variant has the same bounds. One with an `overFigure` is a ratio to that of its own. */
function variants(
  name: string,
  title: string,
  measures: Record<string, Measure<RunningWherry>>,
  bounds: readonly Bound[],
): Case {
  return {
    name,
    title,
    entries: Object.entries(measures).map(([label, measure]) => entry(label, wherry(), measure)),
    targets: Object.keys(measures).flatMap((label) =>
      bounds.map((bound) => ({
        ...bound,
        minor: true,
        text: `${label}: ${bound.text}`,
        entry: label,
        ...(bound.overFigure && { over: [label] }),
      })),
    ),
  };
}

export const healing: Group = {
  name: 'healing',
  title: 'Freeing space, copying and releasing',
  cases: [
    {
      ...alone(
        'compaction',
        'One message held while 5 GB pass',
        compaction,
        minor([{ text: 'MB on each disk', figure: 'disk', atMost: 300 }]),
      ),
      seconds: 10,
    },
    variants(
      'sparse-disk',
      'Disk within a minute of 600,000 messages, of which a few stay',
      { '1 in 200': sparseDisk(600_000, 200), '1 in 3': sparseDisk(600_000, 3) },
      [
        {
          text: 'disk over twice live, reserve and trail',
          figure: 'disk',
          overFigure: 'diskBound',
          atMost: 1,
        },
      ],
    ),
    variants('copy-speed', 'A new node copies 2 GB', { snapshot: copySpeed(2_000_000) }, [
      {
        text: "speed over the disk's",
        figure: 'copySpeed',
        overFigure: 'diskSpeed',
        atLeast: 0.5,
      },
    ]),
    variants(
      'release',
      'SIGKILL of a node to the release of what its clients held',
      { follower: release('follower'), leader: release('leader') },
      [
        { text: 'an unacked message, ms', figure: 'leaseRelease', atMost: 500 },
        { text: 'an exclusive queue, ms', figure: 'exclusiveRelease', atMost: 500 },
      ],
    ),
  ],
};
