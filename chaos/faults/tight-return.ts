import { randomBytes } from 'node:crypto';
import { inParallel, until } from '../../cluster/harness/wait.js';
import type { LocalNode } from '../../cluster/index.js';
import { connect } from '../../src/client/index.js';
import { type Fault, NO_HOLD } from '../fault.js';
import { type Rig, TUNING } from '../rig.js';

const BALLAST = 'chaos-ballast';
const PASSING = 'chaos-passing';
const BODY_BYTES = 128 * 1024;
/** Enough that the node is not short of space, and half of what a second copy would take. */
const FREE_BYTES = 2 * TUNING.reserveBytes;
const BALLAST_BODIES = (2 * FREE_BYTES) / BODY_BYTES;
/** More than the trail and the segments that were about to be freed anyway. */
const SEGMENTS_TO_PASS = 12;

/** Passes messages through the others until their logs no longer reach back to `absent`. */
async function leaveBehind(rig: Rig, absent: LocalNode, body: Buffer): Promise<void> {
  const reclaimed = async (node: LocalNode): Promise<number> =>
    (await node.metric('wherry_log_segments_freed_total'))! +
    (await node.metric('wherry_log_segments_rewritten_total'))!;
  const others = rig.others(absent);
  const before = await Promise.all(others.map(reclaimed));
  let passedBytes = 0;
  const isBehind = async (): Promise<boolean> => {
    await rig.admin.publish({ subscription: PASSING }, body);
    passedBytes += body.length;
    if (passedBytes < SEGMENTS_TO_PASS * TUNING.segmentBytes) return false;
    const now = await Promise.all(others.map(reclaimed));
    return now.every((count, at) => count >= before[at]! + SEGMENTS_TO_PASS);
  };
  await until(`the log to pass ${absent.name}`, isBehind, rig.patienceMs, 0);
}

async function checkBallast(node: LocalNode, body: Buffer): Promise<void> {
  const reader = await connect(node.address, { discover: false });
  let intact = 0;
  for (let from = 0; ;) {
    const page = await reader.peek(BALLAST, { maxMessages: 16, from });
    if (page.length === 0) break;
    intact += page.filter(({ data }) => data.equals(body)).length;
    from = page.at(-1)!.position + 1;
  }
  await reader.close();
  if (intact !== BALLAST_BODIES)
    throw new Error(`${node.name} has ${intact} of ${BALLAST_BODIES} messages`);
}

/** A node needs a snapshot, on a disk with no room for a second copy of what it holds. */
export const tightReturn: Fault = {
  name: 'return-to-tight-disk',
  needs: ['disk-images'],
  holdMs: NO_HOLD,
  async inject(rig) {
    const { admin } = rig;
    const body = randomBytes(BODY_BYTES);
    await admin.createSubscription(BALLAST);
    await admin.createSubscription(PASSING, { maxMessages: 1, overflow: 'drop-oldest' });
    await inParallel(BALLAST_BODIES, 4, () =>
      admin.publish({ subscription: BALLAST }, body, { timeoutMs: rig.patienceMs }),
    );
    const node = rig.victim('any');
    const detail = rig.label(node);
    await checkBallast(node, body);
    await rig.kill(node);
    await rig.disk(node).fill(FREE_BYTES);
    await leaveBehind(rig, node, body);
    await rig.settle();
    await checkBallast(node, body);
    const fired = Boolean(await node.metric('wherry_replica_snapshots_installed_total'));
    return {
      detail,
      async heal() {
        await rig.disk(node).free();
        for (const name of [BALLAST, PASSING]) await admin.deleteSubscription(name);
        return fired;
      },
    };
  },
};
