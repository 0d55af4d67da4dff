import { until } from '../../cluster/harness/wait.js';
import type { Measure } from '../case.js';
import type { RunningWherry } from '../systems/wherry.js';
import { withClient } from './memory.js';

const SAMPLE_MS = 250;

/** A measure with a standby following, and the furthest that it fell behind. Its CPU is not counted. */
export function withStandby(measure: Measure<RunningWherry>): Measure<RunningWherry> {
  return async (trial) => {
    const { name } = await trial.cluster.local.addNode({ settings: { standby: true } });
    return withClient(trial, async ({ cluster }) => {
      const lagMs = async (): Promise<number> => {
        const member = (await cluster.status()).members.find((each) => each.name === name);
        return member?.reachable ? member.lagMs : Infinity;
      };
      await until('the standby to follow', async () => (await lagMs()) < 1000);
      const lags = [lagMs()];
      const sampler = setInterval(() => lags.push(lagMs()), SAMPLE_MS);
      const figures = await measure(trial).finally(() => clearInterval(sampler));
      const lag = Math.max(...(await Promise.all(lags)));
      if (lag === Infinity) throw new Error('the standby was lost');
      return { ...figures, lag };
    });
  };
}
