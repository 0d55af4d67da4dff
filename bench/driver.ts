import type { Endpoint as Doors } from '../cluster/harness/endpoint.js';
import type { connect } from '../src/client/index.js';

/** Where one node listens. A peer fills in only the ports that it has. */
export interface Endpoint extends Doors {
  readonly natsPort: number;
  /** Of the node's own SDK, if it is of another release. */
  readonly connect?: typeof connect | undefined;
}

export interface DriverContext {
  /** The node to connect to: the leader, unless the case says otherwise. */
  readonly node: Endpoint;
  /** A name for the queue, new to the cluster: letters, digits and hyphens. */
  readonly queue: string;
  /** Fails the case. For errors that belong to no publish. */
  fail(error: unknown): void;
}

/** Takes nothing, or null, once the message is durable. */
export type Confirm = (error?: unknown) => void;

export interface Session {
  /**
   * `body` is printable ASCII and is reused after `confirm`. This is the hot path: pass `confirm`
   * on as it is wherever the library allows.
   */
  publish(body: Buffer, sequence: number, confirm: Confirm): void;
  /** Starts to consume, calling `receive` for each message and acking it. */
  consume(receive: (body: Buffer) => void): Promise<void>;
  close(): Promise<void>;
}

/**
 * One client library, used as well as it can be. It creates a durable, replicated queue. A variant,
 * such as ordered or batched, is a function that returns a Driver.
 */
export type Driver = (context: DriverContext) => Promise<Session>;
