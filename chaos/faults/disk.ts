import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { happens, until } from '../../cluster/harness/wait.js';
import type { LocalNode } from '../../cluster/index.js';
import { BRIEF, type Fault, type Injection, NO_HOLD, PAST_AN_ELECTION } from '../fault.js';
import type { Rig } from '../rig.js';

const SYNCS = 'fsync,fdatasync';
const PROBE = 'chaos-probe';
const TAKE_HOLD_MS = 10_000;

async function losePower(rig: Rig, nodes: LocalNode[], detail: string): Promise<Injection> {
  // Frozen first, so that all lose power at one moment and none sees its disk fail.
  for (const node of nodes) {
    rig.excuse(node);
    node.signal('SIGSTOP');
  }
  await Promise.all(nodes.map((node) => rig.disk(node).cutPower()));
  await Promise.all(nodes.map((node) => rig.kill(node)));
  const dropped = await Promise.all(nodes.map((node) => rig.disk(node).restorePower()));
  return { detail, heal: async () => dropped.every(Boolean) };
}

export const powerLoss: Fault = {
  name: 'power-loss-one',
  needs: ['disk-images'],
  holdMs: BRIEF,
  inject(rig) {
    const node = rig.victim('any');
    return losePower(rig, [node], rig.label(node));
  },
};

export const powerLossAll: Fault = {
  name: 'power-loss-all',
  needs: ['disk-images'],
  holdMs: NO_HOLD,
  inject: (rig) => losePower(rig, rig.members, 'every node'),
};

/** The node must say that it is short of space and go on running, and the others go on confirming. */
export const fullDisk: Fault = {
  name: 'full-disk',
  needs: ['disk-images'],
  holdMs: BRIEF,
  async inject(rig) {
    const node = rig.victim('any');
    const disk = rig.disk(node);
    await rig.admin.createSubscription(PROBE);
    await disk.fill();
    const fired = await happens(() => node.metric('wherry_disk_low'), TAKE_HOLD_MS);
    const publish = (): Promise<unknown> => rig.admin.publish({ subscription: PROBE }, 'room');
    await until(`a publish beside the full disk of ${node.name}`, publish, TAKE_HOLD_MS);
    await rig.admin.deleteSubscription(PROBE);
    return { detail: rig.label(node), heal: () => disk.free().then(() => fired) };
  },
};

/** Attaches strace to tamper with the node's syncs, and waits until it has done so once. */
async function tamperWithSyncs(rig: Rig, node: LocalNode, how: string): Promise<Injection> {
  const log = join(rig.directory, `${node.name}.strace`);
  rmSync(log, { force: true });
  const rules = ['-e', `trace=${SYNCS}`, '-e', `inject=${SYNCS}:${how}`];
  const args = ['-f', '-qq', '-o', log, ...rules, '-p', `${node.pid}`];
  const tracer = spawn('strace', args, { stdio: 'ignore' });
  const ended = once(tracer, 'exit');
  const tampered = (): boolean => /\((INJECTED|DELAYED)\)/.test(readFileSync(log, 'latin1'));
  const fired = await happens(tampered, TAKE_HOLD_MS);
  return {
    detail: `${rig.label(node)}: ${how}`,
    async heal() {
      tracer.kill();
      await ended;
      return fired;
    },
  };
}

export const failingSync: Fault = {
  name: 'failing-sync',
  needs: ['strace'],
  holdMs: NO_HOLD,
  async inject(rig) {
    const node = rig.victim('any');
    rig.excuse(node);
    const injection = await tamperWithSyncs(rig, node, 'error=EIO');
    const stopped = await happens(() => !node.running, TAKE_HOLD_MS);
    const fired = await injection.heal();
    if (fired && !stopped) throw new Error(`${node.name} went on after a sync had failed`);
    await rig.kill(node);
    return { detail: injection.detail, heal: async () => fired };
  },
};

export const slowSync: Fault = {
  name: 'slow-sync',
  needs: ['strace'],
  holdMs: PAST_AN_ELECTION,
  inject: (rig) =>
    tamperWithSyncs(rig, rig.victim('any'), `delay_enter=${rig.random.between(20, 300)}ms`),
};
