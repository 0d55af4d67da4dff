import { randomUUID } from 'node:crypto';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { until } from '../../cluster/harness/wait.js';
import { Children } from './children.js';
import { endpointOf, HOST, type System, type SystemNode, type SystemOptions } from './system.js';

const NAMES = ['n0@localhost', 'n1@localhost', 'n2@localhost'];
const START_MS = 180_000;

function configuration(amqpPort: number): string {
  return [
    `listeners.tcp.1 = ${HOST}:${amqpPort}`,
    `distribution.listener.interface = ${HOST}`,
    'quorum_queue.commands_soft_limit = 512',
    'cluster_formation.peer_discovery_backend = classic_config',
    ...NAMES.map((name, index) => `cluster_formation.classic_config.nodes.${index + 1} = ${name}`),
    'cluster_formation.discovery_retry_interval = 100',
    'cluster_formation.discovery_retry_limit = 1000',
    'log.console = true',
    'log.file = false',
    '',
  ].join('\n');
}

async function startNode(
  children: Children,
  options: SystemOptions,
  name: string,
  ports: { amqp: number; distribution: number; epmd: number },
): Promise<SystemNode> {
  const home = join(options.directory, name);
  await mkdir(home);
  await writeFile(join(home, 'rabbitmq.conf'), configuration(ports.amqp));
  await writeFile(join(home, 'plugins'), '[].\n');
  const log = join(home, 'log');
  await children.spawn(join(options.rabbitmqSbin!, 'rabbitmq-server'), [], log, {
    HOME: options.directory,
    PATH: `${options.erlangBin}${delimiter}${process.env.PATH}`,
    ERL_EPMD_ADDRESS: HOST,
    ERL_EPMD_PORT: String(ports.epmd),
    RABBITMQ_NODENAME: name,
    RABBITMQ_DIST_PORT: String(ports.distribution),
    RABBITMQ_CONF_ENV_FILE: join(home, 'env.conf'),
    RABBITMQ_CONFIG_FILE: join(home, 'rabbitmq.conf'),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(home, 'plugins'),
    RABBITMQ_MNESIA_BASE: join(home, 'data'),
    RABBITMQ_LOG_BASE: home,
    RABBITMQ_PID_FILE: join(home, 'pid'),
    // Three nodes that each pin their schedulers to the same cores would starve one another.
    RABBITMQ_SCHEDULER_BIND_TYPE: 'u',
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '-kernel inet_dist_use_interface {127,0,0,1}',
  });
  await until(
    `RabbitMQ's node ${name} to start`,
    async () => (await readFile(log, 'utf8')).includes('Server startup complete'),
    START_MS,
    50,
  );
  const pid = Number(await readFile(join(home, 'pid'), 'utf8'));
  return { pid, endpoint: endpointOf({ amqpPort: ports.amqp }) };
}

export const rabbitMq: System = {
  name: 'rabbitmq',
  lacks: ({ erlangBin, rabbitmqSbin }) =>
    erlangBin && rabbitmqSbin ? undefined : '--erlang-bin and --rabbitmq-sbin',
  async start(options) {
    const children = new Children();
    const [epmd, ...ports] = await children.freePorts(1 + 2 * NAMES.length);
    await writeFile(join(options.directory, '.erlang.cookie'), randomUUID(), { mode: 0o400 });
    return children.guard(async () => {
      await children.spawn(
        join(options.erlangBin!, 'epmd'),
        ['-address', HOST, '-port', String(epmd)],
        join(options.directory, 'epmd.log'),
      );
      const nodes = await Promise.all(
        NAMES.map((name, index) =>
          startNode(children, options, name, {
            amqp: ports[2 * index]!,
            distribution: ports[2 * index + 1]!,
            epmd: epmd!,
          }),
        ),
      );
      return { nodes, stop: children.stop };
    });
  },
};
