import type { ClusterControl } from '../model/cluster.js';
import type { Machine } from '../state/machine.js';
import type { Pinned } from '../storage/index.js';

export interface ReplicaEvents {
  /** The leader, or whether this node is it, has changed. */
  leader: [];
  /** `featureLevel` has risen. */
  level: [];
  /** `spaceLow` or `congested` has changed. */
  pressure: [];
  /**
   * The cluster ended this node's session, or `machine` was replaced by a snapshot or a rebuild.
   * Whatever the old session owned is released. Later commands go under a new session.
   */
  reset: [];
}

/** A replicated state machine, as the broker sees it. It is the same on a leader and a follower. */
export interface Replicated<Result, M extends Machine<Result>> {
  /** This node's copy. It may trail the leader's: see `readBarrier`. */
  readonly machine: M;
  /** The session that this node's commands are applied under, or 0 while it has none. */
  readonly session: number;
  /** That of `machine`. A log entry raises it, so apply changes at the same entry on all nodes. */
  readonly featureLevel: number;
  /** True once this node leads and has applied an entry of its own term. */
  readonly isLeader: boolean;
  /** Why this node cannot serve. Empty when it can. Being short of space is not one: consumers must drain. */
  readonly problem: string;
  /** Too few voters have disk space, so nothing that adds data should be submitted. */
  readonly spaceLow: boolean;
  /** So many submitted bytes are waiting that publishers should be held back. */
  readonly congested: boolean;
  /** Absent while this node has no files open. */
  readonly pinned?: Pinned | undefined;
  readonly cluster: ClusterControl;
  /**
   * Whether other nodes' commands may give this node something to deliver. True at first. While it
   * is false, a follower hears of their commits with later traffic, which saves a frame for each.
   */
  delivering: boolean;

  /**
   * Has a command applied at most once, after all that this node submitted before it, through any
   * changes of leader. Resolves with what this node's own machine returned for it.
   * Rejects with UNAVAILABLE or REFUSED if it will never be applied, and with UNKNOWN if it may be.
   */
  submit(command: Buffer): Promise<Result>;
  /** Resolves when `machine` holds all that was confirmed, on any node, before the call. */
  readBarrier(): Promise<void>;
  /** Cluster time: on the leader, what the next entry would be stamped with. */
  now(): number;
  on<Event extends keyof ReplicaEvents>(event: Event, listener: () => void): unknown;
}
