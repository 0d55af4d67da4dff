import type { Group, Measure } from '../case.js';
import { sdk } from '../drivers/sdk.js';
import { fill } from '../measures/memory.js';
import { closeAll } from '../measures/sessions.js';
import { costOf } from '../measures/throughput.js';
import { alone, type Bound, HALF_OF_LARGE, manySubscriptions, orderingKeys } from './common.js';

/** One message is published for each that is consumed, so the backlog keeps its depth. */
function standingBacklog(count: number): Measure {
  return async (trial) => {
    const { traffic, sessions } = await fill(trial, sdk(), trial.scaled(count));
    traffic.onArrival = () => traffic.send(sessions[0]);
    await sessions[0].consume(traffic.receive);
    const figures = await costOf(trial, traffic, () => traffic.run(trial.seconds));
    traffic.onArrival = undefined;
    await traffic.finish();
    await closeAll(sessions);
    return figures;
  };
}

function tenfold(over: string): Bound[] {
  return [
    { text: 'growth of CPU a message', figure: 'brokerCpu', over: [over], atMost: 2, minor: true },
  ];
}

export const scaling: Group = {
  name: 'scaling',
  title: 'Ten times the size',
  cases: [
    alone('standing-backlog', 'A standing backlog of 100,000', standingBacklog(100_000)),
    alone(
      'scaling-backlog',
      'Of 1,000,000',
      standingBacklog(1_000_000),
      tenfold('standing-backlog/Wherry'),
    ),
    alone('some-subscriptions', '1,000 subscriptions, 10 of them busy', manySubscriptions(1000)),
    alone('subscriptions', '10,000 of them', manySubscriptions(10_000), [
      HALF_OF_LARGE,
      ...tenfold('some-subscriptions/Wherry'),
    ]),
    alone(
      'scaling-keys',
      '1,000,000 ordering keys',
      orderingKeys(1_000_000),
      tenfold('ordering-keys/Wherry'),
    ),
  ],
};
