import { inParallel } from '../../cluster/harness/wait.js';
import { type Case, entry, type Measure, type Target, type Trial } from '../case.js';
import { sdk, type SdkVariant } from '../drivers/sdk.js';
import { LARGE } from '../measures/sessions.js';
import { throughput } from '../measures/throughput.js';
import { type RunningWherry, wherry } from '../systems/wherry.js';

export type Bound = Omit<Target, 'entry'>;

export const HALF_OF_LARGE: Bound = {
  text: 'speed over the plain large load',
  figure: 'rate',
  over: ['large/Wherry'],
  atLeast: 0.5,
};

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
    targets: bounds.map((bound) => ({ ...bound, entry: 'Wherry' })),
  };
}

export function long(ofCase: Case): Case {
  return { ...ofCase, long: true };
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

/** A message counts once, when every subscription has had it. */
export function fanOut(count: number): Measure {
  return (trial) => {
    const copies = trial.scaled(count);
    const window = Math.min(LARGE.window, Math.ceil(40_000 / copies));
    return throughput(sdk({ subscriptions: copies }), { ...LARGE, window, copies })(trial);
  };
}

export function connections(count: number): Measure {
  return (trial) => throughput(sdk(), LARGE, { connections: trial.scaled(count) })(trial);
}
