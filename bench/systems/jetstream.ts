import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { until } from '../../cluster/harness/wait.js';
import { Children } from './children.js';
import { endpointOf, HOST, type System, type SystemNode } from './system.js';

const NODES = 3;

/** By default JetStream confirms at once and syncs every two minutes. */
export function jetStream(sync: 'default' | 'always'): System {
  return {
    name: 'jetstream',
    lacks: ({ natsBin }) => (natsBin ? undefined : '--nats-bin'),
    async start({ directory, natsBin }) {
      const children = new Children();
      const ports = await children.freePorts(2 * NODES);
      const routePorts = ports.slice(NODES);
      const logs = routePorts.map((_, index) => join(directory, `n${index}.log`));
      const startNode = async (natsPort: number, index: number): Promise<SystemNode> => {
        const file = join(directory, `n${index}.conf`);
        const settings = {
          server_name: `n${index}`,
          listen: `${HOST}:${natsPort}`,
          max_payload: 16 * 1024 * 1024,
          // With the default, 64 MiB of large bodies in flight count as a slow consumer.
          max_pending: 512 * 1024 * 1024,
          jetstream: {
            store_dir: join(directory, `n${index}`),
            ...(sync === 'always' && { sync_interval: 'always' }),
          },
          cluster: {
            name: 'bench',
            listen: `${HOST}:${routePorts[index]}`,
            routes: routePorts.map((port) => `nats://${HOST}:${port}`),
          },
        };
        await writeFile(file, JSON.stringify(settings, null, 2));
        const pid = await children.spawn(natsBin!, ['-c', file], logs[index]!);
        return { pid, endpoint: endpointOf({ natsPort }) };
      };
      return children.guard(async () => {
        const nodes = await Promise.all(ports.slice(0, NODES).map(startNode));
        for (const log of logs) {
          await until('JetStream to elect a leader', async () =>
            /metadata leader/.test(await readFile(log, 'utf8')),
          );
        }
        return { nodes, stop: children.stop };
      });
    },
  };
}
