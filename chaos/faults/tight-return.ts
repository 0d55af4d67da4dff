import { inParallel, until } from '../../cluster/harness/wait.js';
import type { LocalNode } from '../../cluster/index.js';
import { Ballast } from '../ballast.js';
import { type Fault, NO_HOLD } from '../fault.js';
import { type Rig, TUNING } from '../rig.js';

const PASSING = 'chaos-passing';
const BODY_BYTES = 128 * 1024;
/** Enough that the node is not short of space, and half of what a second copy would take. */
const FREE_BYTES = 2 * TUNING.reserveBytes;
const BALLAST_BODIES = (2 * FREE_BYTES) / BODY_BYTES;
/** More than the trail and the segments that were about to be freed anyway. */
const SEGMENTS_TO_PASS = 12;

/** Passes messages through the others until their logs no longer reach back to `absent`. */
async function leaveBehind(rig: Rig, absent: LocalNode): Promise<void> {
  const reclaimed = async (node: LocalNode): Promise<number> =>
    (await node.metric('wherry_log_segments_freed_total'))! +
    (await node.metric('wherry_log_segments_rewritten_total'))!;
  const others = rig.others(absent);
  const before = await Promise.all(others.map(reclaimed));
  const body = Buffer.alloc(TUNING.segmentBytes / 4);
  let passed = 0;
  const isBehind = async (): Promise<boolean> => {
    await inParallel(4, 4, () => rig.admin.publish({ subscription: PASSING }, body));
    if (++passed < SEGMENTS_TO_PASS) return false;
    const now = await Promise.all(others.map(reclaimed));
    return now.every((count, at) => count >= before[at]! + SEGMENTS_TO_PASS);
  };
  await until(`the log to pass ${absent.name}`, isBehind, rig.patienceMs, 0);
}

/** A node needs a snapshot, on a disk with no room for a second copy of what it holds. */
export const tightReturn: Fault = {
  name: 'return-to-tight-disk',
  needs: ['disk-images'],
  holdMs: NO_HOLD,
  async inject(rig) {
    const { admin } = rig;
    const ballast = new Ballast(rig, BALLAST_BODIES, BODY_BYTES);
    await ballast.publish(4);
    await admin.createSubscription(PASSING, { maxMessages: 1, overflow: 'drop-oldest' });
    const node = rig.victim('any');
    const detail = rig.label(node);
    await ballast.check(node);
    await rig.kill(node);
    await rig.disk(node).fill(FREE_BYTES);
    await leaveBehind(rig, node);
    await rig.settle();
    await ballast.check(node);
    const fired = Boolean(await node.metric('wherry_replica_snapshots_installed_total'));
    return {
      detail,
      async heal() {
        await rig.disk(node).free();
        await ballast.remove();
        await admin.deleteSubscription(PASSING);
        return fired;
      },
    };
  },
};
