import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { onSmallDisk } from '../../cluster/harness/confinement.js';
import { endpointOfNode } from '../../cluster/harness/endpoint.js';
import { hasOldRelease, type OldRelease, oldRelease } from '../../cluster/harness/old-release.js';
import { untilBalanced } from '../../cluster/harness/shards.js';
import {
  type ClusterOptions,
  type LocalCluster,
  type LocalNode,
  startCluster,
} from '../../cluster/index.js';
import { newKeyLine } from '../../src/input/key-file.js';
import { connect } from '../../src/client/index.js';
import { endpointOf, type Running, type System } from './system.js';

export interface RunningWherry extends Running {
  readonly local: LocalCluster;
  /** In the order of `nodes`. */
  readonly members: readonly LocalNode[];
  term(): Promise<number>;
}

interface WherryOptions extends ClusterOptions {
  /** Gives each node a disk of its own, of this size. */
  readonly diskMebibytes?: number;
  readonly encrypt?: boolean;
  readonly release?: () => Promise<OldRelease>;
}

/** With default settings, unless the case says otherwise. */
export function wherry({
  diskMebibytes,
  encrypt,
  release,
  ...options
}: WherryOptions = {}): System<RunningWherry> {
  return {
    name: 'wherry',
    async start({ directory, profileDirectory }) {
      const encryptionKeyFile = join(directory, 'encryption.key');
      if (encrypt) await writeFile(encryptionKeyFile, newKeyLine());
      const old = await release?.();
      const local = await (old?.launcher.startCluster ?? startCluster)({
        ...options,
        settings: { ...options.settings, ...(encrypt && { encryptionKeyFile }) },
        dir: directory,
        node: (name) => ({
          execArgv: profileDirectory
            ? profileFlags(profileDirectory, options.workers ? undefined : name)
            : [],
          ...(diskMebibytes && { wrapper: onSmallDisk(join(directory, name), diskMebibytes) }),
        }),
      });
      if (options.shards) {
        const client = await connect(local.addresses);
        await untilBalanced(client).finally(() => client.close());
      }
      const workerPids = new Map<LocalNode, number[]>();
      for (const node of options.workers ? local.nodes : [])
        workerPids.set(node, await node.workerPids());
      const leader = await local.leader();
      const members = [leader, ...local.nodes.filter((node) => node !== leader)];
      if (profileDirectory) console.error(`The leader is ${leader.name}.`);
      return {
        local,
        members,
        get nodes() {
          const running = members.filter((node) => node.pid !== undefined);
          return running.map((node) => ({
            pid: node.pid!,
            workerPids: workerPids.get(node),
            endpoint: endpointOf({ ...endpointOfNode(node), connect: old?.sdk.connect }),
          }));
        },
        async term() {
          const views = await Promise.all(local.nodes.map((node) => node.readiness()));
          return Math.max(...views.map((view) => view?.term ?? 0));
        },
        async stop() {
          // A profile is written only on a clean exit.
          if (profileDirectory) await local.stop();
          await local.close();
        },
      };
    },
  };
}

/** Started by its own launcher, and driven by its own SDK. */
export const release01: System<RunningWherry> = {
  ...wherry({ release: oldRelease }),
  lacks: () => (hasOldRelease() ? undefined : "the repository's history"),
};

/** Without a name, each process makes up its own. */
export function profileFlags(directory: string, name?: string): string[] {
  const named = name ? [`--cpu-prof-name=${name}.cpuprofile`] : [];
  return ['--conditions=unbundled', '--cpu-prof', `--cpu-prof-dir=${directory}`, ...named];
}
