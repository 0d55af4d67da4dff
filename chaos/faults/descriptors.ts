import { withDescriptors } from '../../cluster/harness/confinement.js';
import { IdleCrowd } from '../../cluster/harness/idle-crowd.js';
import { happens } from '../../cluster/harness/wait.js';
import { type Fault, PAST_AN_ELECTION } from '../fault.js';

const DESCRIPTORS = 256;
const CROWD = 300;
const TAKE_HOLD_MS = 5000;

/** More clients than the node has descriptors. It must turn some away, and go on serving. */
export const fewDescriptors: Fault = {
  name: 'few-descriptors',
  needs: ['prlimit'],
  holdMs: PAST_AN_ELECTION,
  async inject(rig) {
    const node = rig.victim('any');
    await rig.kill(node);
    await rig.start(node, withDescriptors(DESCRIPTORS));
    await rig.settle();
    const crowd = new IdleCrowd(node.ports.grpc, CROWD);
    const fired = await happens(() => crowd.opened > 0 && crowd.ended > 0, TAKE_HOLD_MS);
    return {
      detail: `${rig.label(node)}: ${CROWD} idle connections for ${DESCRIPTORS} descriptors`,
      async heal() {
        await node.ready(rig.patienceMs).finally(() => crowd.disperse());
        // It starts again with the usual limit.
        await rig.kill(node);
        return fired;
      },
    };
  },
};
