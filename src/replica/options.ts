import type { Logger } from 'pino';
import type { CopyReport, Hello, Layout, Membership, Site } from '#gen/peer';
import type { LoadMachine } from '../state/machine.js';
import { DEFAULT_STORAGE_TUNING } from '../storage/options.js';
import type { SharedReserve } from '../storage/reserve.js';
import type { Peer, PeerTls } from '../transport/network.js';
import type { PeerLink } from '../transport/peer-link.js';
import type { Recall } from './repair/salvage.js';

const MIB = 1024 * 1024;

export const DEFAULT_TUNING = {
  heartbeatMs: 100,
  /** A follower campaigns after a silence of between one and one and a quarter times this. */
  electionMs: 450,
  /** A leader ends the session of a node that it has not heard for this long. */
  sessionMs: 5000,
  /** How long a command or read waits while there is no leader. */
  leaderWaitMs: 10_000,
  /** The copies of shards on a member that has been out of reach this long are made again elsewhere. */
  replaceMs: 60_000,
  /** A checkpoint is logged this long after the first change since the last one... */
  checkpointMs: 1000,
  /** ...or after this many bytes of log. */
  checkpointBytes: 32 * MIB,
  /** Waiting commands are packed into entries of about this size. */
  entryBytes: MIB / 4,
  /** How often storage watches its space, rewrites sparse files and scrubs. */
  maintainMs: 1000,
  ...DEFAULT_STORAGE_TUNING,
};

export type Tuning = typeof DEFAULT_TUNING;

export interface ReplicaObservers {
  /** On the leader, from logging an entry to its commit. One sample for each batch. */
  commit?(seconds: number): void;
  /** One write and sync of the log. */
  sync?(seconds: number): void;
}

/** Who a group's members should be. Its leader gets there one change at a time. */
export interface Roster {
  /** Names, like the rest. */
  readonly voters: readonly string[];
  /** Only for a shard, which has no other members. One older than the group's last change is ignored. */
  readonly epoch?: number;
  readonly leader?: string;
  readonly standbys?: readonly string[];
}

/** What the root group's replica does for the member's shards. */
export interface RootRole {
  readonly site: Site;
  readonly layout: Layout;
  /** Adds a placement to the founding record if the cluster is to be sharded. */
  found(founders: Membership, sites: ReadonlyMap<string, Site>): Membership;
  copies(): CopyReport[];
  /** A number that changes whenever the others should look at `copies` at once. */
  news(): number;
  /** Another member's has changed, or its link has opened or closed. */
  onNews(): void;
  /** A call on a lane that is not the replica's. Take the link over, or close it. */
  onCall(peerLink: PeerLink, caller: Hello): void;
}

/** A shard's replica never founds a group by itself: it joins one, or is told to `found` it. */
export interface ShardRole {
  readonly number: number;
  roster(): Roster | undefined;
}

export interface ReplicaOptions<M> {
  readonly name: string;
  readonly dataDir: string;
  /** The founding members, or the cluster to join, this node included. Empty for one node. */
  readonly peers: readonly Peer[];
  /** A node that starts with the files of a removed member gives them up, and joins as a new one. */
  readonly rejoin?: boolean | undefined;
  /** It joins as a member that never votes or serves. */
  readonly standby?: boolean | undefined;
  readonly reserve?: SharedReserve | undefined;
  /** Where the peer link listens. */
  readonly host: string;
  readonly port: number;
  /** Neither listens for peers nor dials them. */
  readonly alone?: boolean | undefined;
  /** Where clients can reach this node's gRPC API. Empty if nowhere. */
  readonly grpcAddress: string;
  /** Likewise for its Kafka door. */
  readonly kafkaAddress?: (() => string) | undefined;
  readonly root?: RootRole | undefined;
  readonly shard?: ShardRole | undefined;
  /** The release of Wherry. */
  readonly version: string;
  readonly logger: Logger;
  /** The highest that the machine can apply. Default: `FEATURE_LEVEL`. */
  readonly featureLevel?: number | undefined;
  /** What a fenced node keeps of a command that its successor lacks. Default: the command. */
  forSalvage?(machine: M, command: Buffer): Iterable<Buffer>;
  /** What else it keeps: the messages whose own commands have left its log. */
  carriedSince?(machine: M, ...args: Parameters<Recall>): Iterable<Buffer>;
  readonly loadMachine: LoadMachine<M>;
  /** Turns on mutual TLS. Called for each connection: after a reload, give a new, valid object. */
  readonly tls?: (() => PeerTls) | undefined;
  readonly tuning?: Partial<Tuning> | undefined;
  readonly observers?: ReplicaObservers | undefined;
  /** The replica has stopped for good, as after a failed sync. The process should exit. */
  readonly onFatal: (error: Error) => void;
}
