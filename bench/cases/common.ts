import { inParallel } from '../../cluster/harness/wait.js';
import { type Case, entry, type Measure, type Target, type Trial } from '../case.js';
import { sdk, type SdkVariant } from '../drivers/sdk.js';
import { LARGE } from '../measures/sessions.js';
import { throughput } from '../measures/throughput.js';
import { release01, type RunningWherry, wherry } from '../systems/wherry.js';

export type Bound = Omit<Target, 'entry'>;

export const HALF_OF_LARGE: Bound = {
  text: 'speed over the plain large load',
  figure: 'rate',
  over: ['large/Wherry'],
  atLeast: 0.5,
  minor: true,
};

export const NO_ELECTION: Bound = { text: 'elections', figure: 'elections', atMost: 0 };

export function minor(bounds: readonly Bound[]): Bound[] {
  return bounds.map((bound) => ({ ...bound, minor: true }));
}

export function onWherry(bounds: readonly Bound[]): Target[] {
  return bounds.map((bound) => ({ ...bound, entry: 'Wherry' }));
}

export const OLD = 'Wherry 0.1';

/** As `alone`, with release 0.1 as a second entry. */
export function besideOld(
  name: string,
  title: string,
  measure: Measure<RunningWherry>,
  bounds: readonly Bound[],
): Case {
  const own = alone(name, title, measure, bounds);
  return { ...own, entries: [...own.entries, entry(OLD, release01, measure)] };
}

/** A case with Wherry as its only entry. */
export function alone(
  name: string,
  title: string,
  measure: Measure<RunningWherry>,
  bounds: readonly Bound[] = [],
  system = wherry(),
): Case {
  return {
    name,
    title,
    entries: [entry('Wherry', system, measure)],
    targets: onWherry(bounds),
  };
}

/** The large load through the SDK, with something changed. */
export function largeWith(variant: (trial: Trial) => SdkVariant): Measure {
  return (trial) => throughput(sdk(variant(trial)), LARGE)(trial);
}

export function orderingKeys(count: number): Measure {
  return largeWith((trial) => {
    const keys = Math.max(LARGE.window, trial.scaled(count));
    return {
      subscription: { ordered: true },
      message: (sequence) => ({ orderingKey: `key-${sequence % keys}` }),
    };
  });
}

/** Ten are busy, and the rest are bound to the same direct topic under keys that never come. */
export function manySubscriptions(count: number): Measure {
  const busy = 10;
  return largeWith((trial) => ({
    topic: { kind: 'direct' },
    subscriptions: busy,
    key: (index) => `busy-${index}`,
    message: (sequence) => ({ routingKey: `busy-${sequence % busy}` }),
    prepare: (client, topic) =>
      inParallel(trial.scaled(count - busy), 200, (index) =>
        client.createSubscription(`idle-${index}`, { topic, key: `idle-${index}` }),
      ),
  }));
}
