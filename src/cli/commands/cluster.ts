import type { Command } from 'commander';
import type { ClusterInfo, MemberInfo } from '../../client/types/info.js';
import { hasCode } from '../../model/errors.js';
import { hostAndPort } from '../../input/values.js';
import { asArgument } from '../options.js';
import { note, table } from '../output.js';
import { clientAction } from '../client-action.js';
import { addClusterUp } from './cluster-up.js';

export function addClusterCommands(program: Command): void {
  const cluster = program.command('cluster').description('run, inspect and resize a cluster');
  addClusterUp(program, cluster);
  cluster
    .command('status')
    .description('show the members and the leader; exits with 1 if the node cannot serve a publish')
    .action(
      clientAction(async ({ client, show }) => {
        const status = await client.cluster.status();
        if (status.problem) process.exitCode = 1;
        await show(status, describeCluster(status));
      }),
    );
  cluster
    .command('add')
    .description('add a running, empty node; it becomes a voter once it has caught up')
    .argument('<name>')
    .argument('<peer-address>', 'its host and peer port', asArgument(hostAndPort))
    .action(
      clientAction<object, [string, string]>(async ({ client, show }, name, peerAddress) => {
        await client.cluster.addMember(name, peerAddress);
        await show({ added: name }, `Added ${name}. It votes once it has caught up.`);
      }),
    );
  cluster
    .command('remove <names...>')
    .description('take nodes out of the cluster, one at a time')
    .option('--if-present', 'pass over a name that no member has')
    .action(remove);
  cluster
    .command('transfer-leader [name]')
    .description('hand leadership to a voter, by default the one that is furthest ahead')
    .action(
      clientAction<object, [string?]>(async ({ client, show }, name) => {
        await client.cluster.transferLeader(name);
        const { leader } = await client.cluster.status();
        await show({ leader }, `The leader is now ${leader}.`);
      }),
    );
}

const remove = clientAction<{ ifPresent?: boolean }, [string[]]>(
  async ({ client, options, show }, names) => {
    const { node, leader } = await client.cluster.status();
    // A removed node answers no more, so those that the client talks to go last.
    const rank = (name: string): number => [node, leader].lastIndexOf(name);
    const removed: string[] = [];
    for (const name of names.toSorted((a, b) => rank(a) - rank(b))) {
      try {
        await client.cluster.removeMember(name);
        removed.push(name);
      } catch (error) {
        if (options.ifPresent && hasCode(error, 'NOT_FOUND')) continue;
        if (removed.length > 0) note(`Removed only ${removed.join(', ')}.`);
        throw error;
      }
    }
    const text = `Removed ${removed.join(', ')}. Stop each, and take it out of --peers.`;
    await show({ removed }, removed.length > 0 ? text : 'Nothing to remove.');
  },
);

function describeCluster(status: ClusterInfo): string {
  const roleOf = ({ name, voter }: MemberInfo): string => {
    if (voter && name === status.leader) return 'leader';
    return voter ? 'follower' : 'learner';
  };
  const rows = status.members.map((member) => [
    member.name,
    roleOf(member),
    member.reachable ? 'up' : 'unreachable',
    member.lag,
    member.grpcAddress || '-',
    member.peerAddress,
    member.version || '-',
  ]);
  return [
    `Cluster ${status.clusterId || '(not formed yet)'}, as ${status.node} sees it: term ${status.term}, commit index ${status.commitIndex}, feature level ${status.featureLevel}`,
    table(['NODE', 'ROLE', 'STATE', 'LAG', 'GRPC', 'PEER', 'VERSION'], rows),
    ...(status.problem ? [`${status.node} is not ready: ${status.problem}`] : []),
    ...status.warnings.map((warning) => `Warning: ${warning}`),
  ].join('\n\n');
}
