import type { Machine } from '../state/machine.js';
import { realEnvironment, type Environment } from './environment.js';
import type { ReplicaOptions } from './options.js';
import { LiveReplica, type Replica } from './replica.js';

export type { Clock, Environment } from './environment.js';
export type { ReplicaFigures } from './figures.js';
export { DEFAULT_TUNING } from './options.js';
export type { ReplicaObservers, ReplicaOptions, Tuning } from './options.js';
export type { Connection, Network, Peer, PeerTls } from '../transport/network.js';
export { forceNewCluster, storedMembers } from './membership/recover.js';
export type { Replica } from './replica.js';

/**
 * Resolves once the files are open, `machine` is loaded and the peer port listens. It does not wait
 * for other nodes: see `problem`. Rejects with a message for the operator.
 */
export async function openReplica<Result, M extends Machine<Result>>(
  options: ReplicaOptions<M>,
  environment: Environment = realEnvironment(options),
): Promise<Replica<Result, M>> {
  const replica = new LiveReplica<Result, M>(options, environment);
  await replica.open();
  return replica;
}
