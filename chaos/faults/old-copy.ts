import { cp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { LocalNode } from '../../cluster/index.js';
import type { Fault } from '../fault.js';
import { awaitCheckpoints } from '../observe.js';

/**
 * Two nodes confirm messages while the third is down. Then one of the two is put back from a copy
 * that lacks them, and meets the third while the only node that has them is down.
 */
export const oldCopy: Fault = {
  name: 'old-copy',
  // Time for the two to elect one of themselves, if they wrongly would.
  holdMs: [1200, 2000],
  async inject(rig) {
    const node = rig.victim('any');
    const copy = join(rig.directory, `${node.name}.copy`);
    await rig.kill(node);
    await cp(node.dataDir, copy, { recursive: true, preserveTimestamps: true });
    await rig.settle();

    const [lagging, keeper] = rig.random.shuffled(rig.others(node)) as [LocalNode, LocalNode];
    await rig.kill(lagging);
    await awaitCheckpoints(node, rig.patienceMs);
    await Promise.all([rig.kill(keeper), rig.wipe(node)]);
    await cp(copy, node.dataDir, { recursive: true, preserveTimestamps: true });
    await rm(copy, { recursive: true });
    await Promise.all([rig.start(node), rig.start(lagging)]);
    return {
      detail: `${node.name} is put back beside ${lagging.name}, which lags, while ${keeper.name} is down`,
      heal: async () => true,
    };
  },
};
