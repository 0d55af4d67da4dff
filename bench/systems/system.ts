import type { Endpoint } from '../driver.js';

/** Where the peers are. */
export interface PeerPaths {
  readonly natsBin?: string | undefined;
  readonly erlangBin?: string | undefined;
  readonly rabbitmqSbin?: string | undefined;
}

export interface SystemOptions extends PeerPaths {
  /** Empty, and deleted afterwards. */
  readonly directory: string;
  /** Where Wherry's nodes write CPU profiles, if anywhere. */
  readonly profileDirectory?: string | undefined;
}

export interface SystemNode {
  readonly endpoint: Endpoint;
  readonly pid: number;
  /** Its further processes. */
  readonly workerPids?: readonly number[] | undefined;
}

/** A cluster under test. */
export interface Running {
  /** The leader comes first. A peer puts a queue's leader on the node where the queue is made. */
  readonly nodes: readonly SystemNode[];
  /** Each election raises it. Only Wherry tells. */
  term?(): Promise<number>;
  stop(): Promise<void>;
}

export interface System<Cluster extends Running = Running> {
  readonly name: 'wherry' | 'jetstream' | 'rabbitmq' | 'bare';
  /** The setting that must be given before it can run, if one is lacking. */
  lacks?(paths: PeerPaths): string | undefined;
  start(options: SystemOptions): Promise<Cluster>;
}

/** No broker: for what the machine can do without one. */
export const bare: System = {
  name: 'bare',
  start: async () => ({ nodes: [], stop: async () => {} }),
};

export const HOST = '127.0.0.1';

export function endpointOf(ports: Partial<Endpoint>): Endpoint {
  return {
    host: HOST,
    grpcPort: 0,
    httpPort: 0,
    amqpPort: 0,
    stompPort: 0,
    kafkaPort: 0,
    natsPort: 0,
    ...ports,
  };
}

export function pidsOf({ nodes }: Running): number[] {
  return nodes.flatMap(({ pid, workerPids = [] }) => [pid, ...workerPids]);
}
