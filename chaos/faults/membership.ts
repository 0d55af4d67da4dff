import { until } from '../../cluster/harness/wait.js';
import type { LocalNode } from '../../cluster/index.js';
import { BRIEF, type Fault, NO_HOLD } from '../fault.js';
import type { Rig } from '../rig.js';

/** An empty node that is given its peers joins by itself. `settle` waits until it votes. */
async function join(rig: Rig, nodes: readonly LocalNode[]): Promise<void> {
  rig.members = [...rig.members, ...nodes];
  await Promise.all(nodes.map((node) => rig.start(node)));
}

/** The request may meet another fault, so it is repeated until the cluster shows the change. */
async function remove(rig: Rig, node: LocalNode): Promise<void> {
  const { cluster } = rig.admin;
  rig.excuse(node);
  const removed = async (): Promise<boolean> => {
    await cluster.removeMember(node.name).catch((error: { code: string }) => {
      if (error.code !== 'NOT_FOUND') throw error;
    });
    return !(await cluster.status()).members.some(({ name }) => name === node.name);
  };
  await until(`${node.name} to be removed`, removed, rig.patienceMs);
  rig.members = rig.others(node);
  await rig.wipe(node);
}

export const growAndShrink: Fault = {
  name: 'grow-and-shrink',
  holdMs: BRIEF,
  async inject(rig) {
    await join(rig, rig.spares);
    await rig.settle();
    return {
      detail: 'to five nodes and back',
      async heal() {
        for (const node of rig.spares) await remove(rig, node);
        return true;
      },
    };
  },
};

/** A spare takes a founder's place, and then the founder, empty, takes it back. */
export const replaceMember: Fault = {
  name: 'replace-member',
  holdMs: NO_HOLD,
  async inject(rig) {
    const founder = rig.victim('any');
    const spare = rig.spares[0]!;
    const detail = `${rig.label(founder)} by ${spare.name} and back`;
    await join(rig, [spare]);
    await rig.settle();
    await remove(rig, founder);
    return {
      detail,
      async heal() {
        await join(rig, [founder]);
        await rig.settle();
        await remove(rig, spare);
        return true;
      },
    };
  },
};

/** Another fault strikes while a node joins, and again while it is being removed. */
export function changeDuring(name: string, faults: readonly Fault[]): Fault {
  const strike = async (rig: Rig): Promise<boolean> => {
    const fault = rig.random.pick(faults);
    const injection = await fault.inject(rig);
    await rig.hold(fault.holdMs);
    return injection.heal();
  };
  return {
    name,
    holdMs: NO_HOLD,
    async inject(rig) {
      const spare = rig.spares[0]!;
      await rig.start(spare);
      const hitJoin = await strike(rig);
      await join(rig, [spare]);
      await rig.settle();
      const [hitRemoval] = await Promise.all([
        strike(rig).finally(() => rig.startFounders()),
        remove(rig, spare),
      ]);
      return { detail: `${spare.name} joins and leaves`, heal: async () => hitJoin && hitRemoval };
    },
  };
}
