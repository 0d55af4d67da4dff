import { happens } from '../../cluster/harness/wait.js';
import { BRIEF, type Fault } from '../fault.js';

const JUMPS_SECONDS = [60, 3600, 366 * 86_400].flatMap((seconds) => [seconds, -seconds]);
const TOLERANCE_SECONDS = 20;

/** One node's wall clock jumps, and jumps back. */
export const clockJump: Fault = {
  name: 'clock-jump',
  needs: ['faketime'],
  holdMs: BRIEF,
  async inject(rig) {
    const node = rig.victim('any');
    const seconds = rig.random.pick(JUMPS_SECONDS);
    rig.setClock(node, seconds);
    const fired = await happens(async () => {
      const { headers } = await fetch(`${node.metricsUrl}/healthz`, { method: 'HEAD' });
      const offset = (Date.parse(headers.get('date')!) - Date.now()) / 1000;
      return Math.abs(offset - seconds) < TOLERANCE_SECONDS;
    }, 5000);
    return {
      detail: `${rig.label(node)} by ${seconds} s`,
      async heal() {
        rig.setClock(node, 0);
        return fired;
      },
    };
  },
};
